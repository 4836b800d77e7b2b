/* Products with quantized operands. Each is a float contraction of codes less their zero points. Constant
 * weights are only described as floats: compiler/kernels/quantized.c finds the codes in them and packs those.
 */
#include "onnx/lowering/narrow.h"
#include "onnx/ops/contrib/attention_parts.h"
#include "onnx/ops/quantized/quantize.h"

enum { ROWS = -2, COLUMNS = -1 };

/* ---- Codes with zero points ---- */

static tx_status put_centred(tx_lowering *l, const tx_value *x, const tx_value *zero, int64_t axis,
                             tx_value **out)
{
    if (tx_dtype_bits(x->type) != 8 || x->type == TX_BOOL)
        return tx_refuse(l, "a quantized operand must have 8 bits, but is %s", tx_dtype_name(x->type));
    return tx_put_dequantized(l, x, &(tx_quantization){ .zero = zero, .axis = axis }, TX_FLOAT32, out);
}

/* A quantized factor of a product. */
typedef struct {
    tx_value *codes, *scale, *zero;
} factor;

static factor factor_at(const tx_lowering *l, size_t input)
{
    return (factor){ l->in[input], l->in[input + 1], l->in[input + 2] };
}

static tx_status put_centred_matmul(tx_lowering *l, factor a, factor b, tx_dtype type, tx_value **out)
{
    TX_TRY(put_centred(l, a.codes, a.zero, ROWS, &a.codes));
    TX_TRY(put_centred(l, b.codes, b.zero, COLUMNS, &b.codes));
    return tx_put_matmul(l, a.codes, b.codes, type, out);
}

static tx_status put_centred_conv(tx_lowering *l, factor x, factor w, tx_dtype type, tx_value **out)
{
    tx_value *centred[2];
    TX_TRY(put_centred(l, x.codes, x.zero, 1, &centred[0]));
    TX_TRY(put_centred(l, w.codes, w.zero, 0, &centred[1]));
    return tx_lower_as(l, tx_lower_conv, (int)type, centred, 2, out);
}

static const tx_expr *along(tx_lowering *l, const tx_value *parameter, int64_t axis, const tx_value *sums)
{
    return tx_load_parameter(l, &(tx_quantization){ .axis = axis }, parameter, &sums->shape);
}

/* The first output: sums * scale, quantized by the scale at `input` if there is one. */
static tx_status put_rescaled(tx_lowering *l, const tx_dims *shape, const tx_expr *sums, const tx_expr *scale,
                              size_t input)
{
    if (!l->in[input])
        return tx_put_map(l, TX_FLOAT32, shape, tx_mul(l->pool, sums, scale), l->out);
    tx_quantization q = tx_quantization_at(l, input);
    q.axis = ROWS;
    const tx_expr *steps = tx_mul(l->pool, sums, tx_over(l, scale, tx_load_parameter(l, &q, q.scale, shape)));
    return tx_put_rounded(l, steps, shape, &q, q.zero ? q.zero->type : l->in[0]->type, l->out);
}

static const tx_expr *matrix_scale(tx_lowering *l, factor a, factor b, const tx_value *sums)
{
    return tx_mul(l->pool, along(l, a.scale, ROWS, sums), along(l, b.scale, COLUMNS, sums));
}

tx_status tx_lower_matmul_integer(tx_lowering *l)
{
    return put_centred_matmul(l, (factor){ l->in[0], NULL, l->in[2] }, (factor){ l->in[1], NULL, l->in[3] },
                              TX_INT32, l->out);
}

tx_status tx_lower_conv_integer(tx_lowering *l)
{
    return put_centred_conv(l, (factor){ l->in[0], NULL, l->in[2] }, (factor){ l->in[1], NULL, l->in[3] },
                            TX_INT32, l->out);
}

tx_status tx_lower_qlinear_matmul(tx_lowering *l)
{
    tx_value *sums;
    factor a = factor_at(l, 0), b = factor_at(l, 3);
    TX_TRY(put_centred_matmul(l, a, b, TX_FLOAT32, &sums));
    return put_rescaled(l, &sums->shape, tx_load_own(l, sums), matrix_scale(l, a, b, sums), 6);
}

tx_status tx_lower_qlinear_conv(tx_lowering *l)
{
    tx_value *sums;
    factor x = factor_at(l, 0), w = factor_at(l, 3);
    TX_TRY(put_centred_conv(l, x, w, TX_FLOAT32, &sums));
    const tx_expr *e = tx_load_own(l, sums);
    e = l->in[8] ? tx_add(l->pool, e, along(l, l->in[8], 1, sums)) : e;
    return put_rescaled(l, &sums->shape, e,
                        tx_mul(l->pool, along(l, x.scale, 1, sums), along(l, w.scale, 1, sums)), 6);
}

