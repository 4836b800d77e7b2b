/* Operators that select some of their input: TopK, and those whose results have sizes that depend on data.
 *
 * Each of the latter comes in two halves (flow.h). The first marks what is kept and counts it. The second has
 * the host read the count, and finds each kept element by a search of the running count. */
#include "onnx/lowering/ordering.h"
#include "onnx/ops/flow.h"
#include "onnx/ops/shared.h"

/* What a first half gives, and its second half takes before the node's own inputs. */
enum { RUNNING, TOTAL, ORDER, OWN_INPUTS = TX_HALFWAY_VALUES };

static const tx_expr *load_entry(tx_lowering *l, const tx_value *matrix, const tx_expr *row,
                                 const tx_expr *column)
{
    return tx_load_cell(l, matrix, row, column, tx_bool(l->pool, true));
}

/* The position at a place of a single row, as an index below `extent`. */
static const tx_expr *index_at(tx_lowering *l, const tx_value *positions, const tx_expr *place,
                               const tx_expr *extent)
{
    return tx_as_index(l, load_entry(l, positions, tx_int(l->pool, 0), place), extent);
}

tx_status tx_lower_top_k(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *x = l->in[0];
    const tx_expr *count;
    uint32_t axis;
    TX_TRY(tx_attribute_axis(l, -1, &axis));
    if (l->opset < 10) {
        TX_TRY(tx_require_attribute(l, "k"));
        count = tx_int(pool, tx_attribute_int(l, "k", 0));
    } else {
        TX_TRY(tx_require_input(l, 1));
        TX_TRY(tx_host_scalar(l, 1, &count));
        count = tx_cast(pool, TX_INT64, count);
    }
    if (!tx_holds(pool, tx_within(pool, count, tx_plus(l, x->shape.at[axis], 1))))
        return tx_refuse(l, "k=%" PRId64 " is outside an axis of size %" PRId64, tx_hint(pool, count),
                         tx_hint(pool, x->shape.at[axis]));
    tx_value *rows, *order;
    TX_TRY(tx_put_rows(l, x, axis, &rows));
    TX_TRY(tx_put_order(l, rows, count, tx_attribute_int(l, "largest", 1) != 0, &order));
    tx_dims shape = x->shape;
    shape.at[axis] = count;
    tx_dims at = tx_dims_vars(pool, &shape, 0);
    at.at[axis] =
        tx_as_index(l, load_entry(l, order, tx_row_of(l, &shape, &at, axis), at.at[axis]), x->shape.at[axis]);
    TX_TRY(tx_put_map(l, TX_INT64, &shape, at.at[axis], &l->out[1]));
    return tx_put_view(l, &shape, &at);
}

/* ---- Counting, and finding again ---- */

/* Counts the elements of `marks` that are not zero, in row-major order. */
static tx_status put_counts(tx_lowering *l, const tx_value *marks)
{
    tx_pool *pool = l->pool;
    const tx_expr *length = tx_dims_product(pool, &marks->shape), *one = tx_int(pool, 1);
    tx_value *list;
    TX_TRY(tx_put_reshape(l, marks, &(tx_dims){ 3, { one, length, one } }, &list));
    TX_TRY(tx_put_map(l, TX_INT32, &list->shape,
                      tx_cast(pool, TX_INT32, tx_cast(pool, TX_BOOL, tx_load_own(l, list))), &list));
    TX_TRY(tx_put_running(l, list, NULL, TX_REDUCE_SUM, &list));
    TX_TRY(tx_put_matrix(l, list, 1, &l->out[RUNNING]));
    const tx_expr *last = tx_plus(l, length, -1);
    TX_TRY(tx_put_map(
        l, TX_INT32, &(tx_dims){ 0 },
        tx_load_cell(l, l->out[RUNNING], tx_int(pool, 0), last, tx_less(pool, tx_int(pool, -1), last)),
        &l->out[TOTAL]));
    if (!l->out[ORDER]) /* it costs nothing to hand over */
        l->out[ORDER] = tx_graph_map(l->graph, TX_BOOL, &(tx_dims){ 0 }, tx_bool(pool, false));
    return TX_OK;
}

/* A single row with the position of each mark, and then `extra` times that of the end. */
static tx_status put_positions(tx_lowering *l, int64_t extra, const tx_expr **count, tx_value **out)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_host_scalar(l, TOTAL, count));
    *count = tx_cast(pool, TX_INT64, *count);
    tx_dims shape = { 1, { tx_int(pool, 1) } };
    const tx_expr *number = tx_add_axis(l, &shape, tx_plus(l, *count, extra));
    const tx_expr *position = tx_count_up_to(l, l->in[RUNNING], tx_int(pool, 0), number);
    return tx_put_map(l, TX_INT32, &shape, tx_cast(pool, TX_INT32, position), out);
}

