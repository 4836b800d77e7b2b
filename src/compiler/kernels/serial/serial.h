/* Kernels for nodes whose steps depend on each other. One work-group takes a whole row through all its steps.
 */
#ifndef TX_COMPILER_KERNELS_SERIAL_SERIAL_H
#define TX_COMPILER_KERNELS_SERIAL_SERIAL_H

#include "compiler/kernels/candidates.h"

void tx_add_recur_candidates(tx_candidates *candidates);
void tx_add_suppress_candidates(tx_candidates *candidates);

#endif
