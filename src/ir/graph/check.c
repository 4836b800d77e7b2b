/* Checks of indices. The host settles those that depend only on constants and sizes, with guards where the
 * sizes vary, and so at no cost to a run. The others become nodes. */
#include "ir/graph/internal.h"

/* The extents of the variables in an expression, by slot; 1 for the slots that it does not use. */
static void note_extent(void *context, const tx_expr *e)
{
    tx_dims *domain = context;
    if (e->op != TX_OP_VAR)
        return;
    domain->at[e->value.i] = e->extent;
    domain->rank = (uint32_t)tx_max(domain->rank, e->value.i + 1);
}

static tx_dims domain_of(tx_pool *pool, const tx_expr *index)
{
    tx_dims domain = { 0 };
    for (uint32_t axis = 0; axis < TX_MAX_AXES; axis++)
        domain.at[axis] = tx_int(pool, 1);
    tx_visit(pool, index, note_extent, &domain);
    return domain;
}

/* The values that decide a check, each of constants and symbols alone. */
typedef struct {
    const tx_expr *at[TX_SMALL_ELEMENTS];
    int64_t count;
} witnesses;

/* A sum of multiples of variables, as a Range is, has its extremes at two corners. */
static bool find_corners(tx_pool *pool, const tx_expr *index, witnesses *out)
{
    tx_terms terms;
    if (index->has & TX_HAS_LOAD || !tx_expr_terms(pool, index, &terms))
        return false;
    *out = (witnesses){ { terms.constant, terms.constant }, 2 };
    for (uint32_t i = 0; i < terms.count; i++) {
        const tx_expr *step = terms.at[i].coefficient, *atom = terms.at[i].atom;
        if (atom->op != TX_OP_VAR || (step->lo < 0 && step->hi > 0))
            return false;
        const tx_expr **corner = &out->at[step->hi > 0];
        *corner = tx_add(pool, *corner, tx_mul(pool, step, tx_sub(pool, atom->extent, tx_int(pool, 1))));
    }
    return true;
}

static bool find_elements(tx_graph *graph, const tx_dims *domain, const tx_expr *index, witnesses *out)
{
    out->count = tx_dims_count(domain);
    if (out->count < 0 || out->count > TX_SMALL_ELEMENTS)
        return false;
    const tx_value *listed = tx_graph_map(graph, TX_INT64, domain, index);
    for (int64_t i = 0; i < out->count; i++)
        if (!(out->at[i] = tx_graph_element(graph, listed, i)))
            return false;
    return true;
}

static bool find_extremes(tx_graph *graph, const tx_dims *domain, const tx_expr *index, witnesses *out)
{
    const tx_dims scalar = { 0 };
    out->count = 2;
    for (int i = 0; i < 2; i++) {
        tx_reduce_kind kind = i ? TX_REDUCE_MAX : TX_REDUCE_MIN;
        const tx_value *extreme = tx_graph_reduce(graph, TX_INT64, &scalar, domain, kind, index);
        out->at[i] = tx_graph_load(graph, extreme, &scalar);
    }
    return tx_is_size(out->at[0]) && tx_is_size(out->at[1]);
}

static bool find_witnesses(tx_graph *graph, const tx_dims *domain, const tx_expr *index, witnesses *out)
{
    return tx_graph_provenance(graph, index) <= TX_FROM_SIZES &&
           (find_corners(graph->pool, index, out) || find_elements(graph, domain, index, out) ||
            (tx_graph_is_constant(graph, index) && find_extremes(graph, domain, index, out)));
}

const tx_expr *tx_check_fails(tx_pool *pool, const tx_check *check, const tx_expr *index)
{
    return tx_binary(pool, TX_OP_OR, tx_less(pool, index, check->lowest),
                     tx_less(pool, check->highest, index));
}

const tx_expr *tx_graph_check(tx_graph *graph, const tx_expr *index, const tx_check *check)
{
    tx_pool *pool = graph->pool;
    const tx_dims domain = domain_of(pool, index);
    if (tx_is_int(tx_check_fails(pool, check, index), false) || tx_dims_empty(&domain))
        return NULL;
    witnesses found;
    if (!find_witnesses(graph, &domain, index, &found)) {
        tx_graph_add_check(graph, &domain, index, check);
        return NULL;
    }
    const tx_expr *has_points = tx_less(pool, tx_int(pool, 0), tx_dims_product(pool, &domain));
    for (int64_t i = 0; i < found.count; i++)
        if (tx_holds(pool, tx_and(pool, has_points, tx_check_fails(pool, check, found.at[i]))))
            return found.at[i];
    return NULL;
}

const tx_expr *tx_fault_word(tx_pool *pool, tx_fault_kind kind, const tx_expr *detail)
{
    if (!detail)
        return tx_int(pool, kind);
    detail = tx_binary(pool, TX_OP_MAX, detail, tx_int(pool, -TX_FAULT_LARGEST_DETAIL));
    detail = tx_binary(pool, TX_OP_MIN, detail, tx_int(pool, TX_FAULT_LARGEST_DETAIL));
    return tx_mad(pool, detail, TX_FAULT_KINDS, tx_int(pool, kind));
}
