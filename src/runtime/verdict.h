/* Whether a run that was only queued overflowed half precision. Its alarms are copied to the host behind it,
 * so that nothing waits. The session and the run's event share the verdict, from any threads, and either may
 * end first. */
#ifndef TX_RUNTIME_VERDICT_H
#define TX_RUNTIME_VERDICT_H

#include "opencl/span.h"

/* The node behind an alarm. */
typedef struct {
    const char *name; /* belongs to the model; NULL if there is no such node */
    bool is_hopeless; /* keeping its result in float would not help */
} tx_suspect;

typedef struct tx_verdict tx_verdict;

/* The verdicts that a session has yet to read, oldest first. Zero, with a queue, is none. */
typedef struct {
    tx_cl_queue *queue;
    tx_verdict *first, *last;
    struct tx_reading *spares;
} tx_verdicts;

/* Starts a verdict on at most `alarms` alarms, as the list's last. `round` counts the widenings so far. */
tx_status tx_verdict_open(tx_verdicts *list, size_t alarms, uint32_t round, tx_error *err);

/* Queues a copy of a buffer of alarms for the last verdict. The caller fills in a suspect for each. */
tx_status tx_verdict_add(tx_verdicts *list, const tx_cl_memory *alarms, tx_suspect **suspects, tx_error *err);

typedef struct {
    tx_suspect culprit;
    bool was_told; /* by tx_verdict_tell, of some run that it spoilt */
} tx_finding;

/* Removes the verdicts of runs that have ended, and gives the first culprit of those of `round`, even after a
 * failure. Never waits. */
tx_status tx_verdicts_collect(tx_verdicts *list, uint32_t round, tx_finding *out, tx_error *err);

/* Call it once the queue is finished. */
void tx_verdicts_close(tx_verdicts *list);

/* For an event. These accept NULL. */
tx_verdict *tx_verdict_hold(tx_verdict *verdict);
void tx_verdict_release(tx_verdict *verdict);

/* Call it once the run is complete. Fails, naming the node, if it overflowed. */
tx_status tx_verdict_tell(tx_verdict *verdict, tx_error *err);

tx_status tx_fail_overflow(const char *node, tx_error *err);

#endif
