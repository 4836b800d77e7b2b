/* Asks the driver what a device is and what it can do. */
#ifndef TX_OPENCL_QUERY_H
#define TX_OPENCL_QUERY_H

#include "base/arena.h"
#include "hardware/target.h"
#include "opencl/api.h"

typedef struct {
    const tx_cl_api *api;
    cl_platform_id platform;
    cl_device_id id;
    tx_device_info info;
    tx_target target;
    tx_cl_extensions extensions;
    bool has_context_priority; /* cl_qcom_priority_hint */
    bool refuses_restrict;     /* Oclgrind cannot run what inlining makes of a `restrict` parameter */
    uint64_t identity;         /* a hash of the device's and the driver's names and versions */
} tx_cl_device;

/* Fills in all that follows `id`; strings go to `arena`. False if the device cannot run our kernels. */
bool tx_cl_query(tx_cl_device *device, tx_arena *arena);

/* Copies limits and features from a target. */
void tx_cl_describe_target(tx_device_info *info, const tx_target *target);

/* Whether `part` occurs in `text`, in any case. */
bool tx_cl_name_contains(const char *text, const char *part);

#endif
