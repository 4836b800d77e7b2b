/* Conv, ConvTranspose and Col2Im. */
#include "onnx/lowering/window.h"
#include "onnx/ops/shared.h"

/* The loops over batch, group and output channel. A group of several input channels has an axis of its own,
 * so that it is a batch of matrix products. */
typedef struct {
    tx_dims shape, inner;
    const tx_expr *batch, *group, *output, *input; /* the last two count within the group */
} nest;

static nest open_nest(tx_lowering *l, int64_t groups, const tx_expr *inputs, const tx_expr *outputs,
                      const tx_dims *places)
{
    tx_pool *pool = l->pool;
    nest n = { .group = tx_int(pool, 0) };
    n.batch = tx_add_axis(l, &n.shape, l->in[0]->shape.at[0]);
    if (groups > 1 && tx_is_int(inputs, 1)) {
        const tx_expr *channel = tx_add_axis(l, &n.shape, tx_times(l, outputs, groups));
        n.group = tx_floor_div(pool, channel, outputs);
        n.output = tx_mod(pool, channel, outputs);
    } else {
        if (groups > 1)
            n.group = tx_add_axis(l, &n.shape, tx_int(pool, groups));
        n.output = tx_add_axis(l, &n.shape, outputs);
    }
    tx_push_axes(&n.shape, places);
    n.input = tx_add_inner_axis(l, &n.shape, &n.inner, inputs);
    return n;
}

static const tx_expr *in_group(tx_lowering *l, const nest *n, const tx_expr *each, const tx_expr *channel)
{
    return tx_add(l->pool, tx_mul(l->pool, n->group, each), channel);
}

static tx_status refuse_channels(tx_lowering *l, int64_t groups)
{
    return tx_refuse(l, "weights of shape %s with group=%" PRId64 " do not fit an input of shape %s",
                     tx_shape_text(l, &l->in[1]->shape), groups, tx_shape_text(l, &l->in[0]->shape));
}

/* The variant, unless it is 0, is the type of a result without a bias. */
tx_status tx_lower_conv(tx_lowering *l)
{
    const tx_value *x = l->in[0], *weights = l->in[1];
    tx_window w;
    TX_TRY(tx_window_read(l, weights, &w));
    int64_t groups = tx_attribute_count(l, "group", 1);
    const tx_expr *inputs = weights->shape.at[1], *outputs;
    if (!tx_size_divide(l, weights->shape.at[0], groups, &outputs) ||
        !tx_sizes_equal(l, x->shape.at[1], tx_times(l, inputs, groups)))
        return refuse_channels(l, groups);
    TX_TRY(tx_window_slide(l, &w));
    nest n = open_nest(l, groups, inputs, outputs, &w.output);
    tx_dims index = { 2, { n.batch, in_group(l, &n, inputs, n.input) } };
    tx_dims taps = { 2, { in_group(l, &n, outputs, n.output), n.input } };
    const tx_expr *inside = tx_window_loops(l, &w, &n.shape, &n.inner, &taps, &index);
    const tx_expr *data = tx_graph_load_if(l->graph, x, &index, inside),
                  *weight = tx_graph_load(l->graph, weights, &taps);
    tx_dims shape = { 2, { x->shape.at[0], weights->shape.at[0] } };
    tx_push_axes(&shape, &w.output);
    tx_dtype type = l->variant ? (tx_dtype)l->variant : x->type;
    TX_TRY(tx_put_contract(l, l->in[2] ? data->type : type, &n.shape, &n.inner, data, weight, l->out));
    if (l->in[2]) {
        TX_TRY(tx_expect_vector(l, 2, shape.at[1]));
        const tx_expr *biased =
            tx_add(l->pool, tx_load_own(l, l->out[0]), tx_load_at(l, l->in[2], taps.at[0]));
        TX_TRY(tx_put_map(l, x->type, &n.shape, biased, l->out));
    }
    return shape.rank == n.shape.rank ? TX_OK : tx_put_reshape(l, l->out[0], &shape, l->out);
}

/* ---- ConvTranspose ---- */

