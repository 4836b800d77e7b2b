/* Products of bytes, four to a word, on a dot-product instruction. */
#ifndef TX_COMPILER_KERNELS_NEST_BYTE_PRODUCTS_H
#define TX_COMPILER_KERNELS_NEST_BYTE_PRODUCTS_H

#include "compiler/kernels/axes.h"
#include "compiler/kernels/nest/team.h"

/* The word that holds a node's weight, from a table with the axes of `order`, whose last is padded to
 * `block`. */
const tx_expr *tx_pack_byte_weights(tx_code *code, const tx_node *node, const tx_axes *order, uint32_t block);

/* Adds the terms at all points of the register tile, whose blocks are whole words. `valid` is lowered. */
void tx_add_byte_products(const tx_register_tile *register_tile, const tx_accumulators *sums,
                          const tx_expr *words, const tx_expr *valid);

#endif
