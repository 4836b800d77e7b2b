/* Constant parts of a node's expressions, and tables that hold them. */
#ifndef TX_COMPILER_PASSES_TABLES_H
#define TX_COMPILER_PASSES_TABLES_H

#include "ir/graph/graph.h"

/* A load that gives the same as `e`, which is constant, from a table over those of `axes` that it uses. */
const tx_expr *tx_tabulate(tx_graph *graph, const tx_dims *axes, const tx_expr *e);

/* Likewise for any `e` of a node that is free of registers: a new map at `position` computes it. */
const tx_expr *tx_compute_before(tx_graph *graph, size_t position, const tx_node *node, const tx_expr *e);

/* Like tx_tabulate, for the sum of `e` along one of the axes. */
const tx_expr *tx_tabulate_sum(tx_graph *graph, const tx_dims *axes, uint32_t along, const tx_expr *e);

/* If `e` is `op` of something and a constant that uses only `slots`, returns the something; else NULL. `e`
 * may be NULL. */
const tx_expr *tx_split_constant(tx_graph *graph, const tx_expr *e, tx_op op, uint64_t slots,
                                 const tx_expr **constant);

bool tx_has_constant_weights(tx_graph *graph, const tx_node *node);

#endif
