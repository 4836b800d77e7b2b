/* Ranks the schedules of mma.cl by an estimate of their time. */
#include "base/integer.h"
#include "compiler/kernels/product/mma.h"

#include <math.h>

enum { LARGEST_GROUP = 512, MOST_SCHEDULES = 24, STEP = TX_MMA_LANES * TX_MMA_STEP_CHUNKS };

/* Fitted to the measured times of an H100. Times are cycles, and rates are per cycle and multiprocessor. */
static const struct {
    double warpgroup_rate, warp_rate; /* multiply-adds */
    double local_rate, read_rate,
        fair_rate;                         /* bytes of local memory; bytes from L2, alone and when all read */
    double copied, cached, bulk;           /* what a byte fetched so costs in bytes of local memory */
    double gathered, computed, not_copied; /* for each row; for each step */
    double step, copy, matrix, drain; /* a step; each copy and ldmatrix in it; products that do not overlap */
    double latency, tile, result;     /* of a copy; a tile's start; each of its results */
    double slices, slice_rate, parts, part_rate;
    double overlapped; /* by fetching a tile during the tail of the one before */
} h100 = { .warpgroup_rate = 1920,
           .warp_rate = 1260,
           .local_rate = 128,
           .read_rate = 170,
           .fair_rate = 59,
           .copied = 1.1,
           .cached = 0.75,
           .bulk = 0.1,
           .gathered = 1.8,
           .computed = 4,
           .not_copied = 210,
           .step = 84,
           .copy = 7.2,
           .matrix = 9.7,
           .drain = 80,
           .latency = 1090,
           .tile = 760,
           .result = 0.16,
           .slices = 510,
           .slice_rate = 72,
           .parts = 1900,
           .part_rate = 62,
           .overlapped = 320 };

typedef struct {
    tx_candidates *candidates;
    const tx_product *product;
    uint32_t halo;
    tx_fetch_kind fetch;
    bool is_bulk;
    double rows, columns, depth; /* the last is that of a step */
    int64_t steps, most_steps;
    double least_cost;
} problem;

static double soft_max(double a, double b, double c)
{
    return sqrt(sqrt(a * a * a * a + b * b * b * b + c * c * c * c));
}

static double count_resident(const problem *p, const tx_mma_schedule *s)
{
    double items = tx_mma_group_size(s);
    double registers = fmin(255, 56 + 1.25 * s->shape.tile_m * s->shape.tile_n * s->tiling.slices / items);
    return p->candidates->is_link
               ? 1
               : fmax(1,
                      floor(fmin(228000.0 / (tx_mma_scratch_bytes(s) + 1024), 65536 / (registers * items))));
}

