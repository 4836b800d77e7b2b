/* Searching, sorting and running totals.
 *
 * A sort ranks each block of a row by counting, and then merges neighbouring runs until one is left. Each
 * element of a merged run finds itself by a binary search, so every pass is a plain map. Only the first
 * `count` of a run are kept. Where those are few, most of the row is first ruled out by its blocks' extremes.
 */
#include "onnx/lowering/ordering.h"

/* Counting takes a block's length in comparisons for each key, and saves passes. */
enum {
    SHORTEST_BLOCK = 32,
    LONGEST_BLOCK = 4096,
    COUNTING_BUDGET = 1 << 24,
    RADIX = 32,
    SHORTEST_SIFTED = 8
};

const tx_expr *tx_load_cell(tx_lowering *l, const tx_value *matrix, const tx_expr *row, const tx_expr *column,
                            const tx_expr *valid)
{
    return tx_graph_load_if(l->graph, matrix, &(tx_dims){ 2, { row, column } }, valid);
}

const tx_expr *tx_as_index(tx_lowering *l, const tx_expr *position, const tx_expr *extent)
{
    return tx_clamped_index(l, tx_cast(l->pool, TX_INT64, position), extent);
}

static tx_dims without_axis(const tx_dims *dims, uint32_t axis)
{
    tx_dims others = tx_axis_range(dims, 0, axis), after = tx_axis_range(dims, axis + 1, dims->rank);
    tx_push_axes(&others, &after);
    return others;
}

tx_status tx_put_rows(tx_lowering *l, const tx_value *x, uint32_t axis, tx_value **out)
{
    TX_TRY(tx_put_moved_axis(l, x, axis, x->shape.rank - 1, out));
    return tx_put_matrix(l, *out, x->shape.rank - 1, out);
}

const tx_expr *tx_row_of(tx_lowering *l, const tx_dims *shape, const tx_dims *index, uint32_t axis)
{
    tx_dims extents = without_axis(shape, axis), at = without_axis(index, axis);
    return tx_flatten(l->pool, &at, &extents);
}

/* A number that a size does not pass, under a guard that leaves it room to grow. */
static int64_t bound_of(tx_lowering *l, const tx_expr *size)
{
    int64_t bound = 64;
    while (bound < tx_hint(l->pool, size))
        bound *= 8;
    (void)tx_size_below(l, size, bound + 1);
    return tx_min(bound, size->hi);
}

/* ---- Searching ---- */

/* Whether something is true of an index, which is in range only if `valid`. */
typedef const tx_expr *test_fn(tx_lowering *l, const void *context, const tx_expr *index,
                               const tx_expr *valid);

/* For a test that is true of the first indices below `count` and false of the rest, how many pass it. */
static const tx_expr *search(tx_lowering *l, const tx_expr *count, int64_t bound, test_fn *test,
                             const void *context)
{
    tx_pool *pool = l->pool;
    const tx_expr *passed = tx_int(pool, 0);
    for (int64_t step = tx_ceil_pow2(bound + 1) / 2; step > 0; step /= 2) {
        const tx_expr *index = tx_plus(l, passed, step - 1), *valid = tx_less(pool, index, count);
        const tx_expr *passes = tx_and(pool, valid, test(l, context, index, valid));
        passed = tx_select(pool, passes, tx_plus(l, passed, step), passed);
    }
    return passed;
}

typedef struct {
    const tx_value *keys;
    const tx_expr *row, *key;
} sought;

static const tx_expr *is_up_to(tx_lowering *l, const void *context, const tx_expr *index,
                               const tx_expr *valid)
{
    const sought *s = context;
    const tx_expr *key = tx_load_cell(l, s->keys, s->row, index, valid);
    return tx_binary(l->pool, TX_OP_LESS_EQUAL, tx_cast(l->pool, s->key->type, key), s->key);
}

const tx_expr *tx_count_up_to(tx_lowering *l, const tx_value *keys, const tx_expr *row, const tx_expr *key)
{
    const tx_expr *count = keys->shape.at[1];
    return search(l, count, bound_of(l, count), is_up_to, &(sought){ keys, row, key });
}

/* ---- Sorting ---- */

typedef struct {
    const tx_value *keys;
    const tx_expr *length, *count; /* of a row, and of what is wanted from it */
    bool falling;
    int64_t span;        /* the keys that each run was made from */
    tx_value *positions; /* [row, run, place] */
} sorter;

