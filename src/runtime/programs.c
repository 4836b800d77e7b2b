/* The list of a device's programs, and finding a module's kernels in it or in the cache. */
#include "base/hash.h"
#include "runtime/build.h"
#include "runtime/recipes.h"

#include <stdlib.h>

static bool has_kernel(const uint64_t *hashes, size_t count, uint64_t hash)
{
    for (size_t i = 0; i < count; i++)
        if (hashes[i] == hash)
            return true;
    return false;
}

/* Takes hold of the program for each kernel that still lacks one. Call it with the lock held. */
static void take_hold(tx_build *b, tx_program *program)
{
    if (program->prelude != b->prelude || (program->is_trial && b->options->purpose != TX_BUILD_TO_TRY))
        return;
    for (size_t i = 0; i < b->launched.count; i++) {
        uint32_t number = b->launched.at[i];
        if (!b->held[number] &&
            has_kernel(program->hashes, program->kernel_count, b->module->kernels.at[number].hash)) {
            b->held[number] = program;
            program->holders++;
            program->is_general |= program->handle && b->module->kernels.at[number].is_general;
        }
    }
}

tx_status tx_build_keep(tx_build *b, const tx_ingredient *contents, cl_program handle,
                        const tx_error *failure, tx_error *err)
{
    tx_program *program = calloc(1, sizeof *program + contents->count * sizeof *program->hashes);
    if (!program) {
        tx_cl_program_release(b->programs->context, handle);
        return tx_fail_memory(err);
    }
    program->handle = handle;
    program->key = contents->key;
    program->prelude = b->prelude;
    program->failure = failure ? *failure : program->failure;
    program->is_trial = b->options->purpose == TX_BUILD_TO_TRY;
    program->kernel_count = contents->count;
    memcpy(program->hashes, contents->hashes, contents->count * sizeof *program->hashes);
    tx_lock_take(&b->programs->lock);
    program->next = b->programs->first;
    b->programs->first = program;
    take_hold(b, program);
    tx_lock_give(&b->programs->lock);
    return TX_OK;
}

/* ---- Recipes ---- */

static bool supplies_any(const tx_build *b, const tx_ingredient *program)
{
    for (size_t i = 0; i < b->launched.count; i++)
        if (!b->held[b->launched.at[i]] &&
            has_kernel(program->hashes, program->count, b->module->kernels.at[b->launched.at[i]].hash))
            return true;
    return false;
}

tx_status tx_build_follow_recipe(tx_build *b, tx_error *err)
{
    size_t size = 0;
    void *recipe = tx_cache_load(b->cache, tx_recipe_key(b->programs->context, b->module), &size);
    tx_status status = TX_OK;
    tx_ingredient program;
    cl_program handle;
    for (tx_bytes rest = { recipe, recipe ? size : 0 }; status == TX_OK && tx_recipe_next(&rest, &program);)
        if (supplies_any(b, &program) &&
            tx_cl_program_recall(b->programs->context, b->cache, program.key, &handle))
            status = tx_build_keep(b, &program, handle, NULL, err);
    free(recipe);
    return status;
}

void tx_programs_list(tx_text *recipe, tx_program *const *held, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (held[i] && held[i]->handle)
            tx_recipe_add(recipe, &(tx_ingredient){ held[i]->key, held[i]->kernel_count, held[i]->hashes });
}

/* ---- Acquiring and letting go ---- */

tx_status tx_programs_acquire(tx_programs *programs, const tx_module *module, const tx_build_options *options,
                              tx_program **held, tx_error *err)
{
    static const tx_cache no_cache;
    tx_build b = { .programs = programs,
                   .module = module,
                   .options = options,
                   .held = held,
                   .cache = options->purpose == TX_BUILD_TO_TRY ? &no_cache
                            : options->cache                    ? options->cache
                                                                : programs->cache,
                   .prelude = tx_hash_string(0, module->prelude) };
    /* Kernels are numbered in the order in which launches first name them. */
    for (size_t i = 0, unseen = 0; i < module->launches.count; i++) {
        uint32_t number = module->launches.at[i].kernel;
        if (number >= unseen && TX_APPEND(&b.arena, &b.launched, number))
            unseen = number + 1;
    }
    tx_lock_take(&programs->lock);
    for (tx_program *program = programs->first; program; program = program->next)
        take_hold(&b, program);
    tx_lock_give(&programs->lock);
    tx_status status = b.arena.failed ? tx_fail_memory(err) : tx_build_missing(&b, err);
    tx_arena_release(&b.arena);
    return status;
}

bool tx_programs_exist(tx_programs *programs)
{
    tx_lock_take(&programs->lock);
    const tx_program *program = programs->first;
    while (program && program->is_general)
        program = program->next;
    tx_lock_give(&programs->lock);
    return program != NULL;
}

void tx_programs_release(tx_programs *programs, tx_program *const *held, size_t count)
{
    tx_lock_take(&programs->lock);
    for (size_t i = 0; i < count; i++)
        if (held[i])
            held[i]->holders--;
    tx_lock_give(&programs->lock);
}

static void trim(tx_programs *programs, bool keeps_general)
{
    tx_lock_take(&programs->lock);
    for (tx_program **link = &programs->first; *link;) {
        tx_program *program = *link;
        if (program->holders || (keeps_general && program->is_general)) {
            link = &program->next;
        } else {
            *link = program->next;
            tx_cl_program_release(programs->context, program->handle);
            free(program);
        }
    }
    tx_lock_give(&programs->lock);
}

void tx_programs_trim(tx_programs *programs)
{
    trim(programs, true);
}

void tx_programs_close(tx_programs *programs)
{
    trim(programs, false);
}
