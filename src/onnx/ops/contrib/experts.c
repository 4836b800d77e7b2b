/* ONNX Runtime's MoE and QMoE. Each token is multiplied by the weights of its own experts, which are found by
 * an index from the device, so the others are never read. */
#include "onnx/lowering/narrow.h"
#include "onnx/lowering/ordering.h"

#include <math.h>

enum { TOKENS, ROUTER, FIRST_LAYER, LAYERS = 3, FIRST_ZEROS = 11, MIXING = 14 };
enum { UP, DOWN, SECOND_UP };
enum { RELU, GELU, SILU, SWIGLU, IDENTITY, SQUARED_RELU, GEGLU };
enum { APART, INTERLEAVED, HALVED };

typedef struct {
    tx_lowering *l;
    const tx_expr *experts;
    tx_value *chosen; /* [token, choice] */
} mixture;

/* The places among the inputs of a layer's parts. A layer of floats has no scales. */
typedef struct {
    size_t weights, scales, bias, zeros;
} layer;

static layer layer_at(const tx_lowering *l, size_t number)
{
    size_t first = FIRST_LAYER + number * (l->variant ? 3 : 2);
    return (layer){ first, first + 1, first + (l->variant ? 2 : 1), FIRST_ZEROS + number };
}

/* For a nest whose first axes are the token and the choice. */
static const tx_expr *own_expert(const mixture *m)
{
    return tx_as_index(m->l, tx_load_own(m->l, m->chosen), m->experts);
}

/* ---- Layers ---- */

static tx_status read_bits(tx_lowering *l, size_t number, int *out)
{
    static const char *const names[LAYERS] = { "fc1_expert_weight_bits", "fc2_expert_weight_bits",
                                               "fc3_expert_weight_bits" };
    static const char *const kinds[] = { "int", "fp4", "nvfp4", "fp8", "wfp4afp8", NULL };
    int64_t bits = tx_attribute_int(l, names[number], tx_attribute_int(l, "expert_weight_bits", 4));
    *out = (int)(bits & 15);
    if (tx_attribute_choice(l, "quant_type", kinds) || (bits != 2 && bits != 4 && bits != 8) ||
        tx_attribute_int(l, "weights_prepacked", 0) > 0 ||
        l->in[layer_at(l, number).weights]->type != TX_UINT8)
        return tx_decline(l, "only integers of 2, 4 or 8 bits in the standard layout of uint8 are supported");
    return TX_OK;
}

/* `at` is the expert, the column and the term. Scales and zero points are for a column, or for each block of
 * it. */
static tx_status load_quantized(tx_lowering *l, size_t number, tx_dims shape, tx_dims at, const tx_expr **out)
{
    tx_pool *pool = l->pool;
    const layer parts = layer_at(l, number);
    int bits;
    TX_TRY(read_bits(l, number, &bits));
    TX_TRY(tx_require_input(l, parts.scales));
    const tx_expr *depth = shape.at[2];
    shape.at[2] = tx_blocks(pool, depth, 8 / bits);
    TX_TRY(tx_expect_shape(l, parts.weights, &shape));
    const tx_expr *code =
        tx_cast(pool, TX_FLOAT32, tx_load_packed(l->graph, l->in[parts.weights], at, 2, bits));
    const tx_expr *zero = tx_number(pool, TX_FLOAT32, 1 << (bits - 1));
    shape.rank = at.rank = l->in[parts.scales]->shape.rank == 3 ? 3 : 2;
    if (shape.rank == 3) {
        int64_t block =
            tx_attribute_int(l, "block_size", 0) > 0 ? tx_attribute_count(l, "block_size", 0) : INT32_MAX;
        shape.at[2] = tx_blocks(pool, depth, block);
        at.at[2] = tx_floor_div(pool, at.at[2], tx_int(pool, block));
    }
    TX_TRY(tx_expect_shape(l, parts.scales, &shape));
    const tx_value *scales = l->in[parts.scales], *zeros = l->in[parts.zeros];
    if (!tx_dtype_is_float(scales->type) || (zeros && zeros->type != TX_UINT8))
        return tx_refuse_always(l, "scales must be floats, and zero points uint8");
    if (zeros) {
        shape.at[shape.rank - 1] = tx_blocks(pool, shape.at[shape.rank - 1], 8 / bits);
        TX_TRY(tx_expect_shape(l, parts.zeros, &shape));
        zero = tx_cast(pool, TX_FLOAT32, tx_load_packed(l->graph, zeros, at, at.rank - 1, bits));
    }
    *out = tx_mul(pool, tx_sub(pool, code, zero),
                  tx_cast(pool, TX_FLOAT32, tx_graph_load(l->graph, scales, &at)));
    return TX_OK;
}

