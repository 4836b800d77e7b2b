/* A child of fork has the driver's memory but none of its threads, so any call to the driver may hang there.
 */
#ifndef TX_OPENCL_FORK_H
#define TX_OPENCL_FORK_H

#include "opencl/query.h"

/* Makes every function of the device fail with TX_CL_FORKED, and never reach the driver. */
void tx_cl_disconnect(tx_cl_device *device);

#endif
