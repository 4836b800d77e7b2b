/* The operators of ONNX Runtime's domain, com.microsoft. The columns are those of operators.h, and the opset
 * is that of ONNX's own domain. */
#ifndef TX_ONNX_OPS_TABLE_CONTRIB_OPERATORS_H
#define TX_ONNX_OPS_TABLE_CONTRIB_OPERATORS_H

/* clang-format off */
#define TX_MICROSOFT_OPERATORS(X) \
    X(Attention,                        7, "ff|fZffZ",           2, projecting_attention,     0) \
    X(BiasAdd,                          7, "fff",                1, bias_add,                 0) \
    X(BiasGelu,                         7, "ff",                 1, biased,                   TX_OP_GELU) \
    X(BiasSplitGelu,                    7, "ff",                 1, bias_split_gelu,          0) \
    X(CausalConvWithState,              7, "ff|ff",              3, contrib_causal_conv,      0) \
    X(DequantizeLinear,                 7, "aA|a",               1, dequantize,               0) \
    X(DynamicQuantizeLSTM,              7, "fZZ|fZffffZfZ",      3, quantized_lstm,           0) \
    X(DynamicQuantizeMatMul,            7, "fZf|Zf",             1, dynamic_quantize_matmul,  0) \
    X(EmbedLayerNormalization,          7, "Z|ZfffffZZ",         3, embed_norm,               0) \
    X(FastGelu,                         7, "f|f",                1, biased,                   TX_OP_GELU_TANH) \
    X(FusedConv,                        7, "ff|ff",              1, fused_conv,               0) \
    X(FusedGemm,                        7, "ff|f",               1, fused_gemm,               0) \
    X(FusedMatMul,                      7, "ff",                 1, fused_matmul,             0) \
    X(GatherBlockQuantized,             7, "aZF|a",              1, gather_blocks,            0) \
    X(Gelu,                             7, "f",                  1, unary,                    TX_OP_GELU) \
    X(GroupNorm,                        7, "fFF",                1, picture_group_norm,       0) \
    X(GroupQueryAttention,              7, "f|ffffZZffZffFFffZ", 4, group_query_attention,    0) \
    X(LinearAttention,                  7, "fff|Fff",            2, contrib_linear_attention, 0) \
    X(MatMulBnb4,                       7, "fZf",                1, matmul_bnb4,              0) \
    X(MatMulIntegerToFloat,             7, "ZZff|ZZf",           1, matmul_integer_to_float,  0) \
    X(MatMulNBits,                      7, "fZf|NZf",            1, matmul_bits,              0) \
    X(MoE,                              7, "fff|fffff",          1, mixture_of_experts,       0) \
    X(MultiHeadAttention,               7, "f|fffZfffZZ",        4, multi_head_attention,     0) \
    X(NhwcConv,                         7, "ff|f",               1, channels_last_conv,       0) \
    X(QAttention,                       7, "ZZfff|ZZZf",         2, quantized_attention,      0) \
    X(QEmbedLayerNormalization,         7, "Z|ZZZZZZZfffffZZZZZ",2, quantized_embed_norm,     0) \
    X(QGemm,                            7, "ZFZZFZ|ZFZ",         1, qgemm,                    0) \
    X(QLinearAdd,                       7, "zF|zzFzFz",          1, qlinear_binary,           TX_OP_ADD) \
    X(QLinearAveragePool,               7, "zF|zFz",             1, qlinear_pool,             0) \
    X(QLinearConcat,                    7, "FZA+",               1, qlinear_concat,           0) \
    X(QLinearGlobalAveragePool,         7, "zFzFz",              1, qlinear_global_pool,      TX_STATISTIC_MEAN) \
    X(QLinearLeakyRelu,                 7, "zF|zFz",             1, qlinear_leaky_relu,       0) \
    X(QLinearMul,                       7, "zF|zzFzFz",          1, qlinear_binary,           TX_OP_MUL) \
    X(QLinearSigmoid,                   7, "zF|zFz",             1, qlinear_unary,            TX_OP_SIGMOID) \
    X(QLinearSoftmax,                   7, "zF|zFz",             1, qlinear_softmax,          TX_NORM_SOFTMAX) \
    X(QLinearWhere,                     7, "BzFzzFzFz",          1, qlinear_where,            0) \
    X(QMoE,                             7, "ffA|AfAAfAAfAAAfA+", 1, mixture_of_experts,       1) \
    X(QuantizeLinear,                   7, "NA|A",               1, quantize,                 0) \
    X(QuickGelu,                        7, "f",                  1, quick_gelu,               0) \
    X(RotaryEmbedding,                  7, "fZff",               1, positioned_rotation,      0) \
    X(SkipGroupNorm,                    7, "fFFf|f",             2, picture_group_norm,       0) \
    X(SkipLayerNormalization,           7, "fff|ff",             4, skip_norm,                TX_NORM_LAYER) \
    X(SkipSimplifiedLayerNormalization, 7, "fff|f",              4, skip_norm,                TX_NORM_RMS)
/* clang-format on */

#endif
