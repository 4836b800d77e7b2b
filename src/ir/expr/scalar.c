/* What each operation does to plain numbers. */
#include "ir/expr/scalar.h"

#include "base/dtype.h"

#include <math.h>

static tx_scalar integer(int64_t value)
{
    return (tx_scalar){ .i = value };
}

static tx_scalar real(double value)
{
    return (tx_scalar){ .f = value };
}

static unsigned bits_of(tx_dtype type)
{
    return 8 * (unsigned)tx_dtype_size(type);
}

tx_scalar tx_scalar_narrow(tx_dtype type, tx_scalar value)
{
    switch (tx_dtype_is_narrow(type) ? TX_UINT8 : type) {
    case TX_FLOAT32:
        return real((float)value.f);
    case TX_FLOAT16:
        return real(tx_half_to_float(tx_half_from_float((float)value.f)));
    case TX_BFLOAT16:
        return real(tx_bfloat_to_float(tx_bfloat_from_float((float)value.f)));
    case TX_BOOL:
        return integer(value.i != 0);
    case TX_INT8:
        return integer(((value.i & 0xff) ^ 0x80) - 0x80);
    case TX_UINT8:
        return integer((uint8_t)value.i);
    case TX_INT16:
        return integer((int16_t)value.i);
    case TX_UINT16:
        return integer((uint16_t)value.i);
    case TX_INT32:
        return integer((int32_t)value.i);
    case TX_UINT32:
        return integer((uint32_t)value.i);
    default:
        return value;
    }
}

tx_scalar tx_scalar_highest(tx_dtype type)
{
    if (tx_dtype_is_float(type))
        return real(INFINITY);
    if (type == TX_BOOL || bits_of(type) == 0)
        return integer(1);
    return integer((int64_t)(UINT64_MAX >> (64 - bits_of(type) + tx_dtype_is_signed(type))));
}

tx_scalar tx_scalar_lowest(tx_dtype type)
{
    if (tx_dtype_is_float(type))
        return real(-INFINITY);
    return integer(tx_dtype_is_signed(type) ? -tx_scalar_highest(type).i - 1 : 0);
}

static tx_scalar saturate(tx_dtype type, double value)
{
    tx_scalar lowest = tx_scalar_lowest(type), highest = tx_scalar_highest(type);
    if (isnan(value))
        return integer(0);
    if (value <= (double)lowest.i)
        return lowest;
    if (value >= (double)(uint64_t)highest.i)
        return highest;
    return integer(type == TX_UINT64 ? (int64_t)(uint64_t)value : (int64_t)value);
}

tx_scalar tx_scalar_convert(tx_dtype to, tx_dtype from, tx_scalar value)
{
    if (tx_dtype_is_float(from)) {
        if (tx_dtype_is_float(to))
            return tx_scalar_narrow(to, value);
        return to == TX_BOOL ? integer(value.f != 0) : saturate(to, value.f);
    }
    if (to == TX_FLOAT64)
        return real(from == TX_UINT64 ? (double)(uint64_t)value.i : (double)value.i);
    if (tx_dtype_is_float(to)) /* not through a double, which would round twice */
        return tx_scalar_narrow(to, real(from == TX_UINT64 ? (float)(uint64_t)value.i : (float)value.i));
    return tx_scalar_narrow(to, value);
}

/* ---- Integers ---- */

static int64_t integer_divide(tx_op op, tx_dtype type, int64_t a, int64_t b)
{
    bool quotient = op == TX_OP_DIV || op == TX_OP_FLOOR_DIV;
    if (b == 0)
        return 0;
    if (type == TX_UINT64)
        return (int64_t)(quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b);
    if (b == -1)
        return quotient ? (int64_t)(0 - (uint64_t)a) : 0;
    int64_t q = a / b, r = a % b;
    if ((op == TX_OP_FLOOR_DIV || op == TX_OP_MOD) && r != 0 && (r < 0) != (b < 0)) {
        q--;
        r += b;
    }
    return quotient ? q : r;
}

