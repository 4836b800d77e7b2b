/* A tensor of the caller's, which stays on the device. */
#ifndef TX_RUNTIME_MEMORY_TENSOR_H
#define TX_RUNTIME_MEMORY_TENSOR_H

#include "ir/layout/layout.h"
#include "opencl/context.h"

struct tx_tensor {
    tx_device *device;
    tx_shape shape;
    size_t bytes;
    tx_cl_memory memory;
    uint64_t offset; /* in bytes */
    tx_form form;
};

/* Either may be NULL, which overlaps nothing. */
static inline bool tx_tensors_overlap(const tx_tensor *a, const tx_tensor *b)
{
    return a && b && a->memory.handle == b->memory.handle && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

#endif