static tx_status size_transposed(tx_lowering *l, tx_window *w)
{
    tx_pool *pool = l->pool;
    int64_t extra[TX_MAX_RANK] = { 0 }, asked[TX_MAX_RANK] = { 0 };
    const tx_onnx_attribute *shape = tx_attribute(l, "output_shape");
    uint32_t skipped = shape && shape->ints.count == w->rank + 2 ? 2 : 0;
    TX_TRY(tx_window_list(l, "output_padding", w->rank, 0, extra));
    TX_TRY(tx_window_list(l, "output_shape", w->rank + skipped, 1, asked));
    for (uint32_t axis = 0; axis < w->rank; axis++) {
        const tx_expr *size = tx_times(l, l->in[0]->shape.at[axis + 2], w->stride[axis]);
        const tx_expr *full = tx_plus(l, size, tx_window_span(w, axis) + extra[axis] - w->stride[axis]);
        if (asked[skipped + axis])
            size = tx_int(pool, asked[skipped + axis]);
        else if (w->auto_pad == TX_PAD_GIVEN || w->auto_pad == TX_PAD_VALID)
            size = NULL;
        if (size)
            tx_window_share_padding(l, w, axis,
                                    tx_binary(pool, TX_OP_MAX, tx_sub(pool, full, size), tx_int(pool, 0)));
        tx_push_axis(&w->output,
                     size ? size : tx_sub(pool, full, tx_add(pool, w->before[axis], w->after[axis])));
    }
    return tx_check_shape(l, &w->output);
}

/* Output place o, with p = o + padding, takes only the taps k = p (mod stride). So each remainder, or phase,
 * is an ordinary convolution with a kernel shorter by the stride, and the output interleaves the phases. A
 * dilated kernel keeps one phase and skips the taps that fall between inputs. */
tx_status tx_lower_conv_transpose(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *x = l->in[0], *weights = l->in[1];
    tx_window w;
    TX_TRY(tx_window_read(l, weights, &w));
    int64_t groups = tx_attribute_count(l, "group", 1);
    const tx_expr *inputs, *outputs = weights->shape.at[1];
    if (!tx_size_divide(l, weights->shape.at[0], groups, &inputs) ||
        !tx_sizes_equal(l, x->shape.at[1], weights->shape.at[0]))
        return refuse_channels(l, groups);
    TX_TRY(size_transposed(l, &w));

    tx_dims phases = { 0 }, places = { 0 };
    for (uint32_t axis = 0; axis < w.rank; axis++) {
        int64_t count = w.dilation[axis] == 1 ? w.stride[axis] : 1;
        const tx_expr *skipped = tx_mod(pool, w.before[axis], tx_int(pool, count));
        tx_push_axis(&phases, tx_int(pool, count));
        tx_push_axis(&places, tx_blocks(pool, tx_add(pool, w.output.at[axis], skipped), count));
    }
    TX_TRY(tx_check_shape(l, &phases));
    const tx_expr *phased = tx_mul(pool, outputs, tx_dims_product(pool, &phases));
    nest n = open_nest(l, groups, inputs, phased, &places);
    tx_dims phase = tx_unflatten(pool, tx_floor_div(pool, n.output, outputs), &phases);
    tx_dims index = { 2, { n.batch, in_group(l, &n, inputs, n.input) } };
    tx_dims taps = { 2, { index.at[1], tx_mod(pool, n.output, outputs) } };
    const tx_expr *inside = tx_bool(pool, true), *tapped = inside;
    for (uint32_t axis = 0; axis < w.rank; axis++) {
        int64_t count = phases.at[axis]->value.i;
        const tx_expr *step =
            tx_add_inner_axis(l, &n.shape, &n.inner, tx_int(pool, tx_ceil_div(w.kernel[axis], count)));
        const tx_expr *place = tx_var(pool, n.shape.rank - w.rank + axis, places.at[axis]);
        const tx_expr *at = tx_mad(pool, step, -w.dilation[axis],
                                   tx_add(pool, place, tx_floor_div(pool, w.before[axis], phases.at[axis])));
        const tx_expr *apart = tx_int(pool, w.stride[axis] / count);
        tx_push_axis(&taps, tx_mad(pool, step, count, phase.at[axis]));
        tx_push_axis(&index, tx_floor_div(pool, at, apart));
        tapped = tx_and(pool, tapped, tx_less(pool, taps.at[axis + 2], tx_int(pool, w.kernel[axis])));
        inside = tx_and(pool, inside, tx_equal(pool, tx_mod(pool, at, apart), tx_int(pool, 0)));
        inside = tx_and(pool, inside, tx_within(pool, index.at[axis + 2], x->shape.at[axis + 2]));
    }
    const tx_expr *data = tx_graph_load_if(l->graph, x, &index, inside);
    tx_value *sums;
    TX_TRY(tx_put_contract(l, data->type, &n.shape, &n.inner, data,
                           tx_graph_load_if(l->graph, weights, &taps, tapped), &sums));

    tx_dims shape = { 2, { x->shape.at[0], tx_times(l, outputs, groups) } };
    tx_push_axes(&shape, &w.output);
    tx_dims point = tx_dims_vars(pool, &shape, 0);
    for (uint32_t axis = 0; axis < w.rank; axis++) {
        const tx_expr *padded =
            tx_add(pool, point.at[axis + 2], tx_mod(pool, w.before[axis], phases.at[axis]));
        phase.at[axis] = tx_mod(pool, padded, phases.at[axis]);
        places.at[axis] = tx_floor_div(pool, padded, phases.at[axis]);
    }
    const tx_expr *group = tx_floor_div(pool, point.at[1], outputs);
    const tx_expr *within = tx_add(pool, tx_mul(pool, tx_flatten(pool, &phase, &phases), outputs),
                                   tx_mod(pool, point.at[1], outputs));
    index = (tx_dims){ 3, { point.at[0], group, within } };
    if (n.shape.rank == shape.rank)
        index = (tx_dims){ 2, { point.at[0], tx_add(pool, tx_mul(pool, group, phased), within) } };
    tx_push_axes(&index, &places);
    const tx_expr *body = tx_graph_load(l->graph, sums, &index);
    if (l->in[2]) {
        TX_TRY(tx_expect_vector(l, 2, shape.at[1]));
        body = tx_add(pool, body, tx_load_at(l, l->in[2], point.at[1]));
    }
    return tx_put_map(l, x->type, &shape, body, l->out);
}

