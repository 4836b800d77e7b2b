/* Conversions between tensors. Each is a graph of one copy whose two ends have the tensors' forms, compiled
 * as any other node is. */
#include "base/dtype.h"
#include "base/hash.h"
#include "compiler/plan/compile.h"
#include "opencl/loader.h"
#include "runtime/status/event.h"
#include "session/device.h"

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
    TX_TRY(tx_cl_check_process("convert the tensor", err));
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

static tx_status load(const request *r, tx_executable **out, tx_error *err)
{
    static const tx_progress silent;
    const tx_target target = tx_device_target(r->device);
    const tx_form from = form_of(r->from), to = form_of(r->to);
    tx_module *module;
    size_t built = 0;
    TX_TRY(tx_compile_conversion(&target, &r->from->shape, &from, &to, &module, err));
    TX_TRY(tx_executable_create(module, &r->device->programs, NULL, out, err));
    tx_status status =
        tx_executable_build(*out, &(tx_build_options){ .progress = &silent, .built = &built }, err);
    if (status == TX_OK)
        status = tx_executable_make_step(*out, 0, err);
    if (status != TX_OK) {
        tx_executable_destroy(*out);
        *out = NULL;
    }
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
        if (r->conversion->executable && r->conversion->key == key)
            return TX_OK;
    }
    r->conversion = &device->conversions[device->conversions_made++ % TX_KEPT_CONVERSIONS];
    tx_executable_destroy(r->conversion->executable);
    *r->conversion = (tx_conversion){ .key = key };
    tx_status status = load(r, &r->conversion->executable, err);
    tx_programs_trim(&device->programs);
    return status;
}

static tx_status launch(void *context, tx_run_status **status, tx_error *err)
{
    (void)status;
    const request *r = context;
    if (!r->conversion)
        return TX_OK;
    tx_executable *executable = r->conversion->executable;
    for (size_t i = 0; i < executable->module->buffers.count; i++) {
        const tx_tensor *tensor = executable->module->buffers.at[i].kind == TX_BUFFER_INPUT ? r->from : r->to;
        executable->places[i] = (tx_place){ tensor->memory, tensor->offset };
    }
    TX_TRY(tx_executable_bind(executable, &r->device->queue, TX_STAGES_APART, NULL, err));
    return tx_cl_launch(&r->device->queue, &executable->steps[0].range, err);
}

tx_status tx_tensor_convert(const tx_tensor *from, tx_tensor *to, cl_uint wait_count,
                            const cl_event *wait_for, tx_event **done, tx_error *err)
{
    if (done)
        *done = NULL;
    TX_TRY(check(from, to, err));
    request r = { from->device, from, to, NULL };
    tx_lock_take(&r.device->lock);
    tx_status status = from->bytes ? find_conversion(&r, err) : TX_OK;
    if (status == TX_OK)
        status = tx_event_surround(&r.device->queue, wait_count, wait_for, launch, &r, done, err);
    tx_lock_give(&r.device->lock);
    return status;
}
