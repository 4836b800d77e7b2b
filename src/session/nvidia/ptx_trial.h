/* Finds out whether a device's compiler refuses our PTX. */
#ifndef TX_SESSION_PTX_TRIAL_H
#define TX_SESSION_PTX_TRIAL_H

#include "session/device.h"

/* Whether a kernel for `target` may have failed because of its PTX; the device is then portable from now on.
 * It builds a program, so it is for after a failure. `prelude` is that kernel's, or NULL for the usual one.
 */
bool tx_device_refuses_ptx(tx_device *device, const tx_target *target, const char *prelude);

#endif
