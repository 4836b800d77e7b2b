/* Finds out whether a device's compiler refuses our PTX. */
#ifndef TX_RUNTIME_PTX_TRIAL_H
#define TX_RUNTIME_PTX_TRIAL_H

#include "runtime/device.h"

/* Whether a kernel for `target` may have failed because of its PTX; the device is then portable from now on.
 * It builds a program, so it is for after a failure. `prelude` is that kernel's, or NULL for the usual one.
 */
bool tx_device_refmay_be_large(tx_device *device, const tx_target *target, const char *prelude);

#endif
