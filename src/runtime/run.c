/* Runs a model: for each segment, finds or makes the plan for what the slots now hold, and queues it. */
#include "base/clock.h"
#include "base/dtype.h"
#include "compiler/plan/growth.h"
#include "ir/expr/scalar.h"
#include "runtime/event.h"
#include "runtime/feedback.h"
#include "runtime/host.h"
#include "runtime/outcome.h"

#include <inttypes.h>

/* A loop that a fault has fed garbage might never end, so a run looks for one after so many segments. */
enum { SEGMENTS_PER_LOOK = 1024 };

/* ---- The ports ---- */

/* Kernels assume that what they write is nothing else that they see. */
static tx_status check_aliases(const tx_session *session, size_t output, tx_error *err)
{
    const tx_port *port = &session->outputs[output];
    for (size_t i = 0; i < session->input_count + output; i++) {
        bool is_input = i < session->input_count;
        const tx_port *other = is_input ? &session->inputs[i] : &session->outputs[i - session->input_count];
        if (other->bound == port->bound || tx_tensors_overlap(other->bound, port->bound))
            return tx_fail(err, TX_MISUSE, "output '%s' is bound to the same tensor as %s '%s'", port->name,
                           is_input ? "input" : "output", other->name);
    }
    return TX_OK;
}

static void print_shape(tx_text *text, const tx_shape *shape)
{
    tx_text_add(text, "%s [", tx_dtype_name(shape->type));
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        tx_text_add(text, "%s%" PRId64, axis ? ", " : "", shape->dims[axis]);
    tx_text_add(text, "]");
}

static tx_status refuse_bound_shape(const tx_port *port, tx_error *err)
{
    tx_text text = { 0 };
    print_shape(&text, &port->shape);
    tx_text_add(&text, ", but the tensor bound to it is ");
    print_shape(&text, &port->bound->shape);
    tx_error_set(err, "output '%s' is %s", port->name, tx_text_string(&text));
    tx_text_release(&text);
    return TX_MISUSE;
}

static tx_status check_ports(tx_session *session, tx_error *err)
{
    if (!session)
        return tx_fail(err, TX_MISUSE, "the session is NULL");
    if (session->is_settled)
        return TX_OK;
    for (size_t i = 0; i < session->output_count; i++)
        if (session->outputs[i].bound)
            TX_TRY(check_aliases(session, i, err));
    for (size_t i = 0; i < session->input_count; i++) {
        tx_port *port = &session->inputs[i];
        if (!port->slot->datum)
            return tx_fail(err, TX_MISUSE, "input '%s' has not been set", port->name);
        port->loan.is_on_host = false; /* the caller may have written to it */
    }
    return TX_OK;
}

static tx_status reserve_output(tx_session *session, const tx_plan *plan, size_t index, tx_error *err)
{
    tx_slots *slots = &session->slots;
    tx_port *port = &session->outputs[index];
    if (port->bound)
        return tx_same_shape(&port->shape, &port->bound->shape) ? TX_OK : refuse_bound_shape(port, err);
    const tx_datum *before = port->slot->datum;
    const tx_growth *growth = tx_plan_growth(plan, index);
    port->has_data &= !growth && before && !before->grows;
    tx_status status =
        growth ? tx_slot_extend(slots, port->slot, &slots->at[plan->segment.inputs.at[growth->input]],
                                &port->shape, growth->is_in_place, err)
               : tx_slot_reserve(slots, port->slot, &port->shape, err);
    port->has_data &= port->slot->datum == before;
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "output '%s'", port->name);
}

static tx_status reserve_outputs(tx_session *session, const tx_plan *plan, const int64_t *symbols,
                                 tx_error *err)
{
    for (size_t i = 0; i < session->output_count; i++) {
        tx_port *port = &session->outputs[i];
        tx_shape shape = tx_value_shape(plan->graph->outputs.at[i], symbols);
        port->has_data &= tx_same_shape(&shape, &port->shape);
        port->shape = shape;
    }
    for (size_t i = 0; i < session->output_count; i++)
        TX_TRY(reserve_output(session, plan, i, err));
    return TX_OK;
}

/* ---- Segments ---- */

static tx_status reserve_results(tx_session *session, const tx_plan *plan, const int64_t *symbols,
                                 tx_error *err)
{
    for (size_t i = 0; i < plan->graph->outputs.count; i++) {
        const tx_value *value = plan->graph->outputs.at[i];
        tx_shape shape = tx_value_shape(value, symbols);
        tx_status status =
            tx_slot_reserve(&session->slots, &session->slots.at[plan->segment.outputs.at[i]], &shape, err);
        if (status != TX_OK)
            return tx_fail_within(err, status, "tensor '%s'", value->name);
    }
    return TX_OK;
}

