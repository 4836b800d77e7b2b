/* A session's life, its inputs and its outputs. */
#include "runtime/session.h"
#include "runtime/outcome.h"

#include "compiler/plan/memory.h"
#include "runtime/feedback.h"

#include <stdlib.h>

static void add_input(tx_session *session)
{
    const tx_onnx_use *input = &session->model->graph->inputs.at[session->input_count];
    session->inputs[session->input_count++] =
        (tx_port){ .name = input->name, .slot = &session->slots.at[input->definition->id] };
}

static tx_status set_up(tx_session *session, tx_error *err)
{
    tx_device *device = session->device;
    session->programs = (tx_programs){ .device = device };
    session->constants =
        (tx_constants){ .queue = &session->queue, .shared = tx_weights_join(device, session->model) };
    session->status_word = (tx_status_word){ .queue = &session->queue };
    session->verdicts = (tx_verdicts){ .queue = &session->queue };
    session->heaps =
        (tx_heaps){ .queue = &session->queue, .max_alloc_bytes = device->target.max_alloc_bytes };
    if (!session->constants.shared)
        return tx_fail_memory(err);
    TX_TRY(tx_cl_queue_open(&session->queue, &device->context, false, err));

    size_t inputs = tx_model_input_count(session->model), outputs = tx_model_output_count(session->model);
    session->inputs = TX_NEW(&session->arena, tx_port, inputs + session->model->optional_inputs.count);
    session->outputs = TX_NEW(&session->arena, tx_port, outputs);
    if (!session->inputs || !session->outputs)
        return tx_fail_memory(err);
    const tx_model *model = session->model;
    TX_TRY(tx_slots_create(&session->slots, &session->heaps, model->definition_count, outputs, err));
    session->output_count = outputs;
    while (session->input_count < inputs)
        add_input(session);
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
                             .widening.precision = chosen.precision,
                             .storage = chosen.storage,
                             .progress = { chosen.progress, chosen.progress_context } };
    tx_status status =
        tx_progress_throttle(&session->progress, chosen.progress_seconds, &session->arena, err);
    if (status == TX_OK)
        status = set_up(session, err);
    if (status == TX_OK)
        *out = session;
    else
        tx_session_destroy(session);
    return status;
}

/* The session's copy of the model, if it has overridden a default. */
static tx_model *own_model(const tx_session *session)
{
    return session->model->original ? (tx_model *)session->model : NULL;
}

void tx_session_destroy(tx_session *session)
{
    if (!session)
        return;
    if (session->queue.handle)
        (void)tx_cl_finish(&session->queue, NULL);
    tx_verdicts_close(&session->verdicts);
    tx_session_drop_plans(session);
    tx_status_word_close(&session->status_word);
    tx_arena_release(&session->widening.arena);
    tx_weights_leave(session->constants.shared);
    tx_programs_sweep(&session->programs);
    for (size_t i = 0; i < session->input_count; i++)
        free(session->inputs[i].loan.host);
    tx_slots_destroy(&session->slots);
    tx_cl_queue_close(&session->timing_queue);
    tx_cl_queue_close(&session->queue);
    tx_arena_release(&session->profile_arena);
    tx_arena_release(&session->arena);
    tx_model_destroy(own_model(session));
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
    if (side == INPUT && !name && own_model(session))
        count = tx_model_input_count(session->model->original);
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

/* An optional input that is still compiled in as a constant, or NULL. */
static const tx_port_info *find_constant_input(const tx_session *session, const char *name)
{
    if (!session || !name || session->model->optional_inputs.count == 0)
        return NULL;
    const tx_onnx_definition *named = tx_onnx_find(session->model->graph, name);
    return named && named->fallback && !named->as_input
               ? tx_model_optional_input(session->model, named->as_optional - 1)
               : NULL;
}

tx_status tx_session_check_input(const tx_session *session, const char *name, const tx_shape *shape,
                                 tx_error *err)
{
    if (!shape)
        return tx_fail(err, TX_MISUSE, "tx_session_check_input: the shape is NULL");
    const tx_port_info *constant = find_constant_input(session, name);
    if (constant)
        return tx_onnx_check_port(constant, shape, err);
    tx_port *port;
    TX_TRY(find_port(session, INPUT, name, &port, err));
    return tx_model_check_input(session->model, (size_t)(port - session->inputs), shape, err);
}

/* The weights of the dropped plans stay, since the next will want most of them. */
static tx_status override_default(tx_session *session, const char *name, tx_error *err)
{
    while (session->plans.count)
        tx_session_drop_plan(session, session->plans.at[session->plans.count - 1]);
    tx_model *model = own_model(session);
    if (!model)
        TX_TRY(tx_model_copy(session->model, &model, err));
    session->model = model;
    TX_TRY(tx_model_require_input(model, name, err));
    add_input(session);
    return TX_OK;
}

/* Finds the port of an input that is about to get a tensor of this shape. */
static tx_status open_input(tx_session *session, const char *name, const tx_shape *shape, tx_port **out,
                            tx_error *err)
{
    const tx_port_info *constant = find_constant_input(session, name);
    if (constant) {
        TX_TRY(tx_onnx_check_port(constant, shape, err));
        TX_TRY(override_default(session, name, err));
    }
    TX_TRY(find_port(session, INPUT, name, out, err));
    return tx_model_check_input(session->model, (size_t)(*out - session->inputs), shape, err);
}

/* If it takes new memory, what the input holds is kept until that is there. */
static tx_status write_input(tx_session *session, tx_port *port, const tx_shape *shape, const void *data,
                             size_t size, tx_error *err)
{
    tx_slot *slot = port->slot, kept = { 0 };
    const tx_datum *before = slot->datum;
    bool is_same = before && !before->grows && tx_same_shape(shape, &before->shape);
    bool has_room = before && before->home == slot && before->references == 1 && !slot->is_fed_back &&
                    (is_same || tx_padded_bytes(size) <= before->memory.bytes);
    bool is_outgrown = before && before->home == slot && size > before->memory.bytes && !is_same;
    uint64_t serial = before ? before->memory.serial : 0;
    tx_slot_share(&kept, has_room ? NULL : slot->datum);
    tx_slot_set_aside(slot);
    tx_status status = tx_slot_write(&session->slots, slot, shape, data, err);
    if (status == TX_OK)
        port->bound = NULL;
    else if (kept.datum && kept.datum == slot->displaced)
        (void)tx_slot_restore(slot);
    else
        tx_slot_share(slot, kept.datum);
    tx_slot_share(&kept, NULL);
    if (is_outgrown)
        tx_slot_trim(&session->slots, slot);
    session->is_settled &= status == TX_OK && is_same && slot->datum->memory.serial == serial;
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "input '%s'", port->name);
}