/* `x` is [token, term], or has a row for each choice too. Gives [token, choice, column]. */
static tx_status put_layer(const mixture *m, size_t number, const tx_value *x, tx_value **out)
{
    tx_lowering *l = m->l;
    tx_pool *pool = l->pool;
    const layer parts = layer_at(l, number);
    TX_TRY(tx_require_input(l, parts.weights));
    TX_TRY(tx_expect_rank(l, parts.weights, 3, 3));
    tx_dims shape = m->chosen->shape, inner = { 0 }, from = tx_dims_vars(pool, &x->shape, 0);
    tx_dims matrices = { 3, { m->experts, l->in[parts.weights]->shape.at[1], x->shape.at[from.rank - 1] } };
    tx_dims at = { 3, { own_expert(m), tx_add_axis(l, &shape, matrices.at[1]) } };
    from.at[from.rank - 1] = at.at[2] = tx_add_inner_axis(l, &shape, &inner, matrices.at[2]);
    const tx_expr *weight = NULL;
    TX_TRY(l->variant ? load_quantized(l, number, matrices, at, &weight)
                      : tx_expect_shape(l, parts.weights, &matrices));
    weight = weight ? weight : tx_cast(pool, TX_FLOAT32, tx_graph_load(l->graph, l->in[parts.weights], &at));
    TX_TRY(tx_put_reduce(l, TX_FLOAT32, &shape, &inner, TX_REDUCE_SUM,
                         tx_mul(pool, tx_cast(pool, TX_FLOAT32, tx_graph_load(l->graph, x, &from)), weight),
                         out));
    if (!l->in[parts.bias])
        return TX_OK;
    matrices.rank = at.rank = 2;
    TX_TRY(tx_expect_shape(l, parts.bias, &matrices));
    return tx_put_map(l, TX_FLOAT32, &shape,
                      tx_add(pool, tx_load_own(l, *out),
                             tx_cast(pool, TX_FLOAT32, tx_graph_load(l->graph, l->in[parts.bias], &at))),
                      out);
}

/* ---- Activations ---- */

static const tx_expr *gate_by_swish(tx_lowering *l, const tx_expr *gate, const tx_expr *linear)
{
    tx_pool *pool = l->pool;
    double limit = tx_attribute_float(l, "swiglu_limit", INFINITY);
    const tx_expr *highest = tx_number_like(l, gate, limit),
                  *alpha = tx_number_like(l, gate, tx_attribute_float(l, "activation_alpha", 1));
    bool limits_after = tx_attribute_int(l, "swiglu_limit_after_activation", 0);
    gate = limits_after ? gate : tx_binary(pool, TX_OP_MIN, gate, highest);
    gate = tx_mul(pool, gate, tx_unary(pool, TX_OP_SIGMOID, tx_mul(pool, gate, alpha)));
    gate = limits_after ? tx_binary(pool, TX_OP_MIN, gate, highest) : gate;
    linear = tx_clamped(l, linear, tx_number_like(l, gate, -limit), highest);
    return tx_mul(pool, gate,
                  tx_add(pool, linear, tx_number_like(l, gate, tx_attribute_float(l, "activation_beta", 0))));
}

/* `linear` may be NULL. */
static const tx_expr *activate(tx_lowering *l, int kind, const tx_expr *x, const tx_expr *linear)
{
    tx_pool *pool = l->pool;
    if (kind == SWIGLU)
        return gate_by_swish(l, x, linear);
    if (kind == RELU || kind == SQUARED_RELU)
        x = tx_binary(pool, TX_OP_MAX, x, tx_number_like(l, x, 0));
    if (kind == SQUARED_RELU || kind == SILU)
        x = tx_mul(pool, x, kind == SILU ? tx_unary(pool, TX_OP_SIGMOID, x) : x);
    if (kind == GELU || kind == GEGLU)
        x = tx_unary(pool, TX_OP_GELU_TANH, x);
    return linear ? tx_mul(pool, x, linear) : x;
}

/* A gate without a layer of its own for the linear half is interleaved with it, unless the node says
 * otherwise. */
