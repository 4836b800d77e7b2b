/* Building a plan's own kernels is the probe for a dialect, hidden instructions, persistent kernels and large
 * groups. A kernel that fails gives way to its next candidate, or takes one of those from the target. */
#include "session/plans/loader.h"

#include "base/tasks.h"
#include "opencl/program.h"
#include "session/nvidia/ptx_trial.h"
#include "session/plans/witnesses.h"
#include "session/trials/trial.h"

#include <inttypes.h>
#include <stdlib.h>

void tx_loaded_plan_release(tx_loaded_plan *loaded)
{
    tx_executable_destroy(loaded->executable);
    tx_plan_destroy(loaded->plan);
    *loaded = (tx_loaded_plan){ 0 };
}

static tx_target target_of(const tx_loader *loader)
{
    tx_target target = tx_target_without(tx_device_target(loader->device), loader->doubted);
    if (loader->group_limit) {
        target.max_group_size = loader->group_limit;
        target.persistent = (tx_persistent_rules){ 0 };
    }
    return target;
}

static bool has_lost_features(const tx_loader *loader, const tx_target *before)
{
    const tx_target left = target_of(loader);
    return tx_target_hash(before) != tx_target_hash(&left);
}

/* ---- Programs and weights ---- */

typedef struct {
    tx_device *device;
    const tx_target *target;
} suspect;

static tx_status diagnose(void *context, const tx_module *module, tx_error *err)
{
    const suspect *s = context;
    return tx_device_refuses_ptx(s->device, s->target, module->prelude)
               ? tx_fail(err, TX_DEVICE, "the driver's compiler refuses PTX")
               : TX_OK;
}

tx_cache tx_loader_cache(const tx_loader *loader)
{
    tx_cache cache = loader->device->cache;
    cache.load_first = loader->compiled ? tx_compiled_load : NULL;
    cache.context = loader->compiled;
    return cache;
}

tx_status tx_load_programs(tx_loader *loader, tx_executable *executable, const tx_target *target,
                           tx_build_purpose purpose, tx_error *err)
{
    static const tx_progress silent;
    const tx_cache cache = tx_loader_cache(loader);
    const tx_build_options options = { .purpose = purpose,
                                       .cache = &cache,
                                       .is_ahead = loader->builds_ahead || purpose == TX_BUILD_IN_BACKGROUND,
                                       .progress = purpose == TX_BUILD_TO_TRY ? &silent : loader->progress,
                                       .diagnose = diagnose,
                                       .context = &(suspect){ loader->device, target },
                                       .built = &loader->programs_built };
    return tx_executable_build(executable, &options, err);
}

typedef struct {
    tx_executable *executable;
    const tx_loader *loader;
    tx_packer packer;
    atomic_bool stop;
    tx_status status;
    tx_error error;
} packing;

static bool stops(const void *context)
{
    const packing *p = context;
    return atomic_load(&p->stop) || (p->loader->stop && atomic_load(p->loader->stop));
}

static void pack(void *context)
{
    packing *p = context;
    const tx_upload upload = { p->loader->queue, tx_packer_source(&p->packer), stops, p };
    p->status =
        tx_executable_upload(p->executable, 0, p->executable->module->launches.count, &upload, &p->error);
    tx_packer_release(&p->packer);
}

static tx_status build_and_pack(tx_loader *loader, tx_loaded_plan *loaded, tx_build_purpose purpose,
                                tx_error *err)
{
    packing p = { .executable = loaded->executable, .loader = loader, .packer.plan = loaded->plan };
    tx_task task;
    tx_task_start(&task, pack, &p);
    tx_status status = tx_load_programs(loader, loaded->executable, &loaded->target, purpose, err);
    atomic_store(&p.stop, status != TX_OK);
    tx_task_finish(&task);
    loader->weights_overflow = p.packer.has_overflowed;
    TX_TRY(status);
    return p.status == TX_OK ? TX_OK : tx_fail(err, p.status, "%s", p.error.text);
}

