/* Keeps each node's tensors within the device's limit on a kernel's arguments. Fusion stops short of it, but
 * a concat, or a load of a tensor that is in many pieces, can pass it alone. Parts of such a node's
 * expressions become maps of their own. */
#include "compiler/codegen/arguments.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/tables.h"

typedef struct {
    tx_graph *graph;
    uint32_t most; /* tensors that a map may load */
    const tx_expr *part, *replacement;
    uint32_t count; /* of the part's tensors */
} search;

/* Operands come first, so this keeps the smallest of the parts that load the most tensors. */
static void consider(void *context, const tx_expr *e)
{
    search *s = context;
    if (!(e->has & TX_HAS_LOAD) || e->has & TX_HAS_REGISTER)
        return;
    tx_tensors tensors = { 0 };
    tx_tensors_add_loads(&tensors, s->graph, e);
    if (tensors.count > s->count && tensors.count <= s->most) {
        s->part = e;
        s->count = tensors.count;
    }
}

static const tx_expr *replace_part(void *context, const tx_expr *e)
{
    const search *s = context;
    return e == s->part ? s->replacement : e;
}

/* False if no part of the node loads two tensors. */
static bool move_part_out(tx_graph *graph, size_t position, tx_node *node, uint32_t most)
{
    search s = { .graph = graph, .most = most - 1, .count = 1 };
    for (uint32_t i = 0; i < TX_MAX_OPERANDS && node->operands[i]; i++)
        if (!tx_is_packed_operand(graph, node, i))
            tx_visit(graph->pool, node->operands[i], consider, &s);
    for (uint32_t i = 0; i < node->store_count; i++)
        tx_visit(graph->pool, node->stores[i].expr, consider, &s);
    if (!s.part)
        return false;
    s.replacement = tx_graph_is_constant(graph, s.part) ? tx_tabulate(graph, &node->axes, s.part)
                                                        : tx_compute_before(graph, position, node, s.part);
    tx_node_rewrite(graph, node, replace_part, &s);
    return tx_graph_status(graph, NULL) == TX_OK;
}

static bool has_too_many(tx_graph *graph, const tx_node *node, uint32_t most)
{
    tx_tensors tensors = { 0 };
    tx_tensors_add_node(&tensors, graph, node);
    return tensors.count > most;
}

/* What is still too much is named when its kernel is made. */
void tx_limit_tensors(tx_graph *graph, const tx_pass_options *options)
{
    uint32_t most = tx_most_tensors(graph, options->target);
    for (size_t i = 0; most > 0 && i < graph->nodes.count; i++) {
        tx_node *node = graph->nodes.at[i];
        while (node->kind != TX_NODE_CUSTOM && has_too_many(graph, node, most) &&
               move_part_out(graph, i, node, most))
            i += graph->nodes.at[i] != node;
    }
}
