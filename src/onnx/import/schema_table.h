/* The attributes that operators define. scripts/schema_table.py writes this file. */
#ifndef TX_ONNX_IMPORT_SCHEMA_TABLE_H
#define TX_ONNX_IMPORT_SCHEMA_TABLE_H

/* Operator, first opset and names. A row holds until the operator's next. NULL stands for any names, and an
 * operator without a row has no attributes. */
/* clang-format off */
#define TX_SCHEMAS(X) \
    X("Abs", 1, "consumed_inputs") \
    X("Abs", 6, "") \
    X("Add", 1, "axis, broadcast, consumed_inputs") \
    X("Add", 6, "axis, broadcast") \
    X("Add", 7, "") \
    X("Affine", 1, NULL) \
    X("AffineGrid", 20, "align_corners") \
    X("And", 1, "axis, broadcast") \
    X("And", 7, "") \
    X("ArgMax", 1, "axis, keepdims") \
    X("ArgMax", 12, "axis, keepdims, select_last_index") \
    X("ArgMin", 1, "axis, keepdims") \
    X("ArgMin", 12, "axis, keepdims, select_last_index") \
    X("Attention", 23, "is_causal, kv_num_heads, q_num_heads, qk_matmul_output_mode, scale, softcap, " \
                       "softmax_precision") \
    X("Attention", 25, "is_causal, kv_num_heads, left_window_size, q_num_heads, qk_matmul_output_mode, " \
                       "right_window_size, scale, softcap, softmax_precision") \
    X("AveragePool", 1, "auto_pad, kernel_shape, pads, strides") \
    X("AveragePool", 7, "auto_pad, count_include_pad, kernel_shape, pads, strides") \
    X("AveragePool", 10, "auto_pad, ceil_mode, count_include_pad, kernel_shape, pads, strides") \
    X("AveragePool", 19, "auto_pad, ceil_mode, count_include_pad, dilations, kernel_shape, pads, " \
                         "strides") \
    X("BatchNormalization", 1, "consumed_inputs, epsilon, is_test, momentum, spatial") \
    X("BatchNormalization", 6, "epsilon, is_test, momentum, spatial") \
    X("BatchNormalization", 7, "epsilon, momentum, spatial") \
    X("BatchNormalization", 9, "epsilon, momentum") \
    X("BatchNormalization", 14, "epsilon, momentum, training_mode") \
    X("Bernoulli", 15, "dtype, seed") \
    X("BitCast", 26, "to") \
    X("BitShift", 11, "direction") \
    X("BlackmanWindow", 17, "output_datatype, periodic") \
    X("Cast", 1, "to") \
    X("Cast", 19, "saturate, to") \
    X("Cast", 24, "round_mode, saturate, to") \
    X("CastLike", 15, "") \
    X("CastLike", 19, "saturate") \
    X("CastLike", 24, "round_mode, saturate") \
    X("CausalConvWithState", 27, "activation") \
    X("CausalConvWithState", 29, "activation, dilation") \
    X("Ceil", 1, "consumed_inputs") \
    X("Ceil", 6, "") \
    X("Celu", 12, "alpha") \
    X("CenterCropPad", 18, "axes") \
    X("Clip", 1, "consumed_inputs, max, min") \
    X("Clip", 6, "max, min") \
    X("Clip", 11, "") \
    X("Col2Im", 18, "dilations, pads, strides") \
    X("Compress", 9, "axis") \
    X("Concat", 1, "axis") \
    X("ConcatFromSequence", 11, "axis, new_axis") \
    X("Constant", 1, NULL) \
    X("ConstantOfShape", 9, "value") \
    X("Conv", 1, "auto_pad, dilations, group, kernel_shape, pads, strides") \
    X("ConvInteger", 10, "auto_pad, dilations, group, kernel_shape, pads, strides") \
    X("ConvTranspose", 1, "auto_pad, dilations, group, kernel_shape, output_padding, output_shape, " \
                          "pads, strides") \
    X("Crop", 1, NULL) \
    X("CumProd", 26, "exclusive, reverse") \
    X("CumSum", 11, "exclusive, reverse") \
    X("DFT", 17, "axis, inverse, onesided") \
    X("DFT", 20, "inverse, onesided") \
    X("DeformConv", 19, "dilations, group, kernel_shape, offset_group, pads, strides") \
    X("DepthToSpace", 1, "blocksize") \
    X("DepthToSpace", 11, "blocksize, mode") \
    X("DequantizeLinear", 10, "") \
    X("DequantizeLinear", 13, "axis") \
    X("DequantizeLinear", 21, "axis, block_size") \
    X("DequantizeLinear", 23, "axis, block_size, output_dtype") \
    X("DequantizePacked", 29, "format, output_dtype, shape") \
    X("DisentangledAttention_TRT", 1, "factor, span") \
    X("Div", 1, "axis, broadcast, consumed_inputs") \
    X("Div", 6, "axis, broadcast") \
    X("Div", 7, "") \
    X("Dropout", 1, "consumed_inputs, is_test, ratio") \
    X("Dropout", 6, "is_test, ratio") \
    X("Dropout", 7, "ratio") \
    X("Dropout", 12, "seed") \
    X("DynamicSlice", 1, NULL) \
    X("EfficientNMS_TRT", 1, "background_class, box_coding, iou_threshold, max_output_boxes, " \
                             "plugin_version, score_activation, score_threshold") \
    X("Einsum", 12, "equation") \
    X("Elu", 1, "alpha, consumed_inputs") \
    X("Elu", 6, "alpha") \
    X("Equal", 1, "axis, broadcast") \
    X("Equal", 7, "") \
    X("Exp", 1, "consumed_inputs") \
    X("Exp", 6, "") \
    X("EyeLike", 9, "dtype, k") \
    X("Flatten", 1, "axis") \
    X("Floor", 1, "consumed_inputs") \
    X("Floor", 6, "") \
    X("GRU", 1, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, " \
                "output_sequence") \
    X("GRU", 3, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, " \
                "linear_before_reset, output_sequence") \
    X("GRU", 7, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, " \
                "linear_before_reset") \
    X("GRU", 14, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout," \
                 " linear_before_reset") \
    X("GRUUnit", 1, NULL) \
    X("Gather", 1, "axis") \
    X("GatherElements", 11, "axis") \
    X("GatherND", 11, "") \
    X("GatherND", 12, "batch_dims") \
    X("GeGLU", 29, "approximate") \
    X("Gelu", 20, "approximate") \
    X("Gemm", 1, "alpha, beta, broadcast, transA, transB") \
    X("Gemm", 7, "alpha, beta, transA, transB") \
    X("GivenTensorFill", 1, NULL) \
    X("GlobalLpPool", 1, "p") \
    X("Greater", 1, "axis, broadcast") \
    X("Greater", 7, "") \
    X("GridSample", 16, "align_corners, mode, padding_mode") \
    X("GroupNormalization", 18, "epsilon, num_groups") \
    X("GroupNormalization", 21, "epsilon, num_groups, stash_type") \
    X("GroupedMatMul", 29, "transB") \
    X("HammingWindow", 17, "output_datatype, periodic") \
    X("HammingWindow", 29, "alpha, beta, output_datatype, periodic") \
    X("HannWindow", 17, "output_datatype, periodic") \
    X("HardSigmoid", 1, "alpha, beta, consumed_inputs") \
    X("HardSigmoid", 6, "alpha, beta") \
    X("Hardmax", 1, "axis") \
    X("If", 1, "else_branch, then_branch") \
    X("ImageDecoder", 20, "pixel_format") \
    X("ImageScaler", 1, NULL) \
    X("InstanceNormalization", 1, "consumed_inputs, epsilon") \
    X("InstanceNormalization", 6, "epsilon") \
    X("IsInf", 10, "detect_negative, detect_positive") \
    X("LRN", 1, "alpha, beta, bias, size") \
    X("LSTM", 1, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, " \
                 "input_forget, output_sequence") \
    X("LSTM", 7, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, " \
                 "input_forget") \
    X("LSTM", 14, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, " \
                  "input_forget, layout") \
    X("LayerNormalization", 1, NULL) \
    X("LeakyRelu", 1, "alpha, consumed_inputs") \
    X("LeakyRelu", 6, "alpha") \
    X("Less", 1, "axis, broadcast") \
    X("Less", 7, "") \
    X("LinearAttention", 27, "chunk_size, kv_num_heads, q_num_heads, scale, update_rule") \
    X("LinearAttention", 29, "chunk_size, kv_num_heads, q_num_heads, scale, update_rule, v_num_heads") \
    X("Log", 1, "consumed_inputs") \
    X("Log", 6, "") \
    X("LogCumSumExp", 29, "axis") \
    X("LogSoftmax", 1, "axis") \
    X("Loop", 1, "body") \
    X("LpNormalization", 1, "axis, p") \
    X("LpPool", 1, "auto_pad, kernel_shape, p, pads, strides") \
    X("LpPool", 18, "auto_pad, ceil_mode, dilations, kernel_shape, p, pads, strides") \
    X("Max", 1, "consumed_inputs") \
    X("Max", 6, "") \
    X("MaxPool", 1, "auto_pad, kernel_shape, pads, strides") \
    X("MaxPool", 8, "auto_pad, kernel_shape, pads, storage_order, strides") \
    X("MaxPool", 10, "auto_pad, ceil_mode, dilations, kernel_shape, pads, storage_order, strides") \
    X("MaxRoiPool", 1, "pooled_shape, spatial_scale") \
    X("MaxUnpool", 9, "kernel_shape, pads, strides") \
    X("Mean", 1, "consumed_inputs") \
    X("Mean", 6, "") \
    X("MeanVarianceNormalization", 1, "across_channels, normalize_variance") \
    X("MeanVarianceNormalization", 9, "axes") \
    X("MeanVarianceNormalization", 29, "axes, epsilon") \
    X("MelWeightMatrix", 17, "output_datatype") \
    X("Min", 1, "consumed_inputs") \
    X("Min", 6, "") \
    X("Mod", 10, "fmod") \
    X("Mul", 1, "axis, broadcast, consumed_inputs") \
    X("Mul", 6, "axis, broadcast") \
    X("Mul", 7, "") \
    X("MultilevelCropAndResize_TRT", 1, "image_size, plugin_version, pooled_size") \
    X("Multinomial", 7, "dtype, sample_size, seed") \
    X("Neg", 1, "consumed_inputs") \
    X("Neg", 6, "") \
    X("NegativeLogLikelihoodLoss", 12, "ignore_index, reduction") \
    X("NonMaxSuppression", 10, "center_point_box") \
    X("OneHot", 9, "axis") \
    X("Optional", 15, "type") \
    X("Or", 1, "axis, broadcast") \
    X("Or", 7, "") \
    X("PRelu", 1, "consumed_inputs") \
    X("PRelu", 6, "") \
    X("Pack", 29, "axis, bits, group_size, output_type, radix") \
    X("Pad", 1, "mode, paddings, value") \
    X("Pad", 2, "mode, pads, value") \
    X("Pad", 11, "mode") \
    X("ParametricSoftplus", 1, NULL) \
    X("Pow", 1, "axis, broadcast") \
    X("Pow", 7, "") \
    X("PyramidROIAlign_TRT", 1, "plugin_version, pooled_size") \
    X("QLinearConv", 10, "auto_pad, dilations, group, kernel_shape, pads, strides") \
    X("QuantizeLinear", 10, "") \
    X("QuantizeLinear", 13, "axis") \
    X("QuantizeLinear", 19, "axis, saturate") \
    X("QuantizeLinear", 21, "axis, block_size, output_dtype, saturate") \
    X("QuantizeLinear", 23, "axis, block_size, output_dtype, precision, saturate") \
    X("RMSNormalization", 23, "axis, epsilon, stash_type") \
    X("RNN", 1, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, " \
                "output_sequence") \
    X("RNN", 7, "activation_alpha, activation_beta, activations, clip, direction, hidden_size") \
    X("RNN", 14, "activation_alpha, activation_beta, activations, clip, direction, hidden_size, layout") \
    X("RandomNormal", 1, "dtype, mean, scale, seed, shape") \
    X("RandomNormalLike", 1, "dtype, mean, scale, seed") \
    X("RandomUniform", 1, "dtype, high, low, seed, shape") \
    X("RandomUniformLike", 1, "dtype, high, low, seed") \
    X("Range", 11, "") \
    X("Range", 27, "stash_type") \
    X("Reciprocal", 1, "consumed_inputs") \
    X("Reciprocal", 6, "") \
    X("ReduceL1", 1, "axes, keepdims") \
    X("ReduceL1", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceL2", 1, "axes, keepdims") \
    X("ReduceL2", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceLogSum", 1, "axes, keepdims") \
    X("ReduceLogSum", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceLogSumExp", 1, "axes, keepdims") \
    X("ReduceLogSumExp", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceMax", 1, "axes, keepdims") \
    X("ReduceMax", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceMean", 1, "axes, keepdims") \
    X("ReduceMean", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceMin", 1, "axes, keepdims") \
    X("ReduceMin", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceProd", 1, "axes, keepdims") \
    X("ReduceProd", 18, "keepdims, noop_with_empty_axes") \
    X("ReduceSum", 1, "axes, keepdims") \
    X("ReduceSum", 13, "keepdims, noop_with_empty_axes") \
    X("ReduceSumSquare", 1, "axes, keepdims") \
    X("ReduceSumSquare", 18, "keepdims, noop_with_empty_axes") \
    X("RegexFullMatch", 20, "pattern") \
    X("Relu", 1, "consumed_inputs") \
    X("Relu", 6, "") \
    X("Reshape", 1, "consumed_inputs, shape") \
    X("Reshape", 5, "") \
    X("Reshape", 14, "allowzero") \
    X("Resize", 10, "mode") \
    X("Resize", 11, "coordinate_transformation_mode, cubic_coeff_a, exclude_outside, " \
                    "extrapolation_value, mode, nearest_mode") \
    X("Resize", 18, "antialias, axes, coordinate_transformation_mode, cubic_coeff_a, exclude_outside, " \
                    "extrapolation_value, keep_aspect_ratio_policy, mode, nearest_mode") \
    X("ReverseSequence", 10, "batch_axis, time_axis") \
    X("RoiAlign", 10, "mode, output_height, output_width, sampling_ratio, spatial_scale") \
    X("RoiAlign", 16, "coordinate_transformation_mode, mode, output_height, output_width, " \
                      "sampling_ratio, spatial_scale") \
    X("RotaryEmbedding", 23, "interleaved, num_heads, rotary_embedding_dim") \
    X("STFT", 17, "onesided") \
    X("Scale", 1, NULL) \
    X("ScaledTanh", 1, NULL) \
    X("Scan", 8, "body, directions, num_scan_inputs") \
    X("Scan", 9, "body, num_scan_inputs, scan_input_axes, scan_input_directions, scan_output_axes, " \
                 "scan_output_directions") \
    X("Scatter", 9, "axis") \
    X("ScatterElements", 11, "axis") \
    X("ScatterElements", 16, "axis, reduction") \
    X("ScatterND", 11, "") \
    X("ScatterND", 16, "reduction") \
    X("Selu", 1, "alpha, consumed_inputs, gamma") \
    X("Selu", 6, "alpha, gamma") \
    X("SequenceEmpty", 11, "dtype") \
    X("SequenceMap", 17, "body") \
    X("Shape", 1, "") \
    X("Shape", 15, "end, start") \
    X("Shrink", 9, "bias, lambd") \
    X("Sigmoid", 1, "consumed_inputs") \
    X("Sigmoid", 6, "") \
    X("SimplifiedLayerNormalization", 1, NULL) \
    X("Slice", 1, "axes, ends, starts") \
    X("Slice", 10, "") \
    X("Softmax", 1, "axis") \
    X("SoftmaxCrossEntropyLoss", 12, "ignore_index, reduction") \
    X("SpaceToDepth", 1, "blocksize") \
    X("SpaceToDepth", 28, "blocksize, mode") \
    X("Split", 1, "axis, split") \
    X("Split", 13, "axis") \
    X("Split", 18, "axis, num_outputs") \
    X("SplitToSequence", 11, "axis, keepdims") \
    X("Sqrt", 1, "consumed_inputs") \
    X("Sqrt", 6, "") \
    X("Squeeze", 1, "axes") \
    X("Squeeze", 13, "") \
    X("StringNormalizer", 10, "case_change_action, is_case_sensitive, locale, stopwords") \
    X("StringSplit", 20, "delimiter, maxsplit") \
    X("Sub", 1, "axis, broadcast, consumed_inputs") \
    X("Sub", 6, "axis, broadcast") \
    X("Sub", 7, "") \
    X("Sum", 1, "consumed_inputs") \
    X("Sum", 6, "") \
    X("SwiGLU", 28, "alpha") \
    X("Swish", 24, "alpha") \
    X("Tanh", 1, "consumed_inputs") \
    X("Tanh", 6, "") \
    X("TensorScatter", 24, "axis, mode") \
    X("TfIdfVectorizer", 9, "max_gram_length, max_skip_count, min_gram_length, mode, ngram_counts, " \
                            "ngram_indexes, pool_int64s, pool_strings, weights") \
    X("ThresholdedRelu", 1, "alpha") \
    X("TopK", 1, "axis, k") \
    X("TopK", 10, "axis") \
    X("TopK", 11, "axis, largest, sorted") \
    X("Transpose", 1, "perm") \
    X("Trilu", 14, "upper") \
    X("Unique", 11, "axis, sorted") \
    X("Unpack", 29, "axis, bits, group_size, radix") \
    X("Unsqueeze", 1, "axes") \
    X("Unsqueeze", 13, "") \
    X("Upsample", 1, "height_scale, mode, width_scale") \
    X("Upsample", 7, "mode, scales") \
    X("Upsample", 9, "mode") \
    X("Xor", 1, "axis, broadcast") \
    X("Xor", 7, "") \
    X("ai.onnx.preview.FlexAttention", 1, "prob_mod, scale, score_mod, softmax_precision") \
    X("com.microsoft.Attention", 1, "do_rotary, mask_filter_value, num_heads, " \
                                    "past_present_share_buffer, qkv_hidden_sizes, rotary_embedding_dim," \
                                    " scale, unidirectional") \
    X("com.microsoft.AttnLSTM", 1, "activation_alpha, activation_beta, activations, clip, direction, " \
                                   "hidden_size, input_forget") \
    X("com.microsoft.BeamSearch", 1, "decoder, decoder_start_token_id, early_stopping, encoder, " \
                                     "eos_token_id, init_decoder, model_type, no_repeat_ngram_size, " \
                                     "pad_token_id, vocab_size") \
    X("com.microsoft.BiasDropout", 1, NULL) \
    X("com.microsoft.BiasSoftmax", 1, "axis, is_inner_broadcast") \
    X("com.microsoft.BifurcationDetector", 1, "max_ngram_size, min_ngram_size") \
    X("com.microsoft.BitmaskBiasDropout", 1, NULL) \
    X("com.microsoft.BitmaskDropout", 1, NULL) \
    X("com.microsoft.BranchwiseRMSNorm", 1, "epsilon, num_branches") \
    X("com.microsoft.CDist", 1, "metric") \
    X("com.microsoft.CausalConvWithState", 1, "activation, channels_last, dilation, " \
                                              "input_channel_offset, input_channels, ndim, " \
                                              "state_channels_last, state_length, " \
                                              "state_update_capacity, state_window") \
    X("com.microsoft.ConvTransposeWithDynamicPads", 1, "auto_pad, dilations, group, kernel_shape, " \
                                                       "output_padding, strides") \
    X("com.microsoft.CropAndResize", 1, "extrapolation_value, mode") \
    X("com.microsoft.DecoderAttention", 1, "mask_filter_value, num_heads") \
    X("com.microsoft.DecoderMaskedMultiHeadAttention", 1, "mask_filter_value, num_heads, output_qk, " \
                                                          "past_present_share_buffer, scale") \
    X("com.microsoft.DecoderMaskedSelfAttention", 1, "do_rotary, mask_filter_value, num_heads, " \
                                                     "past_present_share_buffer, scale") \
    X("com.microsoft.DequantizeBFP", 1, "bfp_type, block_dim, dtype") \
    X("com.microsoft.DequantizeLinear", 1, "axis") \
    X("com.microsoft.DequantizeWithOrder", 1, "order_input, order_output, to") \
    X("com.microsoft.DynamicQuantizeLSTM", 1, "activation_alpha, activation_beta, activations, clip, " \
                                              "direction, hidden_size, input_forget") \
    X("com.microsoft.DynamicSparseAttention", 1, "attention_mode, auxiliary_kv_shared, do_rotary, " \
                                                 "is_causal, kv_num_heads, local_window_size, " \
                                                 "num_heads, output_bf16, qk_norm_epsilon, " \
                                                 "rotary_interleaved, rotary_offset, scale, " \
                                                 "selected_kv_source, smooth_softmax") \
    X("com.microsoft.EPContext", 1, NULL) \
    X("com.microsoft.EmbedLayerNormalization", 1, "epsilon, mask_index_type") \
    X("com.microsoft.EngramGate", 1, "epsilon") \
    X("com.microsoft.FusedConv", 1, "activation, activation_params, auto_pad, dilations, group, " \
                                    "kernel_shape, pads, strides") \
    X("com.microsoft.FusedGemm", 1, "activation, activation_alpha, activation_beta, activation_gamma, " \
                                    "alpha, beta, transA, transB") \
    X("com.microsoft.FusedMatMul", 1, "alpha, transA, transB, transBatchA, transBatchB") \
    X("com.microsoft.FusedMatMulActivation", 1, "activation, activation_alpha, activation_axis, " \
                                                "activation_beta, activation_gamma, alpha, transA, " \
                                                "transB, transBatchA, transBatchB") \
    X("com.microsoft.GatedDeltaNet", 1, "beta_activation, chunk_size, gate_activation, " \
                                        "gate_lower_bound, qk_l2_norm, scale, state_update_capacity, " \
                                        "update_rule") \
    X("com.microsoft.GatedRMSNorm", 1, "activation, epsilon") \
    X("com.microsoft.GatedRelativePositionBias", 1, "num_heads") \
    X("com.microsoft.GatherBlockQuantized", 1, "bits, block_size, gather_axis, quantize_axis") \
    X("com.microsoft.GatherPacked", 1, "K, output_dtype, packed_type") \
    X("com.microsoft.GemmFloat8", 1, "activation, alpha, beta, dtype, transA, transB") \
    X("com.microsoft.GreedySearch", 1, "decoder, decoder_start_token_id, encoder, eos_token_id, " \
                                       "init_decoder, model_type, no_repeat_ngram_size, pad_token_id, " \
                                       "vocab_size") \
    X("com.microsoft.GridSample", 1, "align_corners, mode, padding_mode") \
    X("com.microsoft.GroupNorm", 1, "activation, channels_last, epsilon, groups") \
    X("com.microsoft.GroupQueryAttention", 1, "causal, do_rotary, k_norm_epsilon, k_quant_type, " \
                                              "kv_cache_bit_width, kv_num_heads, local_window_size, " \
                                              "num_heads, q_norm_epsilon, qk_norm_epsilon, qk_output, " \
                                              "rotary_interleaved, scale, sliding_window_cache, " \
                                              "smooth_softmax, softcap, v_quant_type") \
    X("com.microsoft.HyperConnectionLowRankMix", 1, "epsilon, gate_div, gate_mul, num_branches, " \
                                                    "reduction_scale, silu_alpha") \
    X("com.microsoft.HyperConnectionPostMix", 1, "num_branches") \
    X("com.microsoft.HyperConnectionPreMix", 1, "num_branches, reduction_scale") \
    X("com.microsoft.Irfft", 1, "normalized, onesided, signal_ndim") \
    X("com.microsoft.IsAllFinite", 1, "isinf_only, isnan_only") \
    X("com.microsoft.LinearAttention", 1, "chunk_size, kv_num_heads, q_num_heads, scale, state_window, " \
                                          "update_rule") \
    X("com.microsoft.LongformerAttention", 1, "num_heads, window") \
    X("com.microsoft.MRotaryEmbedding", 1, "interleaved, is_packed_batching, mrope_layout, " \
                                           "mrope_section, num_heads, rotary_embedding_dim, scale") \
    X("com.microsoft.Mamba2Verify", 1, "d_state, epsilon, head_dim, heads, n_groups, time_step_min") \
    X("com.microsoft.MatMulBlockQuantizedFp4Weight", 1, "block_size") \
    X("com.microsoft.MatMulBlockQuantizedFp8Weight", 1, "block_size") \
    X("com.microsoft.MatMulBnb4", 1, "K, N, block_size, quant_type, training_mode, transB") \
    X("com.microsoft.MatMulFpQ4", 1, "blk_quant_type") \
    X("com.microsoft.MatMulNBits", 1, "K, N, accuracy_level, bits, block_size, weight_prepacked") \
    X("com.microsoft.MatMulNBitsMlp", 1, "K, N, accuracy_level, activation, bits, block_size, epsilon") \
    X("com.microsoft.MatMulNBitsQLoRA", 1, "K, N, accuracy_level, bits, block_size, lora_bits, " \
                                           "lora_block_size") \
    X("com.microsoft.MatMulNBitsQkv", 1, "K, Nkv, Nq, accuracy_level, bits, block_size, epsilon") \
    X("com.microsoft.MatMulPacked", 1, "K, N, activation_type, packed_type") \
    X("com.microsoft.MaxpoolWithMask", 1, "auto_pad, kernel_shape, pads, storage_order, strides") \
    X("com.microsoft.MoE", 1, "activation_alpha, activation_beta, activation_type, k, " \
                              "normalize_routing_weights, swiglu_fusion, swiglu_limit, " \
                              "swiglu_limit_after_activation, use_sparse_mixer") \
    X("com.microsoft.MoEGroupRouter", 1, "group_topk, n_group, router_sentinel, top_k, topk_group") \
    X("com.microsoft.MoEPacked", 1, "activation_type, down_type, gate_type, k, " \
                                    "normalize_routing_weights, routed_scaling_factor, routing_epsilon," \
                                    " up_type") \
    X("com.microsoft.MultiHeadAttention", 1, "mask_filter_value, num_heads, scale, unidirectional") \
    X("com.microsoft.MurmurHash3", 1, "positive, seed") \
    X("com.microsoft.NGramHashMapping", 1, "max_ngram_size, n_head_per_ngram, pad_id, reset_on_eos") \
    X("com.microsoft.NGramRepeatBlock", 1, "ngram_size") \
    X("com.microsoft.NhwcConv", 1, "auto_pad, dilations, group, kernel_shape, pads, strides") \
    X("com.microsoft.NhwcFusedConv", 1, "activation, activation_params, auto_pad, dilations, group, " \
                                        "kernel_shape, pads, strides") \
    X("com.microsoft.NhwcMaxPool", 1, "auto_pad, ceil_mode, dilations, kernel_shape, pads, strides") \
    X("com.microsoft.PackedAttention", 1, "num_heads, qkv_hidden_sizes, scale") \
    X("com.microsoft.PackedMultiHeadAttention", 1, "mask_filter_value, num_heads, scale") \
    X("com.microsoft.PackedSparseAttentionIndexer", 1, "compress_ratio, epsilon, head_weight_scale, " \
                                                       "index_topk, indexshare_state_policy, " \
                                                       "max_output_entries, policy_mode, scale, " \
                                                       "state_capacity, state_update_capacity, " \
                                                       "token_budget") \
    X("com.microsoft.PackedSparseAttentionIndexerMerge", 1, "max_output_entries, policy_mode") \
    X("com.microsoft.Pad", 1, "mode") \
    X("com.microsoft.PagedAttention", 1, "do_rotary, is_causal, k_cache_dtype, k_quant_type, " \
                                         "kv_cache_layout, kv_num_heads, local_window_size, num_heads, " \
                                         "qk_norm_epsilon, rotary_interleaved, rotary_offset, scale, " \
                                         "softcap, v_cache_dtype, v_head_size, v_quant_type") \
    X("com.microsoft.QAttention", 1, "do_rotary, mask_filter_value, num_heads, " \
                                     "past_present_share_buffer, scale, unidirectional") \
    X("com.microsoft.QEmbedLayerNormalization", 1, "epsilon") \
    X("com.microsoft.QGemm", 1, "alpha, transA, transB") \
    X("com.microsoft.QLinearAveragePool", 1, "auto_pad, ceil_mode, channels_last, count_include_pad, " \
                                             "kernel_shape, pads, strides") \
    X("com.microsoft.QLinearConcat", 1, "axis") \
    X("com.microsoft.QLinearConv", 1, "auto_pad, channels_last, dilations, group, kernel_shape, pads, " \
                                      "strides") \
    X("com.microsoft.QLinearGlobalAveragePool", 1, "channels_last") \
    X("com.microsoft.QLinearLeakyRelu", 1, "alpha") \
    X("com.microsoft.QLinearReduceMean", 1, "axes, keepdims") \
    X("com.microsoft.QLinearSoftmax", 1, "axis, opset") \
    X("com.microsoft.QMoE", 1, "accuracy_level, activation_alpha, activation_beta, activation_type, " \
                               "block_size, expert_weight_bits, fc1_expert_weight_bits, " \
                               "fc2_expert_weight_bits, fc3_expert_weight_bits, k, " \
                               "normalize_routing_weights, quant_type, swiglu_fusion, swiglu_limit, " \
                               "swiglu_limit_after_activation, use_sparse_mixer, weights_prepacked") \
    X("com.microsoft.QOrderedAttention", 1, "num_heads, order_input, order_output, order_weight, " \
                                            "qkv_hidden_sizes, unidirectional") \
    X("com.microsoft.QOrderedGelu", 1, "order_X, order_Y") \
    X("com.microsoft.QOrderedLayerNormalization", 1, NULL) \
    X("com.microsoft.QOrderedLongformerAttention", 1, "num_heads, order_global_weight, order_input, " \
                                                      "order_output, order_weight, window") \
    X("com.microsoft.QOrderedMatMul", 1, "order_A, order_B, order_Y") \
    X("com.microsoft.QuantizeBFP", 1, "bfp_type, block_dim") \
    X("com.microsoft.QuantizeLinear", 1, "axis") \
    X("com.microsoft.QuantizeWithOrder", 1, "order_input, order_output") \
    X("com.microsoft.QuickGelu", 1, "alpha") \
    X("com.microsoft.RMSNormRotary", 1, "epsilon, flatten_batch, input_start, input_width, output_fp16," \
                                        " rotary_embedding_dim, use_fp32_arithmetic") \
    X("com.microsoft.ReduceSumInteger", 1, "axes, keepdims") \
    X("com.microsoft.RelativePositionBias", 1, "is_bidirectional, max_distance") \
    X("com.microsoft.Rfft", 1, "normalized, onesided, signal_ndim") \
    X("com.microsoft.RotaryEmbedding", 1, "interleaved, is_packed_batching, num_heads, " \
                                          "rotary_embedding_dim, scale") \
    X("com.microsoft.RouterGateUpProj", 1, "activation, activation_alpha, activation_beta, limit, " \
                                           "router_size") \
    X("com.microsoft.Sampling", 1, "custom, decoder, decoder_start_token_id, encoder, eos_token_id, " \
                                   "filter_value, init_decoder, min_tokens_to_keep, model_type, " \
                                   "no_repeat_ngram_size, pad_token_id, presence_penalty, temperature, " \
                                   "top_p, vocab_size") \
    X("com.microsoft.ScaledSiLU", 1, "alpha") \
    X("com.microsoft.SkipGroupNorm", 1, "activation, channels_last, epsilon, groups") \
    X("com.microsoft.SkipLayerNormalization", 1, "epsilon") \
    X("com.microsoft.SkipSimplifiedLayerNormalization", 1, "epsilon") \
    X("com.microsoft.Snpe", 1, NULL) \
    X("com.microsoft.SparseAttention", 1, "do_rotary, kv_num_heads, num_heads, rotary_interleaved, " \
                                          "scale, sparse_block_size") \
    X("com.microsoft.SparseAttentionIndexer", 1, "compress_ratio, epsilon, head_weight_scale, " \
                                                 "index_topk, policy_mode, scale, token_budget") \
    X("com.microsoft.SparsePagedAttention", 1, "attention_mode, auxiliary_cache_layout, " \
                                               "auxiliary_kv_shared, do_rotary, is_causal, " \
                                               "k_quant_type, kv_num_heads, local_window_size, " \
                                               "num_heads, qk_norm_epsilon, rotary_interleaved, " \
                                               "rotary_offset, scale, selected_kv_source, softcap, " \
                                               "v_quant_type") \
    X("com.microsoft.SparseToDenseMatMul", 1, "alpha, transA, transB") \
    X("com.microsoft.SpeculativePrefixCommit", 1, "head_rows") \
    X("com.microsoft.SwiGLU", 1, "activation_alpha, activation_beta, limit, round_activation") \
    X("com.microsoft.Tokenizer", 1, "mark, mincharnum, pad_value, separators, tokenexp") \
    X("com.microsoft.TransposeMatMul", 1, "alpha, transA, transB") \
    X("com.microsoft.Trilu", 1, "upper") \
    X("com.microsoft.UnfoldTensor", 1, "dim, size, step") \
    X("com.microsoft.VarlenCausalConvWithState", 1, "activation, delta_offset, dilation, group_size, " \
                                                    "state_update_capacity") \
    X("com.microsoft.VarlenNGramHashMapping", 1, "max_ngram_size, n_head_per_ngram, pad_id, " \
                                                 "reset_on_eos, state_update_capacity") \
    X("com.microsoft.WhisperBeamSearch", 1, "beginning_timestamp_token_id, decoder, " \
                                            "decoder_output_cross_qk, decoder_start_token_id, " \
                                            "early_stopping, encoder, eos_token_id, init_decoder, " \
                                            "model_type, no_repeat_ngram_size, no_speech_token_id, " \
                                            "no_timestamps_token_id, pad_token_id, " \
                                            "start_of_lm_token_id, transcribe_token_id, " \
                                            "translate_token_id, vocab_size") \
    X("com.microsoft.WordConvEmbedding", 1, "char_embedding_size, conv_window_size, embedding_size")
/* clang-format on */

#endif
