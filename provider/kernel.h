/* One fused node: a session of the library, and the way of its tensors to and from ONNX Runtime. */
#ifndef PROVIDER_KERNEL_H
#define PROVIDER_KERNEL_H

#include "export.h"
#include "memory.h"
#include "provider.h"

typedef struct {
    const char *name; /* the model's */
    size_t place;     /* among the fused node's; SIZE_MAX for an output that nothing reads */
    view memory;
} port;

typedef struct {
    OrtNodeComputeInfo base;
    exported source;
    tx_device *device;
    tx_session *session;
    lock turn; /* concurrent runs take turns, as they would on the device */
    port *inputs, *outputs;
    tx_tensor **results; /* for each output */
    size_t input_count, output_count;
    tx_meter meter;
} kernel;

OrtStatus *kernel_create(kernel **out);

/* Gives it a session for its source, whose ports are those of the node `ports`, in their order. */
void kernel_open(reader *r, kernel *k, const provider *p, const OrtNode *fused, const OrtNode *ports);

void kernel_release(kernel *k);

#endif
