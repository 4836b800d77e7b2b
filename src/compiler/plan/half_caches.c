/* Keeps a generator's caches in halves from step to step. */
#include "compiler/plan/half_caches.h"

#include "base/dtype.h"

static bool holds_halves(const tx_plan *plan, const tx_onnx_definition *cache)
{
    for (size_t i = 0; cache && i < plan->graph->inputs.count; i++)
        if (plan->segment.inputs.at[i] == cache->id)
            return plan->graph->inputs.at[i]->is_cache;
    return false;
}

/* Kernels of floats do not watch what they store. */
static void check_range(tx_graph *graph, const tx_value *halves)
{
    tx_pool *pool = graph->pool;
    const tx_dims index = tx_dims_vars(pool, &halves->shape, 0);
    const tx_expr *size = tx_unary(pool, TX_OP_ABS, tx_graph_load(graph, halves, &index));
    const tx_expr *overflows = tx_less(pool, tx_number(pool, TX_FLOAT32, TX_HALF_MAX), size);
    graph->origin = halves->name;
    (void)tx_graph_check(graph, tx_cast(pool, TX_INT64, overflows),
                         &(tx_check){ tx_int(pool, 0), tx_int(pool, 0), "", "", TX_FAULT_OVERFLOW });
}

void tx_halve_caches(tx_plan *plan, const tx_compile_request *request)
{
    tx_graph *graph = plan->graph;
    for (size_t i = 0;
         request->precision == TX_PRECISION_F16 && !request->wide_node_count && i < graph->outputs.count;
         i++) {
        size_t cell = plan->segment.outputs.at[i];
        tx_value *output = graph->outputs.at[i];
        if (cell < plan->first_output_cell || output->type != TX_FLOAT32 ||
            !holds_halves(
                plan, request->model->graph->outputs.at[cell - plan->first_output_cell].definition->cache))
            continue;
        output->is_cache = true;
        output->stored = TX_FLOAT16;
        if (plan->precision == TX_PRECISION_F32)
            check_range(graph, output);
    }
}
