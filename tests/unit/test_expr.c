/* The identities that kernels rely on for their speed, and the pool's rewriting, guards and failures. */
#include "ir/expr/expr.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

static tx_arena arena;
static tx_pool *pool;
static const tx_expr *s0, *s1;

#define N(value) tx_int(pool, value)
#define F(value) tx_number(pool, TX_FLOAT32, value)
#define VAR(slot, extent) tx_var(pool, slot, extent)
#define ADD(a, b) tx_add(pool, a, b)
#define SUB(a, b) tx_sub(pool, a, b)
#define MUL(a, b) tx_mul(pool, a, b)
#define DIV(a, b) tx_floor_div(pool, a, b)
#define MOD(a, b) tx_mod(pool, a, b)
#define LESS(a, b) tx_less(pool, a, b)
#define AND(a, b) tx_and(pool, a, b)
#define OP(op, a, b) tx_binary(pool, TX_OP_##op, a, b)

static int set_up(void **state)
{
    (void)state;
    pool = tx_pool_create(&arena);
    s0 = tx_symbol(pool, 7, 1, INT32_MAX);
    s1 = tx_symbol(pool, 40, 1, INT32_MAX);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    tx_arena_release(&arena);
    return 0;
}

static const char *show(const tx_expr *e)
{
    tx_text text = { 0 };
    tx_expr_print(&text, e);
    const char *copy = tx_arena_format(&arena, "%s", tx_text_string(&text));
    tx_text_release(&text);
    return copy;
}

#define assert_same(a, b)                                                                                    \
    do {                                                                                                     \
        assert_string_equal(show(a), show(b));                                                               \
        assert_ptr_equal(a, b);                                                                              \
    } while (0)

static void sums_are_canonical(void **state)
{
    (void)state;
    const tx_expr *j = VAR(1, N(9)), *i = VAR(0, N(5));
    assert_string_equal(show(ADD(ADD(N(3), j), MUL(N(9), i))), "i0 * 9 + i1 + 3");
    assert_same(MUL(ADD(i, s0), SUB(i, s0)), SUB(MUL(i, i), MUL(s0, s0)));
    assert_same(ADD(tx_unary(pool, TX_OP_NEG, i), i), N(0));

    tx_terms terms;
    assert_true(tx_expr_terms(pool, ADD(MUL(ADD(i, N(2)), ADD(s0, N(1))), j), &terms));
    assert_int_equal(terms.count, 2);
    assert_same(terms.constant, tx_mad(pool, s0, 2, N(2)));
    assert_same(terms.at[0].atom, i);
    assert_same(terms.at[0].coefficient, ADD(s0, N(1)));
}

static void form_ignores_the_order_of_creation(void **state)
{
    const tx_expr *i = VAR(0, N(100)), *a = DIV(i, N(7)), *b = MOD(i, N(3));
    char first[64];
    (void)snprintf(first, sizeof first, "%s", show(ADD(a, b)));
    set_up(state);
    i = VAR(0, N(100));
    b = MOD(i, N(3));
    a = DIV(i, N(7));
    assert_string_equal(show(ADD(b, a)), first);
}

static void expansion_is_capped(void **state)
{
    (void)state;
    const tx_expr *e = N(1);
    for (uint32_t r = 0; r < 40; r++)
        e = MUL(e, ADD(tx_register(pool, r, TX_INT64), N(1)));
    for (int i = 0; i < 40; i++)
        e = MUL(e, e);
    assert_int_equal(tx_pool_status(pool, NULL), TX_OK);
    assert_int_equal(tx_hint(pool, e), 1);
    assert_in_range(tx_pool_size(pool), 0, 20000);
}

