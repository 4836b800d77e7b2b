/* Keeps the random operators' state moving. */
#include "runtime/random.h"

#include "base/hash.h"
#include "base/os/os.h"

tx_status tx_random_start(tx_random *random, tx_cells *cells, size_t cell, tx_error *err)
{
    random->entropy = tx_os_entropy();
    random->cell = &cells->at[cell];
    const tx_shape shape = tx_random_state_shape();
    return tx_cell_reserve(cells, random->cell, &shape, err);
}

tx_status tx_random_supply(const tx_random *random, tx_cells *cells, const tx_module *module, tx_error *err)
{
    if (!random->cell || !tx_module_reads_cell(module, (uint32_t)(random->cell - cells->at)))
        return TX_OK;
    uint64_t place = tx_hash_word(tx_hash_word(0, random->runs), random->segments);
    const uint64_t state[TX_RANDOM_STREAMS] = {
        [TX_STREAM_SEEDED] = place, [TX_STREAM_UNSEEDED] = tx_hash_word(random->entropy, place)
    };
    random->cell->datum->is_on_host = false;
    return tx_cl_post(cells->heaps->queue, &random->cell->datum->memory, state, sizeof state, err);
}

void tx_random_seed(tx_random *random, uint64_t seed)
{
    random->entropy = seed;
    random->runs = 0;
}
