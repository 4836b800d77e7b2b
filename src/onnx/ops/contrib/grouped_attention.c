/* ONNX Runtime's GroupQueryAttention: a step of a decoder, whose cache has its own length in each batch
 * entry.
 *
 * A step is a prompt if it has as many queries as the whole sequence; its shorter entries are padded at the
 * end. A step whose keys are empty borrows the cache of another layer, which holds the step's tokens already.
 * A windowed cache holds only the latest rows. The step attends to those and its own, and then drops the
 * oldest.
 */
#include "onnx/ops/contrib/attention_parts.h"
#include "onnx/ops/statistic.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST, /* seqlens_k */
    TOTAL,
    COS,
    SIN,
    POSITIONS,
    SCORE_BIAS,
    SINK,
    K_SCALE,
    V_SCALE,
    Q_NORM,
    K_NORM,
    COUNTS /* query_seqlens */
};

typedef struct {
    tx_lowering *l;
    const tx_expr *queries, *total;
    const tx_expr *past_rows, *rows; /* of the cache, before and after */
    const tx_expr *is_prompt;
    bool borrows;
    int64_t window, capacity; /* of a windowed cache; else 0 */

    /* These are for the batch entry i0. */
    const tx_expr *count;   /* of its queries, less any padding that COUNTS declares */
    const tx_expr *first;   /* the row of its first query */
    const tx_expr *end;     /* its rows after the step */
    const tx_expr *dropped; /* the tokens before row 0 */
} step;

/* ---- Lengths ---- */

static tx_status refuse_other_caches(tx_lowering *l)
{
    static const char *const kinds[] = { "NONE", "PER_TENSOR", "PER_CHANNEL", NULL };
    if (l->in[K_SCALE] || l->in[V_SCALE] || tx_attribute_choice(l, "k_quant_type", kinds) ||
        tx_attribute_choice(l, "v_quant_type", kinds))
        return tx_decline(l, "a quantized cache is not supported");
    return TX_OK;
}

/* An empty cache stands for one as long as the window. */
static tx_status read_window(step *s)
{
    tx_lowering *l = s->l;
    TX_TRY(tx_require_input(l, PAST_KEY));
    s->window = tx_attribute_count(l, "local_window_size", 0);
    s->capacity = tx_size_is(l, s->past_rows, 0) ? s->window : tx_fix(l->pool, s->past_rows).i;
    if (s->capacity < s->window)
        return tx_refuse(l, "a cache of %" PRId64 " rows cannot hold local_window_size=%" PRId64, s->capacity,
                         s->window);
    if (s->borrows || l->in[SCORE_BIAS] || tx_wants_output(l, 3))
        return tx_decline(l, "a windowed cache cannot be borrowed, or have its scores biased or given out");
    s->rows = tx_add(l->pool, s->past_rows, s->queries);
    return TX_OK;
}

/* How many of a sequence's tokens a windowed cache has let go. It drops what it can spare at once. */
static const tx_expr *count_dropped(const step *s, const tx_expr *tokens)
{
    tx_lowering *l = s->l;
    int64_t spare = s->capacity - s->window + 1;
    const tx_expr *excess =
        tx_binary(l->pool, TX_OP_MAX, tx_plus(l, tokens, -s->capacity), tx_int(l->pool, 0));
    return tx_times(l, tx_blocks(l->pool, excess, spare), spare);
}