static tx_status put_hidden(const mixture *m, const tx_value *tokens, tx_value **out)
{
    static const char *const kinds[] = {
        "relu", "gelu", "silu", "swiglu", "identity", "relu2", "geglu", NULL
    };
    tx_lowering *l = m->l;
    tx_pool *pool = l->pool;
    int kind = tx_attribute_choice(l, "activation_type", kinds);
    tx_value *up, *second = NULL;
    TX_TRY(put_layer(m, UP, tokens, &up));
    if (l->in[layer_at(l, SECOND_UP).weights]) {
        TX_TRY(put_layer(m, SECOND_UP, tokens, &second));
        if (!tx_shapes_equal(l, &up->shape, &second->shape))
            return tx_refuse(l, "the first and the third layer must be equally wide");
    }
    tx_dims shape = up->shape;
    if (second || (kind != SWIGLU && kind != GEGLU))
        return tx_put_map(l, TX_FLOAT32, &shape,
                          activate(l, kind, tx_load_own(l, up), second ? tx_load_own(l, second) : NULL), out);
    if (!tx_size_divide(l, up->shape.at[2], 2, &shape.at[2]))
        return tx_refuse(l, "a gated layer must have an even number of columns");
    bool is_halved = tx_attribute_int(l, "swiglu_fusion", APART) == HALVED;
    tx_dims gate = tx_dims_vars(pool, &shape, 0);
    gate.at[2] = tx_times(l, gate.at[2], is_halved ? 1 : 2);
    tx_dims linear = gate;
    linear.at[2] = tx_add(pool, gate.at[2], is_halved ? shape.at[2] : tx_int(pool, 1));
    return tx_put_map(
        l, TX_FLOAT32, &shape,
        activate(l, kind, tx_graph_load(l->graph, up, &gate), tx_graph_load(l->graph, up, &linear)), out);
}

/* ---- Routing ---- */

/* The share of each choice: its part of the softmax of all scores, unless the model gives weights of its own.
 */
static tx_status put_shares(const mixture *m, tx_value **out)
{
    tx_lowering *l = m->l;
    tx_pool *pool = l->pool;
    tx_value *all = l->variant ? l->in[MIXING] : NULL, *total;
    if (all)
        TX_TRY(tx_expect_shape(l, MIXING, &l->in[ROUTER]->shape));
    TX_TRY(tx_put_cast(l, all ? all : l->in[ROUTER], TX_FLOAT32, out));
    if (!all)
        TX_TRY(tx_put_norm(l, TX_NORM_SOFTMAX, *out, 1U << 1, 0, out));
    const tx_dims *shape = &m->chosen->shape, at = tx_dims_vars(pool, shape, 0);
    TX_TRY(tx_put_map(l, TX_FLOAT32, shape,
                      tx_load_cell(l, *out, at.at[0], own_expert(m), tx_bool(pool, true)), out));
    if (!tx_attribute_int(l, "normalize_routing_weights", 0))
        return TX_OK;
    TX_TRY(tx_put_reduce(l, TX_FLOAT32, &(tx_dims){ 1, { shape->at[0] } }, &(tx_dims){ 1, { shape->at[1] } },
                         TX_REDUCE_SUM, tx_load_own(l, *out), &total));
    return tx_put_map(l, TX_FLOAT32, shape, tx_over(l, tx_load_own(l, *out), tx_load_at(l, total, at.at[0])),
                      out);
}

tx_status tx_lower_mixture_of_experts(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    if (tx_attribute_int(l, "use_sparse_mixer", 0))
        return tx_decline(l, "use_sparse_mixer is not supported");
    TX_TRY(tx_expect_rank(l, TOKENS, 2, 3));
    TX_TRY(tx_expect_rank(l, ROUTER, 2, 2));
    tx_value *tokens, *shares, *hidden, *results;
    TX_TRY(tx_put_matrix(l, l->in[TOKENS], l->in[TOKENS]->shape.rank - 1, &tokens));
    mixture m = { l, l->in[ROUTER]->shape.at[1], NULL };
    TX_TRY(tx_expect_shape(l, ROUTER, &(tx_dims){ 2, { tokens->shape.at[0], m.experts } }));
    int64_t choices = tx_attribute_count(l, "k", 1);
    if (tx_size_below(l, m.experts, choices))
        return tx_refuse(l, "k=%" PRId64 " is more than the %" PRId64 " experts", choices,
                         tx_hint(pool, m.experts));
    TX_TRY(tx_put_order(l, l->in[ROUTER], tx_int(pool, choices), true, &m.chosen));
    TX_TRY(put_shares(&m, &shares));
    TX_TRY(put_hidden(&m, tokens, &hidden));
    TX_TRY(put_layer(&m, DOWN, hidden, &results));
    if (!tx_sizes_equal(l, results->shape.at[2], tokens->shape.at[1]))
        return tx_refuse(l, "the experts must give rows as long as they take");
    tx_dims inner = { 0 }, at = tx_dims_vars(pool, &tokens->shape, 0);
    const tx_expr *choice = tx_add_inner_axis(l, &tokens->shape, &inner, tx_int(pool, choices));
    const tx_expr *term =
        tx_mul(pool, tx_graph_load(l->graph, results, &(tx_dims){ 3, { at.at[0], choice, at.at[1] } }),
               tx_load_cell(l, shares, at.at[0], choice, tx_bool(pool, true)));
    TX_TRY(tx_put_reduce(l, l->in[TOKENS]->type, &tokens->shape, &inner, TX_REDUCE_SUM, term, &results));
    return tx_put_reshape(l, results, &l->in[TOKENS]->shape, l->out);
}
