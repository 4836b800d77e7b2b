/* Softmax and the normalisations. */
#include "onnx/ops/statistic.h"

static double epsilon(tx_lowering *l)
{
    return tx_attribute_float(l, "epsilon", 1e-5F);
}

tx_status tx_lower_softmax(tx_lowering *l)
{
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, l->opset < 13 ? 1 : -1, &axis));
    uint32_t axes = l->opset < 13 ? tx_axes_from_on(axis, l->in[0]->shape.rank) : 1U << axis;
    return tx_put_norm(l, (tx_norm_kind)l->variant, l->in[0], axes, 0, l->out);
}

/* ---- Over the last axes ---- */

tx_status tx_put_scaled_norm(tx_lowering *l, tx_norm_kind kind, const tx_value *x, uint32_t axis,
                             double epsilon, const tx_value *scale, const tx_value *bias, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_value *normal;
    TX_TRY(tx_expect_broadcast(l, &scale->shape, &x->shape));
    if (bias)
        TX_TRY(tx_expect_broadcast(l, &bias->shape, &x->shape));
    TX_TRY(tx_put_norm(l, kind, x, tx_axes_from_on(axis, x->shape.rank), epsilon, &normal));
    const tx_expr *factor = tx_load_broadcast(l, scale, &x->shape);
    const tx_expr *body = tx_mul(pool, tx_cast(pool, factor->type, tx_load_own(l, normal)), factor);
    return tx_put_map(l, scale->type, &x->shape,
                      bias ? tx_add(pool, body, tx_load_broadcast(l, bias, &x->shape)) : body, out);
}

/* The mean and the variance, in the computed type and with the reduced axes kept. */
static tx_status put_moments(tx_lowering *l, tx_value *x, uint32_t axes, tx_value **mean, tx_value **variance)
{
    TX_TRY(tx_put_cast(l, x, tx_dtype_computed(x->type), &x));
    TX_TRY(tx_put_statistic(l, TX_STATISTIC_MEAN, x, axes, true, mean));
    const tx_expr *offset = tx_sub(l->pool, tx_load_own(l, x), tx_load_broadcast(l, *mean, &x->shape));
    TX_TRY(tx_put_map(l, x->type, &x->shape, tx_mul(l->pool, offset, offset), variance));
    return tx_put_statistic(l, TX_STATISTIC_MEAN, *variance, axes, true, variance);
}

static const tx_expr *deviation(tx_lowering *l, const tx_expr *variance)
{
    return tx_unary(l->pool, TX_OP_SQRT, tx_add(l->pool, variance, tx_number_like(l, variance, epsilon(l))));
}

static tx_status put_inverse_deviation(tx_lowering *l, const tx_value *variance, tx_dtype type,
                                       tx_value **out)
{
    const tx_expr *spread = deviation(l, tx_load_own(l, variance));
    return tx_put_map(l, type, &variance->shape,
                      tx_cast(l->pool, type, tx_over(l, tx_number_like(l, spread, 1), spread)), out);
}

tx_status tx_lower_layer_norm(tx_lowering *l)
{
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, -1, &axis));
    TX_TRY(tx_put_scaled_norm(l, TX_NORM_LAYER, l->in[0], axis, epsilon(l), l->in[1], l->in[2], l->out));
    if (!tx_wants_output(l, 1) && !tx_wants_output(l, 2))
        return TX_OK;
    tx_dtype type = tx_attribute_type(l, "stash_type", TX_FLOAT32);
    tx_value *mean, *variance;
    TX_TRY(put_moments(l, l->in[0], tx_axes_from_on(axis, l->in[0]->shape.rank), &mean, &variance));
    TX_TRY(tx_put_cast(l, mean, type, &l->out[1]));
    return put_inverse_deviation(l, variance, type, &l->out[2]);
}

tx_status tx_lower_rms_norm(tx_lowering *l)
{
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, -1, &axis));
    TX_TRY(tx_put_scaled_norm(l, TX_NORM_RMS, l->in[0], axis, epsilon(l), l->in[1], NULL, l->out));
    if (!tx_wants_output(l, 1))
        return TX_OK;
    const tx_dims *shape = &l->in[0]->shape;
    const tx_expr *x = tx_load_own(l, l->in[0]);
    tx_value *squares;
    TX_TRY(tx_put_map(l, x->type, shape, tx_mul(l->pool, x, x), &squares));
    TX_TRY(
        tx_put_statistic(l, TX_STATISTIC_MEAN, squares, tx_axes_from_on(axis, shape->rank), true, &squares));
    return put_inverse_deviation(l, squares, tx_attribute_type(l, "stash_type", TX_FLOAT32), &l->out[1]);
}

/* ---- By channel ---- */

