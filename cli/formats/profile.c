/* Adds a session's profile up by launch and by kernel. */
#include "formats/profile.h"

#include <stdlib.h>
#include <string.h>

static bool same_kernel(const profile *got, size_t left, size_t right)
{
    const tx_launch_info *a = tx_session_launch(got->session, left),
                         *b = tx_session_launch(got->session, right);
    return strcmp(a->kernel, b->kernel) == 0 && strcmp(a->schedule, b->schedule) == 0;
}

static void add(profile_row *row, const tx_launch_info *launch, const tx_peaks *peaks)
{
    row->count++;
    row->microseconds += launch->milliseconds * 1e3;
    row->floor_microseconds += tx_launch_floor(launch, peaks) * 1e3;
    row->operations += launch->operations;
    row->bytes += launch->bytes;
}

static void find_rates(profile_row *row, double total_microseconds)
{
    if (row->microseconds <= 0)
        return;
    row->share = row->microseconds / total_microseconds;
    row->gflops = row->operations / row->microseconds / 1e3;
    row->gbytes = row->bytes / row->microseconds / 1e3;
}

static int by_falling_time(const void *left, const void *right)
{
    double a = ((const profile_row *)left)->microseconds, b = ((const profile_row *)right)->microseconds;
    return (a < b) - (a > b);
}

bool profile_add_up(profile *got)
{
    while (tx_session_launch(got->session, got->total.count))
        add(&got->total, tx_session_launch(got->session, got->total.count), &got->peaks);
    got->launches = calloc(got->total.count + 1, sizeof(profile_row));
    got->kernels = calloc(got->total.count + 1, sizeof(profile_row));
    if (!got->launches || !got->kernels)
        return fail_memory();
    for (size_t i = 0; i < got->total.count; i++) {
        size_t kernel = 0;
        while (kernel < got->kernel_count && !same_kernel(got, got->kernels[kernel].first, i))
            kernel++;
        if (kernel == got->kernel_count)
            got->kernels[got->kernel_count++].first = i;
        got->launches[i].first = i;
        profile_row *rows[] = { &got->launches[i], &got->kernels[kernel] };
        for (size_t k = 0; k < COUNT(rows); k++) {
            add(rows[k], tx_session_launch(got->session, i), &got->peaks);
            find_rates(rows[k], got->total.microseconds);
        }
    }
    qsort(got->kernels, got->kernel_count, sizeof(profile_row), by_falling_time);
    return true;
}

size_t profile_next(const profile *got, const profile_row *row, size_t launch)
{
    while (row->count > 1 && ++launch < got->total.count)
        if (same_kernel(got, row->first, launch))
            return launch;
    return SIZE_MAX;
}

void profile_release(profile *got)
{
    free(got->launches);
    free(got->kernels);
}
