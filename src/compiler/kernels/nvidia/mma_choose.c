/* Ranks the schedules of a product on tensor cores by an estimate of their time. */
#include "base/integer.h"
#include "compiler/cost/nodes.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/nvidia/mma.h"

#include <math.h>

enum { LARGEST_GROUP = 512, MOST_SCHEDULES = 24 };
enum { PIPELINED_ITEMS = 3 * TX_WARPGROUP_ITEMS, FEWEST_PIPELINED_BUFFERS = 3, MOST_PIPELINED_BUFFERS = 8 };

/* Of a work-item. A split product holds a turn's sums beside those of the tile. */
enum { MOST_SPLIT_SUMS = 96 };

/* Tensor cores win even with nearly empty tiles. */
enum { FEWEST_COLUMNS = 2 };

typedef struct {
    tx_candidates *candidates;
    const tx_product *product;
    uint32_t halo;
    tx_fetch_kind fetch;
    bool is_bulk, is_split;
    uint32_t lanes, term_lanes;  /* of a chunk of results, and of one along k */
    double rows, columns, depth; /* the last is that of a step */
    int64_t steps, most_steps;
    double least_cost;
} problem;

/* Warpgroups use the fastest instruction, and warps the fastest that takes its operands from registers. */
static const tx_mma *instruction_for(const tx_candidates *candidates, const tx_mma_shape *shape)
{
    const tx_mma *mma = tx_node_mma(candidates->target, candidates->precision, candidates->node);
    while (mma && tx_mma_reads_local_memory(mma) != shape->warpgroups)
        mma = tx_next_mma(candidates->target, mma);
    return mma;
}

/* The events of one step. `used_m` and `used_n` are the shares of a tile that lie inside the product. */
static void count_step(const problem *p, const tx_mma_schedule *s, double used_m, double used_n,
                       double *counts)
{
    const tx_mma_shape *shape = &s->shape;
    double m = shape->tile_m, n = shape->tile_n, slices = s->tiling.slices;
    double row_bytes = 16.0 / p->term_lanes * p->depth * slices, a = m * row_bytes,
           b = n * s->taps * row_bytes;
    bool rereads = p->product->k.count > 1 && s->taps == 1;
    counts[TX_EVENT_MATRIX_PRODUCT] = m * n * p->depth * slices * s->taps;
    counts[TX_EVENT_FRAGMENT_BYTE] =
        (m * shape->warps_n + n * (shape->warpgroups ? m / 64 : shape->warps_m)) * row_bytes * s->taps;
    counts[TX_EVENT_COPIED_BYTE] = a;
    counts[TX_EVENT_KEPT_BYTE] = rereads * a;
    counts[p->is_bulk ? TX_EVENT_BULK_BYTE : TX_EVENT_COPIED_BYTE] += b;
    counts[TX_EVENT_CACHED_BYTE] = b * used_n;
    counts[rereads ? TX_EVENT_WINDOW_BYTE : TX_EVENT_CACHED_BYTE] += a * used_m;
    counts[TX_EVENT_MATRIX_STEP] = 1;
    counts[TX_EVENT_COPY] = (m + (p->is_bulk ? 0 : n)) / (4 * shape->warps_m * shape->warps_n);
    if (shape->warpgroups)
        counts[TX_EVENT_DRAIN] = s->buffers == s->ahead + 1;
    else
        counts[TX_EVENT_FRAGMENT_LOAD] =
            p->depth / (p->term_lanes * TX_MMA_STEP_CHUNKS) * (m / shape->warps_m + n / shape->warps_n) / 4;
    if (!shape->warpgroups && s->ahead == 1 && s->buffers > 1) /* all copies are awaited in each step */
        counts[TX_EVENT_STALLED_PRODUCT] = counts[TX_EVENT_MATRIX_PRODUCT];
    if (p->fetch != TX_FETCH_COPIED) {
        counts[p->fetch == TX_FETCH_GATHERED ? TX_EVENT_GATHERED_ROW : TX_EVENT_COMPUTED_ROW] =
            a / TX_MMA_ROW_BYTES;
        counts[TX_EVENT_UNCOPIED_STEP] = 1;
    }
}

