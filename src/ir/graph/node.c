/* What passes do to nodes: walking and rewriting their expressions, and dropping those that nothing needs. */
#include "ir/graph/internal.h"

const tx_expr *tx_node_body(tx_graph *graph, const tx_node *node)
{
    if (node->kind == TX_NODE_CONTRACT)
        return tx_mul(graph->pool, tx_cast(graph->pool, node->result->type, node->operands[0]),
                      tx_cast(graph->pool, node->result->type, node->operands[1]));
    return node->kind == TX_NODE_MAP ? node->stores[0].expr : node->operands[0];
}

tx_dims tx_node_inner_extents(const tx_node *node)
{
    tx_dims inner = { 0 };
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (node->inner >> axis & 1)
            inner.at[inner.rank++] = node->axes.at[axis];
    return inner;
}

double tx_node_points(const tx_graph *graph, const tx_node *node, uint64_t axes)
{
    double points = 1;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        points *= axes >> axis & 1 ? (double)tx_expected(graph->pool, node->axes.at[axis]) : 1;
    return points;
}

tx_op tx_reduce_op(tx_reduce_kind kind)
{
    static const tx_op ops[] = { TX_OP_ADD, TX_OP_MUL, TX_OP_MIN, TX_OP_MAX };
    return ops[kind];
}

tx_scalar tx_reduce_identity(tx_reduce_kind kind, tx_dtype type)
{
    if (kind == TX_REDUCE_MIN)
        return tx_scalar_highest(type);
    if (kind == TX_REDUCE_MAX)
        return tx_scalar_lowest(type);
    return tx_scalar_convert(type, TX_INT64, (tx_scalar){ .i = kind == TX_REDUCE_PRODUCT });
}

/* ---- Expressions ---- */

typedef struct {
    tx_visit_fn *visit;
    void *context;
} load_visitor;

static void visit_if_load(void *context, const tx_expr *e)
{
    const load_visitor *v = context;
    if (e->op == TX_OP_LOAD)
        v->visit(v->context, e);
}

static void visit_loads(tx_pool *pool, const tx_expr *e, load_visitor *v)
{
    if (e && e->has & TX_HAS_LOAD)
        tx_visit(pool, e, visit_if_load, v);
}

void tx_node_visit_loads(const tx_graph *graph, const tx_node *node, tx_visit_fn *visit, void *context)
{
    load_visitor v = { visit, context };
    for (uint32_t i = 0; i < TX_MAX_OPERANDS; i++)
        visit_loads(graph->pool, node->operands[i], &v);
    for (uint32_t i = 0; i < node->store_count; i++) {
        visit_loads(graph->pool, node->stores[i].expr, &v);
        for (uint32_t axis = 0; axis < node->stores[i].index.rank; axis++)
            visit_loads(graph->pool, node->stores[i].index.at[axis], &v);
    }
}

void tx_node_rewrite(tx_graph *graph, tx_node *node, tx_rewrite_fn *rule, void *context)
{
    for (uint32_t i = 0; i < TX_MAX_OPERANDS; i++)
        if (node->operands[i])
            node->operands[i] = tx_rewrite(graph->pool, node->operands[i], rule, context);
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].expr = tx_rewrite(graph->pool, node->stores[i].expr, rule, context);
}

/* ---- Origins ---- */

/* Any number of equal ONNX nodes may share one node, so only the latest are searched for a repeat. */
enum { ORIGINS_SEARCHED = 256 };

void tx_node_add_origin(tx_graph *graph, tx_node *node, const char *origin)
{
    if (!origin)
        return;
    for (size_t back = 1; back <= node->origins.count && back <= ORIGINS_SEARCHED; back++)
        if (strcmp(node->origins.at[node->origins.count - back], origin) == 0)
            return;
    if (!TX_APPEND(graph->arena, &node->origins, origin))
        tx_graph_fail_memory(graph);
}

void tx_node_inherit(tx_graph *graph, tx_node *node, const tx_node *from)
{
    for (size_t i = 0; i < from->origins.count; i++)
        tx_node_add_origin(graph, node, from->origins.at[i]);
}

/* ---- Pruning ---- */

static void mark_source(void *context, const tx_expr *load)
{
    tx_record_of(context, tx_graph_source(context, load))->marked = true;
}

static void drop_unread_stores(const tx_graph *graph, tx_node *node)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < node->store_count; i++) {
        tx_value *value = node->stores[i].value;
        if (tx_record_of(graph, value)->marked)
            node->stores[kept++] = node->stores[i];
        else if (value->producer == node)
            value->producer = NULL;
    }
    node->store_count = kept;
}

void tx_graph_prune(tx_graph *graph)
{
    tx_graph_forget(graph); /* what was built before may be gone */
    for (size_t i = 0; i < graph->values.count; i++)
        tx_record_of(graph, graph->values.at[i])->marked = graph->values.at[i]->piece > 0;
    for (size_t i = 0; i < graph->outputs.count; i++)
        tx_record_of(graph, graph->outputs.at[i])->marked = true;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        tx_node *node = graph->nodes.at[i];
        if (node && !node->check)
            drop_unread_stores(graph, node);
        if (node && node->store_count)
            tx_node_visit_loads(graph, node, mark_source, graph);
    }
    size_t kept = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.at[i] && graph->nodes.at[i]->store_count)
            graph->nodes.at[kept++] = graph->nodes.at[i];
    graph->nodes.count = kept;
}

tx_dims tx_node_stored_axes(tx_pool *pool, const tx_node *node)
{
    tx_dims axes = node->axes;
    if (node->partner)
        axes.at[node->paired_axis] = tx_floor_div(pool, axes.at[node->paired_axis], tx_int(pool, 2));
    return axes;
}