/* ---- Kernels that fail ---- */

tx_error tx_rejection(const tx_module *module, const tx_launch *launch, size_t index, const tx_error *cause)
{
    tx_error line;
    tx_error_set(&line, "rejected launch %zu %s | %s | %s", index, module->kernels.at[launch->kernel].name,
                 launch->notes.schedule, cause->text);
    return line;
}

static tx_status report_rejected(const tx_loader *loader, const tx_module *module, size_t index,
                                 const tx_error *cause, tx_error *err)
{
    tx_error line = tx_rejection(module, &module->launches.at[index], index, cause);
    return tx_report(loader->progress, line.text, index, module->launches.count, err);
}

static tx_status take_next_candidate(const tx_loader *loader, const tx_loaded_plan *loaded, size_t index,
                                     const tx_error *cause, tx_error *err)
{
    const tx_module *module = loaded->executable->module;
    const tx_launch *failed = &module->launches.at[index];
    const tx_kernel *kernel = &module->kernels.at[failed->kernel];
    TX_TRY(report_rejected(loader, module, index, cause, err));
    if (!tx_device_refuses_ptx(loader->device, &loaded->target, module->prelude)) {
        tx_status status = tx_plan_replace(loaded->plan, index, failed->notes.candidate + 1, NULL, err);
        if (status != TX_UNSUPPORTED)
            return status;
    }
    if (kernel->is_persistent)
        tx_device_give_up(loader->device, TX_FEATURE_PERSISTENT);
    return tx_fail(err, TX_DEVICE, "node '%.100s', kernel %s: %s", tx_launch_node(failed), kernel->name,
                   cause->text);
}

static tx_status answer_refusal(tx_loader *loader, const tx_loaded_plan *loaded, size_t index,
                                const tx_error *cause, tx_error *err)
{
    const tx_executable *executable = loaded->executable;
    const tx_launch *launch = &executable->module->launches.at[index];
    const tx_kernel *kernel = &executable->module->kernels.at[launch->kernel];
    if ((kernel->is_hidden || kernel->is_persistent) && !executable->program_of[launch->kernel]->handle) {
        tx_device_give_up(loader->device, kernel->is_hidden ? TX_FEATURE_HIDDEN : TX_FEATURE_PERSISTENT);
        TX_TRY(report_rejected(loader, executable->module, index, cause, err));
        return tx_fail(err, TX_DEVICE, "kernel %s: %s", kernel->name, cause->text);
    }
    if (kernel->is_general) /* which has no other candidate, and whose limits are no final plan's */
        return tx_fail(err, TX_DEVICE, "kernel %s: %s", kernel->name, cause->text);
    tx_status status = take_next_candidate(loader, loaded, index, cause, err);
    size_t allowed = executable->steps[index].range.local;
    if (status == TX_DEVICE && allowed && allowed < launch->group_size)
        loader->group_limit = (uint32_t)allowed;
    return status;
}

/* What a launch has met while it gave way to other candidates because of spills. */
typedef struct {
    uint32_t tries, best;
    uint64_t least_bytes;
} spilling;

/* A kernel that spills gives way to the next candidates but the plain one, and the one that spills least
 * stays. That is remembered like a result of tuning, which may itself have chosen one that spills. */
