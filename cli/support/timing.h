/* Timing a repeated step by the host's clock. */
#ifndef CLI_SUPPORT_TIMING_H
#define CLI_SUPPORT_TIMING_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    double median_ms, p99_ms;
    size_t runs;
} timing;

typedef bool timed_step(void *context);

/* Since an arbitrary start; never goes back. */
double now_ms(void);

/* Warms up, then times `runs` steps; if that is 0, as many as fit in a second, and at least five. */
bool time_steps(timed_step *step, void *context, size_t runs, timing *out);

#endif
