/* Small integer helpers. */
#ifndef TX_BASE_INTEGER_H
#define TX_BASE_INTEGER_H

#include <stdint.h>

static inline int64_t tx_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t tx_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t tx_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t tx_round_up(int64_t a, int64_t multiple)
{
    return tx_ceil_div(a, multiple) * multiple;
}

static inline int64_t tx_gcd(int64_t a, int64_t b)
{
    uint64_t x = a < 0 ? 0 - (uint64_t)a : (uint64_t)a, y = b < 0 ? 0 - (uint64_t)b : (uint64_t)b;
    while (y) {
        uint64_t rest = x % y;
        x = y;
        y = rest;
    }
    return (int64_t)(x > INT64_MAX ? x / 2 : x);
}

/* The largest power of two that is at most `a`; 1 if there is none. */
static inline int64_t tx_floor_pow2(int64_t a)
{
    return a > 1 ? (int64_t)1 << (63 - __builtin_clzll((uint64_t)a)) : 1;
}

static inline int64_t tx_ceil_pow2(int64_t a)
{
    return a > 1 ? 2 * tx_floor_pow2(a - 1) : 1;
}

#endif
