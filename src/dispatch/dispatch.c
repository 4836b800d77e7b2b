/* Spreads loop dimensions over tiles of work-items. */
#include "dispatch/dispatch.h"

#include "base/integer.h"

enum { SMALLEST_GROUP = 32, COALESCED_ITEMS = 4 };

static tx_dims block_counts(tx_pool *pool, const tx_dimensions *dimensions)
{
    tx_dims counts = { .rank = dimensions->count };
    for (uint32_t i = 0; i < dimensions->count; i++)
        counts.at[i] = tx_blocks(pool, dimensions->at[i].extent, dimensions->at[i].block);
    return counts;
}

const tx_expr *tx_dimensions_items(tx_pool *pool, const tx_dimensions *dimensions)
{
    tx_dims counts = block_counts(pool, dimensions);
    return tx_dims_product(pool, &counts);
}

tx_dims tx_dimensions_start(tx_pool *pool, const tx_dimensions *dimensions, const tx_expr *item)
{
    tx_dims counts = block_counts(pool, dimensions), start = tx_unflatten(pool, item, &counts);
    for (uint32_t i = 0; i < dimensions->count; i++)
        start.at[i] = tx_mul(pool, start.at[i], tx_int(pool, dimensions->at[i].block));
    return start;
}

/* Only NVIDIA's is measured. `subgroup` is the usual width. */
static const struct {
    uint32_t group, half_group, subgroup;
} preferences[] = {
    [TX_VENDOR_OTHER] = { 64, 64, 64 }, [TX_VENDOR_ADRENO] = { 64, 128, 64 },
    [TX_VENDOR_MALI] = { 96, 192, 16 }, [TX_VENDOR_INTEL] = { 128, 128, 16 },
    [TX_VENDOR_AMD] = { 64, 64, 64 },   [TX_VENDOR_NVIDIA] = { 128, 128, 32 },
};

static uint32_t choose_group_size(const tx_target *target, const tx_dispatch_request *request, int64_t items)
{
    int64_t team = request->team, limit = tx_floor_pow2(target->max_group_size);
    if (target->subgroups && request->is_adjacent && team >= preferences[target->vendor].subgroup)
        return request->team; /* the built-in reductions need a group to itself */
    int64_t group =
        request->is_half ? preferences[target->vendor].half_group : preferences[target->vendor].group;
    while (group > SMALLEST_GROUP && (items * team < group * target->compute_units || group > limit))
        group = tx_floor_pow2(group - 1); /* a small problem still reaches every compute unit */
    group = tx_max(group / team, request->is_adjacent ? 1 : COALESCED_ITEMS) * team;
    return (uint32_t)tx_min(group, limit);
}

/* A smaller last group spares every work-item the guard. Teams and chains need whole groups. */
static bool can_be_uneven(tx_pool *pool, const tx_target *target, const tx_dispatch *dispatch)
{
    const tx_expr *items = dispatch->items;
    return target->uneven_groups && !target->chain.items && dispatch->team == 1 &&
           items->lo >= dispatch->group_size &&
           tx_holds(pool, tx_less(pool, items, tx_int(pool, TX_LONGEST_ROW + 1)));
}

tx_dispatch tx_dispatch_create(tx_pool *pool, const tx_target *target, const tx_dimensions *dimensions,
                               const tx_dispatch_request *request)
{
    const tx_expr *items = tx_dimensions_items(pool, dimensions);
    uint32_t group = request->group_size ? request->group_size
                                         : choose_group_size(target, request, tx_expected(pool, items));
    uint32_t per_group = group / request->team;
    tx_dispatch dispatch = { .group_size = group,
                             .team = request->team,
                             .team_stride = request->is_adjacent ? 1 : per_group,
                             .items = items,
                             .tiles = tx_blocks(pool, items, per_group) };
    dispatch.is_uneven = can_be_uneven(pool, target, &dispatch);
    return dispatch;
}

tx_work tx_dispatch_work(tx_pool *pool, const tx_dispatch *dispatch, const tx_expr *tile,
                         const tx_expr *local_id)
{
    const tx_expr *stride = tx_int(pool, dispatch->team_stride), *team = tx_int(pool, dispatch->team);
    const tx_expr *row = tx_floor_div(pool, local_id, stride);
    const tx_expr *within =
        tx_mad(pool, tx_floor_div(pool, row, team), dispatch->team_stride, tx_mod(pool, local_id, stride));
    const tx_expr *item = tx_mad(pool, tile, dispatch->group_size / dispatch->team, within);
    if (dispatch->is_uneven)
        return (tx_work){ .item = item, .member = tx_int(pool, 0), .active = tx_bool(pool, true) };
    return (tx_work){ .item =
                          tx_binary(pool, TX_OP_MIN, item, tx_sub(pool, dispatch->items, tx_int(pool, 1))),
                      .member = tx_mod(pool, row, team),
                      .active = tx_less(pool, item, dispatch->items) };
}

tx_grid tx_dispatch_grid(size_t work_items, size_t group_size)
{
    if (work_items <= (uint64_t)TX_LONGEST_ROW)
        return (tx_grid){ 1, { work_items, 1 }, { group_size, 1 } };
    int64_t groups = tx_ceil_div((int64_t)work_items, (int64_t)group_size);
    int64_t rows = tx_ceil_div(groups, TX_LONGEST_ROW / (int64_t)group_size);
    return (
        tx_grid){ 2, { (size_t)tx_ceil_div(groups, rows) * group_size, (size_t)rows }, { group_size, 1 } };
}
