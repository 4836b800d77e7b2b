/* The table of ONNX operators. docs/operators.md is generated from it. */
#ifndef TX_ONNX_OPERATORS_H
#define TX_ONNX_OPERATORS_H

#include "base/error.h"
#include "onnx/flow_operators.h"

/* Name, first opset, inputs, most outputs (0: any number), lowering tx_lower_NAME, and a variant for
 * lowerings that serve several operators.
 *
 * The inputs have a letter each: a any type, n a number, f a float, z an integer, b bool. All inputs with a
 * small letter have one type; those with a capital are on their own. Inputs after '|' are optional, and '+'
 * repeats the last. */
/* clang-format off */
#define TX_OPERATORS(X) \
    X(Abs,                        7, "n",        1, unary,              TX_OP_ABS) \
    X(Acos,                       7, "f",        1, unary,              TX_OP_ACOS) \
    X(Acosh,                      9, "f",        1, unary,              TX_OP_ACOSH) \
    X(Add,                        7, "nn",       1, binary,             TX_OP_ADD) \
    X(And,                        7, "bb",       1, binary,             TX_OP_AND) \
    X(ArgMax,                     7, "n",        1, arg,                TX_REDUCE_ARG_MAX_FIRST) \
    X(ArgMin,                     7, "n",        1, arg,                TX_REDUCE_ARG_MIN_FIRST) \
    X(Asin,                       7, "f",        1, unary,              TX_OP_ASIN) \
    X(Asinh,                      9, "f",        1, unary,              TX_OP_ASINH) \
    X(Atan,                       7, "f",        1, unary,              TX_OP_ATAN) \
    X(Atanh,                      9, "f",        1, unary,              TX_OP_ATANH) \
    X(Attention,                 23, "ffF|AfFZ", 4, attention,          0) \
    X(AveragePool,                7, "f",        1, average_pool,       0) \
    X(BatchNormalization,         7, "fFFFF",    5, batch_norm,         0) \
    X(BitShift,                  11, "zz",       1, bit_shift,          0) \
    X(BitwiseAnd,                18, "zz",       1, binary,             TX_OP_AND) \
    X(BitwiseNot,                18, "z",        1, unary,              TX_OP_NOT) \
    X(BitwiseOr,                 18, "zz",       1, binary,             TX_OP_OR) \
    X(BitwiseXor,                18, "zz",       1, binary,             TX_OP_XOR) \
    X(Cast,                       7, "a",        1, cast,               0) \
    X(CastLike,                  15, "aA",       1, cast_like,          0) \
    X(Ceil,                       7, "f",        1, unary,              TX_OP_CEIL) \
    X(Celu,                      12, "f",        1, celu,               0) \
    X(Clip,                       7, "n|nn",     1, clip,               0) \
    X(Concat,                     7, "a+",       1, concat,             0) \
    X(Constant,                   7, "",         1, constant,           0) \
    X(ConstantOfShape,            9, "Z",        1, constant_of_shape,  0) \
    X(Conv,                       7, "ff|f",     1, conv,               0) \
    X(ConvTranspose,              7, "ff|f",     1, conv_transpose,     0) \
    X(Cos,                        7, "f",        1, unary,              TX_OP_COS) \
    X(Cosh,                       9, "f",        1, unary,              TX_OP_COSH) \
    X(CumProd,                   26, "nZ",       1, cumulative,         TX_REDUCE_PRODUCT) \
    X(CumSum,                    11, "nZ",       1, cumulative,         TX_REDUCE_SUM) \
    X(DepthToSpace,               7, "a",        1, depth_to_space,     0) \
    X(Div,                        7, "nn",       1, binary,             TX_OP_DIV) \
    X(Dropout,                    7, "f|FB",     2, dropout,            0) \
    X(Einsum,                    12, "n+",       1, einsum,             0) \
    X(Elu,                        7, "f",        1, elu,                0) \
    X(Equal,                      7, "aa",       1, binary,             TX_OP_EQUAL) \
    X(Erf,                        9, "f",        1, unary,              TX_OP_ERF) \
    X(Exp,                        7, "f",        1, unary,              TX_OP_EXP) \
    X(Expand,                     8, "aZ",       1, expand,             0) \
    X(Expm1,                     29, "f",        1, unary,              TX_OP_EXPM1) \
    X(EyeLike,                    9, "a",        1, eye_like,           0) \
    X(Flatten,                    7, "a",        1, flatten,            0) \
    X(Floor,                      7, "f",        1, unary,              TX_OP_FLOOR) \
    X(Gather,                     7, "aZ",       1, gather,             0) \
    X(GatherElements,            11, "aZ",       1, gather_elements,    0) \
    X(GatherND,                  11, "aZ",       1, gather_nd,          0) \
    X(Gelu,                      20, "f",        1, gelu,               0) \
    X(Gemm,                       7, "nn|n",     1, gemm,               0) \
    X(GlobalAveragePool,          7, "f",        1, global_pool,        TX_STATISTIC_MEAN) \
    X(GlobalLpPool,               7, "f",        1, global_lp_pool,     0) \
    X(GlobalMaxPool,              7, "f",        1, global_pool,        TX_STATISTIC_MAX) \
    X(Greater,                    7, "nn",       1, swapped,            TX_OP_LESS) \
    X(GreaterOrEqual,            12, "nn",       1, swapped,            TX_OP_LESS_EQUAL) \
    X(GridSample,                16, "fF",       1, grid_sample,        0) \
    X(GroupNormalization,        18, "fff",      1, group_norm,         0) \
    X(HardSigmoid,                7, "f",        1, hard_sigmoid,       0) \
    X(HardSwish,                 14, "f",        1, hard_swish,         0) \
    X(Hardmax,                    7, "f",        1, hardmax,            0) \
    X(Identity,                   7, "a",        1, identity,           0) \
    X(InstanceNormalization,      7, "fff",      1, instance_norm,      0) \
    X(IsInf,                     10, "f",        1, is_inf,             0) \
    X(IsNaN,                      9, "f",        1, unary,              TX_OP_IS_NAN) \
    X(LRN,                        7, "f",        1, lrn,                0) \
    X(LayerNormalization,        17, "ff|f",     3, layer_norm,         0) \
    X(LeakyRelu,                  7, "f",        1, leaky_relu,         0) \
    X(Less,                       7, "nn",       1, binary,             TX_OP_LESS) \
    X(LessOrEqual,               12, "nn",       1, binary,             TX_OP_LESS_EQUAL) \
    X(Log,                        7, "f",        1, unary,              TX_OP_LOG) \
    X(Log1p,                     29, "f",        1, unary,              TX_OP_LOG1P) \
    X(LogSoftmax,                 7, "f",        1, softmax,            TX_NORM_LOG_SOFTMAX) \
    X(LpNormalization,            7, "f",        1, lp_norm,            0) \
    X(LpPool,                     7, "f",        1, lp_pool,            0) \
    X(MatMul,                     7, "nn",       1, matmul,             0) \
    X(Max,                        7, "n+",       1, binary,             TX_OP_MAX) \
    X(MaxPool,                    7, "n",        2, max_pool,           0) \
    X(Mean,                       7, "f+",       1, mean,               0) \
    X(MeanVarianceNormalization,  9, "f",        1, mean_variance_norm, 0) \
    X(Min,                        7, "n+",       1, binary,             TX_OP_MIN) \
    X(Mish,                      18, "f",        1, mish,               0) \
    X(Mod,                       10, "nn",       1, mod,                0) \
    X(Mul,                        7, "nn",       1, binary,             TX_OP_MUL) \
    X(Neg,                        7, "n",        1, unary,              TX_OP_NEG) \
    X(Not,                        7, "b",        1, unary,              TX_OP_NOT) \
    X(OneHot,                     9, "NNa",      1, one_hot,            0) \
    X(Or,                         7, "bb",       1, binary,             TX_OP_OR) \
    X(PRelu,                      7, "nn",       1, prelu,              0) \
    X(Pad,                        7, "a|ZaZ",    1, pad,                0) \
    X(Pow,                        7, "nN",       1, pow,                0) \
    X(RMSNormalization,          23, "fF",       1, rms_norm,           0) \
    X(Range,                     11, "nnn",      1, range,              0) \
    X(Reciprocal,                 7, "f",        1, reciprocal,         0) \
    X(ReduceL1,                   7, "n|Z",      1, reduce,             TX_STATISTIC_L1) \
    X(ReduceL2,                   7, "n|Z",      1, reduce,             TX_STATISTIC_L2) \
    X(ReduceLogSum,               7, "n|Z",      1, reduce,             TX_STATISTIC_LOG_SUM) \
    X(ReduceLogSumExp,            7, "n|Z",      1, reduce,             TX_STATISTIC_LOG_SUM_EXP) \
    X(ReduceMax,                  7, "a|Z",      1, reduce,             TX_STATISTIC_MAX) \
    X(ReduceMean,                 7, "n|Z",      1, reduce,             TX_STATISTIC_MEAN) \
    X(ReduceMin,                  7, "a|Z",      1, reduce,             TX_STATISTIC_MIN) \
    X(ReduceProd,                 7, "n|Z",      1, reduce,             TX_STATISTIC_PRODUCT) \
    X(ReduceSum,                  7, "n|Z",      1, reduce,             TX_STATISTIC_SUM) \
    X(ReduceSumSquare,            7, "n|Z",      1, reduce,             TX_STATISTIC_SUM_SQUARE) \
    X(Relu,                       7, "n",        1, relu,               0) \
    X(Reshape,                    7, "aZ",       1, reshape,            0) \
    X(Resize,                    10, "a|FFZ",    1, resize,             0) \
    X(RotaryEmbedding,           23, "fff|Z",    1, rotary_embedding,   0) \
    X(Round,                     11, "f",        1, unary,              TX_OP_ROUND) \
    X(Selu,                       7, "f",        1, selu,               0) \
    X(Shape,                      7, "a",        1, shape,              0) \
    X(Shrink,                     9, "n",        1, shrink,             0) \
    X(Sigmoid,                    7, "f",        1, unary,              TX_OP_SIGMOID) \
    X(Sign,                       9, "n",        1, sign,               0) \
    X(Sin,                        7, "f",        1, unary,              TX_OP_SIN) \
    X(Sinh,                       9, "f",        1, unary,              TX_OP_SINH) \
    X(Size,                       7, "a",        1, size,               0) \
    X(Slice,                      7, "a|ZZZZ",   1, slice,              0) \
    X(Softmax,                    7, "f",        1, softmax,            TX_NORM_SOFTMAX) \
    X(Softplus,                   7, "f",        1, softplus,           0) \
    X(Softsign,                   7, "f",        1, softsign,           0) \
    X(SpaceToDepth,               7, "a",        1, space_to_depth,     0) \
    X(Split,                      7, "a|Z",      0, split,              0) \
    X(Sqrt,                       7, "f",        1, unary,              TX_OP_SQRT) \
    X(Squeeze,                    7, "a|Z",      1, squeeze,            0) \
    X(Sub,                        7, "nn",       1, binary,             TX_OP_SUB) \
    X(Sum,                        7, "n+",       1, binary,             TX_OP_ADD) \
    X(Swish,                     24, "f",        1, swish,              0) \
    X(Tan,                        7, "f",        1, unary,              TX_OP_TAN) \
    X(Tanh,                       7, "f",        1, unary,              TX_OP_TANH) \
    X(ThresholdedRelu,           10, "f",        1, thresholded_relu,   0) \
    X(Tile,                       7, "aZ",       1, tile,               0) \
    X(Transpose,                  7, "a",        1, transpose,          0) \
    X(Trilu,                     14, "a|Z",      1, trilu,              0) \
    X(Unsqueeze,                  7, "a|Z",      1, unsqueeze,          0) \
    X(Upsample,                   7, "a|F",      1, resize,             0) \
    X(Where,                      9, "Baa",      1, where,              0) \
    X(Xor,                        7, "bb",       1, binary,             TX_OP_XOR)
/* clang-format on */

typedef struct tx_lowering tx_lowering;
typedef tx_status tx_lower_fn(tx_lowering *l);

#define TX_AS_LOWERING(name, since, inputs, outputs, lower, variant) tx_lower_fn tx_lower_##lower;
TX_OPERATORS(TX_AS_LOWERING)
TX_FLOW_OPERATORS(TX_AS_LOWERING)

typedef struct tx_operator {
    const char *name, *inputs;
    tx_lower_fn *lower;
    int since, most_outputs, variant;
} tx_operator;

/* NULL if there is none. */
const tx_operator *tx_operator_find(const char *name);

/* Checks the number and the types of a node's inputs against the letters of its row. */
tx_status tx_check_inputs(tx_lowering *l, const char *letters);

#endif
