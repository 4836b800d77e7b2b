/* The OpenCL 1.2 functions that the library uses, as a table. Every call goes through a platform's table. */
#ifndef TX_OPENCL_API_H
#define TX_OPENCL_API_H

#include "base/error.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define TX_CL_FUNCTIONS(X)                                                                                   \
    X(GetPlatformInfo)                                                                                       \
    X(GetDeviceIDs)                                                                                          \
    X(GetDeviceInfo)                                                                                         \
    X(CreateContext)                                                                                         \
    X(ReleaseContext)                                                                                        \
    X(CreateCommandQueue)                                                                                    \
    X(ReleaseCommandQueue)                                                                                   \
    X(CreateBuffer)                                                                                          \
    X(CreateImage)                                                                                           \
    X(ReleaseMemObject)                                                                                      \
    X(CreateProgramWithSource)                                                                               \
    X(CreateProgramWithBinary)                                                                               \
    X(BuildProgram)                                                                                          \
    X(GetProgramInfo)                                                                                        \
    X(GetProgramBuildInfo)                                                                                   \
    X(ReleaseProgram)                                                                                        \
    X(CreateKernel)                                                                                          \
    X(GetKernelWorkGroupInfo)                                                                                \
    X(SetKernelArg)                                                                                          \
    X(ReleaseKernel)                                                                                         \
    X(CreateUserEvent)                                                                                       \
    X(SetUserEventStatus)                                                                                    \
    X(GetEventProfilingInfo)                                                                                 \
    X(ReleaseEvent)                                                                                          \
    X(EnqueueReadBuffer)                                                                                     \
    X(EnqueueWriteBuffer)                                                                                    \
    X(EnqueueFillBuffer)                                                                                     \
    X(EnqueueCopyBufferRect)                                                                                 \
    X(EnqueueReadImage)                                                                                      \
    X(EnqueueWriteImage)                                                                                     \
    X(EnqueueMapBuffer)                                                                                      \
    X(EnqueueUnmapMemObject)                                                                                 \
    X(EnqueueNDRangeKernel)                                                                                  \
    X(Flush)                                                                                                 \
    X(Finish)

#define TX_CL_AS_MEMBER(name) __typeof__(cl##name) *(name);
typedef struct {
    TX_CL_FUNCTIONS(TX_CL_AS_MEMBER)
} tx_cl_api;

/* "CL_OUT_OF_RESOURCES" and so on. */
const char *tx_cl_error_name(cl_int code);

/* TX_OK for CL_SUCCESS; else TX_NO_MEMORY or TX_DEVICE, with the message "cannot ACTION: CODE". */
static inline tx_status tx_cl_check(cl_int code, const char *action, tx_error *err)
{
    if (code == CL_SUCCESS)
        return TX_OK;
    tx_error_set(err, "cannot %s: %s (%d)", action, tx_cl_error_name(code), code);
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ? TX_NO_MEMORY
                                                                                     : TX_DEVICE;
}

#endif