/* Each block of rows and each tap is a turn of three products. */
static void count_splitting(const tx_mma_schedule *s, double *counts)
{
    const tx_mma_shape *shape = &s->shape;
    double rows = (double)shape->tile_m * s->tiling.slices * s->taps,
           turns = shape->tile_m / (16.0 * shape->warps_m) * s->taps;
    counts[TX_EVENT_MATRIX_PRODUCT] *= 3;
    counts[TX_EVENT_FRAGMENT_BYTE] =
        rows * TX_MMA_ROW_BYTES *
        (1.25 * shape->warps_n + shape->tile_n * (shape->warpgroups ? 1.5 / 64 : 1.0 / 16));
    counts[TX_EVENT_FRAGMENT_LOAD] = shape->warpgroups ? 0 : turns * shape->tile_n / shape->warps_n / 4;
    counts[TX_EVENT_DRAIN] = 0;
    counts[TX_EVENT_SPLIT_ROW] = rows * shape->warps_n;
    counts[TX_EVENT_LOCKSTEP_ROW] = s->is_staggered ? 0 : rows * shape->warps_n;
    counts[TX_EVENT_TURN_SUM] = rows * shape->tile_n;
    counts[TX_EVENT_TURN] = turns;
}

static double count_split_sums(const tx_mma_shape *shape)
{
    return (shape->tile_m / (16.0 * shape->warps_m) + 1) * shape->tile_n / shape->warps_n / 2;
}

static tx_demand demand_of(const problem *p, const tx_mma_schedule *s, tx_tiling_counts tiling)
{
    double m = s->shape.tile_m, n = s->shape.tile_n, slices = s->tiling.slices, splits = s->tiling.splits;
    double used_m = p->rows / ceil(p->rows / m) / m, used_n = p->columns / ceil(p->columns / n) / n;
    double items = tx_mma_group_size(s), sum_bytes = m * n * sizeof(float);
    tx_demand demand = { .groups = tiling.tiles * splits,
                         .group_size = items,
                         .item_registers = p->is_split ? 72 + count_split_sums(&s->shape)
                                                       : 56 + 1.25 * m * n * slices / items,
                         .local_bytes = tx_mma_scratch_bytes(s),
                         .is_stage = p->candidates->is_stage,
                         .steps = tiling.iterations,
                         .ahead = s->ahead,
                         .mma = instruction_for(p->candidates, &s->shape) };
    double *counts = demand.counts;
    count_step(p, s, used_m, used_n, counts);
    if (p->is_split)
        count_splitting(s, counts);
    for (size_t i = 0; i < TX_EVENT_COUNT; i++)
        counts[i] *= tiling.iterations;
    counts[TX_EVENT_COPY_LATENCY] = 1;
    counts[TX_EVENT_MATRIX_RESULT] = m * n * (0.3 + 0.7 * used_m * used_n);
    /* Many sums leave too few warps to keep the arithmetic busy. */
    counts[TX_EVENT_REQUANTIZED_RESULT] =
        tx_multiplies_bytes(p->product->node) * m * n * (m * n > 64 * items ? 1.5 : 1);
    counts[TX_EVENT_MATRIX_TILE] =
        s->persists ? 1 / ceil(demand.groups / p->candidates->target->compute_units) : 1;
    counts[TX_EVENT_FOLLOWING_TILE] = 1 - counts[TX_EVENT_MATRIX_TILE];
    counts[TX_EVENT_SLICE_JOIN] = slices > 1;
    counts[TX_EVENT_SLICE_BYTE] = slices > 1 ? sum_bytes * slices : 0;
    counts[TX_EVENT_SPLIT_JOIN] = splits > 1;
    counts[TX_EVENT_SPLIT_BYTE] = splits > 1 ? sum_bytes * splits : 0;
    return demand;
}

