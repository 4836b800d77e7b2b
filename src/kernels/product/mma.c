/* Candidates for the tensor-core product of mma.cl. */
#include "base/integer.h"
#include "kernels/product/product.h"

#include <math.h>

extern const char tx_cl_mma[];

enum {
    LANES = 8,
    STEP_CHUNKS = 8,
    ROW_BYTES = 128,
    TILE_ALIGNMENT = 1024,
    EXCHANGE_BYTES = 32, /* for each work-item, where PTX is emulated */
    LARGEST_GROUP = 512,
    MOST_SCHEDULES = 24
};

typedef struct {
    uint32_t tile_m, tile_n, warps_m, warps_n;
    bool warpgroups;
} tile_shape;

typedef struct {
    tx_tiling tiling;
    tile_shape shape;
    uint32_t buffers, ahead;
} schedule;

static uint32_t group_size(const schedule *s)
{
    return 32 * s->shape.warps_m * s->shape.warps_n * s->tiling.slices;
}

static uint32_t stage_bytes(const schedule *s)
{
    return (s->shape.tile_m + s->shape.tile_n) * ROW_BYTES * s->tiling.slices;
}

static uint32_t sum_bytes(const schedule *s)
{
    return s->shape.tile_m * s->shape.tile_n * (uint32_t)sizeof(float);
}

static uint32_t scratch_bytes(const schedule *s)
{
    uint32_t ring = s->buffers * stage_bytes(s) + (s->shape.warpgroups ? TILE_ALIGNMENT : 0);
    return (uint32_t)tx_max(ring, s->tiling.slices > 1 ? s->tiling.slices * sum_bytes(s) : 0);
}

static void generate(tx_code *code, const tx_node *node, const void *context)
{
    const schedule *s = context;
    const tx_tiling *tiling = &s->tiling;
    tx_pool *pool = code->pool;
    tx_product product = tx_product_of(node);
    tx_operand a = tx_product_data(pool, &product, tiling),
               b = tx_product_weights(code, &product, tiling, TX_FLOAT16);
    bool even_m = tx_axes_steps(pool, node, &product.m, 1)->multiple % tiling->tile_m == 0;
    bool even_n = tx_axes_steps(pool, node, &product.n, LANES)->multiple % (tiling->tile_n / LANES) == 0;
    a.zero_extra_rows = !even_m;
    b.zero_extra_rows = !even_n;
    tx_code_define_int(code, "ACROSS_ROWS", tx_fetch_kind_of(code->graph, node, &a) == TX_FETCH_GATHERED);
    tx_emit_fetch(code, node, "fetch_a", &a, product.k.count > 1);
    tx_emit_fetch(code, node, "fetch_b", &b, false);
    tx_emit_product(code, &product, tiling);
    if (tiling->parts > 1)
        tx_code_workspace(code, tx_mul(pool, code->tiles, tx_int(pool, sum_bytes(s))),
                          tx_mul(pool, code->tiles, tx_int(pool, sizeof(uint32_t))));

    int64_t most_chunks = tx_min(tx_axes_steps(pool, node, &product.k, LANES)->hi, STEP_CHUNKS);
    tx_code_define_int(code, "STEP_DEPTH", tx_round_up(most_chunks * LANES, 16));
    tx_code_define_int(code, "EVEN_M", even_m);
    tx_code_define_int(code, "EVEN_N", even_n);
    tx_code_define_int(code, "WEIGHTS_FIRST",
                       code->is_link && tx_graph_is_constant(code->graph, node->operands[1]));
    /* The registers that it takes matter where several groups could share a compute unit. */
    tx_code_define_int(code, "EARLY_TAIL",
                       tx_hint(pool, code->tiles) <= 2LL * code->target->compute_units || code->is_link);
    tx_code_define_int(code, "WARPS_M", s->shape.warps_m);
    tx_code_define_int(code, "WARP_N", s->shape.tile_n / s->shape.warps_n);
    tx_code_define_int(code, "WARPS_N", s->shape.warps_n);
    tx_code_define_int(code, "WARPGROUPS", s->shape.warpgroups);
    tx_code_define_int(code, "BUFFERS", s->buffers);
    tx_code_define_int(code, "AHEAD", s->ahead);
    /* One step's products may still run during the next if no copy can reach its buffer yet. */
    tx_code_define_int(code, "OVERLAP", s->buffers != s->ahead + 1);
    tx_code_define_int(code, "EXCHANGE_AT", scratch_bytes(s));
    code->skeleton = tx_cl_mma;
    code->group_size = group_size(s);
    code->scratch_bytes =
        scratch_bytes(s) + (code->target->emulate_ptx ? EXCHANGE_BYTES * code->group_size : 0);
    code->needs_wgmma = s->shape.warpgroups && !code->target->emulate_ptx;
}

