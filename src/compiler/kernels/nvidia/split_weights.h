/* Packs constant float weights as pairs of halves, for mma_split.cl.
 *
 * With d a power of two for each column, and c one for each depth,
 *
 *     the sum of a w  =  d times the sum of (a c) (w / c d)
 *
 * The two bring the largest weight of each column and of each depth close to 1. So a small half is never the
 * partner of a large one that matters. No c exceeds 1, and the largest is 1 unless all weights are below it.
 */
#ifndef TX_COMPILER_KERNELS_NVIDIA_SPLIT_WEIGHTS_H
#define TX_COMPILER_KERNELS_NVIDIA_SPLIT_WEIGHTS_H

#include "compiler/kernels/product/product.h"

/* The tiles come first: [batch, step, tap, row] rows of 128 bytes, shuffled and swizzled as in local memory.
 * Each has 32 high halves and 32 low ones, of w / c d times 2^14. The places of the scales count floats. */
typedef struct {
    const tx_value *table;
    int64_t depth_scales_at;  /* [batch, step, tap, 32] */
    int64_t column_scales_at; /* [batch, row] */
} tx_split_weights;

tx_split_weights tx_pack_split_weights(tx_graph *graph, const tx_product *product);

#endif