tx_status tx_lower_qgemm(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    factor a = factor_at(l, 0), b = factor_at(l, 3);
    tx_value *sums;
    TX_TRY(tx_expect_rank(l, 0, 2, 2));
    TX_TRY(tx_expect_rank(l, 3, 2, 2));
    TX_TRY(tx_put_matrix_transpose(l, "transA", a.codes, &a.codes));
    TX_TRY(tx_put_matrix_transpose(l, "transB", b.codes, &b.codes));
    TX_TRY(put_centred_matmul(l, a, b, TX_FLOAT32, &sums));
    const tx_expr *e = tx_load_own(l, sums);
    e = l->in[6] ? tx_add(pool, e, along(l, l->in[6], COLUMNS, sums)) : e;
    const tx_expr *alpha = tx_number_like(l, e, tx_attribute_float(l, "alpha", 1));
    return put_rescaled(l, &sums->shape, e, tx_mul(pool, alpha, matrix_scale(l, a, b, sums)), 7);
}

/* Both scales broadcast to the product, so their order is free: ONNX Runtime's fusion does not keep it. */
static tx_status put_scaled_matmul(tx_lowering *l, factor a, factor b, const tx_value *bias, tx_value **out)
{
    tx_value *sums;
    TX_TRY(put_centred_matmul(l, a, b, TX_FLOAT32, &sums));
    const tx_expr *scale =
        tx_mul(l->pool, along(l, a.scale, COLUMNS, sums), along(l, b.scale, COLUMNS, sums));
    const tx_expr *e = tx_mul(l->pool, tx_load_own(l, sums), scale);
    e = bias ? tx_add(l->pool, e, along(l, bias, COLUMNS, sums)) : e;
    return tx_put_map(l, b.scale->type, &sums->shape, e, out);
}

tx_status tx_lower_matmul_integer_to_float(tx_lowering *l)
{
    return put_scaled_matmul(l, (factor){ l->in[0], l->in[2], l->in[4] },
                             (factor){ l->in[1], l->in[3], l->in[5] }, l->in[6], l->out);
}

tx_status tx_lower_dynamic_quantize_matmul(tx_lowering *l)
{
    tx_value *a[3];
    TX_TRY(tx_put_dynamic_quantized(l, l->in[0], a));
    return put_scaled_matmul(l, (factor){ a[0], a[1], a[2] }, factor_at(l, 1), l->in[4], l->out);
}

tx_status tx_lower_quantized_attention(tx_lowering *l)
{
    tx_value *projected;
    TX_TRY(put_scaled_matmul(l, (factor){ l->in[0], l->in[3], l->in[6] },
                             (factor){ l->in[1], l->in[4], l->in[7] }, l->in[2], &projected));
    return tx_put_packed_attention(l, projected,
                                   (tx_attention_options){ .mask = l->in[5], .past = l->in[8] });
}

/* ---- Blocks of a few bits ---- */

static tx_status read_bits(tx_lowering *l, int *out)
{
    int64_t bits = tx_attribute_int(l, "bits", 4);
    *out = (int)(bits & 15);
    return bits == 2 || bits == 4 || bits == 8 ? TX_OK
                                               : tx_refuse(l, "bits=%" PRId64 " must be 2, 4 or 8", bits);
}

/* An input of any shape, as `rows` rows of `length` codes that each start at a byte, or of whole elements. */
static tx_status load_from_rows(tx_lowering *l, size_t input, const tx_expr *rows, const tx_expr *length,
                                int bits, const tx_dims *index, const tx_expr **out)
{
    bool packed = l->in[input]->type == TX_UINT8;
    tx_dims shape = { 2, { rows, packed ? tx_blocks(l->pool, length, 8 / bits) : length } };
    tx_value *matrix;
    TX_TRY(tx_put_reshape(l, l->in[input], &shape, &matrix));
    *out = tx_cast(l->pool, TX_FLOAT32,
                   packed ? tx_load_packed(l->graph, matrix, *index, 1, bits)
                          : tx_graph_load(l->graph, matrix, index));
    return TX_OK;
}