/* Of the group that has the most tiles. */
static tx_demand pipelined_demand_of(const problem *p, const tx_mma_schedule *s, tx_tiling_counts tiling)
{
    double units = p->candidates->target->compute_units, tiles = ceil(tiling.tiles / units),
           steps = tiles * tiling.iterations;
    double m = s->shape.tile_m, n = s->shape.tile_n, results = m * n;
    return (tx_demand){
        .groups = fmin(tiling.tiles, units),
        .is_stage = true,
        .mma = instruction_for(p->candidates, &s->shape),
        .counts = { [TX_EVENT_PIPELINED_PRODUCT] = steps * results * p->depth,
                    [TX_EVENT_PIPELINED_BYTE] = steps * (m + n) * TX_MMA_ROW_BYTES,
                    [TX_EVENT_PIPELINED_STEP] = steps,
                    [TX_EVENT_PIPELINED_RESULT] = results * (tx_mma_alternates(s) ? 2 : tiles),
                    [TX_EVENT_OVERLAPPED_RESULT] = tx_mma_alternates(s) * results * (tiles - 1),
                    [TX_EVENT_REQUANTIZED_RESULT] = tx_multiplies_bytes(p->product->node) * results * tiles,
                    [TX_EVENT_PIPELINE_START] = 1 }
    };
}

static void add_schedule(problem *p, const tx_mma_schedule *s, tx_tiling_counts counts)
{
    tx_arena *arena = p->candidates->arena;
    const tx_demand demand = (s->is_pipelined ? pipelined_demand_of : demand_of)(p, s, counts);
    double cost = tx_demand_seconds(p->candidates->target, &demand);
    p->least_cost = fmin(p->least_cost, cost);
    if (cost > 2 * p->least_cost)
        return;
    const char *name =
        tx_arena_format(arena, "%s%s %ux%u warps %ux%u", demand.mma->name, s->is_split ? "-x3" : "",
                        s->shape.tile_m, s->shape.tile_n, s->shape.warps_m, s->shape.warps_n);
    name = s->is_pipelined ? tx_arena_format(arena, "%s pipelined", name)
                           : tx_arena_format(arena, "%s ring %u+%u slices %u split-k %u", name, s->ahead,
                                             s->buffers - s->ahead, s->tiling.slices, s->tiling.splits);
    name = s->taps > 1 ? tx_arena_format(arena, "%s taps %u", name, s->taps) : name;
    tx_add_candidate(p->candidates, (tx_candidate){ name, cost, tx_generate_mma, s, &demand }, sizeof *s);
}

static void add_rings(problem *p, tx_mma_schedule s, tx_tiling_counts counts)
{
    static const uint32_t rings[][2] = { { 4, 2 }, { 3, 2 }, { 2, 1 }, { 5, 3 },   { 4, 3 },
                                         { 6, 4 }, { 6, 5 }, { 8, 6 }, { 12, 11 }, { 3, 1 } };
    tx_candidates *candidates = p->candidates;
    int64_t most_iterations = tx_ceil_div(p->most_steps, (int64_t)s.tiling.slices * s.tiling.splits);
    for (size_t i = 0; i < TX_COUNT(rings); i++) {
        s.buffers = (uint32_t)tx_min(rings[i][0], most_iterations);
        s.ahead = s.buffers == most_iterations ? s.buffers : rings[i][1];
        s.is_staggered = s.is_split && s.buffers == s.ahead + 2;
        bool can_lag = s.shape.warpgroups && (!s.is_split || tx_mma_group_size(&s) == 2 * TX_WARPGROUP_ITEMS);
        if ((s.buffers > s.ahead + 1 && !can_lag) || (i + 1 == TX_COUNT(rings) && !s.is_staggered) ||
            !tx_candidate_fits(candidates, tx_mma_group_size(&s), tx_mma_scratch_bytes(&s), true))
            continue;
        add_schedule(p, &s, counts);
    }
}

