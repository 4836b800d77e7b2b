/* Keeps the random operators' state moving. */
#include "runtime/random.h"

#include "base/hash.h"

#include <time.h>
#include <unistd.h>

tx_status tx_random_start(tx_random *random, tx_slots *slots, const tx_model *model, tx_error *err)
{
    if (!model->random_state)
        return TX_OK;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const uint64_t circumstances[] = { (uint64_t)now.tv_sec, (uint64_t)now.tv_nsec, (uint64_t)getpid(),
                                       (uintptr_t)random };
    random->entropy = tx_hash_bytes(0, circumstances, sizeof circumstances);
    random->slot = &slots->at[model->random_state->id];
    const tx_shape shape = tx_random_state_shape();
    return tx_slot_reserve(slots, random->slot, &shape, err);
}

tx_status tx_random_supply(const tx_random *random, tx_slots *slots, const tx_segment *segment, tx_error *err)
{
    for (size_t i = 0; random->slot && i < segment->inputs.count; i++) {
        if (&slots->at[segment->inputs.at[i]] != random->slot)
            continue;
        uint64_t place = tx_hash_word(tx_hash_word(0, random->runs), random->segments);
        const uint64_t state[TX_RANDOM_STREAMS] = {
            [TX_STREAM_SEEDED] = place, [TX_STREAM_UNSEEDED] = tx_hash_word(random->entropy, place)
        };
        random->slot->datum->is_on_host = false;
        return tx_cl_post(slots->heaps->queue, &random->slot->datum->memory, state, sizeof state, err);
    }
    return TX_OK;
}