/* Whether `a` must come before `b`. */
static const tx_expr *beats(tx_lowering *l, const sorter *s, const tx_expr *a, const tx_expr *b)
{
    tx_pool *pool = l->pool;
    const tx_expr *low = s->falling ? b : a, *high = s->falling ? a : b, *less = tx_less(pool, low, high);
    if (!tx_dtype_is_float(a->type))
        return less;
    const tx_expr *only_high_is_nan = tx_and(pool, tx_unary(pool, TX_OP_IS_NAN, high),
                                             tx_unary(pool, TX_OP_NOT, tx_unary(pool, TX_OP_IS_NAN, low)));
    return tx_binary(pool, TX_OP_OR, less, only_high_is_nan);
}

static const tx_expr *at_most(tx_lowering *l, const tx_expr *size, int64_t limit)
{
    return tx_binary(l->pool, TX_OP_MIN, size, tx_int(l->pool, limit));
}

/* Starts the shape [row, run] for runs of the present span. */
static tx_dims runs_of(tx_lowering *l, const sorter *s, int64_t bound)
{
    return (tx_dims){ 2,
                      { s->keys->shape.at[0],
                        s->span >= bound ? tx_int(l->pool, 1) : tx_blocks(l->pool, s->length, s->span) } };
}

static tx_status sort_blocks(tx_lowering *l, sorter *s, int64_t bound)
{
    tx_pool *pool = l->pool;
    const tx_expr *block = at_most(l, s->length, s->span);
    tx_dims shape = runs_of(l, s, bound), at = tx_dims_vars(pool, &shape, 0), inner = { 0 };
    const tx_expr *own = tx_mad(pool, at.at[1], s->span, tx_add_axis(l, &shape, block));
    const tx_expr *place = tx_add_inner_axis(l, &shape, &inner, block);
    const tx_expr *other = tx_mad(pool, at.at[1], s->span, place),
                  *is_there = tx_less(pool, other, s->length);
    const tx_expr *key = tx_load_cell(l, s->keys, at.at[0], own, tx_less(pool, own, s->length));
    const tx_expr *rival = tx_load_cell(l, s->keys, at.at[0], other, is_there);
    const tx_expr *precedes =
        tx_select(pool, tx_less(pool, other, own), tx_unary(pool, TX_OP_NOT, beats(l, s, key, rival)),
                  beats(l, s, rival, key));
    tx_value *ranks;
    TX_TRY(tx_put_reduce(l, TX_INT32, &shape, &inner, TX_REDUCE_SUM,
                         tx_cast(pool, TX_INT32, tx_and(pool, is_there, precedes)), &ranks));

    shape.rank = 2;
    const tx_expr *rank = tx_cast(pool, TX_INT32, tx_add_axis(l, &shape, at_most(l, s->count, s->span)));
    tx_push_axis(&at, place);
    const tx_expr *has_rank =
        tx_and(pool, is_there, tx_equal(pool, tx_graph_load(l->graph, ranks, &at), rank));
    return tx_put_reduce(
        l, TX_INT32, &shape, &inner, TX_REDUCE_SUM,
        tx_select(pool, has_rank, tx_cast(pool, TX_INT32, other), tx_number(pool, TX_INT32, 0)),
        &s->positions);
}

/* One place in the merger of two runs. */
typedef struct {
    const sorter *sorter;
    const tx_expr *row, *place, *runs[2], *lengths[2];
} merger;

static const tx_expr *position_in(tx_lowering *l, const merger *m, int side, const tx_expr *place,
                                  const tx_expr *valid)
{
    return tx_graph_load_if(l->graph, m->sorter->positions, &(tx_dims){ 3, { m->row, m->runs[side], place } },
                            valid);
}

/* Whether a place of the left run, which is there if `valid`, comes before one of the right run. */
static const tx_expr *left_leads(tx_lowering *l, const merger *m, const tx_expr *left, const tx_expr *right,
                                 const tx_expr *valid)
{
    tx_pool *pool = l->pool;
    const sorter *s = m->sorter;
    const tx_expr *places[2] = { left, right }, *keys[2];
    const tx_expr *both = tx_and(pool, valid, tx_less(pool, right, m->lengths[1]));
    for (int side = 0; side < 2; side++)
        keys[side] = tx_load_cell(l, s->keys, m->row,
                                  tx_as_index(l, position_in(l, m, side, places[side], both), s->length),
                                  tx_bool(pool, true));
    return tx_unary(pool, TX_OP_NOT, tx_and(pool, both, beats(l, s, keys[1], keys[0])));
}

