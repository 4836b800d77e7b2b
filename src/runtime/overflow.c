/* Reads the alarms of half precision, and widens what overflowed. */
#include "runtime/overflow.h"

#include "compiler/codegen/print.h"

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

static tx_suspect suspect_of(const tx_node *node)
{
    if (!node || node->origins.count == 0)
        return (tx_suspect){ "", true };
    return (tx_suspect){ node->origins.at[0], node->stores[0].value->needs_range };
}

static tx_status widen(tx_session *session, tx_suspect culprit, bool *is_hopeless, tx_error *err)
{
    *is_hopeless |= culprit.is_hopeless;
    if (!TX_APPEND(&session->arena, &session->wide_nodes, culprit.name))
        return tx_fail_memory(err);
    tx_error line;
    tx_error_set(&line, "widening node '%s', which overflows half precision", culprit.name);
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
               ? widen(session, suspect_of(plan->launches.at[first].node), is_hopeless, err)
               : status;
}

static void end_round(tx_session *session, bool is_hopeless)
{
    if (is_hopeless || session->widenings >= MOST_ROUNDS)
        session->precision = TX_PRECISION_F32;
    session->widenings++;
    tx_session_drop_plans(session);
}

static bool may_have_alarmed(const tx_session *session, const tx_executable *executable)
{
    return executable->alarms.handle && executable->last_run == session->run_start;
}

tx_status tx_session_check_overflow(tx_session *session, double seconds, const char **node, tx_error *err)
{
    size_t known = session->wide_nodes.count;
    bool is_hopeless = false;
    *node = NULL;
    for (size_t i = 0; i < session->plans.count; i++) {
        const tx_executable *executable = session->plans.at[i];
        const tx_target *target = &executable->plan->target;
        /* An alarm lingers by a timer that PTX leaves to each GPU, and that is tested on Hopper alone. */
        bool is_too_short = tx_target_hides(target) && seconds < TX_ALARM_LINGER_NS * 0.9e-9;
        if (may_have_alarmed(session, executable) && !is_too_short)
            TX_TRY(widen_alarmed(session, executable, &is_hopeless, err));
    }
    if (session->wide_nodes.count == known)
        return TX_OK;
    *node = session->wide_nodes.at[known];
    end_round(session, is_hopeless);
    return TX_OK;
}

/* ---- Queued runs ---- */

tx_status tx_session_watch(tx_session *session, tx_verdict **verdict, tx_error *err)
{
    size_t alarms = 0;
    *verdict = NULL;
    for (size_t p = 0; p < session->plans.count; p++)
        if (may_have_alarmed(session, session->plans.at[p]))
            alarms += session->plans.at[p]->plan->launches.count;
    if (alarms == 0)
        return TX_OK;
    TX_TRY(tx_verdict_open(&session->verdicts, alarms, session->widenings, err));
    for (size_t p = 0; p < session->plans.count; p++) {
        const tx_executable *executable = session->plans.at[p];
        tx_suspect *suspects;
        if (!may_have_alarmed(session, executable))
            continue;
        TX_TRY(tx_verdict_add(&session->verdicts, &executable->alarms, &suspects, err));
        for (size_t i = 0; i < executable->plan->launches.count; i++)
            suspects[i] = suspect_of(executable->plan->launches.at[i].node);
    }
    *verdict = session->verdicts.last;
    return TX_OK;
}

/* An alarm stays raised, so the runs queued behind the culprit's are found wanting too. They belong to a
 * round that is over by then. */
tx_status tx_session_review(tx_session *session, tx_review purpose, tx_error *err)
{
    if (session->verdicts.first && purpose != TX_REVIEW_TO_QUEUE)
        TX_TRY(tx_cl_finish(&session->queue, err));
    tx_finding finding;
    tx_status status = tx_verdicts_collect(&session->verdicts, session->widenings, &finding, err);
    if (status == TX_OK && !finding.culprit.name)
        return TX_OK;
    for (size_t i = 0; i < session->output_count; i++)
        session->outputs[i].has_data = false;
    if (!finding.culprit.name) {
        tx_session_drop_plans(session); /* a kernel that was cut short may have left its counters set */
        return status;
    }
    bool is_hopeless = false;
    status = widen(session, finding.culprit, &is_hopeless, err);
    end_round(session, is_hopeless);
    return finding.was_told && purpose != TX_REVIEW_TO_READ ? status
                                                            : tx_fail_overflow(finding.culprit.name, err);
}
