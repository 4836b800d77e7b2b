/* Reading a tensor at coordinates that are data: GridSample and its grid, DeformConv, and regions. */
#include "onnx/lowering/window.h"
#include "onnx/ops/flow.h"
#include "onnx/ops/shared.h"

#include <math.h>

typedef enum { LINEAR, NEAREST, CUBIC } filter;
typedef enum { ZEROS, BORDER, REFLECTION } padding;

typedef struct {
    filter filter;
    padding padding;
    bool corners;
    bool takes_largest;                      /* of the weighted neighbours, instead of their sum */
    const tx_expr *coordinates[TX_MAX_RANK]; /* by axis of the input, in elements */
} sampler;

/* Brings a coordinate into the input, unless the padding is zeros. */
static const tx_expr *fold(tx_lowering *l, const sampler *s, const tx_expr *x, const tx_expr *size)
{
    tx_pool *pool = l->pool;
    const tx_expr *zero = tx_number_like(l, x, 0), *last = tx_cast(pool, x->type, tx_plus(l, size, -1));
    if (s->padding == REFLECTION) {
        const tx_expr *margin = tx_number_like(l, x, s->corners ? 0 : 0.5);
        const tx_expr *period = tx_cast(
            pool, x->type,
            tx_binary(pool, TX_OP_MAX, tx_times(l, tx_plus(l, size, -s->corners), 2), tx_int(pool, 1)));
        const tx_expr *phase =
            tx_binary(pool, TX_OP_REM, tx_unary(pool, TX_OP_ABS, tx_add(pool, x, margin)), period);
        x = tx_sub(pool, tx_binary(pool, TX_OP_MIN, phase, tx_sub(pool, period, phase)), margin);
    }
    return s->padding == ZEROS ? x : tx_clamped(l, x, zero, last);
}

/* Samples along the axes from `axis` on. */
static const tx_expr *sample(tx_lowering *l, const sampler *s, tx_dims index, const tx_expr *valid,
                             uint32_t axis)
{
    tx_pool *pool = l->pool;
    if (axis >= index.rank)
        return tx_graph_load_if(l->graph, l->in[0], &index, valid);
    const tx_expr *size = l->in[0]->shape.at[axis], *total = NULL;
    const tx_expr *x = s->filter == CUBIC ? s->coordinates[axis] : fold(l, s, s->coordinates[axis], size);
    const tx_expr *base = tx_unary(pool, s->filter == NEAREST ? TX_OP_ROUND : TX_OP_FLOOR, x);
    int first = s->filter == CUBIC ? -1 : 0, last = s->filter == CUBIC ? 2 : s->filter == LINEAR;
    for (int tap = first; tap <= last; tap++) {
        const tx_expr *at = tx_add(pool, base, tx_number_like(l, x, tap));
        const tx_expr *distance = tx_unary(pool, TX_OP_ABS, tx_sub(pool, x, at));
        index.at[axis] =
            tx_cast(pool, TX_INT64, tx_cast(pool, TX_INT32, s->filter == CUBIC ? fold(l, s, at, size) : at));
        const tx_expr *term =
            sample(l, s, index, tx_and(pool, valid, tx_within(pool, index.at[axis], size)), axis + 1);
        if (s->filter == NEAREST)
            return term;
        const tx_expr *weight = s->filter == CUBIC ? tx_cubic_weight(l, distance, -0.75)
                                                   : tx_sub(pool, tx_number_like(l, x, 1), distance);
        term = tx_mul(pool, term, tx_cast(pool, term->type, weight));
        total = total ? tx_binary(pool, s->takes_largest ? TX_OP_MAX : TX_OP_ADD, total, term) : term;
    }
    return total;
}

