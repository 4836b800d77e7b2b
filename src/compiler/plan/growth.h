/* Outputs that continue an input, as a key/value cache does. */
#ifndef TX_COMPILER_PLAN_GROWTH_H
#define TX_COMPILER_PLAN_GROWTH_H

#include "compiler/plan/plan.h"

/* Before the passes: lists the model's outputs that continue an input that grows, and gives them its layout.
 */
void tx_find_growth(tx_plan *plan, const tx_cell_view *cells);

/* After them: narrows the map that writes each to its new part, unless that map has taken on other work. */
void tx_grow_in_place(tx_plan *plan);

/* NULL if that output of the graph continues no input. */
const tx_growth *tx_plan_growth(const tx_plan *plan, size_t output);

/* Whether the node writes the new part of an output whose old part is an input. */
bool tx_writes_in_place(const tx_plan *plan, const tx_node *node);

#endif
