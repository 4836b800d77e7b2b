/* What takes the driver's place in a forked child. Swapping the tables costs other processes nothing. */
#include "opencl/fork.h"

/* It stands for every function that returns a code: their callers pass and clear the arguments. */
static cl_int CL_API_CALL refuse(void)
{
    return TX_CL_FORKED;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define CREATES_NOTHING(type, name, ...)                                                                     \
    static type CL_API_CALL name(__VA_ARGS__, cl_int *code)                                                  \
    {                                                                                                        \
        if (code)                                                                                            \
            *code = TX_CL_FORKED;                                                                            \
        return NULL;                                                                                         \
    }

typedef void CL_CALLBACK listener(const char *, const void *, size_t, void *);

CREATES_NOTHING(cl_context, no_context, const cl_context_properties *properties, cl_uint count,
                const cl_device_id *ids, listener *callback, void *data)
CREATES_NOTHING(cl_command_queue, no_queue, cl_context context, cl_device_id id, cl_bitfield mode)
CREATES_NOTHING(cl_mem, no_buffer, cl_context context, cl_mem_flags flags, size_t size, void *host)
CREATES_NOTHING(cl_mem, no_image, cl_context context, cl_mem_flags flags, const cl_image_format *format,
                const cl_image_desc *shape, void *host)
CREATES_NOTHING(cl_program, no_source, cl_context context, cl_uint count, const char **texts,
                const size_t *sizes)
CREATES_NOTHING(cl_program, no_binary, cl_context context, cl_uint count, const cl_device_id *ids,
                const size_t *sizes, const unsigned char **binaries, cl_int *each)
CREATES_NOTHING(cl_kernel, no_kernel, cl_program program, const char *name)
CREATES_NOTHING(cl_event, no_event, cl_context context)
CREATES_NOTHING(void *, no_mapping, cl_command_queue queue, cl_mem buffer, cl_bool waits, cl_map_flags flags,
                size_t offset, size_t size, cl_uint count, const cl_event *after, cl_event *event)
CREATES_NOTHING(tx_cl_command_buffer, no_commands, cl_uint count, const cl_command_queue *queues,
                const cl_ulong *properties)

#define REFUSE(member) member = (__typeof__(member))(void (*)(void))refuse;
#define REFUSE_IN_TABLE(name) REFUSE(api.name)

void tx_cl_disconnect(tx_cl_device *device)
{
    tx_cl_api api;
    TX_CL_FUNCTIONS(REFUSE_IN_TABLE)
    api.GetExtensionFunctionAddressForPlatform = NULL; /* only for listing devices, which is over */
    api.CreateContext = no_context;
    api.CreateCommandQueue = no_queue;
    api.CreateBuffer = no_buffer;
    api.CreateImage = no_image;
    api.CreateProgramWithSource = no_source;
    api.CreateProgramWithBinary = no_binary;
    api.CreateKernel = no_kernel;
    api.CreateUserEvent = no_event;
    api.EnqueueMapBuffer = no_mapping;
    *(tx_cl_api *)device->api = api; /* in place, since contexts and events point to it too */

    device->extensions = (tx_cl_extensions){ .CreateCommandBuffer = no_commands };
    REFUSE(device->extensions.EnqueueCommandBuffer)
    REFUSE(device->extensions.ReleaseCommandBuffer)
    REFUSE(device->extensions.EnqueueRecording)
    REFUSE(device->extensions.ReleaseRecording)
}
