/* Following an expression back through the nodes that compute what it loads. */
#include "compiler/passes/recognise/match.h"

const tx_node *tx_match_producer(tx_match *match, const tx_expr *e, tx_node_kind kind)
{
    if (e->op != TX_OP_LOAD || !tx_is_int(e->args[0], 1))
        return NULL;
    const tx_value *source = tx_graph_source(match->graph, e);
    const tx_node *node = source->producer;
    if (source->kind != TX_VALUE_COMPUTED || !node || node->kind != kind)
        return NULL;
    for (uint32_t i = 0; i < match->count; i++)
        if (match->nodes[i] == node)
            return node;
    if (match->count == TX_MAX_MATCHED)
        return NULL;
    match->nodes[match->count++] = node;
    return node;
}

const tx_expr *tx_match_open(tx_match *match, const tx_expr *e)
{
    const tx_node *map = tx_match_producer(match, e, TX_NODE_MAP);
    return map ? tx_graph_expand(match->graph, e, map->stores[0].expr) : e;
}

uint32_t tx_match_long_inner(const tx_node *node)
{
    uint32_t axes = 0;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (node->inner >> axis & 1 && !tx_is_int(node->axes.at[axis], 1))
            axes |= 1U << axis;
    return axes;
}

const tx_expr *tx_match_operand(tx_match *match, const tx_expr *load, uint32_t operand, const tx_dims *inner)
{
    const tx_node *node = tx_graph_source(match->graph, load)->producer;
    tx_dims point = tx_access_index(load);
    uint32_t axes = tx_match_long_inner(node), used = 0;
    for (uint32_t axis = point.rank; axis < node->axes.rank; axis++) {
        if (!(axes >> axis & 1))
            continue;
        if (used == inner->rank || inner->at[used]->extent != node->axes.at[axis])
            return NULL;
        point.at[axis] = inner->at[used++];
    }
    if (used != inner->rank)
        return NULL;
    return tx_substitute(match->graph->pool, node->operands[operand], point.at, node->axes.rank);
}

void tx_match_inherit(const tx_match *match, tx_node *node)
{
    tx_node all = { 0 };
    for (uint32_t i = match->count; i-- > 0;)
        tx_node_inherit(match->graph, &all, match->nodes[i]);
    tx_node_inherit(match->graph, &all, node);
    node->origins = all.origins;
}
