/* Reading tensors: views are resolved, and constants give literals or formulas where they can. */
#include "ir/graph/internal.h"

enum { MAX_INSPECTED_ELEMENTS = 1 << 16 };

tx_value *tx_graph_source(const tx_graph *graph, const tx_expr *load)
{
    bool known = load->op == TX_OP_LOAD && (uint64_t)load->value.i < graph->values.count;
    return known ? graph->values.at[load->value.i] : graph->state->harmless;
}

/* ---- Constants ---- */

static bool is_progression(const tx_value *value, const void *data, uint64_t step)
{
    uint64_t expected = (uint64_t)tx_scalar_read(value->type, data, 0).i;
    for (int64_t i = 0, count = tx_dims_count(&value->shape); i < count; i++, expected += step)
        if ((uint64_t)tx_scalar_read(value->type, data, i).i != expected)
            return false;
    return true;
}

/* A single element, or integers that are all equal or rise evenly along the only long axis. Else NULL. */
static const tx_expr *find_formula(tx_graph *graph, const tx_value *value, tx_arena *scratch)
{
    tx_pool *pool = graph->pool;
    int64_t count = tx_dims_count(&value->shape);
    if (count > (tx_dtype_is_float(value->type) ? 1 : MAX_INSPECTED_ELEMENTS))
        return NULL;
    const void *data = tx_graph_contents(graph, value, 0, count, scratch);
    if (!data)
        return NULL;
    tx_scalar first = tx_scalar_read(value->type, data, 0);
    uint64_t step = count > 1 ? (uint64_t)tx_scalar_read(value->type, data, 1).i - (uint64_t)first.i : 0;
    if (count > 1 && !is_progression(value, data, step))
        return NULL;
    if (step == 0)
        return tx_const(pool, value->type, first);
    for (uint32_t axis = 0; axis < value->shape.rank; axis++)
        if (tx_is_int(value->shape.at[axis], count)) {
            const tx_expr *position = tx_var(pool, axis, value->shape.at[axis]);
            return tx_cast(pool, value->type, tx_mad(pool, position, (int64_t)step, tx_int(pool, first.i)));
        }
    return NULL;
}

static const tx_expr *formula_of(tx_graph *graph, const tx_value *value)
{
    tx_record *record = tx_record_of(graph, value);
    if (!record->inspected) {
        tx_arena scratch = { 0 };
        record->formula = find_formula(graph, value, &scratch);
        tx_arena_release(&scratch);
        record->inspected = true;
    }
    return record->formula;
}

/* The element at a constant index, which is 0 outside the tensor. NULL for any other index. */
static const tx_expr *literal_at(tx_graph *graph, const tx_value *value, const tx_dims *index)
{
    int64_t position = 0;
    bool inside = true;
    for (uint32_t axis = 0; axis < index->rank; axis++) {
        int64_t at = index->at[axis]->value.i, extent = value->shape.at[axis]->value.i;
        if (index->at[axis]->op != TX_OP_CONST)
            return NULL;
        inside &= at >= 0 && at < extent;
        position = inside ? position * extent + at : 0;
    }
    const void *data = inside ? tx_graph_contents(graph, value, position, 1, graph->arena) : NULL;
    return tx_const(graph->pool, value->type, data ? tx_scalar_read(value->type, data, 0) : (tx_scalar){ 0 });
}

/* ---- Loads ---- */

typedef struct {
    tx_graph *graph;
    const tx_dims *index;
    const tx_expr *valid;
} expansion;

static const tx_expr *expand_node(void *context, const tx_expr *e)
{
    const expansion *x = context;
    if (e->op == TX_OP_VAR && e->value.i < x->index->rank)
        return x->index->at[e->value.i];
    if (e->op != TX_OP_LOAD)
        return e;
    tx_dims index = tx_access_index(e);
    return tx_graph_load_if(x->graph, tx_graph_source(x->graph, e), &index,
                            tx_and(x->graph->pool, x->valid, e->args[0]));
}

static const tx_expr *expand(tx_graph *graph, const tx_expr *body, const tx_dims *index, const tx_expr *valid)
{
    expansion x = { graph, index, valid };
    body = tx_rewrite(graph->pool, body, expand_node, &x);
    return tx_select(graph->pool, valid, body, tx_number(graph->pool, body->type, 0));
}

const tx_expr *tx_graph_expand(tx_graph *graph, const tx_expr *load, const tx_expr *body)
{
    if (load->op != TX_OP_LOAD) /* it has folded to its value */
        return load;
    tx_dims index = tx_access_index(load);
    return expand(graph, body, &index, load->args[0]);
}

const tx_expr *tx_graph_load_if(tx_graph *graph, const tx_value *value, const tx_dims *index,
                                const tx_expr *valid)
{
    if (index->rank != value->shape.rank)
        tx_graph_fail(graph, TX_MALFORMED, "a tensor of rank %u is read with %u indices",
                      (unsigned)value->shape.rank, (unsigned)index->rank);
    if (index->rank != value->shape.rank || tx_is_int(valid, 0) || tx_dims_empty(&value->shape))
        return tx_number(graph->pool, value->type, 0);
    const tx_expr *body = value->kind == TX_VALUE_VIEW ? value->view : NULL;
    if (value->kind == TX_VALUE_CONSTANT) {
        body = formula_of(graph, value);
        body = body ? body : literal_at(graph, value, index);
    }
    if (body)
        return expand(graph, body, index, valid);
    return tx_access(graph->pool, TX_OP_LOAD, value->type, 1, value->id, valid, index);
}

const tx_expr *tx_graph_load(tx_graph *graph, const tx_value *value, const tx_dims *index)
{
    return tx_graph_load_if(graph, value, index, tx_bool(graph->pool, true));
}