/* ---- Col2Im: each place sums the taps that fall on it ---- */

tx_status tx_lower_columns_to_image(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *x = l->in[0];
    tx_dims image, kernel, places = { 0 }, inner = { 0 }, taps = { 0 }, place = { 0 };
    tx_window w;
    TX_TRY(tx_expect_rank(l, 0, 3, 3));
    TX_TRY(tx_host_shape(l, 1, &image));
    TX_TRY(tx_expect_vector(l, 2, tx_int(pool, image.rank)));
    TX_TRY(tx_host_shape(l, 2, &kernel));
    TX_TRY(tx_check_rank(l, image.rank + 2));
    TX_TRY(tx_check_shape(l, &image));
    TX_TRY(tx_check_shape(l, &kernel));
    TX_TRY(tx_window_read_steps(l, image.rank, &w));
    const tx_expr *tap_count = tx_dims_product(pool, &kernel), *inside = tx_bool(pool, true);
    tx_dims shape = { 2, { x->shape.at[0], tx_floor_div(pool, x->shape.at[1], tap_count) } };
    tx_push_axes(&shape, &image);
    tx_dims at = tx_dims_vars(pool, &shape, 0);
    for (uint32_t axis = 0; axis < image.rank; axis++) {
        const tx_expr *stride = tx_int(pool, w.stride[axis]);
        const tx_expr *padded = tx_add(pool, image.at[axis], tx_add(pool, w.before[axis], w.after[axis]));
        const tx_expr *starts = tx_mad(pool, tx_plus(l, kernel.at[axis], -1), -w.dilation[axis], padded);
        tx_push_axis(&places, tx_blocks(pool, starts, w.stride[axis]));
        tx_push_axis(&taps, tx_add_inner_axis(l, &shape, &inner, kernel.at[axis]));
        const tx_expr *start =
            tx_mad(pool, taps.at[axis], -w.dilation[axis], tx_add(pool, at.at[axis + 2], w.before[axis]));
        tx_push_axis(&place, tx_floor_div(pool, start, stride));
        inside = tx_and(pool, inside, tx_equal(pool, tx_mod(pool, start, stride), tx_int(pool, 0)));
        inside = tx_and(pool, inside, tx_within(pool, start, starts));
    }
    TX_TRY(tx_check_shape(l, &places));
    TX_TRY(tx_expect_shape(
        l, 0,
        &(tx_dims){ 3,
                    { shape.at[0], tx_mul(pool, shape.at[1], tap_count), tx_dims_product(pool, &places) } }));
    tx_dims index = { 3,
                      { at.at[0],
                        tx_add(pool, tx_mul(pool, at.at[1], tap_count), tx_flatten(pool, &taps, &kernel)),
                        tx_flatten(pool, &place, &places) } };
    return tx_put_reduce(l, x->type, &shape, &inner, TX_REDUCE_SUM,
                         tx_graph_load_if(l->graph, x, &index, inside), l->out);
}
