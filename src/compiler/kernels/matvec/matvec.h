/* Products of a few rows with large constant weights, as when a language model decodes one token. */
#ifndef TX_COMPILER_KERNELS_MATVEC_MATVEC_H
#define TX_COMPILER_KERNELS_MATVEC_MATVEC_H

#include "compiler/kernels/axes.h"
#include "compiler/kernels/candidates.h"

/* Whether a contraction is of that kind. */
bool tx_is_matvec(tx_graph *graph, const tx_node *node);

/* Whether another plan may give the node's codes to a matvec, as it has an open number of rows. Only then it
 * sets `order`, in which both should pack them. */
bool tx_shares_matvec_codes(const tx_code *code, const tx_node *node, tx_axes *order);

/* Adds nothing where a nest kernel serves better. */
void tx_add_matvec_candidates(tx_candidates *candidates);

#endif