static double estimate(const problem *p, const tx_mma_schedule *s, tx_tiling_counts counts)
{
    const tx_mma_shape *shape = &s->shape;
    double m = shape->tile_m, n = shape->tile_n, slices = s->tiling.slices, parts = s->tiling.parts;
    double units = p->candidates->target->compute_units, groups = counts.tiles * parts,
           per_unit = ceil(groups / units);
    double used_m = p->rows / ceil(p->rows / m) / m, used_n = p->columns / ceil(p->columns / n) / n;
    double row_bytes = 2 * p->depth * slices, a = m * row_bytes, b = n * s->taps * row_bytes;
    bool is_cached = p->product->k.count > 1 && s->taps == 1;

    double products =
        m * n * p->depth * slices * s->taps / (shape->warpgroups ? h100.warpgroup_rate : h100.warp_rate);
    double fragments = m * shape->warps_n + n * (shape->warpgroups ? m / 64 : shape->warps_m);
    double local = fragments * row_bytes * s->taps + a * (h100.copied + is_cached * h100.cached) +
                   b * (p->is_bulk ? h100.bulk : h100.copied);
    double read = (a * used_m * (is_cached ? 0.6 : 1) + b * used_n) /
                  fmin(h100.read_rate, h100.fair_rate * units / fmin(groups, units));
    double by_hand = p->fetch == TX_FETCH_COPIED     ? 0
                     : p->fetch == TX_FETCH_GATHERED ? h100.gathered
                                                     : h100.computed;
    double busy = soft_max(products, local / h100.local_rate, read) + by_hand * a / TX_MMA_ROW_BYTES;

    double step =
        busy + h100.step + h100.copy * (m + (p->is_bulk ? 0 : n)) / (4 * shape->warps_m * shape->warps_n);
    step += shape->warpgroups ? h100.drain * (s->buffers == s->ahead + 1)
                              : h100.matrix * p->depth / STEP * (m / shape->warps_m + n / shape->warps_n) / 4;
    step += p->fetch == TX_FETCH_COPIED ? 0 : h100.not_copied;
    double tail = h100.result * m * n * (0.3 + 0.7 * used_m * used_n), sums = m * n * sizeof(float);
    double alone = counts.iterations * step +
                   fmax(0, counts.iterations - s->ahead) * fmax(0, h100.latency / s->ahead - step) +
                   h100.tile + tail;
    alone += slices > 1 ? h100.slices + sums * slices / h100.slice_rate : 0;
    alone += parts > 1 ? h100.parts + sums * parts / h100.part_rate : 0;
    if (s->persists)
        return per_unit * alone - (per_unit - 1) * h100.overlapped;
    double resident = fmin(count_resident(p, s), per_unit);
    return resident > 1
               ? soft_max(per_unit * (counts.iterations * busy + tail), ceil(per_unit / resident) * alone, 0)
               : per_unit * alone;
}

static void add_rings(problem *p, tx_mma_schedule s, tx_tiling_counts counts)
{
    static const uint32_t rings[][2] = { { 4, 2 }, { 3, 2 }, { 2, 1 }, { 5, 3 },  { 4, 3 },
                                         { 6, 4 }, { 6, 5 }, { 8, 6 }, { 12, 11 } };
    tx_candidates *candidates = p->candidates;
    int64_t most_iterations = tx_ceil_div(p->most_steps, (int64_t)s.tiling.slices * s.tiling.parts);
    for (size_t i = 0; i < TX_COUNT(rings); i++) {
        s.buffers = (uint32_t)tx_min(rings[i][0], most_iterations);
        s.ahead = s.buffers == most_iterations ? s.buffers : rings[i][1];
        if ((s.buffers > s.ahead + 1 && !s.shape.warpgroups) ||
            !tx_candidate_fits(candidates, tx_mma_group_size(&s), tx_mma_scratch_bytes(&s), true))
            continue;
        double cost = estimate(p, &s, counts);
        p->least_cost = fmin(p->least_cost, cost);
        if (cost > 2 * p->least_cost)
            continue;
        const char *name = tx_arena_format(
            candidates->arena, "%s %ux%u warps %ux%u ring %u+%u slices %u parts %u",
            s.shape.warpgroups ? "wgmma" : "mma", s.shape.tile_m, s.shape.tile_n, s.shape.warps_m,
            s.shape.warps_n, s.ahead, s.buffers - s.ahead, s.tiling.slices, s.tiling.parts);
        name = s.taps > 1 ? tx_arena_format(candidates->arena, "%s taps %u", name, s.taps) : name;
        tx_add_candidate(candidates, (tx_candidate){ name, cost, tx_generate_mma, &s }, sizeof s);
    }
}

static void add_splits(problem *p, tx_mma_shape shape)
{
    static const uint32_t parts[] = { 1, 2, 3, 4, 6, 8 };
    tx_mma_schedule s = { .tiling = { TX_MMA_LANES, TX_MMA_STEP_CHUNKS, shape.tile_m, shape.tile_n, 1, 1 },
                          .shape = shape,
                          .taps = p->product->taps,
                          .halo = p->halo,
                          .is_normalised = p->product->node->is_normalised };
    tx_tiling_counts counts = tx_count_tiling(p->candidates->graph->pool, p->product, &s.tiling);
    for (; s.tiling.slices <= 8 && tx_mma_group_size(&s) <= LARGEST_GROUP; s.tiling.slices *= 2)
        for (size_t i = 0; i < TX_COUNT(parts); i++) {
            int64_t ways = (int64_t)s.tiling.slices * parts[i];
            s.tiling.parts = parts[i];
            counts.iterations = (double)tx_ceil_div(p->steps, ways);
            s.persists = ways == 1 && p->candidates->is_link && p->fetch == TX_FETCH_COPIED &&
                         counts.tiles > p->candidates->target->compute_units;
            if (parts[i] > 1 && s.is_normalised) /* a group must see whole rows */
                break;
            if (ways == 1 ||
                (ways <= p->steps && counts.tiles * parts[i] <= 2.0 * p->candidates->target->compute_units &&
                 (s.tiling.slices == 1 || shape.tile_m * shape.tile_n <= 64 * 128)))
                add_rings(p, s, counts);
        }
}