/* The input that is selected from, flattened if the node has no axis. */
static tx_status find_subject(tx_lowering *l, size_t input, tx_value **x, uint32_t *axis)
{
    *x = l->in[input];
    *axis = 0;
    if (tx_attribute(l, "axis"))
        return tx_resolve_axis(l, tx_attribute_int(l, "axis", 0), (*x)->shape.rank, axis);
    return tx_put_reshape(l, *x, &(tx_dims){ 1, { tx_dims_product(l->pool, &(*x)->shape) } }, x);
}

static tx_status put_taken(tx_lowering *l, const tx_value *x, uint32_t axis, const tx_value *positions,
                           tx_value **out)
{
    tx_dims shape = x->shape;
    shape.at[axis] = positions->shape.at[1];
    tx_dims at = tx_dims_vars(l->pool, &shape, 0);
    at.at[axis] = index_at(l, positions, at.at[axis], x->shape.at[axis]);
    return tx_put_map(l, x->type, &shape, tx_graph_load(l->graph, x, &at), out);
}

/* items[which], for a small list. */
static const tx_expr *pick(tx_lowering *l, const tx_dims *items, const tx_expr *which)
{
    const tx_expr *picked = tx_int(l->pool, 0);
    for (uint32_t i = 0; i < items->rank; i++)
        picked = tx_select(l->pool, tx_equal(l->pool, which, tx_int(l->pool, i)), items->at[i], picked);
    return picked;
}

/* ---- NonZero and Compress ---- */

tx_status tx_lower_non_zero(tx_lowering *l)
{
    return put_counts(l, l->in[0]);
}

static tx_status gather_non_zero(tx_lowering *l)
{
    const tx_dims *from = &l->in[OWN_INPUTS]->shape;
    const tx_expr *count;
    tx_value *positions;
    TX_TRY(put_positions(l, 0, &count, &positions));
    tx_dims shape = { 2, { tx_int(l->pool, from->rank), count } }, at = tx_dims_vars(l->pool, &shape, 0);
    tx_dims index =
        tx_unflatten(l->pool, index_at(l, positions, at.at[1], tx_dims_product(l->pool, from)), from);
    return tx_put_map(l, TX_INT64, &shape, pick(l, &index, at.at[0]), l->out);
}

tx_status tx_lower_compress(tx_lowering *l)
{
    tx_value *x, *marks;
    uint32_t axis;
    TX_TRY(tx_expect_rank(l, 1, 1, 1));
    TX_TRY(find_subject(l, 0, &x, &axis));
    const tx_expr *length = l->in[1]->shape.at[0];
    if (tx_holds(l->pool, tx_less(l->pool, x->shape.at[axis], length)))
        length = x->shape.at[axis];
    TX_TRY(tx_put_part(l, l->in[1], 0, tx_int(l->pool, 0), length, &marks));
    return put_counts(l, marks);
}

static tx_status gather_compressed(tx_lowering *l)
{
    const tx_expr *count;
    tx_value *x, *positions;
    uint32_t axis;
    TX_TRY(put_positions(l, 0, &count, &positions));
    TX_TRY(find_subject(l, OWN_INPUTS, &x, &axis));
    return put_taken(l, x, axis, positions, l->out);
}

/* ---- Unique ---- */

/* For each column of a matrix, how many columns come before it in a dictionary. */
static tx_status put_column_ranks(tx_lowering *l, const tx_value *matrix, tx_value **out)
{
    tx_pool *pool = l->pool;
    const tx_expr *count = matrix->shape.at[1], *height = matrix->shape.at[0];
    tx_dims pairs = { 2, { count, count } }, at = tx_dims_vars(pool, &pairs, 0), inner = { 0 };
    const tx_expr *row = tx_add_inner_axis(l, &pairs, &inner, height);
    const tx_expr *agree =
        tx_equal(pool, load_entry(l, matrix, row, at.at[0]), load_entry(l, matrix, row, at.at[1]));
    tx_value *deciding;
    TX_TRY(tx_put_reduce(l, TX_INT64, &pairs, &inner, TX_REDUCE_ARG_MIN_FIRST, tx_cast(pool, TX_INT32, agree),
                         &deciding));

    tx_dims shape = { 2, { tx_int(pool, 1), count } };
    const tx_expr *own = tx_var(pool, 1, count), *other = tx_var(pool, 2, count);
    row = tx_as_index(l, load_entry(l, deciding, own, other), height);
    const tx_expr *precedes =
        tx_less(pool, load_entry(l, matrix, row, other), load_entry(l, matrix, row, own));
    return tx_put_reduce(l, TX_INT32, &shape, &(tx_dims){ 1, { count } }, TX_REDUCE_SUM,
                         tx_cast(pool, TX_INT32, precedes), out);
}

