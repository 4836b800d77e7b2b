/* An in-order command queue: launches, their pace and timing, and copies on the device. */
#include "opencl/queue.h"

#include <CL/cl_ext.h>

static cl_command_queue create_queue(const tx_cl_context *context, bool can_time, cl_int *code)
{
    static const cl_ulong hints[] = { [TX_PRIORITY_LOW] = CL_QUEUE_PRIORITY_LOW_KHR,
                                      [TX_PRIORITY_MEDIUM] = CL_QUEUE_PRIORITY_MED_KHR,
                                      [TX_PRIORITY_HIGH] = CL_QUEUE_PRIORITY_HIGH_KHR };
    const tx_cl_device *device = context->device;
    cl_command_queue_properties mode = can_time ? CL_QUEUE_PROFILING_ENABLE : 0;
    if (!context->settings.priority || !device->extensions.CreateCommandQueueWithProperties)
        return context->api->CreateCommandQueue(context->handle, device->id, mode, code);
    const cl_ulong properties[] = { CL_QUEUE_PRIORITY_KHR, hints[context->settings.priority],
                                    CL_QUEUE_PROPERTIES, mode, 0 };
    return device->extensions.CreateCommandQueueWithProperties(context->handle, device->id, properties, code);
}

tx_status tx_cl_queue_open(tx_cl_queue *queue, const tx_cl_context *context, bool can_time, tx_error *err)
{
    cl_int code = CL_SUCCESS;
    *queue = (tx_cl_queue){ .context = context, .wants_staging = context->device->info.is_discrete };
    if (context->shared_queue && !can_time) {
        code = context->api->RetainCommandQueue(context->shared_queue);
        queue->handle = code == CL_SUCCESS ? context->shared_queue : NULL;
    } else {
        queue->handle = create_queue(context, can_time, &code);
    }
    return tx_cl_check(code, "create a command queue", err);
}

void tx_cl_queue_close(tx_cl_queue *queue)
{
    if (!queue->handle)
        return;
    const tx_cl_api *api = queue->context->api;
    tx_cl_pinned_release(queue, &queue->staging);
    api->Finish(queue->handle);
    for (size_t i = 0; i < TX_COUNT(queue->fences); i++)
        if (queue->fences[i])
            api->ReleaseEvent(queue->fences[i]);
    api->ReleaseCommandQueue(queue->handle);
    *queue = (tx_cl_queue){ 0 };
}

tx_status tx_cl_finish(tx_cl_queue *queue, tx_error *err)
{
    TX_TRY(tx_cl_check(queue->context->api->Finish(queue->handle), "finish the device's work", err));
    queue->staging_used = 0;
    return TX_OK;
}

tx_status tx_cl_flush(tx_cl_queue *queue, tx_error *err)
{
    return tx_cl_check(queue->context->api->Flush(queue->handle), "hand work to the device", err);
}

tx_status tx_cl_fill(tx_cl_queue *queue, const tx_cl_memory *buffer, uint64_t offset, uint8_t byte,
                     size_t size, tx_error *err)
{
    if (size == 0)
        return TX_OK;
    cl_int code = queue->context->api->EnqueueFillBuffer(queue->handle, buffer->handle, &byte, 1,
                                                         (size_t)offset, size, 0, NULL, NULL);
    return tx_cl_check(code, "fill device memory", err);
}

tx_status tx_cl_post(tx_cl_queue *queue, const tx_cl_memory *buffer, const void *data, size_t size,
                     tx_error *err)
{
    cl_int code = queue->context->api->EnqueueFillBuffer(queue->handle, buffer->handle, data, size, 0, size,
                                                         0, NULL, NULL);
    return tx_cl_check(code, "write to device memory", err);
}

tx_status tx_cl_copy_bytes(tx_cl_queue *queue, const tx_cl_memory *to, uint64_t to_offset,
                           const tx_cl_memory *from, uint64_t from_offset, size_t size, tx_error *err)
{
    if (size == 0)
        return TX_OK;
    cl_int code = queue->context->api->EnqueueCopyBuffer(
        queue->handle, from->handle, to->handle, (size_t)from_offset, (size_t)to_offset, size, 0, NULL, NULL);
    return tx_cl_check(code, "copy on the device", err);
}

tx_status tx_cl_copy_rows(tx_cl_queue *queue, tx_cl_rows to, tx_cl_rows from, size_t size, size_t count,
                          tx_error *err)
{
    if (size == 0 || count == 0)
        return TX_OK;
    const size_t source[3] = { (size_t)(from.offset % from.pitch), (size_t)(from.offset / from.pitch) },
                 target[3] = { (size_t)(to.offset % to.pitch), (size_t)(to.offset / to.pitch) },
                 region[3] = { size, count, 1 };
    cl_int code = queue->context->api->EnqueueCopyBufferRect(
        queue->handle, from.buffer->handle, to.buffer->handle, source, target, region, (size_t)from.pitch, 0,
        (size_t)to.pitch, 0, 0, NULL, NULL);
    return tx_cl_check(code, "copy on the device", err);
}

tx_status tx_cl_write_image(tx_cl_queue *queue, const tx_cl_memory *image, size_t width, size_t height,
                            const void *data, tx_error *err)
{
    const size_t origin[3] = { 0 }, region[3] = { width, height, 1 };
    cl_int code = queue->context->api->EnqueueWriteImage(queue->handle, image->handle, CL_TRUE, origin,
                                                         region, 0, 0, data, 0, NULL, NULL);
    return tx_cl_check(code, "copy to an image", err);
}

