/* Times launches in batches, since one event says little of a kernel that takes a few microseconds. */
#include "runtime/profile.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_REPEATS = 32, BATCHES = 3 };
static const double batch_seconds = 1e-3, long_launch_seconds = 20e-3;

tx_status tx_session_time(tx_session *session, const tx_step *step, double of_interest, double *seconds,
                          tx_error *err)
{
    tx_cl_queue *queue = &session->timing_queue;
    if (!queue->handle)
        TX_TRY(tx_cl_queue_open(queue, &session->device->context, true, err));
    TX_TRY(tx_cl_finish(&session->queue, err));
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

/* The texts are copied, since the plan may be dropped while the profile is still read. */
static bool record(tx_session *session, const tx_launch *launch, double seconds, bool is_chained)
{
    tx_arena *arena = &session->profile_arena;
    size_t count = launch->node ? launch->node->origins.count : 0;
    const char **nodes = TX_NEW(arena, const char *, count);
    for (size_t i = 0; nodes && i < count; i++)
        nodes[i] = tx_arena_format(arena, "%s", launch->node->origins.at[i]);
    tx_launch_info info = { .kernel = tx_arena_format(arena, "%s", launch->body.name),
                            .schedule = tx_arena_format(arena, "%s", launch->schedule),
                            .nodes = nodes,
                            .node_count = count,
                            .milliseconds = seconds * 1e3,
                            .operations = launch->operations,
                            .bytes = launch->bytes,
                            .source = tx_arena_format(arena, "%s", launch->body.source),
                            .is_chained = is_chained };
    return !arena->failed && TX_APPEND(arena, &session->profile, info);
}

/* A segment that runs again, in a loop, adds to the times that it has. */
static tx_status time_step(tx_session *session, size_t first, bool is_repeat, tx_error *err)
{
    const tx_executable *executable = session->current;
    const tx_step *step = &executable->steps[first];
    double seconds, *shares = calloc(step->span + 1, sizeof *shares);
    tx_status status = shares ? tx_session_time(session, step, INFINITY, &seconds, err) : tx_fail_memory(err);
    if (status == TX_OK)
        status = tx_chain_share_time(&session->queue, step, &executable->plan->launches.at[first], seconds,
                                     shares, err);
    for (uint32_t i = 0; status == TX_OK && i < step->span; i++) {
        if (is_repeat)
            session->profile.at[executable->profiled_at + first + i].milliseconds += shares[i] * 1e3;
        else if (!record(session, &executable->plan->launches.at[first + i], shares[i], i > 0))
            status = tx_fail_memory(err);
    }
    free(shares);
    return status;
}

static tx_status time_segment(void *context, bool is_repeat, tx_error *err)
{
    tx_session *session = context;
    tx_executable *executable = session->current;
    size_t count = executable->plan->launches.count;
    if (!is_repeat)
        executable->profiled_at = session->profile.count;
    for (size_t i = 0; i < count; i += executable->steps[i].span) {
        TX_TRY(tx_report(&session->progress, "profiling", i, count, err));
        TX_TRY(time_step(session, i, is_repeat, err));
    }
    return count ? tx_report(&session->progress, "profiling", count, count, err) : TX_OK;
}

static tx_status note_host_step(void *context, const tx_onnx_node *node, const char *work, double seconds,
                                tx_error *err)
{
    tx_session *session = context;
    for (size_t i = 0; i < session->profile.count; i++) {
        tx_launch_info *info = &session->profile.at[i];
        if (info->nodes == &node->label && info->schedule == work) {
            info->milliseconds += seconds * 1e3;
            return TX_OK;
        }
    }
    tx_launch_info info = { .kernel = "host",
                            .schedule = work,
                            .nodes = &node->label,
                            .node_count = 1,
                            .milliseconds = seconds * 1e3,
                            .source = "" };
    return TX_APPEND(&session->profile_arena, &session->profile, info) ? TX_OK : tx_fail_memory(err);
}

tx_status tx_session_profile(tx_session *session, tx_error *err)
{
    TX_TRY(tx_session_run(session, err));
    tx_arena_release(&session->profile_arena);
    session->profile_arena = (tx_arena){ 0 };
    session->profile.at = NULL;
    session->profile.count = session->profile.capacity = 0;
    tx_status status =
        tx_session_observe(session, &(tx_observer){ time_segment, note_host_step, session }, err);
    if (status != TX_OK)
        session->profile.count = 0;
    return status;
}

const tx_launch_info *tx_session_launch(const tx_session *session, size_t index)
{
    return session && index < session->profile.count ? &session->profile.at[index] : NULL;
}
