/* The operators that a generator puts around a decoder. No file can name them. */
#ifndef TX_ONNX_OPS_DECODING_DECODING_H
#define TX_ONNX_OPS_DECODING_DECODING_H

#include "onnx/lowering/lowering.h"

/* The steps that may be queued before the host sees their tokens. */
enum { TX_MOST_STEPS = 16 };

/* Computes one of a decoder's inputs from the new TOKENS, [1, count], and from PAST, an empty tensor with a
 * row for each earlier token. Its attributes are "__role", and the "__to" and the "__rank" that the input
 * declares. */
extern const tx_operator tx_decoder_input;
typedef enum {
    TX_ROLE_TOKENS,
    TX_ROLE_MASK,      /* ones, for all tokens so far */
    TX_ROLE_POSITIONS, /* of the new tokens */
    TX_ROLE_HAS_PAST,
    TX_ROLE_ONE /* such as the number of rows of logits to give */
} tx_input_role;

/* Chooses the token after the last row of LOGITS. Gives it as [1, 1], and RECENT with it in place of the
 * oldest. */
extern const tx_operator tx_sampler;
enum {
    TX_SAMPLER_LOGITS,
    TX_SAMPLER_PAST,
    TX_SAMPLER_CANDIDATES, /* how many of the likeliest; 0 for all, which then need no order. The host reads
                              it */
    TX_SAMPLER_NUMBERS,    /* a tx_sampler_numbers, as floats */
    TX_SAMPLER_SEEN,       /* uint32, with a bit for each token to penalise; empty for no penalty */
    TX_SAMPLER_RECENT,     /* int32[TX_MOST_STEPS], further such tokens */
    TX_SAMPLER_INPUTS
};

typedef struct {
    float temperature, top_p, penalty;
    float draws[TX_MOST_STEPS]; /* in [0, 1), by the remainder of the number of earlier tokens */
} tx_sampler_numbers;

#endif
