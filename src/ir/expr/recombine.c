/* Putting a number back together from its digits, which undoes an unflatten followed by a flatten. */
#include "ir/expr/internal.h"

enum { MAX_ROUNDS = 16 };

/* weight * remainder is part of a sum. */
typedef struct {
    const tx_expr *remainder, *weight;
} digit;

static bool is_remainder(const tx_expr *e)
{
    return e->op == TX_OP_MOD && e->args[1]->lo > 0;
}

/* The last remainder among a monomial's factors, or NULL. */
static const tx_expr *remainder_in(const tx_expr *monomial)
{
    for (; monomial->op == TX_OP_MUL; monomial = monomial->args[0])
        if (is_remainder(monomial->args[1]))
            return monomial->args[1];
    return is_remainder(monomial) ? monomial : NULL;
}

static const tx_expr *weight_of(tx_pool *pool, const tx_poly *sum, const tx_expr *atom)
{
    tx_poly weight;
    tx_poly_clear(&weight);
    for (uint32_t i = 0; i < sum->count; i++) {
        const tx_expr *others = NULL;
        if (tx_monomial_divide(pool, sum->at[i].monomial, atom, &others))
            tx_poly_add_term(pool, &weight, (tx_term){ sum->at[i].coefficient, others });
    }
    return tx_poly_write(pool, &weight);
}

/* Whether the sum holds every term of a * b, where b is not a constant and has none added. */
static bool holds_product(tx_pool *pool, const tx_poly *sum, const tx_expr *a, const tx_expr *b)
{
    tx_poly product;
    tx_poly_clear(&product);
    tx_poly_add_product(pool, &product, a, b, 1);
    for (uint32_t i = 0; i < product.count; i++)
        if (tx_poly_coefficient(sum, product.at[i].monomial) != product.at[i].coefficient)
            return false;
    return product.count > 0;
}

/* n * (x / n) + x % n -> x */
static bool join_quotient(tx_pool *pool, tx_poly *sum, digit low)
{
    const tx_expr *x = low.remainder->args[0], *n = low.remainder->args[1];
    const tx_expr *quotient = tx_floor_div(pool, x, n), *weight = tx_mul(pool, low.weight, n);
    bool offset = quotient->op == TX_OP_ADD && tx_is_const(quotient->args[1]);
    if (tx_is_const(quotient) || !holds_product(pool, sum, weight, offset ? quotient->args[0] : quotient))
        return false;
    tx_poly_add_product(pool, sum, low.weight, low.remainder, -1);
    tx_poly_add_product(pool, sum, weight, quotient, -1);
    tx_poly_add_product(pool, sum, low.weight, x, 1);
    return true;
}

/* n * (y % m) + x % n -> (n * y + x % n) % (n * m), where that joins x % n with a quotient in y. */
static bool join_remainder(tx_pool *pool, tx_poly *sum, digit low, const tx_expr *high)
{
    const tx_expr *n = low.remainder->args[1], *y = high->args[0], *m = high->args[1];
    const tx_expr *weight = tx_mul(pool, low.weight, n);
    if (!tx_product_is_tame(n, y) || !tx_product_is_tame(n, m) || !holds_product(pool, sum, weight, high))
        return false;
    tx_poly whole;
    tx_poly_read(pool, &whole, low.remainder);
    tx_poly_add_product(pool, &whole, n, y, 1);
    if (!join_quotient(pool, &whole, (digit){ low.remainder, tx_int(pool, 1) }))
        return false;
    const tx_expr *joined = tx_mod(pool, tx_recombine(pool, &whole), tx_mul(pool, n, m));
    tx_poly_add_product(pool, sum, low.weight, low.remainder, -1);
    tx_poly_add_product(pool, sum, weight, high, -1);
    tx_poly_add_product(pool, sum, low.weight, joined, 1);
    return true;
}

static bool join_once(tx_pool *pool, tx_poly *sum)
{
    for (uint32_t i = 0; i < sum->count; i++) {
        const tx_expr *remainder = remainder_in(sum->at[i].monomial);
        if (!remainder)
            continue;
        digit low = { remainder, weight_of(pool, sum, remainder) };
        if (join_quotient(pool, sum, low))
            return true;
        for (uint32_t j = 0; j < sum->count; j++) {
            const tx_expr *high = remainder_in(sum->at[j].monomial);
            if (high && high != remainder && join_remainder(pool, sum, low, high))
                return true;
        }
    }
    return false;
}

const tx_expr *tx_recombine(tx_pool *pool, tx_poly *sum)
{
    for (int round = 0; round < MAX_ROUNDS && sum->count > 1; round++)
        if (!tx_rules_may_run(pool) || !join_once(pool, sum))
            break;
    return tx_poly_write(pool, sum);
}
