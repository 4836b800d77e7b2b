/* Reads a window's attributes and works out its output size and padding. */
#include "onnx/lowering/window.h"

tx_status tx_window_list(tx_lowering *l, const char *name, uint32_t count, int64_t least, int64_t *out)
{
    tx_numbers numbers;
    TX_TRY(tx_attribute_ints(l, name, &numbers));
    if (numbers.count != 0 && numbers.count != count)
        return tx_refuse(l, "%s has %zu values, not %" PRIu32, name, numbers.count, count);
    for (size_t i = 0; i < numbers.count; i++) {
        out[i] = numbers.at[i]->value.i;
        if (out[i] < least || out[i] > INT32_MAX)
            return tx_refuse(l, "%s has the value %" PRId64 ", outside %" PRId64 " to %d", name, out[i],
                             least, INT32_MAX);
    }
    return TX_OK;
}

tx_status tx_window_read_steps(tx_lowering *l, uint32_t rank, tx_window *out)
{
    static const char *const modes[] = { "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL };
    *out = (tx_window){ .rank = rank, .auto_pad = (tx_auto_pad)tx_attribute_choice(l, "auto_pad", modes) };
    int64_t pads[2 * TX_MAX_RANK] = { 0 };
    if (out->auto_pad == TX_PAD_GIVEN)
        TX_TRY(tx_window_list(l, "pads", 2 * rank, 0, pads));
    for (uint32_t axis = 0; axis < rank; axis++) {
        out->stride[axis] = out->dilation[axis] = 1;
        out->before[axis] = tx_int(l->pool, pads[axis]);
        out->after[axis] = tx_int(l->pool, pads[rank + axis]);
    }
    TX_TRY(tx_window_list(l, "strides", rank, 1, out->stride));
    return tx_window_list(l, "dilations", rank, 1, out->dilation);
}

tx_status tx_window_read(tx_lowering *l, const tx_value *weights, tx_window *out)
{
    TX_TRY(tx_expect_rank(l, 0, 3, TX_MAX_RANK));
    uint32_t rank = l->in[0]->shape.rank - 2;
    if (weights && weights->shape.rank != rank + 2)
        return tx_refuse(l, "weights of shape %s do not fit an input of shape %s",
                         tx_shape_text(l, &weights->shape), tx_shape_text(l, &l->in[0]->shape));
    TX_TRY(tx_window_read_steps(l, rank, out));
    TX_TRY(tx_window_list(l, "kernel_shape", rank, 1, out->kernel));
    for (uint32_t axis = 0; axis < rank; axis++) {
        int64_t size = weights ? tx_fix(l->pool, weights->shape.at[axis + 2]).i : out->kernel[axis];
        if (size < 1 || size > INT32_MAX || (out->kernel[axis] && out->kernel[axis] != size))
            return tx_refuse(l, weights ? "kernel_shape and the weights do not give one kernel"
                                        : "attribute kernel_shape is missing");
        out->kernel[axis] = size;
    }
    return TX_OK;
}

void tx_window_share_padding(tx_lowering *l, tx_window *w, uint32_t axis, const tx_expr *total)
{
    const tx_expr *half = tx_floor_div(l->pool, total, tx_int(l->pool, 2));
    w->before[axis] = w->auto_pad == TX_PAD_SAME_UPPER ? half : tx_sub(l->pool, total, half);
    w->after[axis] = tx_sub(l->pool, total, w->before[axis]);
}

tx_status tx_window_slide(tx_lowering *l, tx_window *w)
{
    tx_pool *pool = l->pool;
    bool round_up = w->auto_pad == TX_PAD_GIVEN && tx_attribute_int(l, "ceil_mode", 0);
    for (uint32_t axis = 0; axis < w->rank; axis++) {
        const tx_expr *size = l->in[0]->shape.at[axis + 2];
        int64_t stride = w->stride[axis], span = tx_window_span(w, axis);
        if (w->auto_pad == TX_PAD_SAME_UPPER || w->auto_pad == TX_PAD_SAME_LOWER) {
            const tx_expr *count = tx_blocks(pool, size, stride);
            const tx_expr *lacking =
                tx_sub(pool, tx_mad(pool, count, stride, tx_int(pool, span - stride)), size);
            tx_window_share_padding(l, w, axis, tx_binary(pool, TX_OP_MAX, lacking, tx_int(pool, 0)));
            tx_push_axis(&w->output, count);
            continue;
        }
        const tx_expr *reach = tx_add(pool, size, w->before[axis]);
        const tx_expr *room =
            tx_plus(l, tx_add(pool, reach, w->after[axis]), (round_up ? stride - 1 : 0) - span);
        if (tx_size_below(l, room, 0))
            return tx_refuse(l, "a window of %" PRId64 " does not fit axis %" PRIu32 " of shape %s", span,
                             axis + 2, tx_shape_text(l, &l->in[0]->shape));
        const tx_expr *count = tx_plus(l, tx_floor_div(pool, room, tx_int(pool, stride)), 1);
        /* Rounding up adds no window that starts in the padding at the end. */
        tx_push_axis(&w->output,
                     round_up ? tx_binary(pool, TX_OP_MIN, count, tx_blocks(pool, reach, stride)) : count);
    }
    return TX_OK;
}

const tx_expr *tx_window_position(tx_lowering *l, const tx_window *w, uint32_t axis, const tx_expr *place,
                                  const tx_expr *tap)
{
    return tx_sub(l->pool, tx_mad(l->pool, place, w->stride[axis], tx_times(l, tap, w->dilation[axis])),
                  w->before[axis]);
}

const tx_expr *tx_window_loops(tx_lowering *l, const tx_window *w, const tx_dims *shape, tx_dims *inner,
                               tx_dims *taps, tx_dims *index)
{
    tx_pool *pool = l->pool;
    const tx_expr *inside = tx_bool(pool, true);
    for (uint32_t axis = 0; axis < w->rank; axis++) {
        const tx_expr *tap = tx_add_inner_axis(l, shape, inner, tx_int(pool, w->kernel[axis]));
        const tx_expr *place = tx_var(pool, shape->rank - w->rank + axis, w->output.at[axis]);
        const tx_expr *position = tx_window_position(l, w, axis, place, tap);
        tx_push_axis(taps, tap);
        tx_push_axis(index, position);
        if (!tx_is_int(w->before[axis], 0) || !tx_is_int(w->after[axis], 0) ||
            tx_attribute_int(l, "ceil_mode", 0))
            inside = tx_and(pool, inside, tx_within(pool, position, l->in[0]->shape.at[axis + 2]));
    }
    return inside;
}
