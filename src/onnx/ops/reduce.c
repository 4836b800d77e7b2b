/* Reductions over whole axes, and running totals. */
#include "onnx/lowering/ordering.h"
#include "onnx/ops/statistic.h"

#include <math.h>

/* The loops of a reduction: `index` reads the input, `kept` reads a result that keeps its axes. */
typedef struct {
    tx_dims shape, inner, index, kept;
} nest;

static nest split_axes(tx_lowering *l, const tx_dims *from, uint32_t axes, bool keep)
{
    nest n = { .index = *from, .kept = *from };
    for (uint32_t axis = 0; axis < from->rank; axis++) {
        n.kept.at[axis] = tx_int(l->pool, 0);
        if (!(axes >> axis & 1U))
            n.index.at[axis] = n.kept.at[axis] = tx_add_axis(l, &n.shape, from->at[axis]);
        else if (keep)
            tx_push_axis(&n.shape, tx_int(l->pool, 1));
    }
    for (uint32_t axis = 0; axis < from->rank; axis++)
        if (axes >> axis & 1U)
            n.index.at[axis] = tx_add_inner_axis(l, &n.shape, &n.inner, from->at[axis]);
    return n;
}

/* The largest element if it is finite, else 0: what to take from the exponents. */
static const tx_expr *shift_for(tx_lowering *l, const tx_expr *top)
{
    const tx_expr *finite =
        tx_less(l->pool, tx_unary(l->pool, TX_OP_ABS, top), tx_number_like(l, top, INFINITY));
    return tx_select(l->pool, finite, top, tx_number_like(l, top, 0));
}

tx_status tx_put_statistic(tx_lowering *l, tx_statistic kind, const tx_value *x, uint32_t axes, bool keep,
                           tx_value **out)
{
    tx_pool *pool = l->pool;
    nest n = split_axes(l, &x->shape, axes, keep);
    const tx_expr *e = tx_graph_load(l->graph, x, &n.index), *shift = NULL;
    bool root = kind == TX_STATISTIC_L2,
         log = kind == TX_STATISTIC_LOG_SUM || kind == TX_STATISTIC_LOG_SUM_EXP;
    if ((root || log) && !tx_dtype_is_float(e->type))
        e = tx_cast(pool, TX_FLOAT32, e);
    else if (e->type == TX_BOOL)
        e = tx_cast(pool, TX_UINT8, e);
    if (kind == TX_STATISTIC_L1)
        e = tx_unary(pool, TX_OP_ABS, e);
    if (root || kind == TX_STATISTIC_SUM_SQUARE)
        e = tx_mul(pool, e, e);
    if (kind == TX_STATISTIC_LOG_SUM_EXP) {
        tx_value *largest;
        TX_TRY(tx_put_statistic(l, TX_STATISTIC_MAX, x, axes, true, &largest));
        shift = shift_for(l, tx_cast(pool, e->type, tx_graph_load(l->graph, largest, &n.kept)));
        e = tx_unary(pool, TX_OP_EXP, tx_sub(pool, e, shift));
    }
    tx_reduce_kind combine = kind == TX_STATISTIC_PRODUCT ? TX_REDUCE_PRODUCT
                             : kind == TX_STATISTIC_MIN   ? TX_REDUCE_MIN
                             : kind == TX_STATISTIC_MAX   ? TX_REDUCE_MAX
                                                          : TX_REDUCE_SUM;
    bool is_final = !root && !log && kind != TX_STATISTIC_MEAN;
    TX_TRY(tx_put_reduce(l, is_final && x->type != TX_BOOL ? x->type : e->type, &n.shape, &n.inner, combine,
                         e, out));
    if (is_final)
        return tx_put_cast(l, *out, x->type, out);
    e = tx_load_own(l, *out);
    if (kind == TX_STATISTIC_MEAN)
        e = tx_over(l, e, tx_cast(pool, e->type, tx_dims_product(pool, &n.inner)));
    else
        e = tx_unary(pool, root ? TX_OP_SQRT : TX_OP_LOG, e);
    e = shift ? tx_add(pool, e, shift) : e;
    return tx_put_map(l, x->type, &n.shape, tx_cast(pool, tx_dtype_computed(x->type), e), out);
}

tx_status tx_lower_reduce(tx_lowering *l)
{
    uint32_t rank = l->in[0]->shape.rank;
    tx_axis_list axes;
    TX_TRY(tx_host_axes(l, 1, rank, &axes));
    if (axes.count == 0 && !tx_attribute_int(l, "noop_with_empty_axes", 0))
        axes.mask = tx_axes_from_on(0, rank);
    return tx_put_statistic(l, (tx_statistic)l->variant, l->in[0], axes.mask,
                            tx_attribute_int(l, "keepdims", 1), l->out);
}

tx_status tx_lower_global_pool(tx_lowering *l)
{
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    return tx_put_statistic(l, (tx_statistic)l->variant, l->in[0], tx_axes_from_on(2, l->in[0]->shape.rank),
                            true, l->out);
}