tx_status tx_lower_grid_sample(tx_lowering *l)
{
    static const char *const filters[] = { "linear",  "nearest", "cubic", "bilinear",
                                           "nearest", "bicubic", NULL };
    static const char *const paddings[] = { "zeros", "border", "reflection", NULL };
    tx_pool *pool = l->pool;
    const tx_dims *from = &l->in[0]->shape, *grid = &l->in[1]->shape;
    TX_TRY(tx_expect_rank(l, 0, 3, 5));
    TX_TRY(tx_expect_rank(l, 1, from->rank, from->rank));
    if (!tx_sizes_equal(l, from->at[0], grid->at[0]) ||
        !tx_size_is(l, grid->at[grid->rank - 1], from->rank - 2))
        return tx_refuse(l, "a grid of shape %s does not fit an input of shape %s", tx_shape_text(l, grid),
                         tx_shape_text(l, from));
    sampler s = { .filter = (filter)(tx_attribute_choice(l, "mode", filters) % 3),
                  .padding = (padding)tx_attribute_choice(l, "padding_mode", paddings),
                  .corners = tx_attribute_int(l, "align_corners", 0) };
    tx_dims shape = *from, place = *grid;
    for (uint32_t axis = 2; axis < shape.rank; axis++)
        shape.at[axis] = grid->at[axis - 1];
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    for (uint32_t axis = 0; axis + 1 < shape.rank; axis++)
        place.at[axis] = index.at[axis ? axis + 1 : 0];
    for (uint32_t axis = 2; axis < shape.rank; axis++) {
        place.at[place.rank - 1] = tx_int(pool, shape.rank - 1 - axis);
        const tx_expr *x = tx_graph_load(l->graph, l->in[1], &place);
        x = tx_mul(pool, tx_add(pool, x, tx_number_like(l, x, 1)),
                   tx_cast(pool, x->type, tx_plus(l, from->at[axis], -s.corners)));
        s.coordinates[axis] =
            tx_mul(pool, tx_sub(pool, x, tx_number_like(l, x, !s.corners)), tx_number_like(l, x, 0.5));
    }
    return tx_put_map(l, l->in[0]->type, &shape, sample(l, &s, index, tx_bool(pool, true), 2), l->out);
}

tx_status tx_lower_affine_grid(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *theta = l->in[0];
    tx_dims size;
    TX_TRY(tx_host_shape(l, 1, &size));
    if (size.rank != 4 && size.rank != 5)
        return tx_refuse(l, "size must have 4 or 5 values");
    uint32_t rank = size.rank - 2;
    TX_TRY(
        tx_expect_shape(l, 0, &(tx_dims){ 3, { size.at[0], tx_int(pool, rank), tx_int(pool, rank + 1) } }));
    tx_dims shape = tx_axis_range(&size, 1, size.rank);
    shape.at[0] = size.at[0];
    const tx_expr *coordinate = tx_add_axis(l, &shape, tx_int(pool, rank));
    tx_dims at = tx_dims_vars(pool, &shape, 0), entry = { 3, { at.at[0], coordinate, tx_int(pool, rank) } };
    const tx_expr *shift = tx_graph_load(l->graph, theta, &entry), *sum = NULL;
    bool corners = tx_attribute_int(l, "align_corners", 0);
    for (uint32_t axis = rank; axis > 0; axis--) {
        const tx_expr *steps =
            tx_binary(pool, TX_OP_MAX, tx_plus(l, shape.at[axis], -corners), tx_int(pool, 1));
        const tx_expr *offset = tx_sub(pool, tx_mad(pool, at.at[axis], 2, tx_int(pool, !corners)), steps);
        entry.at[2] = tx_int(pool, rank - axis);
        const tx_expr *term =
            tx_mul(pool, tx_graph_load(l->graph, theta, &entry),
                   tx_over(l, tx_cast(pool, shift->type, offset), tx_cast(pool, shift->type, steps)));
        sum = sum ? tx_add(pool, sum, term) : term;
    }
    return tx_put_map(l, theta->type, &shape, tx_add(pool, sum, shift), l->out);
}

/* ---- DeformConv: the samples are stored as [batch, channel, tap, places...], and multiplied ---- */

enum { OFFSETS = 2, BIAS, MASK };

