/* The parts that ONNX Runtime's attention operators share: packed inputs, masks and caches. */
#ifndef TX_ONNX_OPS_CONTRIB_ATTENTION_PARTS_H
#define TX_ONNX_OPS_CONTRIB_ATTENTION_PARTS_H

#include "onnx/ops/attention.h"

/* Whether an attribute is 1. ONNX Runtime takes any other value as 0. */
static inline bool tx_attribute_is_on(tx_lowering *l, const char *name)
{
    return tx_attribute_int(l, name, 0) == 1;
}

/* x[..., position, ...] along `axis`, which is dropped. */
tx_status tx_put_pick(tx_lowering *l, const tx_value *x, uint32_t axis, int64_t position, tx_value **out);

/* Cuts [batch, length, ...] into runs of these widths, and each run into so many heads. */
tx_status tx_split_packed(tx_lowering *l, const tx_value *packed, const int64_t widths[3],
                          const int64_t heads[3], tx_value *out[3]);

/* Queries, keys and values, with the node's scale. */
tx_attention_parts tx_attention_parts_of(tx_lowering *l, tx_value *const given[3]);

/* Adds the keys or values `*x` to a cache, which may be NULL. `*x` becomes all that is to be attended to. If
 * `filled` is NULL, the cache grows. Otherwise it keeps its size, and only so many of its rows are in use. */
tx_status tx_put_appended(tx_lowering *l, tx_value *past, const tx_expr *filled, tx_value **x,
                          tx_value **present);

/* The first output of Attention and MultiHeadAttention. The last `fresh` keys are not from a cache. `mask`
 * and `bias` may be NULL. */
tx_status tx_put_masked_attention(tx_lowering *l, tx_attention_parts *parts, const tx_expr *fresh,
                                  const tx_value *mask, const tx_value *bias);

/* Attention's optional inputs. `filled` is as for tx_put_appended. */
typedef struct {
    const tx_value *mask, *past, *bias;
    const tx_expr *filled;
} tx_attention_options;

/* The outputs of Attention, from queries, keys and values side by side in `projected`. */
tx_status tx_put_packed_attention(tx_lowering *l, const tx_value *projected, tx_attention_options options);

#endif
