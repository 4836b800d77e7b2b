/* Waves: stages of a chain that need nothing from each other, and so run side by side. */
#ifndef TX_COMPILER_PLAN_WAVES_H
#define TX_COMPILER_PLAN_WAVES_H

#include "compiler/plan/plan.h"

typedef struct {
    size_t wave;    /* its number */
    uint32_t units; /* the node's share of the compute units */
    bool is_link;   /* it suits a chain, and has a neighbour that does */
} tx_seat;

/* Reorders the graph's nodes so that those of a wave are neighbours, and gives a seat for each in the new
 * order. Without chains every node is a wave. NULL if there is no memory. */
const tx_seat *tx_form_waves(tx_plan *plan);

#endif
