/* Tensors in host memory, and conversion between their element types. */
#include "formats/array.h"
#include "support/print.h"

#include <math.h>
#include <stdlib.h>

bool array_create(const tx_shape *shape, const char *what, array *out)
{
    tx_error err;
    *out = (array){ .shape = *shape };
    if (tx_shape_bytes(shape, &out->size, &err) != TX_OK)
        return fail("%s: %s", what, err.text);
    out->count = out->size / tx_dtype_size(shape->type);
    out->data = calloc(out->size ? out->size : 1, 1);
    return out->data || fail("%s: no host memory for %s", what, bytes_phrase(out->size).text);
}

void array_release(array *values)
{
    free(values->data);
    *values = (array){ 0 };
}

/* The types of which an element is a code in the low bits of a byte. */
typedef struct {
    int bits, fraction_bits, bias; /* an integer has no bias */
    int largest;                   /* the code of the largest number */
} byte_format;

static const byte_format *byte_format_of(tx_dtype type)
{
    static const byte_format formats[] = {
        [TX_FLOAT8_E4M3FN] = { 8, 3, 7, 0x7e },
        [TX_FLOAT8_E4M3FNUZ] = { 8, 3, 8, 0x7f },
        [TX_FLOAT8_E5M2] = { 8, 2, 15, 0x7b },
        [TX_FLOAT8_E5M2FNUZ] = { 8, 2, 16, 0x7f },
        [TX_FLOAT8_E8M0] = { 8, 0, 127, 0xfe },
        [TX_FLOAT6_E2M3] = { 6, 3, 1, 0x1f },
        [TX_FLOAT6_E3M2] = { 6, 2, 3, 0x1f },
        [TX_FLOAT4_E2M1] = { 4, 1, 1, 7 },
        [TX_UINT4] = { 4, 0, 0, 15 },
        [TX_INT4] = { 4, 0, 0, 7 },
        [TX_UINT2] = { 2, 0, 0, 3 },
        [TX_INT2] = { 2, 0, 0, 1 },
    };
    return (size_t)type < COUNT(formats) && formats[type].bits ? &formats[type] : NULL;
}

bool is_float_type(tx_dtype type)
{
    const byte_format *format = byte_format_of(type);
    return type == TX_FLOAT32 || type == TX_FLOAT64 || type == TX_FLOAT16 || type == TX_BFLOAT16 ||
           (format && format->bias);
}

static bool is_signed_type(tx_dtype type)
{
    return type == TX_INT8 || type == TX_INT16 || type == TX_INT32 || type == TX_INT64;
}

/* The two 16-bit float formats differ only in where the exponent ends. */
typedef struct {
    int fraction_bits, bias, infinity;
} short_format;

static short_format format_of(tx_dtype type)
{
    return type == TX_FLOAT16 ? (short_format){ 10, 15, 0x7c00 } : (short_format){ 7, 127, 0x7f80 };
}

static double widen(uint16_t bits, short_format format)
{
    int magnitude = bits & 0x7fff, exponent = magnitude >> format.fraction_bits;
    double sign = bits & 0x8000 ? -1 : 1;
    if (magnitude >= format.infinity)
        return magnitude == format.infinity ? sign * INFINITY : NAN;
    int steps = exponent ? exponent - 1 : 0; /* doublings of the spacing between subnormals */
    return sign *
           ldexp(magnitude - (steps << format.fraction_bits), steps + 1 - format.bias - format.fraction_bits);
}

static uint16_t narrow(double value, short_format format)
{
    int magnitude = isnan(value) ? 0x7fff : format.infinity;
    if (isfinite(value)) {
        int steps = fabs(value) < ldexp(1, 1 - format.bias) ? 0 : ilogb(value) + format.bias - 1;
        double digits = nearbyint(ldexp(fabs(value), format.bias + format.fraction_bits - 1 - steps));
        magnitude = (int)fmin((steps << format.fraction_bits) + digits, format.infinity);
    }
    return (uint16_t)(magnitude | (signbit(value) ? 0x8000 : 0));
}

static double decode_byte(tx_dtype type, int code)
{
    const byte_format *f = byte_format_of(type);
    int sign = 1 << (f->bits - 1), magnitude = code & (sign - 1);
    code &= 2 * sign - 1;
    if (!f->bias)
        return code > f->largest ? code - 2 * sign : code;
    if (type == TX_FLOAT8_E8M0)
        return code > f->largest ? NAN : ldexp(1, code - f->bias);
    if (code == sign && (type == TX_FLOAT8_E4M3FNUZ || type == TX_FLOAT8_E5M2FNUZ))
        return NAN;
    short_format wide = { f->fraction_bits, f->bias, type == TX_FLOAT8_E5M2 ? f->largest + 1 : 0x7fff };
    if (magnitude > f->largest && type != TX_FLOAT8_E5M2)
        return NAN;
    return widen((uint16_t)(magnitude | (code & sign ? 0x8000 : 0)), wide);
}

