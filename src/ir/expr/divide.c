/* Floor division and remainder of int64, by constants and by sizes. These rules turn chains of reshapes and
 * transposes back into plain strides, and keep a vector's lane out of divisions. */
#include "ir/expr/internal.h"

#include <stdlib.h>

enum { MAX_SHIFT = 1 << 24, MAX_DIVISION_STEPS = 48 };

/* a = d * quotient + rest, where the rest may be anything. */
typedef struct {
    const tx_expr *quotient, *rest;
} split;

/* The rest's constant is the least that is natural and keeps the rest so, as far as that is cheap. */
static split split_by_constant(tx_pool *pool, const tx_expr *a, int64_t d)
{
    tx_poly all, quotient, rest;
    tx_poly_read(pool, &all, a);
    tx_poly_clear(&quotient);
    tx_poly_clear(&rest);
    for (uint32_t i = 0; i < all.count; i++) {
        tx_term term = all.at[i];
        if (term.coefficient % d == 0)
            tx_poly_add_term(pool, &quotient, (tx_term){ term.coefficient / d, term.monomial });
        else
            tx_poly_add_term(pool, &rest, term);
    }
    int64_t least = tx_poly_write(pool, &rest)->lo;
    quotient.constant = tx_floor_quotient(all.constant + (least < 0 && least > -MAX_SHIFT ? least : 0), d);
    rest.constant = all.constant - quotient.constant * d;
    return (split){ tx_poly_write(pool, &quotient), tx_poly_write(pool, &rest) };
}

static tx_term leading_term(const tx_poly *poly)
{
    tx_term leading = poly->at[0];
    for (uint32_t i = 1; i < poly->count; i++)
        if (tx_monomial_factors(poly->at[i].monomial).count > tx_monomial_factors(leading.monomial).count)
            leading = poly->at[i];
    return leading;
}

/* The next term of a long division; NULL if there is none. */
static const tx_expr *quotient_term(tx_pool *pool, const tx_expr *rest, tx_term leading)
{
    tx_poly poly;
    tx_poly_read(pool, &poly, rest);
    for (uint32_t i = 0; i < poly.count; i++) {
        const tx_expr *monomial = NULL;
        if (poly.at[i].coefficient % leading.coefficient == 0 &&
            tx_monomial_divide(pool, poly.at[i].monomial, leading.monomial, &monomial))
            return tx_term_write(pool, (tx_term){ poly.at[i].coefficient / leading.coefficient, monomial });
    }
    return NULL;
}

static split split_multiples(tx_pool *pool, const tx_expr *a, const tx_expr *d)
{
    split parts = { tx_int(pool, 0), a };
    if (tx_is_const(d))
        return d->lo > 0 ? split_by_constant(pool, a, d->lo) : parts;
    tx_poly divisor;
    tx_poly_read(pool, &divisor, d);
    for (int step = 0; divisor.count && step < MAX_DIVISION_STEPS && tx_is_tame(parts.rest); step++) {
        const tx_expr *term = quotient_term(pool, parts.rest, leading_term(&divisor));
        if (!term || !tx_product_is_tame(term, d))
            break;
        parts.quotient = tx_add(pool, parts.quotient, term);
        parts.rest = tx_sub(pool, parts.rest, tx_mul(pool, term, d));
    }
    return parts;
}

/* Brings the rest into [0, d), if it provably lies within one block of d. */
static bool settle(tx_pool *pool, split *parts, const tx_expr *d)
{
    const tx_expr *rest = parts->rest, *zero = tx_int(pool, 0);
    int64_t block = 0;
    if (tx_is_const(d)) {
        if (d->lo < 1)
            return false;
        block = tx_floor_quotient(rest->lo, d->lo);
        if (block != tx_floor_quotient(rest->hi, d->lo))
            return false;
    } else if (tx_at_most(pool, zero, 0, rest)) {
        return tx_at_most(pool, rest, 1, d);
    } else if (tx_at_most(pool, rest, 1, zero) && tx_at_most(pool, zero, 0, tx_add(pool, rest, d))) {
        block = -1;
    } else {
        return false;
    }
    parts->quotient = tx_add(pool, parts->quotient, tx_int(pool, block));
    parts->rest = tx_mad(pool, d, -block, rest);
    return true;
}

