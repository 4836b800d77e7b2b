/* Computing single elements as expressions of symbols. This is how shape arithmetic is done during import. */
#include "graph/internal.h"

enum { MAX_POINTS = 1 << 14, MAX_COMBINED = 1024, MAX_PRODUCERS = 64 };

/* ---- What an expression depends on ---- */

typedef struct {
    const tx_graph *graph;
    bool constant, from_sizes;
} dependence;

static void note_dependence(void *context, const tx_expr *e)
{
    dependence *d = context;
    if (e->op == TX_OP_VAR && e->extent->op != TX_OP_CONST)
        d->constant = false;
    if (e->op != TX_OP_LOAD)
        return;
    const tx_value *source = tx_graph_source(d->graph, e);
    if (source->kind != TX_VALUE_CONSTANT) {
        d->constant = false;
        d->from_sizes &= tx_record_of(d->graph, source)->from_sizes;
    }
}

static dependence dependence_of(tx_graph *graph, const tx_expr *e)
{
    bool opaque = e->has & (TX_HAS_REGISTER | TX_HAS_READ);
    dependence d = { graph, !opaque && !(e->has & TX_HAS_SYMBOL), !opaque };
    if (!opaque)
        tx_visit(graph->pool, e, note_dependence, &d);
    return d;
}

bool tx_graph_is_constant(tx_graph *graph, const tx_expr *e)
{
    return dependence_of(graph, e).constant;
}

bool tx_graph_is_from_sizes(tx_graph *graph, const tx_expr *e)
{
    return dependence_of(graph, e).from_sizes;
}

/* ---- Elements. Functions give NULL where an element is out of reach. ---- */

typedef struct {
    tx_graph *graph;
    bool may_guard; /* a symbolic index or extent may be fixed at its present value */
    int points_left, depth;
} folder;

static const tx_expr *node_at(folder *f, const tx_node *node, tx_dtype type, tx_dims index);

static bool make_constant(folder *f, tx_dims *dims)
{
    for (uint32_t axis = 0; axis < dims->rank; axis++) {
        const tx_expr *e = dims->at[axis];
        if (e->op != TX_OP_CONST && (!f->may_guard || !tx_is_size(e)))
            return false;
        dims->at[axis] = tx_const(f->graph->pool, e->type, tx_fix(f->graph->pool, e));
    }
    return true;
}

static const tx_expr *fold_load(void *context, const tx_expr *e)
{
    folder *f = context;
    tx_pool *pool = f->graph->pool;
    if (e->op != TX_OP_LOAD)
        return e;
    const tx_value *source = tx_graph_source(f->graph, e);
    tx_dims index = tx_access_index(e);
    if (!make_constant(f, &index))
        return e;
    if (source->kind == TX_VALUE_CONSTANT)
        return tx_graph_load_if(f->graph, source, &index, e->args[0]);
    const tx_expr *element = NULL;
    if (source->producer && tx_record_of(f->graph, source)->from_sizes && f->depth < MAX_PRODUCERS) {
        f->depth++;
        element = node_at(f, source->producer, source->type, index);
        f->depth--;
    }
    return element ? tx_select(pool, e->args[0], element, tx_number(pool, e->type, 0)) : e;
}

static const tx_expr *body_at(folder *f, const tx_expr *body, const tx_dims *point)
{
    if (f->points_left-- <= 0)
        return NULL;
    const tx_expr *e = tx_substitute(f->graph->pool, body, point->at, point->rank);
    if (e->has & TX_HAS_LOAD)
        e = tx_rewrite(f->graph->pool, e, fold_load, f);
    return tx_is_size(e) ? e : NULL;
}

static const tx_expr *combine_at(folder *f, const tx_node *node, const tx_dims *index)
{
    tx_pool *pool = f->graph->pool;
    const tx_expr *body = tx_node_body(f->graph, node);
    tx_dims inner = tx_node_inner_extents(node), point = *index;
    if (node->reduce > TX_REDUCE_MAX || !make_constant(f, &inner) || tx_dims_count(&inner) > MAX_COMBINED)
        return NULL;
    point.rank = node->axes.rank;
    const tx_expr *total = tx_const(pool, body->type, tx_reduce_identity(node->reduce, body->type));
    for (int64_t i = 0, count = tx_dims_count(&inner); i < count; i++) {
        tx_dims at = tx_unflatten(pool, tx_int(pool, i), &inner);
        for (uint32_t axis = 0; axis < at.rank; axis++)
            point.at[index->rank + axis] = at.at[axis];
        const tx_expr *element = body_at(f, body, &point);
        if (!element)
            return NULL;
        total = i == 0 ? element : tx_binary(pool, tx_reduce_op(node->reduce), total, element);
    }
    return total;
}

static const tx_expr *node_at(folder *f, const tx_node *node, tx_dtype type, tx_dims index)
{
    const tx_expr *element = NULL;
    if (node->kind == TX_NODE_MAP)
        element = body_at(f, tx_node_body(f->graph, node), &index);
    else if (node->kind == TX_NODE_REDUCE || node->kind == TX_NODE_CONTRACT)
        element = combine_at(f, node, &index);
    return element ? tx_cast(f->graph->pool, type, element) : NULL;
}

tx_value *tx_graph_fold(tx_graph *graph, const tx_node *node, tx_dtype type, const tx_dims *shape)
{
    const tx_expr *elements[TX_SMALL_ELEMENTS] = { 0 };
    folder f = { .graph = graph, .points_left = MAX_POINTS };
    int64_t count = tx_dims_count(shape);
    if (count < 0 || count > TX_SMALL_ELEMENTS)
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        elements[i] = node_at(&f, node, type, tx_unflatten(graph->pool, tx_int(graph->pool, i), shape));
        if (!elements[i])
            return NULL;
    }
    return tx_graph_elements(graph, type, shape, elements);
}

const tx_expr *tx_graph_element(tx_graph *graph, const tx_value *value, int64_t position)
{
    tx_dims index = tx_unflatten(graph->pool, tx_int(graph->pool, position), &value->shape), none = { 0 };
    const tx_expr *e = tx_graph_load(graph, value, &index);
    if (tx_is_size(e))
        return e;
    folder f = { .graph = graph, .may_guard = true, .points_left = MAX_POINTS };
    return tx_graph_is_from_sizes(graph, e) ? body_at(&f, e, &none) : NULL;
}
