/* Turns an imported graph into one with a node for each launch, and with the storage of every tensor chosen.
 */
#ifndef TX_COMPILER_PASSES_PASSES_H
#define TX_COMPILER_PASSES_PASSES_H

#include "hardware/target.h"
#include "ir/graph/graph.h"

/* What tuning chose for a problem, or NULL. A name that is no candidate is ignored. */
typedef const char *tx_choice_fn(void *context, uint64_t problem);

typedef struct {
    const tx_target *target;
    tx_precision precision;
    tx_storage storage;
    const char *const *wide_nodes; /* ONNX nodes whose results stay float */
    size_t wide_node_count;
    tx_choice_fn *choice; /* may be NULL */
    void *choice_context;
    const tx_way *forced; /* NULL, or the one to take wherever there is a choice */
    bool is_general;      /* the graph is for the general kernels */
} tx_pass_options;

/* Before the passes: says how an input or an output lies in the memory bound to it. False if the form is for
 * another type or rank. */
bool tx_take_form(tx_value *port, const tx_form *form);

/* Lets tuning overrule the algorithm's usual way, and gives the way to take. */
tx_way tx_choose_way(tx_algorithm *algorithm, const tx_pass_options *options);

tx_status tx_optimize(tx_graph *graph, const tx_pass_options *options, tx_error *err);

/* The passes themselves. Each may leave NULL entries among the nodes, and stores that nothing reads. */

/* Chooses each custom node's kernel, and puts maps around it that convert to and from its storage. */
void tx_place_custom(tx_graph *graph, const tx_pass_options *options);

/* Where only one place along an open axis is ever read, such as the last token's, computes only that. */
void tx_narrow_to_reads(tx_graph *graph);

/* Finds the span of keys that a mask leaves to each query, so that attention can skip the others. */
void tx_bound_keys(tx_graph *graph);

/* Cuts a few long sums, and norms over a few long rows, into enough pieces to fill a GPU. */
void tx_spread_sums(tx_graph *graph, const tx_pass_options *options);

/* For tensor cores, merges a convolution's groups of fewer than eight channels. */
void tx_merge_groups(tx_graph *graph, const tx_pass_options *options);

/* For persistent kernels, moves small products up to their inputs. */
void tx_hoist_products(tx_graph *graph, const tx_pass_options *options);

/* Moves each map into the epilogue of the node that feeds it, if it reads that node's result once for each
 * element. */
void tx_fuse_epilogues(tx_graph *graph, const tx_pass_options *options);

/* Moves each remaining map into its only reader, unless that would repeat too much work. */
void tx_inline_maps(tx_graph *graph, const tx_pass_options *options);

/* Folds a constant scale and shift after a product, such as a batch norm, into its weights and bias. */
void tx_fold_scales(tx_graph *graph);

/* Joins products of the same data with different weights, such as queries, keys and values. */
void tx_merge_products(tx_graph *graph);

/* Turns 3x3 convolutions into Winograd's transforms and matrix products, where tuning has found that faster
 * or, failing that, an estimate says so. */
void tx_use_winograd(tx_graph *graph, const tx_pass_options *options);

/* Under half precision, chooses what stays float, and makes the weights fit. */
void tx_choose_precision(tx_graph *graph, const tx_pass_options *options);

/* For tensor cores, moves a layer or RMS norm into the products that read it. */
void tx_fold_norms(tx_graph *graph, const tx_pass_options *options);

/* Cuts tensors that are too large for one allocation into pieces. */
void tx_split_large(tx_graph *graph, const tx_pass_options *options);

/* Moves parts of a node into maps of their own, until the device can take its tensors as arguments. */
void tx_limit_tensors(tx_graph *graph, const tx_pass_options *options);

/* Where the target has an instruction for it, makes products of quantized data and weights sum integers. */
void tx_multiply_bytes(tx_graph *graph, const tx_pass_options *options);

/* The part of that which leaves each requantization of a node one multiply-add for each of its terms. */
void tx_fold_requantization(tx_graph *graph, tx_node *node);

/* For NVIDIA's tensor cores, makes a large strided convolution of a few channels of bytes one of stride 1. */
void tx_separate_phases(tx_graph *graph, const tx_pass_options *options);

/* Cuts the other products that must be exact into sums that floats can hold. */
void tx_keep_sums_exact(tx_graph *graph);

/* Makes gathers from a product's large weights, as of tied embeddings, read the product's packed copy. */
void tx_tie_weights(tx_graph *graph, const tx_pass_options *options);

/* In a persistent kernel, moves an RMS norm that is left into the matvecs that read it. */
void tx_fold_norms_as_gains(tx_graph *graph, const tx_pass_options *options);

/* For matrix instructions, joins the two products of a gated MLP, or the halves of one, with their
 * combination. */
void tx_pair_products(tx_graph *graph, const tx_pass_options *options);

/* Marks the float products and attention that matrix instructions can take in pieces. */
void tx_split_operands(tx_graph *graph, const tx_pass_options *options);

bool tx_wants_images(const tx_pass_options *options);
void tx_choose_layouts(tx_graph *graph, const tx_pass_options *options);

#endif
