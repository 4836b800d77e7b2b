/* Finds, makes and evicts a session's plans. */
#include "session/plans.h"

#include <string.h>

static void remove_at(tx_plans *plans, size_t index)
{
    tx_cached_plan *at = &plans->cached.at[index];
    tx_runner_forget(plans->runner);
    tx_loaded_plan_release(&at->loaded);
    memmove(at, at + 1, (--plans->cached.count - index) * sizeof *at);
}

static void remove_all(tx_plans *plans)
{
    while (plans->cached.count)
        remove_at(plans, plans->cached.count - 1);
}

static size_t index_of(const tx_plans *plans, const tx_executable *executable)
{
    size_t index = 0;
    while (plans->cached.at[index].loaded.executable != executable)
        index++;
    return index;
}

const tx_loaded_plan *tx_plans_find(const tx_plans *plans, const tx_executable *executable)
{
    return &plans->cached.at[index_of(plans, executable)].loaded;
}

/* ---- Supplying the runner ---- */

/* Weights that no half can hold turn the session to floats, unless only the tuner's trial has them. */
static tx_status load(tx_plans *plans, tx_position start, tx_loaded_plan *out, tx_error *err)
{
    tx_widening *widening = plans->widening;
    tx_cells *cells = &plans->runner->cells;
    for (;;) {
        const tx_compile_request request = { .model = plans->model,
                                             .start = start,
                                             .cells = tx_cells_view(cells),
                                             .has_growth = cells->has_growth,
                                             .precision = widening->precision,
                                             .storage = plans->storage,
                                             .wide_nodes = widening->nodes.at,
                                             .wide_node_count = widening->nodes.count,
                                             .algorithm = plans->algorithm };
        tx_status status = tx_load_plan(&plans->loader, request, out, err);
        if (status == TX_OK || !plans->loader.weights_overflow || plans->algorithm)
            return status;
        tx_widening_give_up(widening);
    }
}

static tx_status add(tx_plans *plans, tx_position start, tx_executable **out, tx_error *err)
{
    tx_cached_plan made = { .last_used = plans->clock };
    TX_TRY(load(plans, start, &made.loaded, err));
    *out = made.loaded.executable;
    if (TX_APPEND(&plans->arena, &plans->cached, made))
        return TX_OK;
    tx_loaded_plan_release(&made.loaded);
    return tx_fail_memory(err);
}

static tx_status find(void *context, tx_position start, tx_executable **out, tx_error *err)
{
    tx_plans *plans = context;
    const tx_cell_view cells = tx_cells_view(&plans->runner->cells);
    size_t rivals = 0, stalest = 0;
    plans->clock++;
    for (size_t i = 0; i < plans->cached.count; i++) {
        tx_cached_plan *cached = &plans->cached.at[i];
        *out = cached->loaded.executable;
        const tx_module *module = (*out)->module;
        if (module->start.graph != start.graph || module->start.node != start.node)
            continue;
        if (tx_module_accepts(module, &cells, (*out)->sizes)) {
            cached->last_used = plans->clock;
            return TX_OK;
        }
        if (rivals++ == 0 || cached->last_used < plans->cached.at[stalest].last_used)
            stalest = i;
    }
    tx_status status = add(plans, start, out, err);
    if (status == TX_OK && rivals == TX_MAX_PLANS) {
        remove_at(plans, stalest);
        tx_programs_trim(&plans->loader.device->programs);
    }
    tx_weights_trim(plans->loader.weights);
    return status;
}

static tx_status replace(void *context, tx_executable *refused, size_t launch, const tx_error *cause,
                         tx_error *err)
{
    tx_plans *plans = context;
    size_t index = index_of(plans, refused);
    tx_loaded_plan *loaded = &plans->cached.at[index].loaded;
    tx_runner_forget(plans->runner);
    tx_status status = tx_load_replacement(&plans->loader, loaded, launch, cause, err);
    if (!loaded->executable)
        remove_at(plans, index);
    return status;
}

tx_supplier tx_plans_supplier(tx_plans *plans)
{
    return (tx_supplier){ find, replace, plans };
}

/* ---- All plans ---- */

void tx_plans_drop(tx_plans *plans)
{
    remove_all(plans);
    tx_weights_trim(plans->loader.weights);
    tx_runner_release_scratch(plans->runner);
}

void tx_plans_change_model(tx_plans *plans, const tx_model *model)
{
    remove_all(plans);
    plans->model = model;
}

void tx_plans_force(tx_plans *plans, const char *algorithm)
{
    tx_plans_drop(plans);
    plans->algorithm = algorithm;
}

static const tx_held_slabs *holds_at(const void *context, size_t index)
{
    const tx_plans *plans = context;
    return index < plans->cached.count ? &plans->cached.at[index].loaded.executable->holds : NULL;
}

uint64_t tx_plans_weight_bytes(const tx_plans *plans)
{
    return tx_weights_bytes(plans->loader.weights, holds_at, plans);
}

void tx_plans_close(tx_plans *plans)
{
    remove_all(plans);
    tx_weights_trim(plans->loader.weights);
    tx_programs_trim(&plans->loader.device->programs);
    tx_arena_release(&plans->arena);
}
