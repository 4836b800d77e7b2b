/* ONNX Runtime's fusions of standard operators, taken apart again. */
#include "onnx/lowering/narrow.h"
#include "onnx/ops/quantized/quantize.h"
#include "onnx/ops/statistic.h"

tx_status tx_lower_biased(tx_lowering *l)
{
    tx_value *x;
    TX_TRY(tx_put_sum(l, l->in[0], l->in[1], &x));
    return tx_put_map(l, x->type, &x->shape, tx_unary(l->pool, (tx_op)l->variant, tx_load_own(l, x)), l->out);
}

/* ---- Products ---- */

enum { MOST_PARAMETERS = 2 };

/* An operator that may be fused to a product, and the attributes that it needs. */
typedef struct {
    const char *name, *parameters[MOST_PARAMETERS];
} activation;

/* Gives NULL if there is none. */
static tx_status find_activation(tx_lowering *l, const activation **out)
{
    static const activation known[] = {
        { "Celu", { "alpha" } },
        { "Clip", { "min", "max" } },
        { "Elu", { "alpha" } },
        { "HardSigmoid", { "alpha", "beta" } },
        { "HardSwish", { NULL } },
        { "LeakyRelu", { "alpha" } },
        { "ParametricSoftplus", { "alpha", "beta" } },
        { "Relu", { NULL } },
        { "ScaledTanh", { "alpha", "beta" } },
        { "Selu", { "alpha", "gamma" } },
        { "Sigmoid", { NULL } },
        { "Softplus", { NULL } },
        { "Softsign", { NULL } },
        { "Tanh", { NULL } },
        { "ThresholdedRelu", { "alpha" } },
    };
    const char *names[TX_COUNT(known) + 2] = { "" };
    for (size_t i = 0; i < TX_COUNT(known); i++)
        names[i + 1] = known[i].name;
    int choice = tx_attribute_choice(l, "activation", names);
    *out = choice ? &known[choice - 1] : NULL;
    return tx_lowering_status(l);
}

static size_t count_parameters(const activation *a)
{
    size_t count = 0;
    while (count < MOST_PARAMETERS && a->parameters[count])
        count++;
    return count;
}

/* Lowers the activation on the first output, as a node of its own. */
static tx_status put_activation(tx_lowering *l, const activation *a, float values[MOST_PARAMETERS])
{
    const tx_operator *row = l->services->find_operator(a->name, l->opset);
    const tx_onnx_node *fused = l->node;
    tx_onnx_attribute attributes[MOST_PARAMETERS];
    tx_onnx_node node = *fused;
    node.attributes.at = attributes;
    node.attributes.count = count_parameters(a);
    for (size_t i = 0; i < node.attributes.count; i++)
        attributes[i] = (tx_onnx_attribute){ .name = a->parameters[i], .floats = { &values[i], 1, 1 } };
    l->node = &node;
    tx_status status = tx_lower_as(l, row->lower, row->variant, l->out, 1, l->out);
    l->node = fused;
    return status;
}

tx_status tx_lower_fused_conv(tx_lowering *l)
{
    const activation *a;
    tx_numbers given;
    float values[MOST_PARAMETERS] = { 0 };
    TX_TRY(find_activation(l, &a));
    TX_TRY(tx_lower_conv(l));
    TX_TRY(tx_put_sum(l, l->out[0], l->in[3], l->out));
    if (!a)
        return TX_OK;
    TX_TRY(tx_host_floats(l, l->input_count, "activation_params", &given));
    if (given.count < count_parameters(a))
        return tx_refuse(l, "activation_params must list %zu numbers for %s", count_parameters(a), a->name);
    for (size_t i = 0; i < count_parameters(a); i++)
        values[i] = (float)given.at[i]->value.f;
    return put_activation(l, a, values);
}

tx_status tx_lower_fused_gemm(tx_lowering *l)
{
    const activation *a;
    float values[MOST_PARAMETERS] = { 0 };
    TX_TRY(find_activation(l, &a));
    TX_TRY(tx_lower_gemm(l));
    if (!a)
        return TX_OK;
    for (size_t i = 0; i < count_parameters(a); i++) {
        const char *name = tx_arena_format(l->graph->arena, "activation_%s", a->parameters[i]);
        TX_TRY(tx_require_attribute(l, name));
        values[i] = (float)tx_attribute_float(l, name, 0);
    }
    return put_activation(l, a, values);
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

static double epsilon(tx_lowering *l)
{
    return tx_attribute_float(l, "epsilon", 1e-12F);
}

static tx_status put_last_axis_norm(tx_lowering *l, tx_norm_kind kind, const tx_value *x,
                                    const tx_value *scale, const tx_value *bias)
{
    return tx_put_scaled_norm(l, kind, x, x->shape.rank - 1, epsilon(l), scale, bias, l->out);
}

/* What a norm subtracts from each row, which is 0 for the simplified one, and what it then multiplies by. */
static tx_status put_row_statistics(tx_lowering *l, tx_value *x, tx_value **mean, tx_value **factor)
{
    tx_pool *pool = l->pool;
    uint32_t last = x->shape.rank - 1;
    tx_dims rows = x->shape;
    rows.at[last] = tx_int(pool, 1);
    tx_value *squares;
    TX_TRY(tx_put_cast(l, x, TX_FLOAT32, &x));
    TX_TRY(l->variant == TX_NORM_LAYER
               ? tx_put_statistic(l, TX_STATISTIC_MEAN, x, 1U << last, true, mean)
               : tx_put_map(l, TX_FLOAT32, &rows, tx_number(pool, TX_FLOAT32, 0), mean));
    const tx_expr *e = tx_sub(pool, tx_load_own(l, x), tx_load_broadcast(l, *mean, &x->shape));
    TX_TRY(tx_put_map(l, TX_FLOAT32, &x->shape, tx_mul(pool, e, e), &squares));
    TX_TRY(tx_put_statistic(l, TX_STATISTIC_MEAN, squares, 1U << last, true, &squares));
    e = tx_unary(pool, TX_OP_SQRT, tx_add(pool, tx_load_own(l, squares), tx_number_like(l, e, epsilon(l))));
    return tx_put_map(l, TX_FLOAT32, &rows, tx_over(l, tx_number_like(l, e, 1), e), factor);
}

tx_status tx_lower_skip_norm(tx_lowering *l)
{
    bool is_layer = l->variant == TX_NORM_LAYER;
    tx_value **sum = &l->out[3];
    TX_TRY(tx_expect_rank(l, 0, 2, 3));
    TX_TRY(tx_put_sum(l, l->in[0], l->in[is_layer ? 4 : 3], sum));
    TX_TRY(tx_put_sum(l, *sum, l->in[1], sum));
    if (tx_wants_output(l, 1) || tx_wants_output(l, 2))
        TX_TRY(put_row_statistics(l, *sum, &l->out[1], &l->out[2]));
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
        row = tx_data_position(l, tx_load_broadcast(l, l->in[ids], &tokens), rows);
    } else if (tx_holds(l->pool, tx_less(l->pool, rows, shape->at[1]))) {
        return tx_refuse(l, "a text of %" PRId64 " tokens is longer than the table of %" PRId64 " positions",
                         tx_hint(l->pool, shape->at[1]), tx_hint(l->pool, rows));
    }
    const tx_expr *e = tx_load_in_place(l->graph, l->in[table], &(tx_dims){ 2, { row, at.at[2] } });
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
        const tx_expr *flag = tx_load_own(l, l->in[MASK]);
        counted = tx_cast(pool, TX_INT32, tx_equal(pool, flag, tx_number_like(l, flag, 1)));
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
