/* Quantizing and dequantizing, and the operators that do both around a float operator. */
#include "onnx/ops/quantized/quantize.h"
#include "onnx/lowering/narrow.h"
#include "onnx/ops/statistic.h"

/* Extremes of more elements than this are found by rows first, so that many work-groups share the work. */
enum { MOST_REDUCED_AT_ONCE = 1 << 14 };

const tx_expr *tx_load_parameter(tx_lowering *l, const tx_quantization *q, const tx_value *parameter,
                                 const tx_dims *shape)
{
    tx_pool *pool = l->pool;
    const tx_dims *own = &parameter->shape;
    tx_dims index = *own, wanted = *shape;
    uint32_t axis = 0;
    if (tx_size_is(l, tx_dims_product(pool, own), 1)) {
        for (uint32_t k = 0; k < own->rank; k++)
            index.at[k] = tx_int(pool, 0);
    } else if (!q->block && own->rank > 1) {
        if (tx_expect_broadcast(l, own, shape) != TX_OK)
            return tx_number(pool, TX_FLOAT32, 0);
        index = tx_broadcast_index(l, own, shape);
    } else if (tx_resolve_axis(l, q->axis, shape->rank, &axis) == TX_OK) {
        index = tx_dims_vars(pool, shape, 0);
        if (q->block) {
            wanted.at[axis] = tx_blocks(pool, shape->at[axis], q->block);
            index.at[axis] = tx_floor_div(pool, index.at[axis], tx_int(pool, q->block));
        } else {
            wanted = tx_axis_range(shape, axis, axis + 1);
            index = tx_axis_range(&index, axis, axis + 1);
        }
        if (!tx_shapes_equal(l, own, &wanted))
            tx_lowering_fail(l, TX_MALFORMED, "a scale or zero point of shape %s does not fit shape %s",
                             tx_shape_text(l, own), tx_shape_text(l, shape));
    }
    if (tx_lowering_status(l) != TX_OK)
        return tx_number(pool, TX_FLOAT32, 0);
    return tx_cast(pool, TX_FLOAT32,
                   tx_decode(pool, parameter->type, tx_graph_load(l->graph, parameter, &index)));
}

static tx_status check_zero(tx_lowering *l, const tx_quantization *q, tx_dtype type)
{
    if (!q->zero || q->zero->type == type)
        return TX_OK;
    return tx_refuse(l, "a zero point of %s does not fit elements of %s", tx_dtype_name(q->zero->type),
                     tx_dtype_name(type));
}

tx_status tx_put_dequantized(tx_lowering *l, const tx_value *x, const tx_quantization *q, tx_dtype type,
                             tx_value **out)
{
    tx_pool *pool = l->pool;
    TX_TRY(check_zero(l, q, x->type));
    tx_dims index = tx_dims_vars(pool, &x->shape, 0);
    const tx_expr *e =
        tx_cast(pool, TX_FLOAT32, tx_decode(pool, x->type, tx_load_in_place(l->graph, x, &index)));
    e = q->zero ? tx_sub(pool, e, tx_load_parameter(l, q, q->zero, &x->shape)) : e;
    e = q->scale ? tx_mul(pool, e, tx_load_parameter(l, q, q->scale, &x->shape)) : e;
    TX_TRY(tx_put_map(l, type, &x->shape, tx_cast(pool, tx_dtype_computed(type), e), out));
    (*out)->name = (*out)->name ? (*out)->name : x->name;
    return TX_OK;
}

tx_status tx_put_rounded(tx_lowering *l, const tx_expr *steps, const tx_dims *shape, const tx_quantization *q,
                         tx_dtype type, tx_value **out)
{
    tx_pool *pool = l->pool;
    TX_TRY(check_zero(l, q, type));
    bool whole = !tx_holds_reals(type);
    const tx_expr *e = whole ? tx_unary(pool, TX_OP_ROUND, steps) : steps;
    e = q->zero ? tx_add(pool, e, tx_load_parameter(l, q, q->zero, shape)) : e;
    if (whole && tx_dtype_is_narrow(type)) { /* a cast to any other integer saturates by itself */
        int count = 1 << tx_dtype_bits(type), lowest = type == TX_INT4 || type == TX_INT2 ? -count / 2 : 0;
        e = tx_clamped(l, e, tx_number_like(l, e, lowest), tx_number_like(l, e, lowest + count - 1));
    }
    tx_encoding how = { .saturate = tx_attribute_int(l, "saturate", 1) };
    return tx_put_map(l, type, shape, tx_encode(pool, type, e, how), out);
}

