/* Operators that rearrange or repeat elements. All give views. */
#include "onnx/ops/shared.h"

tx_status tx_lower_identity(tx_lowering *l)
{
    l->out[0] = l->in[0];
    return TX_OK;
}

tx_status tx_lower_reshape(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *from = &l->in[0]->shape;
    tx_dims asked, shape;
    TX_TRY(tx_host_shape(l, 1, &asked));
    shape = asked;
    bool literal_zero = tx_attribute_int(l, "allowzero", 0);
    const tx_expr **open = NULL;
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        const tx_expr *same = axis < from->rank ? from->at[axis] : NULL;
        if (shape.at[axis] == same || !tx_size_below(l, shape.at[axis], 1))
            continue;
        if (!open && tx_size_is(l, shape.at[axis], -1)) {
            open = &shape.at[axis];
            *open = tx_int(pool, 1);
        } else if (!tx_size_is(l, shape.at[axis], 0) || (!literal_zero && !same)) {
            return tx_refuse(l, "%s is no shape for a tensor of shape %s", tx_shape_text(l, &asked),
                             tx_shape_text(l, from));
        } else if (!literal_zero) {
            shape.at[axis] = same;
        }
    }
    if (open) {
        TX_TRY(tx_check_shape(l, &shape));
        const tx_expr *count = tx_dims_product(pool, from), *known = tx_dims_product(pool, &shape);
        if (tx_size_below(l, known, 1) || !tx_size_is(l, tx_mod(pool, count, known), 0))
            return tx_refuse(l, "shape %s cannot become %s", tx_shape_text(l, from),
                             tx_shape_text(l, &asked));
        *open = tx_floor_div(pool, count, known);
    }
    return tx_put_reshape(l, l->in[0], &shape, l->out);
}

tx_status tx_lower_flatten(tx_lowering *l)
{
    uint32_t axis = l->in[0]->shape.rank;
    if (tx_attribute_int(l, "axis", 1) != axis)
        TX_TRY(tx_attribute_axis(l, 1, &axis));
    return tx_put_matrix(l, l->in[0], axis, l->out);
}

tx_status tx_lower_squeeze(tx_lowering *l)
{
    const tx_dims *from = &l->in[0]->shape;
    tx_axis_list axes;
    TX_TRY(tx_host_axes(l, 1, from->rank, &axes));
    tx_dims shape = { 0 }, index = { 0 };
    for (uint32_t axis = 0; axis < from->rank; axis++) {
        bool dropped = (axes.count == 0 || axes.mask >> axis & 1U) && tx_size_is(l, from->at[axis], 1);
        if (!dropped && axes.mask >> axis & 1U)
            return tx_refuse(l, "axis %" PRIu32 " of shape %s is not of size 1", axis,
                             tx_shape_text(l, from));
        tx_push_axis(&index, dropped ? tx_int(l->pool, 0) : tx_add_axis(l, &shape, from->at[axis]));
    }
    return tx_put_view(l, &shape, &index);
}

tx_status tx_lower_unsqueeze(tx_lowering *l)
{
    const tx_dims *from = &l->in[0]->shape;
    tx_numbers numbers;
    tx_axis_list axes;
    TX_TRY(tx_host_ints(l, 1, "axes", &numbers));
    if (!numbers.given)
        return tx_refuse(l, "the axes are missing");
    TX_TRY(tx_check_rank(l, from->rank + numbers.count));
    uint32_t rank = from->rank + (uint32_t)numbers.count;
    TX_TRY(tx_axes_from(l, &numbers, rank, &axes));
    tx_dims shape = { 0 }, index = { 0 };
    while (shape.rank < rank)
        if (axes.mask >> shape.rank & 1U)
            tx_push_axis(&shape, tx_int(l->pool, 1));
        else
            tx_push_axis(&index, tx_add_axis(l, &shape, from->at[index.rank]));
    return tx_put_view(l, &shape, &index);
}

