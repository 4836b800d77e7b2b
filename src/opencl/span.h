/* A stretch of a queue between two events: it waits on other events, and can be waited on and timed. */
#ifndef TX_OPENCL_SPAN_H
#define TX_OPENCL_SPAN_H

#include "opencl/queue.h"

/* Zero is none. */
typedef struct {
    const tx_cl_api *api;
    cl_event start, end;
} tx_cl_span;

/* What is queued next waits for these events. */
tx_status tx_cl_span_start(tx_cl_span *span, tx_cl_queue *queue, cl_uint count, const cl_event *after,
                           tx_error *err);

/* Flushes the queue too, since only then may another queue wait on the end. */
tx_status tx_cl_span_end(tx_cl_span *span, tx_cl_queue *queue, tx_error *err);

/* Queues a copy of a whole buffer to pinned memory, and moves the span's end to it. The span may be none. */
tx_status tx_cl_span_read(tx_cl_span *span, tx_cl_queue *queue, const tx_cl_memory *buffer, void *pinned,
                          tx_error *err);

/* Never waits. Work that has failed has ended, and gives an error. */
tx_status tx_cl_span_poll(const tx_cl_span *span, bool *has_ended, tx_error *err);

/* `seconds` may be NULL. */
tx_status tx_cl_span_wait(const tx_cl_span *span, double *seconds, tx_error *err);
void tx_cl_span_release(tx_cl_span *span);

#endif
