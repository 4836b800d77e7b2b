/* Views that many lowerings make: other shapes and orders, parts of a tensor, and tensors end to end. */
#include "onnx/lowering/lowering.h"

/* One map reads no more tensors than this, so that its kernel's arguments fit any device. */
enum { MOST_PARTS = 16 };

/* Ends the shortest runs of axes, one from each shape, that are known to hold equally many elements. */
static void match_runs(tx_pool *pool, const tx_dims *from, const tx_dims *to, uint32_t *from_end,
                       uint32_t *to_end)
{
    const tx_expr *a = tx_int(pool, 1), *b = a;
    do {
        bool behind = tx_hint(pool, a) <= tx_hint(pool, b);
        if (*from_end < from->rank && (behind || *to_end == to->rank))
            a = tx_mul(pool, a, from->at[(*from_end)++]);
        else
            b = tx_mul(pool, b, to->at[(*to_end)++]);
    } while (a != b && (*from_end < from->rank || *to_end < to->rank));
}

tx_status tx_put_reshape(tx_lowering *l, const tx_value *x, const tx_dims *shape, tx_value **out)
{
    tx_pool *pool = l->pool;
    const tx_expr *count = tx_dims_product(pool, &x->shape);
    TX_TRY(tx_check_shape(l, shape));
    if (!tx_sizes_equal(l, count, tx_dims_product(pool, shape)))
        return tx_refuse(l, "shape %s cannot become %s", tx_shape_text(l, &x->shape),
                         tx_shape_text(l, shape));
    if (tx_hint(pool, count) == 0 && tx_size_is(l, count, 0))
        return tx_put_map(l, x->type, shape, tx_number(pool, x->type, 0), out);
    tx_dims point = tx_dims_vars(pool, shape, 0), index = { 0 };
    for (uint32_t first = 0; index.rank < x->shape.rank;) {
        uint32_t from_end = index.rank, to_end = first;
        match_runs(pool, &x->shape, shape, &from_end, &to_end);
        tx_dims from = tx_axis_range(&x->shape, index.rank, from_end);
        tx_dims to = tx_axis_range(shape, first, to_end), at = tx_axis_range(&point, first, to_end);
        tx_dims run = tx_unflatten(pool, tx_flatten(pool, &at, &to), &from);
        tx_push_axes(&index, &run);
        first = to_end;
    }
    return tx_put_map(l, x->type, shape, tx_graph_load(l->graph, x, &index), out);
}

tx_status tx_put_transpose(tx_lowering *l, const tx_value *x, const uint32_t *order, tx_value **out)
{
    tx_dims shape = x->shape, index = x->shape;
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        shape.at[axis] = x->shape.at[order[axis]];
        index.at[order[axis]] = tx_var(l->pool, axis, shape.at[axis]);
    }
    return tx_put_map(l, x->type, &shape, tx_graph_load(l->graph, x, &index), out);
}

tx_status tx_put_moved_axis(tx_lowering *l, const tx_value *x, uint32_t from, uint32_t to, tx_value **out)
{
    uint32_t order[TX_MAX_AXES];
    for (uint32_t axis = 0; axis < TX_MAX_AXES; axis++) {
        uint32_t among_rest = axis - (axis > to);
        order[axis] = axis == to ? from : among_rest + (among_rest >= from);
    }
    return tx_put_transpose(l, x, order, out);
}

tx_status tx_put_matrix_transpose(tx_lowering *l, const char *flag, tx_value *x, tx_value **out)
{
    uint32_t rank = x->shape.rank;
    *out = x;
    return rank > 1 && tx_attribute_int(l, flag, 0) ? tx_put_moved_axis(l, x, rank - 1, rank - 2, out)
                                                    : TX_OK;
}

tx_status tx_put_matrix(tx_lowering *l, const tx_value *x, uint32_t axis, tx_value **out)
{
    tx_dims rows = tx_axis_range(&x->shape, 0, axis), columns = tx_axis_range(&x->shape, axis, x->shape.rank);
    return tx_put_reshape(
        l, x, &(tx_dims){ 2, { tx_dims_product(l->pool, &rows), tx_dims_product(l->pool, &columns) } }, out);
}

tx_status tx_put_part(tx_lowering *l, const tx_value *x, uint32_t axis, const tx_expr *start,
                      const tx_expr *length, tx_value **out)
{
    tx_dims shape = x->shape;
    shape.at[axis] = length;
    tx_dims index = tx_dims_vars(l->pool, &shape, 0);
    index.at[axis] = tx_add(l->pool, index.at[axis], start);
    return tx_put_map(l, x->type, &shape, tx_graph_load(l->graph, x, &index), out);
}

static tx_status joined_shape(tx_lowering *l, tx_value *const *parts, size_t count, uint32_t axis,
                              tx_dims *shape)
{
    *shape = parts[0]->shape;
    for (size_t i = 1; i < count; i++) {
        const tx_dims *next = &parts[i]->shape;
        bool fits = next->rank == shape->rank;
        for (uint32_t k = 0; fits && k < shape->rank; k++) {
            fits = k == axis || tx_sizes_equal(l, shape->at[k], next->at[k]);
            shape->at[k] = k == axis ? tx_add(l->pool, shape->at[k], next->at[k])
                                     : tx_simpler_size(shape->at[k], next->at[k]);
        }
        if (!fits)
            return tx_refuse(l, "shapes %s and %s cannot be joined on axis %" PRIu32,
                             tx_shape_text(l, &parts[0]->shape), tx_shape_text(l, next), axis);
    }
    return TX_OK;
}

tx_status tx_put_concat(tx_lowering *l, tx_value *const *parts, size_t count, uint32_t axis, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_value *groups[MOST_PARTS];
    if (count > MOST_PARTS) {
        size_t each = (size_t)tx_ceil_div((int64_t)count, MOST_PARTS), made = 0;
        for (size_t first = 0; first < count; first += each)
            TX_TRY(tx_put_concat(l, parts + first, each < count - first ? each : count - first, axis,
                                 &groups[made++]));
        parts = groups;
        count = made;
    }
    tx_dims shape;
    TX_TRY(joined_shape(l, parts, count, axis, &shape));
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *at = index.at[axis], *end = shape.at[axis], *body = NULL;
    for (size_t i = count; i-- > 0;) {
        const tx_expr *length = parts[i]->shape.at[axis], *start = tx_sub(pool, end, length);
        index.at[axis] = tx_sub(pool, at, start);
        const tx_expr *part =
            tx_graph_load_if(l->graph, parts[i], &index, tx_within(pool, index.at[axis], length));
        body = body ? tx_select(pool, tx_less(pool, at, end), part, body) : part;
        end = start;
    }
    return tx_put_map(l, parts[0]->type, &shape, body, out);
}