static void lanes_stay_out_of_divisions(void **state)
{
    (void)state;
    const tx_expr *step = VAR(0, N(9)), *chunk = VAR(1, N(8)), *lane = VAR(2, N(8));
    const tx_expr *eighth = tx_mad(pool, step, 8, chunk), *k = tx_mad(pool, eighth, 8, lane);
    assert_same(DIV(k, N(128)), DIV(step, N(2)));
    assert_same(DIV(k, N(24)), DIV(eighth, N(3)));
    assert_same(MOD(k, N(24)), tx_mad(pool, MOD(eighth, N(3)), 8, lane));
    assert_same(MOD(k, N(64)), tx_mad(pool, chunk, 8, lane));
    assert_same(DIV(k, MUL(s0, N(8))), DIV(eighth, s0));
    assert_same(LESS(k, N(400)), LESS(eighth, N(50)));
    assert_same(LESS(k, MUL(s0, N(8))), LESS(eighth, s0));
    assert_false(tx_within(pool, SUB(k, N(16)), N(200))->slots & lane->slots);
    assert_true(LESS(k, N(401))->slots & lane->slots);
}

static void digits_have_one_form(void **state)
{
    (void)state;
    const tx_expr *p = VAR(0, N(1000));
    assert_same(DIV(DIV(p, N(3)), N(5)), DIV(p, N(15)));
    assert_same(MOD(MOD(p, N(15)), N(3)), MOD(p, N(3)));
    assert_string_equal(show(DIV(MOD(p, N(15)), N(3))), "i0 // 3 % 5");
    assert_same(tx_mad(pool, MOD(DIV(p, N(3)), N(5)), 21, MUL(MOD(p, N(3)), N(7))), MUL(MOD(p, N(15)), N(7)));
    assert_same(OP(DIV, p, N(7)), DIV(p, N(7)));
    assert_int_equal(OP(REM, SUB(p, N(1)), N(7))->op, TX_OP_REM);
    assert_same(tx_blocks(pool, tx_blocks(pool, s0, 2), 2), tx_blocks(pool, s0, 4));
}

/* Every shape of up to four of these extents. */
static void reshapes_cancel(void **state)
{
    (void)state;
    const tx_expr *extents[] = { N(1),          N(4),         N(6), s0, s1, tx_blocks(pool, s0, 2),
                                 ADD(s1, N(1)), MUL(s0, N(4)) };
    for (uint32_t code = 0; code < 8 * 8 * 8 * 8; code++) {
        tx_dims shape = {
            4, { extents[code & 7], extents[code >> 3 & 7], extents[code >> 6 & 7], extents[code >> 9] }
        };
        const tx_expr *count = tx_dims_product(pool, &shape), *p = VAR(0, count);
        tx_dims index = tx_unflatten(pool, p, &shape), vars = tx_dims_vars(pool, &shape, 0);
        assert_same(tx_flatten(pool, &index, &shape), p);
        index = tx_unflatten(pool, tx_flatten(pool, &vars, &shape), &shape);
        for (uint32_t axis = 0; axis < 4; axis++)
            assert_same(index.at[axis], vars.at[axis]);

        /* Through a shape that merges the middle axes, and back. */
        tx_dims merged = { 3, { shape.at[0], MUL(shape.at[1], shape.at[2]), shape.at[3] } };
        index = tx_unflatten(pool, tx_flatten(pool, &vars, &shape), &merged);
        assert_same(index.at[1], ADD(MUL(vars.at[1], shape.at[2]), vars.at[2]));
        vars = tx_dims_vars(pool, &merged, 0);
        index = tx_unflatten(pool, tx_flatten(pool, &vars, &merged), &shape);
        assert_same(index.at[0], vars.at[0]);
        assert_same(tx_flatten(pool, &index, &shape), tx_flatten(pool, &vars, &merged));
    }
    assert_null(tx_guard(pool, 0));
}

static void vectorised_reshapes_cancel(void **state)
{
    (void)state;
    const int64_t extents[] = { 2, 3, 4, 7, 8, 12, 49, 64 };
    for (uint32_t code = 0; code < 8 * 8 * 8 * 8; code++) {
        tx_dims shape = { 4,
                          { N(extents[code & 7]), N(extents[code >> 3 & 7]), N(extents[code >> 6 & 7]),
                            N(extents[code >> 9]) } };
        const tx_expr *groups = tx_blocks(pool, tx_dims_product(pool, &shape), 32);
        const tx_expr *p = tx_mad(pool, tx_mad(pool, VAR(0, groups), 8, VAR(1, N(8))), 4, VAR(2, N(4)));
        tx_dims index = tx_unflatten(pool, p, &shape);
        assert_same(tx_flatten(pool, &index, &shape), p);
    }
}

