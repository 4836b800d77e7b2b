/* Whether a run that was only queued had a fault. The status word is copied to the host behind it, so that
 * nothing waits. The session and the run's event share the verdict, from any threads, and either may end
 * first.
 *
 * A fault stays in the word until the session has seen it, so the runs queued behind its own fail too. */
#ifndef TX_RUNTIME_VERDICT_H
#define TX_RUNTIME_VERDICT_H

#include "opencl/span.h"
#include "runtime/status.h"

typedef struct tx_verdict tx_verdict;

/* The verdicts that a session has yet to read, oldest first. Zero, with a queue, is none. */
typedef struct {
    tx_cl_queue *queue;
    tx_verdict *first, *last;
    struct tx_reading *spares;
    uint32_t faults_found;
} tx_verdicts;

/* Queues a copy of the status word, for a new last verdict. The word must outlive the list. */
tx_status tx_verdict_add(tx_verdicts *list, const tx_status_word *word, tx_verdict **out, tx_error *err);

typedef struct {
    tx_fault fault;
    bool was_told;       /* by tx_verdict_tell, of some run that it spoilt */
    uint64_t sound_runs; /* before it */
} tx_finding;

/* Removes the verdicts of runs that have ended, and gives their first fault, even after a failure. The runs
 * that are queued by then will give no other. Never waits. */
tx_status tx_verdicts_collect(tx_verdicts *list, tx_finding *out, tx_error *err);

/* Call it once the queue is finished. */
void tx_verdicts_close(tx_verdicts *list);

/* For an event. These accept NULL. */
tx_verdict *tx_verdict_hold(tx_verdict *verdict);
void tx_verdict_release(tx_verdict *verdict);

/* Call it once the run is complete. Fails, naming the node, if it had a fault. */
tx_status tx_verdict_tell(tx_verdict *verdict, tx_error *err);

#endif
