/* A device's lock. In a forked child it is free, and so are those of its weights. */
#ifndef TX_RUNTIME_LOCKS_H
#define TX_RUNTIME_LOCKS_H

#include "runtime/device.h"

/* False if there is no memory. */
bool tx_device_lock_create(tx_device *device);
void tx_device_lock_destroy(tx_device *device);

#endif
