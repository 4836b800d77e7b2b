/* Named device profiles, and the ways to narrow a target. */
#include "hardware/target.h"

#include "base/hash.h"
#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

#define KIB 1024U
#define MIB ((uint64_t)1 << 20)

/* The numbers of image arguments are the least that OpenCL's full profile allows. */
#define IMAGES(side)                                                                                         \
    .images = true, .max_image_width = (side), .max_image_height = (side), .max_read_images = 128,           \
    .max_written_images = 8
#define LOCAL(bytes) .local_bytes = (bytes), .ptx_local_bytes = (bytes)
#define MODERN(version)                                                                                      \
    .fp16 = true, .language = (version), .subgroups = true, .uneven_groups = true, .command_buffers = true
#define H100                                                                                                 \
    .vendor = TX_VENDOR_NVIDIA, .compute_units = 132, .max_group_size = 1024, .local_bytes = 48 * KIB,       \
    .max_alloc_bytes = 16384 * MIB, .max_argument_bytes = 4352, IMAGES(32768), .fp64 = true,                 \
    .language = 120, .ptx = true, .ptx_local_bytes = 224000

#define CHAINS(count)                                                                                        \
    {                                                                                                        \
        .items = 256, .groups = (count), .spins = 1U << 22, .longest_us = 10                                 \
    }

tx_chain_rules tx_hopper_chains(uint32_t compute_units)
{
    return (tx_chain_rules)CHAINS(compute_units);
}

/* Except for nvidia, each holds the limits of the lesser devices of its family, and the features of its
 * recent ones. */
static const struct {
    const char *name;
    tx_target target;
} profiles[] = {
    { "adreno",
      { .vendor = TX_VENDOR_ADRENO,
        .compute_units = 2,
        .max_group_size = 256,
        LOCAL(32 * KIB),
        .max_alloc_bytes = 256 * MIB,
        .max_argument_bytes = 1024,
        IMAGES(16384),
        MODERN(200) } },
    { "mali",
      { .vendor = TX_VENDOR_MALI,
        .compute_units = 8,
        .max_group_size = 256,
        LOCAL(32 * KIB),
        .max_alloc_bytes = 256 * MIB,
        .max_argument_bytes = 1024,
        IMAGES(16384),
        MODERN(200) } },
    { "intel",
      { .vendor = TX_VENDOR_INTEL,
        .compute_units = 24,
        .max_group_size = 256,
        LOCAL(64 * KIB),
        .max_alloc_bytes = 1024 * MIB,
        .max_argument_bytes = 1024,
        IMAGES(16384),
        MODERN(300) } },
    { "amd",
      { .vendor = TX_VENDOR_AMD,
        .compute_units = 32,
        .max_group_size = 256,
        LOCAL(32 * KIB),
        .max_alloc_bytes = 2048 * MIB,
        .max_argument_bytes = 1024,
        IMAGES(16384),
        MODERN(200),
        .fp64 = true } },
    { "nvidia", { H100, .wgmma = true, .chain = CHAINS(132) } },
    { "minimal",
      { .compute_units = 1,
        .max_group_size = 64,
        LOCAL(32 * KIB),
        .max_alloc_bytes = 128 * MIB,
        .max_argument_bytes = 1024,
        .language = 120 } },
    { "nvidia-mma", { H100, .chain = CHAINS(132) } },
    { "nvidia-unchained", { H100, .wgmma = true } },
    { "emulated-chains", { H100, .wgmma = true, .emulate_ptx = true, .chain = CHAINS(5) } },
    { "emulated-mma", { H100, .emulate_ptx = true } },
    { "emulated-wgmma", { H100, .wgmma = true, .emulate_ptx = true } },
};

static bool read_chain_setting(const char *text, tx_chain_rules *chain)
{
    uint32_t *fields[] = { &chain->groups, &chain->spins };
    for (size_t i = 0; i < TX_COUNT(fields) && *text == ':'; i++) {
        char *end;
        *fields[i] = (uint32_t)strtoul(text + 1, &end, 10);
        text = end;
    }
    return *text == '\0' && (chain->groups > 0) == (chain->items > 0);
}

