/* A node whose kernel is the caller's.
 *
 * Its one axis counts work-items. The kernel reads and writes whole tensors in ways that no expression tells,
 * so the node's operand and stores only name them. */
#ifndef TX_IR_GRAPH_CUSTOM_H
#define TX_IR_GRAPH_CUSTOM_H

#include "ir/graph/graph.h"

/* A definition, and what its shape function said of this node. */
typedef struct {
    const tx_custom_operator *op;
    const float *attributes;
    int64_t work_items;
} tx_custom_kernel;

typedef struct tx_custom {
    TX_LIST(tx_custom_kernel) kernels;
    size_t input_count, count;
    tx_value **tensors;     /* inputs, then outputs; after the passes, as the chosen kernel wants them */
    const tx_shape *shapes; /* of each, as the model sees it */
    const tx_custom_kernel *chosen; /* by the passes; NULL if the device can run none */
} tx_custom;

#endif
