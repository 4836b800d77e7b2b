/* LinearAttention, a chunk of tokens at a time, and the causal convolution that goes with it.
 *
 * Let d(t, s) be the decay from token s to token t, by key element, and S the state before the chunk. Then
 *     S(t) = d(t, -1) S + sum over s <= t of (d(t, s) k(s)) outer u(s),     o(t) = q(t) S(t).
 * Without the delta rule u is v. With it u(t) = beta(t) (v(t) - k(t) S'(t)), where S'(t) lacks the term of t
 * itself. That is a triangular system for u, so a chunk takes a few products and no loop over its tokens. */
#include "onnx/ops/attention.h"

#include <math.h>

enum { CHUNK = 64 };
enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };

/* Tensors are [batch, head, token, element], and the state [batch, head, key element, value element]. */
typedef struct {
    tx_lowering *l;
    tx_value *q, *k, *v, *decay, *beta; /* the last two may be NULL */
    tx_value *state;
    tx_value *logs; /* [batch, head, t, s + 1, element] is the logarithm of d(t, s) */
    tx_value *u;
} chunk;

/* A nest over batch, head and two more axes. A tensor with fewer heads shares each among neighbours. */
typedef struct {
    tx_lowering *l;
    tx_dims shape, inner;
    const tx_expr *row, *column;
} nest;

static nest open_nest(tx_lowering *l, const tx_value *heads, const tx_expr *rows, const tx_expr *columns)
{
    nest n = { .l = l, .shape = tx_axis_range(&heads->shape, 0, 2) };
    n.row = tx_add_axis(l, &n.shape, rows);
    n.column = tx_add_axis(l, &n.shape, columns);
    return n;
}

static const tx_expr *sum_over(nest *n, const tx_expr *extent)
{
    return tx_add_inner_axis(n->l, &n->shape, &n->inner, extent);
}

static const tx_expr *load_rest(const nest *n, const tx_value *x, tx_dims rest)
{
    tx_pool *pool = n->l->pool;
    tx_dims index = tx_dims_vars(pool, &n->shape, 0);
    index.at[1] = tx_floor_div(pool, index.at[1], tx_floor_div(pool, n->shape.at[1], x->shape.at[1]));
    index.rank = 2;
    tx_push_axes(&index, &rest);
    return tx_cast(pool, TX_FLOAT32, tx_graph_load(n->l->graph, x, &index));
}

static const tx_expr *load(const nest *n, const tx_value *x, const tx_expr *row, const tx_expr *column)
{
    return load_rest(n, x, (tx_dims){ 2, { row, column } });
}

static tx_status put_product(const nest *n, const tx_expr *a, const tx_expr *b, tx_value **out)
{
    return tx_put_contract(n->l, TX_FLOAT32, &n->shape, &n->inner, a, b, out);
}

/* e * d(t, s), where s may be -1. */
static const tx_expr *decayed(const chunk *c, const nest *n, const tx_expr *e, const tx_expr *t,
                              const tx_expr *s, const tx_expr *element)
{
    tx_pool *pool = c->l->pool;
    if (!c->logs)
        return e;
    element = tx_is_int(c->logs->shape.at[4], 1) ? tx_int(pool, 0) : element;
    const tx_expr *log = load_rest(n, c->logs, (tx_dims){ 3, { t, tx_plus(c->l, s, 1), element } });
    return tx_mul(pool, e, tx_unary(pool, TX_OP_EXP, log));
}

static const tx_expr *zero_unless(tx_lowering *l, const tx_expr *condition, const tx_expr *e)
{
    return tx_select(l->pool, condition, e, tx_number_like(l, e, 0));
}

/* Each run of decays is summed for itself: a difference of running totals would fail after a -inf. */
static tx_status put_logs(chunk *c)
{
    tx_lowering *l = c->l;
    const tx_expr *length = c->v->shape.at[2];
    nest n = open_nest(l, c->v, length, tx_plus(l, length, 1));
    const tx_expr *element = tx_add_axis(l, &n.shape, c->decay->shape.at[3]), *r = sum_over(&n, length);
    const tx_expr *inside = tx_and(l->pool, tx_binary(l->pool, TX_OP_LESS_EQUAL, n.column, r),
                                   tx_binary(l->pool, TX_OP_LESS_EQUAL, r, n.row));
    return tx_put_reduce(l, TX_FLOAT32, &n.shape, &n.inner, TX_REDUCE_SUM,
                         zero_unless(l, inside, load(&n, c->decay, r, element)), &c->logs);
}

