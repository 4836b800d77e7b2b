/* An open device, and memory on it. */
#ifndef TX_OPENCL_CONTEXT_H
#define TX_OPENCL_CONTEXT_H

#include "opencl/query.h"

typedef struct {
    const tx_cl_api *api;
    const tx_cl_device *device;
    cl_context handle;
} tx_cl_context;

tx_status tx_cl_context_open(tx_cl_context *context, const tx_cl_device *device, tx_error *err);
void tx_cl_context_close(tx_cl_context *context);

/* A buffer or an image. Zero is none. */
typedef struct {
    cl_mem handle;
    uint64_t serial; /* never used twice, unlike the handle */
    uint64_t bytes;
    tx_dtype type; /* of an image's channels */
    uint32_t width, height;
} tx_cl_memory;

tx_status tx_cl_buffer_create(const tx_cl_context *context, uint64_t bytes, tx_cl_memory *out, tx_error *err);

/* RGBA, of float32 or float16. */
tx_status tx_cl_image_create(const tx_cl_context *context, tx_dtype type, uint32_t width, uint32_t height,
                             tx_cl_memory *out, tx_error *err);
void tx_cl_memory_release(const tx_cl_context *context, tx_cl_memory *memory);

#endif
