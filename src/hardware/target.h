/* A plain description of a device: all that the compiler knows of it. */
#ifndef TX_HARDWARE_TARGET_H
#define TX_HARDWARE_TARGET_H

#include "base/error.h"
#include "hardware/architecture.h"

/* How kernels issue the matrix instruction of an architecture that has no dialect. */
typedef enum { TX_UNIT_UNUSED, TX_UNIT_NATIVE, TX_UNIT_TWIN } tx_unit_use;

/* How kernels issue the dot product of four bytes. Some compilers define the macros of extensions that they
 * lack. */
typedef enum { TX_DOTS_NONE, TX_DOTS_TWIN, TX_DOTS_KHRONOS, TX_DOTS_ARM, TX_DOTS_QUALCOMM } tx_byte_dots;

/* Standard OpenCL that a driver has got wrong, and that the compiler can do without. Each is a bit. */
enum {
    TX_SHUNS_IMAGES = 1,
    TX_SHUNS_TILED = 2,
    TX_SHUNS_MATVEC = 4,
    TX_SHUNS_ATTENTION = 8,
    TX_SHUNS_REGIONS = 16,
    TX_SHUNS_BYTES = 32
};

typedef struct {
    const tx_architecture *architecture; /* its cores, rates and habits */
    tx_vendor vendor;                    /* the architecture's */
    bool is_cpu;
    uint32_t compute_units, clock_mhz, max_group_size, local_bytes;
    uint64_t max_alloc_bytes;
    uint32_t max_argument_bytes; /* of all the arguments of one kernel */
    bool images;                 /* RGBA image2d in float and in half */
    uint32_t max_image_width, max_image_height;
    uint32_t max_read_images, max_written_images; /* among the arguments of one kernel */
    bool fp16, fp64;                              /* arithmetic; half storage needs no feature */
    uint32_t language;    /* the version of OpenCL C that kernels are written in: 110, 120, 200 or 300 */
    bool subgroups;       /* sub_group_reduce_add and its kin */
    bool uneven_groups;   /* a range's last group may be smaller than the others */
    bool command_buffers; /* cl_khr_command_buffer, or Qualcomm's recordable queues */
    bool anonymous;       /* no property of the device: kernels get names that say nothing */
    tx_byte_dots byte_dots;
    uint32_t shuns;
    bool is_generation; /* of a profile: it stands for one architecture, and not for all of its vendor's */

    /* Beyond standard OpenCL. All but the first need a dialect. */
    tx_unit_use subgroup_unit;
    const tx_dialect *dialect;
    bool uncovers;    /* a program's binary is text, in which hidden instructions can be uncovered */
    bool bulk_copies; /* one instruction copies a whole tile to local memory */
    uint32_t large_local_bytes; /* a static local array may be this large, whatever the driver reports */
    tx_persistent_rules persistent;
} tx_target;

/* One of the profiles in hardware/profile.c and in the vendors' folders. */
tx_status tx_target_profile(const char *name, tx_target *out, tx_error *err);

/* Completes a target that has its limits, with all that the architecture offers. */
void tx_target_set_architecture(tx_target *target, const tx_architecture *architecture);

/* Makes a real device behave as a profile: it takes the profile's architecture, unless its own is of that
 * vendor and the profile is no generation, the lesser of each limit, and the features that both have.
 * Emulated features come from the profile alone, and a CPU emulates a sub-group's matrix instruction. */
void tx_target_restrict(tx_target *target, const tx_target *profile);

/* Turns off all that is not standard OpenCL. */
void tx_target_make_portable(tx_target *target);

/* Turns off hidden instructions, and the bulk copies that feed them. */
void tx_target_drop_hidden(tx_target *target);

/* The fastest matrix instruction for these types; NULL if the target has none. */
const tx_mma *tx_find_mma(const tx_target *target, tx_dtype a_type, tx_dtype b_type, tx_dtype sum_type);

/* The next slower one for the same types, or NULL. */
const tx_mma *tx_next_mma(const tx_target *target, const tx_mma *after);

/* The fastest that multiplies the tensors of a precision as they are, which only halves allow; or NULL. */
const tx_mma *tx_precision_mma(const tx_target *target, tx_precision precision);

/* The fastest that multiplies them in three products of two halves each, or NULL. */
const tx_mma *tx_split_mma(const tx_target *target, tx_precision precision);

static inline const tx_mma *tx_halves_mma(const tx_target *target)
{
    return tx_find_mma(target, TX_FLOAT16, TX_FLOAT16, TX_FLOAT32);
}

/* The instruction for the skeletons in compiler/kernels/subgroup, which multiply halves; or NULL. */
const tx_mma *tx_subgroup_mma(const tx_target *target, tx_precision precision);

/* The fastest instruction for tiles of signed bytes, or NULL. With a dialect it is that dialect's, and else
 * one for the skeleton of sub-groups. */
const tx_mma *tx_bytes_mma(const tx_target *target);

/* Whether kernels can multiply on matrix units, and not only on their twins. */
bool tx_target_has_matrix_units(const tx_target *target);

/* An instruction's multiply-adds for each cycle and core. */
double tx_mma_rate(const tx_target *target, const tx_mma *mma);

/* The helpers of an instruction and of the slower ones for its types, or their twins. Nothing for NULL. */
void tx_print_mma_helpers(tx_text *text, const tx_target *target, const tx_mma *fastest);

/* The helpers of a sub-group's instruction, or its twin, after its maps unless its sibling has printed those.
 */
void tx_print_subgroup_mma(tx_text *text, const tx_target *target, const tx_mma *mma, bool has_maps);

/* The helpers of tx_bytes_mma, which follow the prelude and, in a dialect, the helpers for halves. */
void tx_print_byte_helpers(tx_text *text, const tx_target *target, tx_precision precision);

/* The work-items of a pipelined kernel that only fill buffers. Its twin has none. */
uint32_t tx_producer_items(const tx_target *target);

/* The local memory that those helpers need for each work-item. */
uint32_t tx_mma_exchange_bytes(const tx_target *target);

/* Whether a kernel with that instruction must be uncovered in its program's binary. */
bool tx_mma_is_hidden(const tx_target *target, const tx_mma *mma);

/* Whether twins in standard OpenCL C stand in for the dialect. */
bool tx_target_is_emulated(const tx_target *target);

/* Whether kernels hold anything that is not standard OpenCL C. */
bool tx_target_leaves_standard(const tx_target *target);

/* Whether kernels may hide instructions, for a second build to uncover. */
bool tx_target_hides(const tx_target *target);

/* Whether the work-items of a sub-group can swap registers. */
bool tx_target_shuffles(const tx_target *target);

/* Whether kernels hold halves in registers. A dialect has helpers of its own for that. */
bool tx_target_has_native_half(const tx_target *target);

/* Whether it is a GPU whose products are best left to registers and caches, with no tiles in local memory. */
static inline bool tx_target_multiplies_in_registers(const tx_target *target)
{
    return !target->is_cpu && !target->architecture->habits.local_tiles;
}

/* Whether short nodes that need nothing from each other can run at the same time. */
bool tx_target_overlaps_nodes(const tx_target *target);

/* Whether images are faster than buffers, so that they are the default. */
bool tx_target_prefers_images(const tx_target *target);

/* Covers every field. */
uint64_t tx_target_hash(const tx_target *target);

#endif
