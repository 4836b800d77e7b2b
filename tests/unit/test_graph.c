/* What the graph's builders make of each request, and the checks on the result. */
#include "graph_fixture.h"

#include <string.h>

static tx_value *floats(int64_t rows, int64_t columns)
{
    float *data = TX_NEW(&arena, float, (size_t)(rows * columns));
    for (int64_t i = 0; i < rows * columns; i++)
        data[i] = (float)i;
    return tx_graph_constant(graph, &(tx_shape){ TX_FLOAT32, 2, { rows, columns } }, data,
                             graph->values.count);
}

static void assert_fails(tx_status status, const char *words)
{
    tx_error err;
    assert_int_equal(tx_graph_verify(graph, &err), status);
    if (!strstr(err.text, words))
        fail_msg("'%s' lacks '%s'", err.text, words);
}

static void movement_costs_no_node(void **state)
{
    (void)state;
    const tx_expr *length = tx_symbol(pool, 9, 1, INT32_MAX);
    tx_value *x = tx_graph_input(graph, "x", TX_FLOAT32, DIMS(N(2), length, N(24)));
    tx_value *heads = swap_axes(reshape(x, DIMS(N(2), length, N(3), N(8))), 1, 2);
    tx_value *flat = reshape(heads, DIMS(N(6), length, N(8)));
    tx_value *back = reshape(swap_axes(reshape(flat, &heads->shape), 1, 2), &x->shape);
    assert_int_equal(back->kind, TX_VALUE_VIEW);
    assert_ptr_equal(each(back), each(x));
    assert_int_equal(graph->nodes.count, 0);
    tx_graph_output(graph, "y", back);
    assert_int_equal(graph->nodes.count, 1);
    assert_verifies();
}

static void a_guard_reaches_every_load(void **state)
{
    (void)state;
    tx_value *x = tx_graph_input(graph, "x", TX_FLOAT32, DIMS(N(4), N(6)));
    const tx_expr *i = OP(SUB, tx_var(pool, 0, N(26)), N(1)), *inside = tx_within(pool, i, N(24));
    tx_value *flat = reshape(x, DIMS(N(24))), *sum = map_like(flat, OP(ADD, each(flat), F(1)));
    const tx_expr *padded = tx_graph_load_if(graph, flat, DIMS(i), inside);
    assert_ptr_equal(tx_graph_source(graph, padded), x);
    assert_ptr_equal(padded->args[0], inside);
    const tx_expr *fused =
        tx_graph_expand(graph, tx_graph_load_if(graph, sum, DIMS(i), inside), sum->producer->stores[0].expr);
    assert_ptr_equal(fused, tx_select(pool, inside, OP(ADD, padded, F(1)), F(0)));
    assert_ptr_equal(each(tx_graph_input(graph, "none", TX_FLOAT32, DIMS(N(3), N(0)))), F(0));
}

static void equal_requests_share_a_node(void **state)
{
    (void)state;
    tx_value *x = tx_graph_input(graph, "x", TX_FLOAT32, DIMS(N(4), N(6)));
    graph->origin = "first";
    tx_value *y = map_like(x, UNARY(EXP, each(x)));
    graph->origin = "second";
    assert_ptr_equal(map_like(x, UNARY(EXP, each(x))), y);
    assert_int_equal(y->producer->origins.count, 2);
    assert_ptr_not_equal(reduce(TX_REDUCE_SUM, x, 1), reduce(TX_REDUCE_MAX, x, 1));
    assert_ptr_not_equal(tx_graph_norm(graph, TX_NORM_RMS, x, 2, 1e-5),
                         tx_graph_norm(graph, TX_NORM_RMS, x, 2, 1e-6));
    tx_graph_output(graph, "a", y);
    tx_graph_output(graph, "b", y);
    assert_ptr_not_equal(graph->outputs.at[0], graph->outputs.at[1]);
    tx_graph_prune(graph);
    assert_int_equal(graph->nodes.count, 2);
    tx_graph_output(graph, "c", reduce(TX_REDUCE_SUM, x, 1)); /* pruned, so built anew */
    assert_verifies();
}

static void an_ignored_axis_is_not_computed(void **state)
{
    (void)state;
    tx_value *x = tx_graph_input(graph, "x", TX_FLOAT32, DIMS(N(1), N(6)));
    tx_value *y = tx_graph_map(graph, TX_FLOAT32, DIMS(N(50), N(6)), UNARY(EXP, each(x)));
    assert_int_equal(y->kind, TX_VALUE_VIEW);
    assert_true(tx_dims_same(&tx_graph_source(graph, each(y))->shape, &x->shape));
}

