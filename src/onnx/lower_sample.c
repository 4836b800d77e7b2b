/* GridSample: reading a tensor at coordinates that are data. */
#include "onnx/lowering.h"

typedef enum { LINEAR, NEAREST, CUBIC } filter;
typedef enum { ZEROS, BORDER, REFLECTION } padding;

typedef struct {
    filter filter;
    padding padding;
    bool corners;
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
    if (axis == index.rank)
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
        total = total ? tx_add(pool, total, term) : term;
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
