/* The architectures that get standard OpenCL only. Their rates are nominal ones for a lesser device of each
 * family, and none is measured. */
#include "hardware/architecture.h"

#include "hardware/arm/arm.h"
#include "hardware/nvidia/nvidia.h"

/* A CPU runs one group at a time on each core, and its local memory is ordinary memory. */
const tx_architecture tx_cpu = {
    .name = "cpu",
    .is_proven = true,
    .core = { .compute_units = 1,
              .lanes = 64,
              .registers = 256,
              .item_registers = 32,
              .local_bytes = 32 * TX_KIB },
    .rates = { .clock_mhz = 3000,
               .multiply_adds = 8,
               .local_bytes = 32,
               .cache = { 8, 16 },
               .memory = { 0.5, 4 },
               .launch_seconds = 40e-6 },
    .habits = { .group = 64, .half_group = 64 },
};

const tx_architecture tx_other_gpu = {
    .name = "gpu",
    .core = { 1, 64, 32768, 128, 32 * TX_KIB },
    .rates = { 1000, 64, 64, { 32, 32 }, { 16, 16 }, 15e-6 },
    .habits = { 64, 64, .local_tiles = true },
};

/* Qualcomm's guide prefers the texture cache to local memory. */
const tx_architecture tx_adreno = {
    .name = "adreno",
    .vendor = TX_VENDOR_ADRENO,
    .core = { 1, 64, 65536, 192, 32 * TX_KIB },
    .rates = { 600, 256, 128, { 64, 64 }, { 20, 32 }, 10e-6 },
    .habits = { 64, 128, .images = true, .unsigned_data = true },
};

/* The driver counts execution units, eight or more of which share a local memory. */
const tx_architecture tx_intel = {
    .name = "intel",
    .vendor = TX_VENDOR_INTEL,
    .core = { 8, 16, 57344, 128, 64 * TX_KIB },
    .rates = { 1100, 64, 64, { 32, 64 }, { 8, 24 }, 15e-6 },
    .habits = { 128, 128, .local_tiles = true, .unrolls_eagerly = true },
};

const tx_architecture tx_amd = {
    .name = "amd",
    .vendor = TX_VENDOR_AMD,
    .core = { 1, 64, 65536, 256, 64 * TX_KIB },
    .rates = { 1800, 64, 128, { 32, 64 }, { 5, 32 }, 8e-6 },
    .habits = { 64, 64, .local_tiles = true, .unrolls_eagerly = true },
};

const tx_architecture *tx_vendor_architecture(tx_vendor vendor)
{
    static const tx_architecture *const rows[] = {
        [TX_VENDOR_OTHER] = &tx_other_gpu, [TX_VENDOR_ADRENO] = &tx_adreno,
        [TX_VENDOR_MALI] = &tx_mali,       [TX_VENDOR_INTEL] = &tx_intel,
        [TX_VENDOR_AMD] = &tx_amd,         [TX_VENDOR_NVIDIA] = &tx_nvidia_early,
    };
    return rows[vendor];
}
