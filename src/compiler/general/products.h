/* The tables of direct.cl, matrix.cl and norm.cl, for nodes whose accesses are all linear. */
#ifndef TX_COMPILER_GENERAL_PRODUCTS_H
#define TX_COMPILER_GENERAL_PRODUCTS_H

#include "compiler/general/linear.h"

/* Into how many splits matrix.cl should cut a contraction's sums; 0 if direct.cl suits it better. */
uint32_t tx_count_matrix_splits(tx_pool *pool, const tx_target *target, const tx_node *node);

/* A norm may have a second operand, which multiplies its result. With several splits, the first index of that
 * tensor counts them. */
bool tx_plan_product(tx_graph *graph, const tx_target *target, const tx_node *node, tx_general_launch *out);

#endif