static tx_status prepare_segment(tx_session *session, const tx_onnx_graph *source, size_t first,
                                 tx_error *err)
{
    if (session->is_settled)
        return TX_OK;
    tx_executable *executable;
    int64_t symbols[TX_MAX_SYMBOLS];
    TX_TRY(tx_session_find_plan(session, source, first, &executable, symbols, err));
    executable->last_used = ++session->clock;
    const tx_plan *plan = executable->plan;
    bool is_last = source == session->model->graph && plan->segment.end == source->nodes.count;
    TX_TRY((is_last ? reserve_outputs : reserve_results)(session, plan, symbols, err));
    TX_TRY(tx_executable_bind(session, executable, symbols, err));
    session->current = executable;
    session->is_settled = is_last && first == 0 && !plan->reads_contents;
    return TX_OK;
}

/* A launch that the driver refuses gives way to its next candidate. */
static tx_status recover(tx_session *session, size_t launch, tx_status status, const tx_error *cause,
                         tx_error *err)
{
    TX_TRY(tx_cl_finish(&session->queue, err));
    if (status != TX_DEVICE)
        return tx_fail(err, status, "%s", cause->text);
    session->is_settled = false;
    status = tx_executable_replace(session, session->current, launch, cause, err);
    if (status != TX_OK)
        tx_session_drop_plan(session, session->current);
    return status;
}

static tx_status launch_segment(tx_session *session, const tx_onnx_graph *source, size_t first, tx_error *err)
{
    for (;;) {
        TX_TRY(prepare_segment(session, source, first, err));
        tx_executable *current = session->current;
        TX_TRY(tx_random_supply(&session->random, &session->slots, &current->plan->segment, err));
        session->may_fault |= current->has_status;
        size_t next;
        tx_error cause;
        tx_status status = tx_replay_launch(&current->replay, &session->queue, current->steps,
                                            current->plan->launches.count, &next, &cause);
        if (status == TX_OK)
            return TX_OK;
        TX_TRY(recover(session, next, status, &cause, err));
    }
}

static tx_status hand_over(tx_slots *slots, const tx_handover *handover, const int64_t *symbols,
                           tx_error *err)
{
    tx_slot *slot = &slots->at[handover->slot];
    if (!handover->elements) {
        tx_slot_share(slot, slots->at[handover->same_as].datum);
        return TX_OK;
    }
    tx_shape shape = tx_value_shape(handover->value, symbols);
    TX_TRY(tx_slot_reserve_host(slots, slot, &shape, err));
    for (size_t i = 0; i < slot->datum->bytes / tx_dtype_size(shape.type); i++)
        tx_scalar_write(shape.type, slot->datum->host, (int64_t)i,
                        tx_evaluate(handover->elements[i], symbols));
    slot->datum->is_sizes = !tx_dtype_is_float(shape.type);
    return TX_OK;
}

static void start_stats(tx_session *session)
{
    session->run_start = ++session->clock;
    session->random.segments = 0;
    session->stats.launches = 0;
    session->stats.weight_bytes = session->stats.peak_live_bytes = 0;
}

/* Returns whether the current segment has been counted before in this run. */
static bool count_segment(tx_session *session)
{
    tx_executable *executable = session->current;
    tx_session_stats *stats = &session->stats;
    bool is_repeat = executable->last_run == session->run_start;
    executable->last_run = session->run_start;
    stats->launches += executable->launch_count;
    stats->weight_bytes += is_repeat ? 0 : executable->memory.weight_bytes;
    if (executable->memory.peak_live_bytes > stats->peak_live_bytes)
        stats->peak_live_bytes = executable->memory.peak_live_bytes;
    return is_repeat;
}

static tx_status run_segment(tx_session *session, const tx_onnx_graph *source, size_t first, tx_error *err)
{
    const tx_observer *observer = session->observer;
    tx_slots *slots = &session->slots;
    size_t reads = slots->reads;
    double read_seconds = slots->read_seconds;
    session->random.segments++;
    TX_TRY(launch_segment(session, source, first, err));
    const tx_segment *segment = &session->current->plan->segment;
    for (size_t i = 0; i < segment->handovers.count; i++)
        TX_TRY(hand_over(slots, &segment->handovers.at[i], session->current->symbols, err));
    bool is_repeat = count_segment(session);
    if (observer && observer->host && slots->reads > reads && first < source->nodes.count)
        TX_TRY(observer->host(observer->context, source->nodes.at[first], "read back",
                              slots->read_seconds - read_seconds, err));
    bool is_observed = observer && observer->segment, is_spoilt = false;
    if (is_observed || (session->is_blocking && session->random.segments % SEGMENTS_PER_LOOK == 0))
        TX_TRY(tx_session_is_spoilt(session, &is_spoilt, err));
    if (is_spoilt) /* tx_session_conclude gives the cause */
        return tx_fail(err, TX_DEVICE, "a kernel has reported a fault");
    if (!is_observed)
        return TX_OK;
    tx_status status = observer->segment(observer->context, is_repeat, err);
    tx_status cleared = tx_status_word_clear(&session->status_word, status == TX_OK ? err : NULL);
    TX_TRY(status);
    TX_TRY(cleared); /* of what the observer's launches have made of spoilt results */
    session->is_settled = false;
    return launch_segment(session, source, first, err);
}

