/* A plain description of a device: all that the compiler knows of it. */
#ifndef TX_HARDWARE_TARGET_H
#define TX_HARDWARE_TARGET_H

#include "base/error.h"

typedef enum {
    TX_VENDOR_OTHER,
    TX_VENDOR_ADRENO,
    TX_VENDOR_MALI,
    TX_VENDOR_INTEL,
    TX_VENDOR_AMD,
    TX_VENDOR_NVIDIA
} tx_vendor;

/* Chains need groups that keep running while others spin, which OpenCL does not promise. */
typedef struct {
    uint32_t items;      /* in each group; 0: no chains */
    uint32_t groups;     /* to launch */
    uint32_t spins;      /* after which a wait is given up */
    uint32_t longest_us; /* a longer layer gets a launch of its own */
} tx_chain_rules;

tx_chain_rules tx_hopper_chains(uint32_t compute_units);

typedef struct {
    tx_vendor vendor; /* whose rules choose the kernels */
    bool is_cpu;
    uint32_t compute_units, max_group_size, local_bytes;
    uint64_t max_alloc_bytes;
    uint32_t max_argument_bytes; /* of all the arguments of one kernel */
    bool images;                 /* RGBA image2d in float and in half */
    uint32_t max_image_width, max_image_height;
    uint32_t max_read_images, max_written_images; /* among the arguments of one kernel */
    bool fp16, fp64;                              /* arithmetic; half storage needs no feature */
    uint32_t language;    /* the version of OpenCL C that kernels are written in: 110, 120, 200 or 300 */
    bool subgroups;       /* sub_group_reduce_add and its kin */
    bool uneven_groups;   /* a range's last group may be smaller than the others */
    bool command_buffers; /* cl_khr_command_buffer */
    bool anonymous;       /* no property of the device: kernels get names that say nothing */

    /* Beyond standard OpenCL. */
    bool ptx;                 /* inline PTX of sm_80: shuffles, cp.async, ldmatrix, mma.sync */
    bool wgmma;               /* the warpgroup products of sm_90a */
    bool emulate_ptx;         /* the PTX helpers of the tensor-core skeletons run as their OpenCL C twins */
    uint32_t ptx_local_bytes; /* a static local array may be this large, whatever the driver reports */
    tx_chain_rules chain;
} tx_target;

/* adreno, mali, intel, amd, nvidia or minimal. For tests there are also nvidia-mma (nvidia without wgmma),
 * nvidia-unchained, and emulated-mma, emulated-wgmma and emulated-chains, which choose as nvidia does and set
 * `emulate_ptx`. A profile with chains may be followed by ":GROUPS" or ":GROUPS:SPINS". */
tx_status tx_target_profile(const char *name, tx_target *out, tx_error *err);

/* Makes a real device behave as a profile: it takes the profile's vendor rules and kind (`is_cpu`), the
 * lesser of each limit, and the features that both have. Emulated features come from the profile alone. */
void tx_target_restrict(tx_target *target, const tx_target *profile);

/* Turns off all that is not standard OpenCL. */
void tx_target_make_portable(tx_target *target);

/* Whether kernels hold halves in registers, which PTX has helpers of its own for. */
bool tx_target_has_native_half(const tx_target *target);

/* Whether vloadn and vstoren make wide accesses. NVIDIA's need an alignment that those do not promise. */
bool tx_target_has_loose_vectors(const tx_target *target);

/* Whether products may run on tensor cores, or on their twins. */
bool tx_target_uses_tensor_cores(const tx_target *target, tx_precision precision);

/* Whether kernels get PTX itself, and not its twins in plain OpenCL C. */
bool tx_target_runs_ptx(const tx_target *target);

/* Whether products gain from tiles in local memory. */
bool tx_target_has_fast_local_memory(const tx_target *target);

/* Whether images are faster than buffers, so that they are the default. */
bool tx_target_prefers_images(const tx_target *target);

/* Covers every field. */
uint64_t tx_target_hash(const tx_target *target);

#endif
