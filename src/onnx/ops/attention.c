/* Attention, FlexAttention and RotaryEmbedding. Attention is spelt out as exporters do, and recognised with
 * their forms. */
#include "onnx/ops/attention.h"

#include <math.h>

tx_status tx_split_heads(tx_lowering *l, const tx_value *x, int64_t heads, tx_value **out)
{
    tx_dims shape = { 4, { x->shape.at[0], x->shape.at[1], tx_int(l->pool, heads) } };
    if (x->shape.rank != 3 || !tx_size_divide(l, x->shape.at[2], heads, &shape.at[3]))
        return tx_refuse(l, "shape %s does not split into %" PRId64 " heads", tx_shape_text(l, &x->shape),
                         heads);
    TX_TRY(tx_put_reshape(l, x, &shape, out));
    return tx_put_moved_axis(l, *out, 2, 1, out);
}

tx_status tx_join_heads(tx_lowering *l, const tx_value *x, tx_value **out)
{
    tx_dims shape = { 3,
                      { x->shape.at[0], x->shape.at[2], tx_mul(l->pool, x->shape.at[1], x->shape.at[3]) } };
    TX_TRY(tx_put_moved_axis(l, x, 1, 2, out));
    return tx_put_reshape(l, *out, &shape, out);
}

tx_dims tx_attention_scores_shape(const tx_attention_parts *parts)
{
    tx_dims shape = parts->q->shape;
    shape.at[3] = parts->k->shape.at[2];
    return shape;
}

static tx_status check_parts(tx_lowering *l, const tx_attention_parts *parts)
{
    const tx_dims *q = &parts->q->shape, *k = &parts->k->shape, *v = &parts->v->shape;
    bool fit = tx_sizes_equal(l, q->at[0], k->at[0]) && tx_sizes_equal(l, q->at[3], k->at[3]) &&
               !tx_size_below(l, k->at[1], 1) && tx_size_is(l, tx_mod(l->pool, q->at[1], k->at[1]), 0);
    for (uint32_t axis = 0; fit && axis < 3; axis++)
        fit = tx_sizes_equal(l, k->at[axis], v->at[axis]);
    if (fit)
        return TX_OK;
    return tx_refuse(l, "queries %s, keys %s and values %s do not fit together", tx_shape_text(l, q),
                     tx_shape_text(l, k), tx_shape_text(l, v));
}

static tx_status modify(tx_lowering *l, const tx_attention_parts *parts, const char *attribute,
                        tx_value **stage)
{
    if (!parts->modified)
        return TX_OK;
    tx_dtype type = (*stage)->type;
    TX_TRY(tx_put_cast(l, *stage, parts->modified, stage));
    TX_TRY(l->services->apply_graph(l, attribute, stage));
    return tx_put_cast(l, *stage, type, stage);
}

