/* Builds and runs the kernel of a trial. */
#include "session/trials/trial.h"

#include "opencl/program.h"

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
