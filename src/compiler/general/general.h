/* General kernels: four that read what to do from a table, so that one program serves all models and sizes.
 *
 *     interpret.cl  runs any map or reduction as bytecode
 *     direct.cl     takes sums, maxima and products of floats at linear addresses
 *     matrix.cl     takes the larger of those products in tiles, through local memory
 *     norm.cl       normalises rows at linear addresses
 *
 * They compute in float. Serial and custom nodes, doubles and images keep kernels of their own. */
#ifndef TX_COMPILER_GENERAL_GENERAL_H
#define TX_COMPILER_GENERAL_GENERAL_H

#include "hardware/target.h"
#include "ir/graph/graph.h"

/* Each kernel takes its table, the status word, and so many tensors. */
enum { TX_INTERPRETER_TENSORS = 13, TX_PRODUCT_TENSORS = 5 };
enum { TX_GENERAL_ARGUMENT_BYTES = 256 };

typedef struct {
    const char *kernel, *schedule;
    TX_LIST(const tx_expr *) words; /* the table: int64 sizes, of which the low 32 bits count */
    const tx_value *tensors[TX_INTERPRETER_TENSORS]; /* NULL for an argument that it has no use for */
    bool is_written[TX_INTERPRETER_TENSORS];
    uint32_t tensor_count, tensor_arguments; /* those listed, and those that the kernel takes */
    bool reports;                            /* it may write to the status word */
    const tx_expr *tiles;
    uint32_t group_size;
} tx_general_launch;

/* After all passes: takes each node apart into nodes that one general kernel can compute. */
void tx_generalise(tx_graph *graph, const tx_target *target);

/* False if the node needs a kernel of its own. The lists go to the graph's arena. */
bool tx_plan_general(tx_graph *graph, const tx_target *target, const tx_node *node, tx_general_launch *out);

/* The source of all four, to follow the prelude. */
void tx_print_general(tx_text *text, const tx_target *target);

#endif
