/* Whether a run that was only queued had a fault. The status word is copied to the host behind it, so that
 * nothing waits. The session and the run's event share the run status, from any threads, and either may end
 * first.
 *
 * A fault stays in the word until the session has seen it, so the runs queued behind its own fail too. */
#ifndef TX_RUNTIME_STATUS_RUN_STATUS_H
#define TX_RUNTIME_STATUS_RUN_STATUS_H

#include "opencl/span.h"
#include "runtime/status/word.h"

typedef struct tx_run_status tx_run_status;

/* The statuses that a session has yet to read, oldest first. Zero, with a queue, is none. */
typedef struct {
    tx_cl_queue *queue;
    tx_run_status *first, *last;
    struct tx_reading *spares;
    uint32_t faults_found;
} tx_run_statuses;

/* Queues a copy of the status word, for a new last status. The word must outlive the list. */
tx_status tx_run_status_add(tx_run_statuses *list, const tx_status_word *word, tx_run_status **out,
                            tx_error *err);

typedef struct {
    tx_fault fault;
    bool was_told;       /* by tx_run_status_tell, of some run that it spoilt */
    uint64_t sound_runs; /* before it */
} tx_finding;

/* Removes the statuses of runs that have ended, and gives their first fault, even after a failure. The runs
 * that are queued by then will give no other. Never waits. */
tx_status tx_run_statuses_collect(tx_run_statuses *list, tx_finding *out, tx_error *err);

/* Call it once the queue is finished. */
void tx_run_statuses_close(tx_run_statuses *list);

/* For an event. These accept NULL. */
tx_run_status *tx_run_status_hold(tx_run_status *run);
void tx_run_status_release(tx_run_status *run);

/* Call it once the run is complete. Fails, naming the node, if it had a fault. */
tx_status tx_run_status_tell(tx_run_status *run, tx_error *err);

#endif
