/* Tensors in host memory, and conversion between their element types. */
#include "array.h"
#include "print.h"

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

bool is_float_type(tx_dtype type)
{
    return type == TX_FLOAT32 || type == TX_FLOAT64 || type == TX_FLOAT16 || type == TX_BFLOAT16;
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

/* An integer or bool element in 64-bit two's complement. */
static uint64_t get_integer(const array *values, size_t index)
{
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
    if (size == 1)
        ((uint8_t *)values->data)[index] = (uint8_t)bits;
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
        return !isfinite(value) || isfinite(array_get(to, index));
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
