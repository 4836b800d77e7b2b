/* Groups kernels into programs, in the order of their launches, so that the same model finds them cached. */
#include "runtime/programs.h"

#include "base/hash.h"
#include "hardware/nvidia/nvidia.h"
#include "opencl/program.h"
#include "runtime/ptx_trial.h"

#include <stdlib.h>

/* Each program has a fixed cost, but a build cannot report progress or be cancelled. */
enum { KERNELS_PER_PROGRAM = 24 };

typedef struct {
    tx_programs *programs;
    const tx_plan *plan;
    const tx_progress *progress;
    tx_build_purpose purpose;
    uint64_t prelude; /* a hash */
    bool prelude_builds;
    size_t done, total;
} builder;

bool tx_kernel_hides_ptx(const tx_plan *plan, const tx_kernel *kernel)
{
    return kernel->is_hidden && tx_target_hides(&plan->target);
}

tx_program *tx_programs_find(const tx_programs *programs, const tx_kernel *kernel)
{
    for (tx_program *program = programs->first; program; program = program->next)
        for (size_t i = 0; i < program->kernel_count; i++)
            if (program->hashes[i] == kernel->hash)
                return program;
    return NULL;
}

static tx_status compile(builder *b, const tx_kernel *kernels, size_t count, cl_program *out, tx_error *err)
{
    static const tx_cache no_cache;
    tx_text source = { 0 };
    tx_text_add(&source, "%s", b->plan->prelude);
    for (size_t i = 0; i < count; i++)
        tx_text_add(&source, "\n%s", kernels[i].source);
    tx_device *device = b->programs->device;
    const char *marker = tx_kernel_hides_ptx(b->plan, kernels) ? TX_HIDDEN_PTX : NULL;
    bool was_cached = false;
    tx_status status = source.failed
                           ? tx_fail_memory(err)
                           : tx_cl_program_create(&device->context,
                                                  b->purpose == TX_BUILD_TO_KEEP ? &device->cache : &no_cache,
                                                  tx_text_string(&source), marker, out, &was_cached, err);
    b->programs->built += status == TX_OK && !was_cached;
    tx_text_release(&source);
    return status;
}

/* If nothing builds, searching for the kernels at fault and trying other candidates would only waste time. */
static tx_status check_prelude(builder *b, tx_error *err)
{
    static const tx_kernel empty = { .source = "kernel void nothing(global int *unused) {}\n" };
    if (b->prelude_builds)
        return TX_OK;
    if (tx_device_refmay_be_large(b->programs->device, &b->plan->target, b->plan->prelude))
        return tx_fail(err, TX_DEVICE, "the driver's compiler refuses PTX");
    cl_program program = NULL;
    TX_TRY(compile(b, &empty, 1, &program, err));
    tx_cl_program_release(&b->programs->device->context, program);
    b->prelude_builds = true;
    return TX_OK;
}

static tx_status keep(builder *b, const tx_kernel *kernels, size_t count, cl_program handle,
                      const tx_error *failure, tx_error *err)
{
    tx_program *program = calloc(1, sizeof *program + count * sizeof *program->hashes);
    if (!program) {
        tx_cl_program_release(&b->programs->device->context, handle);
        return tx_fail_memory(err);
    }
    program->handle = handle;
    program->prelude = b->prelude;
    program->failure = *failure;
    program->kernel_count = count;
    for (size_t i = 0; i < count; i++)
        program->hashes[i] = kernels[i].hash;
    program->next = b->programs->first;
    b->programs->first = program;
    b->done += count;
    return TX_OK;
}