static tx_mma_schedule schedule_of(const problem *p, tx_mma_shape shape)
{
    return (
        tx_mma_schedule){ .tiling = { p->lanes, TX_MMA_STEP_CHUNKS, shape.tile_m, shape.tile_n, 1, 1, true },
                          .is_split = p->is_split,
                          .shape = shape,
                          .taps = p->product->taps,
                          .halo = p->halo,
                          .is_normalised = p->product->node->is_normalised };
}

static void add_splits(problem *p, tx_mma_shape shape)
{
    static const uint32_t splits[] = { 1, 2, 3, 4, 6, 8 };
    tx_mma_schedule s = schedule_of(p, shape);
    tx_tiling_counts counts = tx_count_tiling(p->candidates->graph->pool, p->product, &s.tiling);
    uint32_t largest_group = p->is_split && count_split_sums(&shape) > 32 ? LARGEST_GROUP / 2 : LARGEST_GROUP;
    for (; s.tiling.slices <= 8 && tx_mma_group_size(&s) <= largest_group; s.tiling.slices *= 2)
        for (size_t i = 0; i < TX_COUNT(splits); i++) {
            int64_t ways = (int64_t)s.tiling.slices * splits[i];
            s.tiling.splits = splits[i];
            counts.iterations = (double)tx_ceil_div(p->steps, ways);
            s.persists = ways == 1 && p->candidates->is_stage && p->fetch == TX_FETCH_COPIED &&
                         counts.tiles > p->candidates->target->compute_units;
            if (splits[i] > 1 && s.is_normalised) /* a group must see whole rows */
                break;
            if (ways == 1 ||
                (ways <= p->steps && counts.tiles * splits[i] <= 2.0 * p->candidates->target->compute_units &&
                 (s.tiling.slices == 1 || shape.tile_m * shape.tile_n <= 64 * 128)))
                add_rings(p, s, counts);
        }
}

/* One warpgroup cannot fetch fast enough for narrow tiles, for windows, or if it must split floats too. Its
 * signals cover only copies, and not the zero points that it would store for padding. */
static void add_pipelines(problem *p)
{
    static const tx_mma_shape shapes[] = {
        { 128, 192, 4, 1, true }, { 128, 128, 4, 1, true }, { 128, 256, 8, 1, true }, { 128, 192, 8, 1, true }
    };
    tx_candidates *candidates = p->candidates;
    const tx_node *node = p->product->node;
    if (candidates->is_stage || !p->is_bulk || p->fetch != TX_FETCH_COPIED ||
        !instruction_for(candidates, shapes) || p->is_split || p->product->k.count > 1 ||
        p->product->taps > 1 || (tx_multiplies_bytes(node) && node->operands[0]->op == TX_OP_SELECT))
        return;
    for (const tx_mma_shape *shape = shapes; shape < shapes + TX_COUNT(shapes); shape++) {
        tx_mma_schedule s = schedule_of(p, *shape);
        s.is_pipelined = s.persists = true;
        uint32_t sums = shape->tile_m * shape->tile_n / tx_mma_group_size(&s);
        for (s.buffers = MOST_PIPELINED_BUFFERS;
             s.buffers >= FEWEST_PIPELINED_BUFFERS &&
             !tx_candidate_fits(candidates, PIPELINED_ITEMS, tx_mma_scratch_bytes(&s), true);)
            s.buffers--;
        s.ahead = s.buffers / 2;
        if (s.buffers >= FEWEST_PIPELINED_BUFFERS && (sums <= 128 || !s.is_normalised) &&
            (!tx_multiplies_bytes(node) || (tx_mma_alternates(&s) && sums <= 128)))
            add_schedule(p, &s, tx_count_tiling(candidates->graph->pool, p->product, &s.tiling));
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
        { 128, 192, 4, 2, false }, { 96, 128, 2, 2, false }, { 128, 96, 4, 1, false },
        { 128, 128, 2, 2, false }, { 128, 64, 2, 2, false }, { 64, 128, 2, 2, false },
        { 64, 64, 2, 2, false },   { 128, 32, 4, 1, false }, { 64, 32, 4, 1, false },
        { 32, 64, 2, 2, false },   { 32, 32, 2, 1, false },  { 64, 64, 4, 2, false },
        { 32, 128, 2, 4, false },  { 16, 128, 1, 4, false }, { 16, 64, 1, 2, false },
        { 16, 32, 1, 1, false },
    };
    tx_graph *graph = p->candidates->graph;
    tx_operand a =
        tx_product_data(graph->pool, product, &(tx_tiling){ p->lanes, TX_MMA_STEP_CHUNKS, 1, 1, 1, 1, true });
    int64_t depth = tx_product_size(graph->pool, product, &product->k, p->term_lanes),
            step = (int64_t)p->term_lanes * TX_MMA_STEP_CHUNKS;
    p->product = product;
    p->halo = (product->taps - 1) * product->spacing;
    p->fetch = tx_fetch_kind_of(graph, product->node, &a);
    p->rows = (double)tx_product_size(graph->pool, product, &product->m, 1);
    p->columns = (double)tx_product_size(graph->pool, product, &product->n, 1);
    p->depth = (double)(p->is_split ? step : tx_min(step, tx_round_up(depth, 2LL * p->term_lanes)));
    p->steps = tx_ceil_div(depth, step);
    p->most_steps = a.steps->hi;
    for (size_t i = 0; i < TX_COUNT(shapes); i++)
        if (instruction_for(p->candidates, &shapes[i]) && (shapes[i].warpgroups || product->taps == 1) &&
            (!p->is_split || shapes[i].tile_m * shapes[i].tile_n <=
                                 MOST_SPLIT_SUMS * 32 * shapes[i].warps_m * shapes[i].warps_n))
            add_splits(p, shapes[i]);
    add_pipelines(p);
}

