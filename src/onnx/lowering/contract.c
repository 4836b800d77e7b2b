/* Exact integer products, as float contractions in parts that are short enough to lose nothing. */
#include "onnx/lowering/lowering.h"

/* A float holds every sum of this many products of two differences of bytes: 2^24 / 255^2. */
enum { EXACT_TERMS = 258 };

/* `e` with its variables replaced by `index`, and 0 unless `valid`. */
static const tx_expr *in_part(tx_lowering *l, const tx_expr *e, const tx_dims *index, const tx_expr *valid)
{
    return tx_graph_expand(l->graph, tx_access(l->pool, TX_OP_LOAD, e->type, 1, 0, valid, index), e);
}

static tx_status put_exact_contract(tx_lowering *l, const tx_dims *shape, const tx_dims *inner,
                                    const tx_expr *a, const tx_expr *b, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_dims window = tx_axis_range(inner, 1, inner->rank), parted = *shape, rest = { 0 };
    int64_t taps = tx_max(1, tx_fix(pool, tx_dims_product(pool, &window)).i);
    if (taps > EXACT_TERMS)
        return tx_put_reduce(l, TX_INT32, shape, inner, TX_REDUCE_SUM,
                             tx_mul(pool, tx_cast(pool, TX_INT32, a), tx_cast(pool, TX_INT32, b)), out);
    int64_t most = tx_floor_pow2(EXACT_TERMS / taps);
    const tx_expr *depth = inner->at[0],
                  *length = tx_size_below(l, depth, most + 1) ? depth : tx_int(pool, most);
    const tx_expr *parts = length == depth ? tx_int(pool, 1) : tx_blocks(pool, depth, most);
    tx_dims index = tx_dims_vars(pool, shape, 0);
    const tx_expr *part = tx_add_axis(l, &parted, parts);
    const tx_expr *k = tx_mad(pool, part, most, tx_add_inner_axis(l, &parted, &rest, length));
    tx_push_axis(&index, k);
    for (uint32_t axis = 0; axis < window.rank; axis++)
        tx_push_axis(&index, tx_add_inner_axis(l, &parted, &rest, window.at[axis]));
    a = in_part(l, a, &index, tx_less(pool, k, depth));
    index.at[shape->rank] =
        tx_clamped_index(l, k, depth); /* a guard would hide that the weights are quantized */
    b = in_part(l, b, &index, tx_bool(pool, true));
    tx_value *sums;
    TX_TRY(tx_put_contract(l, TX_FLOAT32, &parted, &rest, a, b, &sums));
    TX_TRY(tx_put_map(l, TX_INT32, &sums->shape, tx_cast(pool, TX_INT32, tx_load_own(l, sums)), &sums));
    return tx_put_reduce(l, TX_INT32, shape, &(tx_dims){ 1, { parts } }, TX_REDUCE_SUM, tx_load_own(l, sums),
                         out);
}

tx_status tx_put_contract(tx_lowering *l, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                          const tx_expr *a, const tx_expr *b, tx_value **out)
{
    TX_TRY(tx_check_shape(l, shape));
    TX_TRY(tx_check_shape(l, inner));
    if (type == TX_INT32 && a->type == TX_FLOAT32)
        return put_exact_contract(l, shape, inner, a, b, out);
    *out = tx_graph_contract(l->graph, type, shape, inner, a, b);
    return tx_lowering_status(l);
}