static tx_status read_sizes(step *s, tx_value *const given[3])
{
    tx_lowering *l = s->l;
    tx_pool *pool = l->pool;
    TX_TRY(tx_require_input(l, TOTAL));
    TX_TRY(tx_host_size(l, TOTAL, &s->total));
    s->queries = given[QUERY]->shape.at[2];
    s->past_rows = tx_int(pool, 0);
    s->borrows = !tx_sizes_equal(l, given[KEY]->shape.at[2], s->queries);
    if (!tx_sizes_equal(l, given[KEY]->shape.at[2], given[VALUE]->shape.at[2]) ||
        (s->borrows && !tx_size_is(l, given[KEY]->shape.at[2], 0)))
        return tx_refuse(l, "the keys and values must be as many as the queries, or none");
    if (l->in[PAST_KEY] || l->in[PAST_VALUE] || s->borrows) {
        TX_TRY(tx_require_input(l, PAST_KEY));
        TX_TRY(tx_require_input(l, PAST_VALUE));
        TX_TRY(tx_expect_rank(l, PAST_KEY, 4, 4));
        s->past_rows = l->in[PAST_KEY]->shape.at[2];
    }
    bool grows = !l->in[PAST_KEY] || tx_holds(pool, tx_less(pool, s->past_rows, s->total));
    if (grows && s->borrows)
        return tx_refuse(
            l, "a borrowed cache of %" PRId64 " rows is shorter than total_sequence_length=%" PRId64,
            tx_hint(pool, s->past_rows), tx_hint(pool, s->total));
    s->rows = grows ? s->total : s->past_rows;
    s->is_prompt = l->in[COUNTS] ? tx_bool(pool, false) : tx_equal(pool, s->queries, s->total);
    return tx_attribute_int(l, "sliding_window_cache", 0) ? read_window(s) : TX_OK;
}

/* A number from data that must lie in [0, highest]. */
static const tx_expr *checked(tx_lowering *l, const char *noun, const tx_expr *e, const tx_expr *highest)
{
    e = tx_cast(l->pool, TX_INT64, e);
    tx_require_range(l, noun, e, tx_int(l->pool, 0), highest);
    return tx_clamped(l, e, tx_int(l->pool, 0), highest);
}

static tx_status read_lengths(step *s)
{
    tx_lowering *l = s->l;
    tx_pool *pool = l->pool;
    tx_dims batch = tx_axis_range(&l->in[QUERY]->shape, 0, 1);
    tx_value *lasts;
    TX_TRY(tx_require_input(l, LAST));
    TX_TRY(tx_put_reshape(l, l->in[LAST], &batch, &lasts));
    const tx_expr *last = tx_load_own(l, lasts);
    s->count = s->queries;
    if (l->in[COUNTS]) {
        TX_TRY(tx_expect_shape(l, COUNTS, &batch));
        s->count = checked(l, "query_seqlens", tx_load_own(l, l->in[COUNTS]), s->queries);
    }
    const tx_expr *before = tx_sub(pool, tx_plus(l, tx_cast(pool, TX_INT64, last), 1), s->count);
    before = tx_select(pool, s->is_prompt, tx_int(pool, 0), before);
    if (!before->slots && !(before->has & TX_HAS_LOAD) && !s->window &&
        tx_holds(pool, tx_equal(pool, tx_cast(pool, s->past_rows->type, before), s->past_rows)))
        before = tx_cast(pool, TX_INT64, s->past_rows); /* so the cache is seen to continue */
    s->dropped = tx_int(pool, 0);
    if (s->window) {
        s->dropped = count_dropped(s, checked(l, "past length", before, s->total));
        last = tx_sub(pool, tx_cast(pool, TX_INT64, last), s->dropped);
    }
    s->end = tx_plus(l, checked(l, "seqlens_k", last, tx_plus(l, s->rows, -1)), 1);
    s->first = checked(l, "past length", tx_sub(pool, before, s->dropped), s->past_rows);
    return TX_OK;
}

/* ---- Queries, keys and values ---- */

static tx_status split_groups(tx_lowering *l, tx_value *given[3])
{
    int64_t shared = tx_attribute_count(l, "kv_num_heads", 0);
    int64_t heads[3] = { tx_attribute_count(l, "num_heads", 0), shared, shared };
    TX_TRY(tx_expect_rank(l, QUERY, 3, 3));
    if (!l->in[KEY]) {
        int64_t size = tx_fix(l->pool, l->in[QUERY]->shape.at[2]).i / (heads[0] + 2 * shared);
        return tx_split_packed(l, l->in[QUERY], (int64_t[]){ heads[0] * size, shared * size, shared * size },
                               heads, given);
    }
    TX_TRY(tx_require_input(l, VALUE));
    for (size_t i = 0; i < 3; i++)
        TX_TRY(tx_split_heads(l, l->in[i], heads[i], &given[i]));
    return TX_OK;
}

