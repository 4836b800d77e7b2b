/* The thread pool runs each task once, side by side, also from within tasks and in a forked child. */
#include "base/os/os.h"
#include "base/tasks.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <cmocka.h>

enum { PATIENCE_SECONDS = 30, MEETING = 6, MORE_THAN_WORKERS = 200 };

typedef struct {
    atomic_int arrived, met;
} meeting;

static void attend(void *context)
{
    meeting *m = context;
    m->arrived++;
    for (double end = tx_seconds() + PATIENCE_SECONDS; m->arrived < MEETING && tx_seconds() < end;)
        tx_os_yield();
    m->met += m->arrived == MEETING;
}

static bool all_meet(void)
{
    meeting m = { 0 };
    tx_task tasks[MEETING];
    for (size_t i = 0; i < MEETING; i++)
        tx_task_start(&tasks[i], attend, &m);
    for (size_t i = 0; i < MEETING; i++)
        tx_task_finish(&tasks[i]);
    return m.met == MEETING;
}

static void test_tasks_run_side_by_side(void **state)
{
    (void)state;
    assert_true(all_meet());
}

typedef struct {
    int n, result;
} fibonacci;

static void add_up(void *context)
{
    fibonacci *f = context, parts[2] = { { .n = f->n - 1 }, { .n = f->n - 2 } };
    tx_task tasks[2];
    for (size_t i = 0; f->n > 1 && i < 2; i++)
        tx_task_start(&tasks[i], add_up, &parts[i]);
    for (size_t i = 0; f->n > 1 && i < 2; i++)
        tx_task_finish(&tasks[i]);
    f->result = f->n > 1 ? parts[0].result + parts[1].result : f->n;
}

static void test_tasks_may_wait_for_tasks(void **state)
{
    (void)state;
    fibonacci f = { .n = 16 };
    add_up(&f);
    assert_int_equal(f.result, 987);
}

typedef struct {
    atomic_bool is_open;
    atomic_int runs;
} gate;

static void wait_at_gate(void *context)
{
    gate *g = context;
    for (double end = tx_seconds() + PATIENCE_SECONDS; !g->is_open && tx_seconds() < end;)
        tx_os_yield();
    g->runs++;
}

static void test_a_withdrawn_task_does_not_run(void **state)
{
    (void)state;
    gate g = { 0 };
    tx_task tasks[MORE_THAN_WORKERS];
    for (size_t i = 0; i < MORE_THAN_WORKERS; i++)
        tx_task_start(&tasks[i], wait_at_gate, &g);
    tx_task_withdraw(&tasks[MORE_THAN_WORKERS - 1]);
    g.is_open = true;
    for (size_t i = 0; i < MORE_THAN_WORKERS; i++)
        tx_task_finish(&tasks[i]);
    assert_int_equal(g.runs, MORE_THAN_WORKERS - 1);
}

#ifndef _WIN32
static void test_a_forked_child_has_a_pool_of_its_own(void **state)
{
    (void)state;
    assert_true(all_meet());
    pid_t child = fork();
    if (child == 0)
        _exit(all_meet() ? 0 : 1);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tasks_run_side_by_side),
        cmocka_unit_test(test_tasks_may_wait_for_tasks),
        cmocka_unit_test(test_a_withdrawn_task_does_not_run),
#ifndef _WIN32
        cmocka_unit_test(test_a_forked_child_has_a_pool_of_its_own),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