/* Tensor cores add many products to a sum at once, and have no registers to spare for blocks. So a schedule
 * stays only if its slices and splits cut the sum short enough. */
static void drop_long_sums(tx_candidates *candidates, const tx_product *product, size_t first)
{
    int64_t terms = tx_axes_steps(candidates->graph->pool, product->node, &product->k, 1)->hi;
    size_t kept = first;
    for (size_t i = first; i < candidates->list.count; i++) {
        const tx_candidate *candidate = &candidates->list.at[i];
        const tx_tiling *tiling = &((const tx_mma_schedule *)candidate->schedule)->tiling;
        if (candidate->demand && terms / candidate->demand->mma->k / tiling->slices / tiling->splits <=
                                     tx_longest_plain_sum(candidates->target, true))
            candidates->list.at[kept++] = *candidate;
    }
    candidates->list.count = kept;
}

void tx_add_tensor_core_candidates(tx_candidates *candidates)
{
    const tx_product whole = tx_product_of(candidates->node), *product = &whole;
    if (!tx_node_mma(candidates->target, candidates->precision, product->node) ||
        !tx_product_fills_tiles(candidates->graph->pool, product, FEWEST_COLUMNS) ||
        tx_needs_float(candidates->graph, product->node->operands[0]) ||
        tx_needs_float(candidates->graph, product->node->operands[1]))
        return;
    problem p = { .candidates = candidates,
                  .is_split = product->node->is_split,
                  .lanes = product->node->is_split ? TX_MMA_FLOAT_LANES : TX_MMA_LANES,
                  .is_bulk = tx_mma_packs_tiles(candidates->graph, candidates->target, product->node),
                  .least_cost = INFINITY };
    p.term_lanes = tx_term_lanes(product->node, p.lanes);
    size_t first = candidates->list.count;
    add_shapes(&p, product);
    tx_product sliding = *product;
    tx_node wide;
    if (p.is_bulk && tx_product_slide(candidates->graph->pool, &sliding, &wide))
        add_shapes(&p, &sliding);
    tx_keep_cheapest(candidates, first, MOST_SCHEDULES);
    if (!tx_multiplies_bytes(product->node))
        drop_long_sums(candidates, product, first);
}