/* For x, which is q or k: `seen`[t] = x(t) d(t, -1) S, and `scores`[t, s] = x(t) d(t, s) k(s). */
static tx_status put_reading(const chunk *c, const tx_value *x, const tx_value *heads, tx_value **seen,
                             tx_value **scores)
{
    tx_lowering *l = c->l;
    const tx_expr *length = x->shape.at[2], *depth = x->shape.at[3];
    nest n = open_nest(l, heads, length, c->v->shape.at[3]);
    const tx_expr *i = sum_over(&n, depth);
    TX_TRY(put_product(&n, decayed(c, &n, load(&n, x, n.row, i), n.row, tx_int(l->pool, -1), i),
                       load(&n, c->state, i, n.column), seen));
    n = open_nest(l, heads, length, length);
    i = sum_over(&n, depth);
    return put_product(&n, load(&n, x, n.row, i),
                       decayed(c, &n, load(&n, c->k, n.column, i), n.row, n.column, i), scores);
}

/* The inverse of I + L, where L is the part of `lower` under the diagonal. If X inverts the diagonal blocks
 * of one size, X - X C X inverts those of twice the size, where C is what these gain. */
static tx_status put_inverse(tx_lowering *l, const tx_value *lower, tx_value **x)
{
    tx_pool *pool = l->pool;
    const tx_expr *length = lower->shape.at[2];
    nest n = open_nest(l, lower, length, length);
    const tx_expr *k = sum_over(&n, length);
    TX_TRY(
        tx_put_map(l, TX_FLOAT32, &n.shape, tx_cast(pool, TX_FLOAT32, tx_equal(pool, n.row, n.column)), x));
    for (int64_t size = 1; !tx_size_below(l, length, size + 1); size *= 2) {
        const tx_expr *below = tx_floor_div(pool, n.row, tx_int(pool, size));
        const tx_expr *beside = tx_floor_div(pool, k, tx_int(pool, size));
        const tx_expr *gained =
            tx_and(pool, tx_equal(pool, below, tx_plus(l, beside, 1)),
                   tx_equal(pool, tx_mod(pool, beside, tx_int(pool, 2)), tx_int(pool, 0)));
        tx_value *change;
        TX_TRY(put_product(&n, zero_unless(l, gained, load(&n, lower, n.row, k)), load(&n, *x, k, n.column),
                           &change));
        TX_TRY(put_product(&n, load(&n, *x, n.row, k), load(&n, change, k, n.column), &change));
        TX_TRY(
            tx_put_map(l, TX_FLOAT32, &n.shape, tx_sub(pool, tx_load_own(l, *x), tx_load_own(l, change)), x));
    }
    return TX_OK;
}

static tx_status put_deltas(chunk *c)
{
    tx_lowering *l = c->l;
    tx_pool *pool = l->pool;
    tx_value *seen, *scores, *inverse, *wanted;
    TX_TRY(put_reading(c, c->k, c->v, &seen, &scores));
    nest n = open_nest(l, c->v, c->v->shape.at[2], c->v->shape.at[3]);
    const tx_expr *beta = load(&n, c->beta, n.row, tx_int(pool, 0)), *s = sum_over(&n, c->v->shape.at[2]);
    TX_TRY(tx_put_map(l, TX_FLOAT32, &scores->shape, tx_mul(pool, beta, tx_load_own(l, scores)), &scores));
    TX_TRY(put_inverse(l, scores, &inverse));
    const tx_expr *lack = tx_sub(pool, load(&n, c->v, n.row, n.column), tx_load_own(l, seen));
    TX_TRY(tx_put_map(l, TX_FLOAT32, &n.shape, tx_mul(pool, beta, lack), &wanted));
    return put_product(&n, load(&n, inverse, n.row, s), load(&n, wanted, s, n.column), &c->u);
}

static tx_status put_outputs(const chunk *c, tx_value **out)
{
    tx_lowering *l = c->l;
    tx_pool *pool = l->pool;
    const tx_value *heads = tx_hint(pool, c->q->shape.at[1]) > tx_hint(pool, c->v->shape.at[1]) ? c->q : c->v;
    tx_value *seen, *scores, *fresh;
    TX_TRY(put_reading(c, c->q, heads, &seen, &scores));
    nest n = open_nest(l, heads, c->v->shape.at[2], c->v->shape.at[3]);
    const tx_expr *s = sum_over(&n, c->v->shape.at[2]);
    TX_TRY(put_product(
        &n, zero_unless(l, tx_binary(pool, TX_OP_LESS_EQUAL, s, n.row), load(&n, scores, n.row, s)),
        load(&n, c->u, s, n.column), &fresh));
    double scale = tx_attribute_float(l, "scale", 0);
    scale = scale != 0 ? scale : 1 / sqrt((double)tx_fix(pool, c->q->shape.at[3]).i);
    const tx_expr *e = tx_add(pool, tx_load_own(l, seen), tx_load_own(l, fresh));
    return tx_put_map(l, c->q->type, &n.shape, tx_mul(pool, e, tx_number_like(l, e, scale)), out);
}

