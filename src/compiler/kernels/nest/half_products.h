/* Products in native halves. A few terms are summed in halves, and then added to the float sum. */
#ifndef TX_COMPILER_KERNELS_NEST_HALF_PRODUCTS_H
#define TX_COMPILER_KERNELS_NEST_HALF_PRODUCTS_H

#include "compiler/codegen/register_tile.h"
#include "compiler/kernels/nest/team.h"

/* The error of a sum of halves grows with the root of its length. At this one it is about twice that of
 * rounding the operands. */
enum { TX_HALF_TERMS = 16 };

/* Whether a node's data, weights and results are all halves that the target can multiply as they are. */
bool tx_multiplies_halves(tx_graph *graph, const tx_target *target, const tx_node *node);

typedef struct {
    tx_register_tile *register_tile;
    const tx_accumulators *sums;
    const tx_expr *factors[2];
    const tx_expr *guard; /* of the first factor, which is applied to the sums of halves instead */

    uint32_t terms;                         /* since the last flush */
    const char *names[TX_MAX_ACCUMULATORS]; /* of the vectors of halves, by their first sum */
} tx_half_sums;

/* False unless the node's weights have been packed as halves. `steady` has a bit for each axis that keeps its
 * place from one flush to the next. */
bool tx_half_sums_start(tx_half_sums *out, tx_register_tile *register_tile, const tx_accumulators *sums,
                        const tx_expr *weights, uint32_t steady);

/* Adds the terms at all points of the register tile. `valid` is lowered. */
void tx_half_sums_add(tx_half_sums *half, const tx_expr *valid);

/* Moves them into the float sums. That must happen before the loop around them ends. */
void tx_half_sums_flush(tx_half_sums *half);

#endif
