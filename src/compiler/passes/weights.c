/* Rewrites of products that move work into their constant weights. */
#include "compiler/passes/passes.h"
#include "compiler/passes/tables.h"

enum { MOST_MERGED = 8, MERGE_DISTANCE = 16, MERGE_ALIGNMENT = 8, SCALED_REGISTER = TX_RESULT_REGISTER + 1 };

/* ---- (result + bias) * scale + shift  ->  result' + (bias * scale + shift) ---- */

typedef struct {
    tx_graph *graph;
    const tx_node *node;
    const tx_expr *scale;
} folding;

static const tx_expr *split_constant(const folding *f, const tx_expr *e, tx_op op, const tx_expr **constant)
{
    return tx_split_constant(f->graph, e, op, f->node->operands[1]->slots, constant);
}

static const tx_expr *fold_affine(void *context, const tx_expr *e)
{
    folding *f = context;
    tx_pool *pool = f->graph->pool;
    const tx_expr *shift = NULL, *scale = NULL, *bias = NULL;
    if (!(e->has & TX_HAS_REGISTER))
        return e;
    const tx_expr *scaled = split_constant(f, split_constant(f, e, TX_OP_ADD, &shift), TX_OP_MUL, &scale);
    if (!scaled ||
        (scaled != f->node->result && split_constant(f, scaled, TX_OP_ADD, &bias) != f->node->result) ||
        (f->scale && f->scale != scale))
        return e;
    f->scale = scale;
    if (bias)
        shift = tx_tabulate(f->graph, &f->node->axes, tx_add(pool, tx_mul(pool, bias, scale), shift));
    return tx_add(pool, tx_register(pool, SCALED_REGISTER, e->type), shift);
}

static void fold_node(tx_graph *graph, tx_node *node)
{
    tx_pool *pool = graph->pool;
    folding f = { graph, node, NULL };
    const tx_expr *folded[TX_MAX_STORES];
    for (uint32_t i = 0; i < node->store_count; i++) {
        folded[i] = tx_rewrite(pool, node->stores[i].expr, fold_affine, &f);
        if (tx_replace(pool, folded[i], node->result, tx_number(pool, TX_FLOAT32, 0)) != folded[i])
            return; /* the unscaled result is used too */
    }
    if (!f.scale)
        return;
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].expr =
            tx_replace(pool, folded[i], tx_register(pool, SCALED_REGISTER, TX_FLOAT32), node->result);
    node->operands[1] = tx_mul(pool, node->operands[1], f.scale);
}

void tx_fold_scales(tx_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (tx_has_constant_weights(graph, graph->nodes.at[i]) &&
            graph->nodes.at[i]->result->type == TX_FLOAT32)
            fold_node(graph, graph->nodes.at[i]);
}

/* ---- x a, x b, x c  ->  x [a b c] ---- */

typedef struct {
    tx_graph *graph;
    tx_node *nodes[MOST_MERGED];
    int64_t starts[MOST_MERGED + 1];
    uint32_t count, axis;
    tx_dims axes; /* of the merged node */
} merger;

/* The one axis that only the weights use, or TX_MAX_AXES if the node cannot be merged along any. */
static uint32_t column_axis(tx_graph *graph, const tx_node *node)
{
    if (!tx_has_constant_weights(graph, node) || node->store_count != 1 ||
        tx_value_is_fixed(node->stores[0].value))
        return TX_MAX_AXES;
    const tx_store *store = &node->stores[0];
    uint64_t columns = node->operands[1]->slots & ~node->operands[0]->slots & ~(uint64_t)node->inner;
    tx_dims vars = tx_dims_vars(graph->pool, &node->axes, 0);
    vars.rank -= (uint32_t)__builtin_popcount(node->inner);
    if (__builtin_popcountll(columns) != 1 || !tx_dims_same(&store->index, &vars))
        return TX_MAX_AXES;
    uint32_t axis = (uint32_t)__builtin_ctzll(columns);
    return node->axes.at[axis]->multiple % MERGE_ALIGNMENT == 0 ? axis : TX_MAX_AXES;
}

/* Whether two epilogues differ only in their constants. */
static bool are_alike(const merger *m, const tx_expr *a, const tx_expr *b, int *budget)
{
    if (a == b && !(a->slots >> m->axis & 1))
        return true;
    if (a->type != b->type || --*budget < 0)
        return false;
    if (tx_graph_is_constant(m->graph, a) && tx_graph_is_constant(m->graph, b))
        return true;
    bool alike = a->op == b->op && a->op != TX_OP_LOAD && a->op != TX_OP_CAST && a->count > 0 &&
                 a->count <= 2 && a->type == TX_FLOAT32;
    for (uint32_t i = 0; alike && i < a->count; i++)
        alike = are_alike(m, a->args[i], b->args[i], budget);
    return alike;
}

/* An epilogue without the constant that it adds last, which is zero if there is none. */
static const tx_expr *without_bias(tx_graph *graph, const tx_node *node, const tx_expr **bias)
{
    const tx_expr *epilogue = node->stores[0].expr;
    *bias = tx_number(graph->pool, epilogue->type, 0);
    const tx_expr *rest = split_constant(&(folding){ graph, node, NULL }, epilogue, TX_OP_ADD, bias);
    return rest ? rest : epilogue;
}

static bool is_sibling(const merger *m, const tx_node *node)
{
    const tx_node *first = m->nodes[0];
    if (!node || node->operands[0] != first->operands[0] || node->inner != first->inner ||
        column_axis(m->graph, node) != m->axis || node->stores[0].value->type != first->stores[0].value->type)
        return false;
    tx_dims axes = node->axes;
    axes.at[m->axis] = first->axes.at[m->axis];
    int budget = 64;
    const tx_expr *bias;
    return tx_dims_same(&axes, &first->axes) &&
           are_alike(m, without_bias(m->graph, first, &bias), without_bias(m->graph, node, &bias), &budget);
}