/* The time of a step that has a body is that of the body's own segments. */
static tx_status run_host_step(tx_session *session, const tx_host_step *step, tx_error *err)
{
    const tx_observer *observer = session->observer;
    double start = tx_seconds();
    tx_status status =
        step->body ? tx_host_control(session, step, err) : tx_host_sequence(session, step, err);
    if (status != TX_OK)
        return tx_fail_within(err, status, "node '%s' (%s)", step->node->label, step->node->info.op_type);
    if (!observer || !observer->host)
        return TX_OK;
    return observer->host(observer->context, step->node, step->node->info.op_type,
                          step->body ? 0 : tx_seconds() - start, err);
}

tx_status tx_session_walk(tx_session *session, const tx_onnx_graph *source, tx_error *err)
{
    for (size_t position = 0;;) {
        TX_TRY(run_segment(session, source, position, err));
        const tx_segment *segment = &session->current->plan->segment;
        if (segment->end == source->nodes.count)
            return TX_OK;
        bool has_step = segment->step.operation != TX_HOST_NONE;
        position = segment->end + has_step;
        if (has_step)
            TX_TRY(run_host_step(session, &segment->step, err));
    }
}

/* ---- Whole runs ---- */

static tx_status prepare(tx_session *session, tx_error *err)
{
    TX_TRY(prepare_segment(session, session->model->graph, 0, err));
    start_stats(session);
    (void)count_segment(session);
    return TX_OK;
}

tx_status tx_session_prepare(tx_session *session, tx_error *err)
{
    TX_TRY(check_ports(session, err));
    TX_TRY(tx_session_review(session, TX_REVIEW_TO_QUEUE, err));
    return prepare(session, err);
}

static tx_status end_run(tx_session *session, tx_status status)
{
    session->random.runs += status == TX_OK;
    for (size_t i = 0; i < session->output_count; i++)
        session->outputs[i].has_data = status == TX_OK;
    return status;
}

static tx_status queue_run(tx_session *session, bool is_blocking, tx_error *err)
{
    session->may_fault = false;
    session->is_blocking = is_blocking;
    if (session->status_is_stale)
        TX_TRY(tx_status_word_clear(&session->status_word, err));
    session->status_is_stale = false;
    start_stats(session);
    return tx_session_walk(session, session->model->graph, err);
}

tx_status tx_session_observe(tx_session *session, const tx_observer *observer, tx_error *err)
{
    TX_TRY(check_ports(session, err));
    TX_TRY(tx_session_review(session, TX_REVIEW_TO_RUN, err));
    if (!observer && tx_widening_resume(&session->widening))
        tx_session_drop_plans(session);
    session->observer = observer;
    tx_status status = TX_OK;
    for (bool repeat = true; repeat; session->observer = NULL)
        status = tx_session_conclude(session, queue_run(session, true, err), &repeat, err);
    return end_run(session, status);
}

tx_status tx_session_run(tx_session *session, tx_error *err)
{
    return tx_session_observe(session, NULL, err);
}

static tx_status submit(void *context, tx_verdict **verdict, tx_error *err)
{
    tx_session *session = context;
    TX_TRY(check_ports(session, err));
    tx_status status = queue_run(session, false, err);
    /* Even a failure may be due to a fault, which would hide the next if it stayed in the status word. */
    tx_status watched = tx_session_watch(session, verdict, status == TX_OK ? err : NULL);
    status = status == TX_OK ? watched : status;
    return end_run(session, status);
}

tx_status tx_session_enqueue(tx_session *session, cl_uint wait_count, const cl_event *wait_for,
                             tx_event **done, tx_error *err)
{
    if (done)
        *done = NULL;
    TX_TRY(check_ports(session, err));
    TX_TRY(tx_session_review(session, TX_REVIEW_TO_QUEUE, err));
    /* Queued runs cannot be repeated, so they launch each stage apart. */
    session->is_settled &= session->chain_mode == TX_CHAINS_APART;
    session->chain_mode = TX_CHAINS_APART;
    /* Preparing may wait for the queue, so it comes before the events. If it read an input that is not
     * written yet, its failure means nothing. */
    size_t reads = session->slots.reads;
    tx_status status = prepare(session, err);
    if (status != TX_OK && session->slots.reads == reads)
        return status;
    return tx_event_surround(&session->queue, wait_count, wait_for, submit, session, done, err);
}
