/* Stores and follows witnesses. */
#include "session/plans/witnesses.h"

#include "base/hash.h"
#include "runtime/recipes.h"
#include "session/plans/record.h"

#include <stdlib.h>

tx_witness tx_witness_of(const tx_module *module)
{
    tx_witness witness = { { 0 } };
    for (size_t i = 0; i < module->sizes.symbols.count; i++)
        witness.symbols[i] = module->sizes.symbols.at[i].hint;
    return witness;
}

uint64_t tx_witness_key(uint64_t mark, const tx_module *module, size_t slot)
{
    uint64_t key =
        tx_hash_word(tx_hash_word(tx_hash_word(mark, slot), module->start.graph), module->start.node);
    for (size_t i = 0; i < module->sizes.symbols.count; i++)
        key = tx_hash_word(tx_hash_word(key, (uint64_t)module->sizes.symbols.at[i].lo),
                           (uint64_t)module->sizes.symbols.at[i].hi);
    for (size_t i = 0; i < module->input_guards.count; i++) {
        const tx_input_guard *guard = &module->input_guards.at[i];
        for (uint32_t k = 0; k < guard->count; k++)
            key = tx_hash_word(tx_hash_word(key, guard->numbers[k].entry),
                               guard->numbers[k].entry ? 0 : (uint64_t)guard->numbers[k].constant);
    }
    return key;
}

static bool load(const tx_cache *cache, uint64_t key, tx_witness *out)
{
    size_t size = 0;
    void *stored = tx_cache_load(cache, key, &size);
    bool is_found = stored && size == sizeof *out;
    if (is_found)
        memcpy(out, stored, size);
    free(stored);
    return is_found;
}

void tx_witness_store(const tx_cache *cache, uint64_t mark, const tx_module *module)
{
    const tx_witness own = tx_witness_of(module);
    for (size_t slot = 0; slot < TX_WITNESS_SLOTS && module->sizes.symbols.count; slot++) {
        tx_witness known;
        bool is_taken = load(cache, tx_witness_key(mark, module, slot), &known);
        if (!is_taken)
            tx_cache_store(cache, tx_witness_key(mark, module, slot), &own, sizeof own);
        if (!is_taken || memcmp(&known, &own, sizeof own) == 0)
            return;
    }
}

static bool has_recipe(const tx_cl_context *context, const tx_cache *cache, const tx_module *module)
{
    void *recipe = tx_cache_load(cache, tx_recipe_key(context, module), &(size_t){ 0 });
    free(recipe);
    return recipe != NULL;
}

static bool accepts(const tx_module *module, const tx_cell_view *cells)
{
    int64_t *sizes = tx_sizes_create(&module->sizes, NULL);
    bool is_accepted = sizes && tx_module_accepts(module, cells, sizes);
    free(sizes);
    return is_accepted;
}

bool tx_witness_follow(const tx_cl_context *context, const tx_cache *cache, uint64_t mark,
                       const tx_compile_request *request, tx_module **module, tx_plan **plan)
{
    bool is_found = !(*module)->sizes.symbols.count || has_recipe(context, cache, *module);
    tx_witness witness;
    for (size_t slot = 0;
         slot < TX_WITNESS_SLOTS && !is_found && load(cache, tx_witness_key(mark, *module, slot), &witness);
         slot++) {
        tx_cell_record record = { 0 };
        tx_compile_request other = *request;
        other.cells = tx_cell_record_view(&record);
        tx_module *made = NULL;
        tx_plan *made_plan = NULL;
        is_found = tx_cell_record_make(&record, *module, &request->cells) &&
                   tx_cell_record_resize(&record, *module, witness.symbols) &&
                   tx_compile(&other, &made, &made_plan, NULL) == TX_OK && accepts(made, &request->cells) &&
                   has_recipe(context, cache, made);
        tx_module_destroy(is_found ? *module : made);
        tx_plan_destroy(is_found ? *plan : made_plan);
        *module = is_found ? made : *module;
        *plan = is_found ? made_plan : *plan;
        tx_arena_release(&record.arena);
    }
    return is_found;
}
