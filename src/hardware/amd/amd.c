/* AMD's rows. Their rates are nominal, and none is measured. */
#include "hardware/amd/amd.h"

#include "base/integer.h"

#include <string.h>

extern const char tx_cl_dot2[], tx_cl_dot2_twin[], tx_cl_wmma[], tx_cl_wmma_rdna3_twin[],
    tx_cl_wmma_rdna4_twin[], tx_cl_mfma[], tx_cl_mfma_twin[], tx_cl_sdot4[], tx_cl_wmma_i8[],
    tx_cl_wmma_i8_rdna3_twin[], tx_cl_wmma_i8_rdna4_twin[], tx_cl_mfma_i8[], tx_cl_mfma_i8_twin[];

#define L TX_LANE_BIT
#define E TX_ELEMENT_BIT
#define SIXTEEN_LANES                                                                                        \
    {                                                                                                        \
        L(0), L(1), L(2), L(3)                                                                               \
    }
#define SQUARE(...)                                                                                          \
    .m = 16, .n = 16, .a = { .row = SIXTEEN_LANES, .column = { __VA_ARGS__ } },                              \
    .b = { .row = { __VA_ARGS__ }, .column = SIXTEEN_LANES }
#define SUMS(...) .sums = { .row = { __VA_ARGS__ }, .column = SIXTEEN_LANES }
#define RDNA3 SQUARE(E(0), E(1), E(2), E(3)), SUMS(L(4), E(0), E(1), E(2)), .lanes = 32
#define RDNA4 SQUARE(E(0), E(1), L(4), E(2)), SUMS(E(0), E(1), E(2), L(4)), .lanes = 32
#define CDNA SQUARE(E(0), E(1), L(4), L(5)), SUMS(E(0), E(1), L(4), L(5)), .lanes = 64
#define HALVES(its_name, its_source, its_twin)                                                               \
    .name = (its_name), TX_HALVES_TO_FLOATS, .k = 16, .source = (its_source), .twin = (its_twin)
#define BYTES(its_name, its_source, its_twin)                                                                \
    .name = (its_name), TX_BYTES_TO_INTS, .k = 32, .source = (its_source), .twin = (its_twin)

static const tx_mma dot2 = {
    .name = "dot2",
    TX_HALVES_TO_FLOATS,
    .m = 1,
    .n = 1,
    .k = 8,
    .lanes = 1,
    TX_ONE_CHUNK,
    .source = tx_cl_dot2,
    .twin = tx_cl_dot2_twin,
};
static const tx_mma dot4 = { TX_DOT4, .source = tx_cl_sdot4 };

static const tx_mma wmma_rdna3 = { HALVES("wmma", tx_cl_wmma, tx_cl_wmma_rdna3_twin), RDNA3 };
static const tx_mma wmma_rdna4 = { HALVES("wmma", tx_cl_wmma, tx_cl_wmma_rdna4_twin), RDNA4 };
static const tx_mma mfma = { HALVES("mfma", tx_cl_mfma, tx_cl_mfma_twin), CDNA };
static const tx_mma wmma_i8_rdna3 = { BYTES("wmma_i8", tx_cl_wmma_i8, tx_cl_wmma_i8_rdna3_twin), RDNA3 };
static const tx_mma wmma_i8_rdna4 = { BYTES("wmma_i8", tx_cl_wmma_i8, tx_cl_wmma_i8_rdna4_twin), RDNA4 };
static const tx_mma mfma_i8 = { BYTES("mfma_i8", tx_cl_mfma_i8, tx_cl_mfma_i8_twin), CDNA };

/* The driver counts work-group processors, which are pairs of compute units. */
#define RDNA(...)                                                                                            \
    .vendor = TX_VENDOR_AMD, .core = { 1, 32, 131072, 256, 128 * TX_KIB },                                   \
    .rates = { 2300, 128, 256, { 48, 128 }, { 8, 48 }, 8e-6 },                                               \
    .habits = { 64, 64, .local_tiles = true, .unrolls_eagerly = true }, .matrix_units = { __VA_ARGS__ }

static const tx_architecture rdna2 = { .name = "rdna2", RDNA({ &dot2, 256 }, { &dot4, 512 }) };
static const tx_architecture rdna3 = { .name = "rdna3", RDNA({ &wmma_rdna3, 512 }, { &wmma_i8_rdna3, 512 }) };
static const tx_architecture rdna4 = { .name = "rdna4",
                                       RDNA({ &wmma_rdna4, 1024 }, { &wmma_i8_rdna4, 2048 }) };

static const tx_architecture cdna = {
    .name = "cdna",
    .vendor = TX_VENDOR_AMD,
    .core = { 1, 64, 131072, 256, 64 * TX_KIB },
    .rates = { 1700, 64, 128, { 32, 64 }, { 8, 32 }, 8e-6 },
    .habits = { 64, 64, .local_tiles = true, .unrolls_eagerly = true },
    .matrix_units = { { &mfma, 512 }, { &mfma_i8, 1024 } },
};

const tx_architecture *tx_amd_architecture(const char *name)
{
    static const struct {
        const char *start;
        const tx_architecture *architecture;
    } rows[] = { { "gfx103", &rdna2 }, { "gfx11", &rdna3 }, { "gfx120", &rdna4 }, { "gfx908", &cdna },
                 { "gfx90a", &cdna },  { "gfx94", &cdna },  { "gfx95", &cdna } };
    for (size_t i = 0; i < TX_COUNT(rows); i++)
        if (strncmp(name, rows[i].start, strlen(rows[i].start)) == 0)
            return rows[i].architecture;
    return &tx_amd;
}

#define CARD(units)                                                                                          \
    .limits = { TX_PROFILE_LIMITS(units, 256, 64, 8192), TX_PROFILE_MODERN(200), .fp64 = true,               \
                .is_generation = true }

/* A Radeon RX 6800, an RX 7800 XT, an RX 9070 and an Instinct MI300X. */
const tx_profile tx_amd_profiles[] = {
    { "amd-rdna2", &rdna2, CARD(30) },
    { "amd-rdna3", &rdna3, CARD(30) },
    { "amd-rdna4", &rdna4, CARD(28) },
    { "amd-cdna", &cdna, CARD(304) },
    { 0 },
};
