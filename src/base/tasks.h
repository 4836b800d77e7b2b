/* The library's one thread pool. Its threads start when there is work and none is idle, and then stay. */
#ifndef TX_BASE_TASKS_H
#define TX_BASE_TASKS_H

#include <stdbool.h>

/* Zero is a task that has ended. The fields are the pool's. */
typedef struct tx_task {
    void (*run)(void *context);
    void *context;
    struct tx_task *next;
    enum { TX_TASK_ENDED, TX_TASK_QUEUED, TX_TASK_RUNNING } state;
} tx_task;

/* Offers work to the pool. The task must stay in place until it has been finished or withdrawn. Where no
 * thread can be had, it waits for one of those two calls, so starting cannot fail. */
void tx_task_start(tx_task *task, void (*run)(void *context), void *context);

/* Waits for the task, or runs it here if no thread has taken it. So tasks may start and finish others. */
void tx_task_finish(tx_task *task);

/* Waits for the task if a thread has taken it. Otherwise it never runs. */
void tx_task_withdraw(tx_task *task);

#endif
