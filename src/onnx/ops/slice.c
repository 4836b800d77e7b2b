/* Operators that cut tensors apart, join them or pad them. */
#include "onnx/ops/shared.h"

/* ---- Slice and Split ---- */

/* A slice's bound, counted from the front and clamped. Guards keep it a plain expression of the sizes. */
static const tx_expr *slice_bound(tx_lowering *l, const tx_expr *bound, const tx_expr *extent, int64_t low,
                                  int64_t past)
{
    const tx_expr *high = tx_plus(l, extent, past);
    if (tx_size_below(l, bound, -TX_MAX_ELEMENTS))
        return tx_int(l->pool, low);
    if (!tx_size_below(l, bound, TX_MAX_ELEMENTS))
        return high;
    if (tx_size_below(l, bound, 0))
        bound = tx_add(l->pool, bound, extent);
    if (tx_size_below(l, bound, low))
        return tx_int(l->pool, low);
    return tx_holds(l->pool, tx_less(l->pool, high, bound)) ? high : bound;
}

tx_status tx_lower_slice(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_dims shape = l->in[0]->shape, index = tx_dims_vars(pool, &shape, 0);
    tx_numbers starts, ends, steps;
    tx_axis_list axes;
    TX_TRY(tx_host_ints(l, 1, "starts", &starts));
    TX_TRY(tx_host_ints(l, 2, "ends", &ends));
    TX_TRY(tx_host_axes(l, 3, shape.rank, &axes));
    TX_TRY(tx_host_ints(l, 4, NULL, &steps));
    if (!starts.given || starts.count > shape.rank || ends.count != starts.count ||
        (axes.given && axes.count != starts.count) || (steps.given && steps.count != starts.count))
        return tx_refuse(l, "starts, ends, axes and steps must have one length, at most the input's rank");
    for (uint32_t i = 0; i < starts.count; i++) {
        uint32_t axis = axes.given ? axes.at[i] : i;
        int64_t step = steps.given ? tx_fix(pool, steps.at[i]).i : 1;
        if (step == 0)
            return tx_refuse(l, "a step is 0");
        step = tx_max(-TX_MAX_ELEMENTS, tx_min(step, TX_MAX_ELEMENTS));
        int64_t back = step < 0 ? -1 : 0;
        const tx_expr *start = slice_bound(l, starts.at[i], shape.at[axis], 0, back);
        const tx_expr *end = slice_bound(l, ends.at[i], shape.at[axis], back, back);
        const tx_expr *span = back ? tx_sub(pool, start, end) : tx_sub(pool, end, start);
        bool empty = tx_size_below(l, span, 0) || (back && tx_size_below(l, shape.at[axis], 1));
        shape.at[axis] = empty ? tx_int(pool, 0) : tx_blocks(pool, span, back ? -step : step);
        index.at[axis] = tx_mad(pool, tx_var(pool, axis, shape.at[axis]), step, start);
    }
    return tx_put_view(l, &shape, &index);
}

tx_status tx_lower_split(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    uint32_t axis;
    tx_numbers lengths;
    int64_t count = (int64_t)l->output_count;
    TX_TRY(tx_attribute_axis(l, 0, &axis));
    TX_TRY(tx_host_ints(l, 1, "split", &lengths));
    int64_t asked = lengths.count ? (int64_t)lengths.count : tx_attribute_int(l, "num_outputs", count);
    if (asked != count)
        return tx_refuse(l, "it has %" PRId64 " outputs for %" PRId64 " parts", count, asked);
    const tx_expr *extent = l->in[0]->shape.at[axis], *start = tx_int(pool, 0), *even = NULL;
    if (!lengths.count && !tx_size_divide(l, extent, count, &even) && l->opset >= 18)
        even = tx_blocks(pool, extent, count);
    for (int64_t i = 0; i < count; i++) {
        const tx_expr *left = tx_sub(pool, extent, start), *length = even ? even : lengths.at[i];
        if (tx_holds(pool, tx_less(pool, left, length))) {
            if (!even)
                return tx_refuse(l, "the parts are longer than the axis, of %" PRId64, tx_hint(pool, extent));
            length = left;
        }
        TX_TRY(tx_put_part(l, l->in[0], axis, start, length, &l->out[i]));
        start = tx_add(pool, start, length);
    }
    if (!tx_sizes_equal(l, start, extent))
        return tx_refuse(l, "the parts add up to %" PRId64 ", not %" PRId64, tx_hint(pool, start),
                         tx_hint(pool, extent));
    return TX_OK;
}

/* ---- Concat ---- */

/* A dense block joins all that came before at each layer. The builder gives an old value for a join that it
 * has seen, which then stands for its parts. */
static tx_status reuse_joins(tx_lowering *l, tx_value **parts, size_t count, uint32_t axis, size_t *first)
{
    for (*first = 0; *first + 2 < count; ++*first) {
        size_t known = l->graph->values.count;
        tx_value *joined;
        TX_TRY(tx_put_concat(l, parts + *first, 2, axis, &joined));
        if (joined->id >= known || joined->kind != TX_VALUE_COMPUTED)
            break;
        parts[*first + 1] = joined;
    }
    return TX_OK;
}

tx_status tx_lower_concat(tx_lowering *l)
{
    uint32_t axis;
    if (l->opset >= 4)
        TX_TRY(tx_require_attribute(l, "axis"));
    TX_TRY(tx_attribute_axis(l, 1, &axis));
    size_t first;
    tx_value **parts =
        tx_arena_copy(l->graph->arena, (const void *)l->in, l->input_count * sizeof(tx_value *));
    if (!parts)
        return tx_fail_memory(l->err);
    TX_TRY(reuse_joins(l, parts, l->input_count, axis, &first));
    return tx_put_concat(l, parts + first, l->input_count - first, axis, l->out);
}

