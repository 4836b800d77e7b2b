/* Inputs are bound where they lie. An output's shape is known only after the run, so it is then copied on the
 * device to the memory that ONNX Runtime gives it. */
#include "kernel.h"

#include <stdlib.h>
#include <string.h>

#define CALL(function, ...) ort_status_of(function(__VA_ARGS__, &err), &err)

/* ---- Running ---- */

static OrtStatus *feed(kernel *k, port *input, const OrtKernelContext *context)
{
    tx_error err;
    const OrtValue *value = NULL;
    const void *data = NULL;
    tx_shape shape;
    size_t size = 0;
    TRY(ort.KernelContext_GetInput(context, input->place, &value));
    if (!value)
        return ort_fail(ORT_INVALID_ARGUMENT, "input '%s' has no value", input->name);
    TRY(tensor_shape(value, &shape));
    TRY(ort.GetTensorData(value, &data));
    TRY(CALL(tx_shape_bytes, &shape, &size));
    view now = input->memory;
    TRY(memory_view(k->device, data, &shape, &now));
    if (now.tensor && now.tensor == input->memory.tensor)
        return NULL;
    OrtStatus *status = now.tensor ? CALL(tx_session_bind_input, k->session, input->name, now.tensor)
                                   : CALL(tx_session_set_input, k->session, input->name, &shape, data, size);
    tx_tensor_destroy(status ? now.tensor : input->memory.tensor);
    if (!status)
        input->memory = now;
    return status;
}

/* Reads an output that is for the host, and finds the tensor for another. */
static OrtStatus *deliver(kernel *k, port *output, OrtKernelContext *context)
{
    tx_error err;
    OrtValue *value = NULL;
    void *data = NULL;
    tx_shape shape;
    size_t size = 0, room = 0;
    TRY(CALL(tx_session_output_shape, k->session, output->name, &shape));
    TRY(CALL(tx_shape_bytes, &shape, &size));
    TRY(ort.KernelContext_GetOutput(context, output->place, shape.dims, shape.rank, &value));
    TRY(ort.GetTensorMutableData(value, &data));
    TRY(ort.GetTensorSizeInBytes(value, &room));
    if (size != room)
        return ort_fail(ORT_INVALID_GRAPH, "output '%s' is %s, unlike its node's", output->name,
                        tx_dtype_name(shape.type));
    tx_tensor *before = output->memory.tensor;
    TRY(memory_view(k->device, data, &shape, &output->memory));
    if (before != output->memory.tensor)
        tx_tensor_destroy(before);
    return output->memory.tensor ? NULL : CALL(tx_session_get_output, k->session, output->name, data, size);
}

static OrtStatus *run(kernel *k, OrtKernelContext *context)
{
    tx_error err;
    for (size_t i = 0; i < k->input_count; i++)
        TRY(feed(k, &k->inputs[i], context));
    TRY(CALL(tx_session_run, k->session));
    bool has_copies = false;
    for (size_t i = 0; i < k->output_count; i++) {
        if (k->outputs[i].place != SIZE_MAX)
            TRY(deliver(k, &k->outputs[i], context));
        k->results[i] = k->outputs[i].memory.tensor;
        has_copies |= k->results[i] != NULL;
    }
    return has_copies ? CALL(tx_session_copy_outputs, k->session, k->results, k->output_count) : NULL;
}

static OrtStatus *compute(OrtNodeComputeInfo *base, void *state, OrtKernelContext *context)
{
    (void)state;
    kernel *k = (kernel *)base;
    lock_take(&k->turn);
    OrtStatus *status = run(k, context);
    tx_meter_clear(&k->meter);
    lock_give(&k->turn);
    return status;
}

/* ---- Its life ---- */

static OrtStatus *create_state(OrtNodeComputeInfo *base, OrtNodeComputeContext *context, void **state)
{
    (void)context;
    *state = base;
    return NULL;
}

static void release_state(OrtNodeComputeInfo *base, void *state)
{
    (void)base, (void)state;
}

OrtStatus *kernel_create(kernel **out)
{
    kernel *k = *out = calloc(1, sizeof *k);
    if (!k)
        return ort_fail_memory();
    k->base.version = ORT_VERSION;
    k->base.CreateState = create_state;
    k->base.Compute = compute;
    k->base.ReleaseState = release_state;
    k->turn = (lock)LOCK_INIT;
    return NULL;
}

typedef const tx_port_info *port_getter(const tx_model *model, size_t index);

/* `own` has a value for each of the model's ports. */
static port *place_ports(reader *r, const tx_model *model, port_getter *get, value_list own, value_list fused)
{
    port *ports = calloc(own.count + 1, sizeof *ports);
    if (!ports)
        (void)reader_ok(r, ort_fail_memory());
    if (get(model, own.count) || (own.count && !get(model, own.count - 1)))
        (void)reader_ok(r, ort_fail(ORT_INVALID_GRAPH,
                                    "a node and its compiled model differ in their inputs or outputs"));
    for (size_t i = 0; ports && !r->status && i < own.count; i++) {
        ports[i] = (port){ .name = get(model, i)->name, .place = SIZE_MAX };
        for (size_t k = 0; k < fused.count; k++)
            if (strcmp(value_name(r, own.at[i]), value_name(r, fused.at[k])) == 0)
                ports[i].place = k;
    }
    return ports;
}

void kernel_open(reader *r, kernel *k, const provider *p, const OrtNode *fused, const OrtNode *ports)
{
    const tx_model *model = k->source.model;
    const value_list inputs = node_inputs(r, ports), outputs = node_outputs(r, ports);
    k->inputs = place_ports(r, model, tx_model_input, inputs, node_inputs(r, fused));
    k->outputs = place_ports(r, model, tx_model_output, outputs, node_outputs(r, fused));
    k->results = (tx_tensor **)calloc(outputs.count + 1, sizeof(tx_tensor *));
    if (!reader_ok(r, k->results ? NULL : ort_fail_memory()))
        return;
    k->input_count = inputs.count;
    k->output_count = outputs.count;
    k->device = p->device;
    tx_session_options settings = p->opts.session;
    settings.progress = p->opts.shows_progress ? tx_meter_show : NULL;
    settings.progress_context = &k->meter;
    settings.progress_seconds = 0.1;
    tx_error err;
    (void)reader_ok(r, CALL(tx_session_create, p->device, model, &settings, &k->session));
}

void kernel_release(kernel *k)
{
    tx_session_destroy(k->session);
    for (size_t i = 0; i < k->input_count; i++)
        tx_tensor_destroy(k->inputs[i].memory.tensor);
    for (size_t i = 0; i < k->output_count; i++)
        tx_tensor_destroy(k->outputs[i].memory.tensor);
    exported_release(&k->source);
    free(k->inputs);
    free(k->outputs);
    free((void *)k->results);
    free(k);
}
