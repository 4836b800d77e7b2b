/* Groups of a node's axes that a kernel walks as one number. */
#ifndef TX_COMPILER_KERNELS_AXES_H
#define TX_COMPILER_KERNELS_AXES_H

#include "compiler/codegen/register_tile.h"

typedef struct {
    uint8_t at[TX_MAX_AXES]; /* slowest first */
    uint32_t count, mask;
} tx_axes;

/* The axes in `mask` whose extent is not 1, in the node's order. */
tx_axes tx_axes_of(const tx_node *node, uint32_t mask);
void tx_axes_append(tx_axes *axes, const tx_axes *more);

/* The last of them, which must exist. */
uint32_t tx_axes_last(const tx_axes *axes);

/* How many steps cover the axes, the last one being walked in blocks of `block`. */
const tx_expr *tx_axes_steps(tx_pool *pool, const tx_node *node, const tx_axes *axes, uint32_t block);

/* Places the register tile at one of those steps. */
void tx_axes_place(tx_register_tile *register_tile, const tx_axes *axes, const tx_expr *step, uint32_t block);

#endif
