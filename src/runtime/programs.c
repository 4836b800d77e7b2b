/* Groups kernels into programs, in the order of their launches, so that the same model finds them cached. */
#include "runtime/programs.h"

#include "base/hash.h"
#include "hardware/nvidia/nvidia.h"
#include "opencl/program.h"

#include <stdlib.h>

/* Each program has a fixed cost, but a build cannot report progress or be cancelled. */
enum { KERNELS_PER_PROGRAM = 24 };

typedef struct {
    tx_programs *programs;
    const tx_module *module;
    const tx_build_options *options;
    tx_program **held;
    uint64_t prelude; /* a hash */
    bool prelude_builds;
    size_t done, total;
} builder;

/* Call it with the lock held. */
static tx_program *find(const builder *b, const tx_kernel *kernel)
{
    for (tx_program *program = b->programs->first; program; program = program->next) {
        if (program->prelude != b->prelude || (program->is_trial && b->options->purpose != TX_BUILD_TO_TRY))
            continue;
        for (size_t i = 0; i < program->kernel_count; i++)
            if (program->hashes[i] == kernel->hash)
                return program;
    }
    return NULL;
}

/* From here on, kernels go by their numbers in the module. With none, the program has one empty kernel. */
static tx_status compile(builder *b, const uint32_t *numbers, size_t count, cl_program *out, tx_error *err)
{
    static const tx_cache no_cache;
    const tx_kernel *kernels = b->module->kernels.at;
    const tx_cache *cache = b->options->purpose == TX_BUILD_TO_KEEP ? b->programs->cache : &no_cache;
    tx_text source = { 0 };
    tx_text_add(&source, "%s%s", b->module->prelude,
                count ? "" : "\nkernel void nothing(global int *unused) {}\n");
    for (size_t i = 0; i < count; i++)
        tx_text_add(&source, "\n%s", kernels[numbers[i]].source);
    const char *marker = count && kernels[*numbers].is_hidden ? TX_HIDDEN_PTX : NULL;
    bool was_cached = false;
    tx_status status = source.failed
                           ? tx_fail_memory(err)
                           : tx_cl_program_create(b->programs->context, cache, tx_text_string(&source),
                                                  marker, out, &was_cached, err);
    *b->options->built += status == TX_OK && !was_cached;
    tx_text_release(&source);
    return status;
}

/* If nothing builds, searching for the kernels at fault and trying other candidates would only waste time. */
static tx_status check_prelude(builder *b, tx_error *err)
{
    if (b->prelude_builds)
        return TX_OK;
    if (b->options->diagnose)
        TX_TRY(b->options->diagnose(b->options->context, b->module, err));
    cl_program program = NULL;
    TX_TRY(compile(b, NULL, 0, &program, err));
    tx_cl_program_release(b->programs->context, program);
    b->prelude_builds = true;
    return TX_OK;
}

static tx_status keep(builder *b, const uint32_t *numbers, size_t count, cl_program handle,
                      const tx_error *failure, tx_error *err)
{
    tx_program *program = calloc(1, sizeof *program + count * sizeof *program->hashes);
    if (!program) {
        tx_cl_program_release(b->programs->context, handle);
        return tx_fail_memory(err);
    }
    program->handle = handle;
    program->prelude = b->prelude;
    program->failure = *failure;
    program->is_trial = b->options->purpose == TX_BUILD_TO_TRY;
    program->holders = program->kernel_count = count;
    for (size_t i = 0; i < count; i++) {
        program->hashes[i] = b->module->kernels.at[numbers[i]].hash;
        b->held[numbers[i]] = program;
    }
    tx_lock_take(&b->programs->lock);
    program->next = b->programs->first;
    b->programs->first = program;
    tx_lock_give(&b->programs->lock);
    b->done += count;
    return TX_OK;
}