/* Each of `parts` where the merged axis is in its node's range. */
static const tx_expr *concatenate(const merger *m, const tx_expr *const *parts)
{
    tx_pool *pool = m->graph->pool;
    const tx_expr *all = NULL;
    for (uint32_t i = 0; i < m->count; i++) {
        tx_dims index = tx_dims_vars(pool, &m->axes, 0);
        index.at[m->axis] = tx_sub(pool, index.at[m->axis], tx_int(pool, m->starts[i]));
        const tx_expr *inside = tx_within(pool, index.at[m->axis], m->nodes[i]->axes.at[m->axis]);
        const tx_expr *part = tx_graph_expand(
            m->graph, tx_access(pool, TX_OP_LOAD, parts[i]->type, 1, 0, inside, &index), parts[i]);
        all = all ? tx_select(pool, inside, part, all) : part;
    }
    return all;
}

static const tx_expr *zip(const merger *m, const tx_expr *const *epilogues)
{
    bool are_equal = !(epilogues[0]->slots >> m->axis & 1);
    for (uint32_t i = 1; i < m->count; i++)
        are_equal &= epilogues[i] == epilogues[0];
    if (are_equal)
        return epilogues[0];
    if (tx_graph_is_constant(m->graph, epilogues[0]))
        return tx_tabulate(m->graph, &m->axes, concatenate(m, epilogues));
    const tx_expr *args[2] = { 0 }, *column[MOST_MERGED];
    for (uint32_t k = 0; k < epilogues[0]->count; k++) {
        for (uint32_t i = 0; i < m->count; i++)
            column[i] = epilogues[i]->args[k];
        args[k] = zip(m, column);
    }
    return args[1] ? tx_binary(m->graph->pool, epilogues[0]->op, args[0], args[1])
                   : tx_unary(m->graph->pool, epilogues[0]->op, args[0]);
}

/* Where the readers of a merged node's result now find it. */
typedef struct {
    const tx_value *value;
    uint32_t axis;
    int64_t start;
} redirection;

typedef struct {
    tx_pool *pool;
    redirection *by_value;
    size_t count;
} redirections;

static void merge(merger *m, const redirections *moved)
{
    tx_graph *graph = m->graph;
    tx_node *first = m->nodes[0];
    const tx_expr *weights[MOST_MERGED], *epilogues[MOST_MERGED], *biases[MOST_MERGED];
    bool has_bias = false;
    for (uint32_t i = 0; i < m->count; i++) {
        m->starts[i + 1] = m->starts[i] + m->nodes[i]->axes.at[m->axis]->value.i;
        weights[i] = m->nodes[i]->operands[1];
        epilogues[i] = without_bias(graph, m->nodes[i], &biases[i]);
        has_bias |= epilogues[i] != m->nodes[i]->stores[0].expr;
    }
    m->axes = first->axes;
    m->axes.at[m->axis] = tx_int(graph->pool, m->starts[m->count]);
    first->operands[1] = concatenate(m, weights);
    tx_dims shape = m->axes;
    shape.rank = first->stores[0].index.rank;
    tx_store store = { tx_graph_add_value(graph, first->stores[0].value->type, &shape),
                       tx_dims_vars(graph->pool, &shape, 0), zip(m, epilogues) };
    store.expr = has_bias ? tx_add(graph->pool, store.expr, zip(m, biases)) : store.expr;
    store.value->producer = first;
    for (uint32_t i = 0; i < m->count; i++) {
        moved->by_value[m->nodes[i]->stores[0].value->id] =
            (redirection){ store.value, m->axis, m->starts[i] };
        tx_node_inherit(graph, first, m->nodes[i]);
    }
    first->axes = m->axes;
    first->stores[0] = store;
}

static const tx_expr *redirect(void *context, const tx_expr *e)
{
    const redirections *moved = context;
    if (e->op != TX_OP_LOAD || (size_t)e->value.i >= moved->count || !moved->by_value[e->value.i].value)
        return e;
    const redirection *to = &moved->by_value[e->value.i];
    tx_dims index = tx_access_index(e);
    index.at[to->axis] = tx_add(moved->pool, index.at[to->axis], tx_int(moved->pool, to->start));
    return tx_access(moved->pool, TX_OP_LOAD, e->type, 1, to->value->id, e->args[0], &index);
}

void tx_merge_products(tx_graph *graph)
{
    redirections moved = { graph->pool, TX_NEW(graph->arena, redirection, graph->values.count),
                           graph->values.count };
    tx_node **nodes = graph->nodes.at;
    for (size_t i = 0; moved.by_value && i < graph->nodes.count; i++) {
        merger m = {
            .graph = graph, .nodes = { nodes[i] }, .count = 1, .axis = column_axis(graph, nodes[i])
        };
        if (m.axis == TX_MAX_AXES)
            continue;
        for (size_t j = i + 1; j < graph->nodes.count && j <= i + MERGE_DISTANCE && m.count < MOST_MERGED;
             j++)
            if (is_sibling(&m, nodes[j])) {
                m.nodes[m.count++] = nodes[j];
                nodes[j] = NULL;
            }
        if (m.count > 1)
            merge(&m, &moved);
    }
    for (size_t i = 0; moved.by_value && i < graph->nodes.count; i++)
        if (nodes[i])
            tx_node_rewrite(graph, nodes[i], redirect, &moved);
}
