/* The parts of operators that operators of other families are made of. */
#ifndef TX_ONNX_OPS_SHARED_H
#define TX_ONNX_OPS_SHARED_H

#include "onnx/ops/table/operators.h"

/* The loops of a gather along `axis` of `from`, by the second input. The index is as given there, unchecked
 * (ops/gather.c). */
tx_status tx_gather_loops(tx_lowering *l, const tx_dims *from, uint32_t axis, tx_dims *shape, tx_dims *index);

/* clamp(alpha x + beta, 0, 1) (ops/activation.c). */
const tx_expr *tx_hard_sigmoid(tx_lowering *l, const tx_expr *x, double alpha, double beta);

/* As NumPy's matmul (ops/matrix.c). */
tx_status tx_put_matmul(tx_lowering *l, const tx_value *a, const tx_value *b, tx_dtype type, tx_value **out);

/* Normalises over the axes from `axis` on, then scales and shifts. `bias` may be NULL (ops/norm.c). */
tx_status tx_put_scaled_norm(tx_lowering *l, tx_norm_kind kind, const tx_value *x, uint32_t axis,
                             double epsilon, const tx_value *scale, const tx_value *bias, tx_value **out);

/* Keys' cubic convolution kernel, at a distance that is not negative (ops/resize.c). */
const tx_expr *tx_cubic_weight(tx_lowering *l, const tx_expr *distance, double a);

#endif
