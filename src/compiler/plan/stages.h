/* Decides which launches are stages of a persistent kernel, and gives those their common kernel. */
#ifndef TX_COMPILER_PLAN_STAGES_H
#define TX_COMPILER_PLAN_STAGES_H

#include "compiler/plan/plan.h"

/* Whether the target has persistent kernels, and the node is short enough for one. */
bool tx_suits_stage(const tx_plan *plan, const tx_node *node);

/* Sets the kernel and the body's number of each stage among `launches`. */
tx_status tx_join_stages(tx_plan *plan, tx_planned_launch *launches, size_t count, tx_error *err);

#endif
