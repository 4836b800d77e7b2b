/* The table of ONNX operators. docs/operators.md is generated from it. */
#ifndef TX_ONNX_OPS_TABLE_OPERATORS_H
#define TX_ONNX_OPS_TABLE_OPERATORS_H

#include "onnx/lowering/lowering.h"
#include "onnx/ops/table/contrib_operators.h"
#include "onnx/ops/table/early_operators.h"
#include "onnx/ops/table/flow_operators.h"

/* Name, first opset, inputs, most outputs (0: any number), lowering tx_lower_NAME, and a variant for
 * lowerings that serve several operators.
 *
 * The inputs have a letter each: a any type, n a number, f a float, z an integer, b bool, r a float
 * that may be narrow. Only a and r take narrow types. All inputs with a
 * small letter have one type; those with a capital are on their own. Inputs after '|' are optional, and '+'
 * repeats the last. */
/* clang-format off */
#define TX_OPERATORS(X) \
    X(Abs,                           1, "n",          1, unary,                  TX_OP_ABS) \
    X(Acos,                          7, "f",          1, unary,                  TX_OP_ACOS) \
    X(Acosh,                         9, "f",          1, unary,                  TX_OP_ACOSH) \
    X(Add,                           7, "nn",         1, binary,                 TX_OP_ADD) \
    X(AffineGrid,                   20, "fZ",         1, affine_grid,            0) \
    X(And,                           7, "bb",         1, binary,                 TX_OP_AND) \
    X(ArgMax,                        1, "n",          1, arg,                    TX_REDUCE_ARG_MAX_FIRST) \
    X(ArgMin,                        1, "n",          1, arg,                    TX_REDUCE_ARG_MIN_FIRST) \
    X(Asin,                          7, "f",          1, unary,                  TX_OP_ASIN) \
    X(Asinh,                         9, "f",          1, unary,                  TX_OP_ASINH) \
    X(Atan,                          7, "f",          1, unary,                  TX_OP_ATAN) \
    X(Atanh,                         9, "f",          1, unary,                  TX_OP_ATANH) \
    X(Attention,                    23, "ffF|AfFZ",   4, attention,              0) \
    X(AveragePool,                   1, "f",          1, average_pool,           0) \
    X(BatchNormalization,            1, "fFFFF",      5, batch_norm,             0) \
    X(Bernoulli,                    15, "f",          1, bernoulli,              0) \
    X(BitCast,                      26, "a",          1, bit_cast,               0) \
    X(BitShift,                     11, "zz",         1, bit_shift,              0) \
    X(BitwiseAnd,                   18, "zz",         1, binary,                 TX_OP_AND) \
    X(BitwiseNot,                   18, "z",          1, unary,                  TX_OP_NOT) \
    X(BitwiseOr,                    18, "zz",         1, binary,                 TX_OP_OR) \
    X(BitwiseXor,                   18, "zz",         1, binary,                 TX_OP_XOR) \
    X(BlackmanWindow,               17, "Z",          1, blackman_window,        0) \
    X(Cast,                          6, "a",          1, cast,                   0) \
    X(CastLike,                     15, "aA",         1, cast_like,              0) \
    X(CausalConvWithState,          27, "ff|ff",      2, causal_conv,            0) \
    X(Ceil,                          1, "f",          1, unary,                  TX_OP_CEIL) \
    X(Celu,                         12, "f",          1, celu,                   0) \
    X(CenterCropPad,                18, "aZ",         1, center_crop_pad,        0) \
    X(Clip,                          1, "n|nn",       1, clip,                   0) \
    X(Col2Im,                       18, "nZZ",        1, columns_to_image,       0) \
    X(Concat,                        1, "a+",         1, concat,                 0) \
    X(Constant,                      1, "",           1, constant,               0) \
    X(ConstantOfShape,               9, "Z",          1, constant_of_shape,      0) \
    X(Conv,                          1, "ff|f",       1, conv,                   0) \
    X(ConvInteger,                  10, "ZZ|ZZ",      1, conv_integer,           0) \
    X(ConvTranspose,                 1, "ff|f",       1, conv_transpose,         0) \
    X(Cos,                           7, "f",          1, unary,                  TX_OP_COS) \
    X(Cosh,                          9, "f",          1, unary,                  TX_OP_COSH) \
    X(CumProd,                      26, "nZ",         1, cumulative,             TX_REDUCE_PRODUCT) \
    X(CumSum,                       11, "nZ",         1, cumulative,             TX_REDUCE_SUM) \
    X(DFT,                          17, "f|ZZ",       1, dft,                    0) \
    X(DeformConv,                   19, "fff|ff",     1, deform_conv,            0) \
    X(DepthToSpace,                  1, "a",          1, depth_to_space,         0) \
    X(DequantizeLinear,             10, "aA|a",       1, dequantize,             0) \
    X(DequantizePacked,             29, "z",          1, dequantize_packed,      0) \
    X(Det,                          11, "f",          1, determinant,            0) \
    X(Div,                           7, "nn",         1, binary,                 TX_OP_DIV) \
    X(Dropout,                       1, "f|FB",       2, dropout,                0) \
    X(DynamicQuantizeLinear,        11, "f",          3, dynamic_quantize,       0) \
    X(Einsum,                       12, "n+",         1, einsum,                 0) \
    X(Elu,                           1, "f",          1, elu,                    0) \
    X(Equal,                         7, "aa",         1, binary,                 TX_OP_EQUAL) \
    X(Erf,                           9, "f",          1, unary,                  TX_OP_ERF) \
    X(Exp,                           1, "f",          1, unary,                  TX_OP_EXP) \
    X(Expand,                        8, "aZ",         1, expand,                 0) \
    X(Expm1,                        29, "f",          1, unary,                  TX_OP_EXPM1) \
    X(EyeLike,                       9, "a",          1, eye_like,               0) \
    X(Flatten,                       1, "a",          1, flatten,                0) \
    X(Floor,                         1, "f",          1, unary,                  TX_OP_FLOOR) \
    X(Gather,                        1, "aZ",         1, gather,                 0) \
    X(GatherElements,               11, "aZ",         1, gather_elements,        0) \
    X(GatherND,                     11, "aZ",         1, gather_nd,              0) \
    X(GeGLU,                        29, "ff",         1, gelu,                   0) \
    X(Gelu,                         20, "f",          1, gelu,                   0) \
    X(Gemm,                          7, "nn|n",       1, gemm,                   0) \
    X(GlobalAveragePool,             1, "f",          1, global_pool,            TX_STATISTIC_MEAN) \
    X(GlobalLpPool,                  1, "f",          1, global_lp_pool,         0) \
    X(GlobalMaxPool,                 1, "f",          1, global_pool,            TX_STATISTIC_MAX) \
    X(Greater,                       7, "nn",         1, swapped,                TX_OP_LESS) \
    X(GreaterOrEqual,               12, "nn",         1, swapped,                TX_OP_LESS_EQUAL) \
    X(GridSample,                   16, "fF",         1, grid_sample,            0) \
    X(GroupNormalization,           18, "fff",        1, group_norm,             0) \
    X(GroupedMatMul,                29, "ffZ|f",      1, grouped_matmul,         0) \
    X(HammingWindow,                17, "Z",          1, hamming_window,         0) \
    X(HannWindow,                   17, "Z",          1, hann_window,            0) \
    X(HardSigmoid,                   1, "f",          1, hard_sigmoid,           0) \
    X(HardSwish,                    14, "f",          1, hard_swish,             0) \
    X(Hardmax,                       1, "f",          1, hardmax,                0) \
    X(Identity,                      1, "a",          1, identity,               0) \
    X(InstanceNormalization,         1, "fff",        1, instance_norm,          0) \
    X(IsInf,                        10, "r",          1, is_inf,                 0) \
    X(IsNaN,                         9, "r",          1, unary,                  TX_OP_IS_NAN) \
    X(LRN,                           1, "f",          1, lrn,                    0) \
    X(LayerNormalization,           17, "ff|f",       3, layer_norm,             0) \
    X(LeakyRelu,                     1, "f",          1, leaky_relu,             0) \
    X(Less,                          7, "nn",         1, binary,                 TX_OP_LESS) \
    X(LessOrEqual,                  12, "nn",         1, binary,                 TX_OP_LESS_EQUAL) \
    X(LinearAttention,              27, "fff|Fff",    3, linear_attention,       0) \
    X(Log,                           1, "f",          1, unary,                  TX_OP_LOG) \
    X(Log1p,                        29, "f",          1, unary,                  TX_OP_LOG1P) \
    X(LogCumSumExp,                 29, "f",          1, cumulative_log_sum_exp, 0) \
    X(LogSoftmax,                    1, "f",          1, softmax,                TX_NORM_LOG_SOFTMAX) \
    X(LpNormalization,               1, "f",          1, lp_norm,                0) \
    X(LpPool,                        1, "f",          1, lp_pool,                0) \
    X(MatMul,                        1, "nn",         1, matmul,                 0) \
    X(MatMulInteger,                10, "ZZ|ZZ",      1, matmul_integer,         0) \
    X(Max,                           1, "n+",         1, binary,                 TX_OP_MAX) \
    X(MaxPool,                       1, "n",          2, max_pool,               0) \
    X(MaxRoiPool,                    1, "ff",         3, max_roi_pool,           0) \
    X(Mean,                          1, "f+",         1, mean,                   0) \
    X(MeanVarianceNormalization,     9, "f",          1, mean_variance_norm,     0) \
    X(MelWeightMatrix,              17, "ZZZFF",      1, mel_matrix,             0) \
    X(Min,                           1, "n+",         1, binary,                 TX_OP_MIN) \
    X(Mish,                         18, "f",          1, mish,                   0) \
    X(Mod,                          10, "nn",         1, mod,                    0) \
    X(Mul,                           7, "nn",         1, binary,                 TX_OP_MUL) \
    X(Multinomial,                   7, "f",          1, multinomial,            0) \
    X(Neg,                           1, "n",          1, unary,                  TX_OP_NEG) \
    X(NegativeLogLikelihoodLoss,    12, "fZ|f",       1, likelihood_loss,        0) \
    X(Not,                           1, "b",          1, unary,                  TX_OP_NOT) \
    X(OneHot,                        9, "NNa",        1, one_hot,                0) \
    X(Or,                            7, "bb",         1, binary,                 TX_OP_OR) \
    X(PRelu,                         7, "nn",         1, prelu,                  0) \
    X(Pack,                         29, "z",          1, pack,                   0) \
    X(Pad,                           1, "a|ZaZ",      1, pad,                    0) \
    X(Pow,                           7, "nN",         1, pow,                    0) \
    X(QLinearConv,                  10, "ZFZZFZFZ|Z", 1, qlinear_conv,           0) \
    X(QLinearMatMul,                10, "AFAAFAFA",   1, qlinear_matmul,         0) \
    X(QuantizeLinear,               10, "NA|A",       1, quantize,               0) \
    X(RMSNormalization,             23, "fF",         1, rms_norm,               0) \
    X(RandomNormal,                  1, "",           1, random,                 true) \
    X(RandomNormalLike,              1, "a",          1, random,                 true) \
    X(RandomUniform,                 1, "",           1, random,                 false) \
    X(RandomUniformLike,             1, "a",          1, random,                 false) \
    X(Range,                        11, "nnn",        1, range,                  0) \
    X(Reciprocal,                    1, "f",          1, reciprocal,             0) \
    X(ReduceL1,                      1, "n|Z",        1, reduce,                 TX_STATISTIC_L1) \
    X(ReduceL2,                      1, "n|Z",        1, reduce,                 TX_STATISTIC_L2) \
    X(ReduceLogSum,                  1, "n|Z",        1, reduce,                 TX_STATISTIC_LOG_SUM) \
    X(ReduceLogSumExp,               1, "n|Z",        1, reduce,                 TX_STATISTIC_LOG_SUM_EXP) \
    X(ReduceMax,                     1, "a|Z",        1, reduce,                 TX_STATISTIC_MAX) \
    X(ReduceMean,                    1, "n|Z",        1, reduce,                 TX_STATISTIC_MEAN) \
    X(ReduceMin,                     1, "a|Z",        1, reduce,                 TX_STATISTIC_MIN) \
    X(ReduceProd,                    1, "n|Z",        1, reduce,                 TX_STATISTIC_PRODUCT) \
    X(ReduceSum,                     1, "n|Z",        1, reduce,                 TX_STATISTIC_SUM) \
    X(ReduceSumSquare,               1, "n|Z",        1, reduce,                 TX_STATISTIC_SUM_SQUARE) \
    X(Relu,                          1, "n",          1, relu,                   0) \
    X(Reshape,                       5, "aZ",         1, reshape,                0) \
    X(Resize,                       10, "a|FFZ",      1, resize,                 0) \
    X(ReverseSequence,              10, "aZ",         1, reverse_sequence,       0) \
    X(RoiAlign,                     10, "ffZ",        3, roi_align,              0) \
    X(RotaryEmbedding,              23, "fff|Z",      1, rotary_embedding,       0) \
    X(Round,                        11, "f",          1, unary,                  TX_OP_ROUND) \
    X(STFT,                         17, "fZ|fZ",      1, stft,                   0) \
    X(Selu,                          1, "f",          1, selu,                   0) \
    X(Shape,                         1, "a",          1, shape,                  0) \
    X(Shrink,                        9, "n",          1, shrink,                 0) \
    X(Sigmoid,                       1, "f",          1, unary,                  TX_OP_SIGMOID) \
    X(Sign,                          9, "n",          1, sign,                   0) \
    X(Sin,                           7, "f",          1, unary,                  TX_OP_SIN) \
    X(Sinh,                          9, "f",          1, unary,                  TX_OP_SINH) \
    X(Size,                          1, "a",          1, size,                   0) \
    X(Slice,                         1, "a|ZZZZ",     1, slice,                  0) \
    X(Softmax,                       1, "f",          1, softmax,                TX_NORM_SOFTMAX) \
    X(SoftmaxCrossEntropyLoss,      12, "fZ|f",       2, cross_entropy_loss,     0) \
    X(Softplus,                      1, "f",          1, softplus,               0) \
    X(Softsign,                      1, "f",          1, softsign,               0) \
    X(SpaceToDepth,                  1, "a",          1, space_to_depth,         0) \
    X(Split,                         2, "a|Z",        0, split,                  0) \
    X(Sqrt,                          1, "f",          1, unary,                  TX_OP_SQRT) \
    X(Squeeze,                       1, "a|Z",        1, squeeze,                0) \
    X(Sub,                           7, "nn",         1, binary,                 TX_OP_SUB) \
    X(Sum,                           1, "n+",         1, binary,                 TX_OP_ADD) \
    X(SwiGLU,                       28, "ff",         1, swish,                  0) \
    X(Swish,                        24, "f",          1, swish,                  0) \
    X(Tan,                           7, "f",          1, unary,                  TX_OP_TAN) \
    X(Tanh,                          1, "f",          1, unary,                  TX_OP_TANH) \
    X(TfIdfVectorizer,               9, "Z",          1, ngrams,                 0) \
    X(ThresholdedRelu,               1, "f",          1, thresholded_relu,       0) \
    X(Tile,                          6, "aZ",         1, tile,                   0) \
    X(Transpose,                     1, "a",          1, transpose,              0) \
    X(Trilu,                        14, "a|Z",        1, trilu,                  0) \
    X(Unpack,                       29, "zZ",         1, unpack,                 0) \
    X(Unsqueeze,                     1, "a|Z",        1, unsqueeze,              0) \
    X(Upsample,                      7, "a|F",        1, resize,                 0) \
    X(Where,                         9, "Baa",        1, where,                  0) \
    X(Xor,                           7, "bb",         1, binary,                 TX_OP_XOR)

#define TX_PREVIEW_OPERATORS(X) \
    X(FlexAttention, 1, "fff", 1, flex_attention, 0)
/* clang-format on */

#define TX_AS_LOWERING(name, since, inputs, outputs, lower, variant) tx_lower_fn tx_lower_##lower;
TX_OPERATORS(TX_AS_LOWERING)
TX_MICROSOFT_OPERATORS(TX_AS_LOWERING)
TX_PREVIEW_OPERATORS(TX_AS_LOWERING)
TX_FLOW_OPERATORS(TX_AS_LOWERING)
TX_EARLY_OPERATORS(TX_AS_LOWERING)
TX_NONSTANDARD_OPERATORS(TX_AS_LOWERING)

/* Second halves, as flow.h describes them. */
tx_lower_fn tx_finish_roi_align, tx_finish_max_roi_pool;

/* The row for an opset or, if the operator came later, its earliest. NULL if there is none. */
const tx_operator *tx_operator_find(const char *name, int64_t opset);

/* Whether the tables have it, and it is in ONNX's standard. */
bool tx_operator_is_standard(const char *name);

/* Why an operator that the tables lack is not there. */
const char *tx_operator_refusal(const char *name);

#endif
