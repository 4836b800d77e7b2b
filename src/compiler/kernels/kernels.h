/* Ranks the kernels that can compute a node on a target. */
#ifndef TX_COMPILER_KERNELS_KERNELS_H
#define TX_COMPILER_KERNELS_KERNELS_H

#include "compiler/kernels/candidates.h"

/* Fills `list`, best first. The last is the plain kernel, which the others are checked against. It
 * adds no tensor to the graph. */
void tx_rank_candidates(tx_candidates *candidates);

/* A contraction's constant weights as its own kernel would most likely pack them, so that others can share
 * the table. */
const tx_expr *tx_weights_as_packed(tx_graph *graph, const tx_target *target, tx_precision precision,
                                    const tx_node *node);

/* Equal for nodes that pose the same problem, whatever their tensors are called. */
uint64_t tx_problem_key(tx_graph *graph, const tx_node *node);

#endif
