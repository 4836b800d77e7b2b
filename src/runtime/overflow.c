/* Reads the alarms of half precision, and widens what overflowed. */
#include "runtime/overflow.h"

#include "codegen/print.h"

#include <stdlib.h>
#include <string.h>

/* Each round costs a build. */
enum { MOST_ROUNDS = 4 };

static tx_status clear(tx_session *session, const tx_executable *executable, tx_error *err)
{
    return tx_cl_fill(&session->queue, &executable->alarms, 0, 0, (size_t)executable->alarms.bytes, err);
}

tx_status tx_alarms_place(tx_session *session, tx_executable *executable, tx_error *err)
{
    const tx_plan *plan = executable->plan;
    for (size_t i = 0; i < plan->blocks.count; i++) {
        const tx_block *block = &plan->blocks.at[i];
        if (block->kind != TX_BLOCK_ALARM)
            continue;
        if (!executable->alarms.handle)
            TX_TRY(tx_cl_buffer_create(&session->device->context, plan->launches.count * sizeof(uint32_t),
                                       &executable->alarms, err));
        executable->places[i] = (tx_place){ executable->alarms, block->first * sizeof(uint32_t) };
    }
    return clear(session, executable, err);
}

tx_status tx_alarms_clear(tx_session *session, tx_error *err)
{
    for (size_t i = 0; i < session->plans.count; i++)
        TX_TRY(clear(session, session->plans.at[i], err));
    return TX_OK;
}

static tx_status widen(tx_session *session, const tx_node *node, bool *is_hopeless, tx_error *err)
{
    const char *name = node->origins.count ? node->origins.at[0] : "";
    *is_hopeless |= node->origins.count == 0 || node->stores[0].value->needs_range;
    const char *copy = tx_arena_format(&session->arena, "%s", name);
    if (session->arena.failed || !TX_APPEND(&session->arena, &session->wide_nodes, copy))
        return tx_fail_memory(err);
    tx_error line;
    tx_error_set(&line, "widening node '%s', which overflows half precision", name);
    return tx_report(&session->progress, line.text, 0, 1, err);
}

static tx_status widen_alarmed(tx_session *session, const tx_executable *executable, bool *is_hopeless,
                               tx_error *err)
{
    const tx_plan *plan = executable->plan;
    uint32_t *alarms = calloc(plan->launches.count, sizeof *alarms);
    if (!alarms)
        return tx_fail_memory(err);
    tx_status status = tx_cl_read(&session->queue, &executable->alarms, 0, alarms,
                                  plan->launches.count * sizeof *alarms, err);
    /* Later alarms may be only the first one's infinities passing through. */
    size_t first = 0;
    while (status == TX_OK && first < plan->launches.count && !alarms[first])
        first++;
    free(alarms);
    return status == TX_OK && first < plan->launches.count
               ? widen(session, plan->launches.at[first].node, is_hopeless, err)
               : status;
}

tx_status tx_session_check_overflow(tx_session *session, double seconds, const char **node, tx_error *err)
{
    size_t known = session->wide_nodes.count;
    bool is_hopeless = session->widenings == MOST_ROUNDS;
    *node = NULL;
    for (size_t i = 0; i < session->plans.count; i++) {
        const tx_executable *executable = session->plans.at[i];
        const tx_target *target = &executable->plan->target;
        bool is_too_short = target->ptx && !target->emulate_ptx && seconds < TX_ALARM_LINGER_NS * 0.9e-9;
        if (executable->alarms.handle && executable->last_run >= session->unchecked_since && !is_too_short)
            TX_TRY(widen_alarmed(session, executable, &is_hopeless, err));
    }
    session->unchecked_since = UINT64_MAX;
    if (session->wide_nodes.count == known)
        return TX_OK;
    *node = session->wide_nodes.at[known];
    session->widenings++;
    if (is_hopeless)
        session->precision = TX_PRECISION_F32;
    tx_session_drop_plans(session);
    return TX_OK;
}
