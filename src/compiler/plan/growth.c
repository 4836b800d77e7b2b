/* Outputs that continue an input, as a key/value cache does. With the growing axis outermost in both, the
 * input is the start of the output, so the two can share their memory and only the new part need be written.
 */
#include "compiler/plan/growth.h"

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

void tx_grow_in_place(tx_plan *plan)
{
    tx_graph *graph = plan->graph;
    tx_pool *pool = graph->pool;
    for (size_t i = 0; i < plan->growths.count; i++) {
        tx_growth *growth = &plan->growths.at[i];
        const tx_value *input = graph->inputs.at[growth->input], *output = graph->outputs.at[growth->output];
        uint32_t axis = input->layout.order[0];
        growth->is_in_place = continues(graph, output, input, axis);
        if (!growth->is_in_place)
            continue;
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
