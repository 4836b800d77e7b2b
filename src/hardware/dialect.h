/* A dialect is what one maker's compiler accepts beyond standard OpenCL C. */
#ifndef TX_HARDWARE_DIALECT_H
#define TX_HARDWARE_DIALECT_H

#include <stdbool.h>

typedef struct {
    const char *name;
    bool is_emulated; /* every helper is a twin in standard OpenCL C, so that any device runs the kernels */
    bool shuffles;    /* the work-items of a sub-group can swap registers */
    const char *pipeline;       /* lets some warps fill buffers for others; it needs hidden instructions */
    const char *matrix_support; /* the copies and loads that feed its matrix instructions */
    const char *chunks;         /* follows that, and rounds what they cannot copy */

    /* OpenCL C in place of that in compiler/codegen. Each may be NULL. */
    const char *helpers, *watch, *gate; /* for standard.cl, standard_watch.cl and standard_gate.cl */
    const char *pasted_stages;          /* for standard_call.cl, where hidden instructions are uncovered */
    const char *approximations;         /* activations that are only as exact as halves */
    const char *streaming;              /* store_streamed, whose data the cache gives up first */
    const char *rounded_bytes;          /* round_char and its kin, which convert with saturation */
} tx_dialect;

#endif
