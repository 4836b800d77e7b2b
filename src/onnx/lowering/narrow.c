/* Decoding and encoding of narrow elements, and reading of packed codes. */
#include "onnx/lowering/narrow.h"

#include "base/dtype.h"
#include "base/integer.h"

#include <math.h>

enum { FLOAT_FRACTION = 23, FLOAT_BIAS = 127, POWER_NAN = 255 };

typedef enum {
    NOT_A_FLOAT,
    FINITE,        /* every code is a number */
    TOP_IS_NAN,    /* the largest magnitude is NaN */
    ONLY_ONE_ZERO, /* minus zero is NaN */
    LIKE_IEEE      /* the largest exponent is for infinity and NaN */
} specials;

/* A sign, an exponent with subnormals, and a fraction. */
typedef struct {
    specials kind;
    int fraction, bias, largest; /* the last is the code of the largest number */
} minifloat;

static minifloat format_of(tx_dtype type)
{
    static const minifloat formats[] = {
        [TX_FLOAT16] = { LIKE_IEEE, 10, 15, 0x7bff },
        [TX_FLOAT8_E4M3FN] = { TOP_IS_NAN, 3, 7, 0x7e },
        [TX_FLOAT8_E4M3FNUZ] = { ONLY_ONE_ZERO, 3, 8, 0x7f },
        [TX_FLOAT8_E5M2] = { LIKE_IEEE, 2, 15, 0x7b },
        [TX_FLOAT8_E5M2FNUZ] = { ONLY_ONE_ZERO, 2, 16, 0x7f },
        [TX_FLOAT4_E2M1] = { FINITE, 1, 1, 0x7 },
        [TX_FLOAT6_E2M3] = { FINITE, 3, 1, 0x1f },
        [TX_FLOAT6_E3M2] = { FINITE, 2, 3, 0x1f },
    };
    return (size_t)type < TX_COUNT(formats) ? formats[type] : (minifloat){ NOT_A_FLOAT, 0, 0, 0 };
}

bool tx_holds_reals(tx_dtype type)
{
    return tx_dtype_is_float(type) || type == TX_FLOAT8_E8M0 || format_of(type).kind != NOT_A_FLOAT;
}

/* ---- Bits ---- */

static const tx_expr *like(tx_pool *pool, const tx_expr *x, int64_t value)
{
    return tx_const(pool, x->type, (tx_scalar){ .i = value });
}

static const tx_expr *with(tx_pool *pool, tx_op op, const tx_expr *x, int64_t value)
{
    return tx_binary(pool, op, x, like(pool, x, value));
}

static const tx_expr *real(tx_pool *pool, double value)
{
    return tx_number(pool, TX_FLOAT32, value);
}

const tx_expr *tx_bits_of(tx_pool *pool, const tx_expr *x, int shift, int width)
{
    return with(pool, TX_OP_AND, with(pool, TX_OP_SHIFT_RIGHT, x, shift),
                (int64_t)(UINT64_MAX >> (64 - width)));
}

/* 2^(exponent + offset), which must be a normal float. */
static const tx_expr *power_of_two(tx_pool *pool, const tx_expr *exponent, int offset)
{
    const tx_expr *field = with(pool, TX_OP_ADD, exponent, offset + FLOAT_BIAS);
    return tx_unary(pool, TX_OP_FROM_BITS,
                    tx_cast(pool, TX_UINT32, with(pool, TX_OP_SHIFT_LEFT, field, FLOAT_FRACTION)));
}

static const tx_expr *float_field(tx_pool *pool, const tx_expr *x, int shift, int width)
{
    return tx_cast(pool, TX_INT32, tx_bits_of(pool, tx_unary(pool, TX_OP_TO_BITS, x), shift, width));
}

/* ---- Small floats. `steps` counts the doublings of the spacing between subnormals. ---- */

