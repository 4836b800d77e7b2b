/* How a run ends: reads the status word, and then fails the run, has it repeated or lets it stand. */
#ifndef TX_RUNTIME_OUTCOME_H
#define TX_RUNTIME_OUTCOME_H

#include "runtime/session.h"

/* Gives the plan's status blocks their places: the word's memory, with a site's number for an offset. */
tx_status tx_session_place_status(tx_session *session, tx_executable *executable, tx_error *err);

/* In the middle of a blocking run: waits for the queue, and tells whether a fault has spoilt the run. */
tx_status tx_session_is_spoilt(tx_session *session, bool *is_spoilt, tx_error *err);

/* Waits for a blocking run whose queueing gave `queued`, and gives its result. A fault outranks `queued`,
 * which may be only its consequence. If `*repeat`, the session has made the change that the fault called for.
 */
tx_status tx_session_conclude(tx_session *session, tx_status queued, bool *repeat, tx_error *err);

/* After queueing a run: has the status word follow it to the host. `*verdict` is borrowed, and NULL if no
 * launch of the run can report a fault. */
tx_status tx_session_watch(tx_session *session, tx_verdict **verdict, tx_error *err);

typedef enum {
    TX_REVIEW_TO_QUEUE, /* looks only at runs that have ended */
    TX_REVIEW_TO_RUN,   /* waits for the others */
    TX_REVIEW_TO_READ   /* likewise, and fails even if an event has told of the fault */
} tx_review;

/* Answers the first fault of the queued runs, and fails if the caller has not heard of it yet. */
tx_status tx_session_review(tx_session *session, tx_review purpose, tx_error *err);

#endif
