/* What OpenCL drivers for NVIDIA's GPUs do differently from others. */
#include "opencl/nvidia/driver.h"

#include "hardware/nvidia/nvidia.h"
#include "opencl/query.h"

#include <CL/cl_ext.h>
#include <stdlib.h>

static cl_uint query_number(const tx_cl_device *device, cl_device_info what)
{
    cl_uint number = 0;
    return device->api->GetDeviceInfo(device->id, what, sizeof number, &number, NULL) == CL_SUCCESS ? number
                                                                                                    : 0;
}

/* The lesser chips of compute capability 7.5 take the matrix instruction, but have no tensor cores for it. */
static bool lacks_tensor_cores(const char *name)
{
    static const char *const cards[] = { "GTX 16", " MX450", " MX550", " T400",  " T50",
                                         " T55",   " T60",   " T1000", " T1200", " T2000" };
    for (size_t i = 0; i < TX_COUNT(cards); i++)
        if (tx_cl_name_contains(name, cards[i]))
            return true;
    return false;
}

const tx_architecture *tx_cl_nvidia_architecture(const tx_cl_device *device)
{
    if (lacks_tensor_cores(device->info.name))
        return &tx_nvidia_early;
    return tx_nvidia_architecture(query_number(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV),
                                  query_number(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
}

/* Before 5.0, PoCL assembles a kernel at its first launch, and ends the process if that fails. */
bool tx_cl_aborts_on_bad_ptx(const tx_device_info *info)
{
    return tx_cl_name_contains(info->platform, "Portable Computing Language") &&
           strtol(info->driver, NULL, 10) < 5;
}

bool tx_cl_understates_groups(const tx_cl_device *device)
{
    return device->target.vendor == TX_VENDOR_NVIDIA;
}

cl_mem tx_cl_nvidia_host_buffer(const tx_cl_context *context, size_t bytes)
{
    enum { MEM_LOCATION_HOST_NV = 1 };
    const tx_cl_extensions *extensions = &context->device->extensions;
    if (!extensions->CreateBufferNV)
        return NULL;
    return extensions->CreateBufferNV(context->handle, CL_MEM_READ_WRITE, MEM_LOCATION_HOST_NV, bytes, NULL,
                                      &(cl_int){ 0 });
}