static tx_status write_default(tx_session *session, tx_port *port, tx_error *err)
{
    const tx_onnx_tensor *tensor = tx_onnx_find(session->model->graph, port->name)->fallback;
    if (!tensor)
        return tx_fail(err, TX_MISUSE, "input '%s' has no default", port->name);
    if (tensor->unsupported)
        return tx_fail(err, TX_UNSUPPORTED, "tensor '%s': %s", tensor->name, tensor->unsupported);
    size_t size;
    TX_TRY(tx_shape_bytes(&tensor->shape, &size, err));
    void *data = malloc(size + 1);
    tx_status status = data ? tx_onnx_read_tensor(tensor, data, err) : tx_fail_memory(err);
    if (status == TX_OK)
        status = write_input(session, port, &tensor->shape, data, size, err);
    free(data);
    return status;
}

tx_status tx_session_use_default(tx_session *session, const char *name, tx_error *err)
{
    if (find_constant_input(session, name))
        return TX_OK;
    tx_port *port;
    TX_TRY(find_port(session, INPUT, name, &port, err));
    return write_default(session, port, err);
}

tx_status tx_session_set_input(tx_session *session, const char *name, const tx_shape *shape, const void *data,
                               size_t size, tx_error *err)
{
    tx_port *port = NULL;
    if (!find_constant_input(session, name))
        TX_TRY(find_port(session, INPUT, name, &port, err));
    if (check_host_data(shape, data, size, err) != TX_OK)
        return tx_fail_within(err, TX_MISUSE, "input '%s'", port ? port->name : name);
    bool was_constant = !port;
    if (was_constant || !port->slot->datum || !tx_same_shape(shape, &port->slot->datum->shape))
        TX_TRY(open_input(session, name, shape, &port, err));
    tx_status status = write_input(session, port, shape, data, size, err);
    if (status != TX_OK && was_constant)
        (void)write_default(session, port, NULL);
    return status;
}

static tx_status check_owner(const tx_session *session, const char *name, const tx_tensor *tensor,
                             tx_error *err)
{
    if (tensor && tensor->device != session->device)
        return tx_fail(err, TX_MISUSE, "the tensor for '%s' belongs to another device", name);
    return TX_OK;
}

/* A new tensor may have the address of a destroyed one, so binding always calls for a prepare. */
static void bind_port(tx_session *session, tx_port *port, const tx_tensor *tensor)
{
    session->is_settled = false;
    port->bound = tensor;
    port->has_data = false;
    tx_slot_set_aside(port->slot);
    tx_slot_clear(&session->slots, port->slot);
    if (tensor)
        tx_slot_lend(port->slot, &port->loan, tensor);
}

tx_status tx_session_bind_input(tx_session *session, const char *name, const tx_tensor *tensor, tx_error *err)
{
    tx_port *port = NULL;
    if (!find_constant_input(session, name))
        TX_TRY(find_port(session, INPUT, name, &port, err));
    TX_TRY(check_owner(session, port ? port->name : name, tensor, err));
    if (tensor)
        TX_TRY(open_input(session, name, &tensor->shape, &port, err));
    else if (!port || !port->bound)
        return TX_OK;
    bind_port(session, port, tensor);
    bool has_default = !tensor && tx_onnx_find(session->model->graph, port->name)->fallback;
    return has_default ? write_default(session, port, err) : TX_OK;
}

tx_status tx_session_bind_output(tx_session *session, const char *name, tx_tensor *tensor, tx_error *err)
{
    tx_port *port;
    TX_TRY(find_port(session, OUTPUT, name, &port, err));
    TX_TRY(check_owner(session, port->name, tensor, err));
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
    if (from->bound)
        return tx_fail(err, TX_MISUSE, "output '%s' is bound to a tensor, so it cannot be fed back",
                       from->name);
    TX_TRY(open_input(session, input, &from->shape, &to, err));
    session->is_settled = false;
    to->bound = NULL;
    return tx_slot_feed_back(&session->slots, to->slot, from->slot, !session->model->has_host_steps, err);
}

tx_status tx_session_restore_input(tx_session *session, const char *name, tx_error *err)
{
    tx_port *port = NULL;
    if (!find_constant_input(session, name))
        TX_TRY(find_port(session, INPUT, name, &port, err));
    if (!port || !tx_slot_restore(port->slot))
        return tx_fail(err, TX_MISUSE, "nothing has been fed back to input '%s'", port ? port->name : name);
    session->is_settled = false;
    port->bound = NULL;
    return TX_OK;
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
    stats->widened_nodes = session->widening.nodes.count;
    stats->precision = session->widening.precision;
    return stats;
}
