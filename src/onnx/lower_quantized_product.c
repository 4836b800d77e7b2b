/* Products with quantized operands. Each is a float contraction of codes less their zero points. Constant
 * weights are only described as floats: compiler/kernels/quantized.c finds the codes in them and packs those.
 */
#include "onnx/attention.h"
#include "onnx/narrow.h"
#include "onnx/quantize.h"

/* A float holds every sum of this many products of two differences of bytes: 2^24 / 255^2. */
enum { EXACT_TERMS = 258 };

enum { ROWS = -2, COLUMNS = -1 };

/* ---- Exact sums ---- */

/* `e` with its variables replaced by `index`, and 0 unless `valid`. */
static const tx_expr *in_part(tx_lowering *l, const tx_expr *e, const tx_dims *index, const tx_expr *valid)
{
    return tx_graph_expand(l->graph, tx_access(l->pool, TX_OP_LOAD, e->type, 1, 0, valid, index), e);
}

tx_status tx_put_exact_contract(tx_lowering *l, const tx_dims *shape, const tx_dims *inner, const tx_expr *a,
                                const tx_expr *b, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_dims window = tx_axis_range(inner, 1, inner->rank), parted = *shape, rest = { 0 };
    int64_t taps = tx_max(1, tx_fix(pool, tx_dims_product(pool, &window)).i);
    if (taps > EXACT_TERMS)
        return tx_put_reduce(l, TX_INT32, shape, inner, TX_REDUCE_SUM,
                             tx_mul(pool, tx_cast(pool, TX_INT32, a), tx_cast(pool, TX_INT32, b)), out);
    int64_t most = tx_floor_pow2(EXACT_TERMS / taps);
    const tx_expr *depth = inner->at[0],
                  *length = tx_size_below(l, depth, most + 1) ? depth : tx_int(pool, most);
    const tx_expr *parts = length == depth ? tx_int(pool, 1) : tx_blocks(pool, depth, most);
    tx_dims index = tx_dims_vars(pool, shape, 0);
    const tx_expr *part = tx_add_axis(l, &parted, parts);
    const tx_expr *k = tx_mad(pool, part, most, tx_add_inner_axis(l, &parted, &rest, length));
    tx_push_axis(&index, k);
    for (uint32_t axis = 0; axis < window.rank; axis++)
        tx_push_axis(&index, tx_add_inner_axis(l, &parted, &rest, window.at[axis]));
    a = in_part(l, a, &index, tx_less(pool, k, depth));
    index.at[shape->rank] =
        tx_clamped_index(l, k, depth); /* a guard would hide that the weights are quantized */
    b = in_part(l, b, &index, tx_bool(pool, true));
    tx_value *sums;
    TX_TRY(tx_put_contract(l, TX_FLOAT32, &parted, &rest, a, b, &sums));
    TX_TRY(tx_put_cast(l, sums, TX_INT32, &sums));
    return tx_put_reduce(l, TX_INT32, shape, &(tx_dims){ 1, { parts } }, TX_REDUCE_SUM, tx_load_own(l, sums),
                         out);
}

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

static tx_status put_scaled_matmul(tx_lowering *l, factor a, factor b, const tx_value *bias, tx_value **out)
{
    tx_value *sums;
    TX_TRY(put_centred_matmul(l, a, b, TX_FLOAT32, &sums));
    const tx_expr *e = tx_mul(l->pool, tx_load_own(l, sums), matrix_scale(l, a, b, sums));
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
    return tx_put_packed_attention(l, projected, l->in[5], l->in[8], NULL);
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
        const tx_expr *listed = tx_clamped_index(l, k, l->in[GROUPS]->shape.at[0]);
        group.at[1] = tx_data_position(l, tx_load_at(l, l->in[GROUPS], listed), blocks);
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

/* An element of the data or of the zero points, which hold several codes to a byte if they are uint8. */
static const tx_expr *load_code(tx_lowering *l, const tx_value *codes, const tx_dims *index, int bits)
{
    const tx_expr *code = codes->type == TX_UINT8
                              ? tx_load_packed(l->graph, codes, *index, index->rank - 1, bits)
                              : tx_decode(l->pool, codes->type, tx_load_in_place(l->graph, codes, index));
    return tx_cast(l->pool, TX_FLOAT32, code);
}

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
