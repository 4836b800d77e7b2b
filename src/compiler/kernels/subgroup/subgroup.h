/* Kernels on the matrix instruction of a sub-group, whichever the target has. Each function adds nothing if
 * it has none, or if the node does not suit it. */
#ifndef TX_COMPILER_KERNELS_SUBGROUP_SUBGROUP_H
#define TX_COMPILER_KERNELS_SUBGROUP_SUBGROUP_H

#include "compiler/kernels/candidates.h"

/* Of a tile, as TILE_CHUNKS in hardware/subgroup/fragments.cl. */
static inline uint32_t tx_subgroup_tile_bytes(uint32_t rows, uint32_t chunks)
{
    return (rows + 2) * chunks * TX_VECTOR_BYTES;
}

void tx_add_subgroup_products(tx_candidates *candidates);

/* The operands must fit halves. */
void tx_add_subgroup_attention(tx_candidates *candidates);

#endif