static tx_status answer_spills(tx_loader *loader, const tx_loaded_plan *loaded, size_t index, spilling *s,
                               bool *has_replaced, tx_error *err)
{
    enum { MOST_TRIES = 3, HARMLESS_BYTES = 32 };
    const tx_launch_notes *notes = &loaded->executable->module->launches.at[index].notes;
    uint64_t bytes =
        tx_cl_kernel_spills(&loader->device->context, loaded->executable->steps[index].range.kernel);
    if (s->tries >= MOST_TRIES || (s->tries == 0 && (bytes <= HARMLESS_BYTES || notes->candidate_count < 3 ||
                                                     loader->choice(loader->choice_context, notes->problem))))
        return TX_OK;
    if (s->tries++ == 0 || bytes < s->least_bytes)
        *s = (spilling){ s->tries, notes->candidate, bytes };
    bool goes_on =
        bytes > HARMLESS_BYTES && s->tries < MOST_TRIES && notes->candidate + 2 < notes->candidate_count;
    const char *schedule = notes->schedule;
    if (goes_on || s->best != notes->candidate) {
        tx_error cause;
        tx_error_set(&cause, "it spills %" PRIu64 " bytes of registers", bytes);
        TX_TRY(report_rejected(loader, loaded->executable->module, index, &cause, err));
        tx_status status =
            tx_plan_replace(loaded->plan, index, goes_on ? notes->candidate + 1 : s->best, &schedule, err);
        *has_replaced |= status == TX_OK;
        TX_TRY(status == TX_UNSUPPORTED ? TX_OK : status);
    }
    s->tries = goes_on ? s->tries : MOST_TRIES;
    return goes_on ? TX_OK : tx_device_remember(loader->device, notes->problem, schedule, err);
}

static tx_status make_steps(tx_loader *loader, const tx_loaded_plan *loaded, spilling *spills,
                            bool *has_replaced, tx_error *err)
{
    *has_replaced = false;
    for (size_t i = 0; i < loaded->executable->module->launches.count; i++) {
        tx_error cause;
        tx_status status = tx_executable_make_step(loaded->executable, i, &cause);
        if (status == TX_OK) {
            TX_TRY(answer_spills(loader, loaded, i, &spills[i], has_replaced, err));
            continue;
        }
        if (status != TX_DEVICE)
            return tx_fail(err, status, "%s", cause.text);
        TX_TRY(answer_refusal(loader, loaded, i, &cause, err));
        *has_replaced = true;
    }
    return TX_OK;
}

/* ---- Whole plans ---- */

/* It takes the module. The executable before it keeps its programs and weights alive meanwhile. */
static tx_status load_until_settled(tx_loader *loader, tx_loaded_plan *loaded, tx_module *module,
                                    tx_weights *weights, tx_build_purpose purpose, spilling *spills,
                                    tx_error *err)
{
    for (;;) {
        tx_executable *before = loaded->executable;
        tx_status status =
            tx_executable_create(module, &loader->device->programs, weights, &loaded->executable, err);
        if (status == TX_OK)
            status = build_and_pack(loader, loaded, purpose, err);
        tx_executable_destroy(before);
        TX_TRY(status);
        bool has_replaced;
        TX_TRY(make_steps(loader, loaded, spills, &has_replaced, err));
        if (!has_replaced)
            return TX_OK;
        TX_TRY(tx_plan_export(loaded->plan, &module, err));
    }
}

static tx_status load_module(tx_loader *loader, tx_loaded_plan *loaded, tx_module *module,
                             tx_weights *weights, tx_build_purpose purpose, tx_error *err)
{
    spilling *spills = calloc(module->launches.count + 1, sizeof *spills);
    if (!spills)
        tx_module_destroy(module);
    tx_status status = spills ? load_until_settled(loader, loaded, module, weights, purpose, spills, err)
                              : tx_fail_memory(err);
    free(spills);
    return status;
}

/* Where a quick module's weights go: with the final ones if they are large and packed alike. NULL if they are
 * not, and the device could not hold both kinds. */
