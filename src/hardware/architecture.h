/* What is known of a family of devices and cannot be asked of a driver. */
#ifndef TX_HARDWARE_ARCHITECTURE_H
#define TX_HARDWARE_ARCHITECTURE_H

#include "hardware/dialect.h"
#include "hardware/mma.h"

#define TX_KIB 1024U
#define TX_MIB ((uint64_t)1 << 20)

typedef enum {
    TX_VENDOR_OTHER,
    TX_VENDOR_ADRENO,
    TX_VENDOR_MALI,
    TX_VENDOR_INTEL,
    TX_VENDOR_AMD,
    TX_VENDOR_NVIDIA
} tx_vendor;

/* The part of a device that runs whole groups. Its groups share its registers and its local memory. */
typedef struct {
    uint32_t compute_units;  /* as the driver counts them */
    uint32_t lanes;          /* the usual width of a sub-group */
    uint32_t registers;      /* of 32 bits */
    uint32_t item_registers; /* the most that one work-item can have */
    uint32_t local_bytes;
} tx_core;

/* Bytes for each cycle and core: when all cores read, and the most that one gets while others do not. */
typedef struct {
    double shared, alone;
} tx_bandwidth;

typedef struct {
    uint32_t clock_mhz;   /* for a device that does not say */
    double multiply_adds; /* of floats, for each cycle and core */
    double local_bytes;   /* likewise */
    tx_bandwidth cache, memory;
    double launch_seconds;
} tx_rates;

/* What kernels should be like. */
typedef struct {
    uint32_t group, half_group; /* usual sizes of a group, with floats and with halves */
    bool local_tiles;           /* products gain from tiles in local memory */
    bool images;                /* images are faster than buffers */
    bool aligned_vectors;       /* vloadn and vstoren are slow, as wide accesses need their full alignment */
    bool unsigned_data;         /* its dot product of bytes takes signed weights only with unsigned data */
    bool unrolls_eagerly;       /* its compiler unrolls long bodies, and spills to hold all their loads */
    bool unrolls_regardless; /* Mesa unrolls its short loops against a pragma, and works out each address anew
                              */
    bool flat_ranges;        /* a range of three dimensions gains nothing */
} tx_habits;

/* Persistent kernels need groups that keep running while others spin, which OpenCL does not promise. */
typedef struct {
    uint32_t items;  /* in each group; 0: no persistent kernels */
    uint32_t groups; /* to launch; 0 in an architecture, for one on each compute unit */
    uint32_t spins;  /* after which a wait is given up */
} tx_persistent_rules;

typedef struct {
    const tx_mma *mma;
    double multiply_adds; /* for each cycle and core, as kernels reach it */
} tx_matrix_unit;

enum { TX_MAX_MATRIX_UNITS = 5 };

typedef struct {
    const char *name;
    tx_vendor vendor;
    tx_core core;
    tx_rates rates;
    tx_habits habits;
    bool is_proven; /* its kernels are tested on such a device with its usual driver, so they need no trial */

    /* Beyond standard OpenCL. The fields are those of tx_target. */
    const tx_dialect *dialect;
    tx_matrix_unit
        matrix_units[TX_MAX_MATRIX_UNITS]; /* fastest first; without a dialect, halves and then bytes */
    bool uncovers, bulk_copies;
    uint32_t large_local_bytes;
    tx_persistent_rules persistent;
} tx_architecture;

/* The row for a vendor's GPUs, where nothing more is known of one. */
const tx_architecture *tx_vendor_architecture(tx_vendor vendor);

extern const tx_architecture tx_cpu, tx_other_gpu, tx_adreno, tx_intel, tx_amd;

#endif
