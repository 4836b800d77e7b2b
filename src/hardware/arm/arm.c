/* Arm's rows. Their rates are nominal, and none is measured. */
#include "hardware/arm/arm.h"

#include "base/integer.h"

extern const char tx_cl_mmul[], tx_cl_mmul_twin[];

#define L TX_LANE_BIT
#define E TX_ELEMENT_BIT

static const tx_mma mmul = {
    .name = "mmul",
    TX_HALVES_TO_FLOATS,
    .m = 4,
    .n = 4,
    .k = 16,
    .lanes = 16,
    .a = { .row = { L(2), L(3) }, .column = { E(0), E(1), L(0), L(1) } },
    .b = { .row = { E(0), E(1), L(2), L(3) }, .column = { L(0), L(1) } },
    .sums = { .row = { L(2), L(3) }, .column = { L(0), L(1) } },
    .source = tx_cl_mmul,
    .twin = tx_cl_mmul_twin,
};

/* Its local memory is ordinary memory. */
#define MALI                                                                                                 \
    .vendor = TX_VENDOR_MALI, .core = { 1, 16, 32768, 64, 32 * TX_KIB },                                     \
    .rates = { 800, 32, 32, { 16, 32 }, { 3, 16 }, 20e-6 },                                                  \
    .habits = { .group = 96, .half_group = 192, .unrolls_regardless = true }

const tx_architecture tx_mali = { .name = "mali", MALI };
const tx_architecture tx_mali_mmul = { .name = "mali-mmul", MALI, .matrix_units = { { &mmul, 64 } } };

#define PHONE                                                                                                \
    .limits = { TX_PROFILE_LIMITS(8, 256, 32, 256), TX_PROFILE_MODERN(200), .byte_dots = TX_DOTS_KHRONOS }

const tx_profile tx_arm_profiles[] = {
    { "mali", &tx_mali, PHONE },
    { "mali-mmul", &tx_mali_mmul, PHONE },
    { 0 },
};
