/* Queued work as the caller sees it. */
#ifndef TX_RUNTIME_EVENT_H
#define TX_RUNTIME_EVENT_H

#include "runtime/status/run_status.h"
#include "texelrt_opencl.h"

/* Work that can report a fault lends its status. */
typedef tx_status tx_work_fn(void *context, tx_run_status **run, tx_error *err);

/* Calls `work`, which adds to the queue, between a wait for the events and a new event. `done` may be NULL.
 */
tx_status tx_event_surround(tx_cl_queue *queue, cl_uint wait_count, const cl_event *wait_for,
                            tx_work_fn *work, void *context, tx_event **done, tx_error *err);

#endif
