/* The loops of a nest kernel over its inner axes. */
#include "base/integer.h"
#include "compiler/kernels/nest/half_products.h"
#include "compiler/kernels/nest/internal.h"

/* A walk of up to this many points a work-item is unrolled, so that what it loads stays in registers. */
enum { MOST_UNROLLED_TRIPS = 16, MOST_UNROLLED_POINTS = 128 };

tx_dimensions tx_nest_dimensions(const tx_nest *n, const tx_axes *axes)
{
    tx_dimensions dimensions = { .count = axes->count };
    for (uint32_t i = 0; i < axes->count; i++)
        dimensions.at[i] = (tx_dimension){ n->node->axes.at[axes->at[i]], n->schedule->block[axes->at[i]] };
    return dimensions;
}

void tx_nest_place_at(tx_nest *n, const tx_axes *axes, const tx_dims *start)
{
    for (uint32_t i = 0; i < axes->count; i++)
        tx_register_tile_place(&n->register_tile, axes->at[i], start->at[i], n->schedule->block[axes->at[i]]);
}

void tx_nest_place(tx_nest *n, const tx_axes *axes, const tx_expr *block)
{
    const tx_dimensions dimensions = tx_nest_dimensions(n, axes);
    const tx_dims start = tx_dimensions_start(n->pool, &dimensions, block);
    tx_nest_place_at(n, axes, &start);
}

static const tx_expr *count_blocks(const tx_nest *n, const tx_axes *axes)
{
    const tx_dimensions dimensions = tx_nest_dimensions(n, axes);
    return tx_dimensions_items(n->pool, &dimensions);
}

int64_t tx_nest_unrolled_trips(const tx_target *target, uint32_t team, int64_t points)
{
    int64_t most = tx_target_multiplies_in_registers(target) ? target->architecture->core.item_registers / 4
                                                             : MOST_UNROLLED_POINTS;
    return team > 1 && !target->is_cpu ? tx_max(1, tx_min(MOST_UNROLLED_TRIPS, most / points)) : 1;
}

/* The most that leave no round short, as the trips of a short one would need guards. */
static int64_t count_half_trips(const tx_nest *n, const tx_expr *steps)
{
    int64_t trips = tx_max(1, TX_HALF_TERMS / tx_register_tile_points(&n->register_tile, n->inner.mask));
    while (trips > 1 && steps->multiple % (trips * n->dispatch.team) != 0)
        trips--;
    return trips;
}

/* Laps leave the divisions and the bounds of a window outside the innermost loop. They must not leave much
 * of a team idle. */
static bool takes_laps(const tx_nest *n)
{
    if (!tx_target_multiplies_in_registers(n->code->target) || n->node->kind != TX_NODE_CONTRACT ||
        n->inner.count < 2)
        return false;
    uint32_t last = tx_axes_last(&n->inner);
    int64_t steps = tx_ceil_div(tx_expected(n->pool, n->node->axes.at[last]), n->schedule->block[last]);
    return steps > 1 && 8 * tx_round_up(steps, n->dispatch.team) <= 9 * steps;
}

tx_walk tx_plan_walk(const tx_nest *n)
{
    uint32_t walked = takes_laps(n) ? 1U << tx_axes_last(&n->inner) : n->inner.mask;
    tx_walk w = { .lapped = tx_axes_of(n->node, n->inner.mask & ~walked),
                  .walked = tx_axes_of(n->node, walked) };
    w.laps = count_blocks(n, &w.lapped);
    w.steps = count_blocks(n, &w.walked);
    int64_t trips = tx_ceil_div(w.steps->hi, n->dispatch.team);
    int64_t together = n->schedule->has_half_sums
                           ? count_half_trips(n, w.steps)
                           : tx_nest_unrolled_trips(n->code->target, n->dispatch.team,
                                                    tx_register_tile_points(&n->register_tile, ~0U));
    w.rounds = tx_ceil_div(trips, together);
    w.trips = n->schedule->has_half_sums ? tx_min(together, trips)
              : w.rounds > 0             ? tx_ceil_div(trips, w.rounds)
                                         : 0;
    return w;
}

/* Gives the first step of the present round. Counting rounds lets ranges prove that whole ones need no guard.
 */
static const tx_expr *open_rounds(tx_nest *n, tx_walk *w, bool counts_rounds)
{
    tx_pool *pool = n->pool;
    int64_t stride = n->dispatch.team * w->trips;
    w->round = tx_int(pool, 0);
    if (w->rounds <= 1)
        return n->member;
    if (counts_rounds) {
        w->round = tx_code_for(n->code, "turn", w->round, tx_blocks(pool, w->steps, stride), 1);
        return tx_mad(pool, w->round, stride, n->member);
    }
    const tx_expr *first = tx_code_for(n->code, "step", n->member, w->steps, stride);
    w->round = tx_floor_div(pool, first, tx_int(pool, stride));
    return first;
}

void tx_start_walk(tx_nest *n, tx_walk *w, tx_trip_fn *trip, void *context)
{
    tx_pool *pool = n->pool;
    int64_t team = n->dispatch.team;
    n->code->keeps_loops =
        n->code->target->architecture->habits.unrolls_eagerly &&
        w->trips * tx_register_tile_points(&n->register_tile, ~0U) >= MOST_UNROLLED_POINTS / 4;
    n->code->hides_trips |=
        n->schedule->has_half_sums && n->code->target->architecture->habits.unrolls_regardless;
    const tx_expr *lap = tx_int(pool, 0);
    if (w->lapped.count) {
        lap = tx_code_for(n->code, "lap", lap, w->laps, 1);
        tx_nest_place(n, &w->lapped, lap);
    }
    bool is_whole = n->schedule->has_half_sums && w->trips && w->steps->multiple % (team * w->trips) == 0;
    const tx_expr *first = open_rounds(n, w, is_whole), *last = tx_sub(pool, w->steps, tx_int(pool, 1));
    w->round = tx_mad(pool, lap, w->rounds, w->round);
    for (int64_t i = 0; i < w->trips; i++) {
        const tx_expr *step = tx_add(pool, first, tx_int(pool, i * team));
        const tx_expr *valid =
            w->rounds > 1 && (i == 0 || is_whole) ? tx_bool(pool, true) : tx_less(pool, step, w->steps);
        tx_nest_place(n, &w->walked, tx_is_int(valid, true) ? step : tx_binary(pool, TX_OP_MIN, step, last));
        trip(n, context, valid);
    }
}

void tx_end_walk(tx_nest *n, const tx_walk *w)
{
    if (w->rounds > 1)
        tx_code_end(n->code);
    if (w->lapped.count)
        tx_code_end(n->code);
}
