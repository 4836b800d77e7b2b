/* The host evaluator against plain loops. */
#include "graph_fixture.h"

#include "base/dtype.h"

#include <math.h>

static float sample(int64_t position, int salt)
{
    return (float)((position * 7919 + (int64_t)salt * 104729) % 2003 - 1001) / 64;
}

/* At an odd address, as in a model's file. */
static tx_value *samples(tx_shape shape, int salt)
{
    size_t bytes;
    assert_int_equal(tx_shape_bytes(&shape, &bytes, NULL), TX_OK);
    char *data = TX_NEW(&arena, char, bytes + 1) + 1;
    for (size_t i = 0; i < bytes / tx_dtype_size(shape.type); i++) {
        float single = sample((int64_t)i, salt);
        uint16_t half = tx_half_from_float(single);
        if (shape.type == TX_FLOAT32)
            memcpy(data + 4 * i, &single, 4);
        else if (shape.type == TX_FLOAT16)
            memcpy(data + 2 * i, &half, 2);
        else
            data[i] = (char)(int)single;
    }
    return tx_graph_constant(graph, &shape, data, graph->values.count);
}

static const void *contents(const tx_value *constant)
{
    size_t count = (size_t)tx_hint(pool, tx_dims_product(pool, &constant->shape));
    void *out = tx_arena_array(&arena, count, tx_dtype_size(constant->type));
    tx_error err;
    if (tx_graph_evaluate(graph, constant, out, &err) != TX_OK)
        fail_msg("%s", err.text);
    return out;
}

/* [n, c, 3, 3] times a scale, as [n, 3 * 3 * c] in float16, with n and c padded. */
static void check_filters(int64_t n, int64_t c, int64_t padded_n, int64_t padded_c)
{
    tx_value *w = samples((tx_shape){ TX_FLOAT32, 4, { n, c, 3, 3 } }, 1),
             *scale = samples((tx_shape){ TX_FLOAT32, 1, { n } }, 2);
    tx_value *scaled = map_like(w, OP(MUL, each(w), each(scale)));
    const tx_dims *shape = DIMS(N(padded_n), N(9 * padded_c));
    tx_dims vars = tx_dims_vars(pool, shape, 0),
            k = tx_unflatten(pool, vars.at[1], DIMS(N(3), N(3), N(padded_c)));
    const tx_expr *valid = tx_and(pool, tx_less(pool, vars.at[0], N(n)), tx_less(pool, k.at[2], N(c)));
    const tx_expr *load = tx_graph_load_if(graph, scaled, DIMS(vars.at[0], k.at[2], k.at[0], k.at[1]), valid);
    const uint16_t *got = contents(tx_graph_table(
        graph, TX_FLOAT16, shape, tx_graph_expand(graph, load, scaled->producer->stores[0].expr)));
    assert_memory_equal(got, contents(tx_graph_table(graph, TX_FLOAT16, shape, load)),
                        (size_t)(padded_n * padded_c * 18));
    for (int64_t i = 0; i < padded_n; i++)
        for (int64_t tap = 0; tap < 9; tap++)
            for (int64_t j = 0; j < padded_c; j++) {
                float want = i < n && j < c ? sample((i * c + j) * 9 + tap, 1) * sample(i, 2) : 0;
                assert_int_equal(*got++, tx_half_from_float(want));
            }
}

static void filters_are_packed(void **state)
{
    (void)state;
    check_filters(5, 3, 8, 4);         /* one block */
    check_filters(61, 13, 67, 16);     /* several rows to a block, and a short last block */
    check_filters(3, 1001, 3, 1003);   /* several blocks to a row */
    check_filters(250, 256, 256, 256); /* several threads */
}

static void check_joined(int64_t depth, int64_t width)
{
    const tx_dims *shape = DIMS(N(3 * width), N(depth));
    tx_dims vars = tx_dims_vars(pool, shape, 0);
    const tx_expr *body = F(0);
    for (int part = 0; part < 3; part++) {
        tx_value *w = samples((tx_shape){ part == 1 ? TX_FLOAT16 : TX_FLOAT32, 2, { depth, width } }, part);
        const tx_expr *column = OP(SUB, vars.at[0], N(part * width)),
                      *inside = tx_within(pool, column, N(width));
        body = tx_select(pool, inside, tx_graph_load_if(graph, w, DIMS(vars.at[1], column), inside), body);
    }
    const float *got = contents(tx_graph_table(graph, TX_FLOAT32, shape, body));
    for (int64_t n = 0; n < 3 * width; n++)
        for (int64_t k = 0; k < depth; k++)
            assert_true(*got++ == sample(k * width + n % width, (int)(n / width)));
}