static tx_weights *quick_weights(const tx_loader *loader, const tx_compile_request *request,
                                 const tx_module *module)
{
    const uint64_t large = 128 << 20, memory = loader->device->info.memory_bytes;
    uint64_t bytes = 0;
    for (size_t i = 0; i < module->buffers.count; i++)
        bytes += module->buffers.at[i].kind == TX_BUFFER_WEIGHT
                     ? (uint64_t)module->buffers.at[i].bytes.constant
                     : 0;
    bool is_alike =
        request->precision == TX_PRECISION_F32 && !tx_halves_mma(&request->target) &&
        !tx_wants_images(&(tx_pass_options){ .target = &request->target, .storage = request->storage });
    return is_alike && bytes > large ? &loader->weights->final
           : bytes < memory / 4      ? &loader->weights->quick
                                     : NULL;
}

/* Products of bytes have their trial only once a plan has one. If they fail, it is compiled again. */
static tx_status compile(tx_loader *loader, tx_compile_request *request, const tx_progress *for_trials,
                         tx_module **module, tx_loaded_plan *out, tx_error *err)
{
    request->target = target_of(loader);
    *out = (tx_loaded_plan){ .target = request->target, .is_quick = request->is_quick };
    TX_TRY(tx_compile(request, module, &out->plan, err));
    if (!(*module)->multiplies_bytes || loader->is_trial)
        return TX_OK;
    tx_status status = tx_device_prove_bytes(loader->device, for_trials, err);
    if (status == TX_OK && !has_lost_features(loader, &request->target))
        return TX_OK;
    tx_module_destroy(*module);
    tx_loaded_plan_release(out);
    return status == TX_OK ? compile(loader, request, for_trials, module, out, err) : status;
}

tx_status tx_load_plan(tx_loader *loader, tx_compile_request request, tx_build_purpose purpose,
                       tx_loaded_plan *out, tx_error *err)
{
    request.choice = loader->choice;
    request.choice_context = loader->choice_context;
    loader->weights_overflow = false;
    if (request.precision == TX_PRECISION_F16 && !request.is_quick)
        tx_device_prove_unit(loader->device);
    const tx_progress *for_trials = purpose == TX_BUILD_NOTHING || loader->compiled ? NULL : loader->progress;
    if (!request.is_quick && !loader->is_trial)
        TX_TRY(tx_device_prove_families(loader->device, request.precision, request.storage, for_trials, err));
    for (;;) {
        tx_module *module;
        TX_TRY(compile(loader, &request, for_trials, &module, out, err));
        const tx_cache cache = tx_loader_cache(loader);
        if (!request.is_quick && !loader->wants_own_sizes &&
            !loader->device->context.settings.rewrite_source &&
            !tx_witness_follow(&loader->device->context, &cache, loader->mark, &request, &module,
                               &out->plan) &&
            purpose != TX_BUILD_NOTHING)
            tx_witness_store(&cache, loader->mark, module);
        tx_weights *weights =
            request.is_quick ? quick_weights(loader, &request, module) : &loader->weights->final;
        if (!weights)
            tx_module_destroy(module);
        tx_status status = weights ? load_module(loader, out, module, weights, purpose, err)
                                   : tx_fail(err, TX_NO_MEMORY, "the device cannot hold the weights twice");
        loader->plans_made += status == TX_OK || purpose != TX_BUILD_NOTHING;
        if (status != TX_OK)
            tx_loaded_plan_release(out);
        if (status != TX_DEVICE || !has_lost_features(loader, &request.target))
            return status;
    }
}

tx_status tx_load_replacement(tx_loader *loader, tx_loaded_plan *loaded, size_t launch, const tx_error *cause,
                              tx_error *err)
{
    tx_module *module;
    tx_status status = take_next_candidate(loader, loaded, launch, cause, err);
    if (status == TX_OK)
        status = tx_plan_export(loaded->plan, &module, err);
    if (status == TX_OK)
        status = load_module(loader, loaded, module, &loader->weights->final, TX_BUILD_TO_KEEP, err);
    if (status == TX_OK)
        return TX_OK;
    bool can_plan_again = status == TX_DEVICE && has_lost_features(loader, &loaded->target);
    tx_loaded_plan_release(loaded);
    return can_plan_again ? TX_OK : status;
}
