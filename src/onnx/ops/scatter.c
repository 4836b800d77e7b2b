/* Operators that write at indices taken from a tensor. Each is turned around into a gather: every place of
 * the result looks for the updates that name it. Where several do, the last wins, or they are combined in a
 * fixed order. */
#include "onnx/lowering/ordering.h"
#include "onnx/ops/shared.h"

/* So few updates are compared with every place; more are sorted first. */
enum { FEW_UPDATES = 64 };

typedef struct {
    bool combines, averages;
    tx_reduce_kind kind;
    tx_value *winners; /* [row, place]: where in `values` its update is, or -1 */
    tx_value *values;  /* [row, update, width] */
    tx_value *counts;  /* likewise with a width of 1, for a mean: how many updates have been combined */
} scatter;

/* Finds the winners, for `places` of [row, place], and combines the values if the scatter does. */
typedef tx_status match_fn(tx_lowering *l, scatter *s, const tx_value *targets, const tx_dims *places);

static scatter read_reduction(tx_lowering *l)
{
    enum { NONE, ADD, MUL, MIN, MAX, MEAN };
    static const char *const names[] = { "none", "add", "mul", "min", "max", "mean", NULL };
    static const tx_reduce_kind kinds[MEAN + 1] = {
        [MUL] = TX_REDUCE_PRODUCT, [MIN] = TX_REDUCE_MIN, [MAX] = TX_REDUCE_MAX
    };
    int choice = tx_attribute_choice(l, "reduction", names);
    scatter s = { .combines = choice != NONE, .averages = choice == MEAN, .kind = kinds[choice] };
    if (l->in[0]->type == TX_BOOL)
        s.kind = s.kind == TX_REDUCE_SUM || s.kind == TX_REDUCE_MAX ? TX_REDUCE_MAX : TX_REDUCE_MIN;
    return s;
}

static tx_status match_few(tx_lowering *l, scatter *s, const tx_value *targets, const tx_dims *places)
{
    tx_pool *pool = l->pool;
    const tx_expr *always = tx_bool(pool, true), *count = targets->shape.at[1];
    tx_dims at = tx_dims_vars(pool, places, 0), inner = { 0 };
    const tx_expr *update = tx_add_inner_axis(l, places, &inner, count);
    const tx_expr *hits = tx_equal(pool, tx_load_cell(l, targets, at.at[0], update, always), at.at[1]);
    TX_TRY(tx_put_reduce(
        l, TX_INT32, places, &inner, TX_REDUCE_MAX,
        tx_select(pool, hits, tx_cast(pool, TX_INT32, update), tx_number(pool, TX_INT32, -1)), &s->winners));
    if (!s->combines)
        return TX_OK;
    const tx_dims shape = s->values->shape;
    at = tx_dims_vars(pool, &shape, 0);
    const tx_expr *target = tx_load_cell(l, targets, at.at[0], at.at[1], always);
    at.at[1] = tx_var(pool, shape.rank, count);
    const tx_expr *term = tx_graph_load(l->graph, s->values, &at);
    hits = tx_equal(pool, tx_load_cell(l, targets, at.at[0], at.at[1], always), target);
    return tx_put_reduce(l, s->values->type, &shape, &inner, s->kind,
                         tx_select(pool, hits, term, tx_neutral(l, s->kind, term->type)), &s->values);
}

static tx_status put_in_order(tx_lowering *l, const tx_value *x, const tx_value *order, tx_value **out)
{
    tx_dims at = tx_dims_vars(l->pool, &x->shape, 0);
    at.at[1] =
        tx_as_index(l, tx_load_cell(l, order, at.at[0], at.at[1], tx_bool(l->pool, true)), x->shape.at[1]);
    return tx_put_map(l, x->type, &x->shape, tx_graph_load(l->graph, x, &at), out);
}