static tx_status put_arg(tx_lowering *l, tx_reduce_kind kind, const tx_value *x, uint32_t axis, bool keep,
                         tx_value **out)
{
    nest n = split_axes(l, &x->shape, 1U << axis, keep);
    return tx_put_reduce(l, TX_INT64, &n.shape, &n.inner, kind, tx_graph_load(l->graph, x, &n.index), out);
}

tx_status tx_lower_arg(tx_lowering *l)
{
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, 0, &axis));
    tx_reduce_kind kind = (tx_reduce_kind)l->variant;
    if (tx_attribute_int(l, "select_last_index", 0))
        kind = kind == TX_REDUCE_ARG_MAX_FIRST ? TX_REDUCE_ARG_MAX_LAST : TX_REDUCE_ARG_MIN_LAST;
    return put_arg(l, kind, l->in[0], axis, tx_attribute_int(l, "keepdims", 1), l->out);
}

tx_status tx_lower_hardmax(tx_lowering *l)
{
    uint32_t axis;
    tx_value *x = l->in[0], *first;
    TX_TRY(tx_attribute_axis(l, l->opset < 13 ? 1 : -1, &axis));
    if (l->opset < 13) {
        TX_TRY(tx_put_matrix(l, x, axis, &x));
        axis = 1;
    }
    TX_TRY(put_arg(l, TX_REDUCE_ARG_MAX_FIRST, x, axis, true, &first));
    const tx_expr *hot =
        tx_equal(l->pool, tx_load_broadcast(l, first, &x->shape), tx_var(l->pool, axis, x->shape.at[axis]));
    TX_TRY(tx_put_map(l, x->type, &x->shape, tx_cast(l->pool, x->type, hot), &x));
    return tx_put_reshape(l, x, &l->in[0]->shape, l->out);
}

/* ---- Running totals ---- */

/* A view of [rows, n, width] that starts `delay` steps late along n, or runs it backwards, or both. */
static tx_status put_walk(tx_lowering *l, const tx_value *x, int64_t delay, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_dims index = tx_dims_vars(pool, &x->shape, 0);
    index.at[1] = tx_plus(l, index.at[1], -delay);
    const tx_expr *started = tx_within(pool, index.at[1], x->shape.at[1]);
    if (tx_attribute_int(l, "reverse", 0))
        index.at[1] = tx_sub(pool, tx_plus(l, x->shape.at[1], -1), index.at[1]);
    const tx_expr *e = tx_graph_load_if(l->graph, x, &index, started);
    return tx_put_map(l, e->type, &x->shape,
                      tx_select(pool, started, e, tx_neutral(l, (tx_reduce_kind)l->variant, e->type)), out);
}

tx_status tx_lower_cumulative(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_value *x = l->in[0];
    const tx_dims *shape = &x->shape;
    const tx_expr *given;
    uint32_t axis;
    TX_TRY(tx_host_scalar(l, 1, &given));
    TX_TRY(tx_resolve_axis(l, tx_fix(pool, given).i, shape->rank, &axis));
    tx_dims before = tx_axis_range(shape, 0, axis), after = tx_axis_range(shape, axis + 1, shape->rank);
    TX_TRY(tx_put_reshape(
        l, x,
        &(tx_dims){ 3, { tx_dims_product(pool, &before), shape->at[axis], tx_dims_product(pool, &after) } },
        &x));
    TX_TRY(put_walk(l, x, tx_attribute_int(l, "exclusive", 0) != 0, &x));
    TX_TRY(tx_put_running(l, x, NULL, (tx_reduce_kind)l->variant, &x));
    TX_TRY(put_walk(l, x, 0, &x));
    TX_TRY(tx_put_reshape(l, x, shape, &x));
    return tx_put_cast(l, x, l->in[0]->type, l->out);
}

tx_status tx_lower_cumulative_log_sum_exp(tx_lowering *l)
{
    enum { TERMS = 4 };
    tx_pool *pool = l->pool;
    tx_value *x = l->in[0];
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, 0, &axis));
    for (int64_t stride = 1; !tx_size_below(l, x->shape.at[axis], stride + 1); stride *= TERMS) {
        tx_dims index = tx_dims_vars(pool, &x->shape, 0);
        const tx_expr *terms[TERMS], *nothing = tx_number(pool, x->type, -INFINITY), *top = nothing,
                                     *sum = NULL;
        for (int i = 0; i < TERMS; i++, index.at[axis] = tx_plus(l, index.at[axis], -stride)) {
            const tx_expr *valid = tx_within(pool, index.at[axis], x->shape.at[axis]);
            terms[i] = tx_select(pool, valid, tx_graph_load_if(l->graph, x, &index, valid), nothing);
            top = tx_binary(pool, TX_OP_MAX, top, terms[i]);
        }
        top = shift_for(l, top);
        for (int i = 0; i < TERMS; i++) {
            const tx_expr *power = tx_unary(pool, TX_OP_EXP, tx_sub(pool, terms[i], top));
            sum = sum ? tx_add(pool, sum, power) : power;
        }
        TX_TRY(tx_put_map(l, top->type, &x->shape, tx_add(pool, tx_unary(pool, TX_OP_LOG, sum), top), &x));
    }
    return tx_put_cast(l, x, l->in[0]->type, l->out);
}
