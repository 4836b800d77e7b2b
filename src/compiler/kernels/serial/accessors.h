/* What the generators of serial kernels share. */
#ifndef TX_COMPILER_KERNELS_SERIAL_ACCESSORS_H
#define TX_COMPILER_KERNELS_SERIAL_ACCESSORS_H

#include "compiler/codegen/register_tile.h"
#include "compiler/kernels/candidates.h"

/* Starts a function, and gives a register tile whose axes are the `names` in its signature. Axes without a
 * name are at 0. */
tx_register_tile tx_start_accessor(tx_code *code, const tx_node *node, const char *returns, const char *name,
                                   const char *const *names, const char *more);

/* Adds kernels with one group for each row, from a size that suits `width` down. Their schedule is that size.
 */
void tx_add_serial_groups(tx_candidates *candidates, int64_t width,
                          void (*generate)(tx_code *, const tx_node *, const void *));

#endif
