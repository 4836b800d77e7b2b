/* Pools over a sliding window. */
#include "onnx/lowering/window.h"
#include "onnx/ops/shared.h"

#include <math.h>

typedef struct {
    tx_window window;
    tx_dims shape, inner;
    const tx_expr *inside, *element; /* the element is 0 where it is not inside */
} pool_nest;

static void open_loops(tx_lowering *l, pool_nest *n)
{
    n->shape = tx_axis_range(&l->in[0]->shape, 0, 2);
    tx_dims index = tx_dims_vars(l->pool, &n->shape, 0), taps = { 0 };
    tx_push_axes(&n->shape, &n->window.output);
    n->inside = tx_window_loops(l, &n->window, &n->shape, &n->inner, &taps, &index);
    n->element = tx_graph_load_if(l->graph, l->in[0], &index, n->inside);
}

static tx_status open_pool(tx_lowering *l, pool_nest *n)
{
    *n = (pool_nest){ 0 };
    TX_TRY(tx_window_read(l, NULL, &n->window));
    TX_TRY(tx_window_slide(l, &n->window));
    open_loops(l, n);
    return TX_OK;
}

static const tx_expr *first_position(tx_lowering *l, const pool_nest *n, uint32_t axis, const tx_expr *tap)
{
    return tx_window_position(l, &n->window, axis, tx_var(l->pool, axis + 2, n->shape.at[axis + 2]), tap);
}

/* How many taps along an axis come before a position. */
static const tx_expr *taps_before(tx_lowering *l, const pool_nest *n, uint32_t axis, const tx_expr *position)
{
    tx_pool *pool = l->pool;
    const tx_expr *zero = tx_int(pool, 0), *ahead = tx_sub(pool, position, first_position(l, n, axis, zero));
    return tx_clamped(l, tx_blocks(pool, ahead, n->window.dilation[axis]), zero,
                      tx_int(pool, n->window.kernel[axis]));
}

tx_status tx_lower_average_pool(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    pool_nest n;
    tx_value *sums;
    TX_TRY(open_pool(l, &n));
    TX_TRY(tx_put_reduce(l, n.element->type, &n.shape, &n.inner, TX_REDUCE_SUM, n.element, &sums));
    bool padded = tx_attribute_int(l, "count_include_pad", 0);
    const tx_expr *count = tx_int(pool, 1);
    for (uint32_t axis = 0; axis < n.window.rank; axis++) {
        const tx_expr *size = l->in[0]->shape.at[axis + 2];
        const tx_expr *taps =
            taps_before(l, &n, axis, padded ? tx_add(pool, size, n.window.after[axis]) : size);
        count = tx_mul(pool, count,
                       padded ? taps : tx_sub(pool, taps, taps_before(l, &n, axis, tx_int(pool, 0))));
    }
    count = tx_cast(pool, sums->type, tx_binary(pool, TX_OP_MAX, count, tx_int(pool, 1)));
    return tx_put_map(l, l->in[0]->type, &n.shape, tx_over(l, tx_load_own(l, sums), count), l->out);
}

static tx_status put_positions(tx_lowering *l, const pool_nest *n, const tx_expr *element)
{
    tx_pool *pool = l->pool;
    tx_value *best;
    TX_TRY(tx_put_reduce(l, TX_INT64, &n->shape, &n->inner, TX_REDUCE_ARG_MAX_FIRST, element, &best));
    tx_dims taps = tx_unflatten(pool, tx_load_own(l, best), &n->inner);
    tx_dims shape = l->in[0]->shape, index = tx_dims_vars(pool, &n->shape, 0);
    bool reversed = tx_attribute_int(l, "storage_order", 0);
    for (uint32_t axis = 0; axis < taps.rank; axis++) {
        uint32_t place = 2 + (reversed ? taps.rank - 1 - axis : axis);
        shape.at[place] = l->in[0]->shape.at[axis + 2];
        index.at[place] = tx_clamped_index(l, first_position(l, n, axis, taps.at[axis]), shape.at[place]);
    }
    return tx_put_map(l, TX_INT64, &n->shape, tx_flatten(pool, &index, &shape), &l->out[1]);
}

tx_status tx_lower_max_pool(tx_lowering *l)
{
    pool_nest n;
    TX_TRY(open_pool(l, &n));
    const tx_expr *element = tx_select(l->pool, n.inside, n.element, tx_number_like(l, n.element, -INFINITY));
    if (tx_wants_output(l, 1))
        TX_TRY(put_positions(l, &n, element));
    return tx_put_reduce(l, l->in[0]->type, &n.shape, &n.inner, TX_REDUCE_MAX, element, l->out);
}

static tx_status put_lp_norm(tx_lowering *l, const pool_nest *n)
{
    tx_pool *pool = l->pool;
    const tx_expr *e = n->element;
    double p = l->opset < 2 ? tx_attribute_float(l, "p", 2) : (double)tx_attribute_count(l, "p", 2);
    if (!(p > 0 && isfinite(p)))
        return tx_refuse(l, "p=%g must be positive and finite", p);
    tx_value *sums;
    e = tx_binary(pool, TX_OP_POW, tx_unary(pool, TX_OP_ABS, e), tx_number_like(l, e, p));
    TX_TRY(tx_put_reduce(l, e->type, &n->shape, &n->inner, TX_REDUCE_SUM, e, &sums));
    return tx_put_map(l, l->in[0]->type, &n->shape,
                      tx_binary(pool, TX_OP_POW, tx_load_own(l, sums), tx_number_like(l, e, 1 / p)), l->out);
}

tx_status tx_lower_lp_pool(tx_lowering *l)
{
    pool_nest n;
    TX_TRY(open_pool(l, &n));
    return put_lp_norm(l, &n);
}

tx_status tx_lower_global_lp_pool(tx_lowering *l)
{
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    const tx_dims *from = &l->in[0]->shape;
    pool_nest n = { .shape = *from };
    for (uint32_t axis = 2; axis < from->rank; axis++)
        n.shape.at[axis] = tx_int(l->pool, 1);
    tx_dims index = tx_dims_vars(l->pool, &n.shape, 0);
    for (uint32_t axis = 2; axis < from->rank; axis++)
        index.at[axis] = tx_add_inner_axis(l, &n.shape, &n.inner, from->at[axis]);
    n.element = tx_graph_load(l->graph, l->in[0], &index);
    return put_lp_norm(l, &n);
}
