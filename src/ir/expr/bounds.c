/* Proving inequalities that ranges cannot, because they hold for every value of a symbol: i * n + j < m * n.
 *
 * Variables are first replaced by their extremes, which leaves an inequality between sizes. */
#include "ir/expr/internal.h"

enum { PROOF_DEPTH = 3 };

/* ---- Inequalities between sizes ---- */

static bool is_natural(tx_pool *pool, const tx_expr *size, int depth);

/* Whether rest + scale * part >= 0. */
static bool is_natural_with(tx_pool *pool, const tx_expr *rest, int64_t scale, const tx_expr *part, int depth)
{
    return tx_product_is_tame(part, tx_int(pool, scale)) &&
           is_natural(pool, tx_mad(pool, part, scale, rest), depth);
}

/* x - d + 1 <= d * (x / d) <= x; and an integer n is not negative if d * n + d - 1 is not. */
static bool is_natural_with_quotient(tx_pool *pool, const tx_expr *rest, tx_term term, int depth)
{
    const tx_expr *x = term.monomial->args[0], *d = term.monomial->args[1];
    if (!tx_is_const(d) || d->lo < 1 || !tx_is_tame(x) || !tx_product_is_tame(rest, d))
        return false;
    const tx_expr *slack = tx_int(pool, d->lo - 1), *part = term.coefficient > 0 ? tx_sub(pool, x, slack) : x;
    return is_natural_with(pool, tx_mad(pool, rest, d->lo, slack), term.coefficient, part, depth);
}

/* m * n >= m.lo * n, which helps where n is subtracted. */
static bool is_natural_with_product(tx_pool *pool, const tx_poly *sum, const tx_expr *rest, tx_term term,
                                    int depth)
{
    tx_factors factors = tx_monomial_factors(term.monomial);
    for (uint32_t i = 0; i < factors.count; i++) {
        const tx_expr *others = NULL, *least = tx_int(pool, factors.at[i]->lo);
        if (tx_monomial_divide(pool, term.monomial, factors.at[i], &others) && others && others->lo >= 0 &&
            tx_poly_coefficient(sum, others) < 0 && tx_product_is_tame(others, least) &&
            is_natural_with(pool, rest, term.coefficient, tx_mul(pool, others, least), depth))
            return true;
    }
    return false;
}

/* Whether a size is never negative. Tries each term in turn, replaced by something simpler and no larger. */
static bool is_natural(tx_pool *pool, const tx_expr *size, int depth)
{
    if (size->lo >= 0)
        return true;
    if (depth == 0 || tx_hint(pool, size) < 0 || !tx_is_tame(size))
        return false;
    tx_poly sum;
    tx_poly_read(pool, &sum, size);
    for (uint32_t i = 0; i < sum.count; i++) {
        tx_term term = sum.at[i];
        const tx_expr *atom = term.monomial, *rest = tx_mad(pool, atom, -term.coefficient, size);
        if (atom->op == (term.coefficient > 0 ? TX_OP_MAX : TX_OP_MIN) &&
            (is_natural_with(pool, rest, term.coefficient, atom->args[0], depth - 1) ||
             is_natural_with(pool, rest, term.coefficient, atom->args[1], depth - 1)))
            return true;
        if (atom->op == TX_OP_FLOOR_DIV && is_natural_with_quotient(pool, rest, term, depth - 1))
            return true;
        if (atom->op == TX_OP_MUL && term.coefficient > 0 &&
            is_natural_with_product(pool, &sum, rest, term, depth - 1))
            return true;
    }
    return false;
}

/* ---- The extremes of an expression, as sizes. Helpers give NULL where they know no more than the range.
 * ---- */

static const tx_expr *bound(tx_pool *pool, const tx_expr *e, bool upper);

static const tx_expr *tame_product(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_product_is_tame(a, b) ? tx_mul(pool, a, b) : NULL;
}

