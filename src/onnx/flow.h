/* The operators that one plan cannot hold: those that the host performs, and those whose results have sizes
 * that depend on data. */
#ifndef TX_ONNX_FLOW_H
#define TX_ONNX_FLOW_H

#include "module/cells.h"
#include "onnx/model.h"
#include "onnx/operators.h"

/* A node for the host, with its attributes read and the numbers of its inputs and outputs checked. */
typedef struct {
    tx_host_operation operation;
    const tx_onnx_node *node;
    const tx_onnx_graph *body, *otherwise;
    int64_t axis;
    bool has_own_axis; /* each part of a split or a concatenation is one index of `axis`, and lacks that axis
                        */

    size_t carried; /* values that a Loop or a Scan hands from one iteration to the next */
    const tx_scan_order *reads, *writes;
    bool is_batched; /* the Scan of opset 8 */
} tx_host_node;

/* Whether a node may read the model's `random_state` (lower_random.c). */
bool tx_node_is_random(const tx_onnx_node *node);

/* Whether a node must run in its place, even if it reads only constants. */
bool tx_node_is_flow(const tx_onnx_node *node);

/* Finds a node's operator under `opset`, and appends it to its graph. One whose result has a size that
 * depends on data becomes two, so that a segment can end between them: the first counts, and the second
 * gathers. */
void tx_onnx_add_node(tx_model *model, tx_onnx_graph *graph, tx_onnx_node *node, int64_t opset);

/* The outputs of a first half, which the second takes before the inputs of the first. */
enum { TX_HALFWAY_VALUES = 3 };

/* NULL if the operator has none (lower_select.c). */
const tx_operator *tx_second_half(const tx_operator *first);

/* Fills `step` for the node being lowered. */
tx_status tx_describe_host_step(tx_lowering *l, tx_host_operation operation, tx_host_node *step);

#endif