tx_status tx_lower_matmul_bits(tx_lowering *l)
{
    enum { CODES = 1, SCALES, ZEROS, GROUPS, BIAS };
    tx_pool *pool = l->pool;
    int bits;
    TX_TRY(read_bits(l, &bits));
    if (tx_attribute_int(l, "weight_prepacked", 0) || l->in[CODES]->type != TX_UINT8)
        return tx_decline(l, "only weights in the standard layout of uint8 are supported");
    int64_t block = tx_attribute_count(l, "block_size", 0);
    tx_dims shape = {
        2, { tx_int(pool, tx_attribute_count(l, "K", 0)), tx_int(pool, tx_attribute_count(l, "N", 0)) }
    };
    const tx_expr *k = tx_var(pool, 0, shape.at[0]), *n = tx_var(pool, 1, shape.at[1]);
    const tx_expr *blocks = tx_blocks(pool, shape.at[0], block), *weight = tx_number(pool, TX_FLOAT32, 0);
    tx_dims group = { 2, { n, tx_floor_div(pool, k, tx_int(pool, block)) } };
    if (l->in[GROUPS]) {
        TX_TRY(tx_expect_rank(l, GROUPS, 1, 1));
        if (tx_holds(pool, tx_less(pool, l->in[GROUPS]->shape.at[0], shape.at[0])))
            return tx_refuse(l, "g_idx of shape %s is shorter than K",
                             tx_shape_text(l, &l->in[GROUPS]->shape));
        group.at[1] = tx_data_position(l, tx_load_at(l, l->in[GROUPS], k), blocks);
    }
    if (!tx_is_int(tx_dims_product(pool, &l->in[CODES]->shape), 0)) { /* else the projection is left out */
        const tx_expr *zero = tx_number(pool, TX_FLOAT32, 1 << (bits - 1)), *scale;
        TX_TRY(load_from_rows(l, CODES, shape.at[1], tx_times(l, blocks, block), bits,
                              &(tx_dims){ 2, { n, k } }, &weight));
        TX_TRY(load_from_rows(l, SCALES, shape.at[1], blocks, bits, &group, &scale));
        if (l->in[ZEROS])
            TX_TRY(load_from_rows(l, ZEROS, shape.at[1], blocks, bits, &group, &zero));
        weight = tx_mul(pool, tx_sub(pool, weight, zero), scale);
    }
    tx_value *weights, *sums;
    TX_TRY(tx_put_map(l, TX_FLOAT32, &shape, weight, &weights));
    if (!l->in[BIAS])
        return tx_put_matmul(l, l->in[0], weights, l->in[0]->type, l->out);
    TX_TRY(tx_put_matmul(l, l->in[0], weights, TX_FLOAT32, &sums));
    return tx_put_map(l, l->in[0]->type, &sums->shape,
                      tx_add(pool, tx_load_own(l, sums), along(l, l->in[BIAS], COLUMNS, sums)), l->out);
}

/* What the codes of bitsandbytes stand for: a float of four bits over its largest, or a quantile of the
 * normal distribution. */
static const float bnb4_levels[2][16] = {
    { 0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192, -2.0F / 3, -1,
      -1.0F / 3, -0.5F, -1.0F / 6, -0.25F },
    { -1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F, -0.091050036F, 0, 0.0795803F,
      0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F, 0.562617F, 0.72295684F, 1 },
};

/* An input of any shape as a vector, which must have at least `length` elements. */
static tx_status load_from_list(tx_lowering *l, size_t input, int64_t length, const tx_expr *index,
                                const tx_expr **out)
{
    const tx_dims *shape = &l->in[input]->shape;
    if (tx_size_below(l, tx_dims_product(l->pool, shape), length))
        return tx_refuse(l, "input '%s' of shape %s must have %" PRId64 " elements", tx_input_name(l, input),
                         tx_shape_text(l, shape), length);
    tx_dims at = tx_unflatten(l->pool, index, shape);
    *out = tx_graph_load(l->graph, l->in[input], &at);
    return TX_OK;
}

/* The weights, [N, K], are one list of codes with the high half of a byte first. Blocks run on across rows.
 */
