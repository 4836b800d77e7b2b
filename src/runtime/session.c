/* A session's life, its inputs and its outputs. */
#include "runtime/session.h"
#include "runtime/overflow.h"

#include "runtime/feedback.h"

#include <stdlib.h>

static tx_status set_up(tx_session *session, tx_error *err)
{
    tx_device *device = session->device;
    session->programs = (tx_programs){ .device = device };
    session->constants =
        (tx_constants){ .queue = &session->queue, .shared = tx_weights_join(device, session->model) };
    session->verdicts = (tx_verdicts){ .queue = &session->queue };
    session->heaps =
        (tx_heaps){ .queue = &session->queue, .max_alloc_bytes = device->target.max_alloc_bytes };
    if (!session->constants.shared)
        return tx_fail_memory(err);
    TX_TRY(tx_cl_queue_open(&session->queue, &device->context, false, err));

    size_t inputs = tx_model_input_count(session->model), outputs = tx_model_output_count(session->model);
    session->inputs = TX_NEW(&session->arena, tx_port, inputs);
    session->outputs = TX_NEW(&session->arena, tx_port, outputs);
    if (!session->inputs || !session->outputs)
        return tx_fail_memory(err);
    const tx_model *model = session->model;
    TX_TRY(tx_slots_create(&session->slots, &session->heaps, model->definition_count, outputs, err));
    session->input_count = inputs;
    session->output_count = outputs;
    for (size_t i = 0; i < inputs; i++)
        session->inputs[i] =
            (tx_port){ .name = tx_model_input(model, i)->name,
                       .slot = &session->slots.at[model->graph->inputs.at[i].definition->id] };
    for (size_t i = 0; i < outputs; i++)
        session->outputs[i] = (tx_port){ .name = tx_model_output(model, i)->name,
                                         .slot = &session->slots.at[model->definition_count + i] };
    return tx_random_start(&session->random, &session->slots, model, err);
}

tx_status tx_session_create(tx_device *device, const tx_model *model, const tx_session_options *options,
                            tx_session **out, tx_error *err)
{
    if (out)
        *out = NULL;
    if (!device || !model || !out)
        return tx_fail(err, TX_MISUSE, "tx_session_create: the device, the model or `out` is NULL");
    tx_session_options chosen;
    TX_TRY(tx_options_read(&chosen, sizeof chosen, options, err));
    TX_TRY(tx_options_check_modes(chosen.precision, chosen.storage, err));
    TX_TRY(tx_model_check_operators(model, err));

    tx_session *session = malloc(sizeof *session);
    if (!session)
        return tx_fail_memory(err);
    *session = (tx_session){ .device = device,
                             .model = model,
                             .precision = chosen.precision,
                             .storage = chosen.storage,
                             .progress = { chosen.progress, chosen.progress_context } };
    tx_status status = set_up(session, err);
    if (status == TX_OK)
        *out = session;
    else
        tx_session_destroy(session);
    return status;
}

void tx_session_destroy(tx_session *session)
{
    if (!session)
        return;
    if (session->queue.handle)
        (void)tx_cl_finish(&session->queue, NULL);
    tx_verdicts_close(&session->verdicts);
    tx_session_drop_plans(session);
    tx_weights_leave(session->constants.shared);
    tx_programs_sweep(&session->programs);
    for (size_t i = 0; i < session->input_count; i++)
        free(session->inputs[i].loan.host);
    tx_slots_destroy(&session->slots);
    tx_cl_queue_close(&session->timing_queue);
    tx_cl_queue_close(&session->queue);
    tx_arena_release(&session->profile_arena);
    tx_arena_release(&session->arena);
    free(session);
}

typedef enum { INPUT, OUTPUT } direction;

static tx_status find_port(const tx_session *session, direction side, const char *name, tx_port **out,
                           tx_error *err)
{
    if (!session)
        return tx_fail(err, TX_MISUSE, "the session is NULL");
    const char *noun = side == INPUT ? "input" : "output";
    tx_port *ports = side == INPUT ? session->inputs : session->outputs;
    size_t count = side == INPUT ? session->input_count : session->output_count;
    const tx_onnx_definition *named = name ? tx_onnx_find(session->model->graph, name) : NULL;
    size_t place = !name ? count == 1 : !named ? 0 : side == INPUT ? named->as_input : named->as_output;
    if (place && place <= count) {
        *out = &ports[place - 1];
        return TX_OK;
    }
    tx_text names = { 0 };
    for (size_t i = 0; i < count; i++)
        tx_text_add(&names, "%s'%s'", i ? ", " : ": ", ports[i].name);
    if (name)
        tx_error_set(err, "the model has no %s '%.100s'; it has %zu%s", noun, name, count,
                     tx_text_string(&names));
    else
        tx_error_set(err, "name the %s, as the model has %zu%s", noun, count, tx_text_string(&names));
    tx_text_release(&names);
    return TX_MISUSE;
}

static tx_status check_host_data(const tx_shape *shape, const void *data, size_t size, tx_error *err)
{
    if (!shape || (!data && size))
        return tx_fail(err, TX_MISUSE, "the %s is NULL", shape ? "data" : "shape");
    size_t bytes;
    TX_TRY(tx_shape_bytes(shape, &bytes, err));
    return size == bytes ? TX_OK : tx_fail(err, TX_MISUSE, "its shape takes %zu bytes, not %zu", bytes, size);
}

