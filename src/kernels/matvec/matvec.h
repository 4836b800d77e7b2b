/* Products of a few rows with large constant weights, as when a language model decodes one token. */
#ifndef TX_KERNELS_MATVEC_MATVEC_H
#define TX_KERNELS_MATVEC_MATVEC_H

#include "kernels/kernels.h"

/* Adds nothing for another kind of contraction. */
void tx_add_matvec_candidates(tx_candidates *candidates);

#endif