tx_status tx_cl_read_image(tx_cl_queue *queue, const tx_cl_memory *image, size_t width, size_t height,
                           void *data, tx_error *err)
{
    const size_t origin[3] = { 0 }, region[3] = { width, height, 1 };
    cl_int code = queue->context->api->EnqueueReadImage(queue->handle, image->handle, CL_TRUE, origin, region,
                                                        0, 0, data, 0, NULL, NULL);
    return tx_cl_check(code, "copy from an image", err);
}

static tx_status enqueue_range(tx_cl_queue *queue, const tx_cl_range *range, const cl_event *after,
                               cl_event *event, tx_error *err)
{
    tx_grid grid = tx_cl_range_grid(range);
    const tx_cl_api *api = queue->context->api;
    uint32_t side = range->box.rank ? tx_grid_longest_side(&grid) : grid.rank - 1;
    size_t whole = grid.global[side], local = grid.local[side], offset[TX_SIDES] = { 0 };
    size_t groups = (whole + local - 1) / local, slices = tx_cl_range_slices(range);
    size_t length = (groups + slices - 1) / slices * local;
    for (;; offset[side] += length) {
        bool is_last = whole - offset[side] <= length, waits = after && offset[side] == 0;
        grid.global[side] = is_last ? whole - offset[side] : length;
        cl_int code = api->EnqueueNDRangeKernel(queue->handle, range->kernel, grid.rank,
                                                offset[side] ? offset : NULL, grid.global, grid.local, waits,
                                                waits ? after : NULL, is_last ? event : NULL);
        if (is_last || code != CL_SUCCESS)
            return tx_cl_check(code, "launch a kernel", err);
        TX_TRY(tx_cl_flush(queue, err));
    }
}

/* A failure of the work is left for tx_cl_finish to report. */
static void pass_fence(const tx_cl_queue *queue, cl_event *fence)
{
    if (!*fence)
        return;
    queue->context->api->WaitForEvents(1, fence);
    queue->context->api->ReleaseEvent(*fence);
    *fence = NULL;
}

/* Launches go in batches of half the bound, so that the device has one to run while the next is queued. */
static tx_status launch_bounded(tx_cl_queue *queue, const tx_cl_range *range, uint32_t bound, tx_error *err)
{
    uint32_t batch = bound > 1 ? bound / 2 : 1;
    pass_fence(queue, &queue->fences[bound == 1]);
    if ((queue->launches + 1) % batch != 0)
        return enqueue_range(queue, range, NULL, NULL, err);
    cl_event fence = NULL;
    TX_TRY(enqueue_range(queue, range, NULL, &fence, err));
    queue->fences[0] = queue->fences[1];
    queue->fences[1] = fence;
    return tx_cl_flush(queue, err);
}

tx_status tx_cl_launch(tx_cl_queue *queue, const tx_cl_range *range, tx_error *err)
{
    const tx_cl_settings *settings = &queue->context->settings;
    if (range->global == 0)
        return TX_OK;
    if (settings->max_in_flight)
        TX_TRY(launch_bounded(queue, range, settings->max_in_flight, err));
    else
        TX_TRY(enqueue_range(queue, range, NULL, NULL, err));
    queue->launches++;
    return settings->flush_interval && queue->launches % settings->flush_interval == 0
               ? tx_cl_flush(queue, err)
               : TX_OK;
}

static tx_status event_time(const tx_cl_api *api, cl_event event, cl_profiling_info which,
                            cl_ulong *nanoseconds, tx_error *err)
{
    return tx_cl_check(api->GetEventProfilingInfo(event, which, sizeof *nanoseconds, nanoseconds, NULL),
                       "read a kernel's time", err);
}

/* A batch is timed from the end of its first launch, which bears the cost of starting from idle. */
static tx_status batch_time(const tx_cl_api *api, cl_event first, cl_event last, unsigned repeats,
                            double *seconds, tx_error *err)
{
    cl_ulong from = 0, to = 0;
    TX_TRY(event_time(api, first, last ? CL_PROFILING_COMMAND_END : CL_PROFILING_COMMAND_START, &from, err));
    TX_TRY(event_time(api, last ? last : first, CL_PROFILING_COMMAND_END, &to, err));
    *seconds = to > from ? (double)(to - from) * 1e-9 / (last ? repeats - 1 : 1) : 0;
    return TX_OK;
}

/* The batch waits behind a gate until all of it is queued, so that the host's pace does not count. */
tx_status tx_cl_time(tx_cl_queue *queue, const tx_cl_range *range, unsigned repeats, double *seconds,
                     tx_error *err)
{
    *seconds = 0;
    if (range->global == 0)
        return TX_OK;
    const tx_cl_api *api = queue->context->api;
    repeats += repeats == 1 && tx_cl_range_slices(range) > 1; /* an event covers only the last slice */
    cl_int code = CL_SUCCESS;
    cl_event gate = api->CreateUserEvent(queue->context->handle, &code), first = NULL, last = NULL;
    TX_TRY(tx_cl_check(code, "create an event", err));
    tx_status status = enqueue_range(queue, range, &gate, &first, err);
    for (unsigned i = 1; i < repeats && status == TX_OK; i++)
        status = enqueue_range(queue, range, NULL, i + 1 == repeats ? &last : NULL, err);

    code = api->SetUserEventStatus(gate, CL_COMPLETE);
    if (code != CL_SUCCESS) /* a gate left shut would hang whatever waits for the queue */
        code = api->SetUserEventStatus(gate, CL_COMPLETE);
    if (code == CL_SUCCESS)
        code = api->Finish(queue->handle);
    if (status == TX_OK)
        status = tx_cl_check(code, "time a kernel", err);
    if (status == TX_OK)
        status = batch_time(api, first, last, repeats, seconds, err);
    const cl_event events[] = { gate, first, last };
    for (size_t i = 0; i < 3; i++)
        if (events[i])
            api->ReleaseEvent(events[i]);
    return status;
}
