/* Reporting progress to the caller, who may cancel. */
#include "runtime/progress.h"

#include "base/os/os.h"

typedef struct {
    tx_progress inner;
    double seconds, next;
} throttle;

static bool report_if_due(void *context, const char *stage, size_t done, size_t total)
{
    throttle *t = context;
    if (tx_seconds() < t->next)
        return true;
    bool goes_on = t->inner.call(t->inner.context, stage, done, total);
    t->next = goes_on ? tx_seconds() + t->seconds : 0;
    return goes_on;
}

tx_status tx_progress_throttle(tx_progress *progress, double seconds, tx_arena *arena, tx_error *err)
{
    if (!(seconds >= 0))
        return tx_fail(err, TX_MISUSE, "progress_seconds is %g, but must be 0 or more", seconds);
    if (seconds == 0 || !progress->call)
        return TX_OK;
    throttle *made = TX_NEW(arena, throttle, 1);
    if (!made)
        return tx_fail_memory(err);
    *made = (throttle){ .inner = *progress, .seconds = seconds };
    *progress = (tx_progress){ report_if_due, made };
    return TX_OK;
}

tx_status tx_report(const tx_progress *progress, const char *stage, size_t done, size_t total, tx_error *err)
{
    if (progress->call && !progress->call(progress->context, stage, done, total))
        return tx_fail(err, TX_CANCELLED, "cancelled");
    return TX_OK;
}
