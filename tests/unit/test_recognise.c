/* Norms, attention and GELU are recognised as exporters spell them, and near misses are left alone. */
#include "graph_fixture.h"

#include "compiler/passes/recognise/recognise.h"

#include <math.h>

/* A map of one operation, as the importer makes. */
#define STEP(op, a, b) map_like(a, OP(op, each(a), b))
#define APPLY(op, a) map_like(a, UNARY(op, each(a)))

static tx_value *input(const tx_dims *shape)
{
    return tx_graph_input(graph, "x", TX_FLOAT32, shape);
}

/* Gives the node that computes `y` afterwards. */
static const tx_node *recognise(tx_value *y)
{
    tx_graph_output(graph, "y", y);
    tx_graph_prune(graph);
    tx_recognise_norms(graph);
    tx_graph_prune(graph);
    tx_recognise_attention(graph, false);
    tx_graph_prune(graph);
    assert_verifies();
    return y->producer;
}

/* ---- Norms ---- */

static tx_value *mean(const tx_value *x, uint32_t axis)
{
    tx_value *sum = reduce(TX_REDUCE_SUM, x, axis);
    return STEP(DIV, sum, tx_cast(pool, TX_FLOAT32, x->shape.at[axis]));
}

static tx_value *deviation(const tx_value *x, uint32_t axis)
{
    tx_value *variance = mean(STEP(POW, x, F(2)), axis), *shifted = STEP(ADD, variance, F(0.25));
    return APPLY(SQRT, shifted);
}

static tx_value *softmax(const tx_value *x, uint32_t max_axis, uint32_t sum_axis)
{
    tx_value *shifted = STEP(SUB, x, each(reduce(TX_REDUCE_MAX, x, max_axis))), *power = APPLY(EXP, shifted);
    return STEP(DIV, power, each(reduce(TX_REDUCE_SUM, power, sum_axis)));
}

static void assert_norm(const tx_node *node, tx_norm_kind kind, const tx_value *x, uint32_t axis)
{
    assert_int_equal(node->kind, TX_NODE_NORM);
    assert_int_equal(node->norm, kind);
    assert_int_equal(node->inner, 1U << axis);
    assert_ptr_equal(node->operands[0], each(x));
    assert_true(kind == TX_NORM_SOFTMAX || node->epsilon == 0.25);
}

static void norms_along_any_axis(void **state)
{
    for (uint32_t axis = 0; axis < 3; axis++) {
        set_up(state);
        tx_value *x = swap_axes(input(DIMS(N(6), tx_symbol(pool, 6, 1, 999), N(6))), 0, 2);
        tx_value *centred = STEP(SUB, x, each(mean(x, axis))), *root = deviation(x, axis);
        tx_value *inverse = map_like(root, OP(DIV, F(1), each(root)));
        tx_value *all[] = { STEP(DIV, centred, each(deviation(centred, axis))), STEP(DIV, x, each(root)),
                            map_like(x, OP(MUL, each(inverse), each(x))), softmax(x, axis, axis) };
        for (int i = 0; i < 3; i++)
            tx_graph_output(graph, "other", all[i]);
        assert_norm(recognise(all[3]), TX_NORM_SOFTMAX, x, axis);
        assert_norm(all[0]->producer, TX_NORM_LAYER, x, axis);
        assert_norm(all[1]->producer, TX_NORM_RMS, x, axis);
        assert_norm(all[2]->producer, TX_NORM_RMS, x, axis);
        assert_int_equal(graph->nodes.count, 4);
    }
}

static void near_norms_are_left(void **state)
{
    (void)state;
    tx_value *x = input(DIMS(N(6), N(6))), *other = input(&x->shape);
    assert_int_equal(recognise(STEP(DIV, x, each(deviation(other, 1))))->kind, TX_NODE_MAP);
    assert_int_equal(recognise(STEP(DIV, x, each(swap_axes(deviation(x, 1), 0, 1))))->kind, TX_NODE_MAP);
    assert_int_equal(recognise(softmax(x, 0, 1))->kind, TX_NODE_MAP);

    tx_value *squares = reduce(TX_REDUCE_SUM, STEP(MUL, x, each(x)), 1), *unbiased = STEP(DIV, squares, F(5));
    assert_int_equal(recognise(STEP(DIV, x, each(APPLY(SQRT, unbiased))))->kind, TX_NODE_MAP);
    tx_value *centred = STEP(SUB, x, each(mean(x, 1)));
    assert_int_equal(recognise(STEP(DIV, x, each(deviation(centred, 1))))->kind, TX_NODE_MAP);
    tx_value *crossed = STEP(SUB, x, each(mean(x, 0)));
    assert_norm(recognise(STEP(DIV, crossed, each(deviation(crossed, 1)))), TX_NORM_RMS, crossed, 1);
}

