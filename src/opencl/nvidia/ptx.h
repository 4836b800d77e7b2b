/* Rewrites the PTX text that NVIDIA's driver gives as a program's binary. */
#ifndef TX_OPENCL_NVIDIA_PTX_H
#define TX_OPENCL_NVIDIA_PTX_H

#include "base/text.h"

/* Appends `ptx` without its markers, and retargeted to sm_90a. A hidden "paste NAME;" becomes the body of the
 * function of that name, which must have no parameters and no result, and is itself emptied. False unless
 * `ptx` is such a text for sm_90. */
bool tx_cl_uncover_ptx(tx_text *out, const char *ptx, const char *marker);

#endif
