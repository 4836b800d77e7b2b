/* The sliding window that convolutions and pools share. Axis k here is axis k + 2 of the tensors. */
#ifndef TX_ONNX_LOWERING_WINDOW_H
#define TX_ONNX_LOWERING_WINDOW_H

#include "onnx/lowering/lowering.h"

typedef enum { TX_PAD_GIVEN, TX_PAD_SAME_UPPER, TX_PAD_SAME_LOWER, TX_PAD_VALID } tx_auto_pad;

typedef struct {
    uint32_t rank;
    tx_auto_pad auto_pad;
    int64_t kernel[TX_MAX_RANK], stride[TX_MAX_RANK], dilation[TX_MAX_RANK];
    const tx_expr *before[TX_MAX_RANK], *after[TX_MAX_RANK]; /* padding */
    tx_dims output;
} tx_window;

/* Reads the strides, the dilations and the padding alone. */
tx_status tx_window_read_steps(tx_lowering *l, uint32_t rank, tx_window *out);

/* Reads the attributes, leaving `output` empty. Without `weights`, kernel_shape is required. */
tx_status tx_window_read(tx_lowering *l, const tx_value *weights, tx_window *out);

/* `count` integers of at least `least` from an attribute; `out` is unchanged if that is absent. */
tx_status tx_window_list(tx_lowering *l, const char *name, uint32_t count, int64_t least, int64_t *out);

/* How many input elements the kernel spans along an axis. */
static inline int64_t tx_window_span(const tx_window *w, uint32_t axis)
{
    return (w->kernel[axis] - 1) * w->dilation[axis] + 1;
}

/* Shares `total` between both ends of an axis, as auto_pad says. */
void tx_window_share_padding(tx_lowering *l, tx_window *w, uint32_t axis, const tx_expr *total);

/* Slides the window over the first input, which gives `output`. */
tx_status tx_window_slide(tx_lowering *l, tx_window *w);

/* The input position of a tap, for the output variable of that axis. It may lie in the padding. */
const tx_expr *tx_window_position(tx_lowering *l, const tx_window *w, uint32_t axis, const tx_expr *place,
                                  const tx_expr *tap);

/* Adds a loop over each kernel axis to `inner`, its variable to `taps` and its input position to `index`. The
 * last axes of `shape` are the output's. Gives whether the position is inside the input. */
const tx_expr *tx_window_loops(tx_lowering *l, const tx_window *w, const tx_dims *shape, tx_dims *inner,
                               tx_dims *taps, tx_dims *index);

#endif