static const tx_expr *decode_float(tx_pool *pool, tx_dtype type, const tx_expr *code)
{
    minifloat f = format_of(type);
    int sign_bit = (int)tx_dtype_bits(type) - 1;
    code = tx_cast(pool, TX_INT32, code);
    const tx_expr *magnitude = tx_bits_of(pool, code, 0, sign_bit);
    const tx_expr *negative = with(pool, TX_OP_EQUAL, tx_bits_of(pool, code, sign_bit, 1), 1);
    const tx_expr *exponent = with(pool, TX_OP_SHIFT_RIGHT, magnitude, f.fraction);
    const tx_expr *steps = with(pool, TX_OP_SUB, with(pool, TX_OP_MAX, exponent, 1), 1);
    const tx_expr *digits = tx_sub(pool, magnitude, with(pool, TX_OP_SHIFT_LEFT, steps, f.fraction));
    const tx_expr *x =
        tx_mul(pool, tx_cast(pool, TX_FLOAT32, digits), power_of_two(pool, steps, 1 - f.bias - f.fraction));
    x = tx_select(pool, with(pool, TX_OP_LESS_EQUAL, magnitude, f.largest), x, real(pool, NAN));
    if (f.kind == LIKE_IEEE)
        x = tx_select(pool, with(pool, TX_OP_EQUAL, magnitude, f.largest + 1), real(pool, INFINITY), x);
    if (f.kind == ONLY_ONE_ZERO)
        x = tx_select(pool, with(pool, TX_OP_EQUAL, code, 1 << sign_bit), real(pool, NAN), x);
    return tx_select(pool, negative, tx_unary(pool, TX_OP_NEG, x), x);
}

static const tx_expr *encode_float(tx_pool *pool, tx_dtype type, const tx_expr *x, bool saturate)
{
    minifloat f = format_of(type);
    int sign_bit = (int)tx_dtype_bits(type) - 1;
    const tx_expr *size = tx_binary(pool, TX_OP_MIN, tx_unary(pool, TX_OP_ABS, x), real(pool, 0x1p20));
    const tx_expr *exponent = float_field(pool, size, FLOAT_FRACTION, 8);
    const tx_expr *steps = with(pool, TX_OP_MAX, with(pool, TX_OP_ADD, exponent, f.bias - FLOAT_BIAS - 1), 0);
    const tx_expr *spacing = power_of_two(pool, tx_unary(pool, TX_OP_NEG, steps), f.bias + f.fraction - 1);
    const tx_expr *digits = tx_cast(pool, TX_INT32, tx_unary(pool, TX_OP_ROUND, tx_mul(pool, size, spacing)));
    const tx_expr *code = tx_add(pool, with(pool, TX_OP_SHIFT_LEFT, steps, f.fraction), digits);
    code = with(pool, TX_OP_MIN, code, f.largest + (!saturate && f.kind != FINITE));

    int nan = f.kind == ONLY_ONE_ZERO || f.kind == FINITE ? 1 << sign_bit : (1 << sign_bit) - 1;
    code = tx_select(pool, tx_unary(pool, TX_OP_IS_NAN, x), like(pool, code, nan), code);
    const tx_expr *sign = with(pool, TX_OP_SHIFT_LEFT, float_field(pool, x, 31, 1), sign_bit);
    if (f.kind == ONLY_ONE_ZERO)
        sign = tx_select(pool, with(pool, TX_OP_EQUAL, code, 0), code, sign);
    return tx_binary(pool, TX_OP_OR, code, sign);
}

/* ---- float8_e8m0: a float's exponent alone ---- */

static const tx_expr *decode_power(tx_pool *pool, const tx_expr *code)
{
    code = tx_cast(pool, TX_INT32, code);
    const tx_expr *x = power_of_two(pool, code, -FLOAT_BIAS);
    x = tx_select(pool, with(pool, TX_OP_EQUAL, code, 0), real(pool, 0x1p-127), x);
    return tx_select(pool, with(pool, TX_OP_EQUAL, code, POWER_NAN), real(pool, NAN), x);
}

