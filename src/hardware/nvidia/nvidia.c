/* NVIDIA's rows. Only the rates of compute capability 9.0 for halves and floats are measured, on an H100. The
 * others are scaled from those by the nominal rates of a common card of each kind. */
#include "hardware/nvidia/nvidia.h"

extern const char tx_cl_chunks[], tx_cl_copies[], tx_cl_copies_twin[], tx_cl_pipeline[],
    tx_cl_pipeline_twin[], tx_cl_mma_sync[], tx_cl_mma_sync_twin[], tx_cl_wgmma[], tx_cl_wgmma_twin[],
    tx_cl_tf32[], tx_cl_tf32_twin[], tx_cl_ptx[], tx_cl_ptx_watch[], tx_cl_ptx_gate[], tx_cl_ptx_paste[],
    tx_cl_ptx_approximations[], tx_cl_ptx_streaming[], tx_cl_ptx_bytes[], tx_cl_mma_turing[],
    tx_cl_mma_turing_twin[], tx_cl_mma_turing_i8[], tx_cl_mma_turing_i8_twin[], tx_cl_mma_sync_i8[],
    tx_cl_mma_sync_i8_twin[], tx_cl_wgmma_i8[], tx_cl_wgmma_i8_twin[];

#define L TX_LANE_BIT
#define E TX_ELEMENT_BIT

#define WARP                                                                                                 \
    .m = 16, .n = 8, .lanes = 32,                                                                            \
    .sums = { .row = { L(2), L(3), L(4), E(1) }, .column = { E(0), L(0), L(1) } }
#define MMA_SYNC                                                                                             \
    WARP, .a = { .row = { L(2), L(3), L(4), E(1) }, .column = { E(0), L(0), L(1), E(2) } },                  \
          .b = { .row = { E(0), L(0), L(1), E(1) }, .column = { L(2), L(3), L(4) } }
#define MMA_TURING                                                                                           \
    WARP, .a = { .row = { L(2), L(3), L(4), E(3) }, .column = { E(0), E(1), E(2), L(0), L(1) } },            \
          .b = { .row = { E(0), E(1), E(2), L(0), L(1) }, .column = { L(2), L(3), L(4) } }
#define WGMMA                                                                                                \
    .m = 64, .n = 256, .lanes = 128, .is_hidden = true,                                                      \
    .sums = { .row = { L(2), L(3), L(4), E(1), L(5), L(6) },                                                 \
              .column = { E(0), L(0), L(1), E(2), E(3), E(4), E(5), E(6) } }
#define HELPERS(file) .source = tx_cl_##file, .twin = tx_cl_##file##_twin

static const tx_mma mma_sync = { "mma", TX_HALVES_TO_FLOATS, .k = 16, MMA_SYNC, HELPERS(mma_sync) };
static const tx_mma mma_sync_i8 = { "mma_i8", TX_BYTES_TO_INTS, .k = 32, MMA_SYNC, HELPERS(mma_sync_i8) };
static const tx_mma mma_turing = { "mma8", TX_HALVES_TO_FLOATS, .k = 32, MMA_TURING, HELPERS(mma_turing) };
static const tx_mma mma_turing_i8 = { "mma8_i8", TX_BYTES_TO_INTS, .k = 64, MMA_TURING,
                                      HELPERS(mma_turing_i8) };
static const tx_mma wgmma = { "wgmma", TX_HALVES_TO_FLOATS, .k = 16, WGMMA, HELPERS(wgmma) };
static const tx_mma wgmma_i8 = { "wgmma_i8", TX_BYTES_TO_INTS, .k = 32, WGMMA, HELPERS(wgmma_i8) };

static const tx_mma tf32 = {
    .name = "tf32",
    .a_type = TX_FLOAT32,
    .b_type = TX_FLOAT32,
    .sum_type = TX_FLOAT32,
    .k = 8,
    WARP,
    .a = { .row = { L(2), L(3), L(4), E(0) }, .column = { L(0), L(1), E(1) } },
    .b = { .row = { L(0), L(1), E(0) }, .column = { L(2), L(3), L(4) } },
    HELPERS(tf32),
};

static const tx_dialect ptx = { .name = "ptx",
                                .shuffles = true,
                                .pipeline = tx_cl_pipeline,
                                .matrix_support = tx_cl_copies,
                                .chunks = tx_cl_chunks,
                                .helpers = tx_cl_ptx,
                                .watch = tx_cl_ptx_watch,
                                .gate = tx_cl_ptx_gate,
                                .pasted_stages = tx_cl_ptx_paste,
                                .approximations = tx_cl_ptx_approximations,
                                .streaming = tx_cl_ptx_streaming,
                                .rounded_bytes = tx_cl_ptx_bytes };

static const tx_dialect twins = { .name = "twins of ptx",
                                  .is_emulated = true,
                                  .pipeline = tx_cl_pipeline_twin,
                                  .matrix_support = tx_cl_copies_twin,
                                  .chunks = tx_cl_chunks };

#define NVIDIA(local)                                                                                        \
    .vendor = TX_VENDOR_NVIDIA,                                                                              \
    .core = { .compute_units = 1,                                                                            \
              .lanes = 32,                                                                                   \
              .registers = 65536,                                                                            \
              .item_registers = 255,                                                                         \
              .local_bytes = (local) },                                                                      \
    .habits = { 128, 128, .local_tiles = true, .aligned_vectors = true, .flat_ranges = true }

