/* Element types, and conversion between float and the 16-bit formats. */
#ifndef TX_BASE_DTYPE_H
#define TX_BASE_DTYPE_H

#include "base/error.h"

#include <string.h>

enum { TX_HALF_MAX = 65504 };

bool tx_dtype_is_float(tx_dtype type);
bool tx_dtype_is_signed(tx_dtype type); /* a signed integer */

/* The floats of eight bits or fewer and the integers of under eight. They are neither float nor signed here:
 * an element is a code in a byte, and only onnx/lowering/narrow.c knows its meaning. */
bool tx_dtype_is_narrow(tx_dtype type);

static inline bool tx_dtype_is_byte(tx_dtype type)
{
    return type == TX_INT8 || type == TX_UINT8;
}

/* The bits of an element in an ONNX file. */
unsigned tx_dtype_bits(tx_dtype type);

/* The type in which values are computed: float32 for the 16-bit floats, uint8 for the narrow types, else the
 * type itself. */
tx_dtype tx_dtype_computed(tx_dtype type);

/* The type in which a precision stores floats that do not need their range. */
static inline tx_dtype tx_precision_dtype(tx_precision precision)
{
    return precision == TX_PRECISION_F16 ? TX_FLOAT16 : TX_FLOAT32;
}

static inline uint32_t tx_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float tx_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest even. */
static inline uint16_t tx_half_from_float(float value)
{
    uint32_t bits = tx_float_bits(value), magnitude = bits & 0x7fffffffU;
    uint32_t normal = (magnitude - (112U << 23) + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
    /* Adding one half leaves a subnormal's rounded digits at the bottom of the float. */
    uint32_t subnormal = tx_float_bits(tx_float_from_bits(magnitude) + 0.5F) - tx_float_bits(0.5F);
    uint32_t beyond = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
    uint32_t half = magnitude >= 143U << 23 ? beyond : magnitude < 113U << 23 ? subnormal : normal;
    return (uint16_t)(half | (bits >> 16 & 0x8000U));
}

/* The same for many. `halves` need not be aligned. */
void tx_store_halves(void *restrict halves, const float *lanes, int64_t count);

static inline float tx_half_to_float(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000U) << 16, magnitude = half & 0x7fffU;
    if (magnitude < 0x400U)
        return tx_float_from_bits(sign | tx_float_bits((float)magnitude * 0x1p-24F));
    return tx_float_from_bits(sign | ((magnitude << 13) + ((magnitude >= 0x7c00U ? 224U : 112U) << 23)));
}

/* Rounds to nearest even. */
static inline uint16_t tx_bfloat_from_float(float value)
{
    uint32_t bits = tx_float_bits(value);
    if ((bits & 0x7fffffffU) > 0x7f800000U)
        return (uint16_t)(bits >> 16 | 0x40U);
    return (uint16_t)((bits + 0x7fffU + (bits >> 16 & 1U)) >> 16);
}

static inline float tx_bfloat_to_float(uint16_t bfloat)
{
    return tx_float_from_bits((uint32_t)bfloat << 16);
}

#endif
