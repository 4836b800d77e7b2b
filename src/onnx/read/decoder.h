/* A decoder, as a model that takes new tokens and gives the next. */
#ifndef TX_ONNX_READ_DECODER_H
#define TX_ONNX_READ_DECODER_H

#include "onnx/model.h"

/* Its inputs, beside the caches, and its outputs. onnx/ops/decoding/decoding.h tells what they hold. */
#define TX_DECODER_TOKENS "texelrt tokens"
#define TX_DECODER_PAST "texelrt past"
#define TX_DECODER_CANDIDATES "texelrt candidates"
#define TX_DECODER_NUMBERS "texelrt numbers"
#define TX_DECODER_SEEN "texelrt seen"
#define TX_DECODER_RECENT "texelrt recent"
#define TX_DECODER_NEXT_TOKEN "texelrt next token"
#define TX_DECODER_NEXT_RECENT "texelrt next recent"

/* A cache or a state, which each step gives to the next. */
typedef struct {
    const char *input, *output;
    tx_shape first;  /* of the zeros that it starts as; a size that the model leaves open is 1 here, but for
                        the length */
    int length_axis; /* -1 if it has none */
} tx_decoder_state;

typedef struct {
    tx_model *model;
    TX_LIST(tx_decoder_state) states; /* in the model's arena */
    int64_t vocabulary;               /* as the logits declare it; else INT32_MAX */
    bool steps_singly;                /* once it has a past, it takes one token at a time */
} tx_decoder;

/* Fails, naming it, for an input that it cannot fill. The original must outlive the new model. The names of
 * that model's open dimensions are TX_DECODER_TOKENS and TX_DECODER_PAST. */
tx_status tx_wrap_decoder(const tx_model *original, tx_decoder *out, tx_error *err);

/* For a GroupQueryAttention, the model's input whose sums give the lengths of its caches; else NULL. */
const tx_onnx_definition *tx_summed_mask(const tx_onnx_node *node);

#endif