tx_status tx_put_quantized(tx_lowering *l, const tx_value *x, const tx_quantization *q, tx_dtype type,
                           tx_value **out)
{
    const tx_expr *steps = tx_over(l, tx_load_own(l, x), tx_load_parameter(l, q, q->scale, &x->shape));
    return tx_put_rounded(l, steps, &x->shape, q, type, out);
}

/* ---- ONNX's operators ---- */

static tx_quantization read_quantization(tx_lowering *l)
{
    tx_quantization q = tx_quantization_at(l, 1);
    q.axis = tx_attribute_int(l, "axis", 1);
    q.block = tx_attribute_int(l, "block_size", 0) ? tx_attribute_count(l, "block_size", 0) : 0;
    return q;
}

/* An attribute in which 0 means that no type is given. */
static tx_dtype optional_type(tx_lowering *l, const char *name, tx_dtype absent)
{
    return tx_attribute_int(l, name, 0) ? tx_attribute_type(l, name, absent) : absent;
}

tx_status tx_lower_dequantize(tx_lowering *l)
{
    tx_quantization q = read_quantization(l);
    tx_dtype type =
        optional_type(l, "output_dtype", tx_dtype_is_float(q.scale->type) ? q.scale->type : TX_FLOAT32);
    if (!tx_dtype_is_float(type))
        return tx_refuse(l, "output_dtype must be a float, not %s", tx_dtype_name(type));
    return tx_put_dequantized(l, l->in[0], &q, type, l->out);
}

tx_status tx_lower_quantize(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *shape = &l->in[0]->shape;
    tx_quantization q = read_quantization(l);
    tx_dtype precision = optional_type(l, "precision", q.scale->type);
    precision = precision == TX_FLOAT16 || precision == TX_BFLOAT16 ? precision : TX_FLOAT32;
    const tx_expr *x = tx_cast(pool, precision, tx_load_own(l, l->in[0]));
    const tx_expr *scale = tx_cast(pool, precision, tx_load_parameter(l, &q, q.scale, shape));
    return tx_put_rounded(l, tx_cast(pool, precision, tx_over(l, x, scale)), shape, &q,
                          optional_type(l, "output_dtype", q.zero ? q.zero->type : TX_UINT8), l->out);
}

/* The least or the greatest of the elements and 0. */
static tx_status find_extreme(tx_lowering *l, const tx_value *x, tx_statistic kind, const tx_expr **out)
{
    tx_value *extreme;
    if (x->shape.rank > 1 && tx_hint(l->pool, tx_dims_product(l->pool, &x->shape)) > MOST_REDUCED_AT_ONCE) {
        TX_TRY(tx_put_statistic(l, kind, x, 1U << (x->shape.rank - 1), false, &extreme));
        x = extreme;
    }
    TX_TRY(tx_put_statistic(l, kind, x, tx_axes_from_on(0, x->shape.rank), false, &extreme));
    const tx_expr *e = tx_cast(l->pool, TX_FLOAT32, tx_load_own(l, extreme));
    *out = tx_binary(l->pool, kind == TX_STATISTIC_MIN ? TX_OP_MIN : TX_OP_MAX, e, tx_number_like(l, e, 0));
    return TX_OK;
}

tx_status tx_put_dynamic_quantized(tx_lowering *l, const tx_value *x, tx_value *out[3])
{
    tx_pool *pool = l->pool;
    const tx_dims scalar = { 0 };
    const tx_expr *low, *high;
    if (x->type != TX_FLOAT32)
        return tx_refuse(l, "only float32 is quantized dynamically, not %s", tx_dtype_name(x->type));
    TX_TRY(find_extreme(l, x, TX_STATISTIC_MIN, &low));
    TX_TRY(find_extreme(l, x, TX_STATISTIC_MAX, &high));
    const tx_expr *scale = tx_select(pool, tx_equal(pool, low, high), tx_number_like(l, low, 1),
                                     tx_over(l, tx_sub(pool, high, low), tx_number_like(l, low, UINT8_MAX)));
    TX_TRY(tx_put_map(l, TX_FLOAT32, &scalar, scale, &out[1]));
    TX_TRY(tx_put_rounded(l, tx_over(l, tx_unary(pool, TX_OP_NEG, low), scale), &scalar,
                          &(tx_quantization){ 0 }, TX_UINT8, &out[2]));
    return tx_put_quantized(l, x, &(tx_quantization){ .scale = out[1], .zero = out[2] }, TX_UINT8, &out[0]);
}

