/* Layer normalisation, RMS normalisation and softmax, from the reductions and maps that spell them. Each ends
 * in a map that divides a tensor by a statistic of its rows, or takes one from it. Functions give NULL where
 * nothing matches. */
#include "base/dtype.h"
#include "compiler/passes/recognise/match.h"
#include "compiler/passes/recognise/recognise.h"

typedef struct {
    tx_match match;
    uint32_t inner;  /* the axes of the map that the statistic ignores */
    tx_dims row;     /* their variables */
    tx_dims extents; /* and their extents */
    tx_norm_kind kind;
    double epsilon;
} pattern;

static bool is_number(const tx_expr *e, double value)
{
    return e->op == TX_OP_CONST && e->value.f == value;
}

static void find_row(pattern *p, const tx_node *map, const tx_expr *statistic)
{
    for (uint32_t axis = 0; axis < map->axes.rank; axis++) {
        const tx_expr *variable = tx_var(p->match.graph->pool, axis, map->axes.at[axis]);
        if (variable->op != TX_OP_VAR || statistic->slots >> axis & 1)
            continue;
        p->inner |= 1U << axis;
        p->row.at[p->row.rank++] = variable;
        p->extents.at[p->extents.rank++] = map->axes.at[axis];
    }
}

/* x, if `e` is x reduced over the row. */
static const tx_expr *reduced(pattern *p, const tx_expr *e, tx_reduce_kind kind)
{
    const tx_node *node = tx_match_producer(&p->match, e, TX_NODE_REDUCE);
    if (!node || node->reduce != kind || e->slots & p->inner)
        return NULL;
    return tx_match_operand(&p->match, e, 0, &p->row);
}

/* x, if `e` is the mean of x over the row. */
static const tx_expr *averaged(pattern *p, const tx_expr *e)
{
    tx_pool *pool = p->match.graph->pool;
    const tx_expr *count = tx_cast(pool, TX_FLOAT32, tx_dims_product(pool, &p->extents));
    e = tx_match_open(&p->match, e);
    bool divides = e->op == TX_OP_DIV && e->args[1] == count;
    bool scales =
        e->op == TX_OP_MUL && e->args[1] == tx_binary(pool, TX_OP_DIV, tx_number(pool, TX_FLOAT32, 1), count);
    return divides || scales ? reduced(p, e->args[0], TX_REDUCE_SUM) : NULL;
}

/* x, if numerator / sum is exp(x - max x) / sum of the same. */
static const tx_expr *match_softmax(pattern *p, const tx_expr *numerator, const tx_expr *sum)
{
    if (reduced(p, sum, TX_REDUCE_SUM) != numerator)
        return NULL;
    const tx_expr *power = tx_match_open(&p->match, numerator);
    if (power->op != TX_OP_EXP)
        return NULL;
    const tx_expr *shifted = tx_match_open(&p->match, power->args[0]);
    if (shifted->op != TX_OP_SUB || reduced(p, shifted->args[1], TX_REDUCE_MAX) != shifted->args[0])
        return NULL;
    p->kind = TX_NORM_SOFTMAX;
    return shifted->args[0];
}

/* x, if shifted - log is (x - max x) - log(sum of exp of the same). */
static const tx_expr *match_log_softmax(pattern *p, const tx_expr *shifted, const tx_expr *log)
{
    log = tx_match_open(&p->match, log);
    const tx_expr *power = log->op == TX_OP_LOG ? reduced(p, log->args[0], TX_REDUCE_SUM) : NULL;
    if (!power || tx_match_open(&p->match, power) != tx_unary(p->match.graph->pool, TX_OP_EXP, shifted))
        return NULL;
    const tx_expr *x = match_softmax(p, power, log->args[0]);
    p->kind = TX_NORM_LOG_SOFTMAX;
    return x;
}

/* The operand, if `square` is the mean of the numerator's squares, plus a constant. */
static const tx_expr *match_deviation(pattern *p, const tx_expr *numerator, const tx_expr *square)
{
    square = tx_match_open(&p->match, square);
    if (square->op == TX_OP_ADD && square->args[1]->op == TX_OP_CONST && square->args[1]->value.f >= 0) {
        p->epsilon = square->args[1]->value.f;
        square = square->args[0];
    }
    const tx_expr *term = averaged(p, square);
    if (!term || tx_match_open(&p->match, term) != tx_mul(p->match.graph->pool, numerator, numerator))
        return NULL;
    pattern centred = *p;
    const tx_expr *difference = tx_match_open(&centred.match, numerator);
    if (difference->op == TX_OP_SUB && averaged(&centred, difference->args[1]) == difference->args[0]) {
        *p = centred;
        p->kind = TX_NORM_LAYER;
        return difference->args[0];
    }
    p->kind = TX_NORM_RMS;
    return numerator;
}

static const tx_expr *match_quotient(pattern *p, const tx_expr *numerator, const tx_expr *denominator)
{
    const tx_expr *root = tx_match_open(&p->match, denominator);
    if (root->op == TX_OP_SQRT || (root->op == TX_OP_POW && is_number(root->args[1], 0.5)))
        return match_deviation(p, numerator, root->args[0]);
    return match_softmax(p, numerator, denominator);
}

static const tx_expr *match_product(pattern *p, const tx_expr *numerator, const tx_expr *factor)
{
    factor = tx_match_open(&p->match, factor);
    if (factor->op == TX_OP_DIV && is_number(factor->args[0], 1))
        return match_quotient(p, numerator, factor->args[1]);
    if (factor->op == TX_OP_POW && is_number(factor->args[1], -0.5))
        return match_deviation(p, numerator, factor->args[0]);
    return NULL;
}

/* Tries operand `side` of the map's body as the statistic. */
static bool replace(tx_graph *graph, tx_node *map, uint32_t side)
{
    const tx_expr *body = map->stores[0].expr, *numerator = body->args[1 - side],
                  *statistic = body->args[side];
    pattern p = { .match.graph = graph };
    find_row(&p, map, statistic);
    if (!p.inner || statistic->op != TX_OP_LOAD)
        return false;
    const tx_expr *operand = (body->op == TX_OP_DIV   ? match_quotient
                              : body->op == TX_OP_MUL ? match_product
                                                      : match_log_softmax)(&p, numerator, statistic);
    if (!operand)
        return false;
    map->kind = TX_NODE_NORM;
    map->norm = p.kind;
    map->epsilon = p.epsilon;
    map->inner = p.inner;
    map->operands[0] = operand;
    map->result = map->stores[0].expr = tx_register(graph->pool, TX_RESULT_REGISTER, body->type);
    tx_match_inherit(&p.match, map);
    return true;
}

void tx_recognise_norms(tx_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tx_node *node = graph->nodes.at[i];
        const tx_expr *body = node->stores[0].expr;
        if (node->kind != TX_NODE_MAP || !tx_dtype_is_float(body->type) ||
            (body->op != TX_OP_DIV && body->op != TX_OP_MUL && body->op != TX_OP_SUB))
            continue;
        if (!replace(graph, node, 1) && body->op == TX_OP_MUL)
            (void)replace(graph, node, 0);
    }
}
