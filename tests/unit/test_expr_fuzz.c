/* The simplifier against a plain evaluator. Random programs run twice: on numbers, written out here with no
 * help from the library, and on expressions, whose simplified form must give the same numbers. */
#include "ir/expr/expr.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#ifndef ROUNDS
#define ROUNDS 2000
#endif

enum { POINTS = 24, SYMBOLS = 2, VARIABLES = 4, REGISTERS = 2, MAX_ITEMS = 400, STEPS = 24 };

typedef struct {
    int64_t symbols[SYMBOLS], variables[VARIABLES], registers[REGISTERS];
} point;

/* An expression, and what it should be at each point. */
typedef struct {
    const tx_expr *expr;
    int64_t at[POINTS];
} item;

typedef struct {
    uint64_t seed, state;
    tx_pool *pool;
    point points[POINTS];
    item items[MAX_ITEMS];
    const item *sizes[SYMBOLS], *extents[VARIABLES], *variables[VARIABLES];
    int count;
    bool symbolic;
} program;

static int64_t below(program *p, int64_t limit)
{
    p->state = p->state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(p->state >> 33) % limit;
}

/* ---- The plain evaluator ---- */

static int64_t wrap(tx_dtype type, uint64_t value)
{
    switch (type) {
    case TX_BOOL:
        return value != 0;
    case TX_UINT8:
        return (uint8_t)value;
    case TX_INT16:
        return (int16_t)value;
    case TX_INT32:
        return (int32_t)value;
    case TX_UINT32:
        return (uint32_t)value;
    default:
        return (int64_t)value;
    }
}

static uint64_t quotient(tx_dtype type, bool floors, int64_t a, int64_t b)
{
    if (type == TX_UINT64)
        return (uint64_t)a / (uint64_t)b;
    if (b == -1)
        return 0 - (uint64_t)a;
    return (uint64_t)(a / b - (floors && a % b != 0 && (a < 0) != (b < 0)));
}

static uint64_t plain(tx_op op, tx_dtype type, int64_t a, int64_t b)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b, shift = y % (tx_dtype_size(type) == 8 ? 64 : 32);
    bool less = type == TX_UINT64 ? x < y : a < b;
    switch (op) {
    case TX_OP_ADD:
        return x + y;
    case TX_OP_SUB:
        return x - y;
    case TX_OP_MUL:
        return x * y;
    case TX_OP_DIV:
    case TX_OP_FLOOR_DIV:
        return b ? quotient(type, op == TX_OP_FLOOR_DIV, a, b) : 0;
    case TX_OP_REM:
    case TX_OP_MOD:
        return b ? x - y * quotient(type, op == TX_OP_MOD, a, b) : 0;
    case TX_OP_MIN:
        return less ? x : y;
    case TX_OP_MAX:
        return less ? y : x;
    case TX_OP_AND:
        return x & y;
    case TX_OP_OR:
        return x | y;
    case TX_OP_XOR:
        return x ^ y;
    case TX_OP_SHIFT_LEFT:
        return x << shift;
    case TX_OP_SHIFT_RIGHT:
        return type == TX_UINT64 ? x >> shift : (uint64_t)(a >> shift);
    case TX_OP_EQUAL:
        return a == b;
    case TX_OP_LESS:
        return less;
    case TX_OP_LESS_EQUAL:
        return less || a == b;
    case TX_OP_NOT:
        return type == TX_BOOL ? x ^ 1 : ~x;
    case TX_OP_NEG:
        return 0 - x;
    default:
        assert_int_equal(op, TX_OP_ABS);
        return a < 0 && type != TX_UINT64 ? 0 - x : x;
    }
}

/* Operands come first, so `values` is filled in one pass. */
typedef struct {
    const point *at;
    int64_t *values;
} evaluation;

static void evaluate_node(void *context, const tx_expr *e)
{
    const evaluation *v = context;
    int64_t args[3] = { 0 }, value = e->value.i;
    for (uint32_t i = 0; i < e->count && i < 3; i++)
        args[i] = v->values[e->args[i]->id];
    if (e->op == TX_OP_SYMBOL)
        value = v->at->symbols[value];
    else if (e->op == TX_OP_VAR)
        value = v->at->variables[value];
    else if (e->op == TX_OP_REGISTER)
        value = v->at->registers[value];
    else if (e->op == TX_OP_CAST)
        value = args[0];
    else if (e->op == TX_OP_SELECT)
        value = args[0] ? args[1] : args[2];
    else if (e->op != TX_OP_CONST)
        value = (int64_t)plain(e->op, e->args[0]->type, args[0], args[1]);
    v->values[e->id] = wrap(e->type, (uint64_t)value);
}