static const tx_expr *is_merged_earlier(tx_lowering *l, const void *context, const tx_expr *index,
                                        const tx_expr *valid)
{
    const merger *m = context;
    return left_leads(l, m, index, tx_sub(l->pool, tx_plus(l, m->place, -1), index), valid);
}

static tx_status merge_runs(tx_lowering *l, sorter *s, int64_t bound)
{
    tx_pool *pool = l->pool;
    const int64_t span = s->span;
    s->span *= 2;
    tx_dims shape = runs_of(l, s, bound), at = tx_dims_vars(pool, &shape, 0);
    merger m = { .sorter = s,
                 .row = at.at[0],
                 .place = tx_add_axis(l, &shape, at_most(l, s->count, s->span)) };
    for (int side = 0; side < 2; side++) {
        m.runs[side] = tx_mad(pool, at.at[1], 2, tx_int(pool, side));
        m.lengths[side] = tx_binary(pool, TX_OP_MIN, tx_mad(pool, m.runs[side], -span, s->length),
                                    s->positions->shape.at[2]);
    }
    const tx_expr *left = search(l, tx_binary(pool, TX_OP_MIN, m.lengths[0], m.place),
                                 tx_min(span, bound_of(l, s->count)), is_merged_earlier, &m);
    const tx_expr *right = tx_sub(pool, m.place, left), *has_left = tx_less(pool, left, m.lengths[0]);
    const tx_expr *body = tx_select(pool, tx_and(pool, has_left, left_leads(l, &m, left, right, has_left)),
                                    position_in(l, &m, 0, left, has_left),
                                    position_in(l, &m, 1, right, tx_less(pool, right, m.lengths[1])));
    return tx_put_map(l, TX_INT32, &shape, body, &s->positions);
}

static tx_status check_length(tx_lowering *l, const tx_expr *length)
{
    if (tx_size_below(l, length, (int64_t)1 << 30))
        return TX_OK;
    return tx_decline_size(l, "an axis of %" PRId64 " elements is too long", tx_hint(l->pool, length));
}

static tx_status put_sorted(tx_lowering *l, const tx_value *keys, const tx_expr *count, bool falling,
                            tx_value **out)
{
    sorter s = { .keys = keys, .length = keys->shape.at[1], .count = count, .falling = falling };
    int64_t bound = bound_of(l, s.length), size = tx_hint(l->pool, tx_dims_product(l->pool, &keys->shape));
    s.span = LONGEST_BLOCK;
    while (s.span > SHORTEST_BLOCK && s.span * size > COUNTING_BUDGET)
        s.span /= 2;
    TX_TRY(sort_blocks(l, &s, bound));
    while (s.span < bound)
        TX_TRY(merge_runs(l, &s, bound));
    tx_dims shape = { 2, { keys->shape.at[0], count } }, at = tx_dims_vars(l->pool, &shape, 0);
    tx_dims index = { 3, { at.at[0], tx_int(l->pool, 0), at.at[1] } };
    return tx_put_map(l, TX_INT32, &shape, tx_graph_load(l->graph, s.positions, &index), out);
}

/* The key at a position, or beyond the end one that no other follows. */
static const tx_expr *padded_key(tx_lowering *l, const tx_value *keys, const tx_expr *position,
                                 tx_reduce_kind extreme)
{
    const tx_expr *is_there = tx_less(l->pool, position, keys->shape.at[1]);
    const tx_expr *key = tx_load_cell(l, keys, tx_var(l->pool, 0, keys->shape.at[0]), position, is_there);
    return tx_select(l->pool, is_there, key, tx_neutral(l, extreme, key->type));
}

/* Where in a row a place among the keys of the `chosen` blocks lies. */
static const tx_expr *position_of(tx_lowering *l, const tx_value *chosen, const tx_expr *blocks,
                                  int64_t block, const tx_expr *place)
{
    tx_pool *pool = l->pool;
    const tx_expr *size = tx_int(pool, block);
    const tx_expr *number = tx_load_cell(l, chosen, tx_var(pool, 0, chosen->shape.at[0]),
                                         tx_floor_div(pool, place, size), tx_bool(pool, true));
    return tx_mad(pool, tx_as_index(l, number, blocks), block, tx_mod(pool, place, size));
}

/* The first `count` keys lie in the `count` blocks with the best extremes. Those blocks are taken in the
 * order of the row, so that equal keys keep theirs. */
