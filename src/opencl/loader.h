/* Opens OpenCL at run time and lists the devices. */
#ifndef TX_OPENCL_LOADER_H
#define TX_OPENCL_LOADER_H

#include "opencl/query.h"

/* Zero is an empty list. Libraries stay open until the process ends: drivers do not survive unloading. */
typedef struct {
    tx_arena arena;
    TX_LIST(tx_cl_device) devices;
    bool has_loader;
} tx_cl_devices;

/* Adds the devices of a library that exports the OpenCL API. False if it cannot be opened or has none. */
bool tx_cl_add_loader(tx_cl_devices *list, const char *library);

/* Adds the devices of an installable client driver, without a loader. A device is never listed twice. */
void tx_cl_add_driver(tx_cl_devices *list, const char *library);

/* Says what to install on a system whose kernel has this release. */
tx_status tx_cl_fail_no_device(bool has_loader, const char *kernel_release, tx_error *err);

/* The devices of this machine, found once. With none it fails, saying what to install. */
tx_status tx_cl_system_devices(const tx_cl_devices **out, tx_error *err);

/* Whether this process was forked after an ancestor had first asked for those. They then refuse all calls. */
bool tx_cl_is_forked(void);

/* Fails in such a process. Call it before taking a lock, which a thread of the parent may have held. */
tx_status tx_cl_check_process(const char *action, tx_error *err);

#endif