static const item *check(program *p, const item *it)
{
    const tx_expr *e = it->expr;
    int64_t *values = test_malloc(tx_pool_size(p->pool) * sizeof *values);
    for (int i = 0; i < POINTS; i++) {
        if (p->symbolic && !tx_guards_hold(p->pool, p->points[i].symbols))
            continue;
        evaluation v = { &p->points[i], values };
        tx_visit(p->pool, e, evaluate_node, &v);
        int64_t want = it->at[i], got = values[e->id];
        bool evaluates = !tx_is_size(e) || tx_evaluate(e, p->points[i].symbols).i == want;
        if (got == want && want >= e->lo && want <= e->hi && (want == 0 || want % e->multiple == 0) &&
            evaluates)
            continue;
        tx_text text = { 0 };
        tx_expr_print(&text, e);
        fail_msg("seed %" PRIu64 ": %s is %" PRId64 ", not %" PRId64 "; range [%" PRId64 ", %" PRId64
                 "], multiple %" PRId64,
                 p->seed, tx_text_string(&text), got, want, e->lo, e->hi, e->multiple);
    }
    test_free(values);
    return it;
}

/* ---- Programs ---- */

static item *add_item(program *p, const tx_expr *e)
{
    assert_true(p->count < MAX_ITEMS);
    p->items[p->count].expr = e;
    return &p->items[p->count++];
}

static const item *number(program *p, int64_t value)
{
    item *it = add_item(p, tx_int(p->pool, value));
    for (int i = 0; i < POINTS; i++)
        it->at[i] = value;
    return it;
}

static const item *cast(program *p, tx_dtype type, const item *a)
{
    if (a->expr->type == type)
        return a;
    item *it = add_item(p, tx_cast(p->pool, type, a->expr));
    for (int i = 0; i < POINTS; i++)
        it->at[i] = wrap(type, (uint64_t)a->at[i]);
    return check(p, it);
}

/* `b` is NULL for one operand. */
static const item *apply(program *p, tx_op op, const item *a, const item *b)
{
    tx_dtype type = a->expr->type;
    b = b ? cast(p, type, b) : NULL;
    item *it = add_item(p, b ? tx_binary(p->pool, op, a->expr, b->expr) : tx_unary(p->pool, op, a->expr));
    for (int i = 0; i < POINTS; i++)
        it->at[i] = wrap(it->expr->type, plain(op, type, a->at[i], b ? b->at[i] : 0));
    return check(p, it);
}

static const item *choose(program *p, const item *condition, const item *a, const item *b)
{
    b = cast(p, a->expr->type, b);
    item *it = add_item(p, tx_select(p->pool, condition->expr, a->expr, b->expr));
    for (int i = 0; i < POINTS; i++)
        it->at[i] = condition->at[i] ? a->at[i] : b->at[i];
    return check(p, it);
}

static const item *any(program *p, tx_dtype type)
{
    for (int tries = 0;; tries++) {
        int64_t back = below(p, below(p, 2) && p->count > 8 ? 8 : p->count);
        const item *it = &p->items[p->count - 1 - back];
        if (type == TX_UNDEFINED || it->expr->type == type)
            return it;
        if (tries == 20)
            return cast(p, type, it);
    }
}

/* Always at least 1. */
static const item *size(program *p)
{
    static const int64_t constants[] = { 1, 2, 2, 3, 4, 4, 5, 6, 8, 12, 16, 24 };
    if (!p->symbolic || below(p, 2))
        return number(p, constants[below(p, TX_COUNT(constants))]);
    const item *s = p->sizes[below(p, SYMBOLS)];
    switch (below(p, 7)) {
    case 0:
        return apply(p, TX_OP_MUL, s, number(p, 2 + below(p, 3)));
    case 1:
        return apply(p, TX_OP_ADD, s, number(p, 1));
    case 2:
        return apply(p, TX_OP_FLOOR_DIV, apply(p, TX_OP_ADD, s, number(p, 1)), number(p, 2));
    case 3:
        return apply(p, TX_OP_MUL, s, p->sizes[below(p, SYMBOLS)]);
    default:
        return s;
    }
}

static void start(program *p)
{
    for (int s = 0; p->symbolic && s < SYMBOLS; s++) {
        item *it = add_item(p, tx_symbol(p->pool, 7 + s, 1, below(p, 2) ? 12 : INT32_MAX));
        for (int i = 0; i < POINTS; i++)
            it->at[i] = p->points[i].symbols[s] = 1 + below(p, 12);
        p->sizes[s] = it;
    }
    for (int v = 0; v < VARIABLES; v++) {
        const item *extent = p->extents[v] = size(p);
        item *it = add_item(p, tx_var(p->pool, (uint32_t)v, extent->expr));
        for (int i = 0; i < POINTS; i++)
            it->at[i] = p->points[i].variables[v] =
                below(p, 2) ? below(p, extent->at[i]) : below(p, 2) * (extent->at[i] - 1);
        p->variables[v] = it;
    }
}

static const item *flatten_step(program *p, const item *high, const item *extent, const item *low)
{
    return apply(p, TX_OP_ADD, apply(p, TX_OP_MUL, high, extent), low);
}

/* Takes a number apart and puts it together again, perhaps with a slip. */
static void digits_step(program *p)
{
    const item *x = any(p, TX_INT64), *n = size(p), *high = apply(p, TX_OP_FLOOR_DIV, x, n);
    if (below(p, 2))
        high = apply(p, TX_OP_MOD, high, size(p));
    flatten_step(p, high, below(p, 4) ? n : size(p),
                 apply(p, TX_OP_MOD, below(p, 4) ? x : any(p, TX_INT64), n));
}

