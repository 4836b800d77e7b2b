/* The library's one thread pool: a queue of tasks that their owners keep, and workers that take them. */
#include "base/tasks.h"

#include "base/os/os.h"

enum { MOST_WORKERS = 32, STACK_BYTES = 8 << 20 /* the compiler recurses */ };

typedef struct {
    tx_os_thread thread;
    bool is_busy;
} worker;

static struct {
    tx_lock lock; /* guards all that follows, and the state of each task */
    tx_condition has_work, has_ended;
    tx_task *first;
    size_t queued, free_workers, worker_count;
    bool is_open; /* workers may start and stay */
    worker workers[MOST_WORKERS];
} pool = { .lock = TX_LOCK_INIT, .has_work = TX_CONDITION_INIT, .has_ended = TX_CONDITION_INIT };

static void dequeue(tx_task *task)
{
    tx_task **link = &pool.first;
    while (*link && *link != task)
        link = &(*link)->next;
    if (*link) { /* else it was queued before a fork */
        *link = task->next;
        pool.queued--;
    }
}

static void work(void *context)
{
    worker *self = context;
    tx_lock_take(&pool.lock);
    while (pool.is_open) {
        tx_task *task = pool.first;
        if (!task) {
            tx_condition_wait(&pool.has_work, &pool.lock);
            continue;
        }
        dequeue(task);
        task->state = TX_TASK_RUNNING;
        self->is_busy = true;
        pool.free_workers--;
        tx_lock_give(&pool.lock);
        task->run(task->context);
        tx_lock_take(&pool.lock);
        task->state = TX_TASK_ENDED;
        self->is_busy = false;
        pool.free_workers++;
        tx_condition_wake_all(&pool.has_ended);
    }
    tx_lock_give(&pool.lock);
}

/* ---- Forks and unloading ---- */

static void lock_pool(void)
{
    tx_lock_take(&pool.lock);
}

static void unlock_pool(void)
{
    tx_lock_give(&pool.lock);
}

static void forget_workers(void)
{
    pool.has_work = (tx_condition)TX_CONDITION_INIT;
    pool.has_ended = (tx_condition)TX_CONDITION_INIT;
    pool.first = NULL;
    pool.queued = pool.free_workers = pool.worker_count = 0;
    unlock_pool();
}

static void open_pool(void)
{
    pool.is_open = tx_os_watch_forks(lock_pool, unlock_pool, forget_workers);
}

/* No idle worker may outlive the library's code. A busy one has an owner that is still using the library, so
 * the process is ending, and must not wait for it. */
__attribute__((destructor)) static void close_pool(void)
{
    bool is_idle[MOST_WORKERS] = { 0 };
    lock_pool();
    pool.is_open = false;
    for (size_t i = 0; i < pool.worker_count; i++)
        is_idle[i] = !pool.workers[i].is_busy;
    tx_condition_wake_all(&pool.has_work);
    unlock_pool();
    for (size_t i = 0; i < MOST_WORKERS; i++)
        if (is_idle[i])
            tx_os_thread_join(&pool.workers[i].thread);
}

/* ---- Tasks ---- */

static void add_worker(void)
{
    worker *fresh = &pool.workers[pool.worker_count];
    *fresh = (worker){ .thread = { .run = work, .context = fresh } };
    if (tx_os_thread_start(&fresh->thread, STACK_BYTES)) {
        pool.worker_count++;
        pool.free_workers++;
    }
}

void tx_task_start(tx_task *task, void (*run)(void *context), void *context)
{
    static tx_once once = TX_ONCE_INIT;
    tx_call_once(&once, open_pool);
    *task = (tx_task){ .run = run, .context = context, .state = TX_TASK_QUEUED };
    lock_pool();
    tx_task **link = &pool.first;
    while (*link)
        link = &(*link)->next;
    *link = task;
    if (++pool.queued > pool.free_workers && pool.is_open && pool.worker_count < MOST_WORKERS)
        add_worker();
    unlock_pool();
    tx_condition_wake_one(&pool.has_work);
}

/* Returns whether it took the task out of the queue. */
static bool recall(tx_task *task)
{
    lock_pool();
    bool was_queued = task->state == TX_TASK_QUEUED;
    if (was_queued)
        dequeue(task);
    while (task->state == TX_TASK_RUNNING)
        tx_condition_wait(&pool.has_ended, &pool.lock);
    task->state = TX_TASK_ENDED;
    unlock_pool();
    return was_queued;
}

void tx_task_finish(tx_task *task)
{
    if (recall(task))
        task->run(task->context);
}

void tx_task_withdraw(tx_task *task)
{
    (void)recall(task);
}
