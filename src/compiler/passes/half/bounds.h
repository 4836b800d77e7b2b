/* What a graph's expressions alone show of the size of its floats. */
#ifndef TX_COMPILER_PASSES_BOUNDS_H
#define TX_COMPILER_PASSES_BOUNDS_H

#include "ir/graph/graph.h"

typedef struct {
    float least;   /* its magnitude is not below this, except at an exact zero of whole numbers */
    float factor;  /* how much a multiplication by it may enlarge; 1 unless a constant or a reciprocal */
    float typical; /* of a number or a constant tensor: its root mean square */
    bool is_nonnegative;
    bool is_constant;
    bool follows_product; /* it is computed from a product, an attention or a recurrence */
} tx_bounds;

typedef struct {
    tx_graph *graph;
    tx_bounds *of_value, *of_expr; /* by id */
    tx_bounds of_result;
    TX_LIST(const tx_expr *) parts; /* of the last expression bounded, operands first */
    tx_arena *scratch;
} tx_bounder;

enum { TX_SAMPLE_STRIDE = 104729 }; /* a prime, so that samples follow no window or block */

/* The root mean square of those that are finite. */
float tx_typical(const float *numbers, size_t count);

/* Bounds every tensor. False if there is no memory. */
bool tx_bounder_start(tx_bounder *b, tx_graph *graph, tx_arena *scratch);

/* Turns to a node, whose expressions may then be bounded. */
void tx_bounder_enter(tx_bounder *b, const tx_node *node);

/* Sets `parts`, and `of_expr` for each of them. */
tx_bounds tx_bound(tx_bounder *b, const tx_expr *e);

#endif
