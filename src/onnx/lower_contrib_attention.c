/* ONNX Runtime's attention operators and its rotary embedding. */
#include "onnx/attention.h"
#include "onnx/statistic.h"
#include "onnx/window.h"

/* ---- Shared parts ---- */

/* Cuts [batch, length, ...] into runs of these widths, and each run into so many heads. */
static tx_status split_packed(tx_lowering *l, const tx_value *packed, const int64_t widths[3],
                              const int64_t heads[3], tx_value *out[3])
{
    if (packed->shape.rank != 3 || !tx_size_is(l, packed->shape.at[2], widths[0] + widths[1] + widths[2]))
        return tx_refuse(l, "shape %s does not split into queries, keys and values",
                         tx_shape_text(l, &packed->shape));
    for (int64_t i = 0, start = 0; i < 3; start += widths[i++]) {
        TX_TRY(tx_put_part(l, packed, 2, tx_int(l->pool, start), tx_int(l->pool, widths[i]), &out[i]));
        TX_TRY(tx_split_heads(l, out[i], heads[i], &out[i]));
    }
    return TX_OK;
}

static tx_attention_parts parts_of(tx_lowering *l, tx_value *const given[3])
{
    return (tx_attention_parts){
        .q = given[0], .k = given[1], .v = given[2], .scale = tx_attribute_float(l, "scale", 0)
    };
}

/* Whether a key is to be seen, by a mask of flags or one of ends and then perhaps starts. */
static tx_status read_mask(tx_lowering *l, const tx_value *mask, const tx_dims *scores, const tx_expr **out)
{
    tx_pool *pool = l->pool;
    tx_dims at = tx_dims_vars(pool, scores, 0), shape = mask->shape;
    const tx_expr *batch = scores->at[0];
    if (shape.rank == 1) {
        bool has_starts = tx_sizes_equal(l, shape.at[0], tx_times(l, batch, 2));
        if (tx_holds(pool, tx_less(pool, shape.at[0], batch)))
            return tx_refuse(l, "a mask of shape %s is shorter than the batch", tx_shape_text(l, &shape));
        *out = tx_less(pool, at.at[3], tx_cast(pool, TX_INT64, tx_load_at(l, mask, at.at[0])));
        if (has_starts) {
            const tx_expr *start =
                tx_cast(pool, TX_INT64, tx_load_at(l, mask, tx_add(pool, at.at[0], batch)));
            *out = tx_and(pool, *out, tx_binary(pool, TX_OP_LESS_EQUAL, start, at.at[3]));
        }
        return TX_OK;
    }
    if (shape.rank != 2 && shape.rank != 3)
        return tx_decline(l, "a mask of shape %s is not supported", tx_shape_text(l, &shape));
    const tx_expr *one = tx_int(pool, 1);
    tx_value *wide;
    TX_TRY(tx_put_reshape(
        l, mask,
        &(tx_dims){ 4, { shape.at[0], one, shape.rank == 3 ? shape.at[1] : one, shape.at[shape.rank - 1] } },
        &wide));
    TX_TRY(tx_expect_broadcast(l, &wide->shape, scores));
    const tx_expr *flag = tx_load_broadcast(l, wide, scores);
    *out = tx_less(pool, tx_number_like(l, flag, 0), flag);
    return TX_OK;
}

/* Adds the masks of Attention and MultiHeadAttention, and gives the first output. */
static tx_status put_masked(tx_lowering *l, tx_attention_parts *parts, const tx_value *mask,
                            const tx_value *bias)
{
    tx_pool *pool = l->pool;
    tx_dims scores = tx_attention_scores_shape(parts), at = tx_dims_vars(pool, &scores, 0);
    if (mask) {
        const tx_expr *seen;
        TX_TRY(read_mask(l, mask, &scores, &seen));
        parts->bias =
            tx_select(pool, seen, tx_number(pool, TX_FLOAT32, 0),
                      tx_number(pool, TX_FLOAT32, tx_attribute_float(l, "mask_filter_value", -10000)));
    }
    if (bias) {
        TX_TRY(tx_expect_broadcast(l, &bias->shape, &scores));
        const tx_expr *e = tx_cast(pool, TX_FLOAT32, tx_load_broadcast(l, bias, &scores));
        parts->bias = parts->bias ? tx_add(pool, parts->bias, e) : e;
    }
    if (tx_attribute_int(l, "unidirectional", 0))
        parts->allowed = tx_binary(pool, TX_OP_LESS_EQUAL, tx_sub(pool, at.at[3], at.at[2]),
                                   tx_sub(pool, scores.at[3], scores.at[2]));
    TX_TRY(tx_put_attention(l, parts, l->out));
    return tx_join_heads(l, l->out[0], l->out);
}

