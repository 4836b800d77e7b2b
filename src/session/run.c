/* A session's runs, and its answers to their faults: it fails the run, or widens a node and runs again. */
#include "runtime/status/event.h"
#include "session/session.h"

static tx_status widen(tx_session *session, const tx_fault *fault, tx_error *err)
{
    tx_error line;
    if (!tx_widening_answer(&session->widening, fault, &line))
        return tx_fail_memory(err);
    tx_plans_drop(&session->plans);
    return tx_report(&session->progress, line.text, 0, 1, err);
}

tx_status tx_session_review(tx_session *session, tx_review purpose, tx_error *err)
{
    tx_finding finding;
    tx_status status = tx_runner_collect(&session->runner, purpose != TX_REVIEW_TO_QUEUE, &finding, err);
    const tx_fault *fault = &finding.fault;
    tx_widening_confirm(&session->widening, finding.sound_runs);
    if (status != TX_OK) /* a kernel that was cut short may have left its counters set */
        tx_plans_drop(&session->plans);
    if (fault->kind == TX_FAULT_NONE)
        return status;
    status = tx_fault_is_of_halves(fault) ? widen(session, fault, err) : TX_OK;
    return finding.was_told && purpose != TX_REVIEW_TO_READ ? status : tx_fail_fault(fault, err);
}

static tx_status begin(tx_session *session, tx_review purpose, tx_error *err)
{
    TX_TRY(tx_session_check(session, err));
    TX_TRY(tx_runner_check(&session->runner, err));
    TX_TRY(tx_session_review(session, purpose, err));
    return tx_plans_refresh(&session->plans, err);
}

/* A prepare holds until the next run has ended, since only that reaches the later segments. */
static tx_status end(tx_session *session, tx_status status)
{
    if (session->is_prepared)
        tx_plans_relent(&session->plans);
    session->is_prepared = false;
    return status;
}

tx_status tx_session_prepare(tx_session *session, tx_error *err)
{
    TX_TRY(begin(session, TX_REVIEW_TO_QUEUE, err));
    if (!session->is_prepared)
        tx_plans_insist(&session->plans);
    session->is_prepared = true;
    tx_status status = tx_runner_prepare(&session->runner, err);
    return status == TX_OK ? TX_OK : end(session, status);
}

/* A fault outranks a failure, which may be only its consequence. After an expired wait, the runner itself has
 * made the change that the next run needs. */
static tx_status run(tx_session *session, const tx_observer *observer, tx_error *err)
{
    if (!observer && tx_widening_resume(&session->widening))
        tx_plans_drop(&session->plans);
    for (;; observer = NULL) {
        tx_outcome outcome;
        bool was_apart = session->runner.stage_mode == TX_STAGES_APART;
        tx_status status = tx_runner_run(&session->runner, observer, &outcome, err);
        if (outcome.was_cut_short)
            tx_plans_drop(&session->plans);
        if (outcome.was_cut_short || status == TX_CANCELLED)
            return status;
        if (outcome.fault.kind == TX_FAULT_NONE) {
            tx_widening_confirm(&session->widening,
                                status == TX_OK && !observer && !session->runner.was_quick);
            return status;
        }
        if (outcome.fault.kind == TX_FAULT_BAD_INDEX || (outcome.fault.kind == TX_FAULT_EXPIRED && was_apart))
            return tx_fail_fault(&outcome.fault, err);
        if (tx_fault_is_of_halves(&outcome.fault))
            TX_TRY(widen(session, &outcome.fault, err));
    }
}

tx_status tx_session_observe(tx_session *session, const tx_observer *observer, tx_error *err)
{
    TX_TRY(begin(session, TX_REVIEW_TO_RUN, err));
    return end(session, run(session, observer, err));
}

tx_status tx_session_run(tx_session *session, tx_error *err)
{
    return tx_session_observe(session, NULL, err);
}

static tx_status submit(void *context, tx_run_status **status, tx_error *err)
{
    TX_TRY(tx_runner_check(context, err));
    return tx_runner_enqueue(context, status, err);
}

tx_status tx_session_enqueue(tx_session *session, cl_uint wait_count, const cl_event *wait_for,
                             tx_event **done, tx_error *err)
{
    if (done)
        *done = NULL;
    TX_TRY(begin(session, TX_REVIEW_TO_QUEUE, err));
    tx_runner *runner = &session->runner;
    /* Preparing may wait for the queue, so it comes before the events. If it read an input that is not
     * written yet, its failure means nothing. */
    size_t reads = runner->cells.reads;
    tx_status status = tx_runner_prepare(runner, err);
    if (status != TX_OK && runner->cells.reads == reads)
        return status;
    return end(session, tx_event_surround(&runner->queue, wait_count, wait_for, submit, runner, done, err));
}
