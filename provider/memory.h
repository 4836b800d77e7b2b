/* The memory that ONNX Runtime takes for the provider's device's: its allocator and its copies. */
#ifndef PROVIDER_MEMORY_H
#define PROVIDER_MEMORY_H

#include "ort.h"

/* Marks that memory. It is beyond the PCI bus's numbers, so that no other provider takes it for its own. */
enum { MEMORY_VENDOR = 0x17478 };

/* `device` may be NULL; memory then moves to the first that uses it. */
OrtStatus *memory_create_allocator(const OrtMemoryInfo *info, tx_device *device, OrtAllocator **out);
void memory_release_allocator(OrtAllocator *allocator);

OrtStatus *memory_create_transfer(OrtDataTransferImpl **out);

/* A tensor at one of ONNX Runtime's addresses. Zero is none. */
typedef struct {
    tx_tensor *tensor; /* NULL if the data lies at that address, on the host */
    uint64_t serial;
    size_t offset;
} view;

/* Leaves `v` as it is if it fits already. Otherwise the caller destroys the tensor that it had. */
OrtStatus *memory_view(tx_device *device, const void *address, const tx_shape *shape, view *v);

#endif
