/* Shrinks nodes to the one place along an axis that is read of them. The walk goes backward, so a whole chain
 * shrinks. Axes of a fixed size are left alone: their layers would no longer share kernels with the others.
 */
#include "compiler/passes/passes.h"

typedef struct {
    tx_dims place; /* by position: where all loads so far read; NULL if they differ, or if that is no size */
    uint32_t narrowed; /* a bit for each position that has shrunk */
    bool is_read;
} reading;

typedef struct {
    tx_graph *graph;
    reading *readings; /* by tensor */
} narrowing;

static void note_load(void *context, const tx_expr *load)
{
    reading *r = &((narrowing *)context)->readings[load->value.i];
    const tx_dims index = tx_access_index(load);
    for (uint32_t i = 0; i < index.rank; i++) {
        bool agrees = tx_is_int(load->args[0], true) && tx_is_size(index.at[i]) &&
                      (!r->is_read || r->place.at[i] == index.at[i]);
        r->place.at[i] = agrees ? index.at[i] : NULL;
    }
    r->is_read = true;
}

static void narrow(const narrowing *n, tx_node *node)
{
    tx_pool *pool = n->graph->pool;
    tx_store *store = node->stores;
    if (node->kind > TX_NODE_ATTENTION || node->check || node->store_count != 1 ||
        tx_value_is_fixed(store->value))
        return;
    reading *r = &n->readings[store->value->id];
    for (uint32_t i = 0; i < store->index.rank; i++) {
        uint32_t axis = (uint32_t)store->index.at[i]->value.i;
        if (!r->place.at[i] || store->index.at[i]->op != TX_OP_VAR || node->inner >> axis & 1 ||
            node->axes.at[axis]->op == TX_OP_CONST)
            continue;
        const tx_expr *with[TX_MAX_AXES] = { 0 };
        with[axis] = r->place.at[i];
        for (uint32_t k = 0; k < TX_MAX_OPERANDS; k++)
            node->operands[k] =
                node->operands[k] ? tx_substitute(pool, node->operands[k], with, TX_MAX_AXES) : NULL;
        store->expr = tx_substitute(pool, store->expr, with, TX_MAX_AXES);
        store->index.at[i] = tx_int(pool, 0);
        store->value->shape.at[i] = node->axes.at[axis] = tx_int(pool, 1);
        r->narrowed |= 1U << i;
    }
}

static const tx_expr *move_load(void *context, const tx_expr *e)
{
    const narrowing *n = context;
    if (e->op != TX_OP_LOAD || !n->readings[e->value.i].narrowed)
        return e;
    tx_dims index = tx_access_index(e);
    for (uint32_t i = 0; i < index.rank; i++)
        index.at[i] = n->readings[e->value.i].narrowed >> i & 1 ? tx_int(n->graph->pool, 0) : index.at[i];
    return tx_access(n->graph->pool, TX_OP_LOAD, e->type, 1, (uint32_t)e->value.i, e->args[0], &index);
}

void tx_narrow_to_reads(tx_graph *graph)
{
    if (tx_symbol_count(graph->pool) == 0)
        return;
    tx_arena arena = { 0 };
    narrowing n = { graph, TX_NEW(&arena, reading, graph->values.count) };
    for (size_t i = graph->nodes.count; n.readings && i-- > 0;) {
        narrow(&n, graph->nodes.at[i]);
        tx_node_visit_loads(graph, graph->nodes.at[i], note_load, &n);
    }
    for (size_t i = 0; n.readings && i < graph->nodes.count; i++)
        tx_node_rewrite(graph, graph->nodes.at[i], move_load, &n);
    graph->arena->failed |= arena.failed;
    tx_arena_release(&arena);
}
