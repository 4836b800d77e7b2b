/* Copies between the host and a buffer. A discrete GPU is reached through pinned memory. */
#include "base/integer.h"
#include "opencl/loader.h"
#include "opencl/transfer/host_memory.h"
#include "opencl/transfer/ring.h"

#include <string.h>

enum { STAGING_ALIGNMENT = 256, SHORTEST_DIRECT_BYTES = 128 << 10 };

tx_status tx_cl_pinned_create(tx_cl_queue *queue, size_t size, bool waits, tx_cl_pinned *out, tx_error *err)
{
    const tx_cl_api *api = queue->context->api;
    cl_int code = CL_SUCCESS;
    *out = (tx_cl_pinned){ .size = size };
    out->buffer = api->CreateBuffer(queue->context->handle, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, size,
                                    NULL, &code);
    if (code == CL_SUCCESS)
        out->data = api->EnqueueMapBuffer(queue->handle, out->buffer, waits, CL_MAP_READ | CL_MAP_WRITE, 0,
                                          size, 0, NULL, NULL, &code);
    if (code != CL_SUCCESS)
        tx_cl_pinned_release(queue, out);
    return tx_cl_check(code, "allocate pinned memory", err);
}

void tx_cl_pinned_release(tx_cl_queue *queue, tx_cl_pinned *pinned)
{
    const tx_cl_api *api = queue->context->api;
    if (pinned->data &&
        api->EnqueueUnmapMemObject(queue->handle, pinned->buffer, pinned->data, 0, NULL, NULL) != CL_SUCCESS)
        api->Finish(queue->handle); /* no command holds on to it, and copies may still use it */
    if (pinned->buffer)
        api->ReleaseMemObject(pinned->buffer);
    *pinned = (tx_cl_pinned){ 0 };
}

/* Without pinned memory copies are only slower, so failing to get it is no error. A forked child may lack its
 * parent's, or share it. */
static bool has_staging(tx_cl_queue *queue)
{
    if (queue->wants_staging)
        (void)tx_cl_pinned_create(queue, TX_RING_BYTES, true, &queue->staging, NULL);
    queue->wants_staging = false;
    return queue->staging.data && !tx_cl_is_forked();
}

/* A copy that is not staged makes the caller wait, which a short one does not repay. */
static bool is_staged_copy(tx_cl_queue *queue, const void *data, size_t size)
{
    return has_staging(queue) &&
           (size < SHORTEST_DIRECT_BYTES || !tx_cl_is_pinned(queue->context, data, size));
}

tx_status tx_cl_write(tx_cl_queue *queue, const tx_cl_memory *buffer, uint64_t offset, const void *data,
                      size_t size, tx_error *err)
{
    if (size == 0)
        return TX_OK;
    bool is_staged = is_staged_copy(queue, data, size), is_long = size > TX_RING_PIECE_BYTES;
    if (queue->staging_used && (is_long || queue->staging_used + size > TX_RING_BYTES))
        TX_TRY(tx_cl_finish(queue, err));
    cl_int code;
    if (is_staged && is_long) {
        code = tx_cl_copy_through_ring(
            queue,
            (tx_cl_copy){ .buffer = buffer->handle, .offset = (size_t)offset, .size = size, .from = data });
        queue->staging_used = TX_RING_BYTES;
    } else {
        if (is_staged) {
            data = memcpy(queue->staging.data + queue->staging_used, data, size);
            queue->staging_used += (size_t)tx_round_up((int64_t)size, STAGING_ALIGNMENT);
        }
        code = queue->context->api->EnqueueWriteBuffer(queue->handle, buffer->handle, !is_staged,
                                                       (size_t)offset, size, data, 0, NULL, NULL);
    }
    return tx_cl_check(code, "copy to the device", err);
}

/* The queue is in order, so earlier writes have left the staging memory before a read fills it. */
tx_status tx_cl_read(tx_cl_queue *queue, const tx_cl_memory *buffer, uint64_t offset, void *data, size_t size,
                     tx_error *err)
{
    if (size == 0)
        return TX_OK;
    bool is_staged = is_staged_copy(queue, data, size);
    cl_int code;
    if (is_staged && size > TX_RING_PIECE_BYTES) {
        code = tx_cl_copy_through_ring(
            queue,
            (tx_cl_copy){ .buffer = buffer->handle, .offset = (size_t)offset, .size = size, .to = data });
        queue->staging_used = code == CL_SUCCESS ? 0 : TX_RING_BYTES;
    } else {
        code = queue->context->api->EnqueueReadBuffer(queue->handle, buffer->handle, CL_TRUE, (size_t)offset,
                                                      size, is_staged ? queue->staging.data : data, 0, NULL,
                                                      NULL);
        if (code == CL_SUCCESS && is_staged) {
            memcpy(data, queue->staging.data, size);
            queue->staging_used = 0;
        }
    }
    return tx_cl_check(code, "copy from the device", err);
}