/* A prompt counts on from the very first of the ids, in every entry. Any other step takes them in order. */
static tx_status read_position_ids(const step *s, const tx_dims *at, const tx_expr **out)
{
    tx_lowering *l = s->l;
    tx_pool *pool = l->pool;
    const tx_dims *shape = &l->in[POSITIONS]->shape;
    if (shape->rank != 2 || !tx_sizes_equal(l, shape->at[0], l->in[QUERY]->shape.at[0]) ||
        tx_holds(pool, tx_less(pool, shape->at[1], s->queries)))
        return tx_refuse(l, "position_ids of shape %s do not cover the queries", tx_shape_text(l, shape));
    const tx_expr *zero = tx_int(pool, 0),
                  *token = tx_add(pool, tx_mul(pool, at->at[0], s->queries), at->at[2]);
    tx_dims index = tx_unflatten(pool, tx_select(pool, s->is_prompt, zero, token), shape);
    *out = tx_add(pool, tx_cast(pool, TX_INT64, tx_graph_load(l->graph, l->in[POSITIONS], &index)),
                  tx_select(pool, s->is_prompt, at->at[2], zero));
    return TX_OK;
}

static tx_status rotate(const step *s, tx_value **x)
{
    tx_lowering *l = s->l;
    tx_pool *pool = l->pool;
    TX_TRY(tx_require_input(l, COS));
    TX_TRY(tx_require_input(l, SIN));
    TX_TRY(tx_expect_rank(l, COS, 2, 2));
    TX_TRY(tx_expect_shape(l, SIN, &l->in[COS]->shape));
    tx_dims at = tx_dims_vars(pool, &(*x)->shape, 0);
    const tx_expr *position = tx_add(pool, tx_add(pool, s->dropped, s->first), at.at[2]);
    if (l->in[POSITIONS])
        TX_TRY(read_position_ids(s, &at, &position));
    if (l->in[COUNTS]) /* padding may lie beyond the tables */
        position = tx_select(pool, tx_less(pool, at.at[2], s->count), position, tx_int(pool, 0));
    tx_dims row = { 1, { tx_data_position(l, position, l->in[COS]->shape.at[0]) } };
    return tx_put_rotation(l, *x, l->in[COS], l->in[SIN], row, tx_attribute_is_on(l, "rotary_interleaved"),
                           x);
}

static tx_status prepare_heads(const step *s, size_t which, tx_value **x)
{
    static const char *const epsilons[] = { [QUERY] = "q_norm_epsilon", [KEY] = "k_norm_epsilon" };
    tx_lowering *l = s->l;
    double epsilon = tx_attribute_float(l, epsilons[which], tx_attribute_float(l, "qk_norm_epsilon", 1e-6F));
    if (l->in[Q_NORM + which])
        TX_TRY(tx_put_scaled_norm(l, TX_NORM_RMS, *x, 3, epsilon, l->in[Q_NORM + which], NULL, x));
    return tx_attribute_is_on(l, "do_rotary") ? rotate(s, x) : TX_OK;
}

/* The rows of the past that are in use, then the new rows, then zeros. */
static tx_status put_cache(const step *s, size_t past, tx_value **x)
{
    tx_lowering *l = s->l;
    tx_pool *pool = l->pool;
    tx_dims shape = (*x)->shape;
    shape.at[2] = s->rows;
    tx_dims index = tx_dims_vars(pool, &shape, 0), fresh = index;
    fresh.at[2] = tx_sub(pool, index.at[2], s->first);
    const tx_expr *e = s->borrows
                           ? tx_number(pool, tx_dtype_computed((*x)->type), 0)
                           : tx_graph_load_if(l->graph, *x, &fresh, tx_within(pool, fresh.at[2], s->count));
    if (l->in[past] && (l->in[past]->shape.rank != 4 ||
                        !tx_size_is(l, l->in[past]->shape.at[2], 0))) { /* else its heads may have any size */
        tx_dims expected = shape;
        expected.at[2] = s->past_rows;
        TX_TRY(tx_expect_shape(l, past, &expected));
        const tx_expr *is_old = tx_less(pool, index.at[2], s->borrows ? s->end : s->first);
        e = tx_select(pool, is_old, tx_graph_load_if(l->graph, l->in[past], &index, is_old), e);
    }
    return tx_put_map(l, (*x)->type, &shape, e, x);
}

