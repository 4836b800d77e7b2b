/* Cells pass values between the segments of a model. There is one for each name that the model defines, and
 * then one for each of its outputs. The compiler and the input guards see them only as described here. */
#ifndef TX_MODULE_CELLS_H
#define TX_MODULE_CELLS_H

#include "ir/layout/layout.h"

#define TX_NO_CELL UINT32_MAX

typedef struct {
    tx_shape shape;  /* of type TX_UNDEFINED for a sequence or an empty optional */
    uint8_t varying; /* a bit for each axis to keep symbolic */
    bool is_sizes;   /* a few integers that the host has computed from shapes */
    bool grows;      /* it is fed back, and has room to grow along the outermost axis of its form */
} tx_outline;

typedef struct {
    tx_scalar value;
    bool varies;
} tx_element;

/* What the cells hold when a segment starts. Asking for an element may wait for the device. */
typedef struct {
    tx_outline (*outline)(void *context, size_t cell);
    tx_form (*form)(void *context, size_t cell); /* zero, unless its memory has a form of its own */
    tx_status (*element)(void *context, size_t cell, int64_t position, tx_element *out, tx_error *err);
    void *context;
} tx_cell_view;

/* Random operators read a word of a hidden cell: the first if they have a seed. */
enum { TX_STREAM_SEEDED, TX_STREAM_UNSEEDED, TX_RANDOM_STREAMS };
static inline tx_shape tx_random_state_shape(void)
{
    return (tx_shape){ .type = TX_UINT64, .rank = 1, .dims = { TX_RANDOM_STREAMS } };
}

#endif
