/* texelrt tune: looks for faster kernels, and says what that gained. */
#include "commands/commands.h"
#include "support/print.h"

enum { DEFAULT_SECONDS = 30 };

bool command_tune(job *work)
{
    const options *opts = work->opts;
    timing before, after;
    if (opts->device.no_cache)
        say("with --cache off, what tuning finds is not kept");
    if (!job_start(work, MISSING_MADE_UP) || !time_steps(job_run, work, 0, &before) ||
        !job_tune(work, opts->tune_seconds > 0 ? opts->tune_seconds : DEFAULT_SECONDS) ||
        !time_steps(job_run, work, 0, &after))
        return false;
    const tx_session_stats *stats = tx_session_get_stats(work->session);
    printf("problems: %zu tuned, %zu improved\n", stats->problems_tuned, stats->problems_improved);
    printf("median: %.3f ms before, %.3f ms after\n", before.median_ms, after.median_ms);
    return true;
}
