/* Building a plan's own kernels is the probe for a dialect, hidden instructions, persistent kernels and large
 * groups. A kernel that fails gives way to its next candidate, or takes one of those from the target. */
#include "session/loader.h"

#include "base/tasks.h"
#include "session/nvidia/ptx_trial.h"

void tx_loaded_plan_release(tx_loaded_plan *loaded)
{
    tx_executable_destroy(loaded->executable);
    tx_plan_destroy(loaded->plan);
    *loaded = (tx_loaded_plan){ 0 };
}

static tx_target target_of(const tx_loader *loader)
{
    tx_target target = tx_device_target(loader->device);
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

tx_status tx_load_programs(tx_loader *loader, tx_executable *executable, const tx_target *target,
                           tx_build_purpose purpose, tx_error *err)
{
    static const tx_progress silent;
    const tx_build_options options = { .purpose = purpose,
                                       .progress = purpose == TX_BUILD_TO_KEEP ? loader->progress : &silent,
                                       .diagnose = diagnose,
                                       .context = &(suspect){ loader->device, target },
                                       .built = &loader->programs_built };
    return tx_executable_build(executable, &options, err);
}

typedef struct {
    tx_executable *executable;
    tx_cl_queue *queue;
    tx_packer packer;
    atomic_bool stop;
    tx_status status;
    tx_error error;
} packing;

static void pack(void *context)
{
    packing *p = context;
    const tx_upload upload = { p->queue, tx_packer_source(&p->packer), &p->stop };
    p->status =
        tx_executable_upload(p->executable, 0, p->executable->module->launches.count, &upload, &p->error);
    tx_packer_release(&p->packer);
}

static tx_status build_and_pack(tx_loader *loader, tx_loaded_plan *loaded, tx_error *err)
{
    packing p = { .executable = loaded->executable, .queue = loader->queue, .packer.plan = loaded->plan };
    tx_task task;
    tx_task_start(&task, pack, &p);
    tx_status status = tx_load_programs(loader, loaded->executable, &loaded->target, TX_BUILD_TO_KEEP, err);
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
        tx_status status = tx_plan_replace(loaded->plan, index, err);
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
    tx_status status = take_next_candidate(loader, loaded, index, cause, err);
    size_t allowed = executable->steps[index].range.local;
    if (status == TX_DEVICE && allowed && allowed < launch->group_size)
        loader->group_limit = (uint32_t)allowed;
    return status;
}

static tx_status make_steps(tx_loader *loader, const tx_loaded_plan *loaded, bool *has_replaced,
                            tx_error *err)
{
    *has_replaced = false;
    for (size_t i = 0; i < loaded->executable->module->launches.count; i++) {
        tx_error cause;
        tx_status status = tx_executable_make_step(loaded->executable, i, &cause);
        if (status == TX_OK)
            continue;
        if (status != TX_DEVICE)
            return tx_fail(err, status, "%s", cause.text);
        TX_TRY(answer_refusal(loader, loaded, i, &cause, err));
        *has_replaced = true;
    }
    return TX_OK;
}

/* ---- Whole plans ---- */

/* It takes the module. The executable before it keeps its programs and weights alive meanwhile. */
static tx_status load_module(tx_loader *loader, tx_loaded_plan *loaded, tx_module *module, tx_error *err)
{
    for (;;) {
        tx_executable *before = loaded->executable;
        tx_status status = tx_executable_create(module, &loader->device->programs, loader->weights,
                                                &loaded->executable, err);
        if (status == TX_OK)
            status = build_and_pack(loader, loaded, err);
        tx_executable_destroy(before);
        TX_TRY(status);
        bool has_replaced;
        TX_TRY(make_steps(loader, loaded, &has_replaced, err));
        if (!has_replaced)
            return TX_OK;
        TX_TRY(tx_plan_export(loaded->plan, &module, err));
    }
}

tx_status tx_load_plan(tx_loader *loader, tx_compile_request request, tx_loaded_plan *out, tx_error *err)
{
    request.choice = tx_device_choice;
    request.choice_context = loader->device;
    loader->weights_overflow = false;
    for (;;) {
        request.target = target_of(loader);
        *out = (tx_loaded_plan){ .target = request.target };
        tx_module *module;
        TX_TRY(tx_compile(&request, &module, &out->plan, err));
        loader->plans_made++;
        tx_status status = load_module(loader, out, module, err);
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
        status = load_module(loader, loaded, module, err);
    if (status == TX_OK)
        return TX_OK;
    bool can_plan_again = status == TX_DEVICE && has_lost_features(loader, &loaded->target);
    tx_loaded_plan_release(loaded);
    return can_plan_again ? TX_OK : status;
}
