/* Finds or makes the plan for the inputs now set, and runs it. */
#include "runtime/session.h"

#include "base/clock.h"

#include <inttypes.h>

void tx_session_collect_constants(tx_session *session)
{
    for (size_t i = 0; i < session->plan_count; i++)
        tx_constants_mark(&session->constants, session->plans[i]->plan);
    tx_constants_sweep(&session->constants);
}

static void collect_programs(tx_session *session)
{
    for (size_t i = 0; i < session->plan_count; i++)
        tx_programs_mark(&session->programs, session->plans[i]->plan);
    tx_programs_sweep(&session->programs);
}

static void drop_plan(tx_session *session, tx_executable *executable)
{
    size_t kept = 0;
    for (size_t i = 0; i < session->plan_count; i++)
        if (session->plans[i] != executable)
            session->plans[kept++] = session->plans[i];
    session->plan_count = kept;
    session->current = NULL;
    tx_executable_destroy(session, executable);
}

void tx_session_drop_plans(tx_session *session)
{
    while (session->plan_count)
        drop_plan(session, session->plans[0]);
    tx_constants_sweep(&session->constants);
    tx_heaps_release(&session->heaps);
}

static void make_room(tx_session *session)
{
    if (session->plan_count < TX_MAX_PLANS)
        return;
    tx_executable *stalest = session->plans[0];
    for (size_t i = 1; i < session->plan_count; i++)
        if (session->plans[i]->last_used < stalest->last_used)
            stalest = session->plans[i];
    drop_plan(session, stalest);
}

static tx_status find_plan(tx_session *session, tx_executable **out, int64_t *symbols, tx_error *err)
{
    for (size_t i = 0; i < session->plan_count; i++) {
        *out = session->plans[i];
        if (tx_plan_accepts((*out)->plan, session->shapes, symbols))
            return TX_OK;
    }
    TX_TRY(tx_executable_create(session, out, err));
    make_room(session);
    session->plans[session->plan_count++] = *out;
    tx_session_collect_constants(session);
    collect_programs(session);
    for (size_t i = 0; i < TX_MAX_SYMBOLS; i++)
        symbols[i] = (*out)->plan->hints[i];
    return TX_OK;
}

static tx_status note_input_shapes(tx_session *session, tx_error *err)
{
    for (size_t i = 0; i < session->input_count; i++)
        if (!session->inputs[i].has_shape)
            return tx_fail(err, TX_MISUSE, "input '%s' has not been set", session->inputs[i].name);
    for (size_t i = 0; i < session->input_count; i++) {
        const tx_shape *now = &session->inputs[i].shape, *before = &session->shapes[i];
        if (now->rank != before->rank)
            session->varying[i] = 0;
        else
            for (uint32_t axis = 0; axis < now->rank; axis++)
                session->varying[i] |= (uint8_t)((now->dims[axis] != before->dims[axis]) << axis);
        session->shapes[i] = *now;
    }
    return TX_OK;
}

/* Kernels assume that what they write is nothing else that they see. */
static tx_status check_aliases(const tx_session *session, size_t output, tx_error *err)
{
    const tx_port *port = &session->outputs[output];
    for (size_t i = 0; i < session->input_count + output; i++) {
        bool is_input = i < session->input_count;
        const tx_port *other = is_input ? &session->inputs[i] : &session->outputs[i - session->input_count];
        if (other->bound == port->bound)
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

static tx_status size_outputs(tx_session *session, const tx_plan *plan, const int64_t *symbols, tx_error *err)
{
    for (size_t i = 0; i < session->output_count; i++) {
        tx_port *port = &session->outputs[i];
        tx_shape shape = tx_plan_output_shape(plan, i, symbols);
        port->has_data &= tx_shapes_equal(&shape, &port->shape);
        port->shape = shape;
        port->has_shape = true;
    }
    for (size_t i = 0; i < session->output_count; i++) {
        tx_port *port = &session->outputs[i];
        size_t bytes;
        tx_status status = tx_shape_bytes(&port->shape, &bytes, err);
        if (status == TX_OK && !port->bound)
            status = tx_heaps_grow(&session->heaps, &port->own, bytes, err);
        if (status != TX_OK)
            return tx_fail_within(err, status, "output '%s'", port->name);
        if (port->bound && !tx_shapes_equal(&port->shape, &port->bound->shape))
            return refuse_bound_shape(port, err);
    }
    return TX_OK;
}

tx_status tx_session_prepare(tx_session *session, tx_error *err)
{
    if (!session)
        return tx_fail(err, TX_MISUSE, "the session is NULL");
    if (session->current)
        return TX_OK;
    for (size_t i = 0; i < session->output_count; i++)
        if (session->outputs[i].bound)
            TX_TRY(check_aliases(session, i, err));
    TX_TRY(note_input_shapes(session, err));

    tx_executable *executable;
    int64_t symbols[TX_MAX_SYMBOLS] = { 0 };
    TX_TRY(find_plan(session, &executable, symbols, err));
    executable->last_used = ++session->clock;
    TX_TRY(size_outputs(session, executable->plan, symbols, err));
    TX_TRY(tx_executable_bind(session, executable, symbols, err));
    session->stats.weight_bytes = executable->memory.weight_bytes;
    session->stats.peak_live_bytes = executable->memory.peak_live_bytes;
    session->current = executable;
    return TX_OK;
}

/* A launch that the driver refuses gives way to its next candidate. */
static tx_status recover(tx_session *session, size_t launch, tx_status status, const tx_error *cause,
                         tx_error *err)
{
    TX_TRY(tx_cl_finish(&session->queue, err));
    if (status != TX_DEVICE)
        return tx_fail(err, status, "%s", cause->text);
    tx_executable *executable = session->current;
    session->current = NULL;
    status = tx_executable_replace(session, executable, launch, cause, err);
    if (status != TX_OK)
        drop_plan(session, executable);
    return status;
}

tx_status tx_session_run(tx_session *session, tx_error *err)
{
    tx_status status;
    double start;
    do {
        TX_TRY(tx_session_prepare(session, err));
        start = tx_seconds();
        const tx_step *steps = session->current->steps;
        size_t count = session->current->plan->launches.count, next = 0;
        for (size_t i = 0; i < session->output_count; i++)
            session->outputs[i].has_data = false;
        tx_error cause;
        status = TX_OK;
        while (next < count && (status = tx_cl_launch(&session->queue, &steps[next].range, &cause)) == TX_OK)
            next++;
        if (status != TX_OK)
            TX_TRY(recover(session, next, status, &cause, err));
    } while (status != TX_OK);

    bool repeat = false;
    status = tx_cl_finish(&session->queue, err);
    if (status == TX_OK)
        status = tx_executable_check_chains(session, session->current, tx_seconds() - start, &repeat, err);
    if (status == TX_OK && repeat)
        return tx_session_run(session, err);
    if (status != TX_OK) /* a kernel that was cut short may have left its counters set */
        tx_session_drop_plans(session);
    for (size_t i = 0; i < session->output_count; i++)
        session->outputs[i].has_data = status == TX_OK;
    return status;
}
