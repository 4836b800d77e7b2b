/* Tuning among algorithms, which change the graph and so cannot be tried one launch at a time. */
#ifndef TX_SESSION_TIMING_ALGORITHMS_H
#define TX_SESSION_TIMING_ALGORITHMS_H

#include "session/session.h"

/* A rival must save this share of the time. */
#define TX_LEAST_GAIN 0.03

/* Times each convolution that has two algorithms in both, and remembers the faster of those that are right.
 * It adds to the two counts, and drops the session's plans. */
tx_status tx_tune_algorithms(tx_session *session, size_t *tuned, size_t *improved, tx_error *err);

#endif
