/* Brings a plan onto the device: builds its kernels, replaces those that fail, and binds its memory. */
#include "base/hash.h"
#include "base/integer.h"
#include "runtime/outcome.h"
#include "runtime/ptx_trial.h"

#include <stdlib.h>
#include <string.h>

enum { PACKER_STACK_BYTES = 8 << 20 };

typedef struct {
    tx_constants *constants;
    tx_plan *plan;
    atomic_bool stop;
    tx_status status;
    tx_error error;
} packing_job;

static void *pack(void *context)
{
    packing_job *job = context;
    tx_plan *plan = job->plan;
    job->status = tx_constants_load(job->constants, plan, plan->launches.at, plan->launches.count, &job->stop,
                                    &job->error);
    return NULL;
}

static bool start_packing(pthread_t *thread, packing_job *job)
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    bool started = pthread_attr_setstacksize(&attributes, PACKER_STACK_BYTES) == 0 &&
                   pthread_create(thread, &attributes, pack, job) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

/* A second thread has the graph and the queue to itself, while this one reads only finished source text. */
static tx_status build_and_pack(tx_session *session, tx_plan *plan, tx_error *err)
{
    packing_job job = { .constants = &session->constants, .plan = plan };
    pthread_t thread;
    bool threaded = start_packing(&thread, &job);
    tx_status status = tx_programs_build(&session->programs, plan, plan->launches.at, plan->launches.count,
                                         TX_BUILD_TO_KEEP, &session->progress, err);
    atomic_store(&job.stop, status != TX_OK);
    if (threaded)
        pthread_join(thread, NULL);
    else
        pack(&job);
    TX_TRY(status);
    return job.status == TX_OK ? TX_OK : tx_fail(err, job.status, "%s", job.error.text);
}

static const char *origin_of(const tx_launch *launch)
{
    return launch->node && launch->node->origins.count ? launch->node->origins.at[0] : "";
}

tx_error tx_rejection(const tx_launch *launch, size_t index, const tx_error *cause)
{
    tx_error line;
    tx_error_set(&line, "rejected launch %zu %s | %s | %s", index, launch->kernel.name, launch->schedule,
                 cause->text);
    return line;
}

static tx_status report_rejected(const tx_session *session, const tx_plan *plan, size_t index,
                                 const tx_error *cause, tx_error *err)
{
    tx_error line = tx_rejection(&plan->launches.at[index], index, cause);
    return tx_report(&session->progress, line.text, index, plan->launches.count, err);
}

static tx_status take_next_candidate(const tx_session *session, tx_plan *plan, size_t index,
                                     const tx_error *cause, tx_error *err)
{
    TX_TRY(report_rejected(session, plan, index, cause, err));
    const tx_launch failed = plan->launches.at[index];
    bool is_hopeless = tx_device_refmay_be_large(session->device, &plan->target, plan->prelude);
    for (uint32_t candidate = failed.candidate + 1; candidate < failed.candidate_count && !is_hopeless;
         candidate++) {
        tx_launch next;
        tx_status status = tx_plan_variant(plan, index, candidate, &next, err);
        if (status == TX_OK)
            plan->launches.at[index] = next;
        if (status == TX_OK || status == TX_NO_MEMORY)
            return status;
    }
    if (failed.is_link)
        atomic_store(&session->device->chains_failed, true);
    return tx_fail(err, TX_DEVICE, "node '%.100s', kernel %s: %s", origin_of(&failed), failed.kernel.name,
                   cause->text);
}

/* Creates the missing steps, except for launches that had to take another candidate. */
static tx_status create_steps(tx_session *session, tx_executable *executable, bool *replaced, tx_error *err)
{
    tx_plan *plan = executable->plan;
    *replaced = false;
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tx_launch *launch = &plan->launches.at[i];
        tx_step *step = &executable->steps[i];
        tx_error cause;
        tx_status status =
            step->range.kernel ? TX_OK : tx_step_create(step, &session->programs, launch, &cause);
        if (status == TX_OK)
            continue;
        if (status != TX_DEVICE)
            return tx_fail(err, status, "%s", cause.text);
        bool hides_ptx = tx_kernel_hides_ptx(plan, &launch->kernel);
        if ((hides_ptx || launch->is_link) &&
            !tx_programs_find(&session->programs, &launch->kernel)->handle) {
            atomic_store(hides_ptx ? &session->device->wgmma_failed : &session->device->chains_failed, true);
            TX_TRY(report_rejected(session, plan, i, &cause, err));
            return tx_fail(err, TX_DEVICE, "kernel %s: %s", launch->kernel.name, cause.text);
        }
        status = take_next_candidate(session, plan, i, &cause, err);
        if (status == TX_DEVICE && step->range.local && step->range.local < launch->group_size)
            session->group_limit = (uint32_t)step->range.local;
        TX_TRY(status);
        *replaced = true;
    }
    return TX_OK;
}

