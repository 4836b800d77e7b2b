/* Runs a small kernel with the prelude's PTX. Only if that fails and its twin in plain OpenCL C works is the
 * PTX at fault, and not a lost device or a lack of memory. */
#include "session/nvidia/ptx_trial.h"

#include "compiler/codegen/print.h"
#include "opencl/program.h"

/* Its helpers need sm_80. */
static const char trial[] = "\nkernel void ptx_trial(global float *x)\n"
                            "{\n"
                            "    store_half2((global half *)x, (float2)(max_float(x[1], 0.0f), 1.0f));\n"
                            "}\n";

typedef struct {
    tx_text source;
    cl_program program;
    tx_cl_range range;
    tx_cl_memory memory;
    tx_cl_queue queue;
} attempt;

/* Reading the result brings out a failure that the driver reports only once the kernel is due. */
static tx_status build_and_run(tx_device *device, attempt *a)
{
    const tx_cl_context *context = &device->context;
    uint16_t halves[4];
    bool was_cached;
    if (a->source.failed)
        return TX_NO_MEMORY;
    TX_TRY(
        tx_cl_program_create(context, &device->cache, a->source.data, NULL, &a->program, &was_cached, NULL));
    TX_TRY(tx_cl_kernel_create(context, a->program, "ptx_trial", &a->range.local, &a->range.kernel, NULL));
    TX_TRY(tx_cl_buffer_create(context, sizeof halves, &a->memory, NULL));
    TX_TRY(
        tx_cl_kernel_set(context, a->range.kernel, 0, (const void *)&a->memory.handle, sizeof(cl_mem), NULL));
    /* One that can time is never the caller's, which may be waiting for an event. */
    TX_TRY(tx_cl_queue_open(&a->queue, context, true, NULL));
    a->queue.wants_staging = false;
    TX_TRY(tx_cl_fill(&a->queue, &a->memory, 0, 0, sizeof halves, NULL));
    TX_TRY(tx_cl_launch(&a->queue, &a->range, NULL));
    TX_TRY(tx_cl_read(&a->queue, &a->memory, 0, halves, sizeof halves, NULL));
    return halves[1] ? TX_OK : TX_DEVICE;
}

static tx_status try_target(tx_device *device, const tx_target *target, const char *prelude)
{
    attempt a = { .range = { .global = 1, .local = 1 } };
    if (prelude)
        tx_text_add(&a.source, "%s", prelude);
    else
        tx_print_prelude(&a.source, target, TX_PRECISION_F32);
    tx_text_add(&a.source, "%s", trial);
    tx_status status = build_and_run(device, &a);
    tx_cl_queue_close(&a.queue);
    tx_cl_memory_release(&device->context, &a.memory);
    tx_cl_kernel_release(&device->context, a.range.kernel);
    tx_cl_program_release(&device->context, a.program);
    tx_text_release(&a.source);
    return status;
}

bool tx_device_refuses_ptx(tx_device *device, const tx_target *target, const char *prelude)
{
    if (!tx_target_leaves_standard(target))
        return false;
    if (atomic_load(&device->given_up) & TX_FEATURE_DIALECT)
        return true;
    tx_target portable = *target;
    tx_target_make_portable(&portable);
    if (try_target(device, target, prelude) != TX_DEVICE || try_target(device, &portable, NULL) != TX_OK)
        return false;
    tx_device_give_up(device, TX_FEATURE_DIALECT);
    return true;
}
