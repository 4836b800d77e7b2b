/* The parts of a session. Only the file that each comment names changes that part. */
#ifndef TX_SESSION_SESSION_H
#define TX_SESSION_SESSION_H

#include "session/plans/plans.h"
#include "session/timing/profile.h"

struct tx_session {
    /* session.c */
    tx_device *device;
    tx_progress progress;
    const tx_model *model;
    tx_session_options options; /* as they were given */
    tx_input_ranges ranges;     /* if the model is compiled for this device */
    bool is_trial;
    tx_arena arena;
    tx_session_stats stats; /* gathered from the parts when asked for */

    tx_model *own_model;  /* ports.c: a copy of the model, once a default has been overridden */
    bool is_prepared;     /* run.c: the next run waits for final plans */
    tx_runner runner;     /* runtime/runner.c */
    tx_plans plans;       /* plans.c; it also has the model that is being compiled */
    tx_widening widening; /* widening.c */
    tx_profiler profiler; /* timing/profile.c */
    struct {
        size_t tuned, improved;
    } problems; /* timing/tune.c */
};

/* For the library's own trials, which any thread may run at any time. The options are complete. */
tx_status tx_session_create_trial(tx_device *device, const tx_model *model, const tx_session_options *options,
                                  tx_session **out, tx_error *err);

/* Fails for NULL, and in a forked child. */
tx_status tx_session_check(const tx_session *session, tx_error *err);

/* Equal for sessions that would compile a model to the same programs. */
uint64_t tx_session_code_key(const tx_session *session);

/* Adds a port for the model's next input. */
void tx_session_add_input(tx_session *session);

/* tx_session_run, with an observer that may be NULL. */
tx_status tx_session_observe(tx_session *session, const tx_observer *observer, tx_error *err);

typedef enum {
    TX_REVIEW_TO_QUEUE, /* looks only at runs that have ended */
    TX_REVIEW_TO_RUN,   /* waits for the others */
    TX_REVIEW_TO_READ   /* likewise, and fails even if an event has told of the fault */
} tx_review;

/* Answers the first fault of the queued runs, and fails if the caller has not heard of it yet. */
tx_status tx_session_review(tx_session *session, tx_review purpose, tx_error *err);

#endif