static void index_step(program *p)
{
    static const tx_op divisions[] = { TX_OP_FLOOR_DIV, TX_OP_MOD, TX_OP_FLOOR_DIV,
                                       TX_OP_MOD,       TX_OP_DIV, TX_OP_REM };
    static const tx_op orders[] = { TX_OP_LESS, TX_OP_LESS_EQUAL, TX_OP_EQUAL, TX_OP_MIN, TX_OP_MAX };
    const item *a = any(p, TX_INT64);
    int64_t v = below(p, VARIABLES);
    switch (below(p, 10)) {
    case 0:
    case 1:
        flatten_step(p, below(p, 2) ? a : p->variables[below(p, VARIABLES)], p->extents[v], p->variables[v]);
        break;
    case 2:
        apply(p, below(p, 2) ? TX_OP_ADD : TX_OP_SUB, a,
              below(p, 2) ? number(p, below(p, 9)) : any(p, TX_INT64));
        break;
    case 3:
        apply(p, divisions[below(p, 6)], a, size(p));
        break;
    case 4:
        apply(p, divisions[below(p, 6)], a, apply(p, TX_OP_MUL, p->extents[v], size(p)));
        break;
    case 5:
        apply(p, divisions[below(p, 6)], a, below(p, 2) ? p->extents[v] : any(p, TX_INT64));
        break;
    case 6:
        digits_step(p);
        break;
    case 7:
        apply(p, orders[below(p, 5)], a,
              below(p, 2) ? apply(p, TX_OP_MUL, p->extents[v], size(p)) : any(p, TX_INT64));
        break;
    case 8:
        apply(p, below(p, 2) ? TX_OP_AND : TX_OP_OR, any(p, TX_BOOL), any(p, TX_BOOL));
        break;
    default:
        choose(p, below(p, 2) ? any(p, TX_BOOL) : apply(p, TX_OP_NOT, any(p, TX_BOOL), NULL), a,
               any(p, TX_INT64));
    }
}

static int64_t extreme(program *p)
{
    uint64_t power = (uint64_t)1 << (below(p, 2) ? 63 - below(p, 3) : below(p, 64));
    return below(p, 3) ? (int64_t)((below(p, 2) ? power : 0 - power) + (uint64_t)below(p, 3) - 1)
                       : below(p, 9) - 2;
}

static void data_step(program *p)
{
    static const tx_dtype types[] = { TX_INT64,  TX_INT64, TX_INT64, TX_UINT64, TX_INT32,
                                      TX_UINT32, TX_INT16, TX_UINT8, TX_BOOL };
    const item *a = any(p, TX_UNDEFINED);
    tx_op op = (tx_op)(TX_OP_ADD + below(p, TX_OP_ABS - TX_OP_ADD + 1));
    bool logical = (op >= TX_OP_AND && op <= TX_OP_NOT) || op == TX_OP_EQUAL;
    if (op == TX_OP_POW || below(p, 6) == 0 || (a->expr->type == TX_BOOL && !logical))
        cast(p, types[below(p, TX_COUNT(types))], a);
    else if (op == TX_OP_NOT || op >= TX_OP_NEG)
        apply(p, op, a, NULL);
    else if (below(p, 8) == 0)
        choose(p, any(p, TX_BOOL), a, any(p, TX_UNDEFINED));
    else
        apply(p, op, a, below(p, 2) ? number(p, extreme(p)) : any(p, TX_UNDEFINED));
}

static void add_registers(program *p)
{
    for (uint32_t r = 0; r < REGISTERS; r++) {
        item *it = add_item(p, tx_register(p->pool, r, r ? TX_INT32 : TX_INT64));
        for (int i = 0; i < POINTS; i++)
            it->at[i] = p->points[i].registers[r] = wrap(it->expr->type, (uint64_t)extreme(p));
    }
}

static void fuzz(bool symbolic, bool data)
{
    program *p = test_malloc(sizeof *p);
    for (uint64_t seed = 1; seed <= ROUNDS; seed++) {
        tx_arena arena = { 0 };
        p->seed = seed;
        p->state = seed * 0x9e3779b97f4a7c15U;
        p->pool = tx_pool_create(&arena);
        p->symbolic = symbolic;
        p->count = 0;
        start(p);
        if (data)
            add_registers(p);
        for (int step = 0; step < STEPS; step++)
            (data && below(p, 4) ? data_step : index_step)(p);
        assert_int_equal(tx_pool_status(p->pool, NULL), TX_OK);
        tx_arena_release(&arena);
    }
    test_free(p);
}

static void indices_of_constant_shapes(void **state)
{
    (void)state;
    fuzz(false, false);
}

static void indices_of_symbolic_shapes(void **state)
{
    (void)state;
    fuzz(true, false);
}

static void integers_that_wrap(void **state)
{
    (void)state;
    fuzz(false, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(indices_of_constant_shapes),
        cmocka_unit_test(indices_of_symbolic_shapes),
        cmocka_unit_test(integers_that_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
