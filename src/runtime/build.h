/* One call of tx_programs_acquire. programs.c keeps the programs, and build.c makes those that are missing.
 */
#ifndef TX_RUNTIME_BUILD_H
#define TX_RUNTIME_BUILD_H

#include "opencl/program.h"
#include "runtime/programs.h"
#include "runtime/recipes.h"

typedef struct {
    tx_programs *programs;
    const tx_module *module;
    const tx_build_options *options;
    const tx_cache *cache;
    tx_program **held;
    uint64_t prelude; /* a hash */
    tx_arena arena;
    TX_LIST(uint32_t) launched; /* the numbers of the kernels that need a program */
    bool prelude_builds;
    size_t done, total; /* kernels */
} tx_build;

/* Adds a program to the device's, and holds it. It takes the handle, which is NULL after a `failure`. */
tx_status tx_build_keep(tx_build *b, const tx_ingredient *contents, cl_program handle,
                        const tx_error *failure, tx_error *err);

/* Loads the programs that the cache's recipe for the module names, as far as they are needed and cached. */
tx_status tx_build_follow_recipe(tx_build *b, tx_error *err);

tx_status tx_build_missing(tx_build *b, tx_error *err);

#endif