/* A refused program is halved until the kernels at fault stand alone. */
static tx_status build_program(builder *b, const tx_kernel *kernels, size_t count, tx_error *err)
{
    TX_TRY(tx_report(b->progress, "building", b->done, b->total, err));
    cl_program handle = NULL;
    tx_error failure = { "" };
    tx_status status = compile(b, kernels, count, &handle, &failure);
    if (status != TX_OK && status != TX_DEVICE)
        return tx_fail(err, status, "%s", failure.text);
    if (status == TX_DEVICE)
        TX_TRY(check_prelude(b, err));
    if (status == TX_OK || count == 1 ||
        (b->purpose == TX_BUILD_TO_KEEP && tx_kernel_hides_ptx(b->plan, kernels)))
        return keep(b, kernels, count, handle, &failure, err);
    TX_TRY(build_program(b, kernels, count / 2, err));
    return build_program(b, kernels + count / 2, count - count / 2, err);
}

static tx_status build_evenly(builder *b, const tx_kernel *kernels, size_t count, tx_error *err)
{
    if (count && kernels->is_chain) {
        for (size_t i = 0; i < count; i++)
            TX_TRY(build_program(b, kernels + i, 1, err));
        return TX_OK;
    }
    size_t parts = (count + KERNELS_PER_PROGRAM - 1) / KERNELS_PER_PROGRAM;
    for (size_t part = 0; part < parts; part++) {
        size_t from = count * part / parts, to = count * (part + 1) / parts;
        TX_TRY(build_program(b, kernels + from, to - from, err));
    }
    return TX_OK;
}

/* Kernels of different kinds share no program. */
enum { KINDS = 3 };

static int kind_of(const tx_plan *plan, const tx_kernel *kernel)
{
    return kernel->is_chain ? 0 : tx_kernel_hides_ptx(plan, kernel) ? 1 : 2;
}

/* Appends the distinct missing kernels of one kind to `missing`, whose length is `b->total`. */
static void list_missing(builder *b, const tx_launch *launches, size_t count, int kind, tx_kernel *missing)
{
    for (size_t i = 0; i < count; i++) {
        const tx_kernel *kernel = &launches[i].kernel;
        if (kind_of(b->plan, kernel) != kind)
            continue;
        const tx_program *program = tx_programs_find(b->programs, kernel);
        bool skip = program && program->prelude == b->prelude;
        for (size_t k = 0; k < b->total && !skip; k++)
            skip = missing[k].hash == kernel->hash;
        if (!skip)
            missing[b->total++] = *kernel;
    }
}

tx_status tx_programs_build(tx_programs *programs, const tx_plan *plan, const tx_launch *launches,
                            size_t count, tx_build_purpose purpose, const tx_progress *progress,
                            tx_error *err)
{
    builder b = { .programs = programs,
                  .plan = plan,
                  .progress = progress,
                  .purpose = purpose,
                  .prelude = tx_hash_string(0, plan->prelude) };
    tx_kernel *missing = calloc(count + 1, sizeof *missing);
    if (!missing)
        return tx_fail_memory(err);
    size_t starts[KINDS + 1] = { 0 };
    for (int kind = 0; kind < KINDS; kind++) {
        list_missing(&b, launches, count, kind, missing);
        starts[kind + 1] = b.total;
    }
    tx_status status = TX_OK;
    for (int kind = 0; kind < KINDS && status == TX_OK; kind++)
        status = build_evenly(&b, missing + starts[kind], starts[kind + 1] - starts[kind], err);
    if (status == TX_OK && b.total)
        status = tx_report(progress, "building", b.total, b.total, err);
    free(missing);
    return status;
}

void tx_programs_mark(tx_programs *programs, const tx_plan *plan)
{
    for (size_t i = 0; i < plan->launches.count; i++) {
        tx_program *program = tx_programs_find(programs, &plan->launches.at[i].kernel);
        if (program)
            program->is_marked = true;
    }
}

void tx_programs_sweep(tx_programs *programs)
{
    for (tx_program **link = &programs->first; *link;) {
        tx_program *program = *link;
        if (program->is_marked) {
            program->is_marked = false;
            link = &program->next;
        } else {
            *link = program->next;
            tx_cl_program_release(&programs->device->context, program->handle);
            free(program);
        }
    }
}
