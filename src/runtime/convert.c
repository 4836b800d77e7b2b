/* Conversions between tensors. Each is a graph of one copy whose two ends have the tensors' forms, compiled
 * as any other node is. */
#include "base/hash.h"
#include "compiler/codegen/print.h"
#include "compiler/kernels/kernels.h"
#include "compiler/passes/passes.h"
#include "opencl/program.h"
#include "runtime/device.h"
#include "runtime/event.h"

#include <string.h>

typedef struct {
    tx_device *device;
    const tx_tensor *from, *to;
    tx_conversion *conversion;
} request;

static bool is_convertible(tx_dtype type)
{
    return type == TX_FLOAT32 || type == TX_FLOAT16;
}

static tx_status check(const tx_tensor *from, const tx_tensor *to, tx_error *err)
{
    if (!from || !to)
        return tx_fail(err, TX_MISUSE, "tx_tensor_convert: a tensor is NULL");
    if (from->device != to->device)
        return tx_fail(err, TX_MISUSE, "the tensors belong to different devices");
    if (from->shape.rank != to->shape.rank ||
        memcmp(from->shape.dims, to->shape.dims, from->shape.rank * sizeof *from->shape.dims) != 0)
        return tx_fail(err, TX_MISUSE, "the tensors have different dimensions");
    if (from->shape.type != to->shape.type &&
        !(is_convertible(from->shape.type) && is_convertible(to->shape.type)))
        return tx_fail(err, TX_MISUSE, "%s cannot be converted to %s", tx_dtype_name(from->shape.type),
                       tx_dtype_name(to->shape.type));
    TX_TRY(tx_cl_memory_check_use(&from->memory, false, err));
    TX_TRY(tx_cl_memory_check_use(&to->memory, true, err));
    return tx_tensors_overlap(from, to) ? tx_fail(err, TX_MISUSE, "the tensors overlap") : TX_OK;
}

/* Other types than the two floats are moved as unsigned integers, which every device has. */
static tx_form form_of(const tx_tensor *tensor)
{
    static const tx_dtype by_size[] = { [1] = TX_UINT8, [2] = TX_UINT16, [4] = TX_UINT32, [8] = TX_UINT64 };
    tx_form form = tensor->form;
    if (!is_convertible(form.stored))
        form.stored = by_size[tx_dtype_size(form.stored)];
    form.type = is_convertible(form.stored) ? TX_FLOAT32 : form.stored;
    return form;
}

static tx_status generate(const request *r, tx_code *code, tx_error *err)
{
    tx_graph *graph = code->graph;
    const tx_form from = form_of(r->from), to = form_of(r->to);
    tx_dims shape = tx_tensor_dims(graph->pool, &r->from->shape);
    tx_graph_output(graph, "to", tx_graph_input(graph, "from", from.type, &shape));
    TX_TRY(tx_graph_status(graph, err));
    (void)tx_take_form(graph->inputs.at[0], &from);
    (void)tx_take_form(graph->outputs.at[0], &to);
    tx_choose_layouts(graph, &(tx_pass_options){ .target = code->target });
    tx_candidates candidates = {
        .arena = code->arena, .graph = graph, .target = code->target, .node = graph->nodes.at[0]
    };
    tx_rank_candidates(&candidates);
    TX_TRY(tx_graph_status(graph, err));
    candidates.list.at[0].generate(code, candidates.node, candidates.list.at[0].schedule);
    code->label = "convert";
    return tx_graph_status(graph, err);
}

static tx_status build(const request *r, const tx_code *code, tx_conversion *out, tx_error *err)
{
    tx_printed printed;
    TX_TRY(tx_print_kernel(code, &printed, err));
    tx_text source = { 0 };
    tx_print_prelude(&source, code->target, code->precision);
    tx_text_add(&source, "%s", printed.source);
    const tx_cl_context *context = &r->device->context;
    cl_program program = NULL;
    bool was_cached;
    tx_status status = source.failed ? tx_fail_memory(err)
                                     : tx_cl_program_create(context, &r->device->cache, source.data, NULL,
                                                            &program, &was_cached, err);
    tx_text_release(&source);
    out->range.local = code->group_size;
    if (status == TX_OK)
        status =
            tx_cl_kernel_create(context, program, printed.name, &out->range.local, &out->range.kernel, err);
    tx_cl_program_release(context, program);
    out->range.global = (size_t)tx_hint(code->pool, tx_code_work_items(code));
    out->range.box = tx_box_grid(&code->box, NULL);
    return status;
}

static tx_status compile(const request *r, tx_conversion *out, tx_error *err)
{
    tx_arena arena = { 0 };
    tx_target target = tx_device_target(r->device);
    tx_target_make_portable(&target); /* a copy gains nothing from PTX, which a driver may refuse */
    tx_graph *graph = tx_graph_create(&arena);
    tx_code code = { .arena = &arena, .graph = graph, .pool = graph ? graph->pool : NULL, .target = &target };
    tx_status status = graph ? generate(r, &code, err) : tx_fail_memory(err);
    if (status == TX_OK)
        status = build(r, &code, out, err);
    tx_arena_release(&arena);
    return status;
}

/* The device keeps its latest conversions. */
static tx_status find_conversion(request *r, tx_error *err)
{
    tx_device *device = r->device;
    const tx_shape *shape = &r->from->shape;
    uint64_t key = tx_hash_bytes(shape->rank, shape->dims, shape->rank * sizeof *shape->dims);
    key = tx_form_hash(tx_form_hash(key, &r->from->form), &r->to->form);
    for (size_t i = 0; i < TX_KEPT_CONVERSIONS; i++) {
        r->conversion = &device->conversions[i];
        if (r->conversion->range.kernel && r->conversion->key == key)
            return TX_OK;
    }
    r->conversion = &device->conversions[device->conversions_made++ % TX_KEPT_CONVERSIONS];
    tx_cl_kernel_release(&device->context, r->conversion->range.kernel);
    *r->conversion = (tx_conversion){ .key = key };
    return compile(r, r->conversion, err);
}

/* The kernel's parameters are in the order in which the copy meets them. */
static tx_status launch(void *context, tx_verdict **verdict, tx_error *err)
{
    (void)verdict;
    const request *r = context;
    if (!r->conversion)
        return TX_OK;
    const tx_tensor *const tensors[] = { r->from, r->to };
    const tx_cl_context *opencl = &r->device->context;
    cl_kernel kernel = r->conversion->range.kernel;
    for (uint32_t i = 0, index = 0; i < TX_COUNT(tensors); i++) {
        const tx_tensor *tensor = tensors[i];
        TX_TRY(tx_cl_kernel_set(opencl, kernel, index++, (const void *)&tensor->memory.handle, sizeof(cl_mem),
                                err));
        if (!tensor->form.layout.is_image)
            TX_TRY(tx_cl_kernel_set(opencl, kernel, index++, &tensor->offset, sizeof tensor->offset, err));
    }
    return tx_cl_launch(&r->device->queue, &r->conversion->range, err);
}

tx_status tx_tensor_convert(const tx_tensor *from, tx_tensor *to, cl_uint wait_count,
                            const cl_event *wait_for, tx_event **done, tx_error *err)
{
    if (done)
        *done = NULL;
    TX_TRY(check(from, to, err));
    request r = { from->device, from, to, NULL };
    pthread_mutex_lock(&r.device->lock);
    tx_status status = from->bytes ? find_conversion(&r, err) : TX_OK;
    if (status == TX_OK)
        status = tx_event_surround(&r.device->queue, wait_count, wait_for, launch, &r, done, err);
    pthread_mutex_unlock(&r.device->lock);
    return status;
}
