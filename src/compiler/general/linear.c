/* Finds the linear form of an access. */
#include "compiler/general/linear.h"

static bool find_linear(tx_pool *pool, const tx_expr *e, tx_linear *out)
{
    tx_terms terms;
    if (e->type != TX_INT64 || !tx_expr_terms(pool, e, &terms) || !tx_is_size(terms.constant))
        return false;
    *out = (tx_linear){ .start = terms.constant };
    for (uint32_t i = 0; i < terms.count; i++) {
        const tx_expr *atom = terms.at[i].atom;
        if (atom->op != TX_OP_VAR || !tx_is_size(terms.at[i].coefficient) || out->factors[atom->value.i])
            return false;
        out->factors[atom->value.i] = terms.at[i].coefficient;
    }
    return true;
}

/* The numbers that a condition wants not to be negative. */
typedef struct {
    const tx_expr *at[2 * TX_MOST_BOUNDS];
    uint32_t count;
} margins;

static bool list_margins(tx_pool *pool, const tx_expr *condition, margins *out)
{
    if (tx_is_int(condition, true))
        return true;
    if (condition->op == TX_OP_AND)
        return list_margins(pool, condition->args[0], out) && list_margins(pool, condition->args[1], out);
    bool is_negated = condition->op == TX_OP_NOT;
    const tx_expr *test = is_negated ? condition->args[0] : condition;
    if ((test->op != TX_OP_LESS && test->op != TX_OP_LESS_EQUAL) || test->args[0]->type != TX_INT64 ||
        out->count == TX_COUNT(out->at))
        return false;
    const tx_expr *margin = tx_sub(pool, test->args[!is_negated], test->args[is_negated]);
    margin = tx_sub(pool, margin, tx_int(pool, (test->op == TX_OP_LESS) != is_negated));
    out->at[out->count++] = margin;
    return margin->lo > INT32_MIN / 2 && margin->hi < INT32_MAX / 2;
}

/* Two margins whose sum is a size make one bound. */
static bool find_bounds(tx_pool *pool, const tx_expr *condition, tx_linear_access *out)
{
    margins m = { 0 };
    if (!list_margins(pool, condition, &m))
        return false;
    for (uint32_t i = 0; i < m.count; i++) {
        const tx_expr *limit = tx_int(pool, INT32_MAX);
        for (uint32_t k = i + 1; k < m.count; k++) {
            const tx_expr *width = tx_add(pool, tx_add(pool, m.at[i], m.at[k]), tx_int(pool, 1));
            if (tx_is_size(width)) {
                limit = tx_binary(pool, TX_OP_MAX, width, tx_int(pool, 0));
                m.at[k] = m.at[--m.count];
                break;
            }
        }
        if (out->bound_count == TX_MOST_BOUNDS || !find_linear(pool, m.at[i], &out->bounds[out->bound_count]))
            return false;
        out->limits[out->bound_count++] = limit;
        out->bounded_axes |= (uint32_t)m.at[i]->slots;
    }
    return true;
}

static bool find_address(tx_pool *pool, const tx_value *tensor, const tx_dims *index, tx_linear_access *out)
{
    *out = (tx_linear_access){ .tensor = tensor };
    return tensor->stored == TX_FLOAT32 &&
           find_linear(pool, tx_address_of(pool, tensor, index), &out->address);
}

bool tx_find_linear_load(tx_graph *graph, const tx_expr *e, tx_linear_access *out)
{
    bool is_filled = e->op == TX_OP_SELECT && e->args[1]->op == TX_OP_LOAD &&
                     e->args[1]->args[0] == e->args[0] && e->args[2]->op == TX_OP_CONST;
    const tx_expr *load = is_filled ? e->args[1] : e;
    if (load->op != TX_OP_LOAD)
        return false;
    const tx_dims index = tx_access_index(load);
    if (!find_address(graph->pool, tx_graph_source(graph, load), &index, out))
        return false;
    out->fill = is_filled ? (float)e->args[2]->value.f : 0;
    return find_bounds(graph->pool, load->args[0], out);
}

bool tx_find_linear_store(tx_graph *graph, const tx_store *store, tx_linear_access *out)
{
    return find_address(graph->pool, store->value, &store->index, out);
}