/* The code of a nearest number. */
static uint8_t encode_byte(tx_dtype type, double value)
{
    int best = 0;
    for (int code = 1; code < 1 << byte_format_of(type)->bits; code++) {
        double candidate = decode_byte(type, code), held = fabs(decode_byte(type, best) - value);
        double distance = fabs(candidate - value);
        if (isfinite(value) ? distance < held : candidate == value || (isnan(value) && isnan(candidate)))
            best = code;
    }
    return (uint8_t)best;
}

/* An integer or bool element in 64-bit two's complement. */
static uint64_t get_integer(const array *values, size_t index)
{
    if (byte_format_of(values->shape.type))
        return (uint64_t)(int64_t)array_get(values, index);
    size_t size = tx_dtype_size(values->shape.type);
    uint64_t bits = size == 1   ? ((const uint8_t *)values->data)[index]
                    : size == 2 ? ((const uint16_t *)values->data)[index]
                    : size == 4 ? ((const uint32_t *)values->data)[index]
                                : ((const uint64_t *)values->data)[index];
    uint64_t sign = is_signed_type(values->shape.type) ? (uint64_t)1 << (8 * size - 1) : 0;
    return values->shape.type == TX_BOOL ? bits != 0 : (bits ^ sign) - sign;
}

static void set_integer(array *values, size_t index, uint64_t bits)
{
    size_t size = tx_dtype_size(values->shape.type);
    const byte_format *format = byte_format_of(values->shape.type);
    if (size == 1)
        ((uint8_t *)values->data)[index] = (uint8_t)(format ? bits % (1U << format->bits) : bits);
    else if (size == 2)
        ((uint16_t *)values->data)[index] = (uint16_t)bits;
    else if (size == 4)
        ((uint32_t *)values->data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)values->data)[index] = bits;
}

static uint64_t integer_bits(double value)
{
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

double array_get(const array *values, size_t index)
{
    tx_dtype type = values->shape.type;
    if (type == TX_FLOAT32)
        return ((const float *)values->data)[index];
    if (type == TX_FLOAT64)
        return ((const double *)values->data)[index];
    if (byte_format_of(type))
        return decode_byte(type, ((const uint8_t *)values->data)[index]);
    if (is_float_type(type))
        return widen(((const uint16_t *)values->data)[index], format_of(type));
    uint64_t bits = get_integer(values, index);
    return is_signed_type(type) ? (double)(int64_t)bits : (double)bits;
}

void array_set(array *values, size_t index, double value)
{
    tx_dtype type = values->shape.type;
    if (type == TX_FLOAT32)
        ((float *)values->data)[index] = (float)value;
    else if (type == TX_FLOAT64)
        ((double *)values->data)[index] = value;
    else if (byte_format_of(type))
        ((uint8_t *)values->data)[index] = encode_byte(type, value);
    else if (is_float_type(type))
        ((uint16_t *)values->data)[index] = narrow(value, format_of(type));
    else
        set_integer(values, index, integer_bits(value));
}

/* False if the element did not survive. */
static bool convert_element(const array *from, array *to, size_t index)
{
    double value = array_get(from, index);
    if (is_float_type(from->shape.type)) {
        array_set(to, index, value);
        double held = array_get(to, index);
        if (byte_format_of(to->shape.type)) /* these have few numbers, and some have no infinity */
            return held == value || (isnan(held) && isnan(value));
        return !isfinite(value) || isfinite(held);
    }
    uint64_t bits = get_integer(from, index);
    if (is_float_type(to->shape.type)) {
        array_set(to, index, value);
        return array_get(to, index) == value && value < 0x1p64 && integer_bits(value) == bits;
    }
    set_integer(to, index, bits);
    return array_get(to, index) == value && get_integer(to, index) == bits;
}

bool array_convert(array *values, tx_dtype type, const char *what)
{
    tx_shape shape = values->shape;
    if (shape.type == type)
        return true;
    if (is_float_type(shape.type) && !is_float_type(type))
        return fail("%s: holds %s, but the model takes %s", what, tx_dtype_name(shape.type),
                    tx_dtype_name(type));
    shape.type = type;
    array converted;
    if (!array_create(&shape, what, &converted))
        return false;
    for (size_t i = 0; i < values->count; i++) {
        if (!convert_element(values, &converted, i)) {
            array_release(&converted);
            return fail("%s: the model takes %s, which cannot hold element %zu (%s %.17g)", what,
                        tx_dtype_name(type), i, tx_dtype_name(values->shape.type), array_get(values, i));
        }
    }
    array_release(values);
    *values = converted;
    return true;
}
