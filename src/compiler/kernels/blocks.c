/* Long float sums, taken in blocks. */
#include "compiler/kernels/blocks.h"

#include "base/integer.h"

#include <math.h>

extern const char tx_cl_blocks[];

enum { LONGEST_SUM = 1024, LONGEST_GPU_PRODUCT = 5120, BLOCK_TERMS = 256 };

int64_t tx_longest_plain_sum(const tx_target *target, bool is_product)
{
    return is_product && !target->is_cpu ? LONGEST_GPU_PRODUCT : LONGEST_SUM;
}

int64_t tx_block_turns(const tx_target *target, bool is_product, int64_t turns, int64_t terms)
{
    if (turns <= 1 || turns <= tx_longest_plain_sum(target, is_product) / terms)
        return 0;
    return tx_floor_pow2(tx_max(1, BLOCK_TERMS / terms));
}

/* As CARRY in blocks.cl. */
void tx_carry(tx_code *code, const tx_expr *total, const tx_expr *part)
{
    tx_pool *pool = code->pool;
    const tx_expr *next = tx_code_let(code, tx_add(pool, total, part));
    const tx_expr *is_finite =
        tx_less(pool, tx_unary(pool, TX_OP_ABS, next), tx_number(pool, TX_FLOAT32, INFINITY));
    tx_code_assign(code, part,
                   tx_select(pool, is_finite, tx_sub(pool, part, tx_sub(pool, next, total)),
                             tx_number(pool, TX_FLOAT32, 0)));
    tx_code_assign(code, total, next);
}

void tx_define_blocks(tx_code *code, int64_t block_turns)
{
    if (block_turns == 0)
        return;
    tx_code_define_int(code, "BLOCK_TURNS", block_turns);
    code->skeleton = tx_arena_format(code->arena, "%s\n%s", tx_cl_blocks, code->skeleton);
}
