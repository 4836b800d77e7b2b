/* The steps of a compile: a graph is imported or built, optimised, given launches, checked and exported. */
#include "base/integer.h"
#include "compiler/general/general.h"
#include "compiler/plan/growth.h"
#include "compiler/plan/half_caches.h"

#include <stdlib.h>

static tx_status create_plan(const tx_compile_request *request, tx_plan **out, tx_error *err)
{
    tx_plan *plan = *out = calloc(1, sizeof *plan);
    if (!plan)
        return tx_fail_memory(err);
    plan->target = request->target;
    plan->precision = request->is_quick ? TX_PRECISION_F32 : request->precision;
    plan->is_quick = request->is_quick;
    if (plan->is_quick)
        plan->target.persistent = (tx_persistent_rules){ 0 };
    plan->graph = tx_graph_create(&plan->arena);
    return plan->graph ? TX_OK : tx_fail_memory(err);
}

void tx_plan_destroy(tx_plan *plan)
{
    if (plan)
        tx_arena_release(&plan->arena);
    free(plan);
}

static tx_status compile_graph(tx_plan *plan, const tx_compile_request *request, tx_module **out,
                               tx_error *err)
{
    tx_target target = plan->target;
    if (plan->is_quick)
        target.max_argument_bytes = (uint32_t)tx_min(target.max_argument_bytes, TX_GENERAL_ARGUMENT_BYTES);
    const tx_pass_options options = { .target = &target,
                                      .is_general = plan->is_quick,
                                      .precision = plan->precision,
                                      .storage = plan->is_quick ? TX_STORAGE_BUFFER : request->storage,
                                      .wide_nodes = request->wide_nodes,
                                      .wide_node_count = request->wide_node_count,
                                      .choice = request->choice,
                                      .choice_context = request->choice_context,
                                      .forced = request->forced };
    TX_TRY(tx_optimize(plan->graph, &options, err));
    tx_grow_in_place(plan);
    if (plan->is_quick) {
        tx_generalise(plan->graph, &plan->target);
        TX_TRY(tx_graph_status(plan->graph, err));
        TX_TRY(tx_graph_verify(plan->graph, err));
    }
    TX_TRY(tx_plan_generate(plan, &options, err));
    TX_TRY(tx_plan_verify(plan, err));
    return tx_plan_export(plan, out, err);
}

static tx_status compile_segment(const tx_compile_request *request, tx_module **module, tx_plan **plan,
                                 tx_error *err)
{
    TX_TRY(create_plan(request, plan, err));
    tx_bound_sizes bound = { 0 };
    TX_TRY(tx_plan_import(*plan, request, &bound, err));
    if (tx_plan_find_bound_sizes(*plan, &bound)) {
        tx_plan_destroy(*plan);
        TX_TRY(create_plan(request, plan, err));
        TX_TRY(tx_plan_import(*plan, request, &bound, err));
    }
    tx_halve_caches(*plan, request);
    tx_find_growth(*plan, &request->cells);
    return compile_graph(*plan, request, module, err);
}

tx_status tx_compile(const tx_compile_request *request, tx_module **module, tx_plan **plan, tx_error *err)
{
    *module = NULL;
    tx_status status = compile_segment(request, module, plan, err);
    if (status == TX_UNSUPPORTED && *plan &&
        (*plan)->symbols.count) { /* it may compile for these sizes alone */
        tx_compile_request exact = *request;
        exact.is_exact = true;
        tx_plan_destroy(*plan);
        status = compile_segment(&exact, module, plan, err);
    }
    if (status != TX_OK) {
        tx_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

/* ---- Conversions ---- */

static tx_status build_copy(tx_plan *plan, const tx_shape *shape, const tx_form *from, const tx_form *to,
                            tx_error *err)
{
    tx_graph *graph = plan->graph;
    const tx_dims dims = tx_shape_dims(graph->pool, shape);
    tx_graph_output(graph, "to", tx_graph_input(graph, "from", from->type, &dims));
    (void)TX_APPEND(&plan->arena, &plan->segment.inputs, 0);
    (void)TX_APPEND(&plan->arena, &plan->segment.outputs, 1);
    TX_TRY(tx_graph_status(graph, err));
    (void)tx_take_form(graph->inputs.at[0], from);
    (void)tx_take_form(graph->outputs.at[0], to);
    return TX_OK;
}

tx_status tx_compile_conversion(const tx_target *target, const tx_shape *shape, const tx_form *from,
                                const tx_form *to, tx_module **out, tx_error *err)
{
    *out = NULL;
    tx_compile_request request = { .target = *target };
    tx_target_make_portable(&request.target);       /* a copy gains nothing from what a driver may refuse */
    request.target.max_alloc_bytes = INT64_MAX / 2; /* both tensors exist already, so neither is to be cut */
    tx_plan *plan;
    tx_status status = create_plan(&request, &plan, err);
    if (status == TX_OK)
        status = build_copy(plan, shape, from, to, err);
    if (status == TX_OK)
        status = compile_graph(plan, &request, out, err);
    tx_plan_destroy(plan);
    return status;
}