tx_status tx_put_attention(tx_lowering *l, tx_attention_parts *parts, tx_value **out)
{
    tx_pool *pool = l->pool;
    TX_TRY(check_parts(l, parts));
    tx_dtype type = tx_dtype_computed(parts->q->type);
    tx_dims shape = tx_attention_scores_shape(parts), at = tx_dims_vars(pool, &shape, 0), inner = { 0 };
    const tx_expr *size = parts->q->shape.at[3], *depth = tx_add_inner_axis(l, &shape, &inner, size);
    const tx_expr *shared =
        tx_floor_div(pool, at.at[1], tx_floor_div(pool, shape.at[1], parts->k->shape.at[1]));
    const tx_expr *q =
        tx_graph_load(l->graph, parts->q, &(tx_dims){ 4, { at.at[0], at.at[1], at.at[2], depth } });
    const tx_expr *k =
        tx_graph_load(l->graph, parts->k, &(tx_dims){ 4, { at.at[0], shared, at.at[3], depth } });
    tx_value **stages = parts->stages;
    TX_TRY(tx_put_contract(l, type, &shape, &inner, q, k, &stages[0]));
    double scale = parts->scale != 0 ? parts->scale : 1 / sqrt((double)tx_fix(pool, size).i);
    TX_TRY(tx_put_map(l, type, &shape, tx_mul(pool, tx_load_own(l, stages[0]), tx_number(pool, type, scale)),
                      &stages[0]));

    const tx_expr *e = tx_load_own(l, stages[0]), *cap = tx_number(pool, type, parts->cap);
    e = parts->cap != 0 ? tx_mul(pool, tx_unary(pool, TX_OP_TANH, tx_over(l, e, cap)), cap) : e;
    TX_TRY(tx_put_map(l, type, &shape, e, &stages[1]));
    e = tx_load_own(l, stages[1]);
    e = parts->bias ? tx_add(pool, e, tx_cast(pool, type, parts->bias)) : e;
    e = parts->allowed ? tx_select(pool, parts->allowed, e, tx_number(pool, type, -INFINITY)) : e;
    TX_TRY(tx_put_map(l, type, &shape, e, &stages[2]));
    TX_TRY(modify(l, parts, "score_mod", &stages[2]));
    TX_TRY(tx_put_norm(l, TX_NORM_SOFTMAX, stages[2], 1U << 3, 0, &stages[3]));
    TX_TRY(modify(l, parts, "prob_mod", &stages[3]));
    if (parts->bias || parts->allowed) {
        e = tx_load_own(l, stages[3]);
        e = tx_select(pool, tx_unary(pool, TX_OP_IS_NAN, e), tx_number(pool, type, 0), e);
        TX_TRY(tx_put_map(l, type, &shape, e, &stages[3]));
    }

    inner = (tx_dims){ 0 };
    const tx_expr *key = tx_add_inner_axis(l, &shape, &inner, shape.at[3]);
    shape.at[3] = parts->v->shape.at[3];
    const tx_expr *weight =
        tx_graph_load(l->graph, stages[3], &(tx_dims){ 4, { at.at[0], at.at[1], at.at[2], key } });
    const tx_expr *v = tx_graph_load(
        l->graph, parts->v, &(tx_dims){ 4, { at.at[0], shared, key, tx_var(pool, 3, shape.at[3]) } });
    return tx_put_contract(l, parts->q->type, &shape, &inner, weight, tx_cast(pool, type, v), out);
}

tx_status tx_lower_flex_attention(tx_lowering *l)
{
    for (size_t i = 0; i < 3; i++)
        TX_TRY(tx_expect_rank(l, i, 4, 4));
    tx_attention_parts parts = { .q = l->in[0],
                                 .k = l->in[1],
                                 .v = l->in[2],
                                 .scale = tx_attribute_float(l, "scale", 0),
                                 .modified = tx_attribute_type(l, "softmax_precision",
                                                               tx_dtype_computed(l->in[0]->type)) };
    if (!tx_dtype_is_float(parts.modified))
        return tx_refuse(l, "softmax_precision must be a float, not %s", tx_dtype_name(parts.modified));
    return tx_put_attention(l, &parts, l->out);
}

/* ---- ONNX's operator ---- */

enum { MASK = 3, PAST_KEY, PAST_VALUE, LENGTHS };

/* A mask that is shorter than the keys forbids the rest. */
static tx_status apply_mask(tx_lowering *l, tx_attention_parts *parts)
{
    tx_pool *pool = l->pool;
    tx_dims scores = tx_attention_scores_shape(parts), mask = l->in[MASK]->shape;
    TX_TRY(tx_expect_rank(l, MASK, 1, 4));
    const tx_expr *length = mask.at[mask.rank - 1], *covered = tx_bool(pool, true);
    if (tx_holds(pool, tx_less(pool, length, scores.at[3]))) {
        covered = tx_less(pool, tx_var(pool, 3, scores.at[3]), length);
        mask.at[mask.rank - 1] = scores.at[3];
    }
    TX_TRY(tx_expect_broadcast(l, &mask, &scores));
    tx_dims index = tx_broadcast_index(l, &mask, &scores);
    const tx_expr *element = tx_graph_load_if(l->graph, l->in[MASK], &index, covered);
    parts->allowed = element->type == TX_BOOL ? element : covered;
    parts->bias = element->type == TX_BOOL ? NULL : element;
    return TX_OK;
}

