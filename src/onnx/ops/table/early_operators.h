/* The operators of ONNX's own domain that today's standard lacks. The columns are those of operators.h. */
#ifndef TX_ONNX_OPS_TABLE_EARLY_OPERATORS_H
#define TX_ONNX_OPS_TABLE_EARLY_OPERATORS_H

/* clang-format off */

/* Earlier forms. Each holds until the first opset of the operator's row in operators.h. */
#define TX_EARLY_OPERATORS(X) \
    X(Add,                       1, "nn",   1, aligned,             0) \
    X(And,                       1, "bb",   1, aligned,             0) \
    X(Cast,                      1, "a",    1, cast_by_name,        0) \
    X(Div,                       1, "nn",   1, aligned,             0) \
    X(Equal,                     1, "aa",   1, aligned,             0) \
    X(Gemm,                      1, "nnn",  1, early_gemm,          0) \
    X(Greater,                   1, "nn",   1, aligned,             0) \
    X(LayerNormalization,        1, "Ff|f", 3, layer_norm,          0) \
    X(Less,                      1, "nn",   1, aligned,             0) \
    X(MeanVarianceNormalization, 1, "f",    1, early_mean_variance, 0) \
    X(Mul,                       1, "nn",   1, aligned,             0) \
    X(Or,                        1, "bb",   1, aligned,             0) \
    X(PRelu,                     1, "ff",   1, channel_prelu,       0) \
    X(Pow,                       1, "ff",   1, aligned,             0) \
    X(Reshape,                   1, "a",    1, fixed_reshape,       0) \
    X(Split,                     1, "a|N",  0, split,               0) \
    X(Sub,                       1, "nn",   1, aligned,             0) \
    X(Tile,                      1, "aNN",  1, tile_axis,           0) \
    X(Upsample,                  1, "a",    1, upsample_picture,    0) \
    X(Xor,                       1, "bb",   1, aligned,             0)

/* Experiments that ONNX withdrew and ONNX Runtime still runs, and ONNX Runtime's own additions. */
#define TX_NONSTANDARD_OPERATORS(X) \
    X(Affine,                       1, "f",     1, affine,              0) \
    X(Crop,                         1, "a",     1, crop,                0) \
    X(DynamicSlice,                 1, "aZZ|Z", 1, slice,               0) \
    X(ImageScaler,                  1, "f",     1, image_scaler,        0) \
    X(MemcpyFromHost,               1, "a",     1, identity,            0) \
    X(MemcpyToHost,                 1, "a",     1, identity,            0) \
    X(ParametricSoftplus,           1, "f",     1, parametric_softplus, 0) \
    X(Scale,                        1, "f",     1, scale,               0) \
    X(ScaledTanh,                   1, "f",     1, scaled_tanh,         0) \
    X(SimplifiedLayerNormalization, 1, "fF",    2, rms_norm,            0)
/* clang-format on */

#endif
