/* Spreads loop dimensions over a range of work-items. */
#include "compiler/dispatch/dispatch.h"

#include "base/integer.h"

#include <math.h>

enum { SMALLEST_GROUP = 32, COALESCED_ITEMS = 4 };

/* Drivers limit a group's third side, and the number of groups along the later sides. */
enum { DEEPEST_GROUP = 16, MOST_GROUPS = 65535 };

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

static uint32_t choose_group_size(const tx_target *target, const tx_dispatch_request *request, int64_t items)
{
    const tx_habits *habits = &target->architecture->habits;
    int64_t team = request->team, limit = tx_floor_pow2(target->max_group_size);
    if (target->subgroups && request->is_adjacent && team >= target->architecture->core.lanes)
        return request->team; /* the built-in reductions need a group to itself */
    int64_t group = request->is_half ? habits->half_group : habits->group;
    while (group > SMALLEST_GROUP && (items * team < group * target->compute_units || group > limit))
        group = tx_floor_pow2(group - 1); /* a small problem still reaches every compute unit */
    group = tx_max(group / team, request->is_adjacent ? 1 : COALESCED_ITEMS) * team;
    return (uint32_t)tx_min(group, limit);
}

static bool is_at_most(tx_pool *pool, const tx_expr *size, int64_t limit)
{
    return tx_holds(pool, tx_less(pool, size, tx_int(pool, limit + 1)));
}

static tx_work guarded_work(tx_pool *pool, const tx_expr *item, const tx_expr *items, const tx_expr *member)
{
    return (tx_work){ .item = tx_binary(pool, TX_OP_MIN, item, tx_sub(pool, items, tx_int(pool, 1))),
                      .member = member,
                      .active = tx_less(pool, item, items) };
}

/* A smaller last group spares every work-item the guard. Teams and persistent kernels need whole groups. */
static bool can_be_uneven(tx_pool *pool, const tx_target *target, const tx_expr *items, uint32_t group_size)
{
    return target->uneven_groups && !target->persistent.items && items->lo >= group_size &&
           is_at_most(pool, items, TX_LONGEST_ROW);
}

/* ---- Boxes ---- */

static tx_dimensions side_dimensions(const tx_box *box, const tx_dimensions *all, uint32_t side)
{
    tx_dimensions own = { 0 };
    for (uint32_t i = box->first[side]; i < (side ? box->first[side - 1] : all->count); i++)
        own.at[own.count++] = all->at[i];
    return own;
}

/* Dimensions of one block go with a slower neighbour. */
static void share_sides(tx_pool *pool, const tx_dimensions *dimensions, tx_box *box)
{
    tx_dims counts = block_counts(pool, dimensions);
    for (uint32_t i = counts.rank; i-- > 0 && box->rank < TX_SIDES;)
        if (counts.at[i]->hi > 1)
            box->first[box->rank++] = i;
    box->first[TX_SIDES - 1] = 0;
    for (uint32_t side = 0; side < TX_SIDES; side++) {
        tx_dimensions own = side_dimensions(box, dimensions, side);
        box->items[side] = tx_dimensions_items(pool, &own);
    }
}

/* Shapes the group so that few work-items are idle, and it covers long stretches of memory. Returns how many
 * work-items the groups then have room for. */
static double shape_group(const tx_pool *pool, uint32_t group_size, tx_box *box)
{
    double least = INFINITY, room = 0;
    for (uint32_t x = group_size; x > 0; x--)
        for (uint32_t y = group_size % x ? 0 : group_size / x; y > 0; y--) {
            const uint32_t local[TX_SIDES] = { x, y, group_size / x / y };
            if (x * y * local[2] != group_size || local[2] > (box->rank == TX_SIDES ? DEEPEST_GROUP : 1))
                continue;
            double padded = 1;
            for (uint32_t side = 0; side < TX_SIDES; side++)
                padded *= (double)tx_round_up(tx_expected(pool, box->items[side]), local[side]);
            double cost = padded * (x < tx_expected(pool, box->items[0]) ? 1 + 0.5 / x : 1);
            if (cost >= least)
                continue;
            least = cost;
            room = padded;
            for (uint32_t side = 0; side < TX_SIDES; side++)
                box->local[side] = local[side];
        }
    return room;
}

static void try_box(tx_pool *pool, const tx_target *target, const tx_dimensions *dimensions,
                    tx_dispatch *dispatch)
{
    const double most_growth = 1.125;
    tx_box box = { 0 };
    share_sides(pool, dimensions, &box);
    if (box.rank < 2 || shape_group(pool, dispatch->group_size, &box) >
                            most_growth * (double)tx_expected(pool, dispatch->tiles) * dispatch->group_size)
        return;
    const tx_expr *tiles = tx_int(pool, 1), *work_items = tiles;
    for (uint32_t side = 0; side < TX_SIDES; side++) {
        const tx_expr *groups = tx_blocks(pool, box.items[side], box.local[side]);
        if (side > 0 && !is_at_most(pool, groups, MOST_GROUPS))
            return;
        box.global[side] = can_be_uneven(pool, target, box.items[side], box.local[side])
                               ? box.items[side]
                               : tx_mul(pool, groups, tx_int(pool, box.local[side]));
        tiles = tx_mul(pool, tiles, groups);
        work_items = tx_mul(pool, work_items, box.global[side]);
    }
    if (!is_at_most(pool, work_items, TX_LONGEST_ROW))
        return;
    dispatch->box = box;
    dispatch->tiles = tiles;
    dispatch->work_items = work_items;
}

tx_work tx_box_work(tx_pool *pool, const tx_box *box, uint32_t side, const tx_expr *id)
{
    const tx_expr *member = tx_int(pool, 0);
    return box->global[side] == box->items[side] ? (tx_work){ id, member, tx_bool(pool, true) }
                                                 : guarded_work(pool, id, box->items[side], member);
}

tx_dims tx_box_start(tx_pool *pool, const tx_box *box, const tx_dimensions *dimensions,
                     const tx_expr *const items[TX_SIDES])
{
    tx_dims start = { 0 };
    for (uint32_t side = TX_SIDES; side-- > 0;) {
        tx_dimensions own = side_dimensions(box, dimensions, side);
        tx_dims part = tx_dimensions_start(pool, &own, items[side]);
        for (uint32_t i = 0; i < part.rank; i++)
            start.at[start.rank++] = part.at[i];
    }
    return start;
}

/* ---- Whole ranges ---- */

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
    if (request->wants_box && request->team == 1)
        try_box(pool, target, dimensions, &dispatch);
    if (dispatch.box.rank)
        return dispatch;
    dispatch.is_uneven = request->team == 1 && can_be_uneven(pool, target, items, group);
    dispatch.work_items = dispatch.is_uneven ? items : tx_mul(pool, dispatch.tiles, tx_int(pool, group));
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
    return guarded_work(pool, item, dispatch->items, tx_mod(pool, row, team));
}
