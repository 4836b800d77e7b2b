/* Interned, typed scalar expressions. They serve as dimensions, as indices and as the arithmetic of kernels.
 *
 * Equal expressions are the same pointer. Constructors simplify, never return NULL, and after a failure
 * return a harmless constant, so callers check the pool once at the end.
 *
 * Dimensions and indices are TX_INT64. Sums and products of that type are kept in one canonical polynomial
 * form, built from binary TX_OP_ADD and TX_OP_MUL, so that (i / n) * n + i % n is i even for a symbolic n.
 * Integers wrap. Float expressions are never reassociated. The 16-bit floats are computed as TX_FLOAT32.
 *
 * Two things are supposed of symbols. Arithmetic that stays under 2^48 for the hinted sizes does not overflow
 * for others. And where an index is divided by a size that might not be positive, a guard says that it is. */
#ifndef TX_IR_EXPR_EXPR_H
#define TX_IR_EXPR_EXPR_H

#include "base/arena.h"
#include "base/text.h"

/* id, name, operands (-1: varies). Operands have the type of the result unless a note says otherwise. */
#define TX_OPS(X)                                                                                            \
    X(CONST, "const", 0)                                                                                     \
    X(SYMBOL, "symbol", 0)     /* a size given at run time; `value.i` is its number */                       \
    X(VAR, "var", 0)           /* an index in [0, extent); `value.i` is its slot */                          \
    X(REGISTER, "register", 0) /* an opaque value of any type; `value.i` is its number */                    \
    X(LOAD, "load", -1)        /* (valid, index...) of tensor `value.i`; 0 and no access unless valid */     \
    X(READ, "read", -1)        /* (valid, address...) of kernel parameter `value.i`, `lanes` wide */         \
    X(LANE, "lane", 2)         /* (a READ, an int64 lane) */                                                 \
    X(CAST, "cast", 1)     /* from any type; to bool is != 0; float to integer truncates and saturates */    \
    X(SELECT, "select", 3) /* (bool, then, else); both sides are evaluated */                                \
    X(ADD, "add", 2)                                                                                         \
    X(SUB, "sub", 2)                                                                                         \
    X(MUL, "mul", 2)                                                                                         \
    X(DIV, "div", 2)             /* integers truncate; by zero gives 0 */                                    \
    X(REM, "rem", 2)             /* has the dividend's sign, as fmod; integers by zero give 0 */             \
    X(FLOOR_DIV, "floor_div", 2) /* integers only; by zero gives 0 */                                        \
    X(MOD, "mod", 2)             /* integers only; has the divisor's sign; by zero gives 0 */                \
    X(MIN, "min", 2)             /* a NaN on either side gives NaN */                                        \
    X(MAX, "max", 2)                                                                                         \
    X(POW, "pow", 2)                                                                                         \
    X(AND, "and", 2) /* bitwise; logical on bool */                                                          \
    X(OR, "or", 2)                                                                                           \
    X(XOR, "xor", 2)                                                                                         \
    X(NOT, "not", 1)                                                                                         \
    X(SHIFT_LEFT, "shift_left", 2) /* the count is taken modulo 64 for 64-bit types, else modulo 32 */       \
    X(SHIFT_RIGHT, "shift_right", 2)                                                                         \
    X(EQUAL, "equal", 2) /* these three give bool */                                                         \
    X(LESS, "less", 2)                                                                                       \
    X(LESS_EQUAL, "less_equal", 2)                                                                           \
    X(NEG, "neg", 1)                                                                                         \
    X(ABS, "abs", 1)                                                                                         \
    X(FROM_BITS, "from_bits", 1) /* uint32 to float32, uint64 to float64 */                                  \
    X(IS_NAN, "isnan", 1)        /* floats only from here on; this one gives bool */                         \
    X(TO_BITS, "to_bits", 1)     /* the inverse of FROM_BITS */                                              \
    X(FLOOR, "floor", 1)                                                                                     \
    X(CEIL, "ceil", 1)                                                                                       \
    X(ROUND, "rint", 1) /* ties to even */                                                                   \
    X(SQRT, "sqrt", 1)                                                                                       \
    X(EXP, "exp", 1)                                                                                         \
    X(EXPM1, "expm1", 1)                                                                                     \
    X(LOG, "log", 1)                                                                                         \
    X(LOG1P, "log1p", 1)                                                                                     \
    X(SIN, "sin", 1)                                                                                         \
    X(COS, "cos", 1)                                                                                         \
    X(TAN, "tan", 1)                                                                                         \
    X(ASIN, "asin", 1)                                                                                       \
    X(ACOS, "acos", 1)                                                                                       \
    X(ATAN, "atan", 1)                                                                                       \
    X(SINH, "sinh", 1)                                                                                       \
    X(COSH, "cosh", 1)                                                                                       \
    X(TANH, "tanh", 1)                                                                                       \
    X(ASINH, "asinh", 1)                                                                                     \
    X(ACOSH, "acosh", 1)                                                                                     \
    X(ATANH, "atanh", 1)                                                                                     \
    X(ERF, "erf", 1)                                                                                         \
    X(SIGMOID, "sigmoid", 1)                                                                                 \
    X(GELU, "gelu", 1)                                                                                       \
    X(GELU_TANH, "gelu_tanh", 1)                                                                             \
    X(ROUND_HALF, "round_half", 1) /* float32 to the nearest float16 */                                      \
    X(ROUND_BFLOAT, "round_bfloat", 1)

