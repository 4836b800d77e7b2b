/* What a node costs, before a kernel is chosen for it. */
#ifndef TX_COMPILER_COST_NODES_H
#define TX_COMPILER_COST_NODES_H

#include "compiler/cost/model.h"
#include "ir/graph/graph.h"

/* Arithmetic operations, at the sizes that tx_hint or tx_expected gives. */
double tx_node_operations(const tx_graph *graph, const tx_node *node,
                          int64_t (*size)(const tx_pool *, const tx_expr *));

/* The matrix instruction that the node is likely to use, or NULL. */
const tx_mma *tx_node_mma(const tx_target *target, tx_precision precision, const tx_node *node);

/* Its arithmetic and its traffic on the whole device, with a good kernel and without the launch. */
double tx_node_seconds(const tx_graph *graph, const tx_target *target, tx_precision precision,
                       const tx_node *node);

#endif
