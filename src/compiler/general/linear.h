/* Accesses whose addresses and conditions are linear in a node's axes, as those of convolutions are. */
#ifndef TX_COMPILER_GENERAL_LINEAR_H
#define TX_COMPILER_GENERAL_LINEAR_H

#include "compiler/general/table.h"

enum { TX_MOST_BOUNDS = 3 };

/* start + the sum of each axis's variable times its factor, which may be NULL for 0. */
typedef struct {
    const tx_expr *start, *factors[TX_MAX_AXES];
} tx_linear;

/* An element of a float tensor where each bound lies in [0, its limit), and elsewhere `fill`. */
typedef struct {
    const tx_value *tensor;
    tx_linear address, bounds[TX_MOST_BOUNDS];
    const tx_expr *limits[TX_MOST_BOUNDS];
    uint32_t bound_count;
    uint32_t bounded_axes; /* a bit for each that some bound uses */
    float fill;
} tx_linear_access;

/* These give false for anything else. */
bool tx_find_linear_load(tx_graph *graph, const tx_expr *e, tx_linear_access *out);
bool tx_find_linear_store(tx_graph *graph, const tx_store *store, tx_linear_access *out);

#endif
