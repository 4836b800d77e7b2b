/* A recipe tells which cached programs hold a module's kernels. Kernels are grouped into programs by what a
 * process happens to lack, so another process could not work that out. */
#ifndef TX_RUNTIME_RECIPES_H
#define TX_RUNTIME_RECIPES_H

#include "base/text.h"
#include "module/module.h"
#include "opencl/cache.h"
#include "opencl/context.h"

/* One program of a recipe. */
typedef struct {
    uint64_t key; /* in the cache */
    size_t count;
    const uint64_t *hashes; /* of its kernels */
} tx_ingredient;

uint64_t tx_recipe_key(const tx_cl_context *context, const tx_module *module);

/* Leaves out a program that the recipe has already. */
void tx_recipe_add(tx_text *recipe, const tx_ingredient *program);

/* Takes the first program off a recipe that came from malloc. False at its end. */
bool tx_recipe_next(tx_bytes *recipe, tx_ingredient *out);

/* Writes only what differs from the cache's entry. */
void tx_recipe_store(const tx_cache *cache, uint64_t key, const tx_text *recipe);

#endif
