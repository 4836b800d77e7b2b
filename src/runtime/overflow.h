/* Half precision's safety net. A kernel that narrows a value to an infinite half raises its launch's alarm.
 * The session then keeps that node's results in float and runs again; if that does not help, it gives up
 * halves. */
#ifndef TX_RUNTIME_OVERFLOW_H
#define TX_RUNTIME_OVERFLOW_H

#include "runtime/session.h"

/* Gives the plan's alarm blocks their places. */
tx_status tx_alarms_place(tx_session *session, tx_executable *executable, tx_error *err);

/* After work on other data than a run's. */
tx_status tx_alarms_clear(tx_session *session, tx_error *err);

/* After a finished run that took this long: the first node that overflowed, or NULL. If there is one, the
 * results are wrong, and the session has dropped its plans for wider ones. */
tx_status tx_session_check_overflow(tx_session *session, double seconds, const char **node, tx_error *err);

/* After queueing a run: has its alarms follow it to the host. `*verdict` is borrowed, and NULL if the run has
 * no alarms. */
tx_status tx_session_watch(tx_session *session, tx_verdict **verdict, tx_error *err);

typedef enum {
    TX_REVIEW_TO_QUEUE, /* looks only at runs that have ended */
    TX_REVIEW_TO_RUN,   /* waits for the others */
    TX_REVIEW_TO_READ   /* likewise, and fails even if an event has told of the overflow */
} tx_review;

/* Widens what overflowed in queued runs, and fails if the caller has not heard of that yet. */
tx_status tx_session_review(tx_session *session, tx_review purpose, tx_error *err);

#endif
