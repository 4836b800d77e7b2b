/* Events for queued work. */
#include "runtime/status/event.h"

#include <stdlib.h>

struct tx_event {
    tx_cl_span span;
    tx_run_status *run;
};

tx_status tx_event_surround(tx_cl_queue *queue, cl_uint wait_count, const cl_event *wait_for,
                            tx_work_fn *work, void *context, tx_event **done, tx_error *err)
{
    tx_event *event = calloc(1, sizeof *event);
    if (!event)
        return tx_fail_memory(err);
    tx_status status = tx_cl_span_start(&event->span, queue, wait_count, wait_for, err);
    tx_run_status *run = NULL;
    if (status == TX_OK)
        status = work(context, &run, err);
    event->run = tx_run_status_hold(run);
    if (status == TX_OK)
        status = tx_cl_span_end(&event->span, queue, err);
    if (status == TX_OK && done)
        *done = event;
    else
        tx_event_destroy(event);
    return status;
}

cl_event tx_event_handle(const tx_event *event)
{
    return event ? event->span.end : NULL;
}

tx_status tx_event_wait(const tx_event *event, double *milliseconds, tx_error *err)
{
    if (!event)
        return tx_fail(err, TX_MISUSE, "the event is NULL");
    TX_TRY(tx_cl_span_wait(&event->span, milliseconds, err));
    if (milliseconds)
        *milliseconds *= 1e3;
    return tx_run_status_tell(event->run, err);
}

void tx_event_destroy(tx_event *event)
{
    if (!event)
        return;
    tx_cl_span_release(&event->span);
    tx_run_status_release(event->run);
    free(event);
}
