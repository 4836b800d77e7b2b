/* The constructors of operations: type checks, constant folding and the simple identities. Rules give NULL
 * where they do not apply. */
#include "ir/expr/internal.h"

#include <math.h>

static int operand_count(tx_op op)
{
#define TX_AS_OPERANDS(id, name, operands) operands,
    static const int counts[] = { TX_OPS(TX_AS_OPERANDS) };
    return op >= TX_OP_ADD && op < TX_OP_COUNT ? counts[op] : -1;
}

static bool is_comparison(tx_op op)
{
    return op >= TX_OP_EQUAL && op <= TX_OP_LESS_EQUAL;
}

static bool is_commutative(tx_op op)
{
    return op == TX_OP_ADD || op == TX_OP_MUL || op == TX_OP_MIN || op == TX_OP_MAX || op == TX_OP_EQUAL ||
           (op >= TX_OP_AND && op <= TX_OP_XOR);
}

static bool accepts(tx_op op, tx_dtype type)
{
    if (op == TX_OP_ROUND_HALF || op == TX_OP_ROUND_BFLOAT)
        return type == TX_FLOAT32;
    if (op == TX_OP_FROM_BITS)
        return type == TX_UINT32 || type == TX_UINT64;
    if (op == TX_OP_FLOOR_DIV || op == TX_OP_MOD || (op >= TX_OP_AND && op <= TX_OP_SHIFT_RIGHT))
        return !tx_dtype_is_float(type);
    return op < TX_OP_IS_NAN || tx_dtype_is_float(type);
}

/* ---- One operand ---- */

static tx_dtype unary_type(tx_op op, tx_dtype operand)
{
    if (op == TX_OP_TO_BITS)
        return operand == TX_FLOAT32 ? TX_UINT32 : TX_UINT64;
    if (op == TX_OP_FROM_BITS)
        return operand == TX_UINT32 ? TX_FLOAT32 : TX_FLOAT64;
    return op == TX_OP_IS_NAN ? TX_BOOL : operand;
}

const tx_expr *tx_unary(tx_pool *pool, tx_op op, const tx_expr *a)
{
    tx_dtype type = unary_type(op, a->type);
    if (operand_count(op) != 1 || !accepts(op, a->type))
        return tx_pool_fail(pool, type, TX_MALFORMED, "%s does not take %s", tx_op_name(op),
                            tx_dtype_name(a->type));
    if (tx_is_const(a))
        return tx_const(pool, type, tx_scalar_apply(op, a->type, a->value, a->value));
    if (op == TX_OP_NEG && type == TX_INT64)
        return tx_mul(pool, a, tx_int(pool, -1));
    if (op == TX_OP_NOT && type == TX_BOOL)
        return tx_negate(pool, a);
    if (op == a->op && (op == TX_OP_NEG || op == TX_OP_NOT))
        return a->args[0];
    bool rounds =
        (op >= TX_OP_FLOOR && op <= TX_OP_ROUND) || op == TX_OP_ROUND_HALF || op == TX_OP_ROUND_BFLOAT;
    if ((op == a->op && rounds) || (op == TX_OP_ABS && (a->op == op || a->lo >= 0 || type == TX_UINT64)))
        return a;
    return tx_intern(pool, op, type, 1, &a);
}

/* Whether a cast to `type` leaves every value of `e` as it is. */
static bool survives(const tx_expr *e, tx_dtype type)
{
    if (tx_dtype_is_float(e->type))
        return type == TX_FLOAT64 || type == e->type;
    int64_t exact = (int64_t)1 << (type == TX_FLOAT64 ? 53 : 24);
    if (tx_dtype_is_float(type))
        return tx_is_ordered(e) && e->lo >= -exact && e->hi <= exact;
    return tx_is_ordered(e) && e->lo >= tx_scalar_lowest(type).i &&
           (type == TX_UINT64 || e->hi <= tx_scalar_highest(type).i);
}

