/* tx_session_compile: a second session meets many sizes, and the programs of its plans go into a file. */
#include "onnx/import/import.h"
#include "opencl/program.h"
#include "runtime/recipes.h"
#include "session/compiled/probes.h"
#include "session/options.h"
#include "session/plans/witnesses.h"

#include <inttypes.h>
#include <stdlib.h>

/* A probe that a first segment accepts costs nothing, unless later segments must be run. Those are run until
 * so many probes in a row have brought no plan. */
enum { PROBES = 4096, CALM_RUNS = 24, MOST_FAILURES = 256, MOST_PLANS = 256 };

typedef struct {
    tx_session *session; /* the second */
    tx_arena arena;
    TX_LIST(tx_dim_range) dims;
    tx_input_ranges axes;
    tx_probes probes;
    bool has_caches;
    TX_LIST(size_t) fruitful; /* the probes that have brought plans */
    tx_compiled_code code;
} compilation;

/* ---- Samples and ranges ---- */

static tx_status take_samples(compilation *c, tx_session *source, tx_error *err)
{
    size_t count = tx_model_input_count(source->model);
    tx_sample *samples = TX_NEW(&c->arena, tx_sample, count);
    c->probes.samples = samples;
    for (size_t i = 0; samples && i < count; i++) {
        const tx_port_info *port = tx_model_input(source->model, i);
        const tx_datum *given = source->runner.ports.inputs[i].cell->datum;
        if (!given && !port->has_shape)
            return tx_fail(err, TX_MISUSE, "input '%s' has no declared shape, so it needs a value",
                           port->name);
        void *data = given ? TX_NEW(&c->arena, uint8_t, given->bytes) : NULL;
        samples[i] = (tx_sample){ given ? given->shape : port->shape, data, given ? given->bytes : 0,
                                  given && given->grows, given ? given->growing_axis : 0 };
        c->has_caches |= samples[i].grows;
        if (data)
            TX_TRY(tx_datum_read(&source->runner.cells, given, data, err));
    }
    return c->arena.failed ? tx_fail_memory(err) : TX_OK;
}

static tx_status resolve(compilation *c, tx_error *err)
{
    return c->arena.failed
               ? tx_fail_memory(err)
               : tx_resolve_ranges(c->probes.model, c->dims.at, c->dims.count, &c->arena, &c->axes, err);
}

/* Afterwards each open axis has a range. */
static tx_status take_ranges(compilation *c, const tx_compile_options *options, tx_error *err)
{
    const tx_model *model = c->probes.model;
    tx_compiled_info given = { .dims = options->dims, .dim_count = options->dim_count };
    for (size_t i = 0; !options->dim_count && tx_model_compiled(model, i); i++)
        given = *tx_model_compiled(model, i);
    for (size_t i = 0; i < given.dim_count; i++)
        (void)TX_APPEND(&c->arena, &c->dims, given.dims[i]);
    TX_TRY(resolve(c, err));
    const tx_port_info *port;
    for (size_t input = 0; (port = tx_model_input(model, input)); input++) {
        for (uint32_t axis = 0; axis < port->shape.rank; axis++) {
            if (port->shape.dims[axis] >= 0 || tx_find_range(&c->axes, input, axis))
                continue;
            int64_t size = c->probes.samples[input].shape.dims[axis];
            const tx_dim_range dim = { tx_arena_format(&c->arena, "%s:%" PRIu32, port->name, axis),
                                       size < 0 ? 1 : size, size < 0 ? 1 : size };
            (void)TX_APPEND(&c->arena, &c->dims, dim);
            TX_TRY(resolve(c, err));
        }
    }
    c->code.info.dims = c->probes.dims = c->dims.at;
    c->code.info.dim_count = c->probes.dim_count = c->dims.count;
    c->probes.axes = &c->axes;
    return TX_OK;
}

/* ---- Gathering the code ---- */

static const char *note_choice(void *context, uint64_t problem)
{
    compilation *c = context;
    const char *schedule = tx_device_choice(c->session->device, problem);
    if (schedule && !tx_compiled_choice(&c->code, problem))
        (void)TX_APPEND(&c->arena, &c->code.tuning, ((tx_compiled_tuning){ problem, schedule }));
    return schedule;
}

static const tx_compiled_entry *find_entry(const compilation *c, uint64_t key)
{
    for (size_t i = 0; i < c->code.entries.count; i++)
        if (c->code.entries.at[i].key == key)
            return &c->code.entries.at[i];
    return NULL;
}

static void add_entry(compilation *c, uint64_t key, const void *data, size_t size)
{
    const tx_compiled_entry entry = { .key = key,
                                      .size = size,
                                      .data = tx_arena_copy(&c->arena, data, size) };
    (void)TX_APPEND(&c->arena, &c->code.entries, entry);
}

