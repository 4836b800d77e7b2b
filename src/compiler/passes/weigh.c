/* How much an expression or a node asks of a kernel. */
#include "compiler/passes/weigh.h"

#include "base/dtype.h"
#include "compiler/codegen/arguments.h"

enum { TRANSCENDENTAL = 8, MOST_NODES = 600, MOST_LOADS = 40 };

static void add_node(void *context, const tx_expr *e)
{
    tx_weight *weight = context;
    weight->nodes++;
    if (e->op == TX_OP_LOAD)
        weight->loads++;
    else if (e->count > 0 && tx_dtype_is_float(e->type))
        weight->arithmetic += e->op >= TX_OP_SQRT || e->op == TX_OP_POW ? TRANSCENDENTAL : 1;
}

tx_weight tx_weigh(tx_graph *graph, const tx_expr *e)
{
    tx_weight weight = { 0 };
    tx_visit(graph->pool, e, add_node, &weight);
    return weight;
}

static void add_expressions(tx_graph *graph, const tx_node *node, tx_weight *weight)
{
    for (size_t i = 0; i < TX_MAX_OPERANDS; i++)
        if (node->operands[i])
            tx_visit(graph->pool, node->operands[i], add_node, weight);
    for (size_t i = 0; i < node->store_count; i++)
        tx_visit(graph->pool, node->stores[i].expr, add_node, weight);
}

bool tx_can_share_kernel(tx_graph *graph, const tx_target *target, const tx_node *a, const tx_node *b)
{
    tx_weight weight = { 0 };
    add_expressions(graph, a, &weight);
    add_expressions(graph, b, &weight);
    if (weight.nodes > MOST_NODES || weight.loads > MOST_LOADS)
        return false;
    tx_tensors tensors = { 0 };
    tx_tensors_add_node(&tensors, graph, a);
    tx_tensors_add_node(&tensors, graph, b);
    return tensors.count <= tx_most_tensors(graph, target);
}

typedef struct {
    tx_readership *readers;
    tx_node *reader;
} census;

static void note_load(void *context, const tx_expr *load)
{
    const census *c = context;
    tx_readership *r = &c->readers[load->value.i];
    *r = (tx_readership){ c->reader, r->has_others || (r->node && r->node != c->reader) };
}

void tx_note_reader(const tx_graph *graph, tx_readership *readers, const tx_node *node, tx_node *reader)
{
    tx_node_visit_loads(graph, node, note_load, &(census){ readers, reader });
}
