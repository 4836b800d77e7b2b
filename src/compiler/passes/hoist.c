/* Moves small products up to their inputs. A sum of two branches then joins the longer one's last node, and
 * the shorter, such as the shortcut of a residual block, is free to run beside the longer in a persistent
 * kernel. */
#include "compiler/passes/passes.h"
#include "compiler/passes/tables.h"

#include <string.h>

enum { FURTHEST_MOVE = 24, MOST_RESULTS = 1 << 20 };

typedef struct {
    const tx_graph *graph;
    const tx_node *producer;
    bool found;
} search;

static void note_producer(void *context, const tx_expr *load)
{
    search *s = context;
    s->found |= tx_graph_source(s->graph, load)->producer == s->producer;
}

static bool reads_from(const tx_graph *graph, const tx_node *node, const tx_node *producer)
{
    search s = { graph, producer, false };
    tx_node_visit_loads(graph, node, note_producer, &s);
    return s.found;
}

void tx_hoist_products(tx_graph *graph, const tx_pass_options *options)
{
    tx_node **nodes = graph->nodes.at;
    for (size_t i = 0; tx_target_overlaps_nodes(options->target) && i < graph->nodes.count; i++) {
        tx_node *node = nodes[i];
        if (!tx_has_constant_weights(graph, node) ||
            tx_node_points(graph, node, ~(uint64_t)node->inner) > MOST_RESULTS)
            continue;
        size_t to = i;
        while (to > 0 && i - to < FURTHEST_MOVE && !reads_from(graph, node, nodes[to - 1]))
            to--;
        while (to < i && nodes[to]->kind == TX_NODE_CONTRACT) /* products keep their order */
            to++;
        memmove((void *)&nodes[to + 1], (void *)&nodes[to], (i - to) * sizeof(tx_node *));
        nodes[to] = node;
    }
}
