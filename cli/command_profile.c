/* texelrt profile: the time and rates of each launch. */
#include "commands.h"
#include "print.h"

enum { SHOWN_NODES = 3 };

typedef struct {
    size_t launches;
    double milliseconds;
    int kernel_width, schedule_width;
} totals;

typedef struct {
    double microseconds, share, gflops, gbytes;
} rates;

static totals add_up(const tx_session *session)
{
    totals sum = { .kernel_width = text_width("kernel"), .schedule_width = text_width("schedule") };
    for (; tx_session_launch(session, sum.launches); sum.launches++) {
        const tx_launch_info *launch = tx_session_launch(session, sum.launches);
        sum.milliseconds += launch->milliseconds;
        if (text_width(launch->kernel) > sum.kernel_width)
            sum.kernel_width = text_width(launch->kernel);
        if (text_width(launch->schedule) > sum.schedule_width)
            sum.schedule_width = text_width(launch->schedule);
    }
    return sum;
}

/* All zero for a launch that was too short for the device's clock. */
static rates rates_of(const tx_launch_info *launch, const totals *sum)
{
    double ms = launch->milliseconds;
    if (ms <= 0)
        return (rates){ 0 };
    return (rates){ ms * 1e3, ms / sum->milliseconds, launch->operations / ms / 1e6,
                    launch->bytes / ms / 1e6 };
}

static void print_table(const job *work, const totals *sum)
{
    printf("%4s  %-*s  %-*s %10s %6s %9s %8s  nodes\n", "#", sum->kernel_width, "kernel", sum->schedule_width,
           "schedule", "us", "share", "GFLOP/s", "GB/s");
    for (size_t i = 0; i < sum->launches; i++) {
        const tx_launch_info *launch = tx_session_launch(work->session, i);
        rates rate = rates_of(launch, sum);
        printf("%4zu  ", i);
        print_padded(launch->kernel, sum->kernel_width + 2);
        print_padded(launch->schedule, sum->schedule_width);
        printf(" %10.1f %5.1f%% %9.1f %8.1f", rate.microseconds, 100 * rate.share, rate.gflops, rate.gbytes);
        for (size_t node = 0; node < launch->node_count && node < SHOWN_NODES; node++) {
            fputs(node ? ", " : "  ", stdout);
            print_text(stdout, launch->nodes[node]);
        }
        if (launch->node_count > SHOWN_NODES)
            printf(" and %zu more", launch->node_count - SHOWN_NODES);
        putchar('\n');
    }
    printf("total: %.1f us on ", sum->milliseconds * 1e3);
    print_text(stdout, tx_device_get_info(work->device)->name);
    putchar('\n');
}

static void print_json(const job *work, const totals *sum)
{
    fputs("{\"device\": ", stdout);
    print_json_string(tx_device_get_info(work->device)->name);
    printf(", \"total_us\": %.3f, \"launches\": [", sum->milliseconds * 1e3);
    for (size_t i = 0; i < sum->launches; i++) {
        const tx_launch_info *launch = tx_session_launch(work->session, i);
        rates rate = rates_of(launch, sum);
        printf("%s\n  {\"index\": %zu, \"kernel\": ", i ? "," : "", i);
        print_json_string(launch->kernel);
        fputs(", \"schedule\": ", stdout);
        print_json_string(launch->schedule);
        printf(", \"us\": %.3f, \"share\": %.6g, \"gflop_per_s\": %.6g, \"gb_per_s\": %.6g",
               rate.microseconds, rate.share, rate.gflops, rate.gbytes);
        printf(", \"operations\": %.0f, \"bytes\": %.0f, \"nodes\": [", launch->operations, launch->bytes);
        for (size_t node = 0; node < launch->node_count; node++) {
            fputs(node ? ", " : "", stdout);
            print_json_string(launch->nodes[node]);
        }
        fputs("]}", stdout);
    }
    puts("\n]}");
}

bool command_profile(job *work)
{
    tx_error err;
    timing warm_up;
    if (!job_start(work, MISSING_MADE_UP) || !job_tune(work, work->opts->tune_seconds) ||
        !time_steps(job_run, work, 1, &warm_up) ||
        !job_check(work, tx_session_profile(work->session, &err), &err))
        return false;
    totals sum = add_up(work->session);
    (work->opts->json ? print_json : print_table)(work, &sum);
    return true;
}
