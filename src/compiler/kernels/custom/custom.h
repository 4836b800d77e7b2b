/* Kernels that the caller wrote. */
#ifndef TX_COMPILER_KERNELS_CUSTOM_CUSTOM_H
#define TX_COMPILER_KERNELS_CUSTOM_CUSTOM_H

#include "compiler/kernels/candidates.h"

void tx_add_custom_candidate(tx_candidates *candidates);

#endif