static int64_t integer_power(tx_dtype type, int64_t base, int64_t exponent)
{
    if (exponent < 0 && type != TX_UINT64 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t left = (uint64_t)exponent; left; left >>= 1, square *= square)
        if (left & 1)
            result *= square;
    return (int64_t)result;
}

static bool integer_less(tx_dtype type, int64_t a, int64_t b)
{
    return type == TX_UINT64 ? (uint64_t)a < (uint64_t)b : a < b;
}

static int64_t integer_apply(tx_op op, tx_dtype type, int64_t a, int64_t b)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    uint64_t shift = y & (type == TX_INT64 || type == TX_UINT64 ? 63 : 31);
    switch (op) {
    case TX_OP_ADD:
        return (int64_t)(x + y);
    case TX_OP_SUB:
        return (int64_t)(x - y);
    case TX_OP_MUL:
        return (int64_t)(x * y);
    case TX_OP_DIV:
    case TX_OP_REM:
    case TX_OP_FLOOR_DIV:
    case TX_OP_MOD:
        return integer_divide(op, type, a, b);
    case TX_OP_MIN:
        return integer_less(type, a, b) ? a : b;
    case TX_OP_MAX:
        return integer_less(type, a, b) ? b : a;
    case TX_OP_POW:
        return integer_power(type, a, b);
    case TX_OP_AND:
        return a & b;
    case TX_OP_OR:
        return a | b;
    case TX_OP_XOR:
        return a ^ b;
    case TX_OP_NOT:
        return type == TX_BOOL ? !a : ~a;
    case TX_OP_SHIFT_LEFT:
        return (int64_t)(x << shift);
    case TX_OP_SHIFT_RIGHT:
        return type == TX_UINT64 ? (int64_t)(x >> shift) : a >> shift;
    case TX_OP_EQUAL:
        return a == b;
    case TX_OP_LESS:
        return integer_less(type, a, b);
    case TX_OP_LESS_EQUAL:
        return !integer_less(type, b, a);
    case TX_OP_NEG:
        return (int64_t)(0 - x);
    case TX_OP_ABS:
        return integer_less(type, a, 0) ? (int64_t)(0 - x) : a;
    default:
        return 0;
    }
}

/* ---- Floats. They are computed in double and rounded once, which for + - * / and sqrt is exact. ---- */

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double gelu(double x)
{
    return 0.5 * x * erfc(-x * M_SQRT1_2);
}

static double gelu_tanh(double x)
{
    return x * sigmoid(2 * sqrt(M_2_PI) * (x + 0.044715 * x * x * x));
}

static double (*const functions[TX_OP_COUNT])(double) = {
    [TX_OP_ABS] = fabs,
    [TX_OP_FLOOR] = floor,
    [TX_OP_CEIL] = ceil,
    [TX_OP_ROUND] = nearbyint,
    [TX_OP_SQRT] = sqrt,
    [TX_OP_EXP] = exp,
    [TX_OP_EXPM1] = expm1,
    [TX_OP_LOG] = log,
    [TX_OP_LOG1P] = log1p,
    [TX_OP_SIN] = sin,
    [TX_OP_COS] = cos,
    [TX_OP_TAN] = tan,
    [TX_OP_ASIN] = asin,
    [TX_OP_ACOS] = acos,
    [TX_OP_ATAN] = atan,
    [TX_OP_SINH] = sinh,
    [TX_OP_COSH] = cosh,
    [TX_OP_TANH] = tanh,
    [TX_OP_ASINH] = asinh,
    [TX_OP_ACOSH] = acosh,
    [TX_OP_ATANH] = atanh,
    [TX_OP_ERF] = erf,
    [TX_OP_GELU] = gelu,
    [TX_OP_SIGMOID] = sigmoid,
    [TX_OP_GELU_TANH] = gelu_tanh,
};

