/* Loads a session's final plans on other threads. All calls come from the thread that is using the session.
 */
#ifndef TX_SESSION_PLANS_BACKGROUND_H
#define TX_SESSION_PLANS_BACKGROUND_H

#include "base/tasks.h"
#include "session/plans/loader.h"
#include "session/plans/record.h"

typedef struct tx_job {
    struct tx_job *next;
    uint64_t key;    /* equal for jobs that would probably make the same plan */
    uint64_t origin; /* the caller's */
    tx_cell_record cells;
    tx_compile_request request;
    enum { TX_JOB_WAITING, TX_JOB_RUNNING, TX_JOB_ENDED } state;

    /* What has come of it. */
    tx_loader loader;
    tx_status status;
    tx_error error;
    tx_loaded_plan loaded;
} tx_job;

enum { TX_BACKGROUND_WORKERS = 2 };

/* Zero is closed, and opens with its first job. It must stay in place. */
typedef struct tx_background {
    struct tx_background *next; /* among those of the process that are open */
    bool is_open;
    atomic_bool stop;     /* running jobs end once they have given their programs to helpers */
    atomic_bool has_news; /* a job has ended */

    /* The lock of all backgrounds guards these. */
    tx_job *jobs;     /* newest first */
    double last_call; /* while stopping, waiting jobs start until this time */
    struct tx_worker {
        tx_task task;
        struct tx_background *owner;
        bool is_busy;
    } workers[TX_BACKGROUND_WORKERS];
} tx_background;

/* Adds a job for the cells that `module` accepts. The request's model must not change until the job has been
 * taken or cancelled. Without memory it does nothing. */
void tx_background_add(tx_background *background, const tx_loader *loader, const tx_compile_request *request,
                       const tx_module *module, uint64_t key, uint64_t origin);

bool tx_background_has(const tx_background *background, uint64_t key);
size_t tx_background_count(const tx_background *background); /* of the jobs that have not ended */

/* A job that has ended, for the caller to destroy, or NULL. */
tx_job *tx_background_take(tx_background *background);
void tx_job_destroy(tx_job *job);

/* Waits until no job with this key is waiting or running. */
tx_status tx_background_wait(tx_background *background, uint64_t key, const tx_progress *progress,
                             tx_error *err);

/* Forgets the waiting jobs that an executable would serve. It overwrites its sizes. */
void tx_background_prune(tx_background *background, tx_executable *executable);

/* These end all jobs, without waiting for a helper. Closing first spends a moment on giving the programs of
 * waiting jobs to helpers, so that the next process finds them cached. */
void tx_background_cancel(tx_background *background);
void tx_background_close(tx_background *background);

#endif
