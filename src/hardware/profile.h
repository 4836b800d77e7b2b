/* A profile is a named device, so that its kernels can be generated and tested without it. */
#ifndef TX_HARDWARE_PROFILE_H
#define TX_HARDWARE_PROFILE_H

#include "hardware/target.h"

/* The numbers of image arguments are the least that OpenCL's full profile allows. */
#define TX_PROFILE_IMAGES(side)                                                                              \
    .images = true, .max_image_width = (side), .max_image_height = (side), .max_read_images = 128,           \
    .max_written_images = 8

#define TX_PROFILE_LIMITS(units, group, local_kib, alloc_mib)                                                \
    .compute_units = (units), .max_group_size = (group), .local_bytes = (local_kib)*TX_KIB,                  \
    .max_alloc_bytes = (alloc_mib)*TX_MIB, .max_argument_bytes = 1024
#define TX_PROFILE_MODERN(version)                                                                           \
    TX_PROFILE_IMAGES(16384), .fp16 = true, .language = (version), .subgroups = true, .uneven_groups = true, \
                              .command_buffers = true

typedef struct {
    const char *name;
    const tx_architecture *architecture;
    tx_target limits; /* what a driver would answer */

    /* For tests: how it differs from its architecture. */
    const tx_dialect *dialect;
    bool lacks_hidden, lacks_persistent;
    struct {
        uint32_t groups, spins;
    } persistent; /* unless `groups` is 0 */
} tx_profile;

#endif
