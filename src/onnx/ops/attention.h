/* The parts of attention that ONNX's operator and its contributed kin share (ops/attention.c). */
#ifndef TX_ONNX_OPS_ATTENTION_H
#define TX_ONNX_OPS_ATTENTION_H

#include "onnx/ops/shared.h"

/* Expressions here are over the scores' axes: batch, head, query, key. */
typedef struct {
    tx_value *q, *k, *v;    /* [batch, heads, length, size]; k and v may have fewer heads */
    double scale, cap;      /* 0: one over the root of the size; no cap */
    const tx_expr *bias;    /* added to the scores; may be NULL */
    const tx_expr *allowed; /* may be NULL */
    tx_dtype modified; /* if set, FlexAttention's graphs change the scores and their softmax, in this type */
    tx_value *stages[4]; /* set: the scores, capped, masked, and their softmax */
} tx_attention_parts;

tx_dims tx_attention_scores_shape(const tx_attention_parts *parts);

/* Gives [batch, heads, queries, size]. A row with nothing allowed gives zeros. */
tx_status tx_put_attention(tx_lowering *l, tx_attention_parts *parts, tx_value **out);

/* [batch, length, heads * size] to [batch, heads, length, size], and back. */
tx_status tx_split_heads(tx_lowering *l, const tx_value *x, int64_t heads, tx_value **out);
tx_status tx_join_heads(tx_lowering *l, const tx_value *x, tx_value **out);

/* Rotates the first 2 * half elements of each head of `x`, [batch, heads, length, size]. `row` indexes all
 * axes of `cos` and `sin` but the last, over the variables of `x`. */
tx_status tx_put_rotation(tx_lowering *l, const tx_value *x, const tx_value *cos, const tx_value *sin,
                          tx_dims row, bool interleaved, tx_value **out);

#endif