static tx_status match_many(tx_lowering *l, scatter *s, const tx_value *targets, const tx_dims *places)
{
    tx_pool *pool = l->pool;
    tx_value *order, *sorted;
    TX_TRY(tx_put_order(l, targets, targets->shape.at[1], false, &order));
    TX_TRY(put_in_order(l, targets, order, &sorted));
    if (s->combines) {
        TX_TRY(put_in_order(l, s->values, order, &s->values));
        TX_TRY(tx_put_running(l, s->values, sorted, s->kind, &s->values));
    }
    tx_dims at = tx_dims_vars(pool, places, 0);
    const tx_expr *last = tx_plus(l, tx_count_up_to(l, sorted, at.at[0], at.at[1]), -1);
    const tx_expr *hits = tx_less(pool, tx_int(pool, -1), last);
    const tx_expr *winner =
        s->combines ? tx_cast(pool, TX_INT32, last) : tx_load_cell(l, order, at.at[0], last, hits);
    hits = tx_and(pool, hits, tx_equal(pool, tx_load_cell(l, sorted, at.at[0], last, hits), at.at[1]));
    return tx_put_map(l, TX_INT32, places, tx_select(pool, hits, winner, tx_number(pool, TX_INT32, -1)),
                      &s->winners);
}

/* `targets` is [row, update] of int64 below `places`. `updates` has as many elements as [row, update, width].
 */
static tx_status match(tx_lowering *l, scatter *s, const tx_value *targets, const tx_expr *places,
                       const tx_value *updates, const tx_expr *width)
{
    tx_dims shape = targets->shape;
    tx_push_axis(&shape, width);
    TX_TRY(tx_put_reshape(l, updates, &shape, &s->values));
    const tx_dims each = { 2, { shape.at[0], places } };
    match_fn *find = tx_size_below(l, shape.at[1], FEW_UPDATES + 1) ? match_few : match_many;
    if (s->averages) {
        tx_dtype wide = tx_dtype_is_float(updates->type) ? tx_dtype_computed(updates->type) : TX_INT64;
        scatter ones = *s;
        shape.at[2] = tx_int(l->pool, 1);
        TX_TRY(tx_put_cast(l, s->values, wide, &s->values));
        TX_TRY(tx_put_map(l, TX_INT32, &shape, tx_number(l->pool, TX_INT32, 1), &ones.values));
        TX_TRY(find(l, &ones, targets, &each));
        s->counts = ones.values;
    }
    return find(l, s, targets, &each);
}

/* What becomes of `old` at [row, place, within], where nothing is written unless `valid`. */
static const tx_expr *updated(tx_lowering *l, const scatter *s, const tx_expr *old, tx_dims at,
                              const tx_expr *valid)
{
    tx_pool *pool = l->pool;
    const tx_expr *winner = tx_load_cell(l, s->winners, at.at[0], at.at[1], valid);
    valid = tx_and(pool, valid, tx_less(pool, tx_number(pool, TX_INT32, -1), winner));
    at.at[1] = tx_as_index(l, winner, s->values->shape.at[1]);
    const tx_expr *value = tx_graph_load_if(l->graph, s->values, &at, valid);
    if (s->combines)
        value = tx_binary(pool, tx_reduce_op(s->kind), tx_cast(pool, value->type, old), value);
    if (s->averages) {
        at.at[2] = tx_int(pool, 0);
        const tx_expr *count = tx_cast(pool, value->type, tx_graph_load_if(l->graph, s->counts, &at, valid));
        value = tx_binary(pool, value->type == TX_INT64 ? TX_OP_FLOOR_DIV : TX_OP_DIV, value,
                          tx_add(pool, count, tx_number_like(l, count, 1)));
    }
    return tx_select(pool, valid, tx_cast(pool, old->type, value), old);
}

static bool is_empty(tx_lowering *l, const tx_value *x)
{
    return tx_size_is(l, tx_dims_product(l->pool, &x->shape), 0);
}

