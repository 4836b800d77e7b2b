/* The programs on a device. Each kernel is built once, with many others, and found again by its hash. Any
 * thread may use them. */
#ifndef TX_RUNTIME_PROGRAMS_H
#define TX_RUNTIME_PROGRAMS_H

#include "base/os/os.h"
#include "module/module.h"
#include "opencl/cache.h"
#include "opencl/context.h"
#include "runtime/progress.h"

typedef struct tx_program {
    struct tx_program *next;
    cl_program handle; /* NULL if it did not build */
    uint64_t prelude;  /* a hash: the same kernel is another with PTX, or in another precision */
    tx_error failure;
    bool is_trial;
    size_t holders;
    size_t kernel_count;
    uint64_t hashes[];
} tx_program;

typedef struct {
    const tx_cl_context *context;
    const tx_cache *cache;
    tx_lock lock; /* guards the list and the counts of holders, and is never held during a build */
    tx_program *first;
} tx_programs;

typedef enum {
    TX_BUILD_TO_KEEP, /* cached on disk; a refused program that hides PTX is not searched for the kernel at
                         fault */
    TX_BUILD_TO_TRY   /* not cached: fetching a binary makes PoCL compile every kernel a second time */
} tx_build_purpose;

typedef struct {
    tx_build_purpose purpose;
    const tx_progress *progress;

    /* Called when a program is refused, before the search for the kernel at fault. It fails if all kernels
     * are at fault. May be NULL. */
    tx_status (*diagnose)(void *context, const tx_module *module, tx_error *err);
    void *context;
    size_t *built; /* counts the programs that are built from source */
} tx_build_options;

/* Takes hold of a program for each kernel that the module launches, and builds those that are missing. `held`
 * is indexed by kernel. A kernel that the compiler refuses is no error: it gets a program without a handle.
 */
tx_status tx_programs_acquire(tx_programs *programs, const tx_module *module, const tx_build_options *options,
                              tx_program **held, tx_error *err);

/* Skips NULLs. A program that nobody holds stays until the next trim. */
void tx_programs_release(tx_programs *programs, tx_program *const *held, size_t count);
void tx_programs_trim(tx_programs *programs);

#endif
