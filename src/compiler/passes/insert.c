/* Adding nodes in the middle of a graph. */
#include "compiler/passes/insert.h"

#include <string.h>

void tx_insert_node(tx_graph *graph, size_t position, const tx_node *draft, const tx_node *origin)
{
    tx_node *node = tx_arena_copy(graph->arena, draft, sizeof *draft);
    if (!node || !TX_APPEND(graph->arena, &graph->nodes, node))
        return;
    tx_node **nodes = graph->nodes.at;
    memmove((void *)&nodes[position + 1], (void *)&nodes[position],
            (graph->nodes.count - 1 - position) * sizeof(tx_node *));
    nodes[position] = node;
    node->algorithm = origin->algorithm;
    memset(&node->origins, 0, sizeof node->origins);
    tx_node_inherit(graph, node, origin);
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].value->producer = node;
}

void tx_insert_map(tx_graph *graph, size_t position, tx_value *value, const tx_expr *body,
                   const tx_node *origin)
{
    tx_node map = {
        .kind = TX_NODE_MAP,
        .axes = value->shape,
        .stores = { { .value = value, .index = tx_dims_vars(graph->pool, &value->shape, 0), .expr = body } },
        .store_count = 1
    };
    tx_insert_node(graph, position, &map, origin);
}

int tx_store_axis(const tx_store *store, uint32_t index)
{
    const tx_expr *variable = store->index.at[index];
    if (variable->op != TX_OP_VAR || variable->extent != store->value->shape.at[index])
        return -1;
    for (uint32_t other = 0; other < store->index.rank; other++)
        if (other != index && store->index.at[other]->slots & variable->slots)
            return -1;
    return (int)variable->value.i;
}