tx_status tx_executable_load(tx_session *session, tx_executable *executable, tx_error *err)
{
    tx_plan *plan = executable->plan;
    for (bool replaced = true; replaced;) {
        TX_TRY(build_and_pack(session, plan, err));
        TX_TRY(create_steps(session, executable, &replaced, err));
    }
    tx_memory_release(&executable->memory);
    free(executable->places);
    executable->places = calloc(plan->blocks.count + 1, sizeof *executable->places);
    if (!executable->places)
        return tx_fail_memory(err);
    for (size_t i = 0; i < plan->launches.count; i++)
        tx_constants_place(&session->constants, plan, &plan->launches.at[i], executable->places);
    return tx_session_place_status(session, executable, err);
}

static tx_status make_plan(tx_session *session, tx_plan_request *request, tx_plan **out, tx_error *err)
{
    request->is_exact = false;
    tx_status status = tx_plan_create(request, out, err);
    if (status == TX_UNSUPPORTED &&
        session->slots.has_varied) { /* it may still compile for these sizes alone */
        request->is_exact = true;
        status = tx_plan_create(request, out, err);
    }
    session->stats.plans_made += status == TX_OK;
    return status;
}

static tx_status create_for(tx_session *session, tx_plan_request *request, tx_executable **out, tx_error *err)
{
    tx_executable *executable = calloc(1, sizeof *executable);
    if (!executable)
        return tx_fail_memory(err);
    tx_status status = make_plan(session, request, &executable->plan, err);
    if (status == TX_OK) {
        executable->steps = calloc(executable->plan->launches.count + 1, sizeof *executable->steps);
        status = executable->steps ? tx_executable_load(session, executable, err) : tx_fail_memory(err);
    }
    if (status == TX_OK)
        *out = executable;
    else
        tx_executable_destroy(session, executable);
    return status;
}

static tx_target target_of(const tx_session *session)
{
    tx_target target = tx_device_target(session->device);
    if (session->group_limit) {
        target.max_group_size = session->group_limit;
        target.chain = (tx_chain_rules){ 0 };
    }
    return target;
}

/* Building the plan's own kernels is the probe for PTX, wgmma, chains and large groups: a failure takes one
 * of them from the target. */
tx_status tx_executable_create(tx_session *session, const tx_onnx_graph *source, size_t first,
                               tx_executable **out, tx_error *err)
{
    *out = NULL;
    for (;;) {
        tx_plan_request request = { .model = session->model,
                                    .source = source,
                                    .first = first,
                                    .surroundings = tx_slots_surroundings(&session->slots),
                                    .has_growth = session->slots.has_growth,
                                    .target = target_of(session),
                                    .precision = session->widening.precision,
                                    .storage = session->storage,
                                    .wide_nodes = session->widening.nodes.at,
                                    .wide_node_count = session->widening.nodes.count,
                                    .choice = tx_device_choice,
                                    .choice_context = session->device,
                                    .algorithm = session->algorithm };
        tx_status status = create_for(session, &request, out, err);
        tx_target left = target_of(session);
        if (status != TX_OK && session->constants.has_overflowed &&
            session->widening.precision == TX_PRECISION_F16 && !session->algorithm)
            tx_widening_give_up(&session->widening);
        else if (status != TX_DEVICE || tx_target_hash(&request.target) == tx_target_hash(&left))
            return status;
    }
}

void tx_executable_destroy(tx_session *session, tx_executable *executable)
{
    tx_replay_forget(&executable->replay);
    /* Newest first: PoCL searches a list that starts there. */
    for (size_t i = executable->steps ? executable->plan->launches.count : 0; i-- > 0;)
        tx_step_release(&executable->steps[i], &session->device->context);
    free(executable->steps);
    free(executable->places);
    tx_memory_release(&executable->memory);
    if (executable->plan)
        tx_plan_destroy(executable->plan);
    free(executable);
}

/* Gives the executable a new plan, for what is left of the target. */
static tx_status plan_again(tx_session *session, tx_executable *executable, tx_error *err)
{
    const tx_segment *segment = &executable->plan->segment;
    tx_executable *other, old = *executable;
    TX_TRY(tx_executable_create(session, segment->source, segment->first, &other, err));
    *executable = *other;
    *other = old;
    tx_executable_destroy(session, other);
    tx_session_collect_constants(session);
    return TX_OK;
}

tx_status tx_executable_replace(tx_session *session, tx_executable *executable, size_t launch,
                                const tx_error *cause, tx_error *err)
{
    executable->binding = 0;
    tx_replay_forget(&executable->replay);
    tx_step_release(&executable->steps[launch], &session->device->context);
    tx_status status = take_next_candidate(session, executable->plan, launch, cause, err);
    if (status == TX_OK)
        status = tx_executable_load(session, executable, err);
    tx_target left = target_of(session);
    bool has_lost_features = tx_target_hash(&executable->plan->target) != tx_target_hash(&left);
    return status == TX_DEVICE && has_lost_features ? plan_again(session, executable, err) : status;
}

