/* Matches a node's store against the epilogue of finish.h. */
#include "compiler/general/finish.h"

#include <math.h>
#include <string.h>

/* If `e` is this operation with a constant, gives that and moves on to the other operand. */
static bool peel(const tx_expr **e, tx_op op, float *constant)
{
    for (int side = 0; side < 2 && (*e)->op == op; side++) {
        if ((*e)->args[side]->op == TX_OP_CONST && !isnan((*e)->args[side]->value.f)) {
            *constant = (float)(*e)->args[side]->value.f;
            *e = (*e)->args[!side];
            return true;
        }
    }
    return false;
}

/* Gives t, if `e` is u. */
static const tx_expr *peel_activation(const tx_expr *e, tx_finish *out)
{
    if (e->op == TX_OP_SIGMOID || (e->op == TX_OP_GELU && !out->flags)) {
        out->flags |= e->op == TX_OP_SIGMOID ? TX_FINISH_SIGMOID : TX_FINISH_GELU;
        return e->args[0];
    }
    if (e->op == TX_OP_SELECT && !out->flags && e->args[0]->op == TX_OP_IS_NAN &&
        e->args[0]->args[0] == e->args[2] && e->args[1]->op == TX_OP_CONST && e->args[1]->value.f == 0) {
        out->flags = TX_FINISH_CLEARS_NAN;
        return e->args[2];
    }
    bool has_highest = peel(&e, TX_OP_MIN, &out->highest), has_lowest = peel(&e, TX_OP_MAX, &out->lowest);
    if (has_lowest && !has_highest)
        (void)peel(&e, TX_OP_MIN, &out->highest);
    (void)peel(&e, TX_OP_ADD, &out->offset);
    (void)peel(&e, TX_OP_MUL, &out->slope);
    return e;
}

typedef struct {
    tx_graph *graph;
    const tx_node *node;
    bool has_sum, may_have_bias;
    tx_finish *out;
} matcher;

static bool match_terms(matcher *m, const tx_expr *e)
{
    tx_finish *out = m->out;
    if (e->op == TX_OP_ADD)
        return match_terms(m, e->args[0]) && match_terms(m, e->args[1]);
    tx_linear_access load;
    if (!tx_find_linear_load(m->graph, e, &load)) {
        if (!peel(&e, TX_OP_MUL, &out->scale) && e->op == TX_OP_DIV && e->args[0] == m->node->result &&
            peel(&e, TX_OP_DIV, &out->scale))
            out->flags |= TX_FINISH_DIVIDES;
        bool is_first = !m->has_sum;
        m->has_sum = true;
        return is_first && e == m->node->result;
    }
    if (load.bound_count)
        return false;
    if (!out->residual && memcmp(&load.address, &out->result.address, sizeof load.address) == 0) {
        out->residual = load.tensor;
        return true;
    }
    bool fits = m->may_have_bias && !out->bias.tensor;
    out->bias = load;
    return fits;
}

static bool match(tx_graph *graph, const tx_node *node, const tx_expr *u, const tx_expr *gated,
                  tx_finish *out)
{
    *out = (tx_finish){ .scale = 1,
                        .slope = 1,
                        .offset = -0.0F,
                        .lowest = -INFINITY,
                        .highest = INFINITY,
                        .flags = gated ? TX_FINISH_GATED : 0 };
    tx_linear_access first;
    if (!tx_find_linear_store(graph, node->stores, &out->result) ||
        !tx_find_linear_load(graph, node->operands[0], &first))
        return false;
    matcher m = { graph, node, false, first.bound_count < TX_MOST_BOUNDS, out };
    const tx_expr *t = peel_activation(u, out);
    return (!gated || t == gated) && out->lowest <= out->highest && match_terms(&m, t) && m.has_sum;
}

bool tx_find_finish(tx_graph *graph, const tx_node *node, tx_finish *out)
{
    const tx_expr *e = node->stores[0].expr;
    if (node->store_count != 1 || e->type != TX_FLOAT32)
        return false;
    return match(graph, node, e, NULL, out) ||
           (e->op == TX_OP_MUL && (match(graph, node, e->args[0], e->args[1], out) ||
                                   match(graph, node, e->args[1], e->args[0], out)));
}
