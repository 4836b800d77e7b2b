/* A dialect is what one maker's compiler accepts beyond standard OpenCL C. */
#ifndef TX_HARDWARE_DIALECT_H
#define TX_HARDWARE_DIALECT_H

#include <stdbool.h>

typedef struct {
    const char *name;
    bool is_emulated; /* every helper is a twin in standard OpenCL C, so that any device runs the kernels */
    bool shuffles;    /* the work-items of a sub-group can swap registers */
    const char *matrix_support; /* the copies and loads that feed its matrix instructions */
} tx_dialect;

#endif
