/* Reading the caller's option structs, and reporting progress back. */
#include "runtime/options.h"

#include "base/clock.h"

#include <string.h>

enum { MAX_OPTIONS_BYTES = 4096 };

tx_status tx_options_read(void *out, size_t size, const void *given, tx_error *err)
{
    memset(out, 0, size);
    if (!given)
        return TX_OK;
    uint32_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < sizeof given_size || given_size > MAX_OPTIONS_BYTES || given_size % sizeof given_size)
        return tx_fail(err, TX_MISUSE, "options.size is %u: set it to the size of the struct", given_size);
    for (size_t i = size; i < given_size; i++)
        if (((const uint8_t *)given)[i])
            return tx_fail(err, TX_MISUSE,
                           "the options set a field that texelrt " TX_VERSION " does not have");
    memcpy(out, given, given_size < size ? given_size : size);
    return TX_OK;
}

tx_status tx_options_check_modes(tx_precision precision, tx_storage storage, tx_error *err)
{
    if ((unsigned)precision > TX_PRECISION_F16)
        return tx_fail(err, TX_MISUSE, "precision %d is unknown", (int)precision);
    if ((unsigned)storage > TX_STORAGE_IMAGE)
        return tx_fail(err, TX_MISUSE, "storage %d is unknown", (int)storage);
    return TX_OK;
}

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
