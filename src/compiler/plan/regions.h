/* Chooses which nodes share a launch as a region. */
#ifndef TX_COMPILER_PLAN_REGIONS_H
#define TX_COMPILER_PLAN_REGIONS_H

#include "compiler/plan/plan.h"

/* Gives the node to launch at each of the graph's positions, or NULL for want of memory. A region has one, at
 * the position of its last member, and NULL at the others'. */
const tx_node *const *tx_form_regions(tx_plan *plan, const tx_pass_options *options);

#endif
