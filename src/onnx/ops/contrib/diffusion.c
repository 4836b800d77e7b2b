/* The operators that ONNX Runtime's optimiser writes into diffusion models. Pictures have their channels
 * last. */
#include "onnx/ops/statistic.h"

/* ---- Group norms ---- */

enum { SCALE = 1, SHIFT, SKIP, BIAS };

/* Adds the bias and the skip, which is a picture, or one pixel or one row for each batch entry. */
static tx_status add_skip(tx_lowering *l, bool channels_last, tx_value **x)
{
    tx_value *skip = l->in[SKIP];
    tx_dims pixel = (*x)->shape;
    uint32_t last = pixel.rank - 1;
    for (uint32_t axis = 1; axis < last; axis++)
        pixel.at[axis] = tx_int(l->pool, 1);
    if (skip->shape.rank == 2) {
        TX_TRY(tx_expect_shape(l, SKIP, &(tx_dims){ 2, { pixel.at[0], pixel.at[last] } }));
        TX_TRY(tx_put_reshape(l, skip, &pixel, &skip));
    } else {
        TX_TRY(tx_expect_rank(l, SKIP, pixel.rank, pixel.rank));
        TX_TRY(tx_put_moved_axis(l, skip, channels_last ? last : 1, last, &skip));
    }
    if (l->in[BIAS])
        TX_TRY(tx_expect_vector(l, BIAS, pixel.at[last]));
    TX_TRY(tx_put_sum(l, *x, skip, x));
    return tx_put_sum(l, *x, l->in[BIAS], x);
}

static tx_status normalise_groups(tx_lowering *l, tx_value **x)
{
    const tx_dims shape = (*x)->shape;
    uint32_t last = shape.rank - 1;
    int64_t groups = tx_attribute_count(l, "groups", 0);
    tx_dims grouped = shape;
    grouped.at[last] = tx_int(l->pool, groups);
    if (!tx_size_divide(l, shape.at[last], groups, &grouped.at[grouped.rank++]))
        return tx_refuse(l, "groups=%" PRId64 " does not divide the channels of %s", groups,
                         tx_shape_text(l, &l->in[0]->shape));
    TX_TRY(tx_put_reshape(l, *x, &grouped, x));
    TX_TRY(tx_put_norm(l, TX_NORM_LAYER, *x, tx_axes_from_on(1, grouped.rank) & ~(1U << last),
                       tx_attribute_float(l, "epsilon", 1e-5F), x));
    return tx_put_reshape(l, *x, &shape, x);
}

static tx_status scale_and_activate(tx_lowering *l, tx_value **x)
{
    enum { NONE, SILU };
    tx_pool *pool = l->pool;
    const tx_dims *shape = &(*x)->shape;
    TX_TRY(tx_expect_vector(l, SCALE, shape->at[shape->rank - 1]));
    TX_TRY(tx_expect_vector(l, SHIFT, shape->at[shape->rank - 1]));
    TX_TRY(tx_require_attribute(l, "activation"));
    int64_t activation = tx_attribute_int(l, "activation", NONE);
    if (activation != NONE && activation != SILU)
        return tx_refuse(l, "activation=%" PRId64 " must be 0 for none or 1 for SiLU", activation);
    const tx_expr *e = tx_load_own(l, *x);
    e = tx_mul(pool, e, tx_cast(pool, e->type, tx_load_broadcast(l, l->in[SCALE], shape)));
    e = tx_add(pool, e, tx_cast(pool, e->type, tx_load_broadcast(l, l->in[SHIFT], shape)));
    e = activation == SILU ? tx_mul(pool, e, tx_unary(pool, TX_OP_SIGMOID, e)) : e;
    return tx_put_map(l, l->in[0]->type, shape, e, x);
}

tx_status tx_lower_picture_group_norm(tx_lowering *l)
{
    tx_value *x = l->in[0];
    TX_TRY(tx_expect_rank(l, 0, 3, TX_MAX_RANK - 1));
    bool channels_last = tx_attribute_int(l, "channels_last", 1);
    uint32_t last = x->shape.rank - 1, channels = channels_last ? last : 1;
    TX_TRY(tx_put_moved_axis(l, x, channels, last, &x));
    if (l->in[SKIP]) {
        TX_TRY(add_skip(l, channels_last, &x));
        TX_TRY(tx_put_moved_axis(l, x, last, channels, &l->out[1]));
    }
    TX_TRY(normalise_groups(l, &x));
    TX_TRY(scale_and_activate(l, &x));
    return tx_put_moved_axis(l, x, last, channels, l->out);
}

/* ---- Others ---- */

/* The weights have their input channels last too. */
tx_status tx_lower_channels_last_conv(tx_lowering *l)
{
    TX_TRY(tx_expect_rank(l, 0, 3, TX_MAX_RANK));
    uint32_t rank = l->in[0]->shape.rank;
    TX_TRY(tx_expect_rank(l, 1, rank, rank));
    for (size_t i = 0; i < 2; i++)
        TX_TRY(tx_put_moved_axis(l, l->in[i], rank - 1, 1, &l->in[i]));
    TX_TRY(tx_lower_conv(l));
    return tx_put_moved_axis(l, l->out[0], 1, rank - 1, l->out);
}

static tx_status put_biased(tx_lowering *l, tx_value **out)
{
    const tx_dims *shape = &l->in[0]->shape;
    TX_TRY(tx_expect_rank(l, 0, 1, TX_MAX_RANK));
    TX_TRY(tx_expect_vector(l, 1, shape->at[shape->rank - 1]));
    return tx_put_sum(l, l->in[0], l->in[1], out);
}

tx_status tx_lower_bias_add(tx_lowering *l)
{
    TX_TRY(tx_expect_shape(l, 2, &l->in[0]->shape));
    TX_TRY(put_biased(l, l->out));
    return tx_put_sum(l, l->out[0], l->in[2], l->out);
}

/* The first half of each row, times the GELU of the second. */
tx_status tx_lower_bias_split_gelu(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_value *x;
    TX_TRY(put_biased(l, &x));
    tx_dims shape = x->shape;
    uint32_t last = shape.rank - 1;
    if (!tx_size_divide(l, x->shape.at[last], 2, &shape.at[last]))
        return tx_refuse(l, "the rows of shape %s do not split into halves", tx_shape_text(l, &x->shape));
    tx_dims left = tx_dims_vars(pool, &shape, 0), right = left;
    right.at[last] = tx_add(pool, left.at[last], shape.at[last]);
    const tx_expr *gate = tx_unary(pool, TX_OP_GELU, tx_graph_load(l->graph, x, &right));
    return tx_put_map(l, x->type, &shape, tx_mul(pool, tx_graph_load(l->graph, x, &left), gate), l->out);
}
