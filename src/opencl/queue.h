/* An in-order command queue: copies, launches and their timing. Use it from one thread at a time. */
#ifndef TX_OPENCL_QUEUE_H
#define TX_OPENCL_QUEUE_H

#include "hardware/grid.h"
#include "opencl/context.h"

/* Host memory of the driver's, which it can copy to and from without holding up the caller. Zero is none. */
typedef struct {
    cl_mem buffer;
    uint8_t *data;
    size_t size;
} tx_cl_pinned;

/* Zero is a closed queue. */
typedef struct {
    const tx_cl_context *context;
    cl_command_queue handle;

    /* Copies to and from a discrete GPU are faster through pinned memory, which is made when first needed. */
    bool wants_staging;
    tx_cl_pinned staging;
    size_t staging_used; /* by writes that may be in flight */

    uint64_t launches;
    cl_event fences[2]; /* the ends of the last two batches, older first, if the work in flight is bounded */
} tx_cl_queue;

/* A kernel with its arguments set, and how many work-items run it, in groups of `local`. */
typedef struct {
    cl_kernel kernel;
    size_t global, local;
    tx_grid box; /* how they are arranged, if it has a rank */
    size_t most; /* 0, or a range of more work-items is queued in slices, which the driver gets one by one */
} tx_cl_range;

static inline size_t tx_cl_range_slices(const tx_cl_range *range)
{
    return range->most ? (range->global + range->most - 1) / range->most : 1;
}

static inline tx_grid tx_cl_range_grid(const tx_cl_range *range)
{
    return range->box.rank ? range->box : tx_dispatch_grid(range->global, range->local);
}

/* It is the caller's queue if the context has one, unless it must be able to time. */
tx_status tx_cl_queue_open(tx_cl_queue *queue, const tx_cl_context *context, bool can_time, tx_error *err);

/* Waits for what is queued. */
void tx_cl_queue_close(tx_cl_queue *queue);
tx_status tx_cl_finish(tx_cl_queue *queue, tx_error *err);

/* Hands what is queued to the device, without waiting. */
tx_status tx_cl_flush(tx_cl_queue *queue, tx_error *err);

/* `data` is free again on return, though the copy may still be queued. */
tx_status tx_cl_write(tx_cl_queue *queue, const tx_cl_memory *buffer, uint64_t offset, const void *data,
                      size_t size, tx_error *err);
tx_status tx_cl_read(tx_cl_queue *queue, const tx_cl_memory *buffer, uint64_t offset, void *data, size_t size,
                     tx_error *err);
tx_status tx_cl_fill(tx_cl_queue *queue, const tx_cl_memory *buffer, uint64_t offset, uint8_t byte,
                     size_t size, tx_error *err);

/* Writes 1, 2, 4 ... or 128 bytes to the start of a buffer, and never waits for the queue. */
tx_status tx_cl_post(tx_cl_queue *queue, const tx_cl_memory *buffer, const void *data, size_t size,
                     tx_error *err);

/* Unless `waits`, the memory is only for what this queue does next, until that is complete. */
tx_status tx_cl_pinned_create(tx_cl_queue *queue, size_t size, bool waits, tx_cl_pinned *out, tx_error *err);

/* The driver keeps it for the copies already queued. */
void tx_cl_pinned_release(tx_cl_queue *queue, tx_cl_pinned *pinned);

/* Queues a copy between two buffers. */
tx_status tx_cl_copy_bytes(tx_cl_queue *queue, const tx_cl_memory *to, uint64_t to_offset,
                           const tx_cl_memory *from, uint64_t from_offset, size_t size, tx_error *err);

/* Rows of a buffer, each `pitch` bytes after the one before. */
typedef struct {
    const tx_cl_memory *buffer;
    uint64_t offset, pitch;
} tx_cl_rows;

/* Queues a copy of `count` rows of `size` bytes between two buffers. */
tx_status tx_cl_copy_rows(tx_cl_queue *queue, tx_cl_rows to, tx_cl_rows from, size_t size, size_t count,
                          tx_error *err);

/* Blocking copies of an image's first `width` texels of its first `height` rows. */
tx_status tx_cl_write_image(tx_cl_queue *queue, const tx_cl_memory *image, size_t width, size_t height,
                            const void *data, tx_error *err);
tx_status tx_cl_read_image(tx_cl_queue *queue, const tx_cl_memory *image, size_t width, size_t height,
                           void *data, tx_error *err);

/* Queues a range, unless it is empty. Flushes and waits as the context's settings ask. */
tx_status tx_cl_launch(tx_cl_queue *queue, const tx_cl_range *range, tx_error *err);

/* The device's time for one launch, from `repeats` of them back to back. The queue must be able to time. */
tx_status tx_cl_time(tx_cl_queue *queue, const tx_cl_range *range, unsigned repeats, double *seconds,
                     tx_error *err);

#endif
