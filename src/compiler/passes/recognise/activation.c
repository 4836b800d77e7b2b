/* GELU, from its spellings. An expression is expanded as a polynomial in some x and some g = erf(u) or
 * tanh(u), so that the order and grouping of its multiplications do not matter:
 *
 *     x / 2 + x * g / 2,   where u = x / sqrt(2) for erf, and sqrt(2 / pi) * (x + 0.044715 x^3) for tanh. */
#include "compiler/passes/recognise/recognise.h"

#include <math.h>

enum { X_POWERS = 4, G_POWERS = 2, SEARCH_DEPTH = 4, EXPANSION_DEPTH = 6 };

#define TOLERANCE 1e-6 /* relative: a few roundings of a float */

typedef struct {
    double at[G_POWERS][X_POWERS];
} polynomial;

static bool is_arithmetic(const tx_expr *e)
{
    return e->op == TX_OP_ADD || e->op == TX_OP_MUL || (e->op == TX_OP_DIV && e->args[1]->op == TX_OP_CONST);
}

/* False if a power grows too high. */
static bool multiply(const polynomial *a, const polynomial *b, polynomial *out)
{
    for (int i = 0; i < G_POWERS * X_POWERS; i++)
        for (int j = 0; j < G_POWERS * X_POWERS; j++) {
            double product = a->at[i / X_POWERS][i % X_POWERS] * b->at[j / X_POWERS][j % X_POWERS];
            int g = i / X_POWERS + j / X_POWERS, x = i % X_POWERS + j % X_POWERS;
            if (g < G_POWERS && x < X_POWERS)
                out->at[g][x] += product;
            else if (product != 0)
                return false;
        }
    return true;
}

static bool expand(const tx_expr *e, const tx_expr *x, const tx_expr *g, int depth, polynomial *out)
{
    *out = (polynomial){ 0 };
    if (e == x || e == g || e->op == TX_OP_CONST) {
        out->at[e == g][e == x] = e->op == TX_OP_CONST ? e->value.f : 1;
        return true;
    }
    polynomial a, b;
    if (depth == 0 || !is_arithmetic(e) || !expand(e->args[0], x, g, depth - 1, &a) ||
        !expand(e->args[1], x, g, depth - 1, &b))
        return false;
    if (e->op == TX_OP_DIV)
        b.at[0][0] = 1 / b.at[0][0];
    if (e->op != TX_OP_ADD)
        return multiply(&a, &b, out);
    for (int i = 0; i < G_POWERS; i++)
        for (int j = 0; j < X_POWERS; j++)
            out->at[i][j] = a.at[i][j] + b.at[i][j];
    return true;
}

static bool expands_to(const tx_expr *e, const tx_expr *x, const tx_expr *g, polynomial wanted)
{
    polynomial found;
    bool close = expand(e, x, g, EXPANSION_DEPTH, &found);
    for (int i = 0; close && i < G_POWERS; i++)
        for (int j = 0; j < X_POWERS; j++)
            close &= fabs(found.at[i][j] - wanted.at[i][j]) <= TOLERANCE * wanted.at[i][j];
    return close;
}

static bool is_gelu(const tx_expr *e, const tx_expr *x, const tx_expr *g)
{
    double slope = sqrt(M_2_PI);
    polynomial whole = { { { 0, 0.5 }, { 0, 0.5 } } }, in_erf = { { { 0, M_SQRT1_2 } } };
    polynomial in_tanh = { { { 0, slope, 0, slope * 0.044715 } } };
    return expands_to(e, x, g, whole) && expands_to(g->args[0], x, g, g->op == TX_OP_ERF ? in_erf : in_tanh);
}

/* Looks for x in `part`, a piece of `e`. */
static const tx_expr *find_input(const tx_expr *e, const tx_expr *g, const tx_expr *part, int depth)
{
    if (part->op == TX_OP_CONST || part == g)
        return NULL;
    if (is_gelu(e, part, g))
        return part;
    if (depth == 0 || !is_arithmetic(part))
        return NULL;
    const tx_expr *x = find_input(e, g, part->args[0], depth - 1);
    return x ? x : find_input(e, g, part->args[1], depth - 1);
}

/* Looks for g in `part`, a piece of `e`. Gives the GELU that `e` is, or NULL. */
static const tx_expr *find_gelu(tx_pool *pool, const tx_expr *e, const tx_expr *part, int depth)
{
    if (part->op == TX_OP_ERF || part->op == TX_OP_TANH) {
        const tx_expr *x = find_input(e, part, e, SEARCH_DEPTH);
        return x ? tx_unary(pool, part->op == TX_OP_ERF ? TX_OP_GELU : TX_OP_GELU_TANH, x) : NULL;
    }
    if (depth == 0 || !is_arithmetic(part))
        return NULL;
    const tx_expr *gelu = find_gelu(pool, e, part->args[0], depth - 1);
    return gelu ? gelu : find_gelu(pool, e, part->args[1], depth - 1);
}

static const tx_expr *replace_gelu(void *context, const tx_expr *e)
{
    const tx_expr *gelu = e->type == TX_FLOAT32 ? find_gelu(context, e, e, SEARCH_DEPTH) : NULL;
    return gelu ? gelu : e;
}

void tx_recognise_activations(tx_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.at[i])
            tx_node_rewrite(graph, graph->nodes.at[i], replace_gelu, graph->pool);
}
