/* Intel's rows. Their rates are nominal, and none is measured. */
#include "hardware/intel/intel.h"

extern const char tx_cl_dpas_support[], tx_cl_dpas[], tx_cl_dpas_twin[], tx_cl_dpas_i8[],
    tx_cl_dpas_i8_twin[];

#define L TX_LANE_BIT
#define E TX_ELEMENT_BIT
#define DPAS .m = 8, .support = tx_cl_dpas_support
#define HALVES                                                                                               \
    DPAS, .name = "dpas", TX_HALVES_TO_FLOATS, .k = 16, .source = tx_cl_dpas, .twin = tx_cl_dpas_twin
#define BYTES                                                                                                \
    DPAS, .name = "dpas_i8", TX_BYTES_TO_INTS, .k = 32, .source = tx_cl_dpas_i8, .twin = tx_cl_dpas_i8_twin

#define EIGHT_LANES(...)                                                                                     \
    .n = 8, .lanes = 8, .a = { .row = { E(1), E(2), E(3) }, .column = { E(0), L(0), L(1), L(2) } },          \
    .b = { .row = { __VA_ARGS__ }, .column = { L(0), L(1), L(2) } },                                         \
    .sums = { .row = { E(0), E(1), E(2) }, .column = { L(0), L(1), L(2) } }
#define SIXTEEN_LANES                                                                                        \
    .n = 16, .lanes = 16, .a = { .row = { E(0), E(1), E(2) }, .column = { L(0), L(1), L(2), L(3) } },        \
    .b = { .row = { E(0), E(1), E(2), E(3) }, .column = { L(0), L(1), L(2), L(3) } },                        \
    .sums = { .row = { E(0), E(1), E(2) }, .column = { L(0), L(1), L(2), L(3) } }
#define SIBLINGS(maps)                                                                                       \
    {                                                                                                        \
        { HALVES, maps },                                                                                    \
        {                                                                                                    \
            BYTES, maps                                                                                      \
        }                                                                                                    \
    }

static const tx_mma dpas_8[] = SIBLINGS(EIGHT_LANES(E(0), E(1), E(2), E(3)));
static const tx_mma dpas_16[] = SIBLINGS(SIXTEEN_LANES);

/* For tests: a map that is not the instruction's. */
static const tx_mma mismapped[] = SIBLINGS(EIGHT_LANES(E(0), E(1), E(3), E(2)));

/* The driver counts vector engines, of which a core has `engines`. */
#define XE(engines, siblings)                                                                                \
    .vendor = TX_VENDOR_INTEL, .core = { (engines), 16, 131072, 128, 128 * TX_KIB },                         \
    .rates = { 2100, 128, 128, { 32, 64 }, { 7, 24 }, 15e-6 },                                               \
    .habits = { 128, 128, .local_tiles = true, .unrolls_eagerly = true },                                    \
    .matrix_units = { { &(siblings)[0], 2048 }, { &(siblings)[1], 4096 } }

static const tx_architecture xe_hpg = { .name = "xe-hpg", XE(16, dpas_8) };
static const tx_architecture xe2 = { .name = "xe2", XE(8, dpas_16) };
static const tx_architecture xe_mismapped = { .name = "mismapped", XE(16, mismapped) };

const tx_architecture *tx_intel_architecture(uint32_t smallest_subgroup)
{
    return smallest_subgroup == 8 ? &xe_hpg : smallest_subgroup == 16 ? &xe2 : &tx_intel;
}

#define ARC(units)                                                                                           \
    .limits = { TX_PROFILE_LIMITS(units, 1024, 64, 4095), TX_PROFILE_MODERN(300), .is_generation = true }

/* An Arc A750 and an Arc B580. */
const tx_profile tx_intel_profiles[] = {
    { "intel-xmx", &xe_hpg, ARC(448) },
    { "intel-xe2", &xe2, ARC(160) },
    { "emulated-mismapped", &xe_mismapped, ARC(448) },
    { 0 },
};
