/* Walking and rebuilding expressions. Each walk has its own table of the nodes seen, so that it costs time in
 * proportion to the expression, and may start another. */
#include "ir/expr/internal.h"

#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

typedef struct {
    const tx_expr *from, *to;
} pair;

typedef struct {
    tx_pool *pool;
    tx_rewrite_fn *rule;
    void *context;
    uint64_t slots;        /* if not 0, only nodes with one of these variables can change */
    const tx_expr *target; /* if not NULL, becomes `replacement`, and no older node can change */
    const tx_expr *replacement;
    pair *seen;
    size_t count, capacity;
    pair first[FIRST_CAPACITY];
} walk;

static pair *find(pair *table, size_t capacity, const tx_expr *e)
{
    size_t at = e->hash & (capacity - 1);
    while (table[at].from && table[at].from != e)
        at = (at + 1) & (capacity - 1);
    return &table[at];
}

static bool grow(walk *w)
{
    size_t capacity = 4 * w->capacity;
    pair *table = calloc(capacity, sizeof *table);
    if (!table)
        return false;
    for (size_t i = 0; i < w->capacity; i++)
        if (w->seen[i].from)
            *find(table, capacity, w->seen[i].from) = w->seen[i];
    if (w->seen != w->first)
        free(w->seen);
    w->seen = table;
    w->capacity = capacity;
    return true;
}

static void remember(walk *w, const tx_expr *from, const tx_expr *to)
{
    if (2 * w->count >= w->capacity && !grow(w)) {
        tx_pool_fail(w->pool, from->type, TX_NO_MEMORY, "out of host memory");
        return;
    }
    *find(w->seen, w->capacity, from) = (pair){ from, to };
    w->count++;
}

static const tx_expr *rebuild(tx_pool *pool, const tx_expr *e, const tx_expr *const *args)
{
    if (e->op == TX_OP_LOAD || e->op == TX_OP_READ) {
        tx_dims index = { 0 };
        for (uint32_t i = 1; i < e->count; i++)
            index.at[index.rank++] = args[i];
        return tx_access(pool, e->op, e->type, e->lanes, (uint32_t)e->value.i, args[0], &index);
    }
    if (e->op == TX_OP_CAST)
        return tx_cast(pool, e->type, args[0]);
    if (e->op == TX_OP_SELECT)
        return tx_select(pool, args[0], args[1], args[2]);
    return e->count == 1 ? tx_unary(pool, e->op, args[0]) : tx_binary(pool, e->op, args[0], args[1]);
}

static const tx_expr *step(walk *w, const tx_expr *e)
{
    if (e == w->target)
        return w->replacement;
    if ((w->slots && !(e->slots & w->slots)) || (w->target && e->id < w->target->id))
        return e;
    const pair *known = find(w->seen, w->capacity, e);
    if (known->from)
        return known->to;
    if (w->pool->status == TX_NO_MEMORY) /* without the table, the walk could take exponential time */
        return tx_pool_zero(w->pool, e->type);

    const tx_expr *args[TX_MAX_ARGS] = { e, e, e };
    bool changed = false;
    for (uint32_t i = 0; i < e->count; i++) {
        args[i] = step(w, e->args[i]);
        changed |= args[i] != e->args[i];
    }
    const tx_expr *result = changed ? rebuild(w->pool, e, args) : e;
    /* A node that folds to something from inside it has met the rule already. */
    bool folded = e->op > TX_OP_READ && result->op <= TX_OP_READ;
    for (uint32_t i = 0; changed && i < e->count; i++)
        folded |= result == args[i];
    if (w->rule && !folded && (!w->slots || e->op == TX_OP_VAR))
        result = w->rule(w->context, result);
    remember(w, e, result);
    return result;
}

static const tx_expr *run(walk *w, const tx_expr *e)
{
    w->seen = w->first;
    w->capacity = FIRST_CAPACITY;
    const tx_expr *result = step(w, e);
    if (w->seen != w->first)
        free(w->seen);
    w->seen = NULL;
    return result;
}

const tx_expr *tx_rewrite(tx_pool *pool, const tx_expr *e, tx_rewrite_fn *rule, void *context)
{
    walk w = { .pool = pool, .rule = rule, .context = context };
    return run(&w, e);
}

static const tx_expr *replace_variable(void *context, const tx_expr *variable)
{
    const tx_expr *const *const *with = context;
    return (*with)[variable->value.i];
}

const tx_expr *tx_substitute(tx_pool *pool, const tx_expr *e, const tx_expr *const *with, uint32_t count)
{
    uint64_t slots = 0;
    for (uint32_t slot = 0; slot < count && slot < TX_MAX_SLOTS; slot++)
        slots |= (uint64_t)(with[slot] != NULL) << slot;
    if (!(e->slots & slots))
        return e;
    walk w = { .pool = pool, .rule = replace_variable, .context = (void *)&with, .slots = slots };
    return run(&w, e);
}

const tx_expr *tx_replace(tx_pool *pool, const tx_expr *e, const tx_expr *old, const tx_expr *with)
{
    walk w = { .pool = pool, .target = old, .replacement = with };
    return run(&w, e);
}

typedef struct {
    tx_visit_fn *visit;
    void *context;
} visitor;

static const tx_expr *visit_node(void *context, const tx_expr *e)
{
    const visitor *v = context;
    v->visit(v->context, e);
    return e;
}

void tx_visit(tx_pool *pool, const tx_expr *e, tx_visit_fn *visit, void *context)
{
    visitor v = { visit, context };
    (void)tx_rewrite(pool, e, visit_node, &v);
}

typedef struct {
    tx_match_fn *matches;
    const void *context;
    bool found;
} search;

static void note_match(void *context, const tx_expr *e)
{
    search *s = context;
    s->found = s->found || s->matches(s->context, e);
}

bool tx_contains(tx_pool *pool, const tx_expr *e, tx_match_fn *matches, const void *context)
{
    search s = { matches, context, false };
    tx_visit(pool, e, note_match, &s);
    return s.found;
}
