/* Host memory that the caller holds, and that long copies reach without staging. */
#ifndef TX_OPENCL_TRANSFER_HOST_MEMORY_H
#define TX_OPENCL_TRANSFER_HOST_MEMORY_H

#include "opencl/queue.h"

/* It is pinned for a discrete GPU, and else ordinary memory. Any thread may call these. */
tx_status tx_cl_host_memory_create(const tx_cl_context *context, size_t size, tx_host_memory **out,
                                   tx_error *err);

/* Whether these bytes lie in such memory, pinned for this context. */
bool tx_cl_is_pinned(const tx_cl_context *context, const void *data, size_t size);

#endif
