/* The canonical form of int64 sums and products.
 *
 * A sum leans left: ((term + term) + term) + constant. A term is a monomial, or a monomial times a constant.
 * A monomial leans left too. Terms and factors are sorted. What would outgrow the limits is left unexpanded,
 * and counts as an atom. */
#include "ir/expr/internal.h"

enum { MAX_EXPANSION = 32 };

static int64_t wrapping_add(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a + (uint64_t)b);
}

static int64_t wrapping_mul(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

/* ---- Monomials ---- */

static void insert_factor(tx_factors *factors, const tx_expr *factor)
{
    uint32_t at = factors->count++;
    for (; at > 0 && tx_precedes(factor, factors->at[at - 1]); at--)
        factors->at[at] = factors->at[at - 1];
    factors->at[at] = factor;
}

static bool remove_factor(tx_factors *factors, const tx_expr *factor)
{
    uint32_t at = 0;
    while (at < factors->count && factors->at[at] != factor)
        at++;
    if (at == factors->count)
        return false;
    for (factors->count--; at < factors->count; at++)
        factors->at[at] = factors->at[at + 1];
    return true;
}

tx_factors tx_monomial_factors(const tx_expr *monomial)
{
    tx_factors factors = { 0 };
    if (!monomial)
        return factors;
    for (; monomial->op == TX_OP_MUL && factors.count < TX_MAX_FACTORS - 1; monomial = monomial->args[0])
        insert_factor(&factors, monomial->args[1]);
    insert_factor(&factors, monomial);
    return factors;
}

static const tx_expr *write_factors(tx_pool *pool, const tx_factors *factors)
{
    const tx_expr *product = NULL;
    for (uint32_t i = 0; i < factors->count; i++)
        product = product ? tx_intern_pair(pool, TX_OP_MUL, product, factors->at[i]) : factors->at[i];
    return product;
}

static const tx_expr *multiply_monomials(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    if (!a || !b)
        return a ? a : b;
    tx_factors all = tx_monomial_factors(a), more = tx_monomial_factors(b);
    if (all.count + more.count > TX_MAX_FACTORS)
        return tx_intern_pair(pool, TX_OP_MUL, a, b);
    for (uint32_t i = 0; i < more.count; i++)
        insert_factor(&all, more.at[i]);
    return write_factors(pool, &all);
}

bool tx_monomial_divide(tx_pool *pool, const tx_expr *monomial, const tx_expr *divisor,
                        const tx_expr **quotient)
{
    tx_factors left = tx_monomial_factors(monomial), taken = tx_monomial_factors(divisor);
    for (uint32_t i = 0; i < taken.count; i++)
        if (!remove_factor(&left, taken.at[i]))
            return false;
    *quotient = write_factors(pool, &left);
    return true;
}

const tx_expr *tx_monomial_common(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    tx_factors first = tx_monomial_factors(a), second = tx_monomial_factors(b), common = { 0 };
    for (uint32_t i = 0; i < first.count; i++)
        if (remove_factor(&second, first.at[i]))
            insert_factor(&common, first.at[i]);
    return write_factors(pool, &common);
}

/* ---- Sums ---- */

static tx_term read_term(const tx_expr *e, int64_t scale)
{
    if (tx_is_const(e))
        return (tx_term){ wrapping_mul(e->value.i, scale), NULL };
    if (e->op == TX_OP_MUL && tx_is_const(e->args[1]))
        return (tx_term){ wrapping_mul(e->args[1]->value.i, scale), e->args[0] };
    return (tx_term){ scale, e };
}

const tx_expr *tx_term_write(tx_pool *pool, tx_term term)
{
    if (!term.monomial)
        return tx_int(pool, term.coefficient);
    if (term.coefficient == 1)
        return term.monomial;
    return tx_intern_pair(pool, TX_OP_MUL, term.monomial, tx_int(pool, term.coefficient));
}

void tx_poly_clear(tx_poly *poly)
{
    poly->constant = 0;
    poly->count = 0;
}

void tx_poly_add_term(tx_pool *pool, tx_poly *poly, tx_term term)
{
    if (term.coefficient == 0)
        return;
    if (!term.monomial) {
        poly->constant = wrapping_add(poly->constant, term.coefficient);
        return;
    }
    uint32_t at = 0;
    while (at < poly->count && tx_precedes(poly->at[at].monomial, term.monomial))
        at++;
    tx_term *place = &poly->at[at];
    if (at < poly->count && place->monomial == term.monomial) {
        place->coefficient = wrapping_add(place->coefficient, term.coefficient);
        if (place->coefficient == 0)
            memmove(place, place + 1, (--poly->count - at) * sizeof *place);
    } else if (poly->count < TX_POLY_TERMS) {
        memmove(place + 1, place, (poly->count++ - at) * sizeof *place);
        *place = term;
    } else {
        tx_term *last = &poly->at[TX_POLY_TERMS - 1];
        *last = (tx_term){ 1, tx_intern_pair(pool, TX_OP_ADD, tx_term_write(pool, *last),
                                             tx_term_write(pool, term)) };
    }
}

void tx_poly_add(tx_pool *pool, tx_poly *poly, const tx_expr *e, int64_t scale)
{
    for (; e->op == TX_OP_ADD; e = e->args[0])
        tx_poly_add_term(pool, poly, read_term(e->args[1], scale));
    tx_poly_add_term(pool, poly, read_term(e, scale));
}

void tx_poly_read(tx_pool *pool, tx_poly *poly, const tx_expr *e)
{
    tx_poly_clear(poly);
    tx_poly_add(pool, poly, e, 1);
}

/* The constant comes after the last term. */
static tx_term term_at(const tx_poly *poly, uint32_t index)
{
    return index < poly->count ? poly->at[index] : (tx_term){ poly->constant, NULL };
}

static void keep_whole(tx_poly *poly, const tx_expr *e)
{
    if (e->op != TX_OP_ADD)
        return;
    poly->constant = 0;
    poly->count = 1;
    poly->at[0] = (tx_term){ 1, e };
}

void tx_poly_add_product(tx_pool *pool, tx_poly *poly, const tx_expr *a, const tx_expr *b, int64_t scale)
{
    tx_poly left, right;
    tx_poly_read(pool, &left, a);
    tx_poly_read(pool, &right, b);
    if (left.count * right.count > MAX_EXPANSION) {
        keep_whole(&left, a);
        keep_whole(&right, b);
    }
    for (uint32_t i = 0; i <= left.count; i++)
        for (uint32_t j = 0; j <= right.count; j++) {
            tx_term x = term_at(&left, i), y = term_at(&right, j);
            int64_t coefficient = wrapping_mul(wrapping_mul(x.coefficient, y.coefficient), scale);
            if (coefficient)
                tx_poly_add_term(pool, poly,
                                 (tx_term){ coefficient, multiply_monomials(pool, x.monomial, y.monomial) });
        }
}

int64_t tx_poly_coefficient(const tx_poly *poly, const tx_expr *monomial)
{
    for (uint32_t i = 0; i < poly->count; i++)
        if (poly->at[i].monomial == monomial)
            return poly->at[i].coefficient;
    return 0;
}

const tx_expr *tx_poly_write(tx_pool *pool, const tx_poly *poly)
{
    const tx_expr *sum = tx_term_write(pool, term_at(poly, 0));
    for (uint32_t i = 1; i < poly->count + (poly->constant != 0); i++)
        sum = tx_intern_pair(pool, TX_OP_ADD, sum, tx_term_write(pool, term_at(poly, i)));
    return sum;
}

bool tx_expr_terms(tx_pool *pool, const tx_expr *e, tx_terms *out)
{
    tx_poly poly;
    tx_poly_read(pool, &poly, e);
    out->constant = tx_int(pool, poly.constant);
    out->count = 0;
    for (uint32_t i = 0; i < poly.count; i++) {
        tx_factors factors = tx_monomial_factors(poly.at[i].monomial), fixed = { 0 }, varying = { 0 };
        for (uint32_t f = 0; f < factors.count; f++)
            insert_factor(factors.at[f]->slots ? &varying : &fixed, factors.at[f]);
        const tx_expr *atom = write_factors(pool, &varying);
        const tx_expr *coefficient =
            tx_term_write(pool, (tx_term){ poly.at[i].coefficient, write_factors(pool, &fixed) });
        uint32_t at = 0;
        while (at < out->count && out->at[at].atom != atom)
            at++;
        if (!atom) {
            out->constant = tx_add(pool, out->constant, coefficient);
        } else if (at < out->count) {
            out->at[at].coefficient = tx_add(pool, out->at[at].coefficient, coefficient);
        } else if (at < TX_MAX_TERMS) {
            out->at[at].atom = atom;
            out->at[out->count++].coefficient = coefficient;
        } else {
            return false;
        }
    }
    return true;
}