const tx_expr *tx_cast(tx_pool *pool, tx_dtype type, const tx_expr *a)
{
    if (type == TX_FLOAT16 || type == TX_BFLOAT16)
        return tx_unary(pool, type == TX_FLOAT16 ? TX_OP_ROUND_HALF : TX_OP_ROUND_BFLOAT,
                        tx_cast(pool, TX_FLOAT32, a));
    if (tx_dtype_size(type) == 0)
        return tx_pool_fail(pool, a->type, TX_UNSUPPORTED, "cannot cast to element type %d", (int)type);
    type = tx_dtype_computed(type);
    if (a->type == type)
        return a;
    if (tx_is_const(a))
        return tx_const(pool, type, tx_scalar_convert(type, a->type, a->value));
    if (a->op == TX_OP_CAST && survives(a->args[0], a->type)) {
        const tx_expr *source = a->args[0];
        /* From a float, a cast to an integer saturates; from an integer, it wraps. */
        if (tx_dtype_is_float(source->type) == tx_dtype_is_float(a->type) || survives(source, type))
            return tx_cast(pool, type, source);
    }
    if (type == TX_BOOL && (a->lo > 0 || a->hi < 0))
        return tx_bool(pool, true);
    return tx_intern(pool, TX_OP_CAST, type, 1, &a);
}

/* ---- Two operands. A constant of a commutative operation is the second. ---- */

static const tx_expr *float_identity(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    if (a == b && (op == TX_OP_MIN || op == TX_OP_MAX))
        return a;
    if (!tx_is_const(b))
        return NULL;
    double value = b->value.f;
    switch (op) {
    case TX_OP_ADD: /* adding +0 would change -0 */
        return value == 0 && signbit(value) ? a : NULL;
    case TX_OP_SUB:
        return value == 0 && !signbit(value) ? a : NULL;
    case TX_OP_MUL:
    case TX_OP_DIV:
        return value == 1 ? a : NULL;
    case TX_OP_MIN:
        return value == INFINITY ? a : NULL;
    case TX_OP_MAX:
        return value == -INFINITY ? a : NULL;
    case TX_OP_POW:
        if (value == 2 || value == 3)
            return tx_mul(pool, value == 2 ? a : tx_mul(pool, a, a), a);
        return value == 1 ? a : NULL;
    default:
        return NULL;
    }
}

static const tx_expr *extreme_identity(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    if (tx_at_most(pool, a, 0, b))
        return op == TX_OP_MIN ? a : b;
    if (tx_at_most(pool, b, 0, a))
        return op == TX_OP_MIN ? b : a;
    if (a->op == op && (a->args[0] == b || a->args[1] == b))
        return a;
    if (b->op == op && (b->args[0] == a || b->args[1] == a))
        return b;
    if (a->op == op && tx_is_const(a->args[1]) && tx_is_const(b))
        return tx_binary(pool, op, a->args[0], tx_binary(pool, op, a->args[1], b));
    return !tx_is_const(b) && tx_precedes(b, a) ? tx_intern_pair(pool, op, b, a) : NULL;
}

static const tx_expr *division_identity(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    const tx_expr *zero = tx_pool_zero(pool, a->type);
    bool quotient = op == TX_OP_DIV || op == TX_OP_FLOOR_DIV;
    if (a == zero || b == zero)
        return zero;
    if (tx_is_int(b, 1))
        return quotient ? a : zero;
    if (a->lo >= 0 && a->hi < b->lo)
        return quotient ? zero : a;
    if (!quotient && tx_is_const(b) && b->lo > 0 && tx_is_ordered(a) && a->multiple % b->lo == 0)
        return zero;
    if ((op == TX_OP_DIV || op == TX_OP_REM) && tx_at_most(pool, zero, 0, a) && tx_at_most(pool, zero, 0, b))
        return tx_binary(pool, quotient ? TX_OP_FLOOR_DIV : TX_OP_MOD, a, b);
    return NULL;
}

static const tx_expr *bitwise_identity(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    const tx_expr *zero = tx_pool_zero(pool, a->type);
    if (a == b)
        return op == TX_OP_XOR ? zero : a;
    if (b == zero)
        return op == TX_OP_AND ? zero : a;
    if (b == tx_unary(pool, TX_OP_NOT, zero))
        return op == TX_OP_AND ? a : op == TX_OP_OR ? b : tx_unary(pool, TX_OP_NOT, a);
    return a->type == TX_BOOL && op != TX_OP_XOR ? tx_connect(pool, op, a, b) : NULL;
}