/* ---- Pad, CenterCropPad and Trilu ---- */

typedef enum { PAD_CONSTANT, PAD_REFLECT, PAD_EDGE, PAD_WRAP } pad_mode;

/* The element of [0, extent) that stands for one outside it. */
static const tx_expr *fold_inside(tx_lowering *l, pad_mode mode, const tx_expr *at, const tx_expr *extent)
{
    tx_pool *pool = l->pool;
    if (mode == PAD_WRAP)
        return tx_mod(pool, at, extent);
    if (mode == PAD_EDGE || tx_size_below(l, extent, 2))
        return tx_clamped_index(l, at, extent);
    const tx_expr *period = tx_mad(pool, extent, 2, tx_int(pool, -2)), *phase = tx_mod(pool, at, period);
    return tx_binary(pool, TX_OP_MIN, phase, tx_sub(pool, period, phase));
}

tx_status tx_lower_pad(tx_lowering *l)
{
    static const char *const modes[] = { "constant", "reflect", "edge", "wrap", NULL };
    tx_pool *pool = l->pool;
    const tx_value *x = l->in[0];
    pad_mode mode = (pad_mode)tx_attribute_choice(l, "mode", modes);
    tx_numbers pads;
    tx_axis_list axes;
    TX_TRY(tx_host_ints(l, 1, l->opset < 2 ? "paddings" : "pads", &pads));
    TX_TRY(tx_host_axes(l, 3, x->shape.rank, &axes));
    size_t count = axes.given ? axes.count : x->shape.rank;
    if (pads.count != 2 * count)
        return tx_refuse(l, "there are %zu pads for %zu axes", pads.count, count);
    tx_dims shape = x->shape, index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *zero = tx_int(pool, 0), *inside = tx_bool(pool, true);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t axis = axes.given ? axes.at[i] : i;
        const tx_expr *before = pads.at[i], *after = pads.at[count + i], *extent = x->shape.at[axis];
        TX_TRY(tx_check_shape(l, &(tx_dims){ 1, { tx_unary(pool, TX_OP_ABS, before) } }));
        TX_TRY(tx_check_shape(l, &(tx_dims){ 1, { tx_unary(pool, TX_OP_ABS, after) } }));
        shape.at[axis] = tx_add(pool, extent, tx_add(pool, before, after));
        index.at[axis] = tx_sub(pool, tx_var(pool, axis, shape.at[axis]), before);
        if (mode == PAD_CONSTANT) {
            inside = tx_and(pool, inside, tx_within(pool, index.at[axis], extent));
        } else if (!tx_size_below(l, before, 1) || !tx_size_below(l, after, 1)) {
            /* Negative pads crop first. */
            const tx_expr *skipped = tx_size_below(l, before, 0) ? tx_sub(pool, zero, before) : zero;
            const tx_expr *kept =
                tx_add(pool, tx_sub(pool, extent, skipped), tx_size_below(l, after, 0) ? after : zero);
            if (tx_size_below(l, kept, 1))
                return tx_refuse(l, "axis %" PRIu32 " has no elements to pad with", axis);
            index.at[axis] =
                tx_add(pool, fold_inside(l, mode, tx_sub(pool, index.at[axis], skipped), kept), skipped);
        }
    }
    const tx_expr *fill = tx_number(pool, x->type, tx_attribute_float(l, "value", 0));
    if (l->in[2] && !tx_is_int(tx_dims_product(pool, &l->in[2]->shape), 0))
        fill = tx_load_scalar(l, 2, fill);
    const tx_expr *body = tx_graph_load_if(l->graph, x, &index, inside);
    if (fill != tx_number(pool, x->type, 0))
        body = tx_select(pool, inside, body, fill);
    return tx_put_map(l, x->type, &shape, body, l->out);
}

tx_status tx_lower_center_crop_pad(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *x = l->in[0];
    tx_dims sizes, shape = x->shape, index = tx_dims_vars(pool, &shape, 0);
    tx_axis_list axes;
    TX_TRY(tx_host_axes(l, l->input_count, shape.rank, &axes));
    TX_TRY(tx_expect_vector(l, 1, tx_int(pool, axes.given ? axes.count : shape.rank)));
    TX_TRY(tx_host_shape(l, 1, &sizes));
    TX_TRY(tx_check_shape(l, &sizes));
    const tx_expr *inside = tx_bool(pool, true);
    for (uint32_t i = 0; i < sizes.rank; i++) {
        uint32_t axis = axes.given ? axes.at[i] : i;
        const tx_expr *start = tx_over(l, tx_sub(pool, shape.at[axis], sizes.at[i]), tx_int(pool, 2));
        shape.at[axis] = sizes.at[i];
        index.at[axis] = tx_add(pool, tx_var(pool, axis, sizes.at[i]), start);
        inside = tx_and(pool, inside, tx_within(pool, index.at[axis], x->shape.at[axis]));
    }
    return tx_put_map(l, x->type, &shape, tx_graph_load_if(l->graph, x, &index, inside), l->out);
}

tx_status tx_lower_trilu(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    tx_dims index = tx_dims_vars(pool, &l->in[0]->shape, 0);
    const tx_expr *diagonal = tx_sub(pool, index.at[index.rank - 1], index.at[index.rank - 2]);
    const tx_expr *limit = tx_cast(pool, TX_INT64, tx_load_scalar(l, 1, tx_int(pool, 0)));
    const tx_expr *cut =
        tx_attribute_int(l, "upper", 1) ? tx_less(pool, diagonal, limit) : tx_less(pool, limit, diagonal);
    const tx_expr *x = tx_load_own(l, l->in[0]);
    return tx_put_like_input(l, tx_select(pool, cut, tx_number_like(l, x, 0), x));
}
