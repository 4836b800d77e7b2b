/* Gets machine code out of NVIDIA's driver. It gives only PTX as a program's binary, and assembles that again
 * at each load, but it also takes a cubin. The linker of its CUDA library makes none with over 48 KiB of
 * local memory. So the helper process gives the driver a temporary folder for its cache, and takes the cubin
 * from there. */
#ifndef TX_OPENCL_NVIDIA_CUBIN_H
#define TX_OPENCL_NVIDIA_CUBIN_H

#include "opencl/query.h"

bool tx_cl_gives_ptx(const tx_cl_device *device);

/* `binary` is followed by a zero byte. */
bool tx_cl_is_ptx(const char *binary);

/* Call it before the driver is loaded, while the process has one thread. */
void tx_cl_divert_driver_cache(const char *folder);

/* What the driver has made of this PTX, from malloc; NULL if the folder has no such thing. */
char *tx_cl_find_cubin(const char *folder, const char *ptx, size_t *size);

#endif
