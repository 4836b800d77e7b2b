/* ONNX Runtime's Attention, MultiHeadAttention and RotaryEmbedding. */
#include "onnx/ops/contrib/attention_parts.h"

#include <float.h>

/* ---- Attention ---- */

tx_status tx_lower_projecting_attention(tx_lowering *l)
{
    enum { MASK = 3, PAST, BIAS, PAST_LENGTH };
    tx_attention_options options = { .mask = l->in[MASK], .past = l->in[PAST], .bias = l->in[BIAS] };
    tx_value *projected;
    if (l->in[PAST_LENGTH] && tx_attribute_int(l, "past_present_share_buffer", 0))
        TX_TRY(tx_host_size(l, PAST_LENGTH, &options.filled));
    TX_TRY(tx_put_matmul(l, l->in[0], l->in[1], l->in[0]->type, &projected));
    TX_TRY(tx_put_sum(l, projected, l->in[2], &projected));
    return tx_put_packed_attention(l, projected, options);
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
            TX_TRY(tx_put_pick(l, l->in[stacked], 3, (int64_t)(i - stacked), &given[i]));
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

/* In a beam search, the input `beams`, [search, beam, row], names the beam that holds each cached row. */
static tx_status follow_beams(tx_lowering *l, size_t beams, const tx_value *past, const tx_expr *filled,
                              tx_value **x)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_expect_rank(l, beams, 3, 3));
    tx_dims listed = l->in[beams]->shape, index = tx_dims_vars(pool, &(*x)->shape, 0);
    const tx_expr *width = listed.at[1];
    if (!tx_sizes_equal(l, tx_mul(pool, listed.at[0], width), past->shape.at[0]) ||
        !tx_sizes_equal(l, listed.at[2], past->shape.at[2]))
        return tx_refuse(l, "cache_indirection of shape %s does not fit a cache of shape %s",
                         tx_shape_text(l, &listed), tx_shape_text(l, &past->shape));
    const tx_expr *search = tx_floor_div(pool, index.at[0], width), *own = tx_mod(pool, index.at[0], width);
    const tx_expr *named =
        tx_graph_load(l->graph, l->in[beams], &(tx_dims){ 3, { search, own, index.at[2] } });
    const tx_expr *beam =
        tx_select(pool, tx_less(pool, index.at[2], filled), tx_cast(pool, TX_INT64, named), own);
    index.at[0] = tx_add(pool, tx_mul(pool, search, width), tx_data_position(l, beam, width));
    return tx_put_map(l, (*x)->type, &(*x)->shape, tx_graph_load(l->graph, *x, &index), x);
}

/* The masked scores, in which ONNX Runtime marks a key that lies ahead with the lowest float. */
static tx_status put_scores(tx_lowering *l, const tx_value *scores, tx_value **out)
{
    const tx_expr *e = tx_load_own(l, scores);
    return tx_put_map(l, l->in[0]->type, &scores->shape,
                      tx_binary(l->pool, TX_OP_MAX, e, tx_number_like(l, e, -FLT_MAX)), out);
}

tx_status tx_lower_multi_head_attention(tx_lowering *l)
{
    enum { MASK = 4, BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
    bool has_past = l->in[PAST_KEY] || l->in[PAST_VALUE];
    const tx_expr *filled = NULL;
    tx_value *given[3];
    if (has_past && l->in[PAST_LENGTH])
        TX_TRY(tx_host_size(l, PAST_LENGTH, &filled));
    TX_TRY(gather_heads(l, given));
    const tx_expr *fresh = given[1]->shape.at[2];
    bool has_beams = filled && l->in[BEAMS] && tx_size_is(l, given[0]->shape.at[2], 1); /* not in a prompt */
    for (size_t i = 1; i < 3; i++) {
        size_t past = PAST_KEY + i - 1;
        if (has_past) {
            TX_TRY(tx_require_input(l, past));
            TX_TRY(tx_expect_rank(l, past, 4, 4));
        }
        TX_TRY(tx_put_appended(l, l->in[past], filled, &given[i], &l->out[i]));
        if (has_beams)
            TX_TRY(follow_beams(l, BEAMS, l->in[past], filled, &given[i]));
    }
    tx_attention_parts parts = tx_attention_parts_of(l, given);
    TX_TRY(tx_put_masked_attention(l, &parts, fresh, l->in[MASK], l->in[BIAS]));
    return tx_wants_output(l, 3) ? put_scores(l, parts.stages[2], &l->out[3]) : TX_OK;
}

/* ---- RotaryEmbedding ---- */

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

/* ONNX Runtime takes a table that is wider than the rotation as one list, in rows of the rotation's width. */
static tx_status put_narrowed(tx_lowering *l, int64_t half, tx_value **table)
{
    tx_dims shape = { 2, { (*table)->shape.at[0], tx_int(l->pool, half) } };
    tx_dims at = tx_dims_vars(l->pool, &shape, 0);
    tx_dims index = tx_unflatten(l->pool, tx_flatten(l->pool, &at, &shape), &(*table)->shape);
    return tx_put_map(l, (*table)->type, &shape, tx_graph_load(l->graph, *table, &index), table);
}

/* `is_packed_batching` only lifts a check of the length, and no kernel of ONNX Runtime reads `scale`. */
tx_status tx_lower_positioned_rotation(tx_lowering *l)
{
    enum { POSITIONS = 1, COS, SIN };
    tx_value *x = l->in[0], *cos = l->in[COS], *sin = l->in[SIN];
    const tx_expr *position;
    TX_TRY(tx_expect_rank(l, 0, 3, 4));
    TX_TRY(tx_expect_rank(l, COS, 2, 2));
    TX_TRY(tx_expect_shape(l, SIN, &cos->shape));
    int64_t width = tx_fix(l->pool, cos->shape.at[1]).i,
            turned = tx_attribute_int(l, "rotary_embedding_dim", 0);
    if (width < 1)
        return tx_refuse(l, "tables of shape %s hold no angles", tx_shape_text(l, &cos->shape));
    if (x->shape.rank == 3) {
        int64_t heads = turned || tx_attribute_int(l, "num_heads", 0)
                            ? tx_attribute_count(l, "num_heads", 0)
                            : tx_fix(l->pool, x->shape.at[2]).i / (2 * width);
        TX_TRY(tx_split_heads(l, x, tx_max(heads, 1), &x));
    }
    if (turned && turned != 2 * width) {
        if (turned < 0 || turned % 2 || turned > 2 * width || !tx_size_is(l, x->shape.at[3], 2 * width))
            return tx_refuse(l, "tables of shape %s fit neither the heads nor rotary_embedding_dim=%" PRId64,
                             tx_shape_text(l, &cos->shape), turned);
        TX_TRY(put_narrowed(l, turned / 2, &cos));
        TX_TRY(put_narrowed(l, turned / 2, &sin));
    }
    TX_TRY(read_positions(l, POSITIONS, x, &position));
    tx_dims row = { 1, { tx_data_position(l, position, cos->shape.at[0]) } };
    TX_TRY(tx_put_rotation(l, x, cos, sin, row, tx_attribute_is_on(l, "interleaved"), l->out));
    return l->in[0]->shape.rank == 3 ? tx_join_heads(l, l->out[0], l->out) : TX_OK;
}
