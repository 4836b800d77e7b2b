/* Constant weights, laid out as a kernel walks its axes. */
#ifndef TX_COMPILER_KERNELS_PACKING_H
#define TX_COMPILER_KERNELS_PACKING_H

#include "compiler/kernels/axes.h"

/* The constant `weights` as a table of `type`, whose axes are those of `order` that it uses. The last is
 * padded with zeros to a multiple of `block`. */
tx_value *tx_pack_table(tx_graph *graph, const tx_node *node, const tx_expr *weights, const tx_axes *order,
                        uint32_t block, tx_dtype type);

/* If `weights` is constant, an expression that gives the same from such a table, or from those of
 * tx_pack_codes. Otherwise `weights` itself. Bytes stay bytes, whatever the `type`. */
const tx_expr *tx_pack_weights(tx_code *code, const tx_node *node, const tx_expr *weights,
                               const tx_axes *order, uint32_t block, tx_dtype type);

#endif