static tx_status place_ports(tx_session *session, tx_executable *executable, tx_error *err)
{
    const tx_plan *plan = executable->plan;
    for (size_t i = 0; i < plan->blocks.count; i++) {
        const tx_block *block = &plan->blocks.at[i];
        bool is_input = block->kind == TX_BLOCK_INPUT;
        if ((!is_input && block->kind != TX_BLOCK_OUTPUT) || block->first > block->last) /* or unused */
            continue;
        const size_t *slots = is_input ? plan->segment.inputs.at : plan->segment.outputs.at;
        tx_datum *datum = session->slots.at[slots[block->value->port]].datum;
        TX_TRY(tx_datum_to_device(&session->slots, datum, err));
        TX_TRY(tx_datum_place(&session->slots, datum, block->value, &executable->places[i], err));
    }
    return TX_OK;
}

tx_binder tx_executable_binder(tx_session *session, const tx_executable *executable)
{
    return (tx_binder){ &session->queue,     executable->plan,    executable->places,
                        executable->symbols, session->chain_mode, &session->status_word.mailbox.memory };
}

/* Covers all that the steps are bound to. */
static uint64_t hash_binding(const tx_session *session, const tx_executable *executable)
{
    uint64_t hash = tx_hash_bytes(session->chain_mode, executable->symbols, sizeof executable->symbols);
    for (size_t i = 0; i < executable->plan->blocks.count; i++)
        hash = tx_hash_word(tx_hash_word(hash, executable->places[i].memory.serial),
                            executable->places[i].offset);
    return hash;
}

static tx_status check_uses(const tx_executable *executable, const tx_launch *launch, tx_error *err)
{
    for (const tx_binding *use = launch->bindings; use < launch->bindings + launch->binding_count; use++)
        if (tx_cl_memory_check_use(&executable->places[use->block].memory, use->is_written, err) != TX_OK)
            return tx_fail_within(err, TX_MISUSE, "tensor '%s'",
                                  executable->plan->blocks.at[use->block].value->name);
    return TX_OK;
}

static tx_status bind_steps(tx_session *session, tx_executable *executable, tx_error *err)
{
    const tx_plan *plan = executable->plan;
    tx_binder binder = tx_executable_binder(session, executable);
    uint64_t binding = hash_binding(session, executable);
    if (binding == executable->binding)
        return TX_OK;
    executable->binding = 0;
    tx_replay_forget(&executable->replay);
    executable->launch_count = 0;
    for (size_t i = 0, covered = 0; i < plan->launches.count; i++) {
        const tx_launch *launch = &plan->launches.at[i];
        tx_step *step = &executable->steps[i];
        step->range.global = step->span = 0;
        TX_TRY(check_uses(executable, launch, err));
        tx_status status =
            i < covered ? TX_OK : tx_bind_launches(&binder, step, launch, plan->launches.count - i, err);
        if (status != TX_OK)
            return tx_fail_within(err, status, "node '%s', kernel %s", origin_of(launch),
                                  launch->kernel.name);
        covered += step->span;
        executable->launch_count += step->span > 0;
    }
    executable->binding = binding;
    return TX_OK;
}

/* Placing costs more than a small model's run. So memory is placed for the largest sizes so far, and somewhat
 * ahead of one that grows, and other sizes keep those places. */
static tx_status make_room(tx_executable *executable, tx_error *err)
{
    const tx_plan *plan = executable->plan;
    const int64_t *symbols = executable->symbols;
    tx_memory_plan *memory = &executable->memory;
    if (memory->spots) {
        if (tx_memory_fits(memory, plan, symbols))
            return TX_OK;
        for (size_t i = 0; i < TX_MAX_SYMBOLS; i++)
            if (symbols[i] > executable->room[i])
                executable->room[i] = tx_max(symbols[i], executable->room[i] + executable->room[i] / 8);
        if (tx_memory_place(memory, plan, executable->room, NULL) == TX_OK &&
            tx_memory_fits(memory, plan, symbols))
            return TX_OK;
    }
    memcpy(executable->room, symbols, sizeof executable->room);
    tx_status status = tx_memory_place(memory, plan, symbols, err);
    if (status != TX_OK)
        tx_memory_release(memory);
    return status;
}

tx_status tx_executable_bind(tx_session *session, tx_executable *executable, const int64_t *symbols,
                             tx_error *err)
{
    const tx_plan *plan = executable->plan;
    if (!executable->memory.spots || memcmp(symbols, executable->symbols, sizeof executable->symbols) != 0) {
        memcpy(executable->symbols, symbols, sizeof executable->symbols);
        TX_TRY(make_room(executable, err));
    }
    TX_TRY(tx_heaps_place(&session->heaps, plan, &executable->memory, executable->places, err));
    TX_TRY(place_ports(session, executable, err));
    return bind_steps(session, executable, err);
}