static const tx_expr *encode_power(tx_pool *pool, const tx_expr *x, tx_encoding how)
{
    const int64_t one = 1 << FLOAT_FRACTION, smallest = one / 2; /* 2^-127 is a subnormal float */
    const tx_expr *bits = tx_cast(pool, TX_UINT32, float_field(pool, x, 0, 31));
    int64_t carry = how.rounding == TX_ROUND_UP ? one - 1 : how.rounding == TX_ROUND_NEAREST ? one / 2 : 0;
    const tx_expr *code = with(pool, TX_OP_SHIFT_RIGHT, with(pool, TX_OP_ADD, bits, carry), FLOAT_FRACTION);
    int64_t last_of_lowest = how.rounding == TX_ROUND_NEAREST ? smallest + smallest / 2 - 1 : smallest;
    code = tx_select(pool, with(pool, TX_OP_LESS_EQUAL, bits, last_of_lowest), like(pool, code, 0), code);
    const tx_expr *invalid = tx_unary(pool, TX_OP_IS_NAN, x);
    if (!how.saturate)
        invalid = tx_binary(pool, TX_OP_OR, invalid, with(pool, TX_OP_LESS, bits, smallest));
    return tx_select(pool, invalid, like(pool, code, POWER_NAN),
                     with(pool, TX_OP_MIN, code, POWER_NAN - how.saturate));
}

/* ---- Elements ---- */

const tx_expr *tx_decode(tx_pool *pool, tx_dtype type, const tx_expr *element)
{
    if (!tx_dtype_is_narrow(type))
        return element;
    if (tx_holds_reals(type))
        return type == TX_FLOAT8_E8M0 ? decode_power(pool, element) : decode_float(pool, type, element);
    int width = (int)tx_dtype_bits(type), sign = type == TX_INT4 || type == TX_INT2 ? 1 << (width - 1) : 0;
    const tx_expr *code = tx_cast(pool, TX_INT8, tx_bits_of(pool, element, 0, width));
    return with(pool, TX_OP_SUB, with(pool, TX_OP_XOR, code, sign), sign);
}

const tx_expr *tx_encode(tx_pool *pool, tx_dtype type, const tx_expr *number, tx_encoding how)
{
    if (!tx_dtype_is_narrow(type))
        return tx_cast(pool, type, number);
    const tx_expr *code;
    if (type == TX_FLOAT8_E8M0)
        code = encode_power(pool, tx_cast(pool, TX_FLOAT32, number), how);
    else if (tx_holds_reals(type))
        code = encode_float(pool, type, tx_cast(pool, TX_FLOAT32, number), how.saturate);
    else
        code = tx_bits_of(pool, tx_cast(pool, TX_INT32, number), 0, (int)tx_dtype_bits(type));
    return tx_cast(pool, TX_UINT8, code);
}

const tx_expr *tx_element_bits(tx_pool *pool, tx_dtype type, const tx_expr *element)
{
    if (type == TX_FLOAT16)
        return tx_cast(pool, TX_UINT32, encode_float(pool, type, element, false));
    if (type == TX_BFLOAT16)
        return tx_bits_of(pool, tx_unary(pool, TX_OP_TO_BITS, tx_cast(pool, type, element)), 16, 16);
    if (tx_dtype_is_float(type))
        return tx_unary(pool, TX_OP_TO_BITS, element);
    return tx_bits_of(pool, tx_cast(pool, TX_UINT64, element), 0, (int)tx_dtype_bits(type));
}

const tx_expr *tx_element_from_bits(tx_pool *pool, tx_dtype type, const tx_expr *bits)
{
    if (type == TX_FLOAT16)
        return decode_float(pool, type, bits);
    if (!tx_dtype_is_float(type))
        return tx_cast(pool, type, bits);
    bits = tx_cast(pool, type == TX_FLOAT64 ? TX_UINT64 : TX_UINT32, bits);
    return tx_unary(pool, TX_OP_FROM_BITS, with(pool, TX_OP_SHIFT_LEFT, bits, type == TX_BFLOAT16 ? 16 : 0));
}

/* ---- Packed codes ---- */