#define TX_AS_OP(id, name, operands) TX_OP_##id,
typedef enum { TX_OPS(TX_AS_OP) TX_OP_COUNT } tx_op;
const char *tx_op_name(tx_op op);

enum { TX_MAX_SLOTS = 64, TX_MAX_SYMBOLS = 32, TX_MAX_AXES = 16 };

/* What an expression contains, at any depth. A VAR does not count what its extent contains. */
enum { TX_HAS_SYMBOL = 1, TX_HAS_REGISTER = 2, TX_HAS_LOAD = 4, TX_HAS_READ = 8 };

/* Integers and bools are in `i`, sign- or zero-extended; floats are in `f`, rounded to their type. */
typedef union {
    int64_t i;
    double f;
} tx_scalar;

typedef struct tx_expr tx_expr;
struct tx_expr {
    tx_op op;
    tx_dtype type;
    uint32_t id;   /* counts from 0 in order of creation, so operands have smaller ids */
    uint8_t count; /* of operands */
    uint8_t lanes; /* 1, except for a READ */
    uint8_t has;
    const tx_expr *const *args;
    const tx_expr *extent; /* of a VAR */
    tx_scalar value;
    uint64_t slots;   /* a bit for each VAR inside */
    int64_t lo, hi;   /* integers and bools lie in [lo, hi]; all of int64 if unknown */
    int64_t multiple; /* integers are a multiple of this; at least 1, except that the constant 0 has 0 */
    uint64_t hash;    /* of the structure: the same in every pool and process */
};

/* A shape, or an index into one. */
typedef struct {
    uint32_t rank;
    const tx_expr *at[TX_MAX_AXES];
} tx_dims;

typedef struct tx_pool tx_pool;

/* The pool lives in `arena`. NULL if there is no memory. */
tx_pool *tx_pool_create(tx_arena *arena);

/* TX_OK, or the first failure: no memory, too many symbols, an expression too deep, mismatched types. */
tx_status tx_pool_status(const tx_pool *pool, tx_error *err);

/* One more than the largest id so far. */
uint32_t tx_pool_size(const tx_pool *pool);

/* ---- Leaves ---- */

const tx_expr *tx_const(tx_pool *pool, tx_dtype type, tx_scalar value);
const tx_expr *tx_int(tx_pool *pool, int64_t value);
const tx_expr *tx_bool(tx_pool *pool, bool value);

/* A constant of any computed type, converted from a double. */
const tx_expr *tx_number(tx_pool *pool, tx_dtype type, double value);

/* The constant 0 if the extent is never over 1. Variables with one slot and different extents differ. */
const tx_expr *tx_var(tx_pool *pool, uint32_t slot, const tx_expr *extent);
const tx_expr *tx_register(tx_pool *pool, uint32_t number, tx_dtype type);

/* A new symbol in [lo, hi], which is `hint` for the inputs being compiled. */
const tx_expr *tx_symbol(tx_pool *pool, int64_t hint, int64_t lo, int64_t hi);
uint32_t tx_symbol_count(const tx_pool *pool);

/* ---- Operations ---- */

