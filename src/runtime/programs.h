/* The programs on a device. Each kernel is built once, with many others, and found again by its hash. Any
 * thread may use them. */
#ifndef TX_RUNTIME_PROGRAMS_H
#define TX_RUNTIME_PROGRAMS_H

#include "base/os/os.h"
#include "base/text.h"
#include "module/module.h"
#include "opencl/cache.h"
#include "opencl/context.h"
#include "runtime/progress.h"

typedef struct tx_program {
    struct tx_program *next;
    cl_program handle; /* NULL if it did not build */
    uint64_t key;      /* of its binary in the cache */
    uint64_t prelude;  /* a hash: the same kernel is another with PTX, or in another precision */
    tx_error failure;
    bool is_trial;
    bool is_general; /* it stays for the next model */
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

/* All but the last use the cache, and do not search a refused program that hides PTX for the kernel at fault.
 */
typedef enum {
    TX_BUILD_TO_KEEP,       /* side by side in helper processes, where that pays */
    TX_BUILD_AT_ONCE,       /* on this thread, which is soonest for one small program */
    TX_BUILD_IN_BACKGROUND, /* in helpers of low priority, which go on if the build is cancelled */
    TX_BUILD_NOTHING,       /* fails with TX_IO unless all are cached */
    TX_BUILD_TO_TRY         /* not cached: fetching a binary makes PoCL compile every kernel a second time */
} tx_build_purpose;

typedef struct {
    tx_build_purpose purpose;
    const tx_cache *cache; /* NULL for the device's */
    bool is_ahead; /* takes longer, if that spares the driver a compile at each kernel's first launch */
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

/* Whether the device has any but the general ones. */
bool tx_programs_exist(tx_programs *programs);

/* Adds those that have built to a recipe (recipes.h). */
void tx_programs_list(tx_text *recipe, tx_program *const *held, size_t count);

/* Skips NULLs. A program that nobody holds stays until the next trim. */
void tx_programs_release(tx_programs *programs, tx_program *const *held, size_t count);
void tx_programs_trim(tx_programs *programs);
void tx_programs_close(tx_programs *programs);

#endif