/* ---- Attention ---- */

typedef struct {
    tx_value *q, *k, *v; /* [batch, head, position, depth] */
    const tx_expr *length;
} heads;

/* Each of `shared` heads of the input serves 4 / shared heads. */
static tx_value *split_heads(const tx_expr *length, int64_t shared, int64_t depth)
{
    tx_value *x = input(DIMS(N(2), length, N(shared * depth)));
    x = reshape(swap_axes(reshape(x, DIMS(N(2), length, N(shared), N(depth))), 1, 2),
                DIMS(N(2), N(shared), N(1), length, N(depth)));
    x = tx_graph_map(graph, TX_FLOAT32, DIMS(N(2), N(shared), N(4 / shared), length, N(depth)), each(x));
    return reshape(x, DIMS(N(2), N(4), length, N(depth)));
}

static heads make_heads(const tx_expr *queries, int64_t shared, int64_t depth)
{
    const tx_expr *length = tx_symbol(pool, 9, 1, INT32_MAX);
    return (heads){ split_heads(queries ? queries : length, 4, depth), split_heads(length, shared, depth),
                    split_heads(length, shared, depth), length };
}

static tx_value *weigh(const tx_value *scores, uint32_t axis)
{
    return tx_graph_norm(graph, TX_NORM_SOFTMAX, scores, 1U << axis, 0);
}

static void assert_attention(const tx_node *node, const heads *h, const tx_expr *score)
{
    tx_dims i = tx_dims_vars(pool, &node->axes, 0);
    assert_int_equal(graph->nodes.count, 1);
    assert_int_equal(node->kind, TX_NODE_ATTENTION);
    assert_true(node->attention.query == 2 && node->attention.column == 3);
    assert_true(node->attention.key == 4 && node->attention.depth == 5);
    assert_ptr_equal(node->operands[TX_OPERAND_Q], AT(h->q, i.at[0], i.at[1], i.at[2], i.at[5]));
    assert_ptr_equal(node->operands[TX_OPERAND_K], AT(h->k, i.at[0], i.at[1], i.at[4], i.at[5]));
    assert_ptr_equal(node->operands[TX_OPERAND_V], AT(h->v, i.at[0], i.at[1], i.at[4], i.at[3]));
    assert_ptr_equal(node->operands[TX_OPERAND_SCORE], score);
}

static void attention_with_scaled_operands_and_a_guard(void **state)
{
    for (int64_t shared = 1; shared <= 4; shared *= 2) {
        set_up(state);
        heads h = make_heads(NULL, shared, 8);
        tx_value *keep = tx_graph_input(graph, "mask", TX_BOOL, DIMS(N(2), N(1), N(1), h.length));
        tx_value *kt = swap_axes(h.k, 2, 3), *scores = matmul(STEP(MUL, h.q, F(0.5)), STEP(DIV, kt, F(4)));
        tx_value *p = weigh(map_like(scores, tx_select(pool, each(keep), each(scores), F(-INFINITY))), 3);
        p = map_like(p, tx_select(pool, each(APPLY(IS_NAN, p)), F(0), each(p)));
        const tx_node *node = recognise(matmul(p, h.v));
        const tx_expr *kept = AT(keep, tx_var(pool, 0, N(2)), N(0), N(0), tx_var(pool, 4, h.length));
        assert_attention(node, &h, tx_select(pool, kept, OP(MUL, node->result, F(0.125)), F(-INFINITY)));
        assert_true(node->attention.zero_masked_rows);
    }
}

static void attention_for_one_query_with_a_flat_softmax(void **state)
{
    (void)state;
    heads h = make_heads(N(1), 4, 128);
    tx_value *scores = matmul(h.q, swap_axes(h.k, 2, 3));
    tx_value *flat = reshape(STEP(DIV, scores, F(3)), DIMS(N(8), h.length));
    const tx_node *node = recognise(matmul(reshape(softmax(flat, 1, 1), &scores->shape), h.v));
    assert_attention(node, &h, OP(DIV, node->result, F(3)));
    assert_false(node->attention.zero_masked_rows);
}

static void a_computed_mask_stays_a_load(void **state)
{
    (void)state;
    heads h = make_heads(NULL, 4, 8);
    tx_value *scores = matmul(h.q, swap_axes(h.k, 2, 3)), *raw = input(&scores->shape),
             *mask = APPLY(LOG, raw);
    const tx_node *node = recognise(matmul(weigh(STEP(ADD, scores, each(mask)), 3), h.v));
    assert_int_equal(node->kind, TX_NODE_ATTENTION);
    assert_ptr_equal(tx_graph_source(graph, node->operands[TX_OPERAND_SCORE]->args[1]), mask);
    assert_int_equal(graph->nodes.count, 2);
}