/* The state after the last token or, on a fifth axis, after each. */
static tx_status put_state(const chunk *c, bool each, tx_value **out)
{
    tx_lowering *l = c->l;
    const tx_expr *length = c->v->shape.at[2];
    nest n = open_nest(l, c->v, c->k->shape.at[3], c->v->shape.at[3]);
    const tx_expr *t = each ? tx_add_axis(l, &n.shape, length) : tx_plus(l, length, -1),
                  *s = sum_over(&n, length);
    const tx_expr *key = decayed(c, &n, load(&n, c->k, s, n.row), t, s, n.row);
    tx_value *added;
    TX_TRY(put_product(&n, zero_unless(l, tx_binary(l->pool, TX_OP_LESS_EQUAL, s, t), key),
                       load(&n, c->u, s, n.column), &added));
    const tx_expr *kept = decayed(c, &n, load(&n, c->state, n.row, n.column), t, tx_int(l->pool, -1), n.row);
    return tx_put_map(l, TX_FLOAT32, &n.shape, tx_add(l->pool, kept, tx_load_own(l, added)), out);
}

/* Gives the results of tokens first .. first + length - 1, and advances the state. */
static tx_status put_chunk(chunk *whole, const tx_expr *first, const tx_expr *length, tx_value **output,
                           tx_value **states)
{
    tx_lowering *l = whole->l;
    chunk c = *whole;
    tx_value **cut[] = { &c.q, &c.k, &c.v, &c.decay, &c.beta };
    for (size_t i = 0; i < TX_COUNT(cut); i++)
        if (*cut[i])
            TX_TRY(tx_put_part(l, *cut[i], 2, first, length, cut[i]));
    c.u = c.v;
    if (c.decay)
        TX_TRY(put_logs(&c));
    if (c.beta)
        TX_TRY(put_deltas(&c));
    TX_TRY(put_outputs(&c, output));
    if (tx_wants_output(l, 2))
        TX_TRY(put_state(&c, true, states));
    return tx_size_is(l, length, 0) ? TX_OK : put_state(&c, false, &whole->state);
}

/* ---- The operators ---- */

typedef struct {
    int64_t queries, keys, values;
} head_counts;

enum { GATED_DELTA, GATED, DELTA };
static const char *const rules[] = { "gated_delta", "gated", "delta", "linear", NULL };

static bool takes_decay(int rule)
{
    return rule == GATED_DELTA || rule == GATED;
}

static bool takes_beta(int rule)
{
    return rule == GATED_DELTA || rule == DELTA;
}

static tx_status read_gates(tx_lowering *l, chunk *c, int64_t heads)
{
    int rule = tx_attribute_choice(l, "update_rule", rules);
    if (!l->in[DECAY] == takes_decay(rule) || !l->in[BETA] == takes_beta(rule))
        return tx_refuse(l, "decay and beta do not fit update_rule='%s'", rules[rule]);
    tx_dims shape = c->v->shape;
    if (l->in[DECAY]) {
        TX_TRY(tx_split_heads(l, l->in[DECAY], heads, &c->decay));
        shape.at[3] = tx_size_is(l, c->decay->shape.at[3], 1) ? tx_int(l->pool, 1) : c->k->shape.at[3];
        if (!tx_shapes_equal(l, &c->decay->shape, &shape))
            return tx_refuse(l, "a decay of shape %s does not fit", tx_shape_text(l, &l->in[DECAY]->shape));
    }
    if (!l->in[BETA])
        return TX_OK;
    TX_TRY(tx_expect_rank(l, BETA, 3, 3));
    heads = tx_size_is(l, l->in[BETA]->shape.at[2], 1) ? 1 : heads;
    TX_TRY(tx_expect_shape(l, BETA, &(tx_dims){ 3, { shape.at[0], shape.at[2], tx_int(l->pool, heads) } }));
    return tx_split_heads(l, l->in[BETA], heads, &c->beta);
}

