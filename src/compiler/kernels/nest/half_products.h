/* Products in half precision, which phones' GPUs do twice as fast. At most four are added as halves before
 * they join a float sum, so the error does not grow with the sum's length. */
#ifndef TX_COMPILER_KERNELS_NEST_HALF_PRODUCTS_H
#define TX_COMPILER_KERNELS_NEST_HALF_PRODUCTS_H

#include "compiler/codegen/register_tile.h"
#include "compiler/kernels/nest/team.h"

/* Adds `term` at each point of the register tile where `valid`, which is lowered. Does nothing and returns
 * false unless the target has native halves, `term` is stored halves times weights, and the node's results
 * are narrowed to halves too, and so watched. */
bool tx_accumulate_in_half(tx_register_tile *register_tile, const tx_accumulators *sums, const tx_expr *term,
                           const tx_expr *valid);

#endif