typedef struct {
    tx_candidates *candidates;
    const tx_product *product;
    bool is_copyable;
    double depth; /* of a step, if there is only one */
} problem;

/* In cycles of an H100's multiprocessor. */
static double estimate(const problem *p, const schedule *s, tx_tiling_counts counts)
{
    const tx_tiling *t = &s->tiling;
    double units = p->candidates->target->compute_units, items = group_size(s), warps = items / 32;
    double registers = fmin(255, 48 + 1.5 * t->tile_m * t->tile_n * t->slices / items);
    double resident =
        p->candidates->is_link
            ? 1
            : fmax(1, floor(fmin(228000.0 / (scratch_bytes(s) + 1024), 65536 / (registers * items))));
    double groups = counts.tiles * t->parts, per_unit = ceil(groups / units);

    double fill = p->depth / 64, bytes = stage_bytes(s) * fill;
    double products = (double)t->tile_m * t->tile_n * p->depth * t->slices;
    double fragments = s->shape.warpgroups
                           ? (64.0 + t->tile_n) * t->tile_m / 64
                           : (double)t->tile_m * s->shape.warps_n + (double)t->tile_n * s->shape.warps_m;
    double arithmetic =
        fmax(products / (s->shape.warpgroups ? 2000 : 1100), fragments * fill * t->slices + bytes / 128);
    double gather = p->is_copyable ? 0 : 8.0 * t->tile_m * t->slices * fill;
    double traffic = bytes / fmin(56, 34 * units / fmin(groups, units));
    double busy = fmax(arithmetic + gather, traffic);
    double alone =
        fmax(fmax(busy, arithmetic * 4 / fmin(warps, 4)) + 120, p->is_copyable ? 800.0 / s->ahead : 900);

    double tail = t->tile_m * t->tile_n / 14.0;
    double edges =
        1800 + tail * 4 / fmin(warps, 4) + (t->slices > 1 ? 150 + sum_bytes(s) * t->slices / 64.0 : 0);
    if (t->parts > 1)
        edges += 2200 + sum_bytes(s) * t->parts / 48.0;
    double throughput = per_unit * (counts.iterations * busy + tail);
    double latency = ceil(per_unit / resident) * (counts.iterations * alone + edges);
    return hypot(throughput, latency);
}

static void add_depths(const problem *p, schedule s)
{
    static const uint32_t rings[][2] = { { 2, 1 }, { 3, 2 }, { 4, 3 }, { 4, 2 },  { 5, 3 },
                                         { 6, 5 }, { 6, 4 }, { 8, 6 }, { 12, 11 } };
    tx_candidates *candidates = p->candidates;
    tx_pool *pool = candidates->graph->pool;
    tx_tiling_counts counts = tx_count_tiling(pool, p->product, &s.tiling);
    int64_t most_iterations =
        tx_product_data(pool, p->product, &s.tiling).steps->hi / s.tiling.slices / s.tiling.parts;
    for (size_t i = 0; i < TX_COUNT(rings); i++) {
        if (rings[i][0] != rings[i][1] + 1 && !s.shape.warpgroups)
            continue;
        s.buffers = (uint32_t)tx_min(rings[i][0], most_iterations);
        s.ahead = s.buffers == most_iterations ? s.buffers : rings[i][1];
        if (!tx_candidate_fits(candidates, group_size(&s), scratch_bytes(&s), true))
            continue;
        double cost = estimate(p, &s, counts) * (s.shape.warpgroups && s.buffers == s.ahead + 1 ? 1.03 : 1);
        const char *name = tx_arena_format(
            candidates->arena, "%s %ux%u warps %ux%u ring %u+%u slices %u parts %u",
            s.shape.warpgroups ? "wgmma" : "mma", s.shape.tile_m, s.shape.tile_n, s.shape.warps_m,
            s.shape.warps_n, s.ahead, s.buffers - s.ahead, s.tiling.slices, s.tiling.parts);
        tx_add_candidate(candidates, (tx_candidate){ name, cost, generate, &s }, sizeof s);
    }
}