tx_status tx_session_set_input(tx_session *session, const char *name, const tx_shape *shape, const void *data,
                               size_t size, tx_error *err)
{
    tx_port *port;
    TX_TRY(find_port(session, INPUT, name, &port, err));
    if (check_host_data(shape, data, size, err) != TX_OK)
        return tx_fail_within(err, TX_MISUSE, "input '%s'", port->name);
    const tx_datum *before = port->slot->datum;
    bool is_same = before && !before->grows && tx_same_shape(shape, &before->shape);
    if (!is_same)
        TX_TRY(tx_model_check_input(session->model, (size_t)(port - session->inputs), shape, err));
    uint64_t serial = before ? before->memory.serial : 0;
    port->bound = NULL;
    tx_status status = tx_slot_write(&session->slots, port->slot, shape, data, err);
    session->is_settled &= status == TX_OK && is_same && port->slot->datum->memory.serial == serial;
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "input '%s'", port->name);
}

static tx_status check_owner(const tx_session *session, const tx_port *port, const tx_tensor *tensor,
                             tx_error *err)
{
    if (tensor && tensor->device != session->device)
        return tx_fail(err, TX_MISUSE, "the tensor for '%s' belongs to another device", port->name);
    return TX_OK;
}

/* A new tensor may have the address of a destroyed one, so binding always calls for a prepare. */
static void bind_port(tx_session *session, tx_port *port, const tx_tensor *tensor)
{
    session->is_settled = false;
    port->bound = tensor;
    port->has_data = false;
    tx_slot_clear(&session->slots, port->slot);
    if (tensor)
        tx_slot_lend(port->slot, &port->loan, tensor);
}

tx_status tx_session_bind_input(tx_session *session, const char *name, const tx_tensor *tensor, tx_error *err)
{
    tx_port *port;
    TX_TRY(find_port(session, INPUT, name, &port, err));
    TX_TRY(check_owner(session, port, tensor, err));
    if (tensor)
        TX_TRY(tx_model_check_input(session->model, (size_t)(port - session->inputs), &tensor->shape, err));
    if (tensor || port->bound)
        bind_port(session, port, tensor);
    return TX_OK;
}

tx_status tx_session_bind_output(tx_session *session, const char *name, tx_tensor *tensor, tx_error *err)
{
    tx_port *port;
    TX_TRY(find_port(session, OUTPUT, name, &port, err));
    TX_TRY(check_owner(session, port, tensor, err));
    if (tensor || port->bound)
        bind_port(session, port, tensor);
    return TX_OK;
}

tx_status tx_session_output_shape(const tx_session *session, const char *name, tx_shape *shape, tx_error *err)
{
    tx_port *port;
    TX_TRY(find_port(session, OUTPUT, name, &port, err));
    if (!shape)
        return tx_fail(err, TX_MISUSE, "output '%s': `shape` is NULL", port->name);
    if (port->shape.type == TX_UNDEFINED)
        return tx_fail(err, TX_MISUSE, "output '%s' has no shape yet: run the session first", port->name);
    *shape = port->shape;
    return TX_OK;
}

static tx_status find_result(const tx_session *session, const char *name, tx_port **out, tx_error *err)
{
    TX_TRY(find_port(session, OUTPUT, name, out, err));
    if ((*out)->has_data)
        return TX_OK;
    return tx_fail(err, TX_MISUSE, "output '%s' has not been computed: run the session first", (*out)->name);
}

tx_status tx_session_get_output(tx_session *session, const char *name, void *data, size_t size, tx_error *err)
{
    tx_port *port;
    TX_TRY(find_result(session, name, &port, err));
    if (check_host_data(&port->shape, data, size, err) != TX_OK)
        return tx_fail_within(err, TX_MISUSE, "output '%s'", port->name);
    TX_TRY(tx_session_review(session, TX_REVIEW_TO_READ, err));
    return tx_datum_read(&session->slots, port->slot->datum, data, err);
}

tx_status tx_session_feed_back(tx_session *session, const char *output, const char *input, tx_error *err)
{
    tx_port *from, *to;
    TX_TRY(find_result(session, output, &from, err));
    TX_TRY(find_port(session, INPUT, input, &to, err));
    if (from->bound)
        return tx_fail(err, TX_MISUSE, "output '%s' is bound to a tensor, so it cannot be fed back",
                       from->name);
    TX_TRY(tx_model_check_input(session->model, (size_t)(to - session->inputs), &from->shape, err));
    session->is_settled = false;
    to->bound = NULL;
    return tx_slot_feed_back(&session->slots, to->slot, from->slot, !session->model->has_host_steps, err);
}

tx_status tx_session_seed(tx_session *session, uint64_t seed, tx_error *err)
{
    if (!session)
        return tx_fail(err, TX_MISUSE, "the session is NULL");
    session->random.entropy = seed;
    session->random.runs = 0;
    return TX_OK;
}

const tx_session_stats *tx_session_get_stats(tx_session *session)
{
    if (!session)
        return NULL;
    tx_session_stats *stats = &session->stats;
    stats->programs_built = session->programs.built;
    stats->device_bytes = tx_constants_bytes(&session->constants) + tx_heaps_bytes(&session->heaps);
    stats->device_bytes += tx_slots_bytes(&session->slots);
    stats->widened_nodes = session->wide_nodes.count;
    stats->precision = session->precision;
    return stats;
}