/* x * scale[i] + shift[i], where i is the channel over `shared`. */
static tx_status put_affine(tx_lowering *l, const tx_value *x, const tx_value *scale, const tx_value *shift,
                            const tx_expr *shared)
{
    tx_pool *pool = l->pool;
    const tx_expr *e = tx_load_own(l, x);
    const tx_expr *at =
        x->shape.rank > 1 ? tx_floor_div(pool, tx_var(pool, 1, x->shape.at[1]), shared) : tx_int(pool, 0);
    return tx_put_like_input(
        l, tx_add(pool, tx_mul(pool, e, tx_load_at(l, scale, at)), tx_load_at(l, shift, at)));
}

/* Before opset 14 it shows in the outputs, unless the `is_test` of the first opsets tells. */
static bool is_training(tx_lowering *l)
{
    if (l->opset >= 14)
        return tx_attribute_int(l, "training_mode", 0);
    bool gives_statistics = false;
    for (size_t i = 1; i < l->output_count; i++)
        gives_statistics |= l->node->outputs.at[i].definition != NULL;
    return !tx_attribute_int(l, "is_test", !gives_statistics);
}

/* Replaces the running statistics by those of the batch. Gives out their blend, and then the batch's mean and
 * inverse deviation. */
static tx_status use_batch_moments(tx_lowering *l, uint32_t axes)
{
    tx_pool *pool = l->pool;
    tx_value *moments[2];
    double momentum = tx_attribute_float(l, "momentum", 0.9F);
    TX_TRY(put_moments(l, l->in[0], axes, &moments[0], &moments[1]));
    for (size_t i = 0; i < 2; i++) {
        const tx_value *running = l->in[3 + i];
        TX_TRY(tx_put_reshape(l, moments[i], &running->shape, &l->in[3 + i]));
        const tx_expr *old = tx_load_own(l, running),
                      *fresh = tx_cast(pool, old->type, tx_load_own(l, l->in[3 + i]));
        const tx_expr *blend = tx_add(pool, tx_mul(pool, old, tx_number_like(l, old, momentum)),
                                      tx_mul(pool, fresh, tx_number_like(l, old, 1 - momentum)));
        TX_TRY(tx_put_map(l, running->type, &running->shape, blend, &l->out[1 + i]));
    }
    TX_TRY(tx_put_cast(l, l->in[3], l->out[1]->type, &l->out[3]));
    return put_inverse_deviation(l, l->in[4], l->out[2]->type, &l->out[4]);
}

tx_status tx_lower_batch_norm(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_expect_rank(l, 0, 1, TX_MAX_RANK));
    const tx_value *x = l->in[0];
    tx_dtype type = tx_dtype_computed(x->type);
    tx_dims channels = { 1, { x->shape.rank > 1 ? x->shape.at[1] : tx_int(pool, 1) } };
    bool trains = is_training(l);
    /* Before opset 7, `spatial` says only how training takes the statistics. */
    bool spatial =
        tx_attribute_int(l, "spatial", 1) || (l->opset < 7 && !trains && l->in[1]->shape.rank == 1);
    if (!spatial)
        channels = tx_axis_range(&x->shape, 1, x->shape.rank);
    for (size_t i = 1; i < 5; i++)
        TX_TRY(tx_expect_shape(l, i, &channels));
    if (trains)
        TX_TRY(use_batch_moments(l, spatial ? tx_axes_from_on(0, x->shape.rank) & ~2U : 1U));
    const tx_expr *given[5];
    for (size_t i = 1; i < 5; i++)
        given[i] = tx_cast(pool, type, tx_load_broadcast(l, l->in[i], &channels));
    tx_value *scale, *shift;
    TX_TRY(tx_put_map(l, type, &channels, tx_over(l, given[1], deviation(l, given[4])), &scale));
    TX_TRY(tx_put_map(l, type, &channels,
                      tx_sub(pool, given[2], tx_mul(pool, given[3], tx_load_own(l, scale))), &shift));
    if (spatial)
        return put_affine(l, x, scale, shift, tx_int(pool, 1));
    const tx_expr *product = tx_mul(pool, tx_load_own(l, x), tx_load_broadcast(l, scale, &x->shape));
    return tx_put_like_input(l, tx_add(pool, product, tx_load_broadcast(l, shift, &x->shape)));
}

tx_status tx_lower_instance_norm(tx_lowering *l)
{
    tx_value *x = l->in[0];
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    TX_TRY(tx_expect_vector(l, 1, x->shape.at[1]));
    TX_TRY(tx_expect_vector(l, 2, x->shape.at[1]));
    TX_TRY(tx_put_norm(l, TX_NORM_LAYER, x, tx_axes_from_on(2, x->shape.rank), epsilon(l), &x));
    return put_affine(l, x, l->in[1], l->in[2], tx_int(l->pool, 1));
}

