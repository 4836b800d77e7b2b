/* texelrt bench: start-up time, latency and memory. */
#include "commands/commands.h"
#include "support/print.h"

#include <inttypes.h>

typedef struct {
    const char *device;
    double context_ms, first_ms, ready_ms;
    double quick_ms; /* of a run on the general kernels; 0 if there was none */
    timing on_device, with_copies;
    const tx_session_stats *stats;
} results;

static void print_results(const results *got)
{
    const tx_session_stats *stats = got->stats;
    fputs("device         ", stdout);
    print_text(stdout, got->device);
    printf("\nmedian         %.3f ms over %zu runs\n", got->on_device.median_ms, got->on_device.runs);
    printf("p99            %.3f ms\n", got->on_device.p99_ms);
    printf("with copies    %.3f ms\n", got->with_copies.median_ms);
    printf("first result   %.0f ms, after %.0f ms to open the device\n", got->first_ms, got->context_ms);
    printf("full speed     after %.0f ms", got->ready_ms);
    if (got->quick_ms > 0)
        printf("; until then a run took %.3f ms", got->quick_ms);
    printf("\nlaunches       %zu\n", stats->launches);
    printf("programs built %zu\n", stats->programs_built);
    printf("device memory  %s (weights %s, peak live tensors %s)\n", bytes_phrase(stats->device_bytes).text,
           bytes_phrase(stats->weight_bytes).text, bytes_phrase(stats->peak_live_bytes).text);
}

static void print_results_json(const results *got)
{
    const tx_session_stats *stats = got->stats;
    fputs("{\"device\": ", stdout);
    print_json_string(stdout, got->device);
    printf(", \"median_ms\": %.6f, \"p99_ms\": %.6f, \"with_copies_ms\": %.6f, \"runs\": %zu",
           got->on_device.median_ms, got->on_device.p99_ms, got->with_copies.median_ms, got->on_device.runs);
    printf(", \"first_ms\": %.3f, \"quick_ms\": %.6f", got->first_ms, got->quick_ms);
    printf(", \"ready_ms\": %.3f, \"context_ms\": %.3f, \"launches\": %zu, \"programs_built\": %zu",
           got->ready_ms, got->context_ms, stats->launches, stats->programs_built);
    printf(", \"device_bytes\": %" PRIu64 ", \"weight_bytes\": %" PRIu64 ", \"peak_live_bytes\": %" PRIu64
           "}\n",
           stats->device_bytes, stats->weight_bytes, stats->peak_live_bytes);
}

/* The fastest of the few runs that come before the final kernels, which are being built meanwhile. */
static bool time_quick_runs(job *work, results *got)
{
    enum { RUNS = 5, MOST_MS = 200 };
    double begun = now_ms();
    for (int run = 0; run < RUNS && now_ms() - begun < MOST_MS; run++) {
        double start = now_ms();
        if (!job_run(work))
            return false;
        double ms = now_ms() - start;
        if (tx_session_get_stats(work->session)->is_quick && (got->quick_ms == 0 || ms < got->quick_ms))
            got->quick_ms = ms;
    }
    return true;
}

bool command_bench(job *work)
{
    const options *opts = work->opts;
    work->may_start_quickly = true;
    double start = now_ms();
    if (!job_start(work, MISSING_MADE_UP) || !job_fetch_outputs(work))
        return false;
    results got = { .first_ms = now_ms() - start - work->context_ms, .context_ms = work->context_ms };
    got.ready_ms = got.first_ms;
    if (tx_session_get_stats(work->session)->is_quick) {
        if (!time_quick_runs(work, &got) || !job_run_final(work) || !job_fetch_outputs(work))
            return false;
        got.ready_ms = now_ms() - start - work->context_ms;
    }

    /* The runs without copies come last, so that -o shows what they computed. */
    if (!job_tune(work, opts->tune_seconds) ||
        !time_steps(job_run_with_copies, work, (size_t)opts->runs, &got.with_copies) ||
        !time_steps(job_run, work, (size_t)opts->runs, &got.on_device) || !job_fetch_outputs(work) ||
        !job_write_outputs(work))
        return false;
    got.device = tx_device_get_info(work->device)->name;
    got.stats = tx_session_get_stats(work->session);
    (opts->json ? print_results_json : print_results)(&got);
    return true;
}
