/* The range, divisibility and reach of an integer expression, from those of its operands. */
#include "ir/expr/internal.h"

#include <math.h>

/* A tame expression is taken to stay within this at every size, as no tensor could be large enough to break
 * it. */
#define TAME_LIMIT ((int64_t)1 << 60)

typedef struct {
    int64_t lo, hi;
    bool overflows; /* the ends are saturated */
} range;

static const range unknown = { INT64_MIN, INT64_MAX, true };

static range between(int64_t lo, int64_t hi)
{
    return (range){ lo, hi, false };
}

static range of(const tx_expr *e)
{
    return between(e->lo, e->hi);
}

static range of_type(tx_dtype type)
{
    if (type == TX_UINT64 || tx_dtype_is_float(type))
        return between(INT64_MIN, INT64_MAX);
    return between(tx_scalar_lowest(type).i, tx_scalar_highest(type).i);
}

static range join(range a, range b)
{
    return (range){ tx_min(a.lo, b.lo), tx_max(a.hi, b.hi), a.overflows || b.overflows };
}

static range corner(tx_op op, int64_t a, int64_t b)
{
    int64_t value;
    bool overflows, negative = a < 0;
    if (op == TX_OP_ADD) {
        overflows = __builtin_add_overflow(a, b, &value);
    } else if (op == TX_OP_SUB) {
        overflows = __builtin_sub_overflow(a, b, &value);
    } else if (op == TX_OP_MUL) {
        overflows = __builtin_mul_overflow(a, b, &value);
        negative = (a < 0) != (b < 0);
    } else {
        overflows = false;
        value = op == TX_OP_DIV ? a / b : tx_floor_quotient(a, b);
    }
    if (overflows)
        value = negative ? INT64_MIN : INT64_MAX;
    return (range){ value, value, overflows };
}

/* For operations whose extremes lie at the ends of their operands' ranges. */
static range corners(tx_op op, range a, range b)
{
    return join(join(corner(op, a.lo, b.lo), corner(op, a.lo, b.hi)),
                join(corner(op, a.hi, b.lo), corner(op, a.hi, b.hi)));
}

static range of_quotient(tx_op op, range a, range b)
{
    if (b.lo < 0 || b.hi == 0)
        return unknown;
    range result = corners(op, a, between(tx_max(b.lo, 1), b.hi));
    return b.lo == 0 ? join(result, between(0, 0)) : result;
}

static range of_remainder(tx_op op, range a, range b)
{
    if (b.lo < 0)
        return unknown;
    int64_t most = tx_max(b.hi - 1, 0);
    if (a.lo >= 0)
        return between(0, tx_min(a.hi, most));
    return between(op == TX_OP_REM ? -most : 0, most);
}

static range of_bits(tx_op op, range a, range b)
{
    if (op == TX_OP_AND && (a.lo >= 0 || b.lo >= 0))
        return between(0, tx_min(a.lo >= 0 ? a.hi : INT64_MAX, b.lo >= 0 ? b.hi : INT64_MAX));
    if (a.lo < 0 || b.lo < 0)
        return unknown;
    if (op == TX_OP_SHIFT_RIGHT)
        return b.lo == b.hi && b.lo < 32 ? between(a.lo >> b.lo, a.hi >> b.lo) : between(0, a.hi);
    int64_t top = tx_floor_pow2(tx_max(a.hi, b.hi));
    return between(0, top - 1 + top);
}

static range of_arithmetic(const tx_expr *e)
{
    const tx_expr *first = e->args[0], *last = e->args[e->count - 1];
    range a = of(first), b = of(last);
    if (!tx_is_ordered(first) || !tx_is_ordered(last))
        return unknown;
    switch (e->op) {
    case TX_OP_ADD:
    case TX_OP_SUB:
    case TX_OP_MUL:
        return corners(e->op, a, b);
    case TX_OP_NEG:
        return corners(TX_OP_SUB, between(0, 0), a);
    case TX_OP_ABS:
        return a.lo == INT64_MIN ? unknown : between(0, tx_max(-a.lo, a.hi));
    case TX_OP_DIV:
    case TX_OP_FLOOR_DIV:
        return of_quotient(e->op, a, b);
    case TX_OP_REM:
    case TX_OP_MOD:
        return of_remainder(e->op, a, b);
    case TX_OP_MIN:
        return between(tx_min(a.lo, b.lo), tx_min(a.hi, b.hi));
    case TX_OP_MAX:
        return between(tx_max(a.lo, b.lo), tx_max(a.hi, b.hi));
    case TX_OP_AND:
    case TX_OP_OR:
    case TX_OP_XOR:
    case TX_OP_SHIFT_RIGHT:
        return of_bits(e->op, a, b);
    default:
        return unknown;
    }
}

