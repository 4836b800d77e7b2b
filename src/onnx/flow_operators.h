/* The operators of control flow, sequences and data-dependent shapes. The columns are those of operators.h.
 */
#ifndef TX_ONNX_FLOW_OPERATORS_H
#define TX_ONNX_FLOW_OPERATORS_H

/* clang-format off */
#define TX_FLOW_OPERATORS(X) \
    X(If,                         7, "b",        0, if,                 0)
/* clang-format on */

#endif