static const tx_expr *integer_identity(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    switch (op) {
    case TX_OP_ADD:
    case TX_OP_SUB:
    case TX_OP_SHIFT_LEFT:
    case TX_OP_SHIFT_RIGHT:
        return tx_is_int(b, 0) ? a : NULL;
    case TX_OP_MUL:
        return tx_is_int(b, 1) ? a : tx_is_int(b, 0) ? b : NULL;
    case TX_OP_POW:
        return tx_is_int(b, 1) ? a : tx_is_int(b, 2) ? tx_mul(pool, a, a) : NULL;
    case TX_OP_MIN:
    case TX_OP_MAX:
        return extreme_identity(pool, op, a, b);
    case TX_OP_DIV:
    case TX_OP_REM:
    case TX_OP_FLOOR_DIV:
    case TX_OP_MOD:
        return division_identity(pool, op, a, b);
    case TX_OP_AND:
    case TX_OP_OR:
    case TX_OP_XOR:
        return bitwise_identity(pool, op, a, b);
    default:
        return NULL;
    }
}

static const tx_expr *polynomial(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    tx_poly sum;
    tx_poly_clear(&sum);
    if (op == TX_OP_MUL) {
        tx_poly_add_product(pool, &sum, a, b, 1);
    } else {
        tx_poly_add(pool, &sum, a, 1);
        tx_poly_add(pool, &sum, b, op == TX_OP_ADD ? 1 : -1);
    }
    return tx_recombine(pool, &sum);
}

static const tx_expr *simplify(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    if (is_comparison(op))
        return tx_compare(pool, op, a, b);
    const tx_expr *result =
        tx_dtype_is_float(a->type) ? float_identity(pool, op, a, b) : integer_identity(pool, op, a, b);
    if (result)
        return result;
    if (a->type == TX_INT64 && op >= TX_OP_ADD && op <= TX_OP_MUL)
        return polynomial(pool, op, a, b);
    if (a->type == TX_INT64 && (op == TX_OP_FLOOR_DIV || op == TX_OP_MOD))
        return tx_divide(pool, op, a, b);
    return tx_intern_pair(pool, op, a, b);
}

/* Layers repeat their index arithmetic, and the rules ask each other the same questions. */
static const tx_expr *simplify_once(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    tx_recent *recent = &pool->recent[(a->hash + 3 * (b->hash >> 16) + op) % TX_RECENT_RESULTS];
    if (recent->a == a && recent->b == b && recent->op == op)
        return recent->result;
    if (pool->nesting++ == 0)
        pool->steps = 0;
    const tx_expr *result = simplify(pool, op, a, b);
    if (tx_rules_may_run(pool) || pool->nesting == 1)
        *recent = (tx_recent){ a, b, result, op };
    pool->nesting--;
    return result;
}

static const tx_expr *lane_of(tx_pool *pool, const tx_expr *read, const tx_expr *lane)
{
    if (lane->type != TX_INT64)
        return tx_pool_fail(pool, read->type, TX_MALFORMED, "a lane is %s, not int64",
                            tx_dtype_name(lane->type));
    return read->lanes == 1 ? read : tx_intern_pair(pool, TX_OP_LANE, read, lane);
}

const tx_expr *tx_binary(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    if (op == TX_OP_LANE)
        return lane_of(pool, a, b);
    tx_dtype type = is_comparison(op) ? TX_BOOL : a->type;
    if (operand_count(op) != 2 || a->type != b->type || !accepts(op, a->type))
        return tx_pool_fail(pool, type, TX_MALFORMED, "%s does not take %s and %s", tx_op_name(op),
                            tx_dtype_name(a->type), tx_dtype_name(b->type));
    if (tx_is_const(a) && tx_is_const(b))
        return tx_const(pool, type, tx_scalar_apply(op, a->type, a->value, b->value));
    if (pool->status != TX_OK)
        return tx_pool_zero(pool, type);
    return tx_is_const(a) && is_commutative(op) ? simplify_once(pool, op, b, a)
                                                : simplify_once(pool, op, a, b);
}
