/* Floats as fractions. */
#ifndef TX_BASE_FRACTION_H
#define TX_BASE_FRACTION_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    TX_FINEST_DENOMINATOR = 1 << 20,
    TX_WHOLE_FLOATS = 1 << 24 /* up to which a float holds every integer */
};

typedef struct {
    int64_t over, under;
} tx_fraction;

/* The simplest fraction that rounds to this float, or one as close as the denominator allows. */
static inline tx_fraction tx_simplest_fraction(double value)
{
    tx_fraction before = { 1, 0 }, now = { (int64_t)floor(value), 1 };
    for (double rest = value - floor(value);
         rest > 0 && (float)((double)now.over / (double)now.under) != (float)value;) {
        double whole = floor(1 / rest);
        if (whole * (double)now.under > TX_FINEST_DENOMINATOR)
            break;
        rest = 1 / rest - whole;
        const tx_fraction next = { (int64_t)whole * now.over + before.over,
                                   (int64_t)whole * now.under + before.under };
        before = now;
        now = next;
    }
    return now;
}

/* False unless `value` is positive, and the quotient of two floats that are whole numbers. */
static inline bool tx_is_quotient(double value, tx_fraction *out)
{
    if (!(value > 0 && value <= TX_WHOLE_FLOATS))
        return false;
    *out = tx_simplest_fraction(value);
    return out->over <= TX_WHOLE_FLOATS && (float)out->over / (float)out->under == value;
}

#endif