tx_status tx_lower_scatter_elements(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *shape = &l->in[0]->shape, *listed = &l->in[1]->shape;
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, 0, &axis));
    TX_TRY(tx_expect_rank(l, 1, shape->rank, shape->rank));
    TX_TRY(tx_expect_shape(l, 2, listed));
    scatter s = read_reduction(l);
    tx_dims at = tx_dims_vars(pool, shape, 0);
    const tx_expr *inside = tx_bool(pool, true);
    for (uint32_t k = 0; k < shape->rank; k++) {
        if (k == axis)
            continue;
        if (tx_holds(pool, tx_less(pool, shape->at[k], listed->at[k])))
            return tx_refuse(l, "indices of shape %s reach beyond data of shape %s", tx_shape_text(l, listed),
                             tx_shape_text(l, shape));
        inside = tx_and(pool, inside, tx_less(pool, at.at[k], listed->at[k]));
    }
    l->out[0] = l->in[0];
    if (is_empty(l, l->in[0]) || is_empty(l, l->in[1]))
        return TX_OK;
    tx_value *targets, *updates;
    TX_TRY(tx_put_rows(l, l->in[1], axis, &targets));
    TX_TRY(tx_put_map(l, TX_INT64, &targets->shape,
                      tx_data_index(l, tx_load_own(l, targets), shape->at[axis]), &targets));
    TX_TRY(tx_put_rows(l, l->in[2], axis, &updates));
    TX_TRY(match(l, &s, targets, shape->at[axis], updates, tx_int(pool, 1)));
    tx_dims place = { 3, { tx_row_of(l, listed, &at, axis), at.at[axis], tx_int(pool, 0) } };
    return tx_put_like_input(l, updated(l, &s, tx_load_own(l, l->in[0]), place, inside));
}

tx_status tx_lower_scatter_nd(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *shape = &l->in[0]->shape, *listed = &l->in[1]->shape;
    TX_TRY(tx_expect_rank(l, 1, 1, TX_MAX_RANK));
    int64_t depth = tx_fix(pool, listed->at[listed->rank - 1]).i;
    if (depth > shape->rank)
        return tx_refuse(l, "indices of shape %s do not fit data of shape %s", tx_shape_text(l, listed),
                         tx_shape_text(l, shape));
    tx_dims places = tx_axis_range(shape, 0, (uint32_t)depth),
            slice = tx_axis_range(shape, places.rank, shape->rank);
    tx_dims expected = tx_axis_range(listed, 0, listed->rank - 1);
    tx_dims list = { 2, { tx_int(pool, 1), tx_dims_product(pool, &expected) } };
    tx_dims entry = tx_unflatten(pool, tx_var(pool, 1, list.at[1]), &expected), target = { 0 };
    tx_push_axes(&expected, &slice);
    TX_TRY(tx_expect_shape(l, 2, &expected));
    scatter s = read_reduction(l);
    l->out[0] = l->in[0];
    if (is_empty(l, l->in[0]) || is_empty(l, l->in[2]))
        return TX_OK;
    for (entry.rank++; target.rank < places.rank;) {
        entry.at[entry.rank - 1] = tx_int(pool, target.rank);
        tx_push_axis(&target,
                     tx_data_index(l, tx_graph_load(l->graph, l->in[1], &entry), places.at[target.rank]));
    }
    tx_value *targets;
    TX_TRY(tx_put_map(l, TX_INT64, &list, tx_flatten(pool, &target, &places), &targets));
    TX_TRY(match(l, &s, targets, tx_dims_product(pool, &places), l->in[2], tx_dims_product(pool, &slice)));
    tx_dims outer = tx_dims_vars(pool, &places, 0), within = tx_dims_vars(pool, &slice, places.rank);
    tx_dims place = {
        3, { tx_int(pool, 0), tx_flatten(pool, &outer, &places), tx_flatten(pool, &within, &slice) }
    };
    return tx_put_like_input(l, updated(l, &s, tx_load_own(l, l->in[0]), place, tx_bool(pool, true)));
}

