/* Brings a module onto the device, and binds its launches to memory. */
#include "runtime/executable.h"

#include "base/hash.h"
#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

tx_status tx_executable_create(tx_module *module, tx_programs *programs, tx_weights *weights,
                               tx_executable **out, tx_error *err)
{
    tx_executable *made = *out = malloc(sizeof *made);
    if (!made) {
        tx_module_destroy(module);
        return tx_fail_memory(err);
    }
    *made =
        (tx_executable){ .module = module,
                         .programs = programs,
                         .weights = weights,
                         .program_of = (tx_program **)calloc(module->kernels.count + 1, sizeof(tx_program *)),
                         .steps = calloc(module->launches.count + 1, sizeof *made->steps),
                         .places = calloc(module->buffers.count + 1, sizeof *made->places),
                         .sizes = tx_sizes_create(&module->sizes, NULL) };
    if (made->program_of && made->steps && made->places && made->sizes)
        return TX_OK;
    tx_executable_destroy(made);
    *out = NULL;
    return tx_fail_memory(err);
}

void tx_executable_destroy(tx_executable *executable)
{
    if (!executable)
        return;
    const tx_module *module = executable->module;
    tx_replay_forget(&executable->replay);
    /* Newest first: PoCL searches a list that starts there. */
    for (size_t i = executable->steps ? module->launches.count : 0; i-- > 0;)
        tx_step_release(&executable->steps[i], executable->programs->context);
    tx_programs_release(executable->programs, executable->program_of,
                        executable->program_of ? module->kernels.count : 0);
    if (executable->weights)
        tx_weights_release(executable->weights, &executable->holds);
    tx_cl_memory_release(executable->programs->context, &executable->tables);
    tx_placement_release(&executable->placement);
    free((void *)executable->program_of);
    free(executable->steps);
    free(executable->places);
    free(executable->sizes);
    tx_module_destroy(executable->module);
    free(executable);
}

/* ---- Loading ---- */

tx_status tx_executable_build(tx_executable *executable, const tx_build_options *options, tx_error *err)
{
    return tx_programs_acquire(executable->programs, executable->module, options, executable->program_of,
                               err);
}

tx_status tx_executable_upload(tx_executable *executable, size_t first, size_t count, const tx_upload *upload,
                               tx_error *err)
{
    const tx_module *module = executable->module;
    return tx_weights_acquire(executable->weights, module, &module->launches.at[first], count, upload,
                              &executable->holds, executable->places, err);
}

tx_status tx_executable_make_step(tx_executable *executable, size_t launch, tx_error *err)
{
    const tx_launch *made = &executable->module->launches.at[launch];
    return tx_step_create(&executable->steps[launch], executable->programs->context,
                          executable->program_of[made->kernel], executable->module, made, err);
}

/* ---- Binding ---- */

static bool place_ahead(tx_executable *executable)
{
    const tx_module *module = executable->module;
    for (size_t i = 0; i < TX_MAX_SYMBOLS; i++)
        if (executable->sizes[i] > executable->room[i])
            executable->room[i] = tx_max(executable->sizes[i], executable->room[i] + executable->room[i] / 8);
    int64_t *sizes = tx_sizes_create(&module->sizes, executable->room);
    bool fits = sizes && tx_placement_make(&executable->placement, module, sizes, NULL) == TX_OK &&
                tx_placement_fits(&executable->placement, module, executable->sizes);
    free(sizes);
    return fits;
}

/* Placing costs more than a small model's run. So memory is placed for the largest sizes so far, and somewhat
 * ahead of one that grows, and other sizes keep those places. */
static tx_status make_room(tx_executable *executable, tx_error *err)
{
    tx_placement *placement = &executable->placement;
    if (placement->spots &&
        (tx_placement_fits(placement, executable->module, executable->sizes) || place_ahead(executable)))
        return TX_OK;
    memcpy(executable->room, executable->sizes, sizeof executable->room);
    tx_status status = tx_placement_make(placement, executable->module, executable->sizes, err);
    if (status != TX_OK)
        tx_placement_release(placement);
    return status;
}

