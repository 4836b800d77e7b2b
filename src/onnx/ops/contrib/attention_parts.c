/* The parts that ONNX Runtime's attention operators share: packed inputs, masks and caches. */
#include "onnx/ops/contrib/attention_parts.h"

#include "onnx/lowering/window.h"

/* ---- Inputs ---- */

tx_status tx_put_pick(tx_lowering *l, const tx_value *x, uint32_t axis, int64_t position, tx_value **out)
{
    tx_dims shape = { 0 }, index = { 0 };
    for (uint32_t k = 0; k < x->shape.rank; k++)
        tx_push_axis(&index, k == axis ? tx_int(l->pool, position) : tx_add_axis(l, &shape, x->shape.at[k]));
    return tx_put_map(l, x->type, &shape, tx_graph_load(l->graph, x, &index), out);
}

tx_status tx_split_packed(tx_lowering *l, const tx_value *packed, const int64_t widths[3],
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

tx_attention_parts tx_attention_parts_of(tx_lowering *l, tx_value *const given[3])
{
    return (tx_attention_parts){
        .q = given[0], .k = given[1], .v = given[2], .scale = tx_attribute_float(l, "scale", 0)
    };
}

/* ---- Caches ---- */

static tx_status put_overwritten(tx_lowering *l, const tx_value *past, const tx_expr *filled, tx_value **x,
                                 tx_value **present)
{
    tx_pool *pool = l->pool;
    tx_dims shape = (*x)->shape;
    const tx_expr *fresh = shape.at[2], *end = tx_add(pool, filled, fresh);
    shape.at[2] = past->shape.at[2];
    if (!tx_shapes_equal(l, &past->shape, &shape) || tx_holds(pool, tx_less(pool, shape.at[2], end)))
        return tx_refuse(l, "a cache of shape %s with past_sequence_length=%" PRId64 " cannot take shape %s",
                         tx_shape_text(l, &past->shape), tx_hint(pool, filled),
                         tx_shape_text(l, &(*x)->shape));
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    index.at[2] = tx_sub(pool, index.at[2], filled);
    const tx_expr *is_new = tx_within(pool, index.at[2], fresh);
    const tx_expr *e =
        tx_select(pool, is_new, tx_graph_load_if(l->graph, *x, &index, is_new), tx_load_own(l, past));
    TX_TRY(tx_put_map(l, past->type, &past->shape, e, present));
    return tx_put_part(l, *present, 2, tx_int(pool, 0), end, x);
}

tx_status tx_put_appended(tx_lowering *l, tx_value *past, const tx_expr *filled, tx_value **x,
                          tx_value **present)
{
    if (past && filled)
        return put_overwritten(l, past, filled, x, present);
    if (past)
        TX_TRY(tx_put_concat(l, (tx_value *[]){ past, *x }, 2, 2, x));
    *present = *x;
    return TX_OK;
}

/* ---- Masks ---- */

/* Whether a key is to be seen, by a mask of flags or one of ends and then perhaps starts. */
static tx_status read_mask(tx_lowering *l, const tx_value *mask, const tx_dims *scores, const tx_expr **out)
{
    tx_pool *pool = l->pool;
    tx_dims at = tx_dims_vars(pool, scores, 0), shape = mask->shape;
    const tx_expr *batch = scores->at[0];
    if (shape.rank == 1) {
        bool has_starts = tx_sizes_equal(l, shape.at[0], tx_times(l, batch, 2));
        /* A third form has offsets after the ends, which only kernels that remove the padding read. */
        if (!has_starts && !tx_sizes_equal(l, shape.at[0], batch) &&
            !tx_sizes_equal(l, shape.at[0], tx_plus(l, tx_times(l, batch, 3), 2)))
            return tx_refuse(l, "a mask of shape %s does not fit the batch", tx_shape_text(l, &shape));
        *out = tx_less(pool, at.at[3], tx_cast(pool, TX_INT64, tx_load_at(l, mask, at.at[0])));
        if (has_starts) {
            const tx_expr *start =
                tx_cast(pool, TX_INT64, tx_load_at(l, mask, tx_add(pool, at.at[0], batch)));
            *out = tx_and(pool, *out, tx_binary(pool, TX_OP_LESS_EQUAL, start, at.at[3]));
        }
        return TX_OK;
    }
    if (shape.rank != 2 && shape.rank != 3)
        return tx_decline_size(l, "a mask of shape %s is not supported", tx_shape_text(l, &shape));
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

/* The first query lines up with the first new key, and the last query sees every key. */
static const tx_expr *is_not_ahead(tx_lowering *l, const tx_dims *scores, const tx_expr *fresh)
{
    tx_pool *pool = l->pool;
    tx_dims at = tx_dims_vars(pool, scores, 0);
    const tx_expr *behind = tx_binary(pool, TX_OP_LESS_EQUAL, tx_sub(pool, at.at[3], at.at[2]),
                                      tx_sub(pool, scores->at[3], fresh));
    if (tx_sizes_equal(l, fresh, scores->at[2]))
        return behind;
    return tx_binary(pool, TX_OP_OR, behind, tx_equal(pool, at.at[2], tx_plus(l, scores->at[2], -1)));
}

tx_status tx_put_masked_attention(tx_lowering *l, tx_attention_parts *parts, const tx_expr *fresh,
                                  const tx_value *mask, const tx_value *bias)
{
    tx_pool *pool = l->pool;
    tx_dims scores = tx_attention_scores_shape(parts);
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
    if (tx_attribute_is_on(l, "unidirectional"))
        parts->allowed = is_not_ahead(l, &scores, fresh);
    TX_TRY(tx_put_attention(l, parts, l->out));
    return tx_join_heads(l, l->out[0], l->out);
}

/* ---- The whole, after a projection ---- */

tx_status tx_put_packed_attention(tx_lowering *l, const tx_value *projected, tx_attention_options options)
{
    const tx_value *past = options.past;
    if (tx_attribute_is_on(l, "do_rotary"))
        return tx_decline(l, "do_rotary is not supported");
    if (past && !options.filled && tx_attribute_int(l, "past_present_share_buffer", 0))
        return tx_refuse(l, "past_present_share_buffer needs the input past_sequence_length");
    if (past &&
        (past->shape.rank != 5 || !tx_size_is(l, past->shape.at[0], 2) || past->type != projected->type))
        return tx_refuse(l, "a past of shape %s does not hold keys and values",
                         tx_shape_text(l, &past->shape));
    int64_t heads = tx_attribute_count(l, "num_heads", 0);
    int64_t third = projected->shape.rank == 3 ? tx_fix(l->pool, projected->shape.at[2]).i / 3 : 0;
    int64_t widths[3] = { third, third, third };
    tx_value *given[3], *present[2];
    TX_TRY(tx_window_list(l, "qkv_hidden_sizes", 3, 1, widths));
    TX_TRY(tx_split_packed(l, projected, widths, (int64_t[]){ heads, heads, heads }, given));
    for (int i = 0; i < 2; i++) {
        tx_value *cache = NULL;
        if (past)
            TX_TRY(tx_put_pick(l, past, 0, i, &cache));
        TX_TRY(tx_put_appended(l, cache, options.filled, &given[1 + i], &cache));
        tx_dims stacked = { 1, { tx_int(l->pool, 1) } };
        tx_push_axes(&stacked, &cache->shape);
        TX_TRY(tx_put_reshape(l, cache, &stacked, &present[i]));
    }
    if (tx_wants_output(l, 1))
        TX_TRY(tx_put_concat(l, present, 2, 0, &l->out[1]));
    tx_attention_parts parts = tx_attention_parts_of(l, given);
    return tx_put_masked_attention(l, &parts, given[0]->shape.at[2], options.mask, options.bias);
}