/* The shape that MaxPool is supposed to have read. */
static tx_status unpooled_shape(tx_lowering *l, tx_dims *out)
{
    tx_numbers kernel, strides, pads;
    TX_TRY(tx_expect_rank(l, 0, 3, TX_MAX_RANK));
    TX_TRY(tx_attribute_ints(l, "kernel_shape", &kernel));
    TX_TRY(tx_attribute_ints(l, "strides", &strides));
    TX_TRY(tx_attribute_ints(l, "pads", &pads));
    *out = l->in[0]->shape;
    size_t count = out->rank - 2;
    if (kernel.count != count || (strides.given && strides.count != count) ||
        (pads.given && pads.count != 2 * count))
        return tx_refuse(l, "kernel_shape, strides and pads must suit %zu spatial axes", count);
    for (size_t k = 0; k < count; k++) {
        const tx_expr *size = tx_plus(l, out->at[k + 2], -1);
        size = tx_add(l->pool, strides.given ? tx_mul(l->pool, size, strides.at[k]) : size, kernel.at[k]);
        out->at[k + 2] =
            pads.given ? tx_sub(l->pool, size, tx_add(l->pool, pads.at[k], pads.at[k + count])) : size;
    }
    return TX_OK;
}

tx_status tx_lower_max_unpool(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_dims shape;
    TX_TRY(l->in[2] ? tx_host_shape(l, 2, &shape) : unpooled_shape(l, &shape));
    TX_TRY(tx_check_shape(l, &shape));
    TX_TRY(tx_expect_shape(l, 1, &l->in[0]->shape));
    const tx_expr *places = tx_dims_product(pool, &shape);
    const tx_expr *zero = tx_number(pool, tx_dtype_computed(l->in[0]->type), 0);
    if (is_empty(l, l->in[0]) || tx_size_is(l, places, 0))
        return tx_put_map(l, l->in[0]->type, &shape, zero, l->out);
    tx_value *targets;
    scatter s = { 0 };
    TX_TRY(tx_put_matrix(l, l->in[1], 0, &targets));
    TX_TRY(tx_put_map(l, TX_INT64, &targets->shape, tx_data_position(l, tx_load_own(l, targets), places),
                      &targets));
    TX_TRY(match(l, &s, targets, places, l->in[0], tx_int(pool, 1)));
    tx_dims at = tx_dims_vars(pool, &shape, 0);
    tx_dims place = { 3, { tx_int(pool, 0), tx_flatten(pool, &at, &shape), tx_int(pool, 0) } };
    return tx_put_map(l, l->in[0]->type, &shape, updated(l, &s, zero, place, tx_bool(pool, true)), l->out);
}

tx_status tx_lower_tensor_scatter(tx_lowering *l)
{
    static const char *const modes[] = { "linear", "circular", NULL };
    tx_pool *pool = l->pool;
    tx_dims shape = l->in[0]->shape, at = tx_dims_vars(pool, &shape, 0);
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, -2, &axis));
    TX_TRY(tx_expect_rank(l, 1, shape.rank, shape.rank));
    if (axis == 0)
        return tx_refuse(l, "axis must not be that of the batch");
    const tx_expr *capacity = shape.at[axis];
    shape.at[axis] = l->in[1]->shape.at[axis];
    TX_TRY(tx_expect_shape(l, 1, &shape));
    bool is_circular = tx_attribute_choice(l, "mode", modes);
    const tx_expr *start = tx_int(pool, 0);
    if (l->in[2]) {
        TX_TRY(tx_expect_vector(l, 2, shape.at[0]));
        start = tx_cast(pool, TX_INT64, tx_load_at(l, l->in[2], at.at[0]));
    }
    tx_require_range(l, "write index", start, tx_int(pool, 0),
                     is_circular ? tx_int(pool, INT64_MAX) : tx_sub(pool, capacity, shape.at[axis]));
    at.at[axis] = tx_sub(pool, at.at[axis], start);
    if (is_circular)
        at.at[axis] = tx_mod(pool, at.at[axis], capacity);
    const tx_expr *is_new = tx_within(pool, at.at[axis], shape.at[axis]);
    return tx_put_like_input(l, tx_select(pool, is_new, tx_graph_load_if(l->graph, l->in[1], &at, is_new),
                                          tx_load_own(l, l->in[0])));
}