static void three_matrices_are_joined_and_transposed(void **state)
{
    (void)state;
    check_joined(70, 45);
    check_joined(700, 101); /* two rows to a block, fetched ahead */
    check_joined(2100, 53); /* one */
}

static void a_select_may_be_the_same_for_a_block(void **state)
{
    (void)state;
    tx_value *w = samples((tx_shape){ TX_FLOAT32, 2, { 4, 3000 } }, 1);
    const tx_expr *row = tx_var(pool, 0, N(4));
    const float *got = contents(
        map_like(w, tx_select(pool, tx_less(pool, row, N(2)), each(w), tx_cast(pool, TX_FLOAT32, row))));
    for (int i = 0; i < 12000; i++)
        assert_true(got[i] == (i < 6000 ? sample(i, 1) : i < 9000 ? 2 : 3));
}

static void integers_gather_and_mix_with_floats(void **state)
{
    (void)state;
    tx_value *picks = samples((tx_shape){ TX_INT8, 2, { 50, 99 } }, 3),
             *table = samples((tx_shape){ TX_FLOAT32, 1, { 10 } }, 4);
    const tx_expr *picked = AT(table, tx_cast(pool, TX_INT64, each(picks)));
    const double *smooth = contents(map_like(picks, UNARY(TANH, tx_cast(pool, TX_FLOAT64, picked))));
    const uint8_t *negative = contents(map_like(picks, tx_less(pool, picked, F(0))));
    const int8_t *cubes = contents(map_like(picks, OP(POW, each(picks), tx_number(pool, TX_INT8, 3))));
    for (int i = 0; i < 50 * 99; i++) {
        int pick = (int)sample(i, 3);
        double want = pick >= 0 && pick < 10 ? sample(pick, 4) : 0; /* nothing is read outside a tensor */
        assert_true(smooth[i] == tanh(want));
        assert_int_equal(negative[i], want < 0);
        assert_true(cubes[i] == (int8_t)(pick * pick * pick));
    }
}

static void check_reductions(int64_t rows, int64_t columns)
{
    tx_value *x = samples((tx_shape){ TX_FLOAT32, 2, { rows, columns } }, 5);
    const float *sums = contents(reduce(TX_REDUCE_SUM, x, 0)),
                *maxima = contents(reduce(TX_REDUCE_MAX, x, 0));
    const int64_t *first = contents(reduce(TX_REDUCE_ARG_MAX_FIRST, x, 0)),
                  *last = contents(reduce(TX_REDUCE_ARG_MIN_LAST, x, 0));
    const float *gram = columns < 10 ? contents(matmul(swap_axes(x, 0, 1), x)) : NULL;
    for (int64_t j = 0; j < columns; j++) {
        double sum = 0, dot = 0;
        int64_t high = 0, low = 0;
        for (int64_t i = 0; i < rows; i++) {
            float value = sample(i * columns + j, 5);
            sum += value;
            dot += value * sample(i * columns, 5);
            high = value > sample(high * columns + j, 5) ? i : high;
            low = value <= sample(low * columns + j, 5) ? i : low;
        }
        assert_true(sums[j] == (float)sum && (!gram || gram[j] == (float)dot) &&
                    maxima[j] == sample(high * columns + j, 5));
        assert_int_equal(first[j], high);
        assert_int_equal(last[j], low);
    }
}

static void reductions_match_loops(void **state)
{
    (void)state;
    check_reductions(3001, 7);
    check_reductions(3001, 201); /* several threads, and several blocks to a result */
    check_reductions(13, 50021); /* several threads, and several results to a block */
}

static void no_elements_give_the_identity(void **state)
{
    (void)state;
    tx_value *x = samples((tx_shape){ TX_FLOAT32, 2, { 2, 0 } }, 0),
             *bytes = samples((tx_shape){ TX_INT8, 2, { 2, 0 } }, 0);
    assert_ptr_equal(tx_graph_element(graph, reduce(TX_REDUCE_PRODUCT, x, 1), 1), F(1));
    assert_ptr_equal(tx_graph_element(graph, reduce(TX_REDUCE_MAX, x, 1), 1), F(-INFINITY));
    assert_true(tx_is_int(tx_graph_element(graph, reduce(TX_REDUCE_MIN, bytes, 1), 0), 127));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(filters_are_packed),
        TEST(three_matrices_are_joined_and_transposed),
        TEST(a_select_may_be_the_same_for_a_block),
        TEST(integers_gather_and_mix_with_floats),
        TEST(reductions_match_loops),
        TEST(no_elements_give_the_identity),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