static range range_of(const tx_pool *pool, const tx_expr *e)
{
    switch (e->op) {
    case TX_OP_CONST:
        return between(e->value.i, e->value.i);
    case TX_OP_SYMBOL:
        return between(pool->symbols[e->value.i].lo, pool->symbols[e->value.i].hi);
    case TX_OP_VAR:
        return between(0, tx_max(e->extent->hi, 1) - 1);
    case TX_OP_CAST:
        return tx_dtype_is_float(e->args[0]->type) ? unknown : of(e->args[0]);
    case TX_OP_SELECT:
        return join(of(e->args[1]), of(e->args[2]));
    default:
        return e->op >= TX_OP_ADD ? of_arithmetic(e) : unknown;
    }
}

static double reach(const tx_expr *e)
{
    return tx_entry_of(e)->reach;
}

static double hinted_magnitude(const tx_entry *entry)
{
    return fmax(fabs((double)entry->hint.i), 1);
}

/* Infinite where only the range can tell. */
static double reach_of(const tx_entry *entry)
{
    const tx_expr *e = &entry->expr, *const *args = e->args;
    switch (e->op) {
    case TX_OP_SYMBOL:
        return hinted_magnitude(entry);
    case TX_OP_VAR:
        return reach(e->extent);
    case TX_OP_CAST: /* such as a size times a scale */
        return tx_is_size(e) && tx_dtype_is_float(args[0]->type) ? hinted_magnitude(entry) : INFINITY;
    case TX_OP_ADD:
        return reach(args[0]) + reach(args[1]);
    case TX_OP_MUL:
        return reach(args[0]) * reach(args[1]);
    case TX_OP_DIV:
    case TX_OP_FLOOR_DIV:
        if (!tx_is_tame(args[0]))
            return INFINITY;
        return tx_is_size(args[1]) ? ceil(reach(args[0]) / hinted_magnitude(tx_entry_of(args[1])))
                                   : reach(args[0]);
    case TX_OP_REM:
    case TX_OP_MOD:
        return reach(args[1]);
    case TX_OP_MIN:
        return e->lo >= 0 ? fmin(reach(args[0]), reach(args[1])) : fmax(reach(args[0]), reach(args[1]));
    case TX_OP_MAX:
    case TX_OP_SELECT:
        return fmax(reach(args[e->count - 2]), reach(args[e->count - 1]));
    default:
        return INFINITY;
    }
}

/* Supposing that nothing wraps. */
static int64_t multiple_of(const tx_expr *e)
{
    int64_t product;
    switch (e->op) {
    case TX_OP_CONST:
        return tx_gcd(e->value.i, 0);
    case TX_OP_CAST:
    case TX_OP_NEG:
    case TX_OP_ABS:
        return e->args[0]->multiple;
    case TX_OP_MUL:
        return __builtin_mul_overflow(e->args[0]->multiple, e->args[1]->multiple, &product) ? 1 : product;
    case TX_OP_ADD:
    case TX_OP_SUB:
    case TX_OP_REM:
    case TX_OP_MOD:
    case TX_OP_MIN:
    case TX_OP_MAX:
    case TX_OP_SELECT:
        return tx_gcd(e->args[e->count - 2]->multiple, e->args[e->count - 1]->multiple);
    default:
        return 1;
    }
}

void tx_measure(const tx_pool *pool, tx_entry *entry)
{
    tx_expr *e = &entry->expr;
    range limits = of_type(e->type), found = tx_dtype_is_float(e->type) ? unknown : range_of(pool, e);
    e->lo = found.lo;
    entry->reach = e->type == TX_INT64 ? reach_of(entry) : INFINITY;
    if (tx_is_tame(e))
        found = between(tx_min(tx_max(found.lo, -TAME_LIMIT), TAME_LIMIT - 1),
                        tx_max(tx_min(found.hi, TAME_LIMIT), 1 - TAME_LIMIT));
    bool wraps = found.overflows || found.lo < limits.lo || found.hi > limits.hi;
    e->lo = wraps ? limits.lo : found.lo;
    e->hi = wraps ? limits.hi : found.hi;
    e->multiple = tx_dtype_is_float(e->type) ? 1 : multiple_of(e);
    if (wraps) /* wrapping keeps only powers of two */
        e->multiple = e->type == TX_BOOL ? 1 : tx_max(e->multiple & -e->multiple, 1);
    if (e->type != TX_INT64 || (e->op != TX_OP_ADD && e->op != TX_OP_MUL))
        entry->reach = fmin(entry->reach, fmax(fmax(-(double)e->lo, (double)e->hi), 1));
}
