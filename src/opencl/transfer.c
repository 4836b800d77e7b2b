/* Copies between the host and a buffer. A discrete GPU is reached through pinned memory. One thread cannot
 * fill or empty that as fast as the bus does, so a long copy is shared among a few. */
#include "base/integer.h"
#include "opencl/queue.h"

#include <pthread.h>
#include <string.h>

/* Each share has two pieces of the staging memory, so that the device copies one while the host has the
 * other. */
enum {
    PIECE_BYTES = 1 << 20,
    MOST_SHARES = 4,
    STAGING_BYTES = 2 * MOST_SHARES * PIECE_BYTES,
    STAGING_ALIGNMENT = 256
};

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

/* Without pinned memory copies are only slower, so failing to get it is no error. */
static bool has_staging(tx_cl_queue *queue)
{
    if (queue->wants_staging)
        (void)tx_cl_pinned_create(queue, STAGING_BYTES, true, &queue->staging, NULL);
    queue->wants_staging = false;
    return queue->staging.data != NULL;
}

/* A stretch of a copy. A read has `to`, and a write has `from`. */
typedef struct {
    const tx_cl_queue *queue;
    cl_mem buffer;
    size_t offset, size;
    const uint8_t *from;
    uint8_t *to, *staging;
    cl_event events[2]; /* of the last copy to or from each piece */
    pthread_t thread;
    cl_int code;
    bool has_thread;
} share;

static size_t piece_size(const share *s, size_t piece)
{
    return (size_t)tx_min(PIECE_BYTES, (int64_t)(s->size - piece * PIECE_BYTES));
}

static void start_piece(share *s, size_t piece)
{
    const tx_cl_api *api = s->queue->context->api;
    cl_command_queue queue = s->queue->handle;
    size_t at = piece * PIECE_BYTES, size = piece_size(s, piece);
    uint8_t *staged = s->staging + piece % 2 * PIECE_BYTES;
    cl_event *event = &s->events[piece % 2];
    if (!s->from)
        s->code =
            api->EnqueueReadBuffer(queue, s->buffer, CL_FALSE, s->offset + at, size, staged, 0, NULL, event);
    else
        s->code = api->EnqueueWriteBuffer(queue, s->buffer, CL_FALSE, s->offset + at, size,
                                          memcpy(staged, s->from + at, size), 0, NULL, event);
    if (s->code == CL_SUCCESS)
        s->code = api->Flush(queue);
}

static void finish_piece(share *s, size_t piece)
{
    const tx_cl_api *api = s->queue->context->api;
    s->code = api->WaitForEvents(1, &s->events[piece % 2]);
    api->ReleaseEvent(s->events[piece % 2]);
    s->events[piece % 2] = NULL;
    if (s->code == CL_SUCCESS && s->to)
        memcpy(s->to + piece * PIECE_BYTES, s->staging + piece % 2 * PIECE_BYTES, piece_size(s, piece));
}

/* The last two pieces of a write are left in flight. */
static void *copy_share(void *context)
{
    share *s = context;
    size_t pieces = (size_t)tx_ceil_div((int64_t)s->size, PIECE_BYTES);
    for (size_t piece = 0; piece < pieces + (s->to ? 2 : 0) && s->code == CL_SUCCESS; piece++) {
        if (piece >= 2)
            finish_piece(s, piece - 2);
        if (piece < pieces && s->code == CL_SUCCESS)
            start_piece(s, piece);
    }
    for (size_t i = 0; i < TX_COUNT(s->events); i++)
        if (s->events[i])
            s->queue->context->api->ReleaseEvent(s->events[i]);
    return NULL;
}

static cl_int copy_in_shares(tx_cl_queue *queue, share whole)
{
    size_t count = (size_t)tx_min(MOST_SHARES, (int64_t)(whole.size / PIECE_BYTES));
    size_t each = (size_t)tx_round_up(tx_ceil_div((int64_t)whole.size, (int64_t)count), STAGING_ALIGNMENT);
    share shares[MOST_SHARES];
    for (size_t i = 0; i < count; i++) {
        share *s = &shares[i];
        *s = (share){ .queue = queue,
                      .buffer = whole.buffer,
                      .offset = whole.offset + i * each,
                      .size = i + 1 < count ? each : whole.size - i * each,
                      .from = whole.from ? whole.from + i * each : NULL,
                      .to = whole.to ? whole.to + i * each : NULL,
                      .staging = queue->staging.data + 2 * i * PIECE_BYTES };
        s->has_thread = i > 0 && pthread_create(&s->thread, NULL, copy_share, s) == 0;
    }
    cl_int code = CL_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        if (shares[i].has_thread)
            pthread_join(shares[i].thread, NULL);
        else
            copy_share(&shares[i]);
        code = code == CL_SUCCESS ? shares[i].code : code;
    }
    queue->staging_used = whole.to && code == CL_SUCCESS ? 0 : STAGING_BYTES;
    return code;
}

tx_status tx_cl_write(tx_cl_queue *queue, const tx_cl_memory *buffer, uint64_t offset, const void *data,
                      size_t size, tx_error *err)
{
    if (size == 0)
        return TX_OK;
    bool is_staged = has_staging(queue), is_long = size > PIECE_BYTES;
    if (queue->staging_used && (is_long || queue->staging_used + size > STAGING_BYTES))
        TX_TRY(tx_cl_finish(queue, err));
    cl_int code;
    if (is_staged && is_long) {
        code = copy_in_shares(
            queue, (share){ .buffer = buffer->handle, .offset = (size_t)offset, .size = size, .from = data });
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
    bool is_staged = has_staging(queue);
    cl_int code;
    if (is_staged && size > PIECE_BYTES) {
        code = copy_in_shares(
            queue, (share){ .buffer = buffer->handle, .offset = (size_t)offset, .size = size, .to = data });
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
