/* Adding nodes in the middle of a graph whose nodes have already been fused. */
#ifndef TX_COMPILER_PASSES_INSERT_H
#define TX_COMPILER_PASSES_INSERT_H

#include "ir/graph/graph.h"

/* Puts a copy of `draft` at `position`, as the producer of its stores and with the origins and the algorithm
 * of `origin`. */
void tx_insert_node(tx_graph *graph, size_t position, const tx_node *draft, const tx_node *origin);

/* The same for a map that fills `value` with `body`, an expression over the value's axes. */
void tx_insert_map(tx_graph *graph, size_t position, tx_value *value, const tx_expr *body,
                   const tx_node *origin);

/* The axis of the node that alone gives this index of the store, and no other of its indices; else -1. */
int tx_store_axis(const tx_store *store, uint32_t index);

#endif
