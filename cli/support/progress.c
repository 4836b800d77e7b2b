/* Showing long work on stderr. A thread draws the line, because a driver can compile for many seconds
 * between two reports. */
#include "support/progress.h"
#include "support/print.h"
#include "support/system.h"
#include "support/timing.h"

#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { QUIET_MS = 500, TICK_MS = 100, DEFAULT_COLUMNS = 80 };

static atomic_bool interrupted;

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = true;
}

/* Overwrites the `drawn` characters of the last line, and returns the length of this one. */
static int draw(const char *stage, double seconds, int drawn)
{
    int columns = terminal_columns() ? terminal_columns() : DEFAULT_COLUMNS;
    char line[320];
    snprintf(line, sizeof line, "[%.1f s] %s", seconds, stage);
    int length = 0;
    for (; line[length] && length < columns - 1; length++) /* a line that wraps cannot be rewritten */
        if (line[length] < ' ' || line[length] > '~')
            line[length] = '?';
    fprintf(stderr, "\r%-*.*s", drawn < columns ? drawn : columns - 1, length, line);
    return length;
}

static void *tick(void *context)
{
    progress *meter = context;
    double start = now_ms();
    int drawn = 0;
    pthread_mutex_lock(&meter->lock);
    while (!meter->finished) {
        double elapsed = now_ms() - start;
        if (elapsed >= QUIET_MS)
            drawn = draw(interrupted ? "stopping" : meter->stage, elapsed / 1e3, drawn);
        struct timespec until;
        clock_gettime(CLOCK_REALTIME, &until);
        until.tv_nsec += TICK_MS * 1000000L;
        until.tv_sec += until.tv_nsec / 1000000000;
        until.tv_nsec %= 1000000000;
        pthread_cond_timedwait(&meter->wake, &meter->lock, &until);
    }
    pthread_mutex_unlock(&meter->lock);
    if (drawn)
        fprintf(stderr, "\r%*s\r", drawn, "");
    return NULL;
}

/* Without a thread the work goes on unseen. */
static bool start_ticker(progress *meter)
{
    if (pthread_mutex_init(&meter->lock, NULL) != 0)
        return false;
    if (pthread_cond_init(&meter->wake, NULL) == 0) {
        if (pthread_create(&meter->ticker, NULL, tick, meter) == 0)
            return true;
        pthread_cond_destroy(&meter->wake);
    }
    pthread_mutex_destroy(&meter->lock);
    return false;
}

void progress_begin(progress *meter, const char *stage, bool cancellable)
{
    meter->catching = cancellable && catch_interrupt(on_interrupt);
    meter->finished = false;
    snprintf(meter->stage, sizeof meter->stage, "%s", stage);
    meter->ticking = !meter->verbose && isatty(STDERR_FILENO) && start_ticker(meter);
}

void progress_end(progress *meter)
{
    if (meter->ticking) {
        pthread_mutex_lock(&meter->lock);
        meter->finished = true;
        pthread_cond_signal(&meter->wake);
        pthread_mutex_unlock(&meter->lock);
        pthread_join(meter->ticker, NULL);
        pthread_cond_destroy(&meter->wake);
        pthread_mutex_destroy(&meter->lock);
    }
    if (meter->catching)
        release_interrupt();
    meter->ticking = meter->catching = false;
}

bool progress_report(void *context, const char *stage, size_t done, size_t total)
{
    progress *meter = context;
    char count[48] = "";
    if (total)
        snprintf(count, sizeof count, "%zu/%zu ", done, total);
    if (meter->verbose) {
        fputs(count, stderr);
        print_text(stderr, stage);
        fputc('\n', stderr);
    } else if (meter->ticking) {
        pthread_mutex_lock(&meter->lock);
        snprintf(meter->stage, sizeof meter->stage, "%s%s", count, stage);
        pthread_mutex_unlock(&meter->lock);
    }
    return !interrupted;
}
