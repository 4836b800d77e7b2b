/* A session's life and its statistics. */
#include "session/session.h"

#include "base/hash.h"
#include "onnx/import/import.h"
#include "onnx/read/decoder.h"
#include "opencl/loader.h"
#include "session/options.h"

#include <stdlib.h>

tx_status tx_session_check(const tx_session *session, tx_error *err)
{
    return session ? tx_cl_check_process("use the session", err)
                   : tx_fail(err, TX_MISUSE, "the session is NULL");
}

static tx_status open_runner(tx_session *session, tx_error *err)
{
    const tx_model *model = session->plans.model;
    size_t inputs = tx_model_input_count(model), outputs = tx_model_output_count(model);
    const tx_runner_options options = {
        .context = &session->device->context,
        .has_own_queue = session->is_trial,
        .max_alloc_bytes = session->device->target.max_alloc_bytes,
        .definitions = model->definition_count,
        .inputs = inputs + model->optional_inputs.count,
        .outputs = outputs,
        .random_cell = model->random_state ? (uint32_t)model->random_state->id : TX_NO_CELL,
        .read_image = tx_tensor_read,
        .supplier = tx_plans_supplier(&session->plans),
        .progress = &session->progress,
    };
    TX_TRY(tx_runner_open(&session->runner, &options, err));
    for (size_t i = 0; i < inputs; i++)
        tx_session_add_input(session);
    for (size_t i = 0; i < outputs; i++)
        tx_ports_add_output(&session->runner.ports, tx_model_output(model, i)->name);
    /* A compiled model has one plan for all masks. */
    for (size_t i = 0; i < model->graph->nodes.count && !session->plans.loader.compiled; i++) {
        const tx_onnx_definition *mask = tx_summed_mask(model->graph->nodes.at[i]);
        if (mask)
            session->runner.cells.at[mask->id].is_mask = true;
    }
    return TX_OK;
}

/* Uses what a compiled model holds for this device and these options. */
static tx_status use_compiled(tx_session *session, tx_error *err)
{
    tx_loader *loader = &session->plans.loader;
    const tx_compiled_code *code = tx_compiled_find(session->model, tx_session_code_key(session));
    if (!code)
        return TX_OK;
    loader->compiled = code;
    loader->choice = tx_compiled_choice;
    loader->choice_context = (void *)code;
    session->plans.ranges = &session->ranges;
    return tx_resolve_ranges(session->model, code->info.dims, code->info.dim_count, &session->arena,
                             &session->ranges, err);
}

/* Models that differ only in their weights have the same kernels. */
static uint64_t mark_of(const tx_session *session)
{
    uint64_t mark = tx_hash_string(tx_session_code_key(session), "mark 1");
    const tx_node_info *node;
    for (size_t i = 0; (node = tx_model_node(session->model, i)); i++)
        mark = tx_hash_string(mark, node->op_type);
    return mark;
}

static tx_status set_up(tx_session *session, tx_error *err)
{
    tx_device *device = session->device;
    const tx_session_options *options = &session->options;
    tx_start start;
    TX_TRY(tx_options_choose_start(options->start, &start, err));
    TX_TRY(tx_progress_throttle(&session->progress, options->progress_seconds, &session->arena, err));
    session->plans =
        (tx_plans){ .runner = &session->runner,
                    .loader = { .device = device,
                                .weights = tx_device_join_weights(device, session->model),
                                .queue = &session->runner.queue,
                                .progress = &session->progress,
                                .mark = mark_of(session),
                                .is_trial = session->is_trial,
                                .builds_ahead = session->is_trial,
                                .choice = tx_device_choice,
                                .choice_context = device },
                    .model = session->model,
                    .storage = options->storage,

                    /* The caller's function must see each source on the caller's thread. */
                    .starts_quick = start == TX_START_QUICK && !device->context.settings.rewrite_source,
                    .widening = &session->widening };
    if (!session->plans.loader.weights)
        return tx_fail_memory(err);
    TX_TRY(use_compiled(session, err));
    return open_runner(session, err);
}