static tx_status put_window(const step *s, tx_value **x)
{
    tx_lowering *l = s->l;
    tx_pool *pool = l->pool;
    tx_dims shape = (*x)->shape;
    shape.at[2] = tx_int(pool, s->capacity);
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    index.at[2] = tx_add(pool, index.at[2],
                         tx_sub(pool, count_dropped(s, tx_add(pool, s->dropped, s->end)), s->dropped));
    return tx_put_map(l, (*x)->type, &shape,
                      tx_graph_load_if(l->graph, *x, &index, tx_within(pool, index.at[2], s->end)), x);
}

/* ---- Scores ---- */

static tx_status mask_scores(const step *s, tx_attention_parts *parts)
{
    tx_lowering *l = s->l;
    tx_pool *pool = l->pool;
    int64_t causal = tx_attribute_int(l, "causal", 1), window = tx_attribute_int(l, "local_window_size", -1);
    if (causal != 1 && (causal != 0 || window != -1))
        return tx_refuse(l, "causal=%" PRId64 " must be 1, or 0 with no local_window_size", causal);
    tx_dims scores = tx_attention_scores_shape(parts), at = tx_dims_vars(pool, &scores, 0);
    const tx_expr *newest = tx_plus(l, s->end, -1);
    if (causal)
        newest = tx_binary(pool, TX_OP_MIN, newest, tx_add(pool, s->first, at.at[2]));
    const tx_expr *behind = tx_sub(pool, newest, at.at[3]);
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

/* A sink is one more score, of a key without a value. It leaves sigmoid(logsumexp(scores) - sink) of `x`,
 * which has a row for each query. */
static tx_status put_sink(tx_lowering *l, const tx_attention_parts *parts, tx_value **x)
{
    if (!l->in[SINK] && !tx_attribute_is_on(l, "smooth_softmax"))
        return TX_OK;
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

/* The scores before or after their softmax, with zeros for the keys that are not seen. */
static tx_status put_scores(const step *s, const tx_attention_parts *parts, tx_value **out)
{
    enum { BEFORE_SOFTMAX = 1, AFTER_SOFTMAX };
    tx_lowering *l = s->l;
    int64_t stage = tx_attribute_int(l, "qk_output", 0);
    if (stage != BEFORE_SOFTMAX && stage != AFTER_SOFTMAX)
        return tx_refuse(l, "qk_output=%" PRId64 " must be 1 or 2 if the scores are an output", stage);
    tx_value *scores = parts->stages[stage == BEFORE_SOFTMAX ? 2 : 3];
    if (stage == AFTER_SOFTMAX)
        TX_TRY(put_sink(l, parts, &scores));
    const tx_expr *e = tx_load_own(l, scores);
    e = tx_select(l->pool, parts->allowed, e, tx_number_like(l, e, 0));
    TX_TRY(tx_put_map(l, l->in[QUERY]->type, &scores->shape, e, &scores));
    return tx_put_part(l, scores, 3, tx_int(l->pool, 0), s->total, out);
}

tx_status tx_lower_group_query_attention(tx_lowering *l)
{
    step s = { .l = l };
    tx_value *given[3];
    TX_TRY(refuse_other_caches(l));
    TX_TRY(split_groups(l, given));
    TX_TRY(read_sizes(&s, given));
    TX_TRY(read_lengths(&s));
    TX_TRY(prepare_heads(&s, QUERY, &given[QUERY]));
    if (!s.borrows)
        TX_TRY(prepare_heads(&s, KEY, &given[KEY]));
    for (size_t i = KEY; i <= VALUE; i++) {
        TX_TRY(put_cache(&s, PAST_KEY + i - KEY, &given[i]));
        l->out[i] = given[i];
        if (s.window)
            TX_TRY(put_window(&s, &l->out[i]));
    }
    tx_attention_parts parts = tx_attention_parts_of(l, given);
    TX_TRY(mask_scores(&s, &parts));
    TX_TRY(tx_put_attention(l, &parts, l->out));
    TX_TRY(put_sink(l, &parts, l->out));
    if (tx_wants_output(l, 3))
        TX_TRY(put_scores(&s, &parts, &l->out[3]));
    return tx_join_heads(l, l->out[0], l->out);
}