/* a / d where d divides it as a polynomial; else NULL. */
static const tx_expr *exact_quotient(tx_pool *pool, const tx_expr *a, const tx_expr *d)
{
    split parts = split_multiples(pool, a, d);
    return tx_is_int(parts.rest, 0) ? parts.quotient : NULL;
}

/* ---- A numerator of two digits ---- */

static bool split_at(tx_pool *pool, const tx_expr *a, const tx_expr *base, tx_digits *out)
{
    split parts = split_multiples(pool, a, base);
    if (!settle(pool, &parts, base))
        return false;
    *out = (tx_digits){ base, parts.quotient, parts.rest };
    return true;
}

/* Whether the terms that `base` does not divide vary by less than it. */
static bool low_terms_fit(const tx_poly *poly, int64_t base)
{
    double span = 0;
    for (uint32_t i = 0; i < poly->count; i++) {
        const tx_term *term = &poly->at[i];
        if (term->coefficient % base)
            span +=
                (double)llabs(term->coefficient) * ((double)term->monomial->hi - (double)term->monomial->lo);
    }
    return span < (double)base;
}

bool tx_split_digits(tx_pool *pool, const tx_expr *a, int64_t within, tx_digits *out)
{
    tx_poly poly;
    tx_poly_read(pool, &poly, a);
    for (int64_t base = within;
         base != 1;) { /* each round takes in the largest coefficient not yet divided */
        if (base && low_terms_fit(&poly, base) && split_at(pool, a, tx_int(pool, base), out))
            return true;
        int64_t largest = 0;
        for (uint32_t i = 0; i < poly.count; i++)
            if (base == 0 || poly.at[i].coefficient % base)
                largest = tx_max(largest, llabs(poly.at[i].coefficient));
        base = largest ? tx_gcd(base, largest) : 1;
    }
    return false;
}

static int64_t content(const tx_poly *poly)
{
    int64_t common = tx_gcd(poly->constant, 0);
    for (uint32_t i = 0; i < poly->count; i++)
        common = tx_gcd(common, poly->at[i].coefficient);
    return tx_max(common, 1);
}

/* A guess at the largest size that divides both. */
static const tx_expr *common_size(tx_pool *pool, const tx_expr *stride, const tx_poly *d)
{
    tx_poly poly;
    tx_poly_read(pool, &poly, stride);
    int64_t own = content(&poly), shared = tx_gcd(own, content(d));
    if (poly.count == 1 && poly.constant == 0) {
        const tx_expr *monomial = d->constant ? NULL : poly.at[0].monomial;
        for (uint32_t i = 0; i < d->count; i++)
            monomial = tx_monomial_common(pool, monomial, d->at[i].monomial);
        return tx_term_write(pool, (tx_term){ shared, monomial });
    }
    return split_by_constant(pool, stride, own / shared).quotient;
}

/* Finds a base that divides d; `count` is d / base. */
static bool find_digits(tx_pool *pool, const tx_expr *a, const tx_expr *d, tx_digits *out,
                        const tx_expr **count)
{
    tx_poly divisor;
    tx_poly_read(pool, &divisor, d);
    if (tx_split_digits(pool, a, content(&divisor), out)) {
        *count = exact_quotient(pool, d, out->base);
        return *count != NULL;
    }
    tx_terms terms;
    if (tx_is_const(d) || !tx_expr_terms(pool, a, &terms))
        return false;
    for (uint32_t i = 0; i < terms.count; i++) {
        const tx_expr *base = common_size(pool, terms.at[i].coefficient, &divisor);
        if (tx_is_const(base) || base == d || !tx_is_size(base))
            continue;
        *count = exact_quotient(pool, d, base);
        if (*count && split_at(pool, a, base, out))
            return true;
    }
    return false;
}

