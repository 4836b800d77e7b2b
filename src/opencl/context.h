/* An open device, and memory on it. */
#ifndef TX_OPENCL_CONTEXT_H
#define TX_OPENCL_CONTEXT_H

#include "opencl/query.h"

/* How programs are built and queues are fed. Zero is the default; see tx_device_options. */
typedef struct {
    uint32_t language; /* as in tx_target */
    tx_source_fn *rewrite_source;
    void *rewrite_context;
    tx_priority priority;
    uint32_t flush_interval, max_in_flight;
    bool command_buffers;
} tx_cl_settings;

typedef struct {
    const tx_cl_api *api;
    const tx_cl_device *device;
    tx_cl_settings settings;
    cl_context handle;
    cl_command_queue shared_queue; /* the caller's, or NULL */
} tx_cl_context;

/* `settings` may be NULL. */
tx_status tx_cl_context_open(tx_cl_context *context, const tx_cl_device *device,
                             const tx_cl_settings *settings, tx_error *err);

/* Retains the caller's context, and its queue unless that is NULL. Close it even after a failure. */
tx_status tx_cl_context_wrap(tx_cl_context *context, const tx_cl_device *device,
                             const tx_cl_settings *settings, cl_context handle, cl_command_queue queue,
                             tx_error *err);
void tx_cl_context_close(tx_cl_context *context);

/* A buffer or an image. Zero is none. */
typedef struct {
    cl_mem handle;
    uint64_t serial; /* never used twice, unlike the handle */
    uint64_t bytes;
    tx_dtype type; /* of an image's channels */
    uint32_t width, height;
    cl_mem_flags flags;   /* of the caller's memory */
    uint32_t host_offset; /* from a multiple of TX_CL_ALIGNMENT, of the caller's array behind a buffer */
} tx_cl_memory;

/* The least that OpenCL promises of a buffer that it has allocated. */
enum { TX_CL_ALIGNMENT = 64 };

/* Fails if the memory's flags forbid a kernel this use of it, which drivers need not notice. */
tx_status tx_cl_memory_check_use(const tx_cl_memory *memory, bool is_written, tx_error *err);

tx_status tx_cl_buffer_create(const tx_cl_context *context, uint64_t bytes, tx_cl_memory *out, tx_error *err);

/* A buffer that stays in host memory while kernels use it. False if the driver has no such thing. */
bool tx_cl_host_buffer_create(const tx_cl_context *context, size_t bytes, tx_cl_memory *out);

/* RGBA, of float32 or float16. */
tx_status tx_cl_image_create(const tx_cl_context *context, tx_dtype type, uint32_t width, uint32_t height,
                             tx_cl_memory *out, tx_error *err);

/* Retains the caller's buffer, or its image of the kind above. */
tx_status tx_cl_memory_wrap(const tx_cl_context *context, cl_mem handle, bool is_image, tx_cl_memory *out,
                            tx_error *err);
void tx_cl_memory_release(const tx_cl_context *context, tx_cl_memory *memory);

#endif
