/* The OpenCL 1.2 functions that the library uses, as a table. Every call goes through a platform's table. */
#ifndef TX_OPENCL_API_H
#define TX_OPENCL_API_H

#include "base/error.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define TX_CL_FUNCTIONS(X)                                                                                   \
    X(GetPlatformInfo)                                                                                       \
    X(GetExtensionFunctionAddressForPlatform)                                                                \
    X(GetDeviceIDs)                                                                                          \
    X(GetDeviceInfo)                                                                                         \
    X(CreateContext)                                                                                         \
    X(RetainContext)                                                                                         \
    X(ReleaseContext)                                                                                        \
    X(GetContextInfo)                                                                                        \
    X(CreateCommandQueue)                                                                                    \
    X(RetainCommandQueue)                                                                                    \
    X(GetCommandQueueInfo)                                                                                   \
    X(ReleaseCommandQueue)                                                                                   \
    X(CreateBuffer)                                                                                          \
    X(CreateImage)                                                                                           \
    X(GetMemObjectInfo)                                                                                      \
    X(GetImageInfo)                                                                                          \
    X(RetainMemObject)                                                                                       \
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
    X(GetEventInfo)                                                                                          \
    X(GetEventProfilingInfo)                                                                                 \
    X(WaitForEvents)                                                                                         \
    X(ReleaseEvent)                                                                                          \
    X(EnqueueReadBuffer)                                                                                     \
    X(EnqueueWriteBuffer)                                                                                    \
    X(EnqueueFillBuffer)                                                                                     \
    X(EnqueueCopyBuffer)                                                                                     \
    X(EnqueueCopyBufferRect)                                                                                 \
    X(EnqueueReadImage)                                                                                      \
    X(EnqueueWriteImage)                                                                                     \
    X(EnqueueMapBuffer)                                                                                      \
    X(EnqueueUnmapMemObject)                                                                                 \
    X(EnqueueNDRangeKernel)                                                                                  \
    X(EnqueueBarrierWithWaitList)                                                                            \
    X(EnqueueMarkerWithWaitList)                                                                             \
    X(Flush)                                                                                                 \
    X(Finish)

#define TX_CL_AS_MEMBER(name) __typeof__(cl##name) *(name);
typedef struct {
    TX_CL_FUNCTIONS(TX_CL_AS_MEMBER)
} tx_cl_api;

/* Functions of extensions; NULL where a device lacks them. Their types are spelt out, since the
 * headers of different years disagree. */
typedef struct tx_cl_opaque_command_buffer *tx_cl_command_buffer;
typedef struct {
    cl_command_queue(CL_API_CALL *CreateCommandQueueWithProperties)(cl_context, cl_device_id,
                                                                    const cl_ulong *, cl_int *);
    tx_cl_command_buffer(CL_API_CALL *CreateCommandBuffer)(cl_uint, const cl_command_queue *,
                                                           const cl_ulong *, cl_int *);
    cl_int(CL_API_CALL *CommandNDRangeKernel)(tx_cl_command_buffer, cl_command_queue, const cl_ulong *,
                                              cl_kernel, cl_uint, const size_t *, const size_t *,
                                              const size_t *, cl_uint, const cl_uint *, cl_uint *, void *);
    cl_int(CL_API_CALL *FinalizeCommandBuffer)(tx_cl_command_buffer);
    cl_int(CL_API_CALL *EnqueueCommandBuffer)(cl_uint, cl_command_queue *, tx_cl_command_buffer, cl_uint,
                                              const cl_event *, cl_event *);
    cl_int(CL_API_CALL *ReleaseCommandBuffer)(tx_cl_command_buffer);
    cl_mem(CL_API_CALL *CreateBufferNV)(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);

    /* Of cl_qcom_recordable_queues. A replay takes four lists of changes, and then events. */
    tx_cl_command_buffer(CL_API_CALL *NewRecording)(cl_command_queue, cl_int *);
    cl_int(CL_API_CALL *EndRecording)(tx_cl_command_buffer);
    cl_int(CL_API_CALL *EnqueueRecording)(cl_command_queue, tx_cl_command_buffer, size_t, const void *,
                                          size_t, const void *, size_t, const void *, size_t, const void *,
                                          cl_uint, const cl_event *, cl_event *);
    cl_int(CL_API_CALL *ReleaseRecording)(tx_cl_command_buffer);
} tx_cl_extensions;

/* Stores a function's address in a member of either table, as ISO C has no cast for that. False if it is
 * NULL. */
bool tx_cl_store_function(void *member, void *address);

/* No code of OpenCL's: what every call gives in a forked child. */
enum { TX_CL_FORKED = INT32_MIN };

/* Writes "cannot ACTION: " and what the code means. */
void tx_cl_explain(cl_int code, const char *action, tx_error *err);

/* TX_OK for CL_SUCCESS; else TX_NO_MEMORY or TX_DEVICE, with that message. */
static inline tx_status tx_cl_check(cl_int code, const char *action, tx_error *err)
{
    if (code == CL_SUCCESS)
        return TX_OK;
    tx_cl_explain(code, action, err);
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY ? TX_NO_MEMORY
                                                                                     : TX_DEVICE;
}

#endif