/* ---- The rules. Each gives NULL where it does not apply, and needs d > 0. ---- */

/* (g * x + y) / (g * k) -> x / k, and (g * x + y) % (g * k) -> g * (x % k) + y, when 0 <= y < g. */
static const tx_expr *drop_low_digit(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *d)
{
    tx_digits digits;
    const tx_expr *count = NULL;
    if (!find_digits(pool, a, d, &digits, &count))
        return NULL;
    const tx_expr *high = tx_binary(pool, op, digits.high, count);
    return op == TX_OP_MOD ? tx_add(pool, tx_mul(pool, high, digits.base), digits.low) : high;
}

/* (x % (d * c)) / d -> (x / d) % c, and (x % (d * c)) % d -> x % d. */
static const tx_expr *enter_remainder(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *d)
{
    if (a->op != TX_OP_MOD || a->args[1]->lo < 1 || !tx_is_tame(a->args[1]))
        return NULL;
    const tx_expr *count = exact_quotient(pool, a->args[1], d);
    if (!count)
        return NULL;
    const tx_expr *inner = tx_binary(pool, op, a->args[0], d);
    return op == TX_OP_MOD ? inner : tx_mod(pool, inner, count);
}

/* (x / b + y) / d -> (x + b * y) / (b * d), when b > 0. */
static const tx_expr *merge_quotients(tx_pool *pool, const tx_expr *a, const tx_expr *d)
{
    tx_poly poly;
    tx_poly_read(pool, &poly, a);
    for (uint32_t i = poly.count; i-- > 0;) {
        const tx_expr *inner = poly.at[i].monomial;
        if (poly.at[i].coefficient != 1 || inner->op != TX_OP_FLOOR_DIV || (a->slots && !inner->slots))
            continue;
        const tx_expr *x = inner->args[0], *b = inner->args[1], *y = tx_sub(pool, a, inner);
        if (b->lo > 0 && tx_is_tame(x) && tx_product_is_tame(b, y) && tx_product_is_tame(b, d))
            return tx_floor_div(pool, tx_add(pool, x, tx_mul(pool, b, y)), tx_mul(pool, b, d));
    }
    return NULL;
}

/* For a numerator that holds no multiple of d. */
static const tx_expr *divide_rest(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *d)
{
    const tx_expr *result = NULL;
    if (tx_is_tame(a))
        result = drop_low_digit(pool, op, a, d);
    if (!result)
        result = enter_remainder(pool, op, a, d);
    if (!result && op == TX_OP_FLOOR_DIV && tx_is_tame(a))
        result = merge_quotients(pool, a, d);
    return result ? result : tx_intern_pair(pool, op, a, d);
}

/* An index is divided only by the sizes of a tensor that has elements. Where the range of the size does not
 * say so, a guard does. */
static bool is_positive(tx_pool *pool, const tx_expr *a, const tx_expr *d)
{
    if (d->lo < 1 && a->slots && tx_is_size(d) && tx_hint(pool, d) > 0 &&
        tx_holds(pool, tx_less(pool, tx_int(pool, 0), d)))
        tx_entry_of(d)->expr.lo = 1;
    return d->lo > 0;
}

const tx_expr *tx_divide(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *d)
{
    if (!tx_is_tame(a) || !tx_is_tame(d) || !tx_rules_may_run(pool) || !is_positive(pool, a, d))
        return tx_intern_pair(pool, op, a, d);
    split parts = split_multiples(pool, a, d);
    if (settle(pool, &parts, d))
        return op == TX_OP_MOD ? parts.rest : parts.quotient;
    const tx_expr *result = divide_rest(pool, op, parts.rest, d);
    return op == TX_OP_MOD ? result : tx_add(pool, parts.quotient, result);
}