static double real_apply(tx_op op, double a, double b)
{
    switch (op) {
    case TX_OP_ADD:
        return a + b;
    case TX_OP_SUB:
        return a - b;
    case TX_OP_MUL:
        return a * b;
    case TX_OP_DIV:
        return a / b;
    case TX_OP_REM:
        return fmod(a, b);
    case TX_OP_MIN:
        return a < b || isnan(a) ? a : b;
    case TX_OP_MAX:
        return a > b || isnan(a) ? a : b;
    case TX_OP_POW:
        return pow(a, b);
    case TX_OP_NEG:
        return -a;
    case TX_OP_ROUND_HALF:
        return tx_scalar_narrow(TX_FLOAT16, real(a)).f;
    case TX_OP_ROUND_BFLOAT:
        return tx_scalar_narrow(TX_BFLOAT16, real(a)).f;
    default:
        return functions[op] ? functions[op](a) : 0;
    }
}

tx_scalar tx_scalar_apply(tx_op op, tx_dtype type, tx_scalar a, tx_scalar b)
{
    if (op == TX_OP_FROM_BITS)
        return type == TX_UINT32 ? real(tx_float_from_bits((uint32_t)a.i)) : a;
    if (!tx_dtype_is_float(type))
        return tx_scalar_narrow(type, integer(integer_apply(op, type, a.i, b.i)));
    switch (op) {
    case TX_OP_TO_BITS:
        return type == TX_FLOAT32 ? integer(tx_float_bits((float)a.f)) : a;
    case TX_OP_EQUAL:
        return integer(a.f == b.f);
    case TX_OP_LESS:
        return integer(a.f < b.f);
    case TX_OP_LESS_EQUAL:
        return integer(a.f <= b.f);
    case TX_OP_IS_NAN:
        return integer(isnan(a.f) != 0);
    default:
        return tx_scalar_narrow(type, real(real_apply(op, a.f, b.f)));
    }
}

tx_scalar tx_scalar_step(const tx_expr *e, const tx_scalar *operands)
{
    if (e->op == TX_OP_CONST)
        return e->value;
    if (e->op == TX_OP_CAST)
        return tx_scalar_convert(e->type, e->args[0]->type, operands[0]);
    if (e->op == TX_OP_SELECT)
        return operands[operands[0].i ? 1 : 2];
    if (e->op < TX_OP_ADD)
        return integer(0);
    return tx_scalar_apply(e->op, e->args[0]->type, operands[0], operands[e->count > 1]);
}

/* ---- Memory ---- */

typedef union {
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    int64_t i64;
    float f32;
} element;

tx_scalar tx_scalar_read(tx_dtype type, const void *data, int64_t position)
{
    size_t size = tx_dtype_size(type);
    element raw = { .i64 = 0 };
    memcpy(&raw, (const char *)data + (size_t)position * size, size);
    if (type == TX_FLOAT32)
        return real(raw.f32);
    if (type == TX_FLOAT16)
        return real(tx_half_to_float(raw.u16));
    if (type == TX_BFLOAT16)
        return real(tx_bfloat_to_float(raw.u16));
    return tx_scalar_narrow(type, integer(size == 1   ? raw.u8
                                          : size == 2 ? raw.u16
                                          : size == 4 ? raw.u32
                                                      : raw.i64));
}

void tx_scalar_write(tx_dtype type, void *data, int64_t position, tx_scalar value)
{
    size_t size = tx_dtype_size(type);
    element raw = { .i64 = value.i };
    if (type == TX_FLOAT32)
        raw.f32 = (float)value.f;
    else if (type == TX_FLOAT16)
        raw.u16 = tx_half_from_float((float)value.f);
    else if (type == TX_BFLOAT16)
        raw.u16 = tx_bfloat_from_float((float)value.f);
    else if (size == 1)
        raw.u8 = (uint8_t)value.i;
    else if (size == 2)
        raw.u16 = (uint16_t)value.i;
    else if (size == 4)
        raw.u32 = (uint32_t)value.i;
    memcpy((char *)data + (size_t)position * size, &raw, size);
}