const tx_expr *tx_unary(tx_pool *pool, tx_op op, const tx_expr *a);
const tx_expr *tx_binary(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_select(tx_pool *pool, const tx_expr *condition, const tx_expr *a, const tx_expr *b);

/* To a 16-bit float type this gives a float32, rounded. To a narrow type it gives a uint8, not encoded. */
const tx_expr *tx_cast(tx_pool *pool, tx_dtype type, const tx_expr *a);

/* A LOAD or a READ; the constant 0 if `valid` is false and `lanes` is 1. */
const tx_expr *tx_access(tx_pool *pool, tx_op op, tx_dtype type, uint32_t lanes, uint32_t source,
                         const tx_expr *valid, const tx_dims *index);

/* The index operands of a LOAD or a READ. */
tx_dims tx_access_index(const tx_expr *access);

/* Short forms. */
const tx_expr *tx_add(tx_pool *pool, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_sub(tx_pool *pool, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_mul(tx_pool *pool, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_and(tx_pool *pool, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_less(tx_pool *pool, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_equal(tx_pool *pool, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_floor_div(tx_pool *pool, const tx_expr *a, const tx_expr *b);
const tx_expr *tx_mod(tx_pool *pool, const tx_expr *a, const tx_expr *b);

/* a * scale + b, for int64. */
const tx_expr *tx_mad(tx_pool *pool, const tx_expr *a, int64_t scale, const tx_expr *b);

/* How many blocks of `block` cover `extent`. */
const tx_expr *tx_blocks(tx_pool *pool, const tx_expr *extent, int64_t block);

/* 0 <= index < extent. */
const tx_expr *tx_within(tx_pool *pool, const tx_expr *index, const tx_expr *extent);

/* Whether `e` is this integer or bool constant. */
bool tx_is_int(const tx_expr *e, int64_t value);

/* Whether `e` is made of constants and symbols alone. */
bool tx_is_size(const tx_expr *e);

/* ---- Shapes and indices ---- */

tx_dims tx_shape_dims(tx_pool *pool, const tx_shape *shape);
const tx_expr *tx_dims_product(tx_pool *pool, const tx_dims *dims);
bool tx_dims_same(const tx_dims *a, const tx_dims *b);

/* The variables of slots first, first + 1, ... with these extents. */
tx_dims tx_dims_vars(tx_pool *pool, const tx_dims *extents, uint32_t first);

/* Row-major position of `index` in `shape`, and its inverse. The inverse takes no remainder on the first
 * axis. */
const tx_expr *tx_flatten(tx_pool *pool, const tx_dims *index, const tx_dims *shape);
tx_dims tx_unflatten(tx_pool *pool, const tx_expr *position, const tx_dims *shape);

/* An int64 expression as constant + sum of coefficient * atom, where each coefficient is free of variables
 * (it may hold symbols) and each atom holds some. False if there are more than TX_MAX_TERMS. */
enum { TX_MAX_TERMS = 32 };
typedef struct {
    const tx_expr *constant;
    uint32_t count;
    struct {
        const tx_expr *coefficient, *atom;
    } at[TX_MAX_TERMS];
} tx_terms;
bool tx_expr_terms(tx_pool *pool, const tx_expr *e, tx_terms *out);

/* ---- Rewriting. Each visits a shared operand once, and may be called from within its own callback. ---- */

/* Rebuilds `e` bottom up, simplifying. `rule` sees each node with its operands already rebuilt, and returns
 * it or a replacement, which is not visited again. */
typedef const tx_expr *tx_rewrite_fn(void *context, const tx_expr *e);
const tx_expr *tx_rewrite(tx_pool *pool, const tx_expr *e, tx_rewrite_fn *rule, void *context);

/* Replaces, all at once, the variable of each slot s < count by with[s], unless that is NULL. */
const tx_expr *tx_substitute(tx_pool *pool, const tx_expr *e, const tx_expr *const *with, uint32_t count);

/* Replaces one leaf or access. */
const tx_expr *tx_replace(tx_pool *pool, const tx_expr *e, const tx_expr *old, const tx_expr *with);

/* Calls `visit` once on each distinct node, operands first. */
typedef void tx_visit_fn(void *context, const tx_expr *e);
void tx_visit(tx_pool *pool, const tx_expr *e, tx_visit_fn *visit, void *context);

/* Whether `matches` holds for any node. */
typedef bool tx_match_fn(const void *context, const tx_expr *e);
bool tx_contains(tx_pool *pool, const tx_expr *e, tx_match_fn *matches, const void *context);

/* ---- Sizes known only at run time. These take expressions of constants and symbols alone. ---- */

/* The value for the inputs being compiled. Variables, registers and accesses count as 0. */
int64_t tx_hint(const tx_pool *pool, const tx_expr *e);

/* The size to choose a schedule for: its value with each symbol at a power of two above the middle of its
 * range. A schedule loses little on less work than it was chosen for, and much on more. It depends on the
 * ranges alone, so that all sizes in them get the same kernels. */
int64_t tx_expected(const tx_pool *pool, const tx_expr *size);

/* If `size` is a symbol, it is expected at the top of its range from now on. */
void tx_expect_most(tx_pool *pool, const tx_expr *size);

/* Whether a condition is true for the inputs being compiled. Unless that holds for all inputs, it becomes a
 * guard. */
bool tx_holds(tx_pool *pool, const tx_expr *condition);

/* The value for the inputs being compiled, with a guard that it stays so. */
tx_scalar tx_fix(tx_pool *pool, const tx_expr *e);

/* The value for other inputs. Allocates nothing. */
tx_scalar tx_evaluate(const tx_expr *e, const int64_t *symbols);

/* Whether the symbols are within their ranges and all guards hold. Allocates nothing. */
bool tx_guards_hold(const tx_pool *pool, const int64_t *symbols);

/* The guards so far, as conditions that are true; NULL past the last. */
const tx_expr *tx_guard(const tx_pool *pool, size_t index);

/* ---- Text, for dumps and messages ---- */

void tx_expr_print(tx_text *text, const tx_expr *e);
void tx_dims_print(tx_text *text, const tx_dims *dims); /* [1, s0, 384] */

#endif
