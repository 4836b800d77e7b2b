/* Takes the score of attention apart into its product's own part and a mask. */
#include "compiler/kernels/attention/mask.h"

enum { DEEPEST_SCORE = 8 };

static bool is_same(const void *wanted, const tx_expr *e)
{
    return e == wanted;
}

static bool uses(tx_pool *pool, const tx_expr *e, const tx_expr *part)
{
    return tx_contains(pool, e, is_same, part);
}

static tx_mask mask_of(tx_pool *pool, const tx_expr *score, const tx_expr *product, int depth)
{
    const tx_expr *zero = tx_number(pool, TX_FLOAT32, 0);
    bool is_sum = score->op == TX_OP_ADD,
         is_choice = score->op == TX_OP_SELECT && !uses(pool, score->args[0], product);
    const tx_expr *const *sides = score->args + is_choice;
    if (depth == DEEPEST_SCORE || (!is_sum && !is_choice) ||
        uses(pool, sides[0], product) == uses(pool, sides[1], product))
        return (tx_mask){ zero, tx_bool(pool, true), score };
    bool is_second = uses(pool, sides[1], product);
    const tx_expr *other = sides[!is_second];
    const tx_mask own = mask_of(pool, sides[is_second], product, depth + 1);
    if (is_sum)
        return (tx_mask){ tx_add(pool, own.mask, other),
                          tx_and(pool, own.is_plain, tx_equal(pool, other, zero)), own.plain_score };
    const tx_expr *is_kept = is_second ? tx_unary(pool, TX_OP_NOT, score->args[0]) : score->args[0];
    return (tx_mask){ tx_select(pool, is_kept, own.mask, other), tx_and(pool, own.is_plain, is_kept),
                      own.plain_score };
}

tx_mask tx_find_mask(tx_pool *pool, const tx_expr *score, const tx_expr *product)
{
    return mask_of(pool, score, product, 0);
}
