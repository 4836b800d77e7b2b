/* The list to which families add their candidates. */
#include "compiler/kernels/candidates.h"

#include "compiler/codegen/persistent/persistent.h"

#include <string.h>

bool tx_candidate_fits(const tx_candidates *candidates, uint32_t group_size, uint32_t scratch_bytes,
                       bool may_be_large)
{
    const tx_target *target = candidates->target;
    if (candidates->is_stage)
        return group_size == target->persistent.items &&
               scratch_bytes + TX_PERSISTENT_LOCAL_BYTES <= target->large_local_bytes;
    return group_size <= target->max_group_size &&
           scratch_bytes <= (may_be_large ? target->large_local_bytes : target->local_bytes);
}

void tx_add_candidate(tx_candidates *candidates, tx_candidate candidate, size_t schedule_size)
{
    for (size_t i = 0; i < candidates->list.count; i++)
        if (strcmp(candidates->list.at[i].name, candidate.name) == 0)
            return;
    candidate.schedule = tx_arena_copy(candidates->arena, candidate.schedule, schedule_size);
    if (candidate.demand)
        candidate.demand = tx_arena_copy(candidates->arena, candidate.demand, sizeof *candidate.demand);
    if (candidate.schedule)
        (void)TX_APPEND(candidates->arena, &candidates->list, candidate);
}

void tx_keep_cheapest(tx_candidates *candidates, size_t first, size_t count)
{
    tx_candidate *list = candidates->list.at;
    for (size_t place = first; place < candidates->list.count && place < first + count; place++) {
        size_t best = place;
        for (size_t i = place + 1; i < candidates->list.count; i++)
            best = list[i].cost < list[best].cost ? i : best;
        tx_candidate cheapest = list[best];
        memmove(&list[place + 1], &list[place], (best - place) * sizeof *list);
        list[place] = cheapest;
    }
    if (candidates->list.count > first + count)
        candidates->list.count = first + count;
}
