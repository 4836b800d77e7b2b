/* AMD's GPUs with matrix or dot-product instructions. docs/matrix-units.md explains them. */
#ifndef TX_HARDWARE_AMD_AMD_H
#define TX_HARDWARE_AMD_AMD_H

#include "hardware/profile.h"

/* By the device's name, which AMD's own driver starts with the processor's, as in gfx90a:xnack-. */
const tx_architecture *tx_amd_architecture(const char *name);

/* The last has no name. */
extern const tx_profile tx_amd_profiles[];

#endif