/* x[..., position, ...] along `axis`, which is dropped. */
static tx_status put_pick(tx_lowering *l, const tx_value *x, uint32_t axis, int64_t position, tx_value **out)
{
    tx_dims shape = { 0 }, index = { 0 };
    for (uint32_t k = 0; k < x->shape.rank; k++)
        tx_push_axis(&index, k == axis ? tx_int(l->pool, position) : tx_add_axis(l, &shape, x->shape.at[k]));
    return tx_put_map(l, x->type, &shape, tx_graph_load(l->graph, x, &index), out);
}

/* ---- Attention ---- */

tx_status tx_put_packed_attention(tx_lowering *l, const tx_value *projected, const tx_value *mask,
                                  const tx_value *past, const tx_value *bias)
{
    if (tx_attribute_int(l, "do_rotary", 0) || tx_attribute_int(l, "past_present_share_buffer", 0))
        return tx_decline(l, "do_rotary and past_present_share_buffer are not supported");
    if (past &&
        (past->shape.rank != 5 || !tx_size_is(l, past->shape.at[0], 2) || past->type != projected->type))
        return tx_refuse(l, "a past of shape %s does not hold keys and values",
                         tx_shape_text(l, &past->shape));
    int64_t heads = tx_attribute_count(l, "num_heads", 0);
    int64_t third = projected->shape.rank == 3 ? tx_fix(l->pool, projected->shape.at[2]).i / 3 : 0;
    int64_t widths[3] = { third, third, third };
    tx_value *given[3], *present[2];
    TX_TRY(tx_window_list(l, "qkv_hidden_sizes", 3, 1, widths));
    TX_TRY(split_packed(l, projected, widths, (int64_t[]){ heads, heads, heads }, given));
    for (int i = 0; i < 2; i++) {
        tx_value *both[2] = { NULL, given[1 + i] };
        if (past) {
            TX_TRY(put_pick(l, past, 0, i, &both[0]));
            TX_TRY(tx_put_concat(l, both, 2, 2, &given[1 + i]));
        }
        tx_dims stacked = { 1, { tx_int(l->pool, 1) } };
        tx_push_axes(&stacked, &given[1 + i]->shape);
        TX_TRY(tx_put_reshape(l, given[1 + i], &stacked, &present[i]));
    }
    if (tx_wants_output(l, 1))
        TX_TRY(tx_put_concat(l, present, 2, 0, &l->out[1]));
    tx_attention_parts parts = parts_of(l, given);
    return put_masked(l, &parts, mask, bias);
}

tx_status tx_lower_projecting_attention(tx_lowering *l)
{
    tx_value *projected;
    TX_TRY(tx_put_matmul(l, l->in[0], l->in[1], l->in[0]->type, &projected));
    TX_TRY(tx_put_sum(l, projected, l->in[2], &projected));
    return tx_put_packed_attention(l, projected, l->in[3], l->in[4], l->in[5]);
}

/* ---- MultiHeadAttention ---- */

/* Queries, keys and values may each have an input, or be stacked on axis 3 of the last that is given. */
static tx_status gather_heads(tx_lowering *l, tx_value *given[3])
{
    int64_t heads = tx_attribute_count(l, "num_heads", 0);
    size_t stacked = l->in[1] ? 1 : 0;
    const tx_value *bias = l->in[3];
    const tx_expr *start = tx_int(l->pool, 0);
    for (size_t i = 0; i < 3; i++) {
        given[i] = l->in[i];
        if (!l->in[2] && i >= stacked) {
            TX_TRY(tx_expect_rank(l, stacked, 5, 5));
            if (!tx_size_is(l, l->in[stacked]->shape.at[3], 3 - (int64_t)stacked))
                return tx_refuse(l, "input '%s' does not stack what is missing", tx_input_name(l, stacked));
            TX_TRY(put_pick(l, l->in[stacked], 3, (int64_t)(i - stacked), &given[i]));
            TX_TRY(tx_put_moved_axis(l, given[i], 2, 1, &given[i]));
            TX_TRY(tx_join_heads(l, given[i], &given[i]));
        }
        TX_TRY(given[i] ? TX_OK : tx_require_input(l, i));
        if (given[i]->shape.rank == 4) /* a cache for cross-attention, which has its bias already */
            continue;
        if (bias && given[i]->shape.rank == 3) {
            tx_value *own;
            const tx_expr *width = given[i]->shape.at[2], *end = tx_add(l->pool, start, width);
            if (bias->shape.rank != 1 || tx_holds(l->pool, tx_less(l->pool, bias->shape.at[0], end)))
                return tx_refuse(l, "a bias of shape %s is too short", tx_shape_text(l, &bias->shape));
            TX_TRY(tx_put_part(l, bias, 0, start, width, &own));
            TX_TRY(tx_put_sum(l, given[i], own, &given[i]));
            start = end;
        }
        TX_TRY(tx_split_heads(l, given[i], heads, &given[i]));
    }
    return TX_OK;
}

