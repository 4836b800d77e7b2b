/* A session's profile, added up by launch and by kernel, and the forms in which it is written. */
#ifndef CLI_FORMATS_PROFILE_H
#define CLI_FORMATS_PROFILE_H

#include "support/print.h"

/* One launch, or all launches of one kernel. */
typedef struct {
    size_t first, count; /* the index of its first launch, and how many it has */
    double microseconds, floor_microseconds, operations, bytes;
    double share, gflops, gbytes; /* zero if it was too short for the device's clock */
} profile_row;

typedef struct {
    const char *model, *device, *precision;
    const tx_session *session;
    tx_peaks peaks;
    profile_row total, *launches, *kernels; /* launches in order, and kernels by falling time */
    size_t kernel_count;
} profile;

/* Fills the rows from the fields before them. Release it even after a failure. */
bool profile_add_up(profile *got);
void profile_release(profile *got);

/* The index of a row's next launch after `launch`, or SIZE_MAX. */
size_t profile_next(const profile *got, const profile_row *row, size_t launch);

typedef void profile_writer(FILE *to, const profile *got);
profile_writer profile_write_json, profile_write_trace, profile_write_page;

#endif
