/* Kernels that the caller wrote. */
#ifndef TX_KERNELS_CUSTOM_CUSTOM_H
#define TX_KERNELS_CUSTOM_CUSTOM_H

#include "kernels/kernels.h"

void tx_add_custom_candidate(tx_candidates *candidates);

#endif
