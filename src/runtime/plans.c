/* A session's cache of plans, and the weights and programs that they keep alive. */
#include "runtime/session.h"

void tx_session_collect_constants(tx_session *session)
{
    for (size_t i = 0; i < session->plans.count; i++)
        tx_constants_mark(&session->constants, session->plans.at[i]->plan);
    tx_constants_sweep(&session->constants);
}

static void collect_programs(tx_session *session)
{
    for (size_t i = 0; i < session->plans.count; i++)
        tx_programs_mark(&session->programs, session->plans.at[i]->plan);
    tx_programs_sweep(&session->programs);
}

void tx_session_drop_plan(tx_session *session, tx_executable *executable)
{
    size_t kept = 0;
    for (size_t i = 0; i < session->plans.count; i++)
        if (session->plans.at[i] != executable)
            session->plans.at[kept++] = session->plans.at[i];
    session->plans.count = kept;
    session->current = NULL;
    session->is_settled = false;
    tx_executable_destroy(session, executable);
}

void tx_session_drop_plans(tx_session *session)
{
    while (session->plans.count)
        tx_session_drop_plan(session, session->plans.at[session->plans.count - 1]);
    tx_constants_sweep(&session->constants);
    tx_heaps_release(&session->heaps);
}

tx_status tx_session_find_plan(tx_session *session, const tx_onnx_graph *source, size_t first,
                               tx_executable **out, int64_t *symbols, tx_error *err)
{
    const tx_surroundings surroundings = tx_slots_surroundings(&session->slots);
    tx_executable *stalest = NULL;
    size_t rivals = 0;
    for (size_t i = 0; i < session->plans.count; i++) {
        *out = session->plans.at[i];
        const tx_plan *plan = (*out)->plan;
        if (plan->segment.source != source || plan->segment.first != first)
            continue;
        if (tx_plan_accepts(plan, &surroundings, symbols))
            return TX_OK;
        rivals++;
        if (!stalest || (*out)->last_used < stalest->last_used)
            stalest = *out;
    }
    TX_TRY(tx_executable_create(session, source, first, out, err));
    if (!TX_APPEND(&session->arena, &session->plans, *out)) {
        tx_executable_destroy(session, *out);
        return tx_fail_memory(err);
    }
    if (rivals == TX_MAX_PLANS) {
        tx_session_drop_plan(session, stalest);
        tx_session_collect_constants(session);
        collect_programs(session);
    }
    for (size_t i = 0; i < TX_MAX_SYMBOLS; i++)
        symbols[i] = (*out)->plan->hints[i];
    return TX_OK;
}
