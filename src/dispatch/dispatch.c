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

static int64_t preferred_group_size(const tx_target *target)
{
    return target->vendor == TX_VENDOR_NVIDIA || target->vendor == TX_VENDOR_INTEL ? 128 : 64;
}

tx_dispatch tx_dispatch_create(tx_pool *pool, const tx_target *target, const tx_dimensions *dimensions,
                               uint32_t team, bool team_is_adjacent, uint32_t group_size)
{
    const tx_expr *items = tx_dimensions_items(pool, dimensions);
    int64_t work_items = tx_hint(pool, items) * team, group = preferred_group_size(target);
    while (group > SMALLEST_GROUP && work_items < group * target->compute_units)
        group /= 2; /* a small problem still reaches every compute unit */
    group = tx_max(group, team_is_adjacent ? team : (int64_t)team * COALESCED_ITEMS);
    group = group_size ? group_size : tx_min(group, tx_floor_pow2(target->max_group_size));
    uint32_t per_group = (uint32_t)group / team;
    return (tx_dispatch){ .group_size = (uint32_t)group,
                          .team = team,
                          .team_stride = team_is_adjacent ? 1 : per_group,
                          .items = items,
                          .tiles = tx_blocks(pool, items, per_group) };
}

tx_work tx_dispatch_work(tx_pool *pool, const tx_dispatch *dispatch, const tx_expr *tile,
                         const tx_expr *local_id)
{
    const tx_expr *stride = tx_int(pool, dispatch->team_stride), *team = tx_int(pool, dispatch->team);
    const tx_expr *row = tx_floor_div(pool, local_id, stride);
    const tx_expr *within =
        tx_mad(pool, tx_floor_div(pool, row, team), dispatch->team_stride, tx_mod(pool, local_id, stride));
    const tx_expr *item = tx_mad(pool, tile, dispatch->group_size / dispatch->team, within);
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
