/* Long float sums, taken in blocks.
 *
 * A float that takes terms one by one drifts, and stops growing after 2^24 of them. So a long loop adds into
 * a part, and every few turns carries that into a total. What the carry rounds away stays in the part, which
 * makes the error independent of the number of blocks. */
#ifndef TX_COMPILER_KERNELS_BLOCKS_H
#define TX_COMPILER_KERNELS_BLOCKS_H

#include "compiler/codegen/code.h"

/* The most terms that a sum takes without blocks. The totals of a product cost a GPU many registers, so its
 * limit lies above the depth of common layers. */
int64_t tx_longest_plain_sum(const tx_target *target, bool is_product);

/* After how many turns a loop carries, if it has up to `turns` that each add `terms`; 0 if it need not. */
int64_t tx_block_turns(const tx_target *target, bool is_product, int64_t turns, int64_t terms);

/* Both are float registers, whose sum stays the same. */
void tx_carry(tx_code *code, const tx_expr *total, const tx_expr *part);

/* Gives the code's skeleton BLOCK_TURNS and CARRY, unless `block_turns` is 0. */
void tx_define_blocks(tx_code *code, int64_t block_turns);

#endif
