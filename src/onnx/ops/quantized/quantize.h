/* The parts that the quantized operators share (ops/quantized/quantize.c). */
#ifndef TX_ONNX_OPS_QUANTIZED_QUANTIZE_H
#define TX_ONNX_OPS_QUANTIZED_QUANTIZE_H

#include "onnx/ops/shared.h"

/* A scale or a zero point is a scalar, or a vector along `axis`, or has the tensor's rank. Then it has an
 * element for each `block` along the axis or, if that is 0, it broadcasts. */
typedef struct {
    const tx_value *scale, *zero; /* NULL for 1 and for 0 */
    int64_t axis, block;
} tx_quantization;

/* A scalar scale and zero point, from an input and the one after it. */
static inline tx_quantization tx_quantization_at(const tx_lowering *l, size_t input)
{
    return (tx_quantization){ .scale = l->in[input], .zero = l->in[input + 1] };
}

/* One of `q`'s tensors as float32, at the point i0, i1, ... of `shape`. */
const tx_expr *tx_load_parameter(tx_lowering *l, const tx_quantization *q, const tx_value *parameter,
                                 const tx_dims *shape);

/* (x - zero) * scale. */
tx_status tx_put_dequantized(tx_lowering *l, const tx_value *x, const tx_quantization *q, tx_dtype type,
                             tx_value **out);

/* round(steps) + zero, saturated. `steps` is a float32 over `shape`, already divided by the scale. */
tx_status tx_put_rounded(tx_lowering *l, const tx_expr *steps, const tx_dims *shape, const tx_quantization *q,
                         tx_dtype type, tx_value **out);

/* round(x / scale) + zero, saturated, for a float32 tensor. */
tx_status tx_put_quantized(tx_lowering *l, const tx_value *x, const tx_quantization *q, tx_dtype type,
                           tx_value **out);

/* Quantizes to uint8 over the range that `x` has. `out` gets the codes, the scale and the zero point. */
tx_status tx_put_dynamic_quantized(tx_lowering *l, const tx_value *x, tx_value *out[3]);

#endif
