/* A recipe is a row of words: for each program its key, the number of its kernels, and their hashes. */
#include "runtime/recipes.h"

#include "base/hash.h"
#include "opencl/program.h"

#include <stdlib.h>

uint64_t tx_recipe_key(const tx_cl_context *context, const tx_module *module)
{
    uint64_t key = tx_cl_program_key(context, module->prelude, "recipe 1");
    for (size_t i = 0; i < module->kernels.count; i++)
        key = tx_hash_word(key, module->kernels.at[i].hash);
    return key;
}

bool tx_recipe_next(tx_bytes *recipe, tx_ingredient *out)
{
    tx_bytes head, hashes;
    uint64_t words[2];
    if (!tx_bytes_take(recipe, sizeof words, &head))
        return false;
    memcpy(words, head.at, sizeof words);
    if (words[1] > recipe->left / sizeof *words || !tx_bytes_take(recipe, words[1] * sizeof *words, &hashes))
        return false;
    *out = (tx_ingredient){ words[0], (size_t)words[1], (const uint64_t *)hashes.at };
    return true;
}

void tx_recipe_add(tx_text *recipe, const tx_ingredient *program)
{
    tx_ingredient known;
    for (tx_bytes rest = { (const uint8_t *)recipe->data, recipe->length }; tx_recipe_next(&rest, &known);)
        if (known.key == program->key)
            return;
    const uint64_t words[] = { program->key, program->count };
    tx_text_append(recipe, (const char *)words, sizeof words);
    tx_text_append(recipe, (const char *)program->hashes, program->count * sizeof *program->hashes);
}

void tx_recipe_store(const tx_cache *cache, uint64_t key, const tx_text *recipe)
{
    if (recipe->failed || recipe->length == 0)
        return;
    size_t size = 0;
    void *stored = tx_cache_load(cache, key, &size);
    if (!stored || size != recipe->length || memcmp(stored, recipe->data, size) != 0)
        tx_cache_store(cache, key, recipe->data, recipe->length);
    free(stored);
}
