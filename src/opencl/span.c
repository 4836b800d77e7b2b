/* A stretch of a queue between two events. */
#include "opencl/span.h"

tx_status tx_cl_span_start(tx_cl_span *span, tx_cl_queue *queue, cl_uint count, const cl_event *after,
                           tx_error *err)
{
    *span = (tx_cl_span){ .api = queue->context->api };
    if (count && !after)
        return tx_fail(err, TX_MISUSE, "there are %u events to wait for, but their list is NULL", count);
    cl_int code =
        span->api->EnqueueBarrierWithWaitList(queue->handle, count, count ? after : NULL, &span->start);
    return tx_cl_check(code, "wait for the events", err);
}

tx_status tx_cl_span_end(tx_cl_span *span, tx_cl_queue *queue, tx_error *err)
{
    cl_int code = span->api->EnqueueMarkerWithWaitList(queue->handle, 0, NULL, &span->end);
    TX_TRY(tx_cl_check(code, "create an event", err));
    return tx_cl_flush(queue, err);
}

tx_status tx_cl_span_read(tx_cl_span *span, tx_cl_queue *queue, const tx_cl_memory *buffer, void *pinned,
                          tx_error *err)
{
    const tx_cl_api *api = span->api = queue->context->api;
    cl_event end = NULL;
    cl_int code = api->EnqueueReadBuffer(queue->handle, buffer->handle, CL_FALSE, 0, (size_t)buffer->bytes,
                                         pinned, 0, NULL, &end);
    TX_TRY(tx_cl_check(code, "copy from the device", err));
    if (span->end)
        api->ReleaseEvent(span->end);
    span->end = end;
    return TX_OK;
}

tx_status tx_cl_span_poll(const tx_cl_span *span, bool *has_ended, tx_error *err)
{
    cl_int state = CL_COMPLETE, code = CL_SUCCESS;
    if (span->end)
        code =
            span->api->GetEventInfo(span->end, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    *has_ended = code == CL_SUCCESS && state <= CL_COMPLETE;
    return tx_cl_check(*has_ended ? state : code, "finish the device's work", err);
}

tx_status tx_cl_span_wait(const tx_cl_span *span, double *seconds, tx_error *err)
{
    TX_TRY(tx_cl_check(span->api->WaitForEvents(1, &span->end), "finish the device's work", err));
    if (!seconds)
        return TX_OK;
    cl_ulong from = 0, to = 0;
    cl_int code =
        span->api->GetEventProfilingInfo(span->start, CL_PROFILING_COMMAND_END, sizeof from, &from, NULL);
    if (code == CL_SUCCESS)
        code = span->api->GetEventProfilingInfo(span->end, CL_PROFILING_COMMAND_END, sizeof to, &to, NULL);
    if (code == CL_PROFILING_INFO_NOT_AVAILABLE)
        return tx_fail(err, TX_MISUSE, "the work has no time, as its queue lacks CL_QUEUE_PROFILING_ENABLE");
    *seconds = to > from ? (double)(to - from) * 1e-9 : 0;
    return tx_cl_check(code, "read an event's time", err);
}

void tx_cl_span_release(tx_cl_span *span)
{
    if (span->start)
        span->api->ReleaseEvent(span->start);
    if (span->end)
        span->api->ReleaseEvent(span->end);
    *span = (tx_cl_span){ 0 };
}