static tx_status read_inputs(tx_lowering *l, head_counts heads, chunk *c)
{
    TX_TRY(tx_split_heads(l, l->in[QUERY], heads.queries, &c->q));
    TX_TRY(tx_split_heads(l, l->in[KEY], heads.keys, &c->k));
    TX_TRY(tx_split_heads(l, l->in[VALUE], heads.values, &c->v));
    bool fit = heads.values % heads.keys == 0 &&
               tx_max(heads.queries, heads.values) % tx_min(heads.queries, heads.values) == 0 &&
               tx_sizes_equal(l, c->q->shape.at[3], c->k->shape.at[3]);
    for (uint32_t axis = 0; axis <= 2; axis += 2)
        fit = fit && tx_sizes_equal(l, c->q->shape.at[axis], c->k->shape.at[axis]) &&
              tx_sizes_equal(l, c->q->shape.at[axis], c->v->shape.at[axis]);
    if (!fit)
        return tx_refuse(l, "the queries, keys and values do not fit together");
    tx_dims state = c->v->shape;
    state.at[2] = c->k->shape.at[3];
    c->state = l->in[PAST];
    TX_TRY(c->state ? tx_expect_shape(l, PAST, &state)
                    : tx_put_map(l, c->q->type, &state, tx_number(l->pool, c->q->type, 0), &c->state));
    return read_gates(l, c, heads.values);
}

static tx_status put_linear_attention(tx_lowering *l, head_counts heads)
{
    tx_pool *pool = l->pool;
    chunk c = { .l = l };
    TX_TRY(read_inputs(l, heads, &c));
    tx_dtype state_type = c.state->type;
    const tx_expr *length = c.v->shape.at[2];
    size_t count = (size_t)tx_max(1, tx_fix(pool, tx_blocks(pool, length, CHUNK)).i);
    tx_value **outputs = TX_NEW(l->graph->arena, tx_value *, 2 * count);
    if (!outputs)
        return tx_fail_memory(l->err);
    for (size_t i = 0; i < count; i++) {
        const tx_expr *first = tx_int(pool, (int64_t)i * CHUNK);
        TX_TRY(put_chunk(&c, first, i + 1 < count ? tx_int(pool, CHUNK) : tx_sub(pool, length, first),
                         &outputs[i], &outputs[count + i]));
    }
    if (tx_wants_output(l, 2)) {
        TX_TRY(tx_put_concat(l, outputs + count, count, 4, &l->out[2]));
        TX_TRY(tx_put_moved_axis(l, l->out[2], 4, 1, &l->out[2]));
        TX_TRY(tx_put_cast(l, l->out[2], state_type, &l->out[2]));
    }
    TX_TRY(tx_put_cast(l, c.state, state_type, &l->out[1]));
    TX_TRY(tx_put_concat(l, outputs, count, 2, l->out));
    return tx_join_heads(l, l->out[0], l->out);
}

tx_status tx_lower_linear_attention(tx_lowering *l)
{
    head_counts heads = { .queries = tx_attribute_count(l, "q_num_heads", 0) };
    heads.keys = tx_attribute_count(l, "kv_num_heads", 0);
    heads.values =
        tx_attribute_int(l, "v_num_heads", 0) ? tx_attribute_count(l, "v_num_heads", 0) : heads.keys;
    if (heads.queries % heads.keys || (heads.queries != heads.keys && heads.values != heads.keys))
        return tx_refuse(l, "the numbers of heads do not fit together");
    return put_linear_attention(l, heads);
}

/* ONNX Runtime's form. The keys have as many heads as their width holds, and a gate that the rule does not
 * take is left unread. */
tx_status tx_lower_contrib_linear_attention(tx_lowering *l)
{
    if (tx_attribute_int(l, "state_window", 0))
        return tx_decline(l, "state_window is not supported");
    TX_TRY(tx_expect_rank(l, QUERY, 3, 3));
    TX_TRY(tx_expect_rank(l, KEY, 3, 3));
    head_counts heads = { .queries = tx_attribute_count(l, "q_num_heads", 0) };
    heads.values = tx_attribute_count(l, "kv_num_heads", 0);
    int64_t size = tx_max(1, tx_fix(l->pool, l->in[QUERY]->shape.at[2]).i / heads.queries);
    heads.keys = tx_max(1, tx_fix(l->pool, l->in[KEY]->shape.at[2]).i / size);
    int rule = tx_attribute_choice(l, "update_rule", rules);
    l->in[DECAY] = takes_decay(rule) ? l->in[DECAY] : NULL;
    l->in[BETA] = takes_beta(rule) ? l->in[BETA] : NULL;
    return put_linear_attention(l, heads);
}

