/* Counts the events of a nest as a stage of a persistent kernel, and as a phase of a region. */
#include "base/integer.h"
#include "compiler/kernels/axes.h"
#include "compiler/kernels/nest/half_products.h"
#include "compiler/kernels/nest/nest.h"

#include <math.h>

enum { WARP = 32, LINE_LANES = 64 };

tx_demand tx_nest_stage_demand(const tx_candidates *candidates, const tx_nest_schedule *s)
{
    const tx_node *node = candidates->node;
    tx_axes outer = tx_axes_of(node, ~node->inner), inner = tx_axes_of(node, node->inner),
            all = tx_axes_of(node, ~0U);
    double blocks[2] = { 1, 1 }, points[2] = { 1, 1 };
    for (uint32_t i = 0; i < all.count; i++) {
        uint32_t axis = all.at[i], is_inner = node->inner >> axis & 1;
        blocks[is_inner] *=
            (double)tx_ceil_div(tx_expected(candidates->graph->pool, node->axes.at[axis]), s->block[axis]);
        points[is_inner] *= s->block[axis];
    }
    const tx_axes *vector_axes = s->along_inner ? &inner : &outer;
    double lanes = vector_axes->count ? s->block[tx_axes_last(vector_axes)] : 1, team = s->team;
    double group = candidates->target->persistent.items;
    double trips = ceil(blocks[1] / team), work = trips * points[0] * points[1];

    /* Neighbouring results of a window share most of their loads. */
    double neighbours = s->along_inner ? 1 : points[0] / lanes,
           taps = inner.count ? s->block[tx_axes_last(&inner)] : 1;
    double loads = work / lanes * (neighbours + taps - 1) / (neighbours * taps);
    double adjacent = fmin(WARP, s->along_inner ? team : group / team);
    double lines = WARP / adjacent * ceil(adjacent * lanes / LINE_LANES);
    double waits = ceil(trips / (double)tx_nest_unrolled_trips(candidates->target, s->team,
                                                               (int64_t)(points[0] * points[1])));
    double shuffles = log2(s->along_inner ? adjacent : WARP / adjacent),
           passes = node->kind == TX_NODE_NORM ? 2 : 1;
    double partners = team / exp2(shuffles), meetings = ceil(log2(partners) / 3);

    return (
        tx_demand){ .groups = ceil(blocks[0] * team / group),
                    .group_size = group,
                    .is_stage = true,
                    .counts = { [TX_EVENT_NEST_START] = 1,
                                [TX_EVENT_NEST_POINT] = group * work,
                                [TX_EVENT_NEST_ELEMENT] = group * loads * lanes,
                                [TX_EVENT_NEST_LINE] = group / WARP * loads * lines,
                                [TX_EVENT_NEST_ROUND] = waits,
                                [TX_EVENT_SHUFFLE] = passes * shuffles * points[0],
                                [TX_EVENT_MEETING] = passes * meetings,
                                [TX_EVENT_MET_VALUE] = passes * meetings * fmin(partners, 8) * points[0] } };
}

static double count_block_points(const tx_nest_schedule *s, uint64_t axes)
{
    double points = 1;
    for (uint32_t axis = 0; axis < TX_MAX_AXES; axis++)
        points *= axes >> axis & 1 ? s->block[axis] : 1;
    return points;
}

/* Of one trip. An operand is taken to be read in vectors along the fastest axis that it has. */
static double count_loads(const tx_node *node, const tx_nest_schedule *s, const tx_expr *operand)
{
    const tx_axes outer = tx_axes_of(node, ~node->inner), inner = tx_axes_of(node, node->inner);
    if (!operand || inner.count == 0)
        return 0;
    double points = count_block_points(s, operand->slots), taps = s->block[tx_axes_last(&inner)];
    if (s->along_inner || outer.count == 0 || !(operand->slots >> tx_axes_last(&outer) & 1))
        return ceil(points / taps);
    double lanes = s->block[tx_axes_last(&outer)],
           neighbours = count_block_points(s, operand->slots & outer.mask) / lanes;
    return points / lanes * (neighbours + taps - 1) / (neighbours * taps); /* which share most of a window */
}

enum { MOST_UNROLLED_ROUNDS = 4, FEWEST_RESULTS = 16 };

bool tx_count_nest_phase(const tx_candidates *candidates, const tx_nest_schedule *s, const int64_t *extents,
                         tx_demand *demand)
{
    const tx_node *node = candidates->node;
    double blocks[2] = { 1, 1 }, team = s->team;
    bool is_whole = true;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++) {
        blocks[node->inner >> axis & 1] *= (double)tx_ceil_div(extents[axis], s->block[axis]);
        is_whole &= node->axes.at[axis]->multiple % s->block[axis] == 0;
    }
    double unit = s->team > 1 ? demand->group_size : candidates->target->architecture->core.lanes;
    double busy = ceil(blocks[0] * team / unit) * unit, passes = ceil(busy / demand->group_size);
    double results = count_block_points(s, ~(uint64_t)node->inner),
           terms = count_block_points(s, node->inner);
    double walks = node->kind == TX_NODE_NORM ? 3 : 1, trips = walks * ceil(blocks[1] / team);
    double loads = count_loads(node, s, node->operands[0]) + count_loads(node, s, node->operands[1]);
    double together = s->has_half_sums ? fmax(1, TX_HALF_TERMS / terms)
                                       : (double)tx_nest_unrolled_trips(candidates->target, s->team,
                                                                        (int64_t)(results * terms));
    double meetings = fmax(1, walks - 1) * ceil(log2(team) / 3), *counts = demand->counts;
    counts[TX_EVENT_BLOCK_POINT] += busy * trips * results * terms;
    counts[TX_EVENT_BLOCK_LOAD] += busy * trips * loads;
    for (uint32_t i = 0; i < 2 && node->kind == TX_NODE_CONTRACT; i++)
        counts[TX_EVENT_BLOCK_ELEMENT] += busy * trips * count_block_points(s, node->operands[i]->slots);
    counts[TX_EVENT_BLOCK_START] += busy;
    counts[TX_EVENT_BLOCK_RESULT] +=
        busy * results * (node->kind == TX_NODE_NORM ? trips * terms / walks : 1);
    counts[TX_EVENT_BLOCK_MET_VALUE] += busy * meetings * results * fmin(team, 8);
    counts[TX_EVENT_NEST_ROUND] += passes * ceil(trips / together);
    counts[TX_EVENT_MEETING] += passes * meetings + 1;
    /* Compilers hoist what all passes share, and spill it if the sums fill the registers. That is most with a
     * short sum, which they unroll, and with a block that overhangs, whose rows have an address each. A block
     * that is small enough for few registers is slower than a launch. */
    bool is_lean = trips > MOST_UNROLLED_ROUNDS * together && is_whole;
    bool has_room =
        results >= FEWEST_RESULTS && 12 * results <= candidates->target->architecture->core.item_registers;
    return passes == 1 || node->kind != TX_NODE_CONTRACT || blocks[1] == 1 || is_lean || has_room;
}
