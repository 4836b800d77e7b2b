/* An open device, and memory on it. */
#include "opencl/context.h"

#include "opencl/nvidia/driver.h"

#include <inttypes.h>
#include <stdatomic.h>

enum { MAX_CONTEXT_DEVICES = 64 };

/* Of cl_qcom_priority_hint. The values for medium and low follow that for high. */
enum { CONTEXT_PRIORITY_HINT_QCOM = 0x40C9, PRIORITY_HINT_HIGH_QCOM = 0x40CA };

tx_status tx_cl_context_open(tx_cl_context *context, const tx_cl_device *device,
                             const tx_cl_settings *settings, tx_error *err)
{
    *context = (tx_cl_context){ .api = device->api, .device = device };
    if (settings)
        context->settings = *settings;
    cl_context_properties properties[5] = { CL_CONTEXT_PLATFORM, (cl_context_properties)device->platform };
    if (context->settings.priority && device->has_context_priority) {
        properties[2] = CONTEXT_PRIORITY_HINT_QCOM;
        properties[3] = PRIORITY_HINT_HIGH_QCOM + TX_PRIORITY_HIGH - (int)context->settings.priority;
    }
    cl_int code = CL_SUCCESS;
    context->handle = device->api->CreateContext(properties, 1, &device->id, NULL, NULL, &code);
    return tx_cl_check(code, "create an OpenCL context", err);
}

static tx_status check_context(const tx_cl_device *device, cl_context handle, tx_error *err)
{
    cl_device_id ids[MAX_CONTEXT_DEVICES] = { 0 };
    cl_int code = device->api->GetContextInfo(handle, CL_CONTEXT_DEVICES, sizeof ids, (void *)ids, NULL);
    TX_TRY(tx_cl_check(code, "query the context", err));
    for (size_t i = 0; i < TX_COUNT(ids); i++)
        if (ids[i] == device->id)
            return TX_OK;
    return tx_fail(err, TX_MISUSE, "the context does not hold the device %s", device->info.name);
}

static tx_status check_queue(const tx_cl_device *device, cl_context handle, cl_command_queue queue,
                             tx_error *err)
{
    const tx_cl_api *api = device->api;
    cl_context owner = NULL;
    cl_device_id id = NULL;
    cl_command_queue_properties properties = 0;
    cl_int code = api->GetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), (void *)&owner, NULL);
    if (code == CL_SUCCESS)
        code = api->GetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), (void *)&id, NULL);
    if (code == CL_SUCCESS)
        code = api->GetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    TX_TRY(tx_cl_check(code, "query the queue", err));
    if (owner != handle || id != device->id)
        return tx_fail(err, TX_MISUSE, "the queue belongs to another context or device");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return tx_fail(err, TX_MISUSE, "the queue must run its commands in order");
    return TX_OK;
}

tx_status tx_cl_context_wrap(tx_cl_context *context, const tx_cl_device *device,
                             const tx_cl_settings *settings, cl_context handle, cl_command_queue queue,
                             tx_error *err)
{
    TX_TRY(check_context(device, handle, err));
    if (queue)
        TX_TRY(check_queue(device, handle, queue, err));
    TX_TRY(tx_cl_check(device->api->RetainContext(handle), "retain the context", err));
    *context = (tx_cl_context){ device->api, device, *settings, handle, NULL };
    if (queue)
        TX_TRY(tx_cl_check(device->api->RetainCommandQueue(queue), "retain the queue", err));
    context->shared_queue = queue;
    return TX_OK;
}

void tx_cl_context_close(tx_cl_context *context)
{
    if (context->shared_queue)
        context->api->ReleaseCommandQueue(context->shared_queue);
    if (context->handle)
        context->api->ReleaseContext(context->handle);
    *context = (tx_cl_context){ 0 };
}

static uint64_t next_serial(void)
{
    static atomic_uint_fast64_t serial;
    return atomic_fetch_add(&serial, 1) + 1;
}

tx_status tx_cl_buffer_create(const tx_cl_context *context, uint64_t bytes, tx_cl_memory *out, tx_error *err)
{
    *out = (tx_cl_memory){ 0 };
    uint64_t limit = context->device->target.max_alloc_bytes;
    if (bytes > limit || bytes != (size_t)bytes)
        return tx_fail(err, TX_NO_MEMORY,
                       "%" PRIu64 " bytes are more than the device can allocate at once (%" PRIu64 ")", bytes,
                       limit);
    cl_int code = CL_SUCCESS;
    cl_mem handle =
        context->api->CreateBuffer(context->handle, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &code);
    TX_TRY(tx_cl_check(code, "allocate device memory", err));
    *out = (tx_cl_memory){ .handle = handle, .serial = next_serial(), .bytes = bytes };
    return TX_OK;
}

bool tx_cl_host_buffer_create(const tx_cl_context *context, size_t bytes, tx_cl_memory *out)
{
    cl_mem handle = tx_cl_nvidia_host_buffer(context, bytes);
    if (handle)
        *out = (tx_cl_memory){ .handle = handle, .serial = next_serial(), .bytes = bytes };
    return handle != NULL;
}

