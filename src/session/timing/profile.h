/* Timing single launches on the device. */
#ifndef TX_SESSION_TIMING_PROFILE_H
#define TX_SESSION_TIMING_PROFILE_H

#include "runtime/executable.h"

typedef struct {
    const tx_executable *executable;
    size_t first; /* its first launch in the profile */
} tx_profiled_segment;

/* Zero has no profile. */
typedef struct {
    tx_cl_queue queue; /* opened when first needed: timing slows every launch of a queue */
    tx_arena arena;
    TX_LIST(tx_launch_info) launches;
    TX_LIST(tx_profiled_segment) segments;
} tx_profiler;

void tx_profiler_close(tx_profiler *profiler);

/* The time of one launch, whose inputs must be live. It is run many times, which gives the same result as
 * once, because no launch writes what it reads. Gives up refining as soon as it is clearly above
 * `of_interest`. */
tx_status tx_session_time(tx_session *session, const tx_step *step, double of_interest, double *seconds,
                          tx_error *err);

#endif