static void only_widening_casts_are_views(void **state)
{
    (void)state;
    tx_value *half = tx_graph_input(graph, "h", TX_FLOAT16, DIMS(N(6)));
    tx_value *single = tx_graph_input(graph, "s", TX_FLOAT32, DIMS(N(6)));
    assert_int_equal(tx_graph_map(graph, TX_FLOAT32, &half->shape, each(half))->kind, TX_VALUE_VIEW);
    assert_int_equal(tx_graph_map(graph, TX_FLOAT16, &half->shape, each(single))->kind, TX_VALUE_COMPUTED);
}

static void shape_arithmetic_keeps_its_symbols(void **state)
{
    (void)state;
    const tx_expr *s = tx_symbol(pool, 9, 1, 4096);
    tx_value *shape = tx_graph_elements(graph, TX_INT64, DIMS(N(3)), (const tx_expr *[]){ N(2), s, N(-1) });
    tx_value *open = map_like(shape, tx_equal(pool, each(shape), N(-1)));
    tx_value *filled = map_like(shape, tx_select(pool, each(open), N(5), each(shape)));
    tx_value *real = map_like(shape, tx_cast(pool, TX_FLOAT32, each(filled)));
    tx_value *whole = map_like(shape, tx_cast(pool, TX_INT64, each(real)));
    assert_int_equal(open->kind, TX_VALUE_CONSTANT);
    assert_ptr_equal(tx_graph_element(graph, whole, 1), s);
    assert_ptr_equal(tx_graph_element(graph, reduce(TX_REDUCE_PRODUCT, whole, 0), 0), OP(MUL, s, N(10)));
    assert_int_equal(graph->nodes.count, 0);
    assert_null(tx_guard(pool, 0));
}

static void elements_are_found_behind_device_nodes(void **state)
{
    (void)state;
    const tx_expr *s = tx_symbol(pool, 9, 1, 4096);
    tx_value *table = floats(10, 20), *x = tx_graph_input(graph, "x", TX_FLOAT32, &table->shape);
    tx_value *scaled = map_like(table, OP(MUL, each(table), tx_cast(pool, TX_FLOAT32, s)));
    assert_int_equal(scaled->kind, TX_VALUE_COMPUTED);
    assert_int_equal(tx_hint(pool, tx_graph_element(graph, scaled, 21)), 21 * 9);
    assert_ptr_equal(tx_graph_element(graph, swap_axes(table, 0, 1), 1), F(20));
    assert_null(tx_graph_element(graph, map_like(x, OP(ADD, each(x), each(scaled))), 0));
    assert_null(tx_guard(pool, 0));
    assert_ptr_equal(
        tx_graph_element(graph, tx_graph_map(graph, TX_FLOAT32, &(tx_dims){ 0 }, AT(table, N(1), s)), 0),
        F(29));
    assert_false(tx_guards_hold(pool, (int64_t[]){ 8 }));
}

static void regular_integers_load_as_arithmetic(void **state)
{
    (void)state;
    static int32_t rising[100], flat[100], broken[100];
    static float zeros[100];
    for (int i = 0; i < 100; i++) {
        rising[i] = broken[i] = 3 * i - 7;
        flat[i] = 4;
    }
    broken[99]++;
    tx_shape row = { TX_INT32, 2, { 1, 100 } }, square = { TX_INT32, 2, { 10, 10 } };
    assert_ptr_equal(each(tx_graph_constant(graph, &row, rising, 0)),
                     tx_cast(pool, TX_INT32, tx_mad(pool, tx_var(pool, 1, N(100)), 3, N(-7))));
    assert_true(tx_is_int(each(tx_graph_constant(graph, &square, flat, 1)), 4));
    assert_int_equal(each(tx_graph_constant(graph, &row, broken, 2))->op, TX_OP_LOAD);
    assert_int_equal(each(tx_graph_constant(graph, &square, rising, 0))->op, TX_OP_LOAD);
    assert_int_equal(each(tx_graph_constant(graph, &(tx_shape){ TX_FLOAT32, 1, { 100 } }, zeros, 3))->op,
                     TX_OP_LOAD);
}

