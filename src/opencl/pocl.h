/* PoCL compiles each kernel again for the shape of its first launch, and meanwhile starts no other. If it is
 * told that shape beforehand, it puts the result into the program's binary. One shape serves a whole program.
 */
#ifndef TX_OPENCL_POCL_H
#define TX_OPENCL_POCL_H

#include "opencl/query.h"

/* Zero is none. */
typedef struct {
    uint32_t local[3];
    uint32_t widths; /* TX_CL_NARROW, TX_CL_WIDE or both */
} tx_cl_variant;

/* A launch is wide if some side of its range has at least so many work-items. */
enum { TX_CL_NARROW = 1, TX_CL_WIDE = 2, TX_CL_WIDE_RANGE = 65535 };

bool tx_cl_compiles_at_launch(const tx_cl_device *device);

/* It sets a variable of the environment, which PoCL reads once in a process. So only a helper may call it. */
void tx_cl_ask_for_variant(const tx_cl_variant *variant);

#endif
