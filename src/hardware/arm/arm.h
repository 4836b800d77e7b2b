/* Arm's Mali GPUs. */
#ifndef TX_HARDWARE_ARM_ARM_H
#define TX_HARDWARE_ARM_ARM_H

#include "hardware/profile.h"

/* The second is for a driver with cl_arm_matrix_multiply. */
extern const tx_architecture tx_mali, tx_mali_mmul;

extern const tx_profile tx_arm_profiles[];

#endif
