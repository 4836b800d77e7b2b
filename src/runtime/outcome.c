/* Acts on the status word at the end of a run. */
#include "runtime/outcome.h"

tx_status tx_session_place_status(tx_session *session, tx_executable *executable, tx_error *err)
{
    const tx_plan *plan = executable->plan;
    tx_status_word *word = &session->status_word;
    for (const tx_launch *launch = plan->launches.at; launch < plan->launches.at + plan->launches.count;
         launch++) {
        const tx_binding *use = launch->bindings, *end = use + launch->binding_count;
        while (use < end && plan->blocks.at[use->block].kind != TX_BLOCK_STATUS)
            use++;
        if (use == end && !launch->is_link)
            continue;
        executable->has_status = true;
        TX_TRY(tx_status_word_open(word, tx_target_leaves_standard(&plan->target), err));
        if (use == end)
            continue;
        uint32_t site;
        TX_TRY(tx_status_word_enrol(word, &launch->site, &site, err));
        executable->places[use->block] = (tx_place){ word->mailbox.memory, site };
    }
    return TX_OK;
}

static tx_status read_fault(tx_session *session, tx_fault *fault, tx_error *err)
{
    *fault = (tx_fault){ 0 };
    return session->may_fault ? tx_status_word_read(&session->status_word, fault, err)
                              : tx_cl_finish(&session->queue, err);
}

/* A run that is observed keeps its precision, so that the observer sees one set of plans. */
static bool spoils(const tx_session *session, const tx_fault *fault)
{
    return fault->kind != TX_FAULT_NONE && !(session->observer && tx_fault_is_of_halves(fault));
}

tx_status tx_session_is_spoilt(tx_session *session, bool *is_spoilt, tx_error *err)
{
    tx_fault fault;
    tx_status status = read_fault(session, &fault, err);
    *is_spoilt = spoils(session, &fault);
    return status;
}

static tx_status widen(tx_session *session, const tx_fault *fault, tx_error *err)
{
    tx_error line;
    if (!tx_widening_answer(&session->widening, fault, &line))
        return tx_fail_memory(err);
    tx_session_drop_plans(session);
    return tx_report(&session->progress, line.text, 0, 1, err);
}

static tx_status launch_stages_apart(tx_session *session, tx_error *err)
{
    session->chain_mode = TX_CHAINS_APART;
    session->is_settled = false;
    const tx_cl_memory *counters = &session->heaps.counters;
    return tx_cl_fill(&session->queue, counters, 0, 0, (size_t)counters->bytes, err);
}

tx_status tx_session_conclude(tx_session *session, tx_status queued, bool *repeat, tx_error *err)
{
    *repeat = false;
    tx_fault fault;
    tx_error *cause = queued == TX_OK ? err : NULL;
    tx_status status = read_fault(session, &fault, cause);
    session->status_is_stale = status != TX_OK || fault.kind != TX_FAULT_NONE;
    if (status != TX_OK) { /* a kernel that was cut short may have left its counters set */
        tx_session_drop_plans(session);
        return queued == TX_OK ? status : queued;
    }
    if (queued == TX_CANCELLED && fault.kind != TX_FAULT_EXPIRED)
        return queued;
    if (!spoils(session, &fault)) {
        tx_widening_confirm(&session->widening, queued == TX_OK && !session->observer);
        return queued;
    }
    if (fault.kind == TX_FAULT_BAD_INDEX)
        return tx_fail_fault(&fault, err);
    TX_TRY(fault.kind == TX_FAULT_EXPIRED ? launch_stages_apart(session, err) : widen(session, &fault, err));
    *repeat = queued != TX_CANCELLED;
    return queued;
}

/* ---- Queued runs ---- */

tx_status tx_session_watch(tx_session *session, tx_verdict **verdict, tx_error *err)
{
    *verdict = NULL;
    if (!session->may_fault)
        return TX_OK;
    tx_status status = tx_verdict_add(&session->verdicts, &session->status_word, verdict, err);
    session->status_is_stale |= status != TX_OK;
    return status;
}

tx_status tx_session_review(tx_session *session, tx_review purpose, tx_error *err)
{
    if (session->verdicts.first && purpose != TX_REVIEW_TO_QUEUE)
        TX_TRY(tx_cl_finish(&session->queue, err));
    tx_finding finding;
    tx_status status = tx_verdicts_collect(&session->verdicts, &finding, err);
    const tx_fault *fault = &finding.fault;
    tx_widening_confirm(&session->widening, finding.sound_runs);
    if (status == TX_OK && fault->kind == TX_FAULT_NONE)
        return TX_OK;
    session->status_is_stale = true;
    for (size_t i = 0; i < session->output_count; i++)
        session->outputs[i].has_data = false;
    if (status != TX_OK) /* a kernel that was cut short may have left its counters set */
        tx_session_drop_plans(session);
    if (fault->kind == TX_FAULT_NONE)
        return status;
    status = tx_fault_is_of_halves(fault) ? widen(session, fault, err) : TX_OK;
    return finding.was_told && purpose != TX_REVIEW_TO_READ ? status : tx_fail_fault(fault, err);
}
