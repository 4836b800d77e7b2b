/* The programs of a session. Each kernel is built once, with many others, and found again by its hash. */
#ifndef TX_RUNTIME_PROGRAMS_H
#define TX_RUNTIME_PROGRAMS_H

#include "compiler/plan/plan.h"
#include "runtime/device.h"
#include "runtime/options.h"

typedef struct tx_program {
    struct tx_program *next;
    cl_program handle; /* NULL if it did not build */
    uint64_t prelude;  /* a hash: the same kernel is another with PTX, or in another precision */
    tx_error failure;
    bool is_marked;
    size_t kernel_count;
    uint64_t hashes[];
} tx_program;

typedef struct {
    tx_device *device;
    tx_program *first;
    size_t built; /* from source */
} tx_programs;

/* Whether the kernel's program has to be rebuilt from its uncovered PTX. */
bool tx_kernel_hides_ptx(const tx_plan *plan, const tx_kernel *kernel);

typedef enum {
    TX_BUILD_TO_KEEP, /* cached on disk; a refused program that hides PTX is not searched for the kernel at
                         fault */
    TX_BUILD_TO_TRY   /* not cached: fetching a binary makes PoCL compile every kernel a second time */
} tx_build_purpose;

/* Builds those kernels of `launches` that are missing. A kernel that the compiler refuses is no error: it
 * gets a program without a handle. Of the plan, only the prelude and the target are read. */
tx_status tx_programs_build(tx_programs *programs, const tx_plan *plan, const tx_launch *launches,
                            size_t count, tx_build_purpose purpose, const tx_progress *progress,
                            tx_error *err);

/* The last that was built with the kernel; NULL if there is none. */
tx_program *tx_programs_find(const tx_programs *programs, const tx_kernel *kernel);

/* A sweep releases the programs of all plans that were not marked since the last sweep. */
void tx_programs_mark(tx_programs *programs, const tx_plan *plan);
void tx_programs_sweep(tx_programs *programs);

#endif
