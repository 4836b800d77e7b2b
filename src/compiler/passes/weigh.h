/* How much an expression or a node asks of a kernel: the measures that cap fusion. */
#ifndef TX_COMPILER_PASSES_WEIGH_H
#define TX_COMPILER_PASSES_WEIGH_H

#include "ir/graph/graph.h"

typedef struct {
    uint32_t nodes, loads;
    uint32_t arithmetic; /* float operations, with a transcendental one counting as several */
} tx_weight;

tx_weight tx_weigh(tx_graph *graph, const tx_expr *e);

/* Whether one kernel can take both: its source, its registers and its list of arguments are all limited. */
bool tx_can_share_kernel(tx_graph *graph, const tx_target *target, const tx_node *a, const tx_node *b);

/* The nodes that read a tensor: the last to be noted, and whether there are others. */
typedef struct {
    tx_node *node;
    bool has_others;
} tx_readership;

/* Notes `reader` for each tensor that `node` loads. `readers` is by tensor. */
void tx_note_reader(const tx_graph *graph, tx_readership *readers, const tx_node *node, tx_node *reader);

#endif