static tx_status put_samples(tx_lowering *l, const tx_window *w, const tx_dims *kernel, tx_value **out)
{
    tx_pool *pool = l->pool;
    const tx_dims *from = &l->in[0]->shape;
    int64_t groups = tx_attribute_count(l, "offset_group", 1);
    const tx_expr *each, *taps = tx_dims_product(pool, kernel);
    if (!tx_size_divide(l, from->at[1], groups, &each))
        return tx_refuse(l, "offset_group=%" PRId64 " does not divide the channels", groups);
    tx_dims shape = { 3, { from->at[0], from->at[1], taps } },
            given = { 2, { from->at[0], tx_times(l, taps, groups) } };
    tx_push_axes(&shape, &w->output);
    tx_push_axes(&given, &w->output);
    if (l->in[MASK])
        TX_TRY(tx_expect_shape(l, MASK, &given));
    given.at[1] = tx_times(l, given.at[1], w->rank);
    TX_TRY(tx_expect_shape(l, OFFSETS, &given));

    tx_dims at = tx_dims_vars(pool, &shape, 0), tap = tx_unflatten(pool, at.at[2], kernel);
    tx_dims place = tx_axis_range(&at, 1, at.rank), index = tx_axis_range(&at, 0, from->rank);
    const tx_expr *entry = tx_add(pool, tx_mul(pool, tx_floor_div(pool, at.at[1], each), taps), at.at[2]);
    place.at[0] = at.at[0];
    sampler s = { .filter = LINEAR, .padding = ZEROS };
    for (uint32_t axis = 0; axis < w->rank; axis++) {
        place.at[1] = tx_mad(pool, entry, w->rank, tx_int(pool, axis));
        const tx_expr *offset = tx_graph_load(l->graph, l->in[OFFSETS], &place);
        const tx_expr *position = tx_window_position(l, w, axis, at.at[axis + 3], tap.at[axis]);
        s.coordinates[axis + 2] = tx_add(pool, tx_cast(pool, offset->type, position), offset);
    }
    const tx_expr *e = sample(l, &s, index, tx_bool(pool, true), 2);
    place.at[1] = entry;
    return tx_put_map(l, e->type, &shape,
                      l->in[MASK] ? tx_mul(pool, e, tx_graph_load(l->graph, l->in[MASK], &place)) : e, out);
}

tx_status tx_lower_deform_conv(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *from = &l->in[0]->shape, *filters = &l->in[1]->shape;
    tx_window w;
    tx_value *samples, *weights, *sums, *bias = NULL;
    TX_TRY(tx_expect_rank(l, 0, 3, 5));
    TX_TRY(tx_window_read(l, l->in[1], &w));
    TX_TRY(tx_window_slide(l, &w));
    int64_t groups = tx_attribute_count(l, "group", 1);
    const tx_expr *outputs;
    if (!tx_size_divide(l, filters->at[0], groups, &outputs) ||
        !tx_sizes_equal(l, from->at[1], tx_times(l, filters->at[1], groups)))
        return tx_refuse(l, "weights of shape %s do not fit the groups and the channels",
                         tx_shape_text(l, filters));
    tx_dims kernel = tx_axis_range(filters, 2, filters->rank), shape = { 2, { from->at[0], filters->at[0] } };
    const tx_expr *depth = tx_mul(pool, filters->at[1], tx_dims_product(pool, &kernel)),
                  *count = tx_int(pool, groups);
    tx_dims columns = { 4, { from->at[0], count, depth, tx_dims_product(pool, &w.output) } };
    TX_TRY(put_samples(l, &w, &kernel, &samples));
    TX_TRY(tx_put_reshape(l, samples, &columns, &samples));
    TX_TRY(tx_put_reshape(l, l->in[1], &(tx_dims){ 3, { count, outputs, depth } }, &weights));
    TX_TRY(tx_put_matmul(l, weights, samples, l->in[0]->type, &sums));
    if (l->in[BIAS])
        TX_TRY(tx_put_reshape(l, l->in[BIAS], &(tx_dims){ 3, { count, outputs, tx_int(pool, 1) } }, &bias));
    TX_TRY(tx_put_sum(l, sums, bias, &sums));
    tx_push_axes(&shape, &w.output);
    return tx_put_reshape(l, sums, &shape, l->out);
}

