/* Progress functions for callers that cannot well write their own. */
#include "base/os/os.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>

static const double quiet_seconds = 1;

bool tx_stop_on_flag(void *context, const char *stage, size_t done, size_t total)
{
    (void)stage, (void)done, (void)total;
    return !context || !*(const volatile sig_atomic_t *)context;
}

bool tx_meter_show(void *context, const char *stage, size_t done, size_t total)
{
    tx_meter *meter = context;
    if (strcmp(stage, "building") == 0) {
        double now = tx_seconds();
        meter->since = meter->since > 0 ? meter->since : now;
        int length = now - meter->since < quiet_seconds
                         ? 0
                         : fprintf(stderr, "\rtexelrt: building kernels, %zu of %zu [%.0f s] ", done, total,
                                   now - meter->since);
        meter->drawn = length > meter->drawn ? length : meter->drawn;
    }
    return !meter->next || meter->next(meter->next_context, stage, done, total);
}

void tx_meter_clear(tx_meter *meter)
{
    if (meter->drawn)
        (void)fprintf(stderr, "\r%*s\r", meter->drawn - 1, "");
    meter->since = meter->drawn = 0;
}