static const tx_expr *bound_term(tx_pool *pool, const tx_expr *coefficient, const tx_expr *atom, bool upper)
{
    if (!tx_is_size(coefficient))
        return NULL;
    if (!is_natural(pool, coefficient, PROOF_DEPTH)) {
        if (!is_natural(pool, tx_unary(pool, TX_OP_NEG, coefficient), PROOF_DEPTH))
            return NULL;
        upper = !upper;
    }
    if (atom->op == TX_OP_MUL || atom->op == TX_OP_ADD)
        return tame_product(pool, coefficient, tx_int(pool, upper ? atom->hi : atom->lo));
    return tame_product(pool, coefficient, bound(pool, atom, upper));
}

static const tx_expr *bound_sum(tx_pool *pool, const tx_expr *e, bool upper)
{
    tx_terms terms;
    if (!e->slots || !tx_expr_terms(pool, e, &terms))
        return NULL;
    const tx_expr *sum = bound(pool, terms.constant, upper);
    for (uint32_t i = 0; i < terms.count; i++) {
        const tx_expr *part = bound_term(pool, terms.at[i].coefficient, terms.at[i].atom, upper);
        if (!part || !tx_is_tame(sum))
            return NULL;
        sum = tx_add(pool, sum, part);
    }
    return sum;
}

static const tx_expr *bound_choice(tx_pool *pool, const tx_expr *e, bool upper)
{
    const tx_expr *a = bound(pool, e->args[e->count - 2], upper),
                  *b = bound(pool, e->args[e->count - 1], upper);
    return tx_binary(pool, e->op != TX_OP_SELECT ? e->op : upper ? TX_OP_MAX : TX_OP_MIN, a, b);
}

static const tx_expr *find_bound(tx_pool *pool, const tx_expr *e, bool upper)
{
    bool by_size = e->count == 2 && tx_is_size(e->args[1]) && e->args[1]->lo > 0;
    switch (e->op) {
    case TX_OP_VAR:
        return upper && tx_is_size(e->extent) ? tx_sub(pool, e->extent, tx_int(pool, 1)) : NULL;
    case TX_OP_ADD:
    case TX_OP_MUL:
        return bound_sum(pool, e, upper);
    case TX_OP_FLOOR_DIV:
        return by_size ? tx_floor_div(pool, bound(pool, e->args[0], upper), e->args[1]) : NULL;
    case TX_OP_MOD:
        return by_size && upper ? tx_sub(pool, e->args[1], tx_int(pool, 1)) : NULL;
    case TX_OP_MIN:
    case TX_OP_MAX:
    case TX_OP_SELECT:
        return bound_choice(pool, e, upper);
    default:
        return NULL;
    }
}

static const tx_expr *bound(tx_pool *pool, const tx_expr *e, bool upper)
{
    tx_entry *entry = tx_entry_of(e);
    if (tx_is_size(e))
        return e;
    if (!entry->bounds[upper] && entry->symbolic && tx_is_tame(e))
        entry->bounds[upper] = find_bound(pool, e, upper);
    if (!entry->bounds[upper])
        entry->bounds[upper] = tx_int(pool, upper ? e->hi : e->lo);
    return entry->bounds[upper];
}

bool tx_at_most(tx_pool *pool, const tx_expr *a, int64_t gap, const tx_expr *b)
{
    if (a == b)
        return gap == 0;
    if (!tx_is_ordered(a) || !tx_is_ordered(b))
        return false;
    if (gap ? a->hi < b->lo : a->hi <= b->lo)
        return true;
    if (a->type != TX_INT64 || !tx_is_tame(a) || !tx_is_tame(b) || a->lo + gap > b->hi)
        return false;
    const tx_expr *margin = tx_sub(pool, tx_sub(pool, b, a), tx_int(pool, gap));
    if (margin->lo >= 0 || !tx_entry_of(margin)->symbolic)
        return margin->lo >= 0;
    return is_natural(pool, bound(pool, margin, false), PROOF_DEPTH);
}
