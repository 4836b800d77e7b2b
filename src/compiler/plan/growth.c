/* Outputs that continue an input, as a key/value cache does. With the growing axis outermost in both, the
 * input is the start of the output, so the two can share their memory and only the new part need be written.
 */
#include "compiler/plan/growth.h"

#include "compiler/plan/stages.h"

/* The map's body over `count` indices of an axis, from `start` on. */
static const tx_expr *body_over(tx_pool *pool, const tx_node *map, uint32_t axis, const tx_expr *start,
                                const tx_expr *count)
{
    const tx_expr *with[TX_MAX_AXES] = { 0 };
    with[axis] = tx_add(pool, start, tx_var(pool, axis, count));
    return tx_substitute(pool, map->stores[0].expr, with, TX_MAX_AXES);
}

static bool continues(tx_graph *graph, const tx_value *output, const tx_value *input, uint32_t axis)
{
    tx_pool *pool = graph->pool;
    const tx_node *map = output->producer;
    if (!map || map->kind != TX_NODE_MAP || map->store_count != 1 || output->type != input->type ||
        output->shape.rank != input->shape.rank || !tx_dims_same(&map->axes, &output->shape))
        return false;
    tx_dims start = output->shape, index = tx_dims_vars(pool, &input->shape, 0);
    start.at[axis] = input->shape.at[axis];
    return tx_dims_same(&start, &input->shape) &&
           body_over(pool, map, axis, tx_int(pool, 0), start.at[axis]) ==
               tx_graph_load(graph, input, &index) &&
           tx_holds(pool, tx_less(pool, start.at[axis], output->shape.at[axis]));
}

const tx_growth *tx_plan_growth(const tx_plan *plan, size_t output)
{
    for (size_t i = 0; i < plan->growths.count; i++)
        if (plan->growths.at[i].output == output)
            return &plan->growths.at[i];
    return NULL;
}

void tx_find_growth(tx_plan *plan, const tx_cell_view *cells)
{
    tx_graph *graph = plan->graph;
    const tx_segment *segment = &plan->segment;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        if (!cells->outline(cells->context, segment->inputs.at[i]).grows)
            continue;
        const tx_value *input = graph->inputs.at[i];
        for (size_t k = 0; k < graph->outputs.count; k++) {
            size_t cell = segment->outputs.at[k];
            if (cell < plan->first_output_cell || cells->form(cells->context, cell).type ||
                !continues(graph, graph->outputs.at[k], input, input->layout.order[0]))
                continue;
            graph->outputs.at[k]->layout = input->layout;
            graph->inputs.at[i]->is_pinned = graph->outputs.at[k]->is_pinned = true;
            (void)TX_APPEND(&plan->arena, &plan->growths, ((tx_growth){ .input = i, .output = k }));
            break;
        }
    }
}

typedef struct {
    tx_graph *graph;
    const tx_node *attention;
    const tx_value *input, *output;
} cache_reader;

static const tx_expr *bypass_cache(void *context, const tx_expr *e)
{
    const cache_reader *r = context;
    tx_pool *pool = r->graph->pool;
    if (e->op != TX_OP_LOAD || tx_graph_source(r->graph, e) != r->output || !tx_is_int(e->args[0], true))
        return e;
    uint32_t axis = r->input->layout.order[0], key = r->attention->attention.key;
    const tx_expr *keys = r->attention->axes.at[key], *last = tx_sub(pool, keys, tx_int(pool, 1));
    tx_dims index = tx_access_index(e);
    if (index.at[axis] != tx_var(pool, key, keys) ||
        !tx_holds(pool, tx_equal(pool, last, r->input->shape.at[axis])))
        return e;
    const tx_expr *is_old = tx_less(pool, index.at[axis], last),
                  *old = tx_graph_load_if(r->graph, r->input, &index, is_old);
    index.at[axis] = r->input->shape.at[axis];
    return tx_select(pool, is_old, old,
                     tx_substitute(pool, r->output->producer->stores[0].expr, index.at, index.rank));
}

/* The attention of a step computes its newest key itself, so that it can run beside the map that appends
 * that. */
static void read_ahead_of_growth(tx_plan *plan, const tx_value *input, const tx_value *output)
{
    tx_graph *graph = plan->graph;
    for (size_t i = 0; tx_target_overlaps_nodes(&plan->target) && i < graph->nodes.count; i++) {
        tx_node *node = graph->nodes.at[i], changed = *node;
        if (node->kind != TX_NODE_ATTENTION || !tx_is_int(node->axes.at[node->attention.query], 1))
            continue;
        for (uint32_t k = TX_OPERAND_K; k <= TX_OPERAND_V; k++)
            changed.operands[k] = tx_rewrite(graph->pool, node->operands[k], bypass_cache,
                                             &(cache_reader){ graph, node, input, output });
        if (tx_suits_stage(plan, &changed))
            *node = changed;
    }
}

void tx_grow_in_place(tx_plan *plan)
{
    tx_graph *graph = plan->graph;
    tx_pool *pool = graph->pool;
    for (size_t i = 0; i < plan->growths.count; i++) {
        tx_growth *growth = &plan->growths.at[i];
        const tx_value *input = graph->inputs.at[growth->input], *output = graph->outputs.at[growth->output];
        uint32_t axis = input->layout.order[0];
        growth->is_in_place = input->stored == output->stored && continues(graph, output, input, axis);
        if (!growth->is_in_place)
            continue;
        read_ahead_of_growth(plan, input, output);
        tx_node *map = output->producer;
        const tx_expr *start = input->shape.at[axis], *added = tx_sub(pool, output->shape.at[axis], start);
        map->stores[0].expr = body_over(pool, map, axis, start, added);
        map->stores[0].index.at[axis] = tx_add(pool, start, tx_var(pool, axis, added));
        map->axes.at[axis] = added;
    }
}

bool tx_writes_in_place(const tx_plan *plan, const tx_node *node)
{
    const tx_growth *growth = tx_plan_growth(plan, (size_t)node->stores[0].value->port);
    return growth && growth->is_in_place;
}
