/* Products of a few rows with large constant weights, as when a language model decodes one token. */
#ifndef TX_COMPILER_KERNELS_MATVEC_MATVEC_H
#define TX_COMPILER_KERNELS_MATVEC_MATVEC_H

#include "compiler/kernels/axes.h"
#include "compiler/kernels/candidates.h"

/* Whether a contraction is of that kind. */
bool tx_is_matvec(tx_graph *graph, const tx_node *node);

/* If the node has an open number of rows, another plan may give its codes to a matvec. This then changes
 * `order` to that in which both should pack them. */
void tx_order_as_matvec(const tx_code *code, const tx_node *node, tx_axes *order);

/* Adds nothing where a nest kernel serves better. */
void tx_add_matvec_candidates(tx_candidates *candidates);

#endif