tx_status tx_lower_dynamic_quantize(tx_lowering *l)
{
    return tx_put_dynamic_quantized(l, l->in[0], l->out);
}

/* ---- QLinearAdd and its kin. Each quantized input comes with its scale and its zero point. ---- */

static tx_status dequantize_inputs(tx_lowering *l, size_t first, size_t count, tx_value **out)
{
    for (size_t i = 0; i < count; i++, first += 3) {
        TX_TRY(tx_require_input(l, first));
        TX_TRY(tx_require_input(l, first + 1));
        tx_quantization q = tx_quantization_at(l, first + 1);
        TX_TRY(tx_put_dequantized(l, l->in[first], &q, TX_FLOAT32, &out[i]));
    }
    return TX_OK;
}

/* `input` is the place of the result's scale, and `like` that of a tensor of its type. */
static tx_status quantize_result(tx_lowering *l, const tx_value *result, size_t input, size_t like)
{
    TX_TRY(tx_require_input(l, input));
    tx_quantization q = tx_quantization_at(l, input);
    return tx_put_quantized(l, result, &q, l->in[like]->type, l->out);
}

static tx_status put_requantized(tx_lowering *l, tx_lower_fn *lower, size_t count)
{
    tx_value *real[2], *result;
    TX_TRY(dequantize_inputs(l, 0, count, real));
    TX_TRY(tx_lower_as(l, lower, l->variant, real, count, &result));
    return quantize_result(l, result, 3 * count, 0);
}

tx_status tx_lower_qlinear_binary(tx_lowering *l)
{
    return put_requantized(l, tx_lower_binary, 2);
}

tx_status tx_lower_qlinear_unary(tx_lowering *l)
{
    return put_requantized(l, tx_lower_unary, 1);
}

tx_status tx_lower_qlinear_leaky_relu(tx_lowering *l)
{
    return put_requantized(l, tx_lower_leaky_relu, 1);
}

tx_status tx_lower_qlinear_softmax(tx_lowering *l)
{
    l->opset = tx_attribute_count(l, "opset", 0);
    return put_requantized(l, tx_lower_softmax, 1);
}

static tx_status put_pooled(tx_lowering *l, tx_lower_fn *lower)
{
    tx_value *x;
    TX_TRY(tx_expect_rank(l, 0, 3, TX_MAX_RANK));
    TX_TRY(dequantize_inputs(l, 0, 1, &x));
    bool channels_last = tx_attribute_int(l, "channels_last", 0);
    uint32_t last = x->shape.rank - 1;
    if (channels_last)
        TX_TRY(tx_put_moved_axis(l, x, last, 1, &x));
    TX_TRY(tx_lower_as(l, lower, l->variant, &x, 1, &x));
    if (channels_last)
        TX_TRY(tx_put_moved_axis(l, x, 1, last, &x));
    return quantize_result(l, x, 3, 0);
}

tx_status tx_lower_qlinear_pool(tx_lowering *l)
{
    return put_pooled(l, tx_lower_average_pool);
}

tx_status tx_lower_qlinear_global_pool(tx_lowering *l)
{
    return put_pooled(l, tx_lower_global_pool);
}

tx_status tx_lower_qlinear_concat(tx_lowering *l)
{
    size_t count = l->input_count / 3;
    tx_value **real = TX_NEW(l->graph->arena, tx_value *, count), *result;
    if (!real)
        return tx_fail_memory(l->err);
    if (l->input_count % 3 != 2)
        return tx_refuse(l, "each input needs a scale and a zero point");
    TX_TRY(dequantize_inputs(l, 2, count, real));
    TX_TRY(tx_lower_as(l, tx_lower_concat, 0, real, count, &result));
    return quantize_result(l, result, 0, 1);
}

tx_status tx_lower_qlinear_where(tx_lowering *l)
{
    tx_value *real[3] = { l->in[0] }, *result;
    TX_TRY(dequantize_inputs(l, 1, 2, &real[1]));
    TX_TRY(tx_lower_as(l, tx_lower_where, 0, real, 3, &result));
    return quantize_result(l, result, 7, 1);
}