tx_status tx_lower_multi_head_attention(tx_lowering *l)
{
    enum { MASK = 4, BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
    tx_value *given[3];
    if (l->in[PAST_LENGTH] || l->in[BEAMS])
        return tx_decline(l, "past_sequence_length and cache_indirection are not supported");
    TX_TRY(gather_heads(l, given));
    for (size_t i = 1; i < 3; i++) {
        if (l->in[PAST_KEY] || l->in[PAST_VALUE]) {
            TX_TRY(tx_require_input(l, BIAS + i));
            TX_TRY(tx_expect_rank(l, BIAS + i, 4, 4));
            TX_TRY(tx_put_concat(l, (tx_value *[]){ l->in[BIAS + i], given[i] }, 2, 2, &given[i]));
        }
        l->out[i] = given[i];
    }
    tx_attention_parts parts = parts_of(l, given);
    TX_TRY(put_masked(l, &parts, l->in[MASK], l->in[BIAS]));
    return tx_wants_output(l, 3) ? tx_put_cast(l, parts.stages[2], l->in[0]->type, &l->out[3]) : TX_OK;
}

/* ---- Rotation ---- */

/* The position of each token of `x`: its own from `ids`, or counted on from the only one there. */
static tx_status read_positions(tx_lowering *l, size_t ids, const tx_value *x, const tx_expr **out)
{
    tx_pool *pool = l->pool;
    tx_dims at = tx_dims_vars(pool, &x->shape, 0);
    if (tx_size_is(l, tx_dims_product(pool, &l->in[ids]->shape), 1)) {
        *out = tx_add(pool, tx_cast(pool, TX_INT64, tx_load_scalar(l, ids, NULL)), at.at[2]);
        return TX_OK;
    }
    TX_TRY(tx_expect_shape(l, ids, &(tx_dims){ 2, { x->shape.at[0], x->shape.at[2] } }));
    *out =
        tx_cast(pool, TX_INT64, tx_graph_load(l->graph, l->in[ids], &(tx_dims){ 2, { at.at[0], at.at[2] } }));
    return TX_OK;
}

/* The sines follow the cosines among the inputs. */
static tx_status put_rotated(tx_lowering *l, size_t cos, const tx_expr *position, const char *interleaved,
                             tx_value **x)
{
    TX_TRY(tx_require_input(l, cos));
    TX_TRY(tx_require_input(l, cos + 1));
    TX_TRY(tx_expect_rank(l, cos, 2, 2));
    TX_TRY(tx_expect_shape(l, cos + 1, &l->in[cos]->shape));
    tx_dims row = { 1, { tx_data_position(l, position, l->in[cos]->shape.at[0]) } };
    return tx_put_rotation(l, *x, l->in[cos], l->in[cos + 1], row, tx_attribute_int(l, interleaved, 0), x);
}

tx_status tx_lower_positioned_rotation(tx_lowering *l)
{
    tx_value *x = l->in[0];
    const tx_expr *position;
    TX_TRY(tx_expect_rank(l, 0, 3, 4));
    TX_TRY(tx_expect_rank(l, 2, 2, 2));
    int64_t half = tx_fix(l->pool, l->in[2]->shape.at[1]).i,
            turned = tx_attribute_int(l, "rotary_embedding_dim", 0);
    if (tx_attribute_int(l, "is_packed_batching", 0) || half < 1 || (turned && turned != 2 * half))
        return tx_decline(l, "packed batches, and tables wider than the rotation, are not supported");
    if (x->shape.rank == 3) {
        int64_t heads = tx_attribute_int(l, "num_heads", 0) ? tx_attribute_count(l, "num_heads", 0)
                                                            : tx_fix(l->pool, x->shape.at[2]).i / (2 * half);
        TX_TRY(tx_split_heads(l, x, tx_max(heads, 1), &x));
    }
    TX_TRY(read_positions(l, 1, x, &position));
    TX_TRY(put_rotated(l, 2, position, "interleaved", &x));
    l->out[0] = x;
    return l->in[0]->shape.rank == 3 ? tx_join_heads(l, x, l->out) : TX_OK;
}

/* ---- GroupQueryAttention ---- */

enum {
    PAST = 3,
    LENGTHS = 5,
    TOTAL,
    COS,
    POSITIONS = 9,
    SCORE_BIAS,
    SINK,
    K_SCALE,
    Q_NORM = 14,
    COUNTS = 16
};

static tx_status split_groups(tx_lowering *l, tx_value *given[3])
{
    int64_t shared = tx_attribute_count(l, "kv_num_heads", 0);
    int64_t heads[3] = { tx_attribute_count(l, "num_heads", 0), shared, shared };
    TX_TRY(tx_expect_rank(l, 0, 3, 3));
    if (!l->in[1]) {
        int64_t size = tx_fix(l->pool, l->in[0]->shape.at[2]).i / (heads[0] + 2 * shared);
        return split_packed(l, l->in[0], (int64_t[]){ heads[0] * size, shared * size, shared * size }, heads,
                            given);
    }
    TX_TRY(tx_require_input(l, 2));
    for (size_t i = 0; i < 3; i++)
        TX_TRY(tx_split_heads(l, l->in[i], heads[i], &given[i]));
    return TX_OK;
}

/* How many tokens the cache held before this step, for the batch entry i0. */
static tx_status count_cached(tx_lowering *l, const tx_expr **out)
{
    tx_pool *pool = l->pool;
    tx_dims batch = tx_axis_range(&l->in[0]->shape, 0, 1);
    tx_value *lengths;
    TX_TRY(tx_put_reshape(l, l->in[LENGTHS], &batch, &lengths));
    const tx_expr *fresh = l->in[0]->shape.at[1];
    if (l->in[COUNTS]) {
        TX_TRY(tx_expect_shape(l, COUNTS, &batch));
        fresh = tx_cast(pool, TX_INT64, tx_load_own(l, l->in[COUNTS]));
    }
    const tx_expr *total = tx_plus(l, tx_cast(pool, TX_INT64, tx_load_own(l, lengths)), 1);
    *out = tx_clamped(l, tx_sub(pool, total, fresh), tx_int(pool, 0),
                      l->in[PAST] ? l->in[PAST]->shape.at[2] : tx_int(pool, 0));
    return TX_OK;
}

/* The first `cached` rows of the past, then the new rows, then zeros up to `length`. */
static tx_status put_cache(tx_lowering *l, size_t past, const tx_expr *cached, const tx_expr *length,
                           tx_value **x)
{
    tx_pool *pool = l->pool;
    tx_dims shape = (*x)->shape;
    shape.at[2] = length;
    tx_dims index = tx_dims_vars(pool, &shape, 0), fresh = index;
    fresh.at[2] = tx_sub(pool, index.at[2], cached);
    const tx_expr *e =
        tx_graph_load_if(l->graph, *x, &fresh, tx_within(pool, fresh.at[2], (*x)->shape.at[2]));
    if (l->in[PAST]) {
        tx_dims expected = shape;
        expected.at[2] = l->in[PAST]->shape.at[2];
        TX_TRY(tx_require_input(l, past));
        TX_TRY(tx_expect_shape(l, past, &expected));
        const tx_expr *is_old = tx_less(pool, index.at[2], cached);
        e = tx_select(pool, is_old, tx_graph_load_if(l->graph, l->in[past], &index, is_old), e);
    }
    return tx_put_map(l, (*x)->type, &shape, e, x);
}

static tx_status prepare_head(tx_lowering *l, size_t which, const tx_expr *cached, tx_value **x)
{
    static const char *const epsilons[] = { "q_norm_epsilon", "k_norm_epsilon" };
    double epsilon = tx_attribute_float(l, epsilons[which], tx_attribute_float(l, "qk_norm_epsilon", 1e-6F));
    if (l->in[Q_NORM + which])
        TX_TRY(tx_put_scaled_norm(l, TX_NORM_RMS, *x, 3, epsilon, l->in[Q_NORM + which], NULL, x));
    if (!tx_attribute_int(l, "do_rotary", 0))
        return TX_OK;
    const tx_expr *position = tx_add(l->pool, cached, tx_var(l->pool, 2, (*x)->shape.at[2]));
    if (l->in[POSITIONS])
        TX_TRY(read_positions(l, POSITIONS, *x, &position));
    return put_rotated(l, COS, position, "rotary_interleaved", x);
}

static tx_status mask_groups(tx_lowering *l, tx_attention_parts *parts, const tx_expr *cached)
{
    tx_pool *pool = l->pool;
    tx_dims scores = tx_attention_scores_shape(parts), at = tx_dims_vars(pool, &scores, 0);
    const tx_expr *last = tx_attribute_int(l, "causal", 1) ? at.at[2] : tx_plus(l, scores.at[2], -1);
    const tx_expr *behind = tx_sub(pool, tx_add(pool, cached, last), at.at[3]);
    int64_t window = tx_attribute_int(l, "local_window_size", -1);
    parts->allowed = window >= 0 ? tx_within(pool, behind, tx_int(pool, window))
                                 : tx_binary(pool, TX_OP_LESS_EQUAL, tx_int(pool, 0), behind);
    parts->cap = tx_attribute_float(l, "softcap", 0);
    if (!l->in[SCORE_BIAS])
        return TX_OK;
    TX_TRY(tx_expect_rank(l, SCORE_BIAS, 4, 4));
    tx_dims bias = l->in[SCORE_BIAS]->shape;
    const tx_expr *covered = tx_less(pool, at.at[3], bias.at[3]);
    bias.at[3] = scores.at[3];
    TX_TRY(tx_expect_broadcast(l, &bias, &scores));
    tx_dims index = tx_broadcast_index(l, &bias, &scores);
    parts->bias = tx_graph_load_if(l->graph, l->in[SCORE_BIAS], &index, covered);
    return TX_OK;
}

/* A sink is one more score, of a key without a value. It leaves sigmoid(logsumexp(scores) - sink). */
static tx_status put_sink(tx_lowering *l, const tx_attention_parts *parts, tx_value **x)
{
    tx_pool *pool = l->pool;
    tx_value *total;
    TX_TRY(tx_put_statistic(l, TX_STATISTIC_LOG_SUM_EXP, parts->stages[2], 1U << 3, true, &total));
    const tx_expr *e = tx_load_broadcast(l, total, &(*x)->shape);
    if (l->in[SINK]) {
        TX_TRY(tx_expect_vector(l, SINK, (*x)->shape.at[1]));
        e = tx_sub(pool, e, tx_load_at(l, l->in[SINK], tx_var(pool, 1, (*x)->shape.at[1])));
    }
    e = tx_mul(pool, tx_load_own(l, *x), tx_unary(pool, TX_OP_SIGMOID, e));
    return tx_put_map(l, (*x)->type, &(*x)->shape, e, x);
}

tx_status tx_lower_group_query_attention(tx_lowering *l)
{
    tx_value *given[3];
    const tx_expr *cached, *length;
    if (l->in[K_SCALE] || l->in[K_SCALE + 1] || tx_attribute_int(l, "sliding_window_cache", 0))
        return tx_decline(l, "a quantized or sliding cache is not supported");
    TX_TRY(tx_require_input(l, LENGTHS));
    TX_TRY(tx_require_input(l, TOTAL));
    TX_TRY(split_groups(l, given));
    TX_TRY(tx_host_size(l, TOTAL, &length));
    if (l->in[PAST]) {
        TX_TRY(tx_expect_rank(l, PAST, 4, 4));
        const tx_expr *capacity = l->in[PAST]->shape.at[2];
        length = tx_holds(l->pool, tx_less(l->pool, capacity, length)) ? length : capacity;
    }
    TX_TRY(count_cached(l, &cached));
    for (size_t i = 0; i < 2; i++)
        TX_TRY(prepare_head(l, i, cached, &given[i]));
    for (size_t i = 1; i < 3; i++) {
        TX_TRY(put_cache(l, PAST + i - 1, cached, length, &given[i]));
        l->out[i] = given[i];
    }
    tx_attention_parts parts = parts_of(l, given);
    TX_TRY(mask_groups(l, &parts, cached));
    TX_TRY(tx_put_attention(l, &parts, l->out));
    if (l->in[SINK] || tx_attribute_int(l, "smooth_softmax", 0) == 1)
        TX_TRY(put_sink(l, &parts, l->out));
    return tx_join_heads(l, l->out[0], l->out);
}
