/* NVIDIA's architectures, matrix instructions and dialect. docs/nvidia.md explains them. */
#ifndef TX_HARDWARE_NVIDIA_NVIDIA_H
#define TX_HARDWARE_NVIDIA_NVIDIA_H

#include "hardware/profile.h"

/* Without tensor cores that kernels can use, or where the driver does not say. */
extern const tx_architecture tx_nvidia_early;

const tx_architecture *tx_nvidia_architecture(uint32_t major, uint32_t minor);

/* The last has no name. */
extern const tx_profile tx_nvidia_profiles[];

/* Hidden instructions are PTX comments that start so. */
#define TX_HIDDEN_PTX "//@"

#endif