uint64_t tx_session_code_key(const tx_session *session)
{
    const tx_device *device = session->device;
    uint64_t key = tx_hash_word(tx_hash_string(device->context.device->identity, TX_VERSION),
                                tx_target_hash(&device->target));
    return tx_hash_word(tx_hash_word(tx_hash_word(key, device->target.anonymous), session->options.precision),
                        session->options.storage);
}

static void release(tx_session *session)
{
    tx_model_weights *weights = session->plans.loader.weights;
    if (session->runner.queue.handle)
        (void)tx_cl_finish(&session->runner.queue, NULL);
    if (weights) {
        tx_plans_close(&session->plans);
        tx_device_leave_weights(session->device, weights);
    }
    tx_profiler_close(&session->profiler);
    tx_runner_close(&session->runner);
    tx_arena_release(&session->widening.arena);
    tx_arena_release(&session->arena);
    tx_model_destroy(session->own_model);
    free(session);
}

static tx_status create(tx_device *device, const tx_model *model, const tx_session_options *options,
                        bool is_trial, tx_session **out, tx_error *err)
{
    tx_session *session = malloc(sizeof *session);
    if (!session)
        return tx_fail_memory(err);
    *session = (tx_session){ .device = device,
                             .model = model,
                             .options = *options,
                             .is_trial = is_trial,
                             .progress = { options->progress, options->progress_context },
                             .widening.precision = options->precision };
    tx_status status = set_up(session, err);
    if (status == TX_OK)
        *out = session;
    else
        release(session);
    return status;
}

tx_status tx_session_create_trial(tx_device *device, const tx_model *model, const tx_session_options *options,
                                  tx_session **out, tx_error *err)
{
    return create(device, model, options, true, out, err);
}

tx_status tx_session_create(tx_device *device, const tx_model *model, const tx_session_options *options,
                            tx_session **out, tx_error *err)
{
    if (out)
        *out = NULL;
    if (!device || !model || !out)
        return tx_fail(err, TX_MISUSE, "tx_session_create: the device, the model or `out` is NULL");
    TX_TRY(tx_cl_check_process("create a session", err));
    tx_session_options chosen;
    TX_TRY(tx_options_read(&chosen, sizeof chosen, options, err));
    if (chosen.has_precision > 1)
        return tx_fail(err, TX_MISUSE, "has_precision must be 0 or 1");
    if (!chosen.has_precision && chosen.precision == TX_PRECISION_F32)
        TX_TRY(tx_default_precision(&chosen.precision, err));
    chosen.has_precision = 1;
    TX_TRY(tx_options_check_modes(chosen.precision, chosen.storage, err));
    TX_TRY(tx_model_check_operators(model, err));
    return create(device, model, &chosen, false, out, err);
}

void tx_session_destroy(tx_session *session)
{
    if (tx_session_check(session, NULL) == TX_OK)
        release(session);
}

tx_status tx_session_seed(tx_session *session, uint64_t seed, tx_error *err)
{
    TX_TRY(tx_session_check(session, err));
    tx_random_seed(&session->runner.random, seed);
    return TX_OK;
}

const tx_session_stats *tx_session_get_stats(tx_session *session)
{
    if (tx_session_check(session, NULL) != TX_OK)
        return session ? &session->stats : NULL;
    const tx_runner *runner = &session->runner;
    session->stats = (tx_session_stats){
        .launches = runner->launches,
        .plans_made = session->plans.loader.plans_made,
        .programs_built = session->plans.loader.programs_built,
        .problems_tuned = session->problems.tuned,
        .problems_improved = session->problems.improved,
        .device_bytes = tx_plans_weight_bytes(&session->plans) + tx_heaps_bytes(&runner->heaps) +
                        tx_cells_bytes(&runner->cells),
        .weight_bytes = runner->weight_bytes,
        .peak_live_bytes = runner->peak_live_bytes,
        .widened_nodes = session->widening.nodes.count,
        .precision = session->widening.precision,
        .is_quick = runner->was_quick,
        .pending_plans = tx_background_count(&session->plans.background),
    };
    return &session->stats;
}
