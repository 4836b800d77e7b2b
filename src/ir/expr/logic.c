/* Comparisons, the connectives of bools, and selection. */
#include "ir/expr/internal.h"

/* How deep a chain of ANDs or ORs is searched. */
enum { CHAIN_DEPTH = 12 };

/* ---- Comparisons ---- */

/* difference < 0, with variables and data on one side and sizes on the other, so that the two ends of a range
 * test share their index. */
static const tx_expr *write_negative(tx_pool *pool, const tx_expr *difference)
{
    tx_poly all, varying;
    tx_poly_read(pool, &all, difference);
    tx_poly_clear(&varying);
    for (uint32_t i = 0; i < all.count; i++)
        if (tx_is_size(difference) || !tx_is_size(all.at[i].monomial))
            tx_poly_add_term(pool, &varying, all.at[i]);
    if (varying.count == 0)
        return tx_bool(pool, all.constant < 0);
    const tx_expr *side = tx_poly_write(pool, &varying), *fixed = tx_sub(pool, difference, side);
    if (varying.at[0].coefficient > 0)
        return tx_intern_pair(pool, TX_OP_LESS, side, tx_unary(pool, TX_OP_NEG, fixed));
    return tx_intern_pair(pool, TX_OP_LESS, fixed, tx_unary(pool, TX_OP_NEG, side));
}

/* a + gap <= b. As g * x + y < 0 -> x < 0 when 0 <= y < g, an aligned bound loses the lane of a vector. */
static const tx_expr *order_indices(tx_pool *pool, const tx_expr *a, int64_t gap, const tx_expr *b)
{
    const tx_expr *difference = tx_add(pool, tx_sub(pool, a, b), tx_int(pool, gap - 1));
    tx_digits digits;
    if (tx_is_tame(difference) && tx_rules_may_run(pool) && tx_split_digits(pool, difference, 0, &digits))
        return tx_less(pool, digits.high, tx_int(pool, 0));
    return write_negative(pool, difference);
}

static const tx_expr *equality(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    if (a == b)
        return tx_bool(pool, true);
    if (tx_at_most(pool, a, 1, b) || tx_at_most(pool, b, 1, a))
        return tx_bool(pool, false);
    if (a->type == TX_BOOL && tx_is_const(b))
        return b->value.i ? a : tx_negate(pool, a);
    bool swap = !tx_is_const(b) && tx_precedes(b, a);
    return tx_intern_pair(pool, TX_OP_EQUAL, swap ? b : a, swap ? a : b);
}

const tx_expr *tx_compare(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    if (tx_dtype_is_float(a->type))
        return tx_intern_pair(pool, op, a, b);
    if (op == TX_OP_EQUAL)
        return equality(pool, a, b);
    int64_t gap = op == TX_OP_LESS;
    if (tx_at_most(pool, a, gap, b))
        return tx_bool(pool, true);
    if (tx_at_most(pool, b, 1 - gap, a))
        return tx_bool(pool, false);
    if (a->type == TX_INT64 && tx_is_tame(a) && tx_is_tame(b))
        return order_indices(pool, a, gap, b);
    return tx_intern_pair(pool, op, a, b);
}

/* ---- Connectives ---- */

const tx_expr *tx_negate(tx_pool *pool, const tx_expr *a)
{
    if (a->op == TX_OP_NOT)
        return a->args[0];
    if ((a->op == TX_OP_LESS || a->op == TX_OP_LESS_EQUAL) && !tx_dtype_is_float(a->args[0]->type))
        return tx_binary(pool, a->op == TX_OP_LESS ? TX_OP_LESS_EQUAL : TX_OP_LESS, a->args[1], a->args[0]);
    return tx_intern(pool, TX_OP_NOT, TX_BOOL, 1, &a);
}