static tx_status apply_positions(tx_lowering *l, tx_attention_parts *parts)
{
    tx_pool *pool = l->pool;
    tx_dims scores = tx_attention_scores_shape(parts), at = tx_dims_vars(pool, &scores, 0);
    const tx_expr *allowed = parts->allowed ? parts->allowed : tx_bool(pool, true);
    const tx_expr *offset = l->in[PAST_KEY] ? l->in[PAST_KEY]->shape.at[2] : tx_int(pool, 0);
    if (l->in[LENGTHS]) {
        TX_TRY(tx_expect_vector(l, LENGTHS, scores.at[0]));
        const tx_expr *length = tx_cast(pool, TX_INT64, tx_load_at(l, l->in[LENGTHS], at.at[0]));
        allowed = tx_and(pool, allowed, tx_less(pool, at.at[3], length));
        offset = l->in[PAST_KEY] ? offset : tx_sub(pool, length, scores.at[2]);
    }
    const tx_expr *ahead = tx_sub(pool, at.at[3], tx_add(pool, at.at[2], offset));
    int64_t left = tx_attribute_int(l, "left_window_size", -1);
    int64_t right = tx_attribute_int(l, "is_causal", 0) ? 0 : tx_attribute_int(l, "right_window_size", -1);
    if (left >= 0)
        allowed = tx_and(pool, allowed, tx_binary(pool, TX_OP_LESS_EQUAL, tx_int(pool, -left), ahead));
    if (right >= 0)
        allowed = tx_and(pool, allowed, tx_binary(pool, TX_OP_LESS_EQUAL, ahead, tx_int(pool, right)));
    parts->allowed = tx_is_int(allowed, 1) ? NULL : allowed;
    return TX_OK;
}

tx_status tx_lower_attention(tx_lowering *l)
{
    tx_value *given[3] = { l->in[0], l->in[1], l->in[2] };
    TX_TRY(tx_expect_rank(l, 0, 3, 4));
    uint32_t rank = given[0]->shape.rank;
    if (!l->in[PAST_KEY] != !l->in[PAST_VALUE] ||
        (l->in[PAST_VALUE] && l->in[PAST_VALUE]->type != given[2]->type))
        return tx_refuse(l, "past_key and past_value must come together, with the types of K and V");
    for (size_t i = 0; i < 3; i++) {
        TX_TRY(tx_expect_rank(l, i, rank, rank));
        if (rank == 3)
            TX_TRY(tx_split_heads(l, given[i], tx_attribute_count(l, i ? "kv_num_heads" : "q_num_heads", 0),
                                  &given[i]));
        if (i > 0 && l->in[PAST_KEY]) {
            TX_TRY(tx_expect_rank(l, MASK + i, 4, 4));
            TX_TRY(tx_put_concat(l, (tx_value *[]){ l->in[MASK + i], given[i] }, 2, 2, &given[i]));
        }
        l->out[i] = given[i];
    }
    tx_attention_parts parts = { .q = given[0],
                                 .k = given[1],
                                 .v = given[2],
                                 .scale = tx_attribute_float(l, "scale", 0),
                                 .cap = tx_attribute_float(l, "softcap", 0) };
    if (l->in[MASK])
        TX_TRY(apply_mask(l, &parts));
    TX_TRY(apply_positions(l, &parts));
    TX_TRY(tx_put_attention(l, &parts, l->out));
    int64_t stage = tx_attribute_int(l, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage > 3)
        return tx_refuse(l, "qk_matmul_output_mode=%" PRId64 " is unknown", stage);
    if (tx_wants_output(l, 3))
        TX_TRY(tx_put_cast(l, parts.stages[stage], given[0]->type, &l->out[3]));
    return rank == 3 ? tx_join_heads(l, l->out[0], l->out) : TX_OK;
}