static void near_attention_is_left(void **state)
{
    enum { TOO_DEEP, WRONG_AXIS, SCORES_READ, WEIGHTS_WANTED, SYMMETRISED, SQUARED, LOGARITHMIC, MISSES };
    for (int miss = 0; miss < MISSES; miss++) {
        set_up(state);
        heads h = make_heads(NULL, 4, miss == TOO_DEEP ? 129 : 8);
        tx_value *scores = matmul(h.q, swap_axes(h.k, 2, 3));
        if (miss == SCORES_READ)
            tx_graph_output(graph, "peak", reduce(TX_REDUCE_MAX, scores, 3));
        if (miss == SYMMETRISED)
            scores = STEP(ADD, scores, each(swap_axes(scores, 2, 3)));
        tx_value *p = miss == LOGARITHMIC ? tx_graph_norm(graph, TX_NORM_LOG_SOFTMAX, scores, 8, 0)
                                          : weigh(scores, miss == WRONG_AXIS ? 2 : 3);
        if (miss == WEIGHTS_WANTED)
            tx_graph_output(graph, "weights", p);
        assert_int_equal(recognise(matmul(miss == SQUARED ? STEP(POW, p, F(2)) : p, h.v))->kind,
                         TX_NODE_CONTRACT);
    }
}

/* ---- GELU ---- */

static const tx_expr *activated(const tx_value *x, const tx_expr *body)
{
    const tx_value *y = map_like(x, body);
    tx_recognise_activations(graph);
    return y->producer->stores[0].expr;
}

static void gelu_in_any_order(void **state)
{
    (void)state;
    tx_value *in = input(DIMS(N(100)));
    const tx_expr *x = OP(MUL, OP(ADD, each(in), F(3)), F(0.5)), *half = F(0.5);
    const tx_expr *cubic = OP(ADD, x, OP(MUL, F(0.044715), OP(POW, x, F(3))));
    const tx_expr *factored =
        OP(MUL, OP(MUL, x, F(0.7978845608)), OP(ADD, F(1), OP(MUL, OP(MUL, F(0.044715), x), x)));
    const tx_expr *curves[] = { UNARY(ERF, OP(DIV, x, F(sqrt(2)))), UNARY(ERF, OP(MUL, x, F(0.70710678))),
                                UNARY(TANH, OP(MUL, F(0.7978845608), cubic)), UNARY(TANH, factored) };
    for (int i = 0; i < 4; i++) {
        const tx_expr *gate = OP(ADD, F(1), curves[i]), *want = i < 2 ? UNARY(GELU, x) : UNARY(GELU_TANH, x);
        assert_ptr_equal(activated(in, OP(MUL, OP(MUL, x, gate), half)), want);
        assert_ptr_equal(activated(in, OP(MUL, OP(MUL, half, x), gate)), want);
        assert_ptr_equal(activated(in, OP(MUL, OP(MUL, x, OP(DIV, gate, F(2))), each(in))),
                         OP(MUL, want, each(in)));
    }
}

static void near_gelus_are_left(void **state)
{
    (void)state;
    tx_value *in = input(DIMS(N(100)));
    const tx_expr *x = each(in), *half = OP(MUL, x, F(0.5)), *u = OP(DIV, x, F(sqrt(2)));
    const tx_expr *misses[] = {
        OP(MUL, half, OP(ADD, UNARY(ERF, OP(DIV, x, F(1.414))), F(1))),
        OP(MUL, x, OP(ADD, UNARY(ERF, u), F(1))),
        OP(MUL, half, OP(ADD, UNARY(ERF, u), F(2))),
        OP(MUL, half, OP(ADD, UNARY(TANH, u), F(1))),
        OP(MUL, OP(MUL, UNARY(ABS, x), F(0.5)), OP(ADD, UNARY(ERF, u), F(1))),
    };
    for (size_t i = 0; i < TX_COUNT(misses); i++)
        assert_ptr_equal(activated(in, misses[i]), misses[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(norms_along_any_axis),
        TEST(near_norms_are_left),
        TEST(attention_with_scaled_operands_and_a_guard),
        TEST(attention_for_one_query_with_a_flat_softmax),
        TEST(a_computed_mask_stays_a_load),
        TEST(near_attention_is_left),
        TEST(gelu_in_any_order),
        TEST(near_gelus_are_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
