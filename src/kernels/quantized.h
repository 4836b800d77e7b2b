/* Weights that stay quantized on the device. */
#ifndef TX_KERNELS_QUANTIZED_H
#define TX_KERNELS_QUANTIZED_H

#include "kernels/axes.h"

/* If the constant `weights` are (code - zero) * scale, with codes of at most eight bits, an expression that
 * computes them from packed tables. It is finite, but not zero, in the padding of the last axis. NULL if they
 * are not, or if that would save little over a table of `type`. */
const tx_expr *tx_pack_quantized(tx_graph *graph, const tx_node *node, const tx_expr *weights,
                                 const tx_axes *order, tx_dtype type);

#endif
