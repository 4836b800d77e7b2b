/* texelrt profile: each kernel's time beside its floor, and its rates. */
#include "formats/profile.h"
#include "commands/commands.h"
#include "support/system.h"
#include "support/writing.h"

#include <stdlib.h>

enum { SHOWN_NODES = 3 };

static void print_nodes(const profile *got, const profile_row *row)
{
    size_t count = 0;
    for (size_t i = row->first; i != SIZE_MAX; i = profile_next(got, row, i)) {
        const tx_launch_info *launch = tx_session_launch(got->session, i);
        for (size_t node = 0; node < launch->node_count && count + node < SHOWN_NODES; node++) {
            fputs(count + node ? ", " : "  ", stdout);
            print_text(stdout, launch->nodes[node]);
        }
        count += launch->node_count;
    }
    if (count > SHOWN_NODES)
        printf(" and %zu more", count - SHOWN_NODES);
}

static void print_table(const profile *got, bool by_launch)
{
    int kernel_width = text_width("kernel"), schedule_width = text_width("schedule");
    for (size_t i = 0; i < got->total.count; i++) {
        const tx_launch_info *launch = tx_session_launch(got->session, i);
        if (text_width(launch->kernel) > kernel_width)
            kernel_width = text_width(launch->kernel);
        if (text_width(launch->schedule) > schedule_width)
            schedule_width = text_width(launch->schedule);
    }
    printf("%5s  %-*s  %-*s %10s %9s %6s %9s %8s  nodes\n", by_launch ? "#" : "count", kernel_width, "kernel",
           schedule_width, "schedule", "us", "floor", "share", "GFLOP/s", "GB/s");
    for (size_t i = 0; i < (by_launch ? got->total.count : got->kernel_count); i++) {
        const profile_row *row = by_launch ? &got->launches[i] : &got->kernels[i];
        const tx_launch_info *launch = tx_session_launch(got->session, row->first);
        printf("%5zu%c ", by_launch ? i : row->count, by_launch && launch->is_chained ? '+' : ' ');
        print_padded(launch->kernel, kernel_width + 2);
        print_padded(launch->schedule, schedule_width);
        printf(" %10.1f %9.1f %5.1f%% %9.1f %8.1f", row->microseconds, row->floor_microseconds,
               100 * row->share, row->gflops, row->gbytes);
        print_nodes(got, row);
        putchar('\n');
    }
    printf("total: %.1f us, floor %.1f us at the measured %.1f GFLOP/s and %.1f GB/s of ",
           got->total.microseconds, got->total.floor_microseconds, got->peaks.operations_per_second / 1e9,
           got->peaks.bytes_per_second / 1e9);
    print_text(stdout, got->device);
    putchar('\n');
}

/* The caller frees `*text`, even after a failure. */
static bool render(profile_writer *writer, const profile *got, char **text, size_t *size)
{
    FILE *stream = open_capture(text, size);
    if (!stream)
        return fail_memory();
    writer(stream, got);
    bool is_whole = !ferror(stream);
    return (close_capture(stream, text, size) && is_whole) || fail_memory();
}

static bool save_reports(const options *opts, const profile *got)
{
    const char *paths[] = { opts->trace, opts->html };
    profile_writer *writers[] = { profile_write_trace, profile_write_page };
    char *texts[COUNT(paths)] = { 0 };
    file_to_write files[COUNT(paths)];
    size_t count = 0;
    bool ok = true;
    for (size_t i = 0; i < COUNT(paths) && ok; i++) {
        if (!paths[i])
            continue;
        size_t size = 0;
        ok = render(writers[i], got, &texts[i], &size);
        files[count++] = (file_to_write){ .path = paths[i], .body = texts[i], .body_size = size };
    }
    ok = ok && write_files(files, count);
    for (size_t i = 0; i < COUNT(paths); i++)
        free(texts[i]);
    return ok;
}

static bool measure(job *work, tx_peaks *peaks)
{
    tx_error err;
    progress_begin(&work->meter, "profiling", false);
    tx_status status = tx_session_profile(work->session, &err);
    if (status == TX_OK)
        status = tx_device_measure_peaks(work->device, work->opts->precision, peaks, &err);
    progress_end(&work->meter);
    return job_check(work, status, &err);
}

bool command_profile(job *work)
{
    const options *opts = work->opts;
    timing warm_up;
    if (!job_start(work, MISSING_MADE_UP) || !job_tune(work, opts->tune_seconds) ||
        !time_steps(job_run, work, 1, &warm_up))
        return false;
    profile got = { .model = opts->model,
                    .device = tx_device_get_info(work->device)->name,
                    .precision = opts->precision == TX_PRECISION_F16 ? "f16" : "f32",
                    .session = work->session };
    bool ok = measure(work, &got.peaks) && profile_add_up(&got) && save_reports(opts, &got);
    if (ok && opts->json)
        profile_write_json(stdout, &got);
    else if (ok)
        print_table(&got, opts->launches);
    profile_release(&got);
    return ok;
}