/* ---- Rotary embedding ---- */

tx_status tx_put_rotation(tx_lowering *l, const tx_value *x, const tx_value *cos, const tx_value *sin,
                          tx_dims row, bool interleaved, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_dims index = tx_dims_vars(pool, &x->shape, 0);
    const tx_expr *half = cos->shape.at[row.rank], *two = tx_int(pool, 2), *at = index.at[3];
    if (tx_holds(pool, tx_less(pool, x->shape.at[3], tx_times(l, half, 2))))
        return tx_refuse(l, "angles of shape %s do not fit heads of shape %s", tx_shape_text(l, &cos->shape),
                         tx_shape_text(l, &x->shape));
    const tx_expr *turned = tx_less(pool, at, tx_times(l, half, 2));
    const tx_expr *pair = interleaved ? tx_floor_div(pool, at, two) : tx_mod(pool, at, half);
    const tx_expr *side = interleaved ? tx_mod(pool, at, two) : tx_floor_div(pool, at, half);
    const tx_expr *other = tx_sub(pool, tx_int(pool, 1), side);
    index.at[3] = interleaved ? tx_mad(pool, pair, 2, other) : tx_add(pool, tx_mul(pool, other, half), pair);
    tx_push_axis(&row, pair);
    const tx_expr *own = tx_load_own(l, x),
                  *straight = tx_mul(pool, own, tx_graph_load_if(l->graph, cos, &row, turned));
    const tx_expr *cross = tx_mul(pool, tx_graph_load_if(l->graph, x, &index, turned),
                                  tx_graph_load_if(l->graph, sin, &row, turned));
    cross = tx_select(pool, tx_equal(pool, side, tx_int(pool, 0)), tx_unary(pool, TX_OP_NEG, cross), cross);
    return tx_put_map(l, x->type, &x->shape, tx_select(pool, turned, tx_add(pool, straight, cross), own),
                      out);
}

tx_status tx_lower_rotary_embedding(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_value *x = l->in[0];
    const tx_value *cos = l->in[1], *positions = l->in[3];
    TX_TRY(tx_expect_rank(l, 0, 3, 4));
    if (x->shape.rank == 3)
        TX_TRY(tx_split_heads(l, x, tx_attribute_count(l, "num_heads", 0), &x));
    int64_t turned = tx_attribute_int(l, "rotary_embedding_dim", 0);
    const tx_expr *half = tx_floor_div(pool, turned ? tx_int(pool, turned) : x->shape.at[3], tx_int(pool, 2));
    tx_dims tokens = { 2, { x->shape.at[0], x->shape.at[2] } };
    tx_dims row = { 2, { tx_var(pool, 0, tokens.at[0]), tx_var(pool, 2, tokens.at[1]) } }, angles = tokens;
    if (positions) {
        TX_TRY(tx_expect_shape(l, 3, &tokens));
        TX_TRY(tx_expect_rank(l, 1, 2, 2));
        angles = tx_axis_range(&cos->shape, 0, 1);
        row = (tx_dims){ 1, { tx_data_position(l, tx_graph_load(l->graph, positions, &row), angles.at[0]) } };
    }
    tx_push_axis(&angles, half);
    TX_TRY(tx_expect_shape(l, 1, &angles));
    TX_TRY(tx_expect_shape(l, 2, &angles));
    TX_TRY(tx_put_rotation(l, x, cos, l->in[2], row, tx_attribute_int(l, "interleaved", 0), l->out));
    return l->in[0]->shape.rank == 3 ? tx_join_heads(l, l->out[0], l->out) : TX_OK;
}
