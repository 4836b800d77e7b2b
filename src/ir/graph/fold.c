/* Computing single elements as expressions of symbols. This is how shape arithmetic is done during import. */
#include "ir/graph/internal.h"

enum { MAX_POINTS = 1 << 14, MAX_COMBINED = 1024, MAX_PRODUCERS = 64 };

/* ---- What an expression depends on ---- */

typedef struct {
    const tx_graph *graph;
    tx_provenance worst;
} dependence;

static void note_dependence(void *context, const tx_expr *e)
{
    dependence *d = context;
    tx_provenance own = TX_FROM_CONSTANTS;
    if (e->op == TX_OP_SYMBOL || (e->op == TX_OP_VAR && e->extent->op != TX_OP_CONST))
        own = TX_FROM_SIZES;
    if (e->op == TX_OP_LOAD)
        own = tx_record_of(d->graph, tx_graph_source(d->graph, e))->provenance;
    d->worst = own > d->worst ? own : d->worst;
}

tx_provenance tx_graph_provenance(tx_graph *graph, const tx_expr *e)
{
    if (e->has & (TX_HAS_REGISTER | TX_HAS_READ))
        return TX_FROM_DATA;
    dependence d = { graph, TX_FROM_CONSTANTS };
    tx_visit(graph->pool, e, note_dependence, &d);
    return d.worst;
}

bool tx_graph_is_constant(tx_graph *graph, const tx_expr *e)
{
    return tx_graph_provenance(graph, e) == TX_FROM_CONSTANTS;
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

/* Under a false guard the index may lie outside, and then the element does not matter. */
static const tx_expr *input_at(folder *f, const tx_value *input, const tx_dims *index)
{
    tx_pool *pool = f->graph->pool;
    for (uint32_t axis = 0; axis < index->rank; axis++)
        if (!tx_holds(pool, tx_within(pool, index->at[axis], input->shape.at[axis])))
            return tx_number(pool, input->type, 0);
    return f->graph->ask(f->graph->ask_context, input,
                         tx_fix(pool, tx_flatten(pool, index, &input->shape)).i);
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
    if (source->kind == TX_VALUE_INPUT && f->may_guard && f->graph->ask)
        element = input_at(f, source, &index);
    if (source->producer && f->depth < MAX_PRODUCERS) {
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
    bool is_copy = e->op == TX_OP_LOAD && tx_graph_source(graph, e)->kind == TX_VALUE_INPUT;
    for (uint32_t i = 0; is_copy && i < e->count; i++)
        is_copy = tx_is_size(e->args[i]);
    return is_copy || tx_graph_provenance(graph, e) <= TX_FROM_LISTS ? body_at(&f, e, &none) : NULL;
}
