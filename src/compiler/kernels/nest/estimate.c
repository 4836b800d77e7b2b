/* Counts the events of a nest kernel in a persistent kernel, where one group has a compute unit to itself. */
#include "base/integer.h"
#include "compiler/kernels/axes.h"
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
