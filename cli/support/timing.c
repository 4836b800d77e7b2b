/* Timing a repeated step by the host's clock. */
#include "support/timing.h"
#include "support/print.h"

#include <stdlib.h>
#include <time.h>

enum { WARM_UP_MS = 200, MEASURE_MS = 1000, FEWEST_RUNS = 5, MOST_RUNS = 200000 };

double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int by_rising_time(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

bool time_steps(timed_step *step, void *context, size_t runs, timing *out)
{
    size_t fewest = runs ? runs : FEWEST_RUNS, most = runs ? runs : MOST_RUNS, count = 0;
    double *samples = calloc(most, sizeof *samples);
    if (!samples)
        return fail_memory();
    bool ok = true;
    for (double start = now_ms(); ok && now_ms() - start < WARM_UP_MS;)
        ok = step(context);
    for (double start = now_ms(); ok && count < most && (count < fewest || now_ms() - start < MEASURE_MS);) {
        double before = now_ms();
        ok = step(context);
        samples[count++] = now_ms() - before;
    }
    if (ok) {
        qsort(samples, count, sizeof *samples, by_rising_time);
        *out = (timing){ .median_ms = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
                         .p99_ms = samples[count - 1 - count / 100],
                         .runs = count };
    }
    free(samples);
    return ok;
}
