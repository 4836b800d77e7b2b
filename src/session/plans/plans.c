/* Finds, makes and evicts a session's plans. */
#include "session/plans/plans.h"

#include "base/hash.h"
#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

/* A quick plan that has sizes left open stays this long after its last run, for the next new size. */
static const double quick_idle_seconds = 60;

static const tx_module *module_at(const tx_plans *plans, size_t index)
{
    return plans->cached.at[index].loaded.executable->module;
}

static void remove_at(tx_plans *plans, size_t index)
{
    tx_cached_plan *at = &plans->cached.at[index];
    tx_runner_forget(plans->runner);
    plans->quick_count -= at->loaded.is_quick;
    tx_loaded_plan_release(&at->loaded);
    memmove(at, at + 1, (--plans->cached.count - index) * sizeof *at);
}

static void remove_all(tx_plans *plans)
{
    tx_background_cancel(&plans->background);
    plans->failed_jobs.count = 0;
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

static void trim_weights(tx_plans *plans)
{
    tx_weights_trim(&plans->loader.weights->final);
    tx_weights_trim(&plans->loader.weights->quick);
}

/* It takes the plan, and evicts the stalest of its segment's if those are too many. */
static tx_status keep(tx_plans *plans, tx_loaded_plan *loaded, tx_error *err)
{
    size_t rivals = 0, stalest = 0;
    for (size_t i = 0; i < plans->cached.count; i++)
        if (tx_same_position(module_at(plans, i)->start, loaded->executable->module->start) &&
            (rivals++ == 0 || plans->cached.at[i].last_used < plans->cached.at[stalest].last_used))
            stalest = i;
    plans->clock++;
    if (!TX_APPEND(&plans->arena, &plans->cached,
                   ((tx_cached_plan){ *loaded, plans->clock, plans->clock }))) {
        tx_loaded_plan_release(loaded);
        return tx_fail_memory(err);
    }
    plans->quick_count += loaded->is_quick;
    *loaded = (tx_loaded_plan){ 0 };
    if (rivals == TX_MAX_PLANS) {
        remove_at(plans, stalest);
        tx_programs_trim(&plans->loader.device->programs);
    }
    return TX_OK;
}

/* The plan's sizes are filled in. NULL if none accepts the cells. */
static tx_cached_plan *search(tx_plans *plans, tx_position start, const tx_cell_view *cells, bool is_quick)
{
    for (size_t i = 0; i < plans->cached.count; i++) {
        tx_cached_plan *cached = &plans->cached.at[i];
        tx_executable *executable = cached->loaded.executable;
        if (cached->loaded.is_quick == is_quick && tx_same_position(executable->module->start, start) &&
            tx_module_accepts(executable->module, cells, executable->sizes)) {
            cached->last_used = ++plans->clock;
            return cached;
        }
    }
    return NULL;
}

/* ---- The background ---- */

/* All of them, or the one that was `made` then, if that has no open sizes. */
static void drop_quick(tx_plans *plans, uint64_t made)
{
    size_t before = plans->quick_count;
    for (size_t i = plans->cached.count; i-- > 0;)
        if (plans->cached.at[i].loaded.is_quick &&
            (!made || (plans->cached.at[i].made == made && !module_at(plans, i)->sizes.symbols.count)))
            remove_at(plans, i);
    if (before && !plans->quick_count) {
        trim_weights(plans);
        tx_runner_release_scratch(plans->runner);
    }
}

/* A job that has failed leaves its sizes to the quick plan. */
static tx_status adopt(tx_plans *plans, tx_job *job, tx_error *err)
{
    plans->loader.plans_made += job->loader.plans_made;
    plans->loader.programs_built += job->loader.programs_built;
    if (job->loader.group_limit)
        plans->loader.group_limit = job->loader.group_limit;
    tx_runner_forget(plans->runner);
    if (job->status != TX_OK && job->loader.weights_overflow) {
        tx_widening_give_up(plans->widening);
        return TX_OK;
    }
    if (job->status != TX_OK) {
        (void)TX_APPEND(&plans->arena, &plans->failed_jobs, job->key);
        tx_error line;
        tx_error_set(&line, "staying with the general kernels: %s", job->error.text);
        return tx_report(plans->loader.progress, line.text, 0, 1, err);
    }
    if (search(plans, job->request.start, &job->request.cells, false))
        return TX_OK;
    tx_background_prune(&plans->background, job->loaded.executable);
    return keep(plans, &job->loaded, err);
}

/* No plan may go in the middle of a run, where the host may be walking its graph. */
static tx_status adopt_all(tx_plans *plans, bool is_between_runs, tx_error *err)
{
    tx_status status = TX_OK;
    for (tx_job *job; status == TX_OK && (job = tx_background_take(&plans->background));) {
        status = adopt(plans, job, err);
        uint64_t served = job->status == TX_OK && is_between_runs ? job->origin : 0;
        tx_job_destroy(job);
        if (served)
            drop_quick(plans, served);
    }
    return status;
}

tx_status tx_plans_refresh(tx_plans *plans, tx_error *err)
{
    TX_TRY(adopt_all(plans, true, err));
    if (plans->quick_count && plans->runner->was_quick)
        plans->quick_until = tx_seconds() + quick_idle_seconds;
    else if (plans->quick_count && tx_seconds() >= plans->quick_until)
        drop_quick(plans, 0);
    return TX_OK;
}

void tx_plans_insist(tx_plans *plans)
{
    plans->insistence++;
    if (plans->quick_count)
        tx_runner_forget(plans->runner);
}

void tx_plans_relent(tx_plans *plans)
{
    plans->insistence--;
    plans->quick_until = 0;
}

/* Sizes between the same powers of two mostly share a final plan. */
static uint64_t job_key(const tx_cached_plan *quick)
{
    const tx_executable *executable = quick->loaded.executable;
    uint64_t key = quick->made;
    for (size_t i = 0; i < executable->module->sizes.symbols.count; i++)
        key = tx_hash_word(key, (uint64_t)tx_ceil_pow2(executable->sizes[i]));
    return key;
}

/* An empty entry in the cache tells that a model like this one has been built for. Without it, compiling a
 * final plan only to look for its programs would delay the first result. */
static bool is_marked(const tx_plans *plans)
{
    void *mark = tx_cache_load(&plans->loader.device->cache, plans->loader.mark, &(size_t){ 0 });
    free(mark);
    return mark != NULL;
}

static void mark(const tx_plans *plans)
{
    if (!is_marked(plans))
        tx_cache_store(&plans->loader.device->cache, plans->loader.mark, "", 0);
}

static bool is_ordered(const tx_plans *plans, uint64_t key)
{
    for (size_t i = 0; i < plans->failed_jobs.count; i++)
        if (plans->failed_jobs.at[i] == key)
            return true;
    return tx_background_has(&plans->background, key);
}

static void order_final(tx_plans *plans, const tx_cached_plan *quick)
{
    const tx_module *module = quick->loaded.executable->module;
    const tx_compile_request request = tx_plans_request(plans, module->start);
    uint64_t key = job_key(quick);
    if (is_ordered(plans, key))
        return;
    tx_background_add(&plans->background, &plans->loader, &request, module, key, quick->made);
    mark(plans);
}

/* ---- Supplying the runner ---- */

tx_compile_request tx_plans_request(const tx_plans *plans, tx_position start)
{
    tx_cells *cells = &plans->runner->cells;
    return (tx_compile_request){ .model = plans->model,
                                 .start = start,
                                 .cells = tx_cells_view(cells),
                                 .ranges = plans->ranges,
                                 .has_growth = cells->has_growth,
                                 .precision = plans->widening->precision,
                                 .storage = plans->storage,
                                 .wide_nodes = plans->widening->nodes.at,
                                 .wide_node_count = plans->widening->nodes.count,
                                 .forced = plans->forced };
}

/* Weights that no half can hold turn the session to floats, unless only the tuner's trial has them. */
static tx_status add(tx_plans *plans, tx_position start, tx_build_purpose purpose, tx_cached_plan **out,
                     tx_error *err)
{
    tx_loaded_plan loaded;
    tx_status status;
    for (;;) {
        tx_compile_request request = tx_plans_request(plans, start);
        request.is_quick = purpose == TX_BUILD_AT_ONCE;
        status = tx_load_plan(&plans->loader, request, purpose, &loaded, err);
        if (status == TX_OK || !plans->loader.weights_overflow || plans->forced)
            break;
        tx_widening_give_up(plans->widening);
    }
    if (status == TX_OK)
        status = keep(plans, &loaded, err);
    *out = status == TX_OK ? &plans->cached.at[plans->cached.count - 1] : NULL;
    if (*out &&
        (*out)->loaded.executable->module->sizes.symbols.count) { /* it may be made for a witness's sizes */
        const tx_cell_view cells = tx_cells_view(&plans->runner->cells);
        (void)tx_module_accepts((*out)->loaded.executable->module, &cells, (*out)->loaded.executable->sizes);
    }
    trim_weights(plans);
    return status;
}

/* Whether to look for a final plan's programs before turning to the quick plan, which may be NULL. A segment
 * that has needed a quick plan leaves that to the background, unless the model is compiled. */
static bool may_be_cached(const tx_plans *plans, tx_position start, const tx_cached_plan *quick)
{
    if (plans->loader.compiled)
        return !quick || !is_ordered(plans, job_key(quick));
    for (size_t i = 0; i < plans->cached.count; i++)
        if (plans->cached.at[i].loaded.is_quick && tx_same_position(module_at(plans, i)->start, start))
            return false;
    return tx_programs_exist(&plans->loader.device->programs) || is_marked(plans);
}

/* Gives NULL where only a build of the final plan will do, or will tell what is wrong. */
static tx_status find_at_once(tx_plans *plans, tx_position start, const tx_cell_view *cells,
                              tx_cached_plan **out, tx_error *err)
{
    *out = search(plans, start, cells, true);
    tx_status status = TX_OK;
    if (may_be_cached(plans, start, *out)) {
        tx_cached_plan *final;
        status = add(plans, start, TX_BUILD_NOTHING, &final, err);
        *out = final ? final : search(plans, start, cells, true);
    }
    if (!*out && status != TX_CANCELLED)
        status = add(plans, start, TX_BUILD_AT_ONCE, out, err);
    if (*out && (*out)->loaded.is_quick)
        order_final(plans, *out);
    return status == TX_CANCELLED ? status : TX_OK;
}

static tx_status await_final(tx_plans *plans, tx_position start, const tx_cell_view *cells,
                             tx_cached_plan **out, tx_error *err)
{
    const tx_cached_plan *quick = search(plans, start, cells, true);
    if (!quick)
        return TX_OK;
    TX_TRY(tx_background_wait(&plans->background, job_key(quick), plans->loader.progress, err));
    TX_TRY(adopt_all(plans, false, err));
    *out = search(plans, start, cells, false);
    return TX_OK;
}

static tx_status find(void *context, tx_position start, tx_executable **out, tx_error *err)
{
    tx_plans *plans = context;
    const tx_cell_view cells = tx_cells_view(&plans->runner->cells);
    tx_cached_plan *found = search(plans, start, &cells, false);
    if (!found && plans->starts_quick)
        TX_TRY((plans->insistence ? await_final : find_at_once)(plans, start, &cells, &found, err));
    if (!found) {
        TX_TRY(add(plans, start, TX_BUILD_TO_KEEP, &found, err));
        mark(plans);
    }
    *out = found->loaded.executable;
    return TX_OK;
}

static tx_status replace(void *context, tx_executable *refused, size_t launch, const tx_error *cause,
                         tx_error *err)
{
    tx_plans *plans = context;
    size_t index = index_of(plans, refused);
    tx_loaded_plan *loaded = &plans->cached.at[index].loaded;
    tx_runner_forget(plans->runner);
    if (loaded->is_quick) { /* the general kernels have no other candidates */
        plans->starts_quick = false;
        remove_at(plans, index);
        return TX_OK;
    }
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
    trim_weights(plans);
    tx_runner_release_scratch(plans->runner);
}

void tx_plans_change_model(tx_plans *plans, const tx_model *model)
{
    remove_all(plans);
    plans->model = model;
}

void tx_plans_force(tx_plans *plans, const tx_way *way)
{
    tx_plans_drop(plans);
    plans->forced = way;
}

static const tx_held_slabs *holds_at(const void *context, size_t index)
{
    const tx_plans *plans = context;
    return index < plans->cached.count ? &plans->cached.at[index].loaded.executable->holds : NULL;
}

uint64_t tx_plans_weight_bytes(const tx_plans *plans)
{
    return tx_weights_bytes(&plans->loader.weights->final, holds_at, plans) +
           tx_weights_bytes(&plans->loader.weights->quick, holds_at, plans);
}

void tx_plans_close(tx_plans *plans)
{
    tx_background_close(&plans->background);
    remove_all(plans);
    trim_weights(plans);
    tx_programs_trim(&plans->loader.device->programs);
    tx_arena_release(&plans->arena);
}
