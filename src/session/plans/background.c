/* A list of jobs and the workers that take them, newest first. */
#include "session/plans/background.h"

#include "opencl/loader.h"

#include <stdlib.h>

enum { MOST_WAITING = 64 };
static const double closing_seconds = 0.25, poll_seconds = 0.005;

static tx_lock lock = TX_LOCK_INIT;
static tx_background *all;
static bool is_exiting;

void tx_job_destroy(tx_job *job)
{
    tx_loaded_plan_release(&job->loaded);
    tx_arena_release(&job->cells.arena);
    free(job);
}

/* ---- Workers ---- */

static bool goes_on(void *context, const char *stage, size_t done, size_t total)
{
    (void)stage, (void)done, (void)total;
    return !atomic_load(&((tx_background *)context)->stop);
}

static void run_job(tx_background *background, tx_job *job)
{
    const tx_progress progress = { goes_on, background };
    tx_cl_queue queue;
    job->loader.queue = &queue;
    job->loader.progress = &progress;
    job->loader.stop = &background->stop;
    /* A queue that can time is never the one that the caller has lent. */
    job->status = tx_cl_queue_open(&queue, &job->loader.device->context, true, &job->error);
    if (job->status == TX_OK)
        job->status =
            tx_load_plan(&job->loader, job->request, TX_BUILD_IN_BACKGROUND, &job->loaded, &job->error);
    tx_cl_queue_close(&queue);
    job->loader.queue = NULL;
    job->loader.progress = NULL;
}

static tx_job *next_job(const tx_background *background)
{
    if (atomic_load(&background->stop) && tx_seconds() >= background->last_call)
        return NULL;
    tx_job *job = background->jobs;
    while (job && job->state != TX_JOB_WAITING)
        job = job->next;
    return job;
}

static void work(void *context)
{
    struct tx_worker *worker = context;
    tx_background *background = worker->owner;
    tx_lock_take(&lock);
    for (tx_job *job; (job = next_job(background));) {
        job->state = TX_JOB_RUNNING;
        tx_lock_give(&lock);
        run_job(background, job);
        tx_lock_take(&lock);
        job->state = TX_JOB_ENDED;
        atomic_store(&background->has_news, true);
    }
    worker->is_busy = false;
    tx_lock_give(&lock);
}

/* ---- Leaving the process ---- */

static bool is_any_running(void)
{
    for (const tx_background *background = all; background; background = background->next) {
        for (const tx_job *job = background->jobs; job; job = job->next)
            if (job->state == TX_JOB_RUNNING)
                return true;
        if (next_job(background))
            return true;
    }
    return false;
}

/* Call it with the lock held. */
static void begin_stopping(tx_background *background, bool fills_cache)
{
    bool has_cache = background->jobs && background->jobs->loader.device->cache.folder;
    background->last_call = fills_cache && has_cache ? tx_seconds() + closing_seconds : 0;
    atomic_store(&background->stop, true);
}

/* No job may be inside a driver while that is being torn down. */
static void stop_all(void)
{
    if (tx_cl_is_forked())
        return;
    tx_lock_take(&lock);
    is_exiting = true;
    for (tx_background *background = all; background; background = background->next)
        begin_stopping(background, true);
    while (is_any_running()) {
        tx_lock_give(&lock);
        tx_os_sleep(poll_seconds);
        tx_lock_take(&lock);
    }
    for (tx_background *background = all; background; background = background->next)
        background->last_call = 0;
    tx_lock_give(&lock);
}

static void watch_exit(void)
{
    (void)atexit(stop_all);
}

/* ---- Adding and taking ---- */

static tx_job *create_job(const tx_loader *loader, const tx_compile_request *request, const tx_module *module)
{
    tx_job *job = calloc(1, sizeof *job);
    if (!job)
        return NULL;
    job->loader = *loader;
    job->loader.plans_made = job->loader.programs_built = 0;
    job->request = *request;
    job->request.cells = tx_cell_record_view(&job->cells);
    job->request.wide_nodes =
        (const char *const *)tx_arena_copy(&job->cells.arena, (const void *)request->wide_nodes,
                                           request->wide_node_count * sizeof *request->wide_nodes);
    if (tx_cell_record_make(&job->cells, module, &request->cells))
        return job;
    tx_job_destroy(job);
    return NULL;
}