static tx_status put_sifted(tx_lowering *l, const tx_value *keys, const tx_expr *count, bool falling,
                            int64_t block, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_reduce_kind extreme = falling ? TX_REDUCE_MAX : TX_REDUCE_MIN;
    const tx_expr *rows = keys->shape.at[0], *blocks = tx_blocks(pool, keys->shape.at[1], block),
                  *row = tx_var(pool, 0, rows), *yes = tx_bool(pool, true);
    tx_dims shape = { 2, { rows, blocks } }, inner = { 0 };
    const tx_expr *position = tx_mad(pool, tx_var(pool, 1, blocks), block,
                                     tx_add_inner_axis(l, &shape, &inner, tx_int(pool, block)));
    tx_value *extremes, *best, *order, *chosen, *candidates;
    TX_TRY(tx_put_reduce(l, keys->type, &shape, &inner, extreme, padded_key(l, keys, position, extreme),
                         &extremes));
    TX_TRY(put_sorted(l, extremes, count, falling, &best));
    TX_TRY(put_sorted(l, best, count, false, &order));
    const tx_expr *place = tx_var(pool, 1, count);
    TX_TRY(tx_put_map(
        l, TX_INT32, &order->shape,
        tx_load_cell(l, best, row, tx_as_index(l, tx_load_cell(l, order, row, place, yes), count), yes),
        &chosen));
    shape.at[1] = tx_times(l, count, block);
    TX_TRY(tx_put_map(
        l, keys->type, &shape,
        padded_key(l, keys, position_of(l, chosen, blocks, block, tx_var(pool, 1, shape.at[1])), extreme),
        &candidates));
    TX_TRY(put_sorted(l, candidates, count, falling, &order));
    position = position_of(l, chosen, blocks, block,
                           tx_as_index(l, tx_load_cell(l, order, row, place, yes), shape.at[1]));
    return tx_put_map(l, TX_INT32, &order->shape, tx_cast(pool, TX_INT32, position), out);
}

/* A minimum would pass on a NaN, which must come last. */
tx_status tx_put_order(tx_lowering *l, const tx_value *keys, const tx_expr *count, bool falling,
                       tx_value **out)
{
    const tx_expr *length = keys->shape.at[1];
    TX_TRY(check_length(l, length));
    if (length->lo <= LONGEST_BLOCK || (!falling && tx_dtype_is_float(keys->type)) ||
        tx_size_below(l, count, 1))
        return put_sorted(l, keys, count, falling, out);
    int64_t most = count->op == TX_OP_CONST ? count->value.i : bound_of(l, count), block = 1;
    while (2 * block * block * most <= length->lo)
        block *= 2;
    return block < SHORTEST_SIFTED ? put_sorted(l, keys, count, falling, out)
                                   : put_sifted(l, keys, count, falling, block, out);
}

/* ---- Running totals ---- */

const tx_expr *tx_neutral(tx_lowering *l, tx_reduce_kind kind, tx_dtype type)
{
    return tx_const(l->pool, type, tx_reduce_identity(kind, type));
}

/* After the pass of a stride, each element covers the RADIX * stride that end with it. */
tx_status tx_put_running(tx_lowering *l, tx_value *x, const tx_value *keys, tx_reduce_kind kind,
                         tx_value **out)
{
    tx_pool *pool = l->pool;
    TX_TRY(check_length(l, x->shape.at[1]));
    const int64_t bound = bound_of(l, x->shape.at[1]);
    const tx_dims shape = x->shape, own = tx_dims_vars(pool, &shape, 0);
    for (int64_t stride = 1; stride < bound; stride *= RADIX) {
        tx_dims inner = { 0 }, at = own;
        const tx_expr *back =
            tx_add_inner_axis(l, &shape, &inner, tx_int(pool, tx_min(RADIX, tx_ceil_div(bound, stride))));
        at.at[1] = tx_mad(pool, back, -stride, own.at[1]);
        const tx_expr *counts = tx_less(pool, tx_int(pool, -1), at.at[1]);
        const tx_expr *term = tx_graph_load_if(l->graph, x, &at, counts);
        if (keys)
            counts = tx_and(pool, counts,
                            tx_equal(pool, tx_load_cell(l, keys, at.at[0], at.at[1], counts),
                                     tx_load_cell(l, keys, own.at[0], own.at[1], tx_bool(pool, true))));
        TX_TRY(tx_put_reduce(l, x->type, &shape, &inner, kind,
                             tx_select(pool, counts, term, tx_neutral(l, kind, term->type)), &x));
    }
    *out = x;
    return TX_OK;
}