static void add_witness(compilation *c, const tx_module *module)
{
    const tx_witness own = tx_witness_of(module);
    for (size_t slot = 0; slot < TX_WITNESS_SLOTS && module->sizes.symbols.count && !module->is_quick;
         slot++) {
        uint64_t key = tx_witness_key(c->session->plans.loader.mark, module, slot);
        const tx_compiled_entry *known = find_entry(c, key);
        if (!known)
            add_entry(c, key, &own, sizeof own);
        if (!known || !known->data || memcmp(known->data, &own, sizeof own) == 0)
            return;
    }
}

static tx_status add_programs(compilation *c, const tx_executable *executable, tx_error *err)
{
    const tx_cl_context *context = &c->session->device->context;
    const tx_cache cache = tx_loader_cache(&c->session->plans.loader);
    size_t count = executable->module->kernels.count, size = 0;
    for (size_t i = 0; i < count; i++) {
        const tx_program *program = executable->program_of[i];
        if (!program || !program->handle || find_entry(c, program->key))
            continue;
        char *binary = tx_cache_load(&cache, program->key, &size);
        binary = binary ? binary : tx_cl_program_binary(context, program->handle, &size);
        if (!binary)
            return tx_fail(err, TX_DEVICE, "the driver does not give out the programs that it has built");
        add_entry(c, program->key, binary, size);
        free(binary);
    }
    for (size_t i = 0; i < executable->module->launches.count; i++) /* loading may have made choices too */
        (void)note_choice(c, executable->module->launches.at[i].notes.problem);
    add_witness(c, executable->module);
    tx_text recipe = { 0 };
    tx_programs_list(&recipe, executable->program_of, count);
    uint64_t key = tx_recipe_key(context, executable->module);
    if (recipe.length && !find_entry(c, key))
        add_entry(c, key, recipe.data, recipe.length);
    bool failed = recipe.failed || c->arena.failed;
    tx_text_release(&recipe);
    return failed ? tx_fail_memory(err) : TX_OK;
}

/* With these, even a size outside the ranges starts without a build. A device that refuses them does without.
 */
static tx_status add_general_kernels(compilation *c, tx_error *err)
{
    tx_plans *plans = &c->session->plans;
    TX_TRY(tx_probe_feed(&c->probes, c->fruitful.at[0], c->session, err));
    tx_compile_request request = tx_plans_request(plans, (tx_position){ 0 });
    request.is_quick = true;
    tx_loaded_plan loaded;
    tx_status status = tx_load_plan(&plans->loader, request, TX_BUILD_TO_KEEP, &loaded, err);
    if (status != TX_OK)
        return status == TX_CANCELLED ? status : TX_OK;
    status = add_programs(c, loaded.executable, err);
    tx_loaded_plan_release(&loaded);
    return status;
}

/* ---- Probing ---- */

typedef struct {
    const compilation *c;
    size_t number;
    tx_cell_view cells; /* the session's, for all but the shapes of the inputs */
} imagined;

static tx_outline imagined_outline(void *context, size_t cell)
{
    const imagined *view = context;
    const tx_onnx_uses *inputs = &view->c->probes.model->graph->inputs;
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->at[i].definition->id == cell)
            return (tx_outline){ .shape = tx_probe_shape(&view->c->probes, view->number, i),
                                 .grows = view->c->probes.are_steps && view->c->probes.samples[i].grows };
    return view->cells.outline(view->cells.context, cell);
}

static tx_form imagined_form(void *context, size_t cell)
{
    const imagined *view = context;
    return view->cells.form(view->cells.context, cell);
}

static tx_status imagined_element(void *context, size_t cell, int64_t position, tx_element *out,
                                  tx_error *err)
{
    const imagined *view = context;
    return view->cells.element(view->cells.context, cell, position, out, err);
}

/* The first segment's module that would serve a probe, or NULL. */
static const tx_module *find_first(const compilation *c, size_t number)
{
    const tx_plans *plans = &c->session->plans;
    imagined view = { c, number, tx_cells_view(&plans->runner->cells) };
    const tx_cell_view cells = { imagined_outline, imagined_form, imagined_element, &view };
    tx_runner_forget(plans->runner);
    for (size_t i = 0; i < plans->cached.count; i++) {
        tx_executable *executable = plans->cached.at[i].loaded.executable;
        if (tx_same_position(executable->module->start, (tx_position){ 0 }) &&
            tx_module_accepts(executable->module, &cells, executable->sizes))
            return executable->module;
    }
    return NULL;
}

static tx_status try_probe(compilation *c, size_t number, tx_error *err)
{
    TX_TRY(tx_probe_feed(&c->probes, number, c->session, err));
    TX_TRY(tx_session_prepare(c->session, err));
    return c->session->runner.current->module->is_last ? TX_OK : tx_session_run(c->session, err);
}

