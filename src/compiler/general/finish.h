/* The epilogue that direct.cl and matrix.cl can apply themselves, which saves most layers a launch:
 *
 *     t = sum * scale + bias + residual
 *     u = sigmoid(t), or else t * slope + offset, clamped
 *     result = u, or t * u if it is gated */
#ifndef TX_COMPILER_GENERAL_FINISH_H
#define TX_COMPILER_GENERAL_FINISH_H

#include "compiler/general/linear.h"

typedef struct {
    tx_linear_access result;
    tx_linear_access bias;    /* its tensor may be NULL; its address takes the place of the last bound */
    const tx_value *residual; /* may be NULL; it lies as the result does */
    float scale, slope, offset, lowest, highest;
    bool is_sigmoid, is_gated;
} tx_finish;

/* False unless that is all that the node stores. Its first operand must be linear. */
bool tx_find_finish(tx_graph *graph, const tx_node *node, tx_finish *out);

#endif