tx_status tx_lower_matmul_bnb4(tx_lowering *l)
{
    enum { CODES = 1, SCALES };
    tx_pool *pool = l->pool;
    TX_TRY(tx_require_attribute(l, "quant_type"));
    int64_t kind = tx_attribute_int(l, "quant_type", 0), block = tx_attribute_count(l, "block_size", 0);
    int64_t rows = tx_attribute_count(l, "N", 0), columns = tx_attribute_count(l, "K", 0);
    if (kind != 0 && kind != 1)
        return tx_refuse(l, "quant_type=%" PRId64 " must be 0 for FP4 or 1 for NF4", kind);
    if (l->in[CODES]->type != TX_UINT8)
        return tx_refuse(l, "the codes must be uint8, not %s", tx_dtype_name(l->in[CODES]->type));
    tx_dims shape = { 2, { tx_int(pool, rows), tx_int(pool, columns) } }, at = tx_dims_vars(pool, &shape, 0);
    TX_TRY(tx_check_shape(l, &shape));
    const tx_expr *place = tx_flatten(pool, &at, &shape), *two = tx_int(pool, 2), *pair, *scale;
    TX_TRY(load_from_list(l, CODES, tx_ceil_div(rows * columns, 2), tx_floor_div(pool, place, two), &pair));
    TX_TRY(load_from_list(l, SCALES, tx_ceil_div(rows * columns, block),
                          tx_floor_div(pool, place, tx_int(pool, block)), &scale));
    const tx_expr *code = tx_select(pool, tx_equal(pool, tx_mod(pool, place, two), tx_int(pool, 0)),
                                    tx_bits_of(pool, pair, 4, 4), tx_bits_of(pool, pair, 0, 4));
    const tx_value *levels = tx_graph_constant_copy(
        l->graph, &(tx_shape){ TX_FLOAT32, 1, { TX_COUNT(bnb4_levels[0]) } }, bnb4_levels[kind]);
    const tx_expr *level = tx_cast(pool, scale->type, tx_load_at(l, levels, tx_cast(pool, TX_INT64, code)));
    tx_value *weights;
    TX_TRY(tx_put_map(l, scale->type, &shape, tx_mul(pool, level, scale), &weights));
    if (tx_attribute_int(l, "transB", 1))
        TX_TRY(tx_put_moved_axis(l, weights, 0, 1, &weights));
    return tx_put_matmul(l, l->in[0], weights, l->in[0]->type, l->out);
}

/* An element of the data or of the zero points, which hold several codes to a byte if they are uint8. */
static const tx_expr *load_code(tx_lowering *l, const tx_value *codes, const tx_dims *index, int bits)
{
    const tx_expr *code = codes->type == TX_UINT8
                              ? tx_load_packed(l->graph, codes, *index, index->rank - 1, bits)
                              : tx_decode(l->pool, codes->type, tx_load_in_place(l->graph, codes, index));
    return tx_cast(l->pool, TX_FLOAT32, code);
}

/* Unlike Gather, it is defined to give zeros for an index out of range. */
tx_status tx_lower_gather_blocks(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *data = l->in[0], *scales = l->in[2], *zeros = l->in[3];
    tx_dims from = data->shape, shape, index;
    uint32_t gathered, blocked;
    int bits = 8;
    TX_TRY(tx_resolve_axis(l, tx_attribute_int(l, "gather_axis", 0), from.rank, &gathered));
    TX_TRY(tx_resolve_axis(l, tx_attribute_int(l, "quantize_axis", 1), from.rank, &blocked));
    if (data->type == TX_UINT8)
        TX_TRY(read_bits(l, &bits));
    from.at[from.rank - 1] = tx_times(l, from.at[from.rank - 1], 8 / bits);
    int64_t block =
        tx_attribute_int(l, "block_size", 128) ? tx_attribute_count(l, "block_size", 128) : INT32_MAX;
    tx_dims blocks = from;
    blocks.at[blocked] = tx_blocks(pool, from.at[blocked], block);
    TX_TRY(tx_expect_rank(l, 2, from.rank, from.rank));
    TX_TRY(tx_expect_broadcast(l, &scales->shape, &blocks));
    blocks.at[from.rank - 1] = tx_blocks(pool, blocks.at[from.rank - 1], 8 / bits);
    if (zeros)
        TX_TRY(tx_expect_shape(l, 3, &blocks));

    TX_TRY(tx_gather_loops(l, &from, gathered, &shape, &index));
    const tx_expr *given = tx_cast(pool, TX_INT64, index.at[gathered]), *extent = from.at[gathered];
    const tx_expr *wrapped =
        tx_select(pool, tx_less(pool, given, tx_int(pool, 0)), tx_add(pool, given, extent), given);
    index.at[gathered] = tx_clamped_index(l, wrapped, extent);
    const tx_expr *e = load_code(l, data, &index, bits);
    index.at[blocked] = tx_floor_div(pool, index.at[blocked], tx_int(pool, block));
    e = tx_sub(pool, e,
               zeros ? load_code(l, zeros, &index, bits)
                     : tx_number_like(l, e, data->type == TX_UINT8 ? 1 << (bits - 1) : 0));
    for (uint32_t axis = 0; axis < from.rank; axis++)
        index.at[axis] = tx_is_int(scales->shape.at[axis], 1) ? tx_int(pool, 0) : index.at[axis];
    e = tx_mul(pool, e, tx_graph_load(l->graph, scales, &index));
    return tx_put_map(l, scales->type, &shape,
                      tx_select(pool, tx_within(pool, wrapped, extent), e, tx_number_like(l, e, 0)), l->out);
}
