/* Levels: stages of a persistent kernel that need nothing from each other, and so run side by side. */
#ifndef TX_COMPILER_PLAN_LEVELS_H
#define TX_COMPILER_PLAN_LEVELS_H

#include "compiler/plan/plan.h"

typedef struct {
    size_t level;   /* its number */
    uint32_t units; /* the node's share of the compute units */
    bool is_stage;  /* it suits a persistent kernel, and has a neighbour that does */
} tx_seat;

/* Reorders the graph's nodes so that those of a level are neighbours, and gives a seat for each in the new
 * order. Without persistent kernels every node is a level. NULL if there is no memory. */
const tx_seat *tx_form_levels(tx_plan *plan);

#endif
