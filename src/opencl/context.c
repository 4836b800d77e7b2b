/* An open device, and memory on it. */
#include "opencl/context.h"

#include <inttypes.h>
#include <stdatomic.h>

tx_status tx_cl_context_open(tx_cl_context *context, const tx_cl_device *device, tx_error *err)
{
    const cl_context_properties properties[] = { CL_CONTEXT_PLATFORM, (cl_context_properties)device->platform,
                                                 0 };
    cl_int code = CL_SUCCESS;
    *context = (tx_cl_context){ .api = device->api, .device = device };
    context->handle = device->api->CreateContext(properties, 1, &device->id, NULL, NULL, &code);
    return tx_cl_check(code, "create an OpenCL context", err);
}

void tx_cl_context_close(tx_cl_context *context)
{
    if (context->handle)
        context->api->ReleaseContext(context->handle);
    context->handle = NULL;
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
    *out = (tx_cl_memory){ handle, next_serial(), (uint64_t)width * height * 4 * tx_dtype_size(type),
                           type,   width,         height };
    return TX_OK;
}

void tx_cl_memory_release(const tx_cl_context *context, tx_cl_memory *memory)
{
    if (memory->handle)
        context->api->ReleaseMemObject(memory->handle);
    *memory = (tx_cl_memory){ 0 };
}
