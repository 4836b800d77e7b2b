/* Timing single launches on the device. */
#ifndef TX_RUNTIME_PROFILE_H
#define TX_RUNTIME_PROFILE_H

#include "runtime/session.h"

/* The time of one launch, whose inputs must be live. It is run many times, which gives the same result as
 * once, because no launch writes what it reads. Gives up refining as soon as it is clearly above
 * `of_interest`. */
tx_status tx_session_time(tx_session *session, const tx_step *step, double of_interest, double *seconds,
                          tx_error *err);

#endif
