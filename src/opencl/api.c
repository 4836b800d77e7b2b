/* The names of OpenCL's error codes. */
#include "opencl/api.h"

#include <string.h>

bool tx_cl_store_function(void *member, void *address)
{
    memcpy(member, (const void *)&address, sizeof address);
    return address != NULL;
}

#define NAMED(code)                                                                                          \
    {                                                                                                        \
        code, #code                                                                                          \
    }

static const struct {
    cl_int code;
    const char *name;
} errors[] = {
    NAMED(CL_DEVICE_NOT_FOUND),
    NAMED(CL_DEVICE_NOT_AVAILABLE),
    NAMED(CL_COMPILER_NOT_AVAILABLE),
    NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
    NAMED(CL_OUT_OF_RESOURCES),
    NAMED(CL_OUT_OF_HOST_MEMORY),
    NAMED(CL_PROFILING_INFO_NOT_AVAILABLE),
    NAMED(CL_IMAGE_FORMAT_NOT_SUPPORTED),
    NAMED(CL_BUILD_PROGRAM_FAILURE),
    NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
    NAMED(CL_INVALID_VALUE),
    NAMED(CL_INVALID_DEVICE),
    NAMED(CL_INVALID_CONTEXT),
    NAMED(CL_INVALID_COMMAND_QUEUE),
    NAMED(CL_INVALID_MEM_OBJECT),
    NAMED(CL_INVALID_IMAGE_SIZE),
    NAMED(CL_INVALID_BINARY),
    NAMED(CL_INVALID_BUILD_OPTIONS),
    NAMED(CL_INVALID_PROGRAM_EXECUTABLE),
    NAMED(CL_INVALID_KERNEL_NAME),
    NAMED(CL_INVALID_KERNEL),
    NAMED(CL_INVALID_ARG_INDEX),
    NAMED(CL_INVALID_ARG_VALUE),
    NAMED(CL_INVALID_ARG_SIZE),
    NAMED(CL_INVALID_KERNEL_ARGS),
    NAMED(CL_INVALID_WORK_GROUP_SIZE),
    NAMED(CL_INVALID_WORK_ITEM_SIZE),
    NAMED(CL_INVALID_OPERATION),
    NAMED(CL_INVALID_BUFFER_SIZE),
    NAMED(CL_INVALID_GLOBAL_WORK_SIZE),
};

static const char *error_name(cl_int code)
{
    for (size_t i = 0; i < TX_COUNT(errors); i++)
        if (errors[i].code == code)
            return errors[i].name;
    return "OpenCL error";
}

void tx_cl_explain(cl_int code, const char *action, tx_error *err)
{
    if (code == TX_CL_FORKED)
        tx_error_set(
            err,
            "cannot %s: this process was forked after its parent had used OpenCL, whose drivers do not "
            "survive that; use spawn to start it (in Python, multiprocessing.get_context(\"spawn\"))",
            action);
    else
        tx_error_set(err, "cannot %s: %s (%d)", action, error_name(code), code);
}
