/* The forms that operators had in the first opsets, and the withdrawn operators on pictures. Most restate
 * their inputs and go on as today's operator. */
#include "onnx/lowering/window.h"
#include "onnx/ops/shared.h"

/* ---- Broadcasting before opset 7 ---- */

/* Appends axes of size 1 to the second input, so that NumPy's rule lays it along the first from `axis` on. */
static tx_status align_second(tx_lowering *l, uint32_t axis)
{
    tx_dims shape = l->in[1]->shape;
    while (axis + shape.rank < l->in[0]->shape.rank)
        tx_push_axis(&shape, tx_int(l->pool, 1));
    if (axis + shape.rank > l->in[0]->shape.rank && !tx_size_is(l, tx_dims_product(l->pool, &shape), 1))
        return tx_refuse(l, "shape %s does not fit shape %s from axis %" PRIu32 " on",
                         tx_shape_text(l, &shape), tx_shape_text(l, &l->in[0]->shape), axis);
    return tx_put_reshape(l, l->in[1], &shape, &l->in[1]);
}

static tx_status expect_shape_unless_broadcast(tx_lowering *l, size_t input, const tx_dims *shape)
{
    if (tx_attribute_int(l, "broadcast", 0) || tx_shapes_equal(l, &l->in[input]->shape, shape))
        return TX_OK;
    return tx_refuse(l, "before opset 7, input '%s' of shape %s needs broadcast=1 to fill shape %s",
                     tx_input_name(l, input), tx_shape_text(l, &l->in[input]->shape),
                     tx_shape_text(l, shape));
}

/* A binary operator whose second input alone is broadcast, and only on request. */
tx_status tx_lower_aligned(tx_lowering *l)
{
    const tx_dims *shape = &l->in[0]->shape;
    TX_TRY(expect_shape_unless_broadcast(l, 1, shape));
    if (tx_attribute_int(l, "broadcast", 0) && tx_attribute(l, "axis") && l->in[1]->shape.rank > 0) {
        uint32_t axis;
        TX_TRY(tx_attribute_axis(l, 0, &axis));
        TX_TRY(align_second(l, axis));
    }
    TX_TRY(tx_expect_broadcast(l, &l->in[1]->shape, shape));
    const tx_operator *today = l->services->find_operator(l->node->lowers->name, TX_NEWEST_OPSET);
    l->variant = today->variant;
    return today->lower(l);
}

tx_status tx_lower_early_gemm(tx_lowering *l)
{
    TX_TRY(tx_lower_gemm(l));
    bool adds = tx_attribute_float(l, "beta", 1) != 0;
    return adds ? expect_shape_unless_broadcast(l, 2, &l->out[0]->shape) : TX_OK;
}

/* A vector has a slope for each channel. */
tx_status tx_lower_channel_prelu(tx_lowering *l)
{
    if (l->in[1]->shape.rank == 1 && l->in[0]->shape.rank > 2)
        TX_TRY(align_second(l, 1));
    return tx_lower_prelu(l);
}

/* ---- Attributes that changed ---- */

/* The names are in the order of their numbers. */
tx_status tx_lower_cast_by_name(tx_lowering *l)
{
    static const char *const names[] = { "UNDEFINED", "FLOAT",  "UINT8",  "INT8",   "UINT16",
                                         "INT16",     "INT32",  "INT64",  "STRING", "BOOL",
                                         "FLOAT16",   "DOUBLE", "UINT32", "UINT64", NULL };
    TX_TRY(tx_require_attribute(l, "to"));
    int number = tx_attribute_choice(l, "to", names);
    if (tx_onnx_dtype(number) == TX_UNDEFINED)
        return tx_decline(l, "to='%s' is not a supported element type", names[number]);
    return tx_put_cast(l, l->in[0], tx_onnx_dtype(number), l->out);
}

static tx_status put_vector(tx_lowering *l, tx_dtype type, const void *data, size_t count, tx_value **out)
{
    *out = tx_graph_constant_copy(l->graph,
                                  &(tx_shape){ .type = type, .rank = 1, .dims = { (int64_t)count } }, data);
    return tx_lowering_status(l);
}