tx_status tx_lower_unique(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_value *x, *keys, *sorted, *marks;
    uint32_t axis;
    TX_TRY(find_subject(l, 0, &x, &axis));
    TX_TRY(tx_put_rows(l, x, axis, &keys));
    if (!tx_size_is(l, keys->shape.at[0], 1))
        TX_TRY(put_column_ranks(l, keys, &keys));
    TX_TRY(tx_put_order(l, keys, keys->shape.at[1], false, &l->out[ORDER]));
    TX_TRY(put_taken(l, keys, 1, l->out[ORDER], &sorted));
    const tx_expr *place = tx_var(pool, 1, sorted->shape.at[1]),
                  *follows = tx_less(pool, tx_int(pool, 0), place);
    const tx_expr *repeats =
        tx_equal(pool, tx_load_own(l, sorted),
                 tx_load_cell(l, sorted, tx_int(pool, 0), tx_plus(l, place, -1), follows));
    TX_TRY(tx_put_map(l, TX_BOOL, &sorted->shape, tx_unary(pool, TX_OP_NOT, tx_and(pool, follows, repeats)),
                      &marks));
    return put_counts(l, marks);
}

/* Sorting a permutation inverts it. */
static tx_status put_sorting(tx_lowering *l, const tx_value *row, tx_value **out)
{
    return tx_put_order(l, row, row->shape.at[1], false, out);
}

/* Numbers the groups by their first appearance, instead of by their values. */
static tx_status renumber_groups(tx_lowering *l, tx_value **firsts, tx_value **groups, tx_value **sizes)
{
    tx_value *old_numbers, *new_numbers;
    TX_TRY(put_sorting(l, *firsts, &old_numbers));
    TX_TRY(put_sorting(l, old_numbers, &new_numbers));
    TX_TRY(put_taken(l, *firsts, 1, old_numbers, firsts));
    TX_TRY(put_taken(l, *sizes, 1, old_numbers, sizes));
    return put_taken(l, new_numbers, 1, *groups, groups);
}

static tx_status gather_unique(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_expr *count, *zero = tx_int(pool, 0);
    tx_value *x, *starts, *places, **firsts = &l->out[1], **groups = &l->out[2], **sizes = &l->out[3];
    uint32_t axis;
    TX_TRY(put_positions(l, 1, &count, &starts));
    TX_TRY(find_subject(l, OWN_INPUTS, &x, &axis));
    tx_dims shape = { 2, { tx_int(pool, 1), count } };
    const tx_expr *group = tx_var(pool, 1, count), *length = x->shape.at[axis];
    TX_TRY(tx_put_map(l, TX_INT32, &shape,
                      load_entry(l, l->in[ORDER], zero, index_at(l, starts, group, length)), firsts));
    TX_TRY(tx_put_map(
        l, TX_INT32, &shape,
        tx_sub(pool, load_entry(l, starts, zero, tx_plus(l, group, 1)), load_entry(l, starts, zero, group)),
        sizes));
    TX_TRY(put_sorting(l, l->in[ORDER], &places));
    TX_TRY(put_taken(l, l->in[RUNNING], 1, places, groups));
    TX_TRY(tx_put_map(l, TX_INT32, &places->shape,
                      tx_sub(pool, tx_load_own(l, *groups), tx_number(pool, TX_INT32, 1)), groups));
    if (!tx_attribute_int(l, "sorted", 1))
        TX_TRY(renumber_groups(l, firsts, groups, sizes));
    TX_TRY(put_taken(l, x, axis, *firsts, l->out));
    for (size_t i = 1; i <= 3; i++) {
        TX_TRY(tx_put_reshape(l, l->out[i], &(tx_dims){ 1, { l->out[i]->shape.at[1] } }, &l->out[i]));
        TX_TRY(tx_put_cast(l, l->out[i], TX_INT64, &l->out[i]));
    }
    return TX_OK;
}

/* ---- NonMaxSuppression ---- */

typedef struct {
    const tx_expr *low[2], *high[2], *area;
} box;

static box load_box(tx_lowering *l, const tx_expr *batch, const tx_expr *number, bool is_centred)
{
    tx_pool *pool = l->pool;
    box b;
    for (int64_t k = 0; k < 2; k++) {
        const tx_expr *p =
            tx_graph_load(l->graph, l->in[0], &(tx_dims){ 3, { batch, number, tx_int(pool, k) } });
        const tx_expr *q =
            tx_graph_load(l->graph, l->in[0], &(tx_dims){ 3, { batch, number, tx_int(pool, k + 2) } });
        const tx_expr *half = tx_mul(pool, q, tx_number_like(l, q, 0.5));
        b.low[k] = is_centred ? tx_sub(pool, p, half) : tx_binary(pool, TX_OP_MIN, p, q);
        b.high[k] = is_centred ? tx_add(pool, p, half) : tx_binary(pool, TX_OP_MAX, p, q);
    }
    b.area = tx_mul(pool, tx_sub(pool, b.high[0], b.low[0]), tx_sub(pool, b.high[1], b.low[1]));
    return b;
}