tx_status tx_lower_group_norm(tx_lowering *l)
{
    tx_value *x = l->in[0];
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    int64_t groups = tx_attribute_count(l, "num_groups", 0);
    tx_dims grouped = { 3, { x->shape.at[0], tx_int(l->pool, groups) } },
            places = tx_axis_range(&x->shape, 2, x->shape.rank);
    if (!tx_size_divide(l, x->shape.at[1], groups, &grouped.at[2]))
        return tx_refuse(l, "num_groups=%" PRId64 " does not divide the channels of %s", groups,
                         tx_shape_text(l, &x->shape));
    tx_push_axes(&grouped, &places);
    bool by_group = l->opset < 21;
    TX_TRY(tx_expect_vector(l, 1, by_group ? grouped.at[1] : x->shape.at[1]));
    TX_TRY(tx_expect_shape(l, 2, &l->in[1]->shape));
    TX_TRY(tx_put_reshape(l, x, &grouped, &x));
    TX_TRY(tx_put_norm(l, TX_NORM_LAYER, x, tx_axes_from_on(2, grouped.rank), epsilon(l), &x));
    TX_TRY(tx_put_reshape(l, x, &l->in[0]->shape, &x));
    return put_affine(l, x, l->in[1], l->in[2], by_group ? grouped.at[2] : tx_int(l->pool, 1));
}

tx_status tx_lower_lrn(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *x = l->in[0];
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    int64_t size = tx_attribute_count(l, "size", 0);
    tx_dims inner = { 0 }, index = tx_dims_vars(pool, &x->shape, 0);
    const tx_expr *tap = tx_add_inner_axis(l, &x->shape, &inner, tx_int(pool, size));
    index.at[1] = tx_add(pool, index.at[1], tx_plus(l, tap, -((size - 1) / 2)));
    const tx_expr *e = tx_graph_load_if(l->graph, x, &index, tx_within(pool, index.at[1], x->shape.at[1]));
    tx_value *squares;
    TX_TRY(tx_put_reduce(l, e->type, &x->shape, &inner, TX_REDUCE_SUM, tx_mul(pool, e, e), &squares));
    e = tx_mul(pool, tx_load_own(l, squares),
               tx_number_like(l, e, tx_attribute_float(l, "alpha", 1e-4F) / (double)size));
    e = tx_add(pool, e, tx_number_like(l, e, tx_attribute_float(l, "bias", 1)));
    e = tx_binary(pool, TX_OP_POW, e, tx_number_like(l, e, tx_attribute_float(l, "beta", 0.75)));
    return tx_put_like_input(l, tx_over(l, tx_load_own(l, x), e));
}

/* ---- Others ---- */

tx_status tx_lower_lp_norm(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    uint32_t axis;
    tx_value *x, *length;
    int64_t p = tx_attribute_int(l, "p", 2);
    if (p != 1 && p != 2)
        return tx_refuse(l, "p=%" PRId64 " must be 1 or 2", p);
    TX_TRY(tx_attribute_axis(l, -1, &axis));
    TX_TRY(tx_put_cast(l, l->in[0], tx_dtype_computed(l->in[0]->type), &x));
    TX_TRY(tx_put_statistic(l, p == 1 ? TX_STATISTIC_L1 : TX_STATISTIC_L2, x, 1U << axis, true, &length));
    const tx_expr *divisor = tx_load_broadcast(l, length, &x->shape), *zero = tx_number_like(l, divisor, 0);
    return tx_put_like_input(
        l, tx_select(pool, tx_equal(pool, divisor, zero), zero, tx_over(l, tx_load_own(l, x), divisor)));
}

enum { ALL_BUT_CHANNELS = 1U << 0 | 1U << 2 | 1U << 3 }; /* of a batch of pictures */

static tx_status put_standardised(tx_lowering *l, uint32_t axes, bool divides)
{
    tx_pool *pool = l->pool;
    tx_value *x = l->in[0], *mean, *variance;
    TX_TRY(put_moments(l, x, axes, &mean, &variance));
    const tx_expr *offset = tx_sub(pool, tx_load_own(l, x), tx_load_broadcast(l, mean, &x->shape));
    if (!divides)
        return tx_put_like_input(l, offset);
    const tx_expr *spread = tx_unary(pool, TX_OP_SQRT, tx_load_broadcast(l, variance, &x->shape));
    return tx_put_like_input(
        l, tx_over(l, offset,
                   tx_add(pool, spread, tx_number_like(l, spread, tx_attribute_float(l, "epsilon", 1e-9F)))));
}

tx_status tx_lower_mean_variance_norm(tx_lowering *l)
{
    uint32_t rank = l->in[0]->shape.rank;
    tx_axis_list axes;
    TX_TRY(tx_host_axes(l, 1, rank, &axes));
    if (axes.given)
        return put_standardised(l, axes.count ? axes.mask : tx_axes_from_on(0, rank), true);
    TX_TRY(tx_expect_rank(l, 0, 4, TX_MAX_RANK));
    return put_standardised(l, ALL_BUT_CHANNELS, true);
}

/* The batch is among the axes, and those that the input lacks are dropped, as in ONNX Runtime. */
tx_status tx_lower_early_mean_variance(tx_lowering *l)
{
    uint32_t axes = ALL_BUT_CHANNELS | (tx_attribute_int(l, "across_channels", 0) ? 1U << 1 : 0);
    return put_standardised(l, axes & tx_axes_from_on(0, l->in[0]->shape.rank),
                            tx_attribute_int(l, "normalize_variance", 1));
}
