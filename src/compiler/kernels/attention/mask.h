/* Takes the score of attention apart into its product's own part and a mask. */
#ifndef TX_COMPILER_KERNELS_ATTENTION_MASK_H
#define TX_COMPILER_KERNELS_ATTENTION_MASK_H

#include "ir/expr/expr.h"

typedef struct {
    const tx_expr *mask;        /* what is added to the product, or takes its place */
    const tx_expr *is_plain;    /* where that changes nothing */
    const tx_expr *plain_score; /* the score there */
} tx_mask;

tx_mask tx_find_mask(tx_pool *pool, const tx_expr *score, const tx_expr *product);

#endif