tx_status tx_cl_image_create(const tx_cl_context *context, tx_dtype type, uint32_t width, uint32_t height,
                             tx_cl_memory *out, tx_error *err)
{
    *out = (tx_cl_memory){ 0 };
    const cl_image_format format = { CL_RGBA, type == TX_FLOAT16 ? CL_HALF_FLOAT : CL_FLOAT };
    const cl_image_desc shape = { .image_type = CL_MEM_OBJECT_IMAGE2D,
                                  .image_width = width,
                                  .image_height = height };
    cl_int code = CL_SUCCESS;
    cl_mem handle =
        context->api->CreateImage(context->handle, CL_MEM_READ_WRITE, &format, &shape, NULL, &code);
    TX_TRY(tx_cl_check(code, "allocate an image", err));
    *out = (tx_cl_memory){ handle, next_serial(),  (uint64_t)width * height * 4 * tx_dtype_size(type),
                           type,   .width = width, .height = height };
    return TX_OK;
}

static tx_status describe_image(const tx_cl_api *api, tx_cl_memory *image, tx_error *err)
{
    cl_image_format format = { 0 };
    size_t width = 0, height = 0;
    cl_int code = api->GetImageInfo(image->handle, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    if (code == CL_SUCCESS)
        code = api->GetImageInfo(image->handle, CL_IMAGE_WIDTH, sizeof width, &width, NULL);
    if (code == CL_SUCCESS)
        code = api->GetImageInfo(image->handle, CL_IMAGE_HEIGHT, sizeof height, &height, NULL);
    TX_TRY(tx_cl_check(code, "query the image", err));
    cl_channel_type type = format.image_channel_data_type;
    if (format.image_channel_order != CL_RGBA || (type != CL_FLOAT && type != CL_HALF_FLOAT))
        return tx_fail(err, TX_MISUSE, "the image must be CL_RGBA, and CL_FLOAT or CL_HALF_FLOAT");
    image->type = type == CL_FLOAT ? TX_FLOAT32 : TX_FLOAT16;
    image->width = (uint32_t)width;
    image->height = (uint32_t)height;
    return TX_OK;
}

tx_status tx_cl_memory_wrap(const tx_cl_context *context, cl_mem handle, bool is_image, tx_cl_memory *out,
                            tx_error *err)
{
    const tx_cl_api *api = context->api;
    const char *noun = is_image ? "2-D image" : "buffer";
    if (!handle)
        return tx_fail(err, TX_MISUSE, "the %s is NULL", noun);
    cl_context owner = NULL;
    cl_mem_object_type type = 0;
    cl_mem_flags flags = 0;
    size_t bytes = 0;
    void *host = NULL;
    cl_int code = api->GetMemObjectInfo(handle, CL_MEM_CONTEXT, sizeof(cl_context), (void *)&owner, NULL);
    if (code == CL_SUCCESS)
        code = api->GetMemObjectInfo(handle, CL_MEM_TYPE, sizeof type, &type, NULL);
    if (code == CL_SUCCESS)
        code = api->GetMemObjectInfo(handle, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    if (code == CL_SUCCESS)
        code = api->GetMemObjectInfo(handle, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (code == CL_SUCCESS && flags & CL_MEM_USE_HOST_PTR)
        code = api->GetMemObjectInfo(handle, CL_MEM_HOST_PTR, sizeof host, (void *)&host, NULL);
    TX_TRY(tx_cl_check(code, "query the memory", err));
    if (owner != context->handle)
        return tx_fail(err, TX_MISUSE, "the %s belongs to another context than the device's", noun);
    if (type != (is_image ? CL_MEM_OBJECT_IMAGE2D : CL_MEM_OBJECT_BUFFER))
        return tx_fail(err, TX_MISUSE, "the memory is not a %s", noun);
    tx_cl_memory memory = { .handle = handle,
                            .serial = next_serial(),
                            .bytes = bytes,
                            .flags = flags,
                            .host_offset = (uintptr_t)host % TX_CL_ALIGNMENT };
    if (is_image)
        TX_TRY(describe_image(api, &memory, err));
    TX_TRY(tx_cl_check(api->RetainMemObject(handle), "retain the memory", err));
    *out = memory;
    return TX_OK;
}

tx_status tx_cl_memory_check_use(const tx_cl_memory *memory, bool is_written, tx_error *err)
{
    if (!(memory->flags & (is_written ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY)))
        return TX_OK;
    return tx_fail(err, TX_MISUSE, "a kernel must %s memory that is %s", is_written ? "write" : "read",
                   is_written ? "CL_MEM_READ_ONLY" : "CL_MEM_WRITE_ONLY");
}

void tx_cl_memory_release(const tx_cl_context *context, tx_cl_memory *memory)
{
    if (memory->handle)
        context->api->ReleaseMemObject(memory->handle);
    *memory = (tx_cl_memory){ 0 };
}
