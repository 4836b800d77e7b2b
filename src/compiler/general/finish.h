/* The epilogue that direct.cl, matrix.cl and norm.cl can apply themselves, which saves most layers a launch:
 *
 *     t = sum * scale + bias + residual, where it may divide by the scale instead
 *     u = sigmoid(t), or else t * slope + offset, clamped
 *     result = u, or t * u if it is gated; or gelu(t); or t, with zero for a NaN */
#ifndef TX_COMPILER_GENERAL_FINISH_H
#define TX_COMPILER_GENERAL_FINISH_H

#include "compiler/general/linear.h"

#define TX_FINISH_FLAGS(X) X(DIVIDES, 1) X(SIGMOID, 2) X(GATED, 4) X(GELU, 8) X(CLEARS_NAN, 16)
#define TX_AS_FINISH_FLAG(name, bit) TX_FINISH_##name = (bit),
enum { TX_FINISH_FLAGS(TX_AS_FINISH_FLAG) };

typedef struct {
    tx_linear_access result;
    tx_linear_access bias;    /* its tensor may be NULL; its address takes the place of the last bound */
    const tx_value *residual; /* may be NULL; it lies as the result does */
    float scale, slope, offset, lowest, highest;
    uint32_t flags;
} tx_finish;

/* False unless that is all that the node stores. Its first operand must be linear. */
bool tx_find_finish(tx_graph *graph, const tx_node *node, tx_finish *out);

#endif
