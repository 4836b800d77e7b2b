/* Runs the kernel of a trial, and keeps the verdicts of models. */
#include "session/trials/trial.h"

#include "base/hash.h"
#include "opencl/program.h"

#include <stdlib.h>

typedef struct {
    cl_program program;
    tx_cl_range range;
    tx_cl_memory memory;
    tx_cl_queue queue;
} attempt;

/* Reading the result brings out a failure that the driver reports only once the kernel is due. */
static tx_status run(const tx_cl_context *context, attempt *a, const char *kernel, void *data, size_t size)
{
    TX_TRY(tx_cl_kernel_create(context, a->program, kernel, &a->range.local, &a->range.kernel, NULL));
    TX_TRY(tx_cl_buffer_create(context, size, &a->memory, NULL));
    TX_TRY(
        tx_cl_kernel_set(context, a->range.kernel, 0, (const void *)&a->memory.handle, sizeof(cl_mem), NULL));
    /* One that can time is never the caller's, which may be waiting for an event. */
    TX_TRY(tx_cl_queue_open(&a->queue, context, true, NULL));
    a->queue.wants_staging = false;
    TX_TRY(tx_cl_write(&a->queue, &a->memory, 0, data, size, NULL));
    TX_TRY(tx_cl_launch(&a->queue, &a->range, NULL));
    return tx_cl_read(&a->queue, &a->memory, 0, data, size, NULL);
}

tx_status tx_run_trial(tx_device *device, tx_text *source, const char *kernel, size_t items, void *data,
                       size_t size)
{
    const tx_cl_context *context = &device->context;
    attempt a = { .range = { .global = items, .local = items } };
    bool was_cached;
    tx_status status = source->failed ? TX_NO_MEMORY
                                      : tx_cl_program_create(context, &device->cache, source->data, NULL,
                                                             &a.program, &was_cached, NULL);
    if (status == TX_OK)
        status = run(context, &a, kernel, data, size);
    tx_cl_queue_close(&a.queue);
    tx_cl_memory_release(context, &a.memory);
    tx_cl_kernel_release(context, a.range.kernel);
    tx_cl_program_release(context, a.program);
    tx_text_release(source);
    return status;
}

tx_status tx_find_culprits(tx_device *device, const tx_model_trial *trial, unsigned *culprits,
                           bool *has_tried, tx_error *err)
{
    uint64_t key = tx_hash_string(tx_hash_string(device->context.device->identity, TX_VERSION), trial->name);
    key = tx_hash_word(tx_hash_word(key, tx_target_hash(&device->target)),
                       2U * trial->storage + trial->precision);
    size_t size = 0;
    void *stored = tx_cache_load(&device->cache, key, &size);
    *culprits = 0;
    *has_tried = stored && size == sizeof *culprits;
    if (*has_tried)
        memcpy(culprits, stored, size);
    free(stored);
    /* A caller that rewrites source would meet kernels that are not its model's. */
    if (*has_tried || !trial->progress || device->context.settings.rewrite_source)
        return TX_OK;
    const tx_session_options options = { .precision = trial->precision,
                                         .storage = trial->storage,
                                         .start = TX_START_FULL,
                                         .progress = trial->progress->call,
                                         .progress_context = trial->progress->context };
    tx_status status = trial->judge(device, &options, culprits, err);
    if (status == TX_CANCELLED || status == TX_NO_MEMORY)
        return status;
    if (status == TX_OK)
        tx_cache_store(&device->cache, key, culprits, sizeof *culprits);
    *has_tried = true;
    return TX_OK;
}
