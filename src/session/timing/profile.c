/* Times launches in batches, since one event says little of a kernel that takes a few microseconds. */
#include "session/timing/profile.h"

#include "session/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_REPEATS = 32, BATCHES = 3 };
static const double batch_seconds = 1e-3, long_launch_seconds = 20e-3;

tx_status tx_session_time(tx_session *session, const tx_step *step, double of_interest, double *seconds,
                          tx_error *err)
{
    tx_cl_queue *queue = &session->profiler.queue;
    if (!queue->handle)
        TX_TRY(tx_cl_queue_open(queue, &session->device->context, true, err));
    TX_TRY(tx_cl_finish(&session->runner.queue, err));
    double once;
    TX_TRY(tx_cl_time(queue, &step->range, 1, &once, err));
    unsigned repeats =
        once * MAX_REPEATS < batch_seconds ? MAX_REPEATS : (unsigned)(batch_seconds / once) + 1;

    *seconds = INFINITY;
    for (int i = 0; i < BATCHES; i++) {
        double each;
        TX_TRY(tx_cl_time(queue, &step->range, repeats, &each, err));
        *seconds = fmin(*seconds, each / step->repeats);
        if (*seconds > long_launch_seconds || *seconds > 1.5 * of_interest)
            break;
    }
    return TX_OK;
}

static void clear(tx_profiler *profiler)
{
    tx_arena_release(&profiler->arena);
    *profiler = (tx_profiler){ .queue = profiler->queue };
}

void tx_profiler_close(tx_profiler *profiler)
{
    clear(profiler);
    tx_cl_queue_close(&profiler->queue);
}

/* The texts are copied, since the module may be dropped while the profile is still read. */
static tx_status record(tx_profiler *profiler, tx_launch_info info, tx_error *err)
{
    tx_arena *arena = &profiler->arena;
    const char **nodes = TX_NEW(arena, const char *, info.node_count);
    for (size_t i = 0; nodes && i < info.node_count; i++)
        nodes[i] = tx_arena_format(arena, "%s", info.nodes[i]);
    info.nodes = nodes;
    info.kernel = tx_arena_format(arena, "%s", info.kernel);
    info.schedule = tx_arena_format(arena, "%s", info.schedule);
    info.source = tx_arena_format(arena, "%s", info.source);
    return !arena->failed && TX_APPEND(arena, &profiler->launches, info) ? TX_OK : tx_fail_memory(err);
}

static tx_status add_segment(tx_profiler *profiler, const tx_executable *executable, tx_error *err)
{
    const tx_module *module = executable->module;
    const tx_profiled_segment segment = { executable, profiler->launches.count };
    for (size_t i = 0; i < module->launches.count; i++) {
        const tx_launch_notes *notes = &module->launches.at[i].notes;
        const tx_kernel *body = &module->kernels.at[module->launches.at[i].body];
        const tx_launch_info info = { .kernel = body->name,
                                      .schedule = notes->schedule,
                                      .nodes = notes->nodes.at,
                                      .node_count = notes->nodes.count,
                                      .operations = notes->operations,
                                      .bytes = notes->bytes,
                                      .source = body->source,
                                      .is_chained = executable->steps[i].span == 0 };
        TX_TRY(record(profiler, info, err));
    }
    return TX_APPEND(&profiler->arena, &profiler->segments, segment) ? TX_OK : tx_fail_memory(err);
}

static tx_status time_step(tx_session *session, const tx_step *step, const tx_launch *launches,
                           tx_launch_info *infos, tx_error *err)
{
    double seconds, *shares = calloc(step->span + 1, sizeof *shares);
    tx_status status = shares ? tx_session_time(session, step, INFINITY, &seconds, err) : tx_fail_memory(err);
    if (status == TX_OK)
        status = tx_share_stage_time(&session->runner.queue, step, launches, seconds, shares, err);
    for (uint32_t i = 0; status == TX_OK && i < step->span; i++)
        infos[i].milliseconds += shares[i] * 1e3;
    free(shares);
    return status;
}

/* A segment that runs again, in a loop, adds to the times that it has. */
static tx_status time_segment(void *context, tx_executable *executable, bool is_repeat, tx_error *err)
{
    tx_session *session = context;
    tx_profiler *profiler = &session->profiler;
    if (!is_repeat)
        TX_TRY(add_segment(profiler, executable, err));
    const tx_profiled_segment *segment = &profiler->segments.at[profiler->segments.count - 1];
    while (segment->executable != executable)
        segment--;
    size_t count = executable->module->launches.count;
    for (size_t i = 0; i < count; i += executable->steps[i].span) {
        TX_TRY(tx_report(&session->progress, "profiling", i, count, err));
        TX_TRY(time_step(session, &executable->steps[i], &executable->module->launches.at[i],
                         &profiler->launches.at[segment->first + i], err));
    }
    return count ? tx_report(&session->progress, "profiling", count, count, err) : TX_OK;
}

static tx_status note_host_step(void *context, const char *node, const char *work, double seconds,
                                tx_error *err)
{
    tx_profiler *profiler = &((tx_session *)context)->profiler;
    for (size_t i = 0; i < profiler->launches.count; i++) {
        tx_launch_info *info = &profiler->launches.at[i];
        if (!info->source[0] && strcmp(info->nodes[0], node) == 0 && strcmp(info->schedule, work) == 0) {
            info->milliseconds += seconds * 1e3;
            return TX_OK;
        }
    }
    const tx_launch_info info = { .kernel = "host",
                                  .schedule = work,
                                  .nodes = &node,
                                  .node_count = 1,
                                  .milliseconds = seconds * 1e3,
                                  .source = "" };
    return record(profiler, info, err);
}

tx_status tx_session_profile(tx_session *session, tx_error *err)
{
    TX_TRY(tx_session_check(session, err));
    tx_plans_insist(&session->plans);
    tx_status status = tx_session_run(session, err);
    if (status == TX_OK) {
        clear(&session->profiler);
        status = tx_session_observe(session, &(tx_observer){ time_segment, note_host_step, session }, err);
        if (status != TX_OK)
            clear(&session->profiler);
    }
    tx_plans_relent(&session->plans);
    return status;
}

const tx_launch_info *tx_session_launch(const tx_session *session, size_t index)
{
    return session && index < session->profiler.launches.count ? &session->profiler.launches.at[index] : NULL;
}