/* ---- Regions. The result is [region, channel, row, column].
 *
 * The loop over a bin is as long as the largest region needs. So these come in two halves (flow.h): the first
 * finds those lengths, and the host reads them for the second. ---- */

/* A region's edge, scaled to the picture. The second input has a row for each region. */
static const tx_expr *region_edge(tx_lowering *l, int64_t column)
{
    const tx_value *regions = l->in[1];
    tx_dims index = { 2, { tx_var(l->pool, 0, regions->shape.at[0]), tx_int(l->pool, column) } };
    const tx_expr *e = tx_graph_load(l->graph, regions, &index);
    return tx_mul(l->pool, e, tx_number_like(l, e, tx_attribute_float(l, "spatial_scale", 1)));
}

static tx_status open_regions(tx_lowering *l, int64_t columns, const int64_t bins[2], tx_dims *shape)
{
    TX_TRY(tx_expect_rank(l, 0, 4, 4));
    TX_TRY(tx_expect_rank(l, 1, 2, 2));
    *shape = (tx_dims){ 4,
                        { l->in[1]->shape.at[0], l->in[0]->shape.at[1], tx_int(l->pool, bins[0]),
                          tx_int(l->pool, bins[1]) } };
    return tx_expect_shape(l, 1, &(tx_dims){ 2, { shape->at[0], tx_int(l->pool, columns) } });
}

/* Where a region starts along an axis, and the size of its bins and how many steps each takes. All are
 * floats. */
typedef struct {
    const tx_expr *start, *bin, *steps;
} bin_layout;
typedef bin_layout layout_fn(tx_lowering *l, const tx_dims *shape, uint32_t axis);

/* The outputs of a first half: the most steps of any region, along each axis. */
static tx_status put_lengths(tx_lowering *l, const tx_dims *shape, layout_fn *lay_out)
{
    tx_pool *pool = l->pool;
    const tx_dims scalar = { 0 }, regions = tx_axis_range(shape, 0, 1);
    for (uint32_t i = 0; i < 2; i++) {
        const tx_expr *steps = tx_cast(pool, TX_INT32, lay_out(l, shape, 2 + i).steps);
        if (steps->op != TX_OP_CONST) {
            TX_TRY(tx_put_reduce(l, TX_INT32, &scalar, &regions, TX_REDUCE_MAX, steps, &l->out[i]));
            steps = tx_load_own(l, l->out[i]);
        }
        TX_TRY(tx_put_map(l, TX_INT32, &scalar,
                          tx_binary(pool, TX_OP_MAX, steps, tx_number_like(l, steps, 1)), &l->out[i]));
    }
    l->out[2] = l->out[0];
    return TX_OK;
}

/* Starts a second half, whose inputs then are the node's own. */
static tx_status read_lengths(tx_lowering *l, tx_dims *inner)
{
    enum { MOST_STEPS = 1 << 12 };
    inner->rank = 2;
    for (size_t i = 0; i < 2; i++) {
        TX_TRY(tx_host_size(l, i, &inner->at[i]));
        if (!tx_size_below(l, inner->at[i], MOST_STEPS + 1))
            return tx_decline_size(l, "a bin that spans over %d elements is too large", MOST_STEPS);
    }
    l->in += TX_HALFWAY_VALUES;
    return TX_OK;
}

static tx_status open_aligned(tx_lowering *l, tx_dims *shape)
{
    int64_t bins[2] = { tx_attribute_count(l, "output_height", 1), tx_attribute_count(l, "output_width", 1) };
    TX_TRY(open_regions(l, 4, bins, shape));
    return tx_expect_vector(l, 2, shape->at[0]);
}