const tx_expr *tx_load_packed(tx_graph *graph, const tx_value *words, tx_dims index, uint32_t axis, int width)
{
    tx_pool *pool = graph->pool;
    tx_dtype type = width > 32 ? TX_UINT64 : TX_UINT32;
    int64_t word_bits = tx_dtype_bits(words->type), unit = tx_gcd(width, word_bits);
    const tx_expr *start = tx_mul(pool, index.at[axis], tx_int(pool, width / unit));
    const tx_expr *per_word = tx_int(pool, word_bits / unit);
    const tx_expr *skipped = tx_mul(pool, tx_mod(pool, start, per_word), tx_int(pool, unit));
    index.at[axis] = tx_floor_div(pool, start, per_word);
    const tx_expr *code =
        tx_binary(pool, TX_OP_SHIFT_RIGHT, tx_cast(pool, type, tx_graph_load(graph, words, &index)),
                  tx_cast(pool, type, skipped));
    for (int64_t read = word_bits; read < width + word_bits - unit; read += word_bits) {
        const tx_expr *held = tx_sub(pool, tx_int(pool, read), skipped);
        index.at[axis] = tx_add(pool, index.at[axis], tx_int(pool, 1));
        const tx_expr *more =
            tx_graph_load_if(graph, words, &index, tx_less(pool, held, tx_int(pool, width)));
        code = tx_binary(
            pool, TX_OP_OR, code,
            tx_binary(pool, TX_OP_SHIFT_LEFT, tx_cast(pool, type, more), tx_cast(pool, type, held)));
    }
    return tx_bits_of(pool, code, 0, width);
}

static tx_value *stored_as(tx_graph *graph, const tx_shape *shape, const tx_onnx_tensor *tensor)
{
    return tensor->data || !tensor->place.file
               ? tx_graph_constant(graph, shape, tensor->data, tensor->id)
               : tx_graph_constant_in_file(graph, shape, tensor->place, tensor->id);
}

tx_value *tx_onnx_constant(tx_graph *graph, const tx_onnx_tensor *tensor)
{
    int width = (int)tx_dtype_bits(tensor->shape.type);
    if (width >= 8)
        return stored_as(graph, &tensor->shape, tensor);
    tx_pool *pool = graph->pool;
    tx_dims shape = { .rank = tensor->shape.rank };
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = tx_int(pool, tensor->shape.dims[axis]);
    int64_t size = tx_ceil_div(tx_hint(pool, tx_dims_product(pool, &shape)) * width, 8);
    const tx_value *bytes = stored_as(graph, &(tx_shape){ TX_UINT8, 1, { size } }, tensor);
    tx_dims index = tx_dims_vars(pool, &shape, 0), position = { 1, { tx_flatten(pool, &index, &shape) } };
    const tx_expr *code = tx_load_packed(graph, bytes, position, 0, width);
    return tx_graph_map(graph, tensor->shape.type, &shape, tx_cast(pool, TX_UINT8, code));
}

typedef struct {
    const tx_graph *graph;
    uint64_t slots;
} byte_search;

static bool loads_bytes(const void *context, const tx_expr *e)
{
    const byte_search *search = context;
    return e->op == TX_OP_LOAD && e->slots == search->slots && e->type != TX_BOOL &&
           tx_dtype_size(tx_graph_source(search->graph, e)->type) == 1;
}

const tx_expr *tx_load_in_place(tx_graph *graph, const tx_value *value, const tx_dims *index)
{
    const tx_expr *load = tx_graph_load(graph, value, index);
    if (value->kind != TX_VALUE_CONSTANT || !value->producer || value->producer->kind != TX_NODE_MAP ||
        tx_dtype_bits(value->type) == 8 || load->op != TX_OP_LOAD || load->value.i != value->id)
        return load;
    const tx_expr *body = value->producer->stores[0].expr;
    return tx_contains(graph->pool, body, loads_bytes, &(byte_search){ graph, body->slots })
               ? tx_graph_expand(graph, load, body)
               : load;
}
