/* Decides which launches are links of a chain, and gives those their common kernel. */
#ifndef TX_COMPILER_PLAN_CHAINS_H
#define TX_COMPILER_PLAN_CHAINS_H

#include "compiler/plan/plan.h"

/* Whether the target has chains, and the node is short enough for one. */
bool tx_suits_chain(const tx_plan *plan, const tx_node *node);

/* Sets the kernel and the body's number of each link among `launches`. */
tx_status tx_join_links(tx_plan *plan, tx_planned_launch *launches, size_t count, tx_error *err);

#endif
