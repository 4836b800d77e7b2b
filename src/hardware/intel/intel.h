/* Intel's GPUs with matrix units. docs/matrix-units.md explains them. */
#ifndef TX_HARDWARE_INTEL_INTEL_H
#define TX_HARDWARE_INTEL_INTEL_H

#include "hardware/profile.h"

/* By the device's smallest sub-group, which is the size that its matrix instruction takes. */
const tx_architecture *tx_intel_architecture(uint32_t smallest_subgroup);

/* The last has no name. */
extern const tx_profile tx_intel_profiles[];

#endif