static bin_layout lay_out_aligned(tx_lowering *l, const tx_dims *shape, uint32_t axis)
{
    static const char *const modes[] = { "half_pixel", "output_half_pixel", NULL };
    tx_pool *pool = l->pool;
    const tx_expr *start = region_edge(l, 3 - axis), *length = tx_sub(pool, region_edge(l, 5 - axis), start);
    if (l->opset >= 16 && tx_attribute_choice(l, "coordinate_transformation_mode", modes) == 0)
        start = tx_sub(pool, start, tx_number_like(l, start, 0.5));
    else
        length = tx_binary(pool, TX_OP_MAX, length, tx_number_like(l, start, 1));
    const tx_expr *bin = tx_over(l, length, tx_cast(pool, start->type, shape->at[axis]));
    int64_t ratio = tx_attribute_int(l, "sampling_ratio", 0);
    const tx_expr *steps =
        ratio > 0 ? tx_number_like(l, bin, (double)ratio) : tx_unary(pool, TX_OP_CEIL, bin);
    return (bin_layout){ start, bin, tx_binary(pool, TX_OP_MAX, steps, tx_number_like(l, bin, 0)) };
}

tx_status tx_lower_roi_align(tx_lowering *l)
{
    tx_dims shape;
    TX_TRY(open_aligned(l, &shape));
    return put_lengths(l, &shape, lay_out_aligned);
}

tx_status tx_finish_roi_align(tx_lowering *l)
{
    static const char *const modes[] = { "avg", "max", NULL };
    tx_pool *pool = l->pool;
    tx_dims shape, inner;
    TX_TRY(read_lengths(l, &inner));
    TX_TRY(open_aligned(l, &shape));
    const tx_value *x = l->in[0];
    tx_dims index = tx_dims_vars(pool, &shape, 0), steps = tx_dims_vars(pool, &inner, shape.rank);
    index.at[0] = tx_data_position(l, tx_load_at(l, l->in[2], index.at[0]), x->shape.at[0]);
    sampler s = { .filter = LINEAR,
                  .padding = BORDER,
                  .takes_largest = tx_attribute_choice(l, "mode", modes) };
    const tx_expr *taken = tx_bool(pool, true), *near = taken, *one = tx_number(pool, x->type, 1),
                  *count = one;
    for (uint32_t axis = 2; axis < index.rank; axis++) {
        bin_layout b = lay_out_aligned(l, &shape, axis);
        const tx_expr *step = tx_cast(pool, one->type, steps.at[axis - 2]);
        const tx_expr *at =
            tx_add(pool, b.start, tx_mul(pool, tx_cast(pool, one->type, index.at[axis]), b.bin));
        at = tx_add(pool, at,
                    tx_over(l, tx_mul(pool, tx_add(pool, step, tx_number_like(l, at, 0.5)), b.bin), b.steps));
        s.coordinates[axis] = at;
        count = tx_mul(pool, count, b.steps);
        taken = tx_and(pool, taken, tx_less(pool, step, b.steps));
        near = tx_and(pool, near, tx_binary(pool, TX_OP_LESS_EQUAL, tx_number_like(l, at, -1), at));
        near = tx_and(pool, near,
                      tx_binary(pool, TX_OP_LESS_EQUAL, at, tx_cast(pool, at->type, x->shape.at[axis])));
    }
    const tx_expr *valid = tx_and(pool, taken, near), *zero = tx_number_like(l, one, 0);
    const tx_expr *e = tx_select(pool, valid, sample(l, &s, index, valid, 2), zero);
    e = s.takes_largest ? tx_select(pool, taken, e, tx_number_like(l, e, -INFINITY)) : e;
    tx_value *pooled;
    TX_TRY(tx_put_reduce(l, e->type, &shape, &inner, s.takes_largest ? TX_REDUCE_MAX : TX_REDUCE_SUM, e,
                         &pooled));
    e = s.takes_largest ? tx_load_own(l, pooled) : tx_over(l, tx_load_own(l, pooled), count);
    return tx_put_map(l, x->type, &shape, tx_select(pool, tx_less(pool, count, one), zero, e), l->out);
}