tx_status tx_lower_fixed_reshape(tx_lowering *l)
{
    tx_numbers sizes;
    tx_value *inputs[2] = { l->in[0] };
    TX_TRY(tx_require_attribute(l, "shape"));
    TX_TRY(tx_attribute_ints(l, "shape", &sizes));
    TX_TRY(put_vector(l, TX_INT64, tx_attribute(l, "shape")->ints.at, sizes.count, &inputs[1]));
    return tx_lower_as(l, tx_lower_reshape, 0, inputs, TX_COUNT(inputs), l->out);
}

tx_status tx_lower_upsample_picture(tx_lowering *l)
{
    TX_TRY(tx_expect_rank(l, 0, 4, 4));
    TX_TRY(tx_require_attribute(l, "height_scale"));
    TX_TRY(tx_require_attribute(l, "width_scale"));
    const float scales[] = { 1, 1, (float)tx_attribute_float(l, "height_scale", 1),
                             (float)tx_attribute_float(l, "width_scale", 1) };
    tx_value *inputs[2] = { l->in[0] };
    TX_TRY(put_vector(l, TX_FLOAT32, scales, TX_COUNT(scales), &inputs[1]));
    return tx_lower_as(l, tx_lower_resize, 0, inputs, TX_COUNT(inputs), l->out);
}

/* The count and the axis are inputs, and may be floats. */
tx_status tx_lower_tile_axis(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *from = &l->in[0]->shape;
    const tx_expr *copies, *given;
    uint32_t axis;
    TX_TRY(tx_host_size(l, 1, &copies));
    TX_TRY(tx_host_scalar(l, 2, &given));
    TX_TRY(tx_resolve_axis(l, tx_fix(pool, tx_cast(pool, TX_INT64, given)).i, from->rank, &axis));
    tx_dims shape = *from;
    TX_TRY(tx_check_shape(l, &(tx_dims){ 2, { from->at[axis], copies } }));
    shape.at[axis] = tx_mul(pool, from->at[axis], copies);
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    index.at[axis] = tx_mod(pool, index.at[axis], from->at[axis]);
    return tx_put_view(l, &shape, &index);
}

/* ---- Pictures ---- */

tx_status tx_lower_image_scaler(tx_lowering *l)
{
    tx_numbers biases;
    TX_TRY(tx_expect_rank(l, 0, 4, 4));
    TX_TRY(tx_host_floats(l, l->input_count, "bias", &biases));
    TX_TRY(tx_lower_scale(l));
    if (biases.count == 0)
        return TX_OK;
    const tx_expr *channels = l->in[0]->shape.at[1];
    if (!tx_size_is(l, channels, (int64_t)biases.count))
        return tx_refuse(l, "bias has %zu values for %" PRId64 " channels", biases.count,
                         tx_hint(l->pool, channels));
    tx_value *bias;
    TX_TRY(put_vector(l, TX_FLOAT32, tx_attribute(l, "bias")->floats.at, biases.count, &bias));
    const tx_expr *x = tx_load_own(l, l->out[0]), *shift = tx_load_at(l, bias, tx_var(l->pool, 1, channels));
    return tx_put_like_input(l, tx_add(l->pool, x, tx_cast(l->pool, x->type, shift)));
}

/* `border` is left, top, right and bottom. `scale`, if given, is the height and the width of the result. */
tx_status tx_lower_crop(tx_lowering *l)
{
    int64_t border[4] = { 0 }, sizes[2] = { -1, -1 };
    TX_TRY(tx_expect_rank(l, 0, 4, 4));
    TX_TRY(tx_require_attribute(l, "border"));
    TX_TRY(tx_window_list(l, "border", 4, 0, border));
    TX_TRY(tx_window_list(l, "scale", 2, 0, sizes));
    l->out[0] = l->in[0];
    for (uint32_t i = 0; i < 2; i++) {
        const tx_expr *rest = tx_plus(l, l->in[0]->shape.at[2 + i], -border[1 - i]);
        if (tx_size_below(l, rest, sizes[i] < 0 ? border[3 - i] : sizes[i]))
            return tx_refuse(l, "the region does not lie within shape %s",
                             tx_shape_text(l, &l->in[0]->shape));
        const tx_expr *length = sizes[i] < 0 ? tx_plus(l, rest, -border[3 - i]) : tx_int(l->pool, sizes[i]);
        TX_TRY(tx_put_part(l, l->out[0], 2 + i, tx_int(l->pool, border[1 - i]), length, l->out));
    }
    return TX_OK;
}