/* Call it with the lock held. A waiting job holds nothing on the device. */
static void drop_waiting(tx_background *background, bool (*is_dropped)(void *context, tx_job *job),
                         void *context)
{
    for (tx_job **link = &background->jobs; *link;) {
        tx_job *job = *link;
        if (job->state == TX_JOB_WAITING && is_dropped(context, job)) {
            *link = job->next;
            tx_job_destroy(job);
        } else {
            link = &job->next;
        }
    }
}

static bool is_one_too_many(void *context, tx_job *job)
{
    (void)job;
    return ++*(size_t *)context > MOST_WAITING;
}

void tx_background_add(tx_background *background, const tx_loader *loader, const tx_compile_request *request,
                       const tx_module *module, uint64_t key, uint64_t origin)
{
    static tx_once once = TX_ONCE_INIT;
    tx_call_once(&once, watch_exit);
    tx_job *job = create_job(loader, request, module);
    if (!job)
        return;
    job->key = key;
    job->origin = origin;
    tx_lock_take(&lock);
    if (!background->is_open) {
        background->is_open = true;
        background->next = all;
        all = background;
    }
    job->next = background->jobs;
    background->jobs = job;
    drop_waiting(background, is_one_too_many, &(size_t){ 0 });
    struct tx_worker *worker = background->workers, *end = worker + TX_BACKGROUND_WORKERS;
    while (worker < end && (worker->is_busy || is_exiting))
        worker++;
    if (worker < end)
        worker->is_busy = true;
    tx_lock_give(&lock);
    if (worker < end) {
        tx_task_withdraw(&worker->task); /* it has nothing left to do but return */
        worker->owner = background;
        tx_task_start(&worker->task, work, worker);
    }
}

/* All jobs if `key` is NULL. */
static size_t count_jobs(const tx_background *background, const uint64_t *key, bool counts_ended)
{
    size_t count = 0;
    tx_lock_take(&lock);
    for (const tx_job *job = background->jobs; job; job = job->next)
        count += (!key || job->key == *key) && (counts_ended || job->state != TX_JOB_ENDED);
    tx_lock_give(&lock);
    return count;
}

bool tx_background_has(const tx_background *background, uint64_t key)
{
    return count_jobs(background, &key, true) > 0;
}

size_t tx_background_count(const tx_background *background)
{
    return count_jobs(background, NULL, false);
}

tx_job *tx_background_take(tx_background *background)
{
    if (!atomic_load(&background->has_news))
        return NULL;
    tx_lock_take(&lock);
    tx_job **link = &background->jobs;
    while (*link && (*link)->state != TX_JOB_ENDED)
        link = &(*link)->next;
    tx_job *job = *link;
    if (job)
        *link = job->next;
    atomic_store(&background->has_news, job != NULL);
    tx_lock_give(&lock);
    return job;
}

static bool has_key(void *context, tx_job *job)
{
    return job->key == *(const uint64_t *)context;
}

/* A job that has not started is dropped, as the caller is quicker to do it. */
tx_status tx_background_wait(tx_background *background, uint64_t key, const tx_progress *progress,
                             tx_error *err)
{
    tx_lock_take(&lock);
    drop_waiting(background, has_key, &key);
    tx_lock_give(&lock);
    while (count_jobs(background, &key, false)) {
        TX_TRY(tx_report(progress, "building", 0, 1, err));
        tx_os_sleep(poll_seconds);
    }
    return TX_OK;
}

static bool is_served(void *context, tx_job *job)
{
    tx_executable *executable = context;
    return tx_same_position(executable->module->start, job->request.start) &&
           tx_module_accepts(executable->module, &job->request.cells, executable->sizes);
}

void tx_background_prune(tx_background *background, tx_executable *executable)
{
    tx_lock_take(&lock);
    drop_waiting(background, is_served, executable);
    tx_lock_give(&lock);
}

/* ---- Stopping ---- */

static void stop(tx_background *background, bool fills_cache)
{
    if (!background->is_open)
        return;
    tx_lock_take(&lock);
    begin_stopping(background, fills_cache);
    tx_lock_give(&lock);
    for (size_t i = 0; i < TX_BACKGROUND_WORKERS; i++)
        tx_task_finish(&background->workers[i].task);
    tx_lock_take(&lock);
    tx_background **link = &all;
    while (*link != background)
        link = &(*link)->next;
    *link = background->next;
    tx_lock_give(&lock);
    for (tx_job *job; (job = background->jobs);) {
        background->jobs = job->next;
        tx_job_destroy(job);
    }
    background->is_open = false;
    atomic_store(&background->stop, false);
}

void tx_background_cancel(tx_background *background)
{
    stop(background, false);
}

void tx_background_close(tx_background *background)
{
    stop(background, true);
}
