/* ONNX Runtime's fusions of standard operators, taken apart again. */
#include "onnx/narrow.h"
#include "onnx/quantize.h"

tx_status tx_lower_biased(tx_lowering *l)
{
    tx_value *x;
    TX_TRY(tx_put_sum(l, l->in[0], l->in[1], &x));
    return tx_put_map(l, x->type, &x->shape, tx_unary(l->pool, (tx_op)l->variant, tx_load_own(l, x)), l->out);
}

/* ---- Products ---- */

/* Applies the operator named by the attribute "activation" to the first output. */
static tx_status put_activation(tx_lowering *l, const double parameters[2])
{
    enum { NONE, RELU, CLIP, HARD_SIGMOID, LEAKY_RELU, HARD_SWISH, SIGMOID, TANH };
    static const char *const names[] = { "",          "Relu",    "Clip", "HardSigmoid", "LeakyRelu",
                                         "HardSwish", "Sigmoid", "Tanh", NULL };
    tx_pool *pool = l->pool;
    const tx_expr *x = tx_load_own(l, l->out[0]), *zero = tx_number_like(l, x, 0), *e = x;
    const tx_expr *first = tx_number_like(l, x, parameters[0]), *second = tx_number_like(l, x, parameters[1]);
    int kind = tx_attribute_choice(l, "activation", names);
    if (kind == RELU)
        e = tx_binary(pool, TX_OP_MAX, x, zero);
    else if (kind == CLIP)
        e = tx_clamped(l, x, first, second);
    else if (kind == HARD_SIGMOID)
        e = tx_hard_sigmoid(l, x, parameters[0], parameters[1]);
    else if (kind == HARD_SWISH)
        e = tx_mul(pool, x, tx_hard_sigmoid(l, x, 1.0 / 6, 0.5));
    else if (kind == LEAKY_RELU)
        e = tx_select(pool, tx_less(pool, x, zero), tx_mul(pool, x, first), x);
    else if (kind != NONE)
        e = tx_unary(pool, kind == SIGMOID ? TX_OP_SIGMOID : TX_OP_TANH, x);
    return tx_put_map(l, l->in[0]->type, &l->out[0]->shape, e, l->out);
}

tx_status tx_lower_fused_conv(tx_lowering *l)
{
    tx_numbers given;
    double parameters[2] = { 0 };
    TX_TRY(tx_host_floats(l, l->input_count, "activation_params", &given));
    for (size_t i = 0; i < given.count && i < TX_COUNT(parameters); i++)
        parameters[i] = given.at[i]->value.f;
    TX_TRY(tx_lower_conv(l));
    TX_TRY(tx_put_sum(l, l->out[0], l->in[3], l->out));
    return put_activation(l, parameters);
}

tx_status tx_lower_fused_gemm(tx_lowering *l)
{
    TX_TRY(tx_lower_gemm(l));
    return put_activation(l, (const double[]){ tx_attribute_float(l, "activation_alpha", 0),
                                               tx_attribute_float(l, "activation_beta", 0) });
}

tx_status tx_lower_fused_matmul(tx_lowering *l)
{
    static const char *const flags[2][2] = { { "transBatchA", "transA" }, { "transBatchB", "transB" } };
    tx_value *factors[2] = { l->in[0], l->in[1] }, *product;
    for (size_t i = 0; i < 2; i++) {
        if (tx_attribute_int(l, flags[i][0], 0)) {
            TX_TRY(tx_expect_rank(l, i, 3, TX_MAX_RANK));
            TX_TRY(tx_put_moved_axis(l, factors[i], 0, factors[i]->shape.rank - 2, &factors[i]));
        }
        TX_TRY(tx_put_matrix_transpose(l, flags[i][1], factors[i], &factors[i]));
    }
    TX_TRY(tx_put_matmul(l, factors[0], factors[1], tx_dtype_computed(l->in[0]->type), &product));
    const tx_expr *e = tx_load_own(l, product);
    e = tx_mul(l->pool, e, tx_number_like(l, e, tx_attribute_float(l, "alpha", 1)));
    return tx_put_map(l, l->in[0]->type, &product->shape, e, l->out);
}

/* ---- Norms ---- */

static tx_status put_last_axis_norm(tx_lowering *l, tx_norm_kind kind, const tx_value *x,
                                    const tx_value *scale, const tx_value *bias)
{
    return tx_put_scaled_norm(l, kind, x, x->shape.rank - 1, tx_attribute_float(l, "epsilon", 1e-12F), scale,
                              bias, l->out);
}