static void add_shapes(problem *p, const tx_product *product)
{
    static const tx_mma_shape shapes[] = {
        { 128, 256, 8, 1, true },  { 256, 128, 8, 1, true }, { 128, 192, 8, 1, true },
        { 128, 128, 8, 1, true },  { 256, 96, 8, 1, true },  { 256, 64, 8, 1, true },
        { 256, 32, 8, 1, true },   { 128, 96, 8, 1, true },  { 128, 64, 8, 1, true },
        { 128, 32, 8, 1, true },   { 192, 128, 4, 2, true }, { 192, 64, 4, 2, true },
        { 64, 256, 4, 2, true },   { 64, 192, 4, 2, true },  { 64, 128, 4, 2, true },
        { 64, 64, 4, 2, true },    { 256, 64, 4, 1, true },  { 128, 128, 4, 1, true },
        { 128, 64, 4, 1, true },   { 128, 32, 4, 1, true },  { 64, 128, 4, 1, true },
        { 64, 96, 4, 1, true },    { 64, 64, 4, 1, true },   { 64, 32, 4, 1, true },
        { 128, 128, 2, 2, false }, { 128, 64, 2, 2, false }, { 64, 128, 2, 2, false },
        { 64, 64, 2, 2, false },   { 128, 32, 4, 1, false }, { 64, 32, 4, 1, false },
        { 32, 64, 2, 2, false },   { 32, 32, 2, 1, false },  { 64, 64, 4, 2, false },
        { 32, 128, 2, 4, false },  { 16, 128, 1, 4, false }, { 16, 64, 1, 2, false },
        { 16, 32, 1, 1, false },
    };
    tx_graph *graph = p->candidates->graph;
    tx_operand a =
        tx_product_data(graph->pool, product, &(tx_tiling){ TX_MMA_LANES, TX_MMA_STEP_CHUNKS, 1, 1, 1, 1 });
    int64_t depth = tx_product_size(graph->pool, product, &product->k, TX_MMA_LANES);
    p->product = product;
    p->halo = (product->taps - 1) * product->spacing;
    p->fetch = tx_fetch_kind_of(graph, product->node, &a);
    p->rows = (double)tx_product_size(graph->pool, product, &product->m, 1);
    p->columns = (double)tx_product_size(graph->pool, product, &product->n, 1);
    p->depth = (double)tx_min(STEP, tx_round_up(depth, 16));
    p->steps = tx_ceil_div(depth, STEP);
    p->most_steps = a.steps->hi;
    for (size_t i = 0; i < TX_COUNT(shapes); i++)
        if (shapes[i].warpgroups ? p->candidates->target->uncovers : product->taps == 1)
            add_splits(p, shapes[i]);
}

void tx_add_tensor_core_candidates(tx_candidates *candidates, const tx_product *product)
{
    problem p = { .candidates = candidates,
                  .is_bulk = tx_mma_packs_tiles(candidates->graph, candidates->target, product->node),
                  .least_cost = INFINITY };
    size_t first = candidates->list.count;
    add_shapes(&p, product);
    tx_product sliding = *product;
    tx_node wide;
    if (p.is_bulk && tx_product_slide(candidates->graph->pool, &sliding, &wide))
        add_shapes(&p, &sliding);
    tx_keep_cheapest(candidates, first, MOST_SCHEDULES);
}