tx_status tx_target_profile(const char *name, tx_target *out, tx_error *err)
{
    for (size_t i = 0; name && i < TX_COUNT(profiles); i++) {
        size_t length = strcspn(name, ":");
        if (strncmp(name, profiles[i].name, length) == 0 && profiles[i].name[length] == '\0') {
            *out = profiles[i].target;
            if (read_chain_setting(name + length, &out->chain))
                return TX_OK;
        }
    }
    return tx_fail(err, TX_MISUSE, "unknown target '%s': choose adreno, mali, intel, amd, nvidia or minimal",
                   name ? name : "");
}

static uint32_t lesser(uint32_t a, uint32_t b)
{
    return (uint32_t)tx_min(a, b);
}

void tx_target_restrict(tx_target *target, const tx_target *profile)
{
    target->vendor = profile->vendor;
    target->is_cpu = profile->is_cpu;
    target->max_group_size = lesser(target->max_group_size, profile->max_group_size);
    target->local_bytes = lesser(target->local_bytes, profile->local_bytes);
    if (profile->max_alloc_bytes < target->max_alloc_bytes)
        target->max_alloc_bytes = profile->max_alloc_bytes;
    target->max_argument_bytes = lesser(target->max_argument_bytes, profile->max_argument_bytes);
    target->images &= profile->images;
    target->max_image_width = lesser(target->max_image_width, profile->max_image_width);
    target->max_image_height = lesser(target->max_image_height, profile->max_image_height);
    target->max_read_images = lesser(target->max_read_images, profile->max_read_images);
    target->max_written_images = lesser(target->max_written_images, profile->max_written_images);
    target->fp16 &= profile->fp16;
    target->fp64 &= profile->fp64;
    if (profile->language < 200) /* a compiler of 3.0 need not take 2.0 */
        target->language = lesser(target->language, profile->language);
    target->subgroups &= profile->subgroups;
    target->uneven_groups &= profile->uneven_groups;
    target->command_buffers &= profile->command_buffers;

    target->emulate_ptx = profile->emulate_ptx;
    target->ptx = profile->ptx && (target->ptx || profile->emulate_ptx);
    target->wgmma = profile->wgmma && (target->wgmma || profile->emulate_ptx);
    target->ptx_local_bytes =
        target->ptx ? lesser(target->ptx_local_bytes, profile->ptx_local_bytes) : target->local_bytes;
    if (profile->emulate_ptx || target->chain.items)
        target->chain = profile->chain;
    if (profile->emulate_ptx) /* the number of units steers the choice of tiles */
        target->compute_units = profile->compute_units;
}

void tx_target_make_portable(tx_target *target)
{
    target->ptx = target->wgmma = target->emulate_ptx = false;
    target->chain = (tx_chain_rules){ 0 };
    target->ptx_local_bytes = target->local_bytes;
}

bool tx_target_has_native_half(const tx_target *target)
{
    return target->fp16 && !target->ptx;
}

bool tx_target_has_loose_vectors(const tx_target *target)
{
    return target->vendor != TX_VENDOR_NVIDIA;
}

bool tx_target_runs_ptx(const tx_target *target)
{
    return target->ptx && !target->emulate_ptx;
}

bool tx_target_uses_tensor_cores(const tx_target *target, tx_precision precision)
{
    return target->ptx && precision == TX_PRECISION_F16;
}

/* A CPU's and Mali's local memory is ordinary memory, and Adreno's guide prefers its texture cache. */
bool tx_target_has_fast_local_memory(const tx_target *target)
{
    return !target->is_cpu && target->vendor != TX_VENDOR_MALI && target->vendor != TX_VENDOR_ADRENO;
}

bool tx_target_prefers_images(const tx_target *target)
{
    return target->images && target->vendor == TX_VENDOR_ADRENO;
}

uint64_t tx_target_hash(const tx_target *t)
{
    const uint64_t fields[] = { t->vendor,
                                t->is_cpu,
                                t->compute_units,
                                t->max_group_size,
                                t->local_bytes,
                                t->max_alloc_bytes,
                                t->max_argument_bytes,
                                t->images,
                                t->max_image_width,
                                t->max_image_height,
                                t->max_read_images,
                                t->max_written_images,
                                t->fp16,
                                t->fp64,
                                t->language,
                                t->subgroups,
                                t->uneven_groups,
                                t->command_buffers,
                                t->anonymous,
                                t->ptx,
                                t->wgmma,
                                t->emulate_ptx,
                                t->ptx_local_bytes,
                                t->chain.items,
                                t->chain.longest_us };
    return tx_hash_bytes(0, fields, sizeof fields);
}