tx_status tx_lower_skip_norm(tx_lowering *l)
{
    bool is_layer = l->variant == TX_NORM_LAYER;
    tx_value **sum = &l->out[3];
    TX_TRY(tx_expect_rank(l, 0, 2, 3));
    TX_TRY(tx_put_sum(l, l->in[0], l->in[is_layer ? 4 : 3], sum));
    TX_TRY(tx_put_sum(l, *sum, l->in[1], sum));
    return put_last_axis_norm(l, (tx_norm_kind)l->variant, *sum, l->in[2], is_layer ? l->in[3] : NULL);
}

enum { WORDS, SEGMENTS, WORD_TABLE, POSITION_TABLE, SEGMENT_TABLE, SCALE, SHIFT, MASK, POSITIONS };

/* Adds a table's row for each token: the one that `ids` names, or else the one at the token's position. */
static tx_status add_embedding(tx_lowering *l, size_t table, size_t ids, const tx_dims *shape,
                               const tx_expr **sum)
{
    tx_dims at = tx_dims_vars(l->pool, shape, 0), tokens = tx_axis_range(shape, 0, 2);
    TX_TRY(tx_require_input(l, table));
    TX_TRY(tx_expect_rank(l, table, 2, 2));
    const tx_expr *rows = l->in[table]->shape.at[0], *row = at.at[1];
    TX_TRY(tx_expect_shape(l, table, &(tx_dims){ 2, { rows, shape->at[2] } }));
    if (l->in[ids]) {
        TX_TRY(tx_expect_broadcast(l, &l->in[ids]->shape, &tokens));
        row = tx_load_broadcast(l, l->in[ids], &tokens);
    }
    const tx_expr *e = tx_load_in_place(l->graph, l->in[table],
                                        &(tx_dims){ 2, { tx_data_position(l, row, rows), at.at[2] } });
    *sum = *sum ? tx_add(l->pool, *sum, e) : e;
    return TX_OK;
}

tx_status tx_lower_embed_norm(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_require_input(l, WORD_TABLE));
    TX_TRY(tx_require_input(l, SCALE));
    TX_TRY(tx_expect_rank(l, WORDS, 2, 2));
    TX_TRY(tx_expect_rank(l, WORD_TABLE, 2, 2));
    tx_dims shape = l->in[WORDS]->shape, batch = tx_axis_range(&shape, 0, 1),
            length = tx_axis_range(&shape, 1, 2);
    const tx_expr *sum = NULL, *counted = tx_number(pool, TX_INT32, 0);
    if (l->in[MASK]) {
        TX_TRY(tx_expect_shape(l, MASK, &shape));
        counted = tx_cast(pool, TX_INT32, tx_cast(pool, TX_BOOL, tx_load_own(l, l->in[MASK])));
    }
    if (tx_wants_output(l, 1))
        TX_TRY(tx_put_reduce(l, TX_INT32, &batch, &length, TX_REDUCE_SUM, counted, &l->out[1]));
    tx_push_axis(&shape, l->in[WORD_TABLE]->shape.at[1]);
    TX_TRY(add_embedding(l, WORD_TABLE, WORDS, &shape, &sum));
    TX_TRY(add_embedding(l, POSITION_TABLE, POSITIONS, &shape, &sum));
    if (l->in[SEGMENTS])
        TX_TRY(add_embedding(l, SEGMENT_TABLE, SEGMENTS, &shape, &sum));
    TX_TRY(tx_put_map(l, l->in[WORD_TABLE]->type, &shape, sum, &l->out[2]));
    return put_last_axis_norm(l, TX_NORM_LAYER, l->out[2], l->in[SCALE], l->in[SHIFT]);
}

/* The tables, the scale and the shift are codes, whose own scales and then zero points follow the mask. */
tx_status tx_lower_quantized_embed_norm(tx_lowering *l)
{
    enum { QUANTIZED = MASK - WORD_TABLE };
    TX_TRY(tx_require_input(l, MASK + 1));
    for (size_t i = 0; i < QUANTIZED; i++) {
        tx_value **codes = &l->in[WORD_TABLE + i];
        tx_quantization q = { .scale = l->in[MASK + 1 + i], .zero = l->in[MASK + 1 + QUANTIZED + i] };
        if (*codes)
            TX_TRY(tx_put_dequantized(l, *codes, &q, TX_FLOAT32, codes));
    }
    l->in[POSITIONS] = NULL;
    return tx_lower_embed_norm(l);
}