static tx_status open_pooled(tx_lowering *l, tx_dims *shape)
{
    int64_t bins[2] = { 1, 1 };
    TX_TRY(tx_require_attribute(l, "pooled_shape"));
    TX_TRY(tx_window_list(l, "pooled_shape", 2, 1, bins));
    return open_regions(l, 5, bins, shape);
}

/* Halves go away from zero. */
static const tx_expr *rounded_edge(tx_lowering *l, int64_t column)
{
    tx_pool *pool = l->pool;
    const tx_expr *e = region_edge(l, column), *negative = tx_less(pool, e, tx_number_like(l, e, 0));
    e = tx_add(pool, e, tx_select(pool, negative, tx_number_like(l, e, -0.5), tx_number_like(l, e, 0.5)));
    return tx_cast(pool, e->type, tx_cast(pool, TX_INT32, e));
}

static bin_layout lay_out_pooled(tx_lowering *l, const tx_dims *shape, uint32_t axis)
{
    tx_pool *pool = l->pool;
    const tx_expr *start = rounded_edge(l, 4 - axis), *one = tx_number_like(l, start, 1);
    const tx_expr *length = tx_add(pool, tx_sub(pool, rounded_edge(l, 6 - axis), start), one);
    const tx_expr *bin =
        tx_over(l, tx_binary(pool, TX_OP_MAX, length, one), tx_cast(pool, one->type, shape->at[axis]));
    return (bin_layout){ start, bin, tx_add(pool, bin, tx_number_like(l, bin, 2)) };
}

tx_status tx_lower_max_roi_pool(tx_lowering *l)
{
    tx_dims shape;
    TX_TRY(open_pooled(l, &shape));
    return put_lengths(l, &shape, lay_out_pooled);
}

tx_status tx_finish_max_roi_pool(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_dims shape, inner;
    TX_TRY(read_lengths(l, &inner));
    TX_TRY(open_pooled(l, &shape));
    const tx_value *x = l->in[0];
    tx_dims index = tx_dims_vars(pool, &shape, 0), steps = tx_dims_vars(pool, &inner, shape.rank);
    const tx_expr *picture =
        tx_graph_load(l->graph, l->in[1], &(tx_dims){ 2, { index.at[0], tx_int(pool, 0) } });
    index.at[0] = tx_data_position(l, picture, x->shape.at[0]);
    const tx_expr *inside = tx_bool(pool, true), *nothing = tx_number_like(l, picture, -INFINITY);
    for (uint32_t axis = 2; axis < 4; axis++) {
        bin_layout b = lay_out_pooled(l, &shape, axis);
        const tx_expr *low = tx_mul(pool, tx_cast(pool, nothing->type, index.at[axis]), b.bin);
        const tx_expr *high =
            tx_mul(pool, tx_cast(pool, nothing->type, tx_plus(l, index.at[axis], 1)), b.bin);
        const tx_expr *at =
            tx_add(pool, tx_unary(pool, TX_OP_FLOOR, low), tx_cast(pool, low->type, steps.at[axis - 2]));
        index.at[axis] = tx_cast(pool, TX_INT64, tx_cast(pool, TX_INT32, tx_add(pool, b.start, at)));
        inside = tx_and(pool, inside, tx_less(pool, at, high));
        inside = tx_and(pool, inside, tx_within(pool, index.at[axis], x->shape.at[axis]));
    }
    tx_value *largest;
    TX_TRY(tx_put_reduce(l, nothing->type, &shape, &inner, TX_REDUCE_MAX,
                         tx_select(pool, inside, tx_graph_load_if(l->graph, x, &index, inside), nothing),
                         &largest));
    const tx_expr *e = tx_load_own(l, largest);
    return tx_put_map(l, x->type, &shape,
                      tx_select(pool, tx_equal(pool, e, nothing), tx_number_like(l, e, 0), e), l->out);
}
