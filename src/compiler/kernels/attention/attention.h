/* Fused attention with an online softmax: the scores never reach memory. */
#ifndef TX_COMPILER_KERNELS_ATTENTION_ATTENTION_H
#define TX_COMPILER_KERNELS_ATTENTION_ATTENTION_H

#include "compiler/kernels/candidates.h"

/* Ends with a portable kernel. */
void tx_add_attention_candidates(tx_candidates *candidates);

#endif
