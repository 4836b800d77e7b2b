/* Following an expression back through the nodes that compute what it loads. Indices are composed on the way,
 * so a pattern is matched in the axes of its last node, whatever reshapes and transposes lie within it. */
#ifndef TX_COMPILER_PASSES_RECOGNISE_MATCH_H
#define TX_COMPILER_PASSES_RECOGNISE_MATCH_H

#include "ir/graph/graph.h"

enum { TX_MAX_MATCHED = 48 };

/* The nodes passed through so far. */
typedef struct {
    tx_graph *graph;
    uint32_t count;
    const tx_node *nodes[TX_MAX_MATCHED];
} tx_match;

/* The node of this kind whose result `e` loads with no guard, now part of the match. Otherwise NULL. */
const tx_node *tx_match_producer(tx_match *match, const tx_expr *e, tx_node_kind kind);

/* What `e` stands for, if it loads the result of a map; otherwise `e`. */
const tx_expr *tx_match_open(tx_match *match, const tx_expr *e);

/* An operand of the node whose result `load` reads, at that load's index. The inner axes of a reduce or a
 * contract, other than those of extent 1, become `inner` in order. NULL unless their extents agree. */
const tx_expr *tx_match_operand(tx_match *match, const tx_expr *load, uint32_t operand, const tx_dims *inner);

/* The inner axes whose extent is not 1. */
uint32_t tx_match_long_inner(const tx_node *node);

/* Gives `node` the origins of the matched nodes, followed by its own. */
void tx_match_inherit(const tx_match *match, tx_node *node);

#endif