/* A model need not take all sizes in its ranges, but it must take some. */
static tx_status cover(compilation *c, tx_error *err)
{
    tx_plans *plans = &c->session->plans;
    size_t calm = 0, failures = 0, first_plan = plans->loader.plans_made;
    tx_status first_failure = TX_OK;
    tx_error cause;
    c->fruitful.count = 0;
    for (size_t number = 0; number < PROBES && failures < MOST_FAILURES; number++) {
        const tx_module *first = find_first(c, number);
        if (first && (first->is_last || calm >= CALM_RUNS))
            continue;
        size_t made = plans->loader.plans_made;
        tx_status status = try_probe(c, number, &cause);
        if (status != TX_OK && status != TX_MISUSE && status != TX_MALFORMED && status != TX_UNSUPPORTED)
            return tx_fail(err, status, "%s", cause.text);
        if (status != TX_OK && failures++ == 0)
            first_failure = tx_fail(err, status, "%s", cause.text);
        calm = plans->loader.plans_made == made ? calm + (status == TX_OK) : 0;
        if (status == TX_OK && (plans->loader.plans_made > made || !c->fruitful.count) &&
            !TX_APPEND(&c->arena, &c->fruitful, number))
            return tx_fail_memory(err);
        for (size_t i = 0; i < plans->cached.count && plans->loader.plans_made > made; i++)
            TX_TRY(add_programs(c, plans->cached.at[i].loaded.executable, err));
        if (plans->loader.plans_made - first_plan > MOST_PLANS)
            return tx_fail(
                err, TX_UNSUPPORTED,
                "the ranges need over %d plans, as the model's kernels depend on exact sizes; narrow them",
                MOST_PLANS);
    }
    return c->fruitful.count ? TX_OK : first_failure;
}

/* Only the plans that come of tuning go into the file. */
static tx_status cover_and_tune(compilation *c, double seconds, tx_error *err)
{
    size_t entries = c->code.entries.count, choices = c->code.tuning.count;
    if (c->probes.are_steps) /* so that no plan for plain caches seems to serve */
        TX_TRY(tx_probe_feed(&c->probes, 0, c->session, err));
    TX_TRY(cover(c, err));
    if (seconds == 0)
        return TX_OK;
    for (size_t i = 0; i < c->fruitful.count; i++) {
        TX_TRY(tx_probe_feed(&c->probes, c->fruitful.at[i], c->session, err));
        TX_TRY(tx_session_tune(c->session, seconds / (double)c->fruitful.count, err));
    }
    tx_plans_drop(&c->session->plans);
    c->code.entries.count = entries;
    c->code.tuning.count = choices;
    return cover(c, err);
}

static tx_status compile(compilation *c, tx_session *source, const tx_compile_options *options,
                         const char *path, tx_error *err)
{
    TX_TRY(tx_compiled_check_writing(source->model, path, err));
    TX_TRY(take_samples(c, source, err));
    TX_TRY(take_ranges(c, options, err));
    tx_session_options settings = source->options;
    settings.size = sizeof settings;
    settings.start = TX_START_FULL;
    TX_TRY(tx_session_create(source->device, source->model, &settings, &c->session, err));
    tx_plans *plans = &c->session->plans;
    plans->ranges = &c->axes;
    for (size_t i = 0; i < plans->runner->ports.input_count; i++) /* as in the sessions that will open it */
        plans->runner->ports.inputs[i].cell->is_mask = false;
    plans->loader.builds_ahead = true;
    plans->loader.choice = note_choice;
    plans->loader.choice_context = c;
    double seconds = options->tune_seconds / (1 + c->has_caches);
    TX_TRY(cover_and_tune(c, seconds, err));
    TX_TRY(add_general_kernels(c, err));
    c->probes.are_steps = c->has_caches;
    if (c->has_caches)
        TX_TRY(cover_and_tune(c, seconds, err));
    return tx_compiled_write(source->model, &c->code, path, err);
}

tx_status tx_session_compile(tx_session *session, const tx_compile_options *options, const char *path,
                             tx_error *err)
{
    TX_TRY(tx_session_check(session, err));
    tx_compile_options chosen;
    TX_TRY(tx_options_read(&chosen, sizeof chosen, options, err));
    if (!path || (chosen.dim_count && !chosen.dims))
        return tx_fail(err, TX_MISUSE, "tx_session_compile: the path or `dims` is NULL");
    if (!(chosen.tune_seconds >= 0))
        return tx_fail(err, TX_MISUSE, "the time for tuning must not be negative");
    const tx_device_info *device = &session->device->info;
    compilation c = { .probes.model = session->model,
                      .code = { .key = tx_session_code_key(session),
                                .info = { .device = device->name,
                                          .driver = device->driver,
                                          .version = TX_VERSION,
                                          .precision = session->options.precision,
                                          .storage = session->options.storage } } };
    tx_status status = compile(&c, session, &chosen, path, err);
    tx_session_destroy(c.session);
    tx_arena_release(&c.arena);
    return status;
}
