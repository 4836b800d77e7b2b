/* The time, for budgets and bounds. */
#ifndef TX_BASE_CLOCK_H
#define TX_BASE_CLOCK_H

#include <time.h>

static inline double tx_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

#endif