tx_status tx_lower_transpose(tx_lowering *l)
{
    uint32_t rank = l->in[0]->shape.rank;
    tx_numbers numbers;
    tx_axis_list order;
    TX_TRY(tx_attribute_ints(l, "perm", &numbers));
    TX_TRY(tx_axes_from(l, &numbers, rank, &order));
    if (order.given && order.count != rank)
        return tx_refuse(l, "perm has %" PRIu32 " axes, but the input has %" PRIu32, order.count, rank);
    for (uint32_t axis = 0; !order.given && axis < rank; axis++)
        order.at[axis] = rank - 1 - axis;
    return tx_put_transpose(l, l->in[0], order.at, l->out);
}

tx_status tx_lower_expand(tx_lowering *l)
{
    tx_dims shape;
    TX_TRY(tx_host_shape(l, 1, &shape));
    TX_TRY(tx_broadcast(l, &shape, &l->in[0]->shape));
    tx_dims index = tx_broadcast_index(l, &l->in[0]->shape, &shape);
    return tx_put_view(l, &shape, &index);
}

tx_status tx_lower_tile(tx_lowering *l)
{
    const tx_dims *from = &l->in[0]->shape;
    tx_dims repeats, shape = { 0 }, index = { 0 };
    TX_TRY(tx_expect_vector(l, 1, tx_int(l->pool, from->rank)));
    TX_TRY(tx_host_shape(l, 1, &repeats));
    TX_TRY(tx_check_shape(l, &repeats));
    for (uint32_t axis = 0; axis < from->rank; axis++) {
        const tx_expr *at = tx_add_axis(l, &shape, tx_mul(l->pool, from->at[axis], repeats.at[axis]));
        tx_push_axis(&index, tx_mod(l->pool, at, from->at[axis]));
    }
    return tx_put_view(l, &shape, &index);
}

/* The block's size, and whether the channel varies slowest (CRD) among channel, row and column. */
static tx_status read_block(tx_lowering *l, int64_t *size, bool *channel_first)
{
    static const char *const modes[] = { "DCR", "CRD", NULL };
    *size = tx_attribute_count(l, "blocksize", 0);
    *channel_first = tx_attribute_choice(l, "mode", modes);
    return tx_expect_rank(l, 0, 4, 4);
}

tx_status tx_lower_depth_to_space(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    int64_t size;
    bool channel_first;
    TX_TRY(read_block(l, &size, &channel_first));
    const tx_dims *from = &l->in[0]->shape;
    tx_dims shape = { 4,
                      { from->at[0], NULL, tx_times(l, from->at[2], size), tx_times(l, from->at[3], size) } };
    if (!tx_size_divide(l, from->at[1], size * size, &shape.at[1]))
        return tx_refuse(l, "the channels of %s do not fill blocks of %" PRId64, tx_shape_text(l, from),
                         size);
    const tx_expr *block = tx_int(pool, size);
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *cell =
        tx_mad(pool, tx_mod(pool, index.at[2], block), size, tx_mod(pool, index.at[3], block));
    index.at[1] = channel_first ? tx_mad(pool, index.at[1], size * size, cell)
                                : tx_add(pool, tx_mul(pool, cell, shape.at[1]), index.at[1]);
    index.at[2] = tx_floor_div(pool, index.at[2], block);
    index.at[3] = tx_floor_div(pool, index.at[3], block);
    return tx_put_view(l, &shape, &index);
}

tx_status tx_lower_space_to_depth(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    int64_t size;
    bool channel_first;
    TX_TRY(read_block(l, &size, &channel_first));
    const tx_dims *from = &l->in[0]->shape;
    tx_dims shape = { 4, { from->at[0], tx_times(l, from->at[1], size * size) } };
    if (!tx_size_divide(l, from->at[2], size, &shape.at[2]) ||
        !tx_size_divide(l, from->at[3], size, &shape.at[3]))
        return tx_refuse(l, "shape %s does not divide into blocks of %" PRId64, tx_shape_text(l, from), size);
    const tx_expr *block = tx_int(pool, size);
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    tx_dims parts = { 3, { block, block, block } };
    parts.at[channel_first ? 0 : 2] = from->at[1];
    parts = tx_unflatten(pool, index.at[1], &parts);
    index.at[1] = parts.at[channel_first ? 0 : 2];
    index.at[2] = tx_mad(pool, index.at[2], size, parts.at[channel_first]);
    index.at[3] = tx_mad(pool, index.at[3], size, parts.at[channel_first + 1]);
    return tx_put_view(l, &shape, &index);
}