/* A refused program is halved until the kernels at fault stand alone. */
static tx_status build_program(builder *b, const uint32_t *numbers, size_t count, tx_error *err)
{
    TX_TRY(tx_report(b->options->progress, "building", b->done, b->total, err));
    cl_program handle = NULL;
    tx_error failure = { "" };
    tx_status status = compile(b, numbers, count, &handle, &failure);
    if (status != TX_OK && status != TX_DEVICE)
        return tx_fail(err, status, "%s", failure.text);
    if (status == TX_DEVICE)
        TX_TRY(check_prelude(b, err));
    if (status == TX_OK || count == 1 ||
        (b->options->purpose == TX_BUILD_TO_KEEP && b->module->kernels.at[*numbers].is_hidden))
        return keep(b, numbers, count, handle, &failure, err);
    TX_TRY(build_program(b, numbers, count / 2, err));
    return build_program(b, numbers + count / 2, count - count / 2, err);
}

/* Kernels of different kinds share no program. */
enum { PERSISTENT, HIDDEN, PLAIN, KINDS };

static int kind_of(const tx_kernel *kernel)
{
    return kernel->is_persistent ? PERSISTENT : kernel->is_hidden ? HIDDEN : PLAIN;
}

static tx_status build_evenly(builder *b, int kind, const uint32_t *numbers, size_t count, tx_error *err)
{
    size_t parts = kind == PERSISTENT ? count : (count + KERNELS_PER_PROGRAM - 1) / KERNELS_PER_PROGRAM;
    for (size_t part = 0; part < parts; part++) {
        size_t from = count * part / parts, to = count * (part + 1) / parts;
        TX_TRY(build_program(b, numbers + from, to - from, err));
    }
    return TX_OK;
}

/* Takes hold of the programs that exist for one kind. Appends the other kernels to `missing`, whose length is
 * `b->total`. Kernels are numbered in the order in which launches first name them. */
static void list_missing(builder *b, int kind, uint32_t *missing)
{
    const tx_module *module = b->module;
    for (size_t i = 0, unseen = 0; i < module->launches.count; i++) {
        uint32_t number = module->launches.at[i].kernel;
        if (number < unseen || kind_of(&module->kernels.at[number]) != kind)
            continue;
        unseen = number + 1;
        if ((b->held[number] = find(b, &module->kernels.at[number])))
            b->held[number]->holders++;
        else
            missing[b->total++] = number;
    }
}

tx_status tx_programs_acquire(tx_programs *programs, const tx_module *module, const tx_build_options *options,
                              tx_program **held, tx_error *err)
{
    builder b = { .programs = programs,
                  .module = module,
                  .options = options,
                  .held = held,
                  .prelude = tx_hash_string(0, module->prelude) };
    uint32_t *missing = calloc(module->kernels.count + 1, sizeof *missing);
    if (!missing)
        return tx_fail_memory(err);
    size_t starts[KINDS + 1] = { 0 };
    tx_lock_take(&programs->lock);
    for (int kind = 0; kind < KINDS; kind++) {
        list_missing(&b, kind, missing);
        starts[kind + 1] = b.total;
    }
    tx_lock_give(&programs->lock);
    tx_status status = TX_OK;
    for (int kind = 0; kind < KINDS && status == TX_OK; kind++)
        status = build_evenly(&b, kind, missing + starts[kind], starts[kind + 1] - starts[kind], err);
    if (status == TX_OK && b.total)
        status = tx_report(options->progress, "building", b.total, b.total, err);
    free(missing);
    return status;
}

void tx_programs_release(tx_programs *programs, tx_program *const *held, size_t count)
{
    tx_lock_take(&programs->lock);
    for (size_t i = 0; i < count; i++)
        if (held[i])
            held[i]->holders--;
    tx_lock_give(&programs->lock);
}

void tx_programs_trim(tx_programs *programs)
{
    tx_lock_take(&programs->lock);
    for (tx_program **link = &programs->first; *link;) {
        tx_program *program = *link;
        if (program->holders) {
            link = &program->next;
        } else {
            *link = program->next;
            tx_cl_program_release(programs->context, program->handle);
            free(program);
        }
    }
    tx_lock_give(&programs->lock);
}