/* Whether `a` implies `b`, as x < 3 implies x < 5. */
static bool is_stricter(const tx_expr *a, const tx_expr *b)
{
    if (a == b)
        return true;
    if (a->op != TX_OP_LESS || b->op != TX_OP_LESS || a->args[0]->type != TX_INT64)
        return false;
    return (a->args[0] == b->args[0] && a->args[1]->hi <= b->args[1]->lo) ||
           (a->args[1] == b->args[1] && a->args[0]->lo >= b->args[0]->hi);
}

/* Whether `chain op link` is just `chain`. Chains lean left. */
static bool absorbs(tx_op op, const tx_expr *chain, const tx_expr *link)
{
    for (int depth = 0; depth < CHAIN_DEPTH && chain != link; depth++, chain = chain->args[0]) {
        const tx_expr *member = chain->op == op ? chain->args[1] : chain;
        if (op == TX_OP_AND ? is_stricter(member, link) : is_stricter(link, member))
            return true;
        if (chain->op != op)
            return false;
    }
    return chain == link;
}

static bool absorbs_all(tx_op op, const tx_expr *chain, const tx_expr *links)
{
    for (; links->op == op && links != chain; links = links->args[0])
        if (!absorbs(op, chain, links->args[1]))
            return false;
    return absorbs(op, chain, links);
}

static bool are_opposite(const tx_expr *a, const tx_expr *b)
{
    return (a->op == TX_OP_NOT && a->args[0] == b) || (b->op == TX_OP_NOT && b->args[0] == a);
}

static const tx_expr *append_links(tx_pool *pool, tx_op op, const tx_expr *chain, const tx_expr *links,
                                   int depth)
{
    if (links->op == op && depth < CHAIN_DEPTH) {
        chain = append_links(pool, op, chain, links->args[0], depth + 1);
        links = links->args[1];
    }
    return absorbs(op, chain, links) ? chain : tx_intern_pair(pool, op, chain, links);
}

const tx_expr *tx_connect(tx_pool *pool, tx_op op, const tx_expr *a, const tx_expr *b)
{
    if (are_opposite(a, b))
        return tx_bool(pool, op == TX_OP_OR);
    if (absorbs_all(op, a, b))
        return a;
    return absorbs_all(op, b, a) ? b : append_links(pool, op, a, b, 0);
}

/* ---- Selection ---- */

/* Whether `e` is an access that gives 0 wherever `condition` fails. */
static bool is_guarded_by(const tx_expr *e, const tx_expr *condition)
{
    const tx_expr *access = e->op == TX_OP_LANE ? e->args[0] : e;
    return (access->op == TX_OP_LOAD || access->op == TX_OP_READ) &&
           absorbs_all(TX_OP_AND, access->args[0], condition);
}

const tx_expr *tx_select(tx_pool *pool, const tx_expr *condition, const tx_expr *a, const tx_expr *b)
{
    if (condition->type != TX_BOOL || a->type != b->type)
        return tx_pool_fail(pool, a->type, TX_MALFORMED, "cannot select between %s and %s by %s",
                            tx_dtype_name(a->type), tx_dtype_name(b->type), tx_dtype_name(condition->type));
    if (tx_is_const(condition))
        return condition->value.i ? a : b;
    if (condition->op == TX_OP_NOT)
        return tx_select(pool, condition->args[0], b, a);
    if (a->op == TX_OP_SELECT && absorbs_all(TX_OP_AND, condition, a->args[0]))
        a = a->args[1];
    if (b->op == TX_OP_SELECT && b->args[0] == condition)
        b = b->args[2];
    if (a == b || (b == tx_pool_zero(pool, b->type) && is_guarded_by(a, condition)))
        return a;
    if (a->type == TX_BOOL && tx_is_const(b))
        return b->value.i ? tx_binary(pool, TX_OP_OR, tx_negate(pool, condition), a)
                          : tx_and(pool, condition, a);
    if (a->type == TX_BOOL && tx_is_const(a))
        return a->value.i ? tx_binary(pool, TX_OP_OR, condition, b)
                          : tx_and(pool, tx_negate(pool, condition), b);
    const tx_expr *args[] = { condition, a, b };
    return tx_intern(pool, TX_OP_SELECT, a->type, 3, args);
}