static void orders_are_decided_symbolically(void **state)
{
    (void)state;
    const tx_expr *i = VAR(0, s0), *j = VAR(1, s1), *yes = tx_bool(pool, true), *p = VAR(2, MUL(s0, s1));
    assert_same(tx_within(pool, ADD(MUL(i, s1), j), MUL(s0, s1)), yes);
    assert_same(tx_within(pool, SUB(SUB(s0, N(1)), i), s0), yes);
    assert_same(LESS(DIV(p, s1), s0), yes);
    assert_same(LESS(MOD(p, s1), s1), yes);
    assert_same(LESS(MUL(VAR(3, tx_blocks(pool, s0, 4)), N(4)), s0), yes);
    assert_same(LESS(VAR(3, OP(MIN, s0, N(512))), s0), yes);
    assert_same(OP(MIN, s0, MUL(s0, s1)), s0);
    assert_same(OP(MAX, i, s0), s0);
    assert_same(tx_equal(pool, s0, N(-1)), tx_bool(pool, false));
    assert_int_equal(LESS(i, s1)->op, TX_OP_LESS);
}

static void logic_folds(void **state)
{
    (void)state;
    const tx_expr *i = VAR(0, N(10)), *a = LESS(i, N(5)), *b = LESS(VAR(1, N(10)), N(3));
    tx_dims index = { 1, { i } };
    const tx_expr *load = tx_access(pool, TX_OP_LOAD, TX_FLOAT32, 1, 3, AND(a, b), &index);
    assert_same(AND(a, AND(a, b)), AND(a, b));
    assert_same(AND(a, LESS(i, N(7))), a);
    assert_same(tx_unary(pool, TX_OP_NOT, a), LESS(N(4), i));
    assert_same(tx_select(pool, a, load, F(0)), load);
    assert_int_equal(tx_select(pool, a, load, F(-0.0))->op, TX_OP_SELECT);
    assert_int_equal(tx_select(pool, LESS(i, N(2)), load, F(0))->op, TX_OP_SELECT);
    assert_string_equal(show(load), "t3[i0 if i0 < 5 & i1 < 3]");
}

static void floats_change_only_where_exact(void **state)
{
    (void)state;
    const tx_expr *x = tx_register(pool, 0, TX_FLOAT32), *y = tx_register(pool, 1, TX_FLOAT32);
    assert_same(MUL(F(1), OP(DIV, x, F(1))), x);
    assert_same(OP(POW, x, F(3)), MUL(MUL(x, x), x));
    assert_string_equal(show(ADD(F(0), MUL(y, x))), "r1 * r0 + 0");
    assert_string_equal(show(MUL(F(0), SUB(x, x))), "(r0 - r0) * 0");
    assert_true(isnan(OP(MAX, F(1), F(NAN))->value.f));
    assert_true(ADD(F(16777216), F(1))->value.f == 16777216);
    assert_true(tx_cast(pool, TX_FLOAT16, F(2049))->value.f == 2048);
    assert_int_equal(tx_cast(pool, TX_INT8, F(-300.5))->value.i, -128);
    assert_int_equal(tx_cast(pool, TX_INT64, F(INFINITY))->value.i, INT64_MAX);
    assert_same(tx_cast(pool, TX_INT64, tx_cast(pool, TX_FLOAT32, VAR(0, N(100)))), VAR(0, N(100)));
    assert_ptr_not_equal(tx_cast(pool, TX_INT64, tx_cast(pool, TX_FLOAT32, s0)), s0);
}

static void reads_have_the_range_of_their_type(void **state)
{
    (void)state;
    tx_dims address = { 1, { VAR(0, N(10)) } };
    const tx_expr *read = tx_access(pool, TX_OP_READ, TX_UINT8, 4, 0, tx_bool(pool, true), &address);
    const tx_expr *lane = OP(LANE, read, N(2));
    assert_int_equal(lane->type, TX_UINT8);
    assert_int_equal(lane->lanes, 1);
    assert_int_equal(tx_cast(pool, TX_INT64, lane)->hi, 255);
}

