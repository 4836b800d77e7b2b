/* What kernels tell the host through a run's status word, which is two uints: a site, then a fault.
 *
 * A site is a number from 1 that stands for a launch. A fault has its kind in the low bits, and above them a
 * signed detail. The first fault of a run stays, since later ones may only be its consequences. */
#ifndef TX_BASE_FAULT_H
#define TX_BASE_FAULT_H

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TX_FAULT_NONE,
    TX_FAULT_OVERFLOW,   /* a value was narrowed to an infinite half */
    TX_FAULT_UNDERFLOW,  /* values that matter were narrowed to halves too small to hold their digits */
    TX_FAULT_LARGE_MEAN, /* halves cannot hold a normalised row's deviation beside its mean */
    TX_FAULT_STRAY_NAN,  /* merged groups met a value that is not finite, which zero weights would spread */
    TX_FAULT_BAD_INDEX,  /* the detail is the index, cut off at TX_FAULT_LARGEST_DETAIL */
    TX_FAULT_EXPIRED     /* a persistent kernel gave up a wait; this replaces any other fault */
} tx_fault_kind;

enum { TX_FAULT_KINDS = 8, TX_FAULT_LARGEST_DETAIL = (1 << 28) - 1 };

typedef struct {
    uint32_t site;
    int32_t fault;
} tx_status_bits;

/* What the host needs to know of a launch that may report a fault. No string is NULL. */
typedef struct tx_site {
    const char *node;
    const char *rows; /* the node that computes the rows that it normalises; else empty */
    bool is_wide;     /* it stores floats already, so only a run in f32 avoids its overflow */

    /* Of a check of indices, for its message; else empty. */
    const char *subject, *bounds;

    /* In a region, that of the next phase; else NULL. The detail of a fault there counts its phase. */
    const struct tx_site *next;
    uint32_t next_number; /* which takes its place among a session's sites */
} tx_site;

#endif