static const tx_expr *overlaps(tx_lowering *l, const box *a, const box *b)
{
    tx_pool *pool = l->pool;
    const tx_expr *zero = tx_number_like(l, a->area, 0), *sides[2];
    for (int k = 0; k < 2; k++)
        sides[k] = tx_binary(pool, TX_OP_MAX, zero,
                             tx_sub(pool, tx_binary(pool, TX_OP_MIN, a->high[k], b->high[k]),
                                    tx_binary(pool, TX_OP_MAX, a->low[k], b->low[k])));
    const tx_expr *common = tx_mul(pool, sides[0], sides[1]);
    const tx_expr *share = tx_over(l, common, tx_sub(pool, tx_add(pool, a->area, b->area), common));
    return tx_less(pool, tx_load_scalar(l, 3, zero), share);
}

tx_status tx_lower_non_max_suppression(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_expect_rank(l, 1, 3, 3));
    const tx_dims *given = &l->in[1]->shape;
    const tx_expr *count = given->at[2];
    TX_TRY(tx_expect_shape(l, 0, &(tx_dims){ 3, { given->at[0], count, tx_int(pool, 4) } }));
    tx_value *scores;
    TX_TRY(tx_put_rows(l, l->in[1], 2, &scores));
    TX_TRY(tx_put_order(l, scores, count, true, &l->out[ORDER]));

    const tx_expr *row = tx_var(pool, 0, scores->shape.at[0]), *numbers[2];
    box boxes[2];
    for (uint32_t i = 0; i < 2; i++) {
        numbers[i] = tx_as_index(l, load_entry(l, l->out[ORDER], row, tx_var(pool, 1 + i, count)), count);
        boxes[i] = load_box(l, tx_floor_div(pool, row, given->at[1]), numbers[i],
                            tx_attribute_int(l, "center_point_box", 0) != 0);
    }
    const tx_expr *threshold = tx_load_scalar(l, 4, NULL);
    const tx_expr *operands[TX_SERIAL_OPERANDS] = {
        [TX_OPERAND_CANDIDATE] = threshold ? tx_less(pool, threshold, load_entry(l, scores, row, numbers[0]))
                                           : tx_bool(pool, true),
        [TX_OPERAND_CONFLICT] = overlaps(l, &boxes[0], &boxes[1]),
        [TX_OPERAND_LIMIT] = tx_cast(pool, TX_INT64, tx_load_scalar(l, 2, tx_int(pool, 0))),
    };
    return put_counts(
        l, tx_graph_serial(l->graph, TX_NODE_SUPPRESS, &scores->shape, &(tx_dims){ 1, { count } }, operands));
}

static tx_status gather_boxes(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *given = &l->in[OWN_INPUTS + 1]->shape;
    const tx_expr *count;
    tx_value *positions;
    TX_TRY(put_positions(l, 0, &count, &positions));
    tx_dims shape = { 2, { count, tx_int(pool, 3) } }, at = tx_dims_vars(pool, &shape, 0);
    tx_dims index = tx_unflatten(pool, index_at(l, positions, at.at[0], tx_dims_product(pool, given)), given);
    index.at[2] =
        tx_cast(pool, TX_INT64, load_entry(l, l->in[ORDER], tx_row_of(l, given, &index, 2), index.at[2]));
    return tx_put_map(l, TX_INT64, &shape, pick(l, &index, at.at[1]), l->out);
}

const tx_operator *tx_second_half(const tx_operator *first)
{
    static const struct {
        tx_lower_fn *first;
        tx_operator second;
    } halves[] = {
        { tx_lower_non_zero, { .inputs = "AAA|A+", .lower = gather_non_zero, .most_outputs = 1 } },
        { tx_lower_compress, { .inputs = "AAA|A+", .lower = gather_compressed, .most_outputs = 1 } },
        { tx_lower_unique, { .inputs = "AAA|A+", .lower = gather_unique, .most_outputs = 4 } },
        { tx_lower_non_max_suppression, { .inputs = "AAA|A+", .lower = gather_boxes, .most_outputs = 1 } },
        { tx_lower_roi_align, { .inputs = "AAA|A+", .lower = tx_finish_roi_align, .most_outputs = 1 } },
        { tx_lower_max_roi_pool, { .inputs = "AAA|A+", .lower = tx_finish_max_roi_pool, .most_outputs = 1 } },
    };
    for (size_t i = 0; i < TX_COUNT(halves); i++)
        if (first->lower == halves[i].first)
            return &halves[i].second;
    return NULL;
}
