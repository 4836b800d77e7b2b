/* Cancelling from a signal handler, or from a language whose callbacks would swallow the signal. */
#include "texelrt.h"

#include <signal.h>

bool tx_stop_on_flag(void *context, const char *stage, size_t done, size_t total)
{
    (void)stage, (void)done, (void)total;
    return !context || !*(const volatile sig_atomic_t *)context;
}
