/* What OpenCL drivers for NVIDIA's GPUs do differently from others. */
#ifndef TX_OPENCL_NVIDIA_DRIVER_H
#define TX_OPENCL_NVIDIA_DRIVER_H

#include "opencl/context.h"

/* Containers often have this driver, but no ICD file that names it. */
#define TX_NVIDIA_DRIVER "libnvidia-opencl.so.1"

/* By compute capability. The device must have cl_nv_device_attribute_query. */
const tx_architecture *tx_cl_nvidia_architecture(const tx_cl_device *device);

/* Whether trying PTX on this driver could end the process. */
bool tx_cl_aborts_on_bad_ptx(const tx_device_info *info);

/* Whether the driver may answer 256 for a kernel that runs in larger groups, so that the launch decides. */
bool tx_cl_understates_groups(const tx_cl_device *device);

/* A buffer in pinned host memory, by cl_nv_create_buffer. NULL if there is none. */
cl_mem tx_cl_nvidia_host_buffer(const tx_cl_context *context, size_t bytes);

#endif