static void add_splits(const problem *p, tile_shape shape, int64_t steps)
{
    static const uint32_t parts[] = { 1, 2, 3, 4, 6, 8 };
    const tx_target *target = p->candidates->target;
    for (uint32_t slices = 1; slices <= 8; slices *= 2)
        for (size_t i = 0; i < TX_COUNT(parts); i++) {
            schedule s = { .tiling = { LANES, STEP_CHUNKS, shape.tile_m, shape.tile_n, slices, parts[i] },
                           .shape = shape };
            double groups =
                tx_count_tiling(p->candidates->graph->pool, p->product, &s.tiling).tiles * parts[i];
            bool is_split = slices * parts[i] > 1;
            if (group_size(&s) > LARGEST_GROUP || (slices > 1 && shape.tile_m * shape.tile_n > 64 * 128) ||
                (is_split && ((int64_t)slices * parts[i] > steps || groups > 2.0 * target->compute_units)))
                continue;
            add_depths(p, s);
        }
}

void tx_add_tensor_core_candidates(tx_candidates *candidates, const tx_product *product)
{
    static const tile_shape shapes[] = {
        { 128, 256, 8, 1, true },  { 256, 128, 8, 1, true }, { 128, 192, 8, 1, true },
        { 128, 128, 8, 1, true },  { 128, 128, 4, 1, true }, { 256, 64, 8, 1, true },
        { 128, 96, 8, 1, true },   { 128, 64, 8, 1, true },  { 128, 64, 4, 1, true },
        { 64, 128, 4, 1, true },   { 64, 96, 4, 1, true },   { 64, 64, 4, 1, true },
        { 256, 32, 8, 1, true },   { 128, 32, 4, 1, true },  { 64, 32, 4, 1, true },
        { 128, 128, 2, 2, false }, { 128, 64, 2, 2, false }, { 64, 128, 2, 2, false },
        { 64, 64, 2, 2, false },   { 128, 32, 4, 1, false }, { 64, 32, 4, 1, false },
        { 32, 64, 2, 2, false },   { 32, 32, 2, 1, false },  { 16, 64, 1, 2, false },
        { 64, 256, 4, 2, true },   { 64, 192, 4, 2, true },  { 64, 128, 4, 2, true },
        { 64, 64, 4, 2, true },    { 128, 32, 8, 1, true },  { 64, 64, 4, 2, false },
        { 32, 128, 2, 4, false },  { 16, 128, 1, 4, false }, { 16, 32, 1, 1, false },
        { 256, 96, 8, 1, true },   { 192, 128, 4, 2, true }, { 192, 64, 4, 2, true },
        { 256, 64, 4, 1, true },   { 256, 32, 4, 1, true },
    };
    tx_pool *pool = candidates->graph->pool;
    tx_operand a = tx_product_data(pool, product, &(tx_tiling){ LANES, STEP_CHUNKS, 1, 1, 1, 1 });
    int64_t depth = tx_product_size(pool, product, &product->k, LANES);
    problem p = { candidates, product,
                  tx_fetch_kind_of(candidates->graph, product->node, &a) == TX_FETCH_COPIED,
                  (double)tx_min(64, tx_round_up(depth, 16)) };
    size_t first = candidates->list.count;
    for (size_t i = 0; i < TX_COUNT(shapes); i++)
        if (candidates->target->wgmma || !shapes[i].warpgroups)
            add_splits(&p, shapes[i], tx_ceil_div(depth, 64));
    tx_keep_cheapest(candidates, first, MOST_SCHEDULES);
}