/* ---- The causal convolution ---- */

tx_status tx_lower_causal_conv(tx_lowering *l)
{
    static const char *const activations[] = { "none", "silu", "swish", NULL };
    tx_pool *pool = l->pool;
    const tx_dims *shape = &l->in[0]->shape;
    TX_TRY(tx_expect_rank(l, 0, 3, 3));
    TX_TRY(tx_expect_rank(l, 1, 3, 3));
    const tx_expr *taps = l->in[1]->shape.at[2];
    TX_TRY(tx_expect_shape(l, 1, &(tx_dims){ 3, { shape->at[1], tx_int(pool, 1), taps } }));
    int64_t dilation = tx_attribute_count(l, "dilation", 1);
    tx_dims history = { 3, { shape->at[0], shape->at[1], tx_times(l, tx_plus(l, taps, -1), dilation) } };
    tx_value *parts[2] = { l->in[3], l->in[0] }, *joined, *sums;
    TX_TRY(parts[0] ? tx_expect_shape(l, 3, &history)
                    : tx_put_map(l, parts[1]->type, &history, tx_number(pool, parts[1]->type, 0), &parts[0]));
    TX_TRY(tx_put_concat(l, parts, 2, 2, &joined));
    TX_TRY(tx_put_part(l, joined, 2, shape->at[2], history.at[2], &l->out[1]));

    tx_dims index = tx_dims_vars(pool, shape, 0), inner = { 0 };
    tx_dims tap = { 3, { index.at[1], tx_int(pool, 0), tx_add_inner_axis(l, shape, &inner, taps) } };
    index.at[2] = tx_mad(pool, tap.at[2], dilation, index.at[2]);
    TX_TRY(tx_put_contract(l, tx_dtype_computed(joined->type), shape, &inner,
                           tx_graph_load(l->graph, joined, &index), tx_graph_load(l->graph, l->in[1], &tap),
                           &sums));
    const tx_expr *e = tx_load_own(l, sums);
    if (l->in[2]) {
        TX_TRY(tx_expect_vector(l, 2, shape->at[1]));
        e = tx_add(pool, e, tx_load_at(l, l->in[2], index.at[1]));
    }
    if (tx_attribute_choice(l, "activation", activations))
        e = tx_mul(pool, e, tx_unary(pool, TX_OP_SIGMOID, e));
    return tx_put_like_input(l, e);
}

/* [batch, length, channels on any number of axes] as [batch, channels, length]. */
static tx_status put_channels_first(tx_lowering *l, size_t input)
{
    TX_TRY(tx_expect_rank(l, input, 3, TX_MAX_RANK));
    tx_value **x = &l->in[input];
    tx_dims shape = tx_axis_range(&(*x)->shape, 0, 2),
            channels = tx_axis_range(&(*x)->shape, 2, (*x)->shape.rank);
    tx_push_axis(&shape, tx_dims_product(l->pool, &channels));
    TX_TRY(tx_put_reshape(l, *x, &shape, x));
    return tx_put_moved_axis(l, *x, 2, 1, x);
}

/* ONNX Runtime's form, which may have the channels last. */
tx_status tx_lower_contrib_causal_conv(tx_lowering *l)
{
    static const struct {
        const char *name;
        int64_t value;
    } fixed[] = { { "ndim", 1 },
                  { "state_window", 0 },
                  { "state_length", 0 },
                  { "input_channels", 0 },
                  { "input_channel_offset", 0 },
                  { "state_channels_last", -1 },
                  { "state_update_capacity", 0 } };
    for (size_t i = 0; i < TX_COUNT(fixed); i++)
        if (tx_attribute_int(l, fixed[i].name, fixed[i].value) != fixed[i].value)
            return tx_decline(l, "only %s=%" PRId64 " is supported", fixed[i].name, fixed[i].value);
    if (!tx_attribute_int(l, "channels_last", 0))
        return tx_lower_causal_conv(l);
    tx_dims shape = l->in[0]->shape;
    TX_TRY(put_channels_first(l, 0));
    if (l->in[PAST])
        TX_TRY(put_channels_first(l, PAST));
    TX_TRY(tx_lower_causal_conv(l));
    for (size_t i = 0; i < 2; i++) {
        shape.at[1] = l->out[i]->shape.at[2];
        TX_TRY(tx_put_moved_axis(l, l->out[i], 1, 2, &l->out[i]));
        TX_TRY(tx_put_reshape(l, l->out[i], &shape, &l->out[i]));
    }
    return TX_OK;
}