static void constants_stay_on_the_host(void **state)
{
    (void)state;
    tx_value *w = floats(20, 30), *chain = w, *big = floats(512, 512);
    assert_int_equal(swap_axes(w, 0, 1)->kind, TX_VALUE_VIEW);
    for (int i = 0; i < 5000; i++)
        chain = map_like(chain, OP(ADD, each(chain), F(1)));
    assert_ptr_equal(tx_graph_element(graph, chain, 7), F(5007));
    assert_int_equal(matmul(w, swap_axes(w, 0, 1))->kind, TX_VALUE_CONSTANT);
    assert_int_equal(graph->nodes.count, 0);
    assert_int_equal(matmul(big, big)->kind, TX_VALUE_COMPUTED);
    assert_int_equal(tx_graph_norm(graph, TX_NORM_SOFTMAX, w, 2, 0)->kind, TX_VALUE_COMPUTED);
}

static uint64_t key_of_scaled(const float *data, uint64_t id, double scale, int earlier_values)
{
    set_up(NULL);
    for (int i = 0; i < earlier_values; i++)
        tx_graph_input(graph, "x", TX_FLOAT32, DIMS(N(1)));
    tx_value *w = tx_graph_constant(graph, &(tx_shape){ TX_FLOAT32, 1, { 100 } }, data, id);
    tx_value *scaled = map_like(w, OP(MUL, each(w), F(scale)));
    return tx_graph_table(graph, TX_FLOAT16, &w->shape, each(scaled))->key;
}

static void keys_follow_contents_not_places(void **state)
{
    (void)state;
    static const float data[101];
    assert_true(key_of_scaled(data, 7, 2, 0) == key_of_scaled(data + 1, 7, 2, 3));
    assert_true(key_of_scaled(data, 7, 2, 0) != key_of_scaled(data, 7, 3, 0));
    assert_true(key_of_scaled(data, 7, 2, 0) != key_of_scaled(data, 8, 2, 0));
}

static void excesses_are_refused(void **state)
{
    assert_non_null(tx_graph_input(graph, "x", TX_FLOAT32, DIMS(N(1 << 21), N(1 << 20))));
    assert_fails(TX_UNSUPPORTED, "over the limit of 2^40");

    set_up(state);
    tx_dims deep = { .rank = TX_MAX_RANK + 3 };
    for (uint32_t axis = 0; axis < deep.rank; axis++)
        deep.at[axis] = N(1);
    assert_int_equal(tx_graph_map(graph, TX_FLOAT32, &deep, F(1))->shape.rank, 0);
    assert_fails(TX_UNSUPPORTED, "rank 11");

    set_up(state);
    tx_graph_map(graph, TX_FLOAT32, DIMS(N(1 << 15), N(1 << 15)),
                 OP(ADD, each(floats(1 << 15, 1)), each(floats(1, 1 << 15))));
    assert_fails(TX_UNSUPPORTED, "4.0 GiB");

    set_up(state);
    tx_graph_map(graph, TX_FLOAT32, DIMS(N(-2)), F(1));
    assert_fails(TX_MALFORMED, "negative");
}

static void the_verifier_names_the_fault(void **state)
{
    (void)state;
    tx_value *x = tx_graph_input(graph, "x", TX_FLOAT32, DIMS(N(4), N(6)));
    graph->origin = "exp";
    tx_value *y = map_like(x, UNARY(EXP, each(x))), *z = map_like(x, UNARY(SIN, each(y)));
    tx_graph_output(graph, "z", z);
    assert_verifies();
    tx_text text = { 0 };
    tx_graph_print(&text, graph);
    assert_non_null(strstr(tx_text_string(&text), "map [4, 6]  # exp\n    t2[i0, i1] = exp(t1[i0, i1])\n"));
    tx_text_release(&text);

    const tx_expr **body = &y->producer->stores[0].expr;
    *body = each(z);
    assert_fails(TX_UNSUPPORTED, "(exp): a load names a tensor that is not computed yet");
    *body = AT(x, N(0), tx_var(pool, 1, N(5)));
    assert_fails(TX_UNSUPPORTED, "not an axis");
    *body = tx_register(pool, TX_RESULT_REGISTER, TX_FLOAT32);
    assert_fails(TX_UNSUPPORTED, "register");
    *body = N(1);
    assert_fails(TX_UNSUPPORTED, "wrong type");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(movement_costs_no_node),
        TEST(a_guard_reaches_every_load),
        TEST(equal_requests_share_a_node),
        TEST(an_ignored_axis_is_not_computed),
        TEST(only_widening_casts_are_views),
        TEST(shape_arithmetic_keeps_its_symbols),
        TEST(elements_are_found_behind_device_nodes),
        TEST(regular_integers_load_as_arithmetic),
        TEST(constants_stay_on_the_host),
        TEST(keys_follow_contents_not_places),
        TEST(excesses_are_refused),
        TEST(the_verifier_names_the_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