static void count_node(void *context, const tx_expr *e)
{
    (void)e;
    ++*(int *)context;
}

static const tx_expr *next_variable(void *context, const tx_expr *e)
{
    tx_visit(pool, e, count_node, context);
    return e->op == TX_OP_VAR ? tx_mad(pool, VAR((uint32_t)e->value.i + 1, N(2)), 4, VAR(9, N(4))) : e;
}

static void rewriting_visits_each_node_once(void **state)
{
    (void)state;
    const tx_expr *i = VAR(0, N(8)), *j = VAR(1, N(8)), *swapped[] = { j, i },
                  *e = tx_cast(pool, TX_FLOAT32, i);
    assert_same(tx_substitute(pool, tx_mad(pool, i, 8, j), swapped, 2), tx_mad(pool, j, 8, i));
    assert_same(tx_replace(pool, ADD(i, j), j, ADD(j, N(1))), ADD(ADD(i, j), N(1)));
    int nodes = 0;
    assert_same(tx_rewrite(pool, DIV(i, N(4)), next_variable, &nodes), VAR(1, N(2)));
    for (int level = 0; level < 500; level++)
        e = MUL(e, e);
    nodes = 0;
    tx_visit(pool, tx_substitute(pool, e, swapped, 2), count_node, &nodes);
    assert_int_equal(nodes, 502);
}

static void guards_record_what_was_supposed(void **state)
{
    (void)state;
    assert_true(tx_holds(pool, LESS(N(0), s0)));
    assert_null(tx_guard(pool, 0));
    assert_false(tx_holds(pool, LESS(s1, s0)));
    assert_false(tx_holds(pool, LESS(s1, s0)));
    assert_null(tx_guard(pool, 1));
    assert_int_equal(tx_fix(pool, MOD(s1, N(8))).i, 0);
    assert_true(tx_guards_hold(pool, (int64_t[]){ 16, 16 }));
    assert_false(tx_guards_hold(pool, (int64_t[]){ 17, 16 }));
    assert_false(tx_guards_hold(pool, (int64_t[]){ 1, 15 }));
    assert_false(tx_guards_hold(pool, (int64_t[]){ 0, 16 }));

    /* An extent that is not positive for every size. */
    tx_dims shape = { 2, { s1, SUB(s0, N(2)) } }, vars = tx_dims_vars(pool, &shape, 0);
    assert_same(tx_unflatten(pool, tx_flatten(pool, &vars, &shape), &shape).at[1], vars.at[1]);
    assert_true(tx_guards_hold(pool, (int64_t[]){ 3, 16 }));
    assert_false(tx_guards_hold(pool, (int64_t[]){ 2, 16 }));
}

static void failures_are_remembered(void **state)
{
    tx_error err;
    assert_non_null(ADD(s0, F(1)));
    assert_int_equal(tx_pool_status(pool, &err), TX_MALFORMED);
    assert_string_equal(err.text, "add does not take int64 and float32");

    set_up(state);
    const tx_expr *e = tx_register(pool, 0, TX_FLOAT32);
    for (int level = 0; level < 100000; level++)
        e = tx_unary(pool, TX_OP_SIN, e);
    assert_int_equal(tx_pool_status(pool, &err), TX_UNSUPPORTED);
    assert_non_null(strstr(err.text, "deep"));

    set_up(state);
    for (int i = 0; i < TX_MAX_SYMBOLS; i++)
        assert_non_null(tx_symbol(pool, 1, 0, 9));
    assert_int_equal(tx_pool_status(pool, NULL), TX_UNSUPPORTED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(sums_are_canonical),
        TEST(form_ignores_the_order_of_creation),
        TEST(expansion_is_capped),
        TEST(lanes_stay_out_of_divisions),
        TEST(digits_have_one_form),
        TEST(reshapes_cancel),
        TEST(vectorised_reshapes_cancel),
        TEST(orders_are_decided_symbolically),
        TEST(logic_folds),
        TEST(floats_change_only_where_exact),
        TEST(reads_have_the_range_of_their_type),
        TEST(rewriting_visits_each_node_once),
        TEST(guards_record_what_was_supposed),
        TEST(failures_are_remembered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