static tx_status write_tables(tx_executable *executable, tx_cl_queue *queue, tx_error *err)
{
    const tx_buffer *first = executable->module->buffers.at, *end = first + executable->module->buffers.count;
    size_t bytes = 0;
    for (const tx_buffer *buffer = first; buffer < end; buffer++)
        bytes += buffer->words ? (size_t)buffer->bytes.constant : 0;
    if (bytes == 0)
        return TX_OK;
    if (!executable->tables.handle)
        TX_TRY(tx_cl_buffer_create(queue->context, bytes, &executable->tables, err));
    uint32_t *words = malloc(bytes), *next = words;
    if (!words)
        return tx_fail_memory(err);
    for (const tx_buffer *buffer = first; buffer < end; buffer++) {
        if (!buffer->words)
            continue;
        executable->places[buffer - first] =
            (tx_place){ executable->tables, (size_t)(next - words) * sizeof *words };
        for (size_t i = 0; i < (size_t)buffer->bytes.constant / sizeof *words; i++)
            *next++ = (uint32_t)tx_size_of(buffer->words[i], executable->sizes);
    }
    tx_status status = tx_cl_write(queue, &executable->tables, 0, words, bytes, err);
    free(words);
    return status;
}

tx_status tx_executable_place(tx_executable *executable, tx_heaps *heaps, tx_error *err)
{
    if (!executable->placement.spots ||
        memcmp(executable->sizes, executable->placed, sizeof executable->placed) != 0) {
        executable->placed[0] = -1; /* no symbol has this value, so a failure is not taken for a success */
        TX_TRY(make_room(executable, err));
        TX_TRY(write_tables(executable, heaps->queue, err));
        memcpy(executable->placed, executable->sizes, sizeof executable->placed);
    }
    return tx_heaps_place(heaps, executable->module, &executable->placement, executable->places, err);
}

static uint64_t hash_binding(const tx_executable *executable, tx_stage_mode mode)
{
    const tx_module *module = executable->module;
    uint64_t hash = tx_hash_word(1, mode);
    for (size_t i = 0; i < module->buffers.count; i++)
        hash = (hash << 1 | hash >> 63) + tx_hash_word(tx_hash_word(i, executable->places[i].memory.serial),
                                                       executable->places[i].offset);
    for (const tx_launch *launch = module->launches.at; launch < module->launches.at + module->launches.count;
         launch++)
        if (launch->tiles.entry && module->kernels.at[launch->kernel].is_persistent)
            hash = tx_hash_word(hash, (uint64_t)tx_size_of(launch->tiles, executable->sizes));
    return hash;
}

static tx_status check_uses(const tx_executable *executable, const tx_launch *launch, tx_error *err)
{
    for (const tx_binding *use = launch->bindings; use < launch->bindings + launch->binding_count; use++)
        if (tx_cl_memory_check_use(&executable->places[use->buffer].memory, use->is_written, err) != TX_OK)
            return tx_fail_within(err, TX_MISUSE, "tensor '%s'",
                                  executable->module->buffers.at[use->buffer].name);
    return TX_OK;
}

tx_status tx_executable_bind(tx_executable *executable, tx_cl_queue *queue, tx_stage_mode mode,
                             const tx_cl_memory *status_word, tx_error *err)
{
    const tx_module *module = executable->module;
    const tx_binder binder = { queue, module, executable->places, executable->sizes, mode, status_word };
    uint64_t binding = hash_binding(executable, mode);
    bool is_placed = binding == executable->binding;
    if (is_placed && memcmp(executable->sizes, executable->bound, sizeof executable->bound) == 0)
        return TX_OK;
    executable->binding = 0;
    tx_replay_forget(&executable->replay);
    executable->launch_count = 0;
    for (size_t i = 0; !is_placed && i < module->launches.count; i++) {
        executable->steps[i].range.global = executable->steps[i].span = 0;
        TX_TRY(check_uses(executable, &module->launches.at[i], err));
    }
    for (size_t i = 0; i < module->launches.count; i += executable->steps[i].span) {
        const tx_launch *launch = &module->launches.at[i];
        tx_step *step = &executable->steps[i];
        tx_status status = is_placed
                               ? tx_bind_sizes(&binder, step, launch, err)
                               : tx_bind_launches(&binder, step, launch, module->launches.count - i, err);
        if (status != TX_OK)
            return tx_fail_within(err, status, "node '%s', kernel %s", tx_launch_node(launch),
                                  module->kernels.at[launch->kernel].name);
        executable->launch_count++;
    }
    executable->binding = binding;
    memcpy(executable->bound, executable->sizes, sizeof executable->bound);
    return TX_OK;
}