/* With a little less local memory than a group may have: 163 KiB, 99 KiB or 227 KiB. */
#define PERSISTENT(local) .large_local_bytes = (local), .persistent = { .items = 256, .spins = 1U << 22 }

const tx_architecture tx_nvidia_early = {
    .name = "before sm_75",
    NVIDIA(64 * TX_KIB),
    .rates = { 1600, 64, 64, { 24, 64 }, { 5, 32 }, 4.5e-6 },
};

static const tx_architecture sm_75 = {
    .name = "sm_75",
    NVIDIA(64 * TX_KIB),
    .rates = { 1600, 64, 64, { 24, 64 }, { 5, 32 }, 4.5e-6 },
    .matrix_units = { { &mma_turing, 256 }, { &mma_turing_i8, 512 } },
};

static const tx_architecture sm_80 = {
    .name = "sm_80",
    NVIDIA(164 * TX_KIB),
    .rates = { 1410, 64, 128, { 47, 135 }, { 10, 36 }, 4.5e-6 },
    .dialect = &ptx,
    .matrix_units = { { &mma_sync, 940 }, { &tf32, 470 }, { &mma_sync_i8, 1880 } },
    PERSISTENT(162 * TX_KIB),
};

/* Also 8.7, 8.9 and 12.x. */
static const tx_architecture sm_86 = {
    .name = "sm_86",
    NVIDIA(100 * TX_KIB),
    .rates = { 1900, 128, 128, { 24, 70 }, { 4.5, 32 }, 4.5e-6 },
    .dialect = &ptx,
    .matrix_units = { { &mma_sync, 250 }, { &tf32, 125 }, { &mma_sync_i8, 1000 } },
    PERSISTENT(98 * TX_KIB),
};

#define LARGE_CORES                                                                                          \
    NVIDIA(228000), .dialect = &ptx,                                                                         \
                    .rates = { .clock_mhz = 1980,                                                            \
                               .multiply_adds = 128,                                                         \
                               .local_bytes = 128,                                                           \
                               .cache = { .shared = 59, .alone = 170 },                                      \
                               .memory = { .shared = 13, .alone = 45 },                                      \
                               .launch_seconds = 4.5e-6 }

static const tx_architecture sm_90 = {
    .name = "sm_90",
    .is_proven = true,
    LARGE_CORES,
    .matrix_units = { { &wgmma, 1920 },
                      { &mma_sync, 1260 },
                      { &tf32, 630 },
                      { &wgmma_i8, 3840 },
                      { &mma_sync_i8, 2520 } },
    .uncovers = true,
    .bulk_copies = true,
    PERSISTENT(224000),
};

static const tx_architecture sm_100 = {
    .name = "sm_100",
    LARGE_CORES,
    .matrix_units = { { &mma_sync, 1260 }, { &tf32, 630 }, { &mma_sync_i8, 2520 } },
    PERSISTENT(224000)
};

const tx_architecture *tx_nvidia_architecture(uint32_t major, uint32_t minor)
{
    static const struct {
        uint32_t from; /* compute capability, times ten */
        const tx_architecture *architecture;
    } rows[] = { { 120, &sm_86 }, { 91, &sm_100 }, { 90, &sm_90 },         { 81, &sm_86 },
                 { 80, &sm_80 },  { 75, &sm_75 },  { 0, &tx_nvidia_early } };
    size_t row = 0;
    while (10ULL * major + minor < rows[row].from)
        row++;
    return rows[row].architecture;
}

#define LIMITS(units, alloc_mib)                                                                             \
    .compute_units = (units), .max_group_size = 1024, .local_bytes = 48 * TX_KIB,                            \
    .max_alloc_bytes = (alloc_mib)*TX_MIB, .max_argument_bytes = 4352, TX_PROFILE_IMAGES(32768),             \
    .fp64 = true, .language = 120
#define H100 &sm_90, .limits = { LIMITS(132, 16384) }

/* Persistent kernels must be right with any number of groups, and when every wait expires. */
#define PERSISTENT_TRIALS(name, its_dialect)                                                                 \
    { name "-one-group", H100, .dialect = (its_dialect), .persistent = { 1, UINT32_MAX } },                  \
        { name "-two-groups", H100, .dialect = (its_dialect), .persistent = { 2, UINT32_MAX } },             \
        { name "-many-groups", H100, .dialect = (its_dialect), .persistent = { 1000, UINT32_MAX } },         \
    {                                                                                                        \
        name "-impatient", H100, .dialect = (its_dialect), .persistent = { 7, 0 }                            \
    }

const tx_profile tx_nvidia_profiles[] = {
    { "nvidia", H100 },
    { "nvidia-turing", &sm_75, .limits = { LIMITS(40, 3840), .is_generation = true } },   /* a T4 */
    { "nvidia-ampere", &sm_80, .limits = { LIMITS(108, 10240), .is_generation = true } }, /* an A100 */
    { "nvidia-mma", H100, .lacks_hidden = true },
    { "nvidia-unchained", H100, .lacks_persistent = true },
    { "emulated-chains", H100, .dialect = &twins, .persistent = { 5, 1U << 22 } },
    { "emulated-mma", H100, .dialect = &twins, .lacks_hidden = true, .lacks_persistent = true },
    { "emulated-wgmma", H100, .dialect = &twins, .lacks_persistent = true },
    PERSISTENT_TRIALS("nvidia", &ptx),
    PERSISTENT_TRIALS("emulated-chains", &twins),
    { 0 },
};
