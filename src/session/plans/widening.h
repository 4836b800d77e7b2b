/* Half precision's safety net: which nodes a session keeps in float, and when it gives up halves for a while.
 *
 * After a fault of halves the session widens the node and compiles again. If that cannot help, it turns to
 * f32 and forgets the widenings that were in vain. The cause may have been one input, so it tries halves
 * again after a pause, which doubles each time that they fail soon. */
#ifndef TX_SESSION_PLANS_WIDENING_H
#define TX_SESSION_PLANS_WIDENING_H

#include "runtime/status/word.h"

/* Zero, with a precision, is a fresh start. */
typedef struct {
    tx_precision precision; /* to compile for now */
    tx_arena arena;
    TX_LIST(const char *) nodes; /* whose results stay float; the names belong to the status word */
    size_t proven;               /* the first so many have given a sound run */

    const char *first_cause; /* of the widenings that are not proven */
    const char *lost_cause;  /* of the last ones that were in vain */
    uint64_t pause;          /* in runs; 0 if the session has not paused halves, or has given them up */
    uint64_t sound_runs;     /* since the precision last changed */
} tx_widening;

/* These two call for new plans. The first describes the change in `line`; false if there is no memory. */
bool tx_widening_answer(tx_widening *widening, const tx_fault *fault, tx_error *line);

/* Before a run that can be repeated. Returns whether it has ended a pause. */
bool tx_widening_resume(tx_widening *widening);

/* After runs that had no fault. */
void tx_widening_confirm(tx_widening *widening, uint64_t runs);

/* For a model whose weights no half can hold. */
void tx_widening_give_up(tx_widening *widening);

#endif
