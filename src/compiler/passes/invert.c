/* Inverts index maps. Such a map cuts each variable into digits and puts the digits together in another
 * order, so the position that it reads is a sum of digits whose weights form a mixed radix. */
#include "compiler/passes/invert.h"

/* (variable / unit) % radix, which has `weight` in the position. */
typedef struct {
    uint32_t slot;
    const tx_expr *unit, *radix, *weight;
} digit;

static bool invert_permutation(tx_pool *pool, const tx_dims *domain, const tx_dims *index,
                               const tx_dims *shape, const tx_dims *target, tx_dims *out)
{
    uint64_t seen = 0;
    for (uint32_t i = 0; i < index->rank; i++) {
        const tx_expr *e = index->at[i];
        if (tx_is_int(shape->at[i], 1))
            continue;
        if (e->op != TX_OP_VAR || e->extent != shape->at[i] || seen & e->slots)
            return false;
        seen |= e->slots;
        out->at[e->value.i] = target->at[i];
    }
    for (uint32_t slot = 0; slot < domain->rank; slot++) {
        if (seen >> slot & 1)
            continue;
        if (!tx_is_int(domain->at[slot], 1))
            return false;
        out->at[slot] = tx_int(pool, 0);
    }
    return true;
}

static bool parse_digit(tx_pool *pool, const tx_expr *atom, digit *out)
{
    out->unit = tx_int(pool, 1);
    out->radix = NULL;
    if (atom->op == TX_OP_MOD && tx_is_size(atom->args[1])) {
        out->radix = atom->args[1];
        atom = atom->args[0];
    }
    if (atom->op == TX_OP_FLOOR_DIV && tx_is_size(atom->args[1])) {
        out->unit = atom->args[1];
        atom = atom->args[0];
    }
    if (atom->op != TX_OP_VAR)
        return false;
    out->slot = (uint32_t)atom->value.i;
    if (!out->radix)
        out->radix = tx_floor_div(pool, atom->extent, out->unit);
    return true;
}

/* Whether the digits of `slot` by their units, or all digits by their weights if `slot` is TX_MAX_SLOTS,
 * count exactly from 0 to `total`. */
static bool counts_to(tx_pool *pool, const digit *digits, uint32_t count, uint32_t slot, const tx_expr *total)
{
    const tx_expr *reached = tx_int(pool, 1);
    uint64_t left = 0;
    for (uint32_t i = 0; i < count; i++)
        left |= (uint64_t)(slot == TX_MAX_SLOTS || digits[i].slot == slot) << i;
    while (left) {
        uint32_t i = 0;
        while (i < count &&
               !(left >> i & 1 && (slot == TX_MAX_SLOTS ? digits[i].weight : digits[i].unit) == reached))
            i++;
        if (i == count)
            return false;
        left &= ~((uint64_t)1 << i);
        reached = tx_mul(pool, reached, digits[i].radix);
    }
    return reached == total;
}

bool tx_invert_index(tx_pool *pool, const tx_dims *domain, const tx_dims *index, const tx_dims *shape,
                     const tx_dims *target, tx_dims *out)
{
    out->rank = domain->rank;
    if (invert_permutation(pool, domain, index, shape, target, out))
        return true;
    tx_terms terms;
    digit digits[TX_MAX_TERMS];
    if (!tx_expr_terms(pool, tx_flatten(pool, index, shape), &terms) || !tx_is_int(terms.constant, 0))
        return false;
    for (uint32_t i = 0; i < terms.count; i++) {
        digits[i].weight = terms.at[i].coefficient;
        if (!parse_digit(pool, terms.at[i].atom, &digits[i]))
            return false;
    }
    if (!counts_to(pool, digits, terms.count, TX_MAX_SLOTS, tx_dims_product(pool, shape)))
        return false;
    for (uint32_t slot = 0; slot < domain->rank; slot++) {
        if (!counts_to(pool, digits, terms.count, slot, domain->at[slot]))
            return false;
        out->at[slot] = tx_int(pool, 0);
    }
    const tx_expr *position = tx_flatten(pool, target, shape);
    for (uint32_t i = 0; i < terms.count; i++) {
        const tx_expr *value = tx_mod(pool, tx_floor_div(pool, position, digits[i].weight), digits[i].radix);
        out->at[digits[i].slot] = tx_add(pool, out->at[digits[i].slot], tx_mul(pool, value, digits[i].unit));
    }
    return true;
}
