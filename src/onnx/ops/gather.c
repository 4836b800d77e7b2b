/* Operators that read at indices taken from a tensor. */
#include "onnx/lowering/narrow.h"
#include "onnx/ops/shared.h"

/* Adds axes first .. end-1 of `from` to a shape, and their variables to an index. */
static void pass_axes(tx_lowering *l, const tx_dims *from, uint32_t first, uint32_t end, tx_dims *shape,
                      tx_dims *index)
{
    for (uint32_t axis = first; axis < end; axis++)
        tx_push_axis(index, tx_add_axis(l, shape, from->at[axis]));
}

tx_status tx_gather_loops(tx_lowering *l, const tx_dims *from, uint32_t axis, tx_dims *shape, tx_dims *index)
{
    const tx_dims *listed = &l->in[1]->shape;
    tx_dims place = { 0 };
    TX_TRY(tx_check_rank(l, from->rank - 1 + listed->rank));
    *shape = *index = (tx_dims){ 0 };
    pass_axes(l, from, 0, axis, shape, index);
    pass_axes(l, listed, 0, listed->rank, shape, &place);
    tx_push_axis(index, tx_graph_load(l->graph, l->in[1], &place));
    pass_axes(l, from, axis + 1, from->rank, shape, index);
    return TX_OK;
}

tx_status tx_lower_gather(tx_lowering *l)
{
    const tx_value *x = l->in[0];
    tx_dims shape, index;
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, 0, &axis));
    TX_TRY(tx_gather_loops(l, &x->shape, axis, &shape, &index));
    bool is_empty = tx_is_int(tx_dims_product(l->pool, &l->in[1]->shape), 0);
    index.at[axis] = is_empty ? tx_int(l->pool, 0) : tx_data_index(l, index.at[axis], x->shape.at[axis]);
    TX_TRY(tx_check_shape(l, &shape));
    return tx_put_map(l, x->type, &shape, tx_load_in_place(l->graph, x, &index), l->out);
}

tx_status tx_lower_gather_elements(tx_lowering *l)
{
    const tx_dims *from = &l->in[0]->shape, *shape = &l->in[1]->shape;
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, 0, &axis));
    TX_TRY(tx_expect_rank(l, 1, from->rank, from->rank));
    for (uint32_t k = 0; k < from->rank; k++)
        if (k != axis && tx_holds(l->pool, tx_less(l->pool, from->at[k], shape->at[k])))
            return tx_refuse(l, "indices of shape %s reach beyond data of shape %s", tx_shape_text(l, shape),
                             tx_shape_text(l, from));
    tx_dims index = tx_dims_vars(l->pool, shape, 0);
    if (!tx_is_int(tx_dims_product(l->pool, shape), 0))
        index.at[axis] = tx_data_index(l, tx_load_own(l, l->in[1]), from->at[axis]);
    return tx_put_view(l, shape, &index);
}

tx_status tx_lower_gather_nd(tx_lowering *l)
{
    const tx_dims *from = &l->in[0]->shape, *listed = &l->in[1]->shape;
    TX_TRY(tx_expect_rank(l, 1, 1, TX_MAX_RANK));
    int64_t batch = tx_attribute_int(l, "batch_dims", 0),
            depth = tx_fix(l->pool, listed->at[listed->rank - 1]).i;
    bool fits = batch >= 0 && batch < listed->rank && depth + batch <= from->rank;
    for (uint32_t axis = 0; fits && axis < batch; axis++)
        fits = tx_sizes_equal(l, from->at[axis], listed->at[axis]);
    if (!fits)
        return tx_refuse(l, "indices of shape %s with batch_dims=%" PRId64 " do not fit data of shape %s",
                         tx_shape_text(l, listed), batch, tx_shape_text(l, from));
    tx_dims shape = { 0 }, place = { 0 };
    pass_axes(l, listed, 0, listed->rank - 1, &shape, &place);
    tx_dims index = tx_axis_range(&place, 0, (uint32_t)batch);
    place.rank++;
    for (int64_t i = 0; i < depth; i++) {
        place.at[place.rank - 1] = tx_int(l->pool, i);
        tx_push_axis(&index,
                     tx_data_index(l, tx_graph_load(l->graph, l->in[1], &place), from->at[index.rank]));
    }
    pass_axes(l, from, index.rank, from->rank, &shape, &index);
    return tx_put_view(l, &shape, &index);
}

tx_status tx_lower_one_hot(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *from = &l->in[0]->shape;
    const tx_expr *depth;
    uint32_t axis;
    TX_TRY(tx_resolve_axis(l, tx_attribute_int(l, "axis", -1), from->rank + 1, &axis));
    TX_TRY(tx_host_scalar(l, 1, &depth));
    TX_TRY(tx_expect_vector(l, 2, tx_int(pool, 2)));
    depth = tx_cast(pool, TX_INT64, depth);
    tx_dims shape = { 0 }, index = { 0 };
    pass_axes(l, from, 0, axis, &shape, &index);
    const tx_expr *place = tx_add_axis(l, &shape, depth);
    pass_axes(l, from, axis, from->rank, &shape, &index);
    const tx_expr *chosen = tx_cast(pool, TX_INT64, tx_graph_load(l->graph, l->in[0], &index));
    const tx_expr *hot = tx_binary(pool, TX_OP_OR, tx_equal(pool, chosen, place),
                                   tx_equal(pool, chosen, tx_sub(pool, place, depth)));
    const tx_expr *body = tx_select(pool, hot, tx_load_at(l, l->in[2], tx_int(pool, 1)),
                                    tx_load_at(l, l->in[2], tx_int(pool, 0)));
    return tx_put_map(l, l->in[2]->type, &shape, body, l->out);
}

tx_status tx_lower_reverse_sequence(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *shape = &l->in[0]->shape;
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    int64_t time = tx_attribute_int(l, "time_axis", 0);
    if ((time != 0 && time != 1) || tx_attribute_int(l, "batch_axis", 1) != 1 - time)
        return tx_refuse(l, "time_axis and batch_axis must be 0 and 1, in either order");
    TX_TRY(tx_expect_vector(l, 1, shape->at[1 - time]));
    tx_dims index = tx_dims_vars(pool, shape, 0);
    const tx_expr *length = tx_cast(pool, TX_INT64, tx_load_at(l, l->in[1], index.at[1 - time])),
                  *step = index.at[time];
    tx_require_range(l, "sequence length", length, tx_int(pool, 0), shape->at[time]);
    const tx_expr *mirrored =
        tx_clamped_index(l, tx_sub(pool, tx_plus(l, length, -1), step), shape->at[time]);
    index.at[time] = tx_select(pool, tx_less(pool, step, length), mirrored, step);
    return tx_put_view(l, shape, &index);
}
