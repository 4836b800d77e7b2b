/* Candidates for the portable product of tiled.cl. */
#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/product/product.h"

#include <math.h>

extern const char tx_cl_tiled[];

enum { LANES = 4, STEP_CHUNKS = 4, CHUNK_BYTES = 16, LARGEST_GROUP = 256, MOST_SCHEDULES = 12 };

typedef struct {
    tx_tiling tiling;
    uint32_t own_m, own_n;
} schedule;

static uint32_t group_size(const schedule *s)
{
    return s->tiling.tile_m / s->own_m * (s->tiling.tile_n / s->own_n) * s->tiling.slices;
}

static uint32_t scratch_bytes(const schedule *s)
{
    const tx_tiling *t = &s->tiling;
    uint32_t tiles = (t->tile_m + t->tile_n) * (STEP_CHUNKS + 1) * CHUNK_BYTES;
    uint32_t sums = t->slices > 1 ? t->tile_m * t->tile_n * (uint32_t)sizeof(float) : 0;
    return (uint32_t)tx_max(tiles, sums) * t->slices;
}

static void generate(tx_code *code, const tx_node *node, const void *context)
{
    const schedule *s = context;
    tx_product product = tx_product_of(node);
    tx_operand a = tx_product_data(code->pool, &product, &s->tiling);
    tx_operand b = tx_product_weights(code, &product, &s->tiling, tx_precision_dtype(code->precision));
    tx_emit_load(code, node, "load_a", &a);
    tx_emit_load(code, node, "load_b", &b);
    tx_emit_product(code, &product, &s->tiling);
    tx_code_define_int(code, "OWN_M", s->own_m);
    tx_code_define_int(code, "OWN_N", s->own_n);
    tx_code_define_int(code, "STEP_CHUNKS", STEP_CHUNKS);
    code->skeleton = tx_cl_tiled;
    int64_t turns = tx_ceil_div(a.steps->hi, s->tiling.slices);
    tx_define_blocks(code, tx_block_turns(code->target, true, turns, (int64_t)STEP_CHUNKS * LANES));
    code->group_size = group_size(s);
    code->scratch_bytes = scratch_bytes(s);
}

/* In cycles of a compute unit that does 128 multiply-adds and reads 128 bytes of local memory in each. */
static double estimate(const tx_target *target, const schedule *s, tx_tiling_counts counts)
{
    const double latency = 600, start = 1500;
    double items = group_size(s), resident = s->own_m * s->own_n > 32 ? 384 / items : 768 / items;
    double per_chunk = 4.0 * s->own_m * s->own_n + 7.0 * (s->own_m + s->own_n);
    double loads = 6.0 * STEP_CHUNKS * (s->tiling.tile_m + s->tiling.tile_n) * s->tiling.slices;
    double busy = (STEP_CHUNKS * per_chunk * fmax(items, 128) + 4 * loads) / 128;
    double per_unit = ceil(counts.tiles / target->compute_units), waves = ceil(per_unit / floor(resident));
    double work = per_unit * (counts.iterations + 0.5) * busy * fmin(1, items / 128);
    return fmax(work, waves * (counts.iterations * (busy + latency / 2) + start));
}

void tx_add_tiled_candidates(tx_candidates *candidates, const tx_product *product)
{
    static const uint32_t shapes[][4] = { { 128, 128, 8, 8 }, { 128, 64, 8, 8 }, { 64, 128, 8, 8 },
                                          { 64, 64, 8, 8 },   { 128, 32, 8, 4 }, { 64, 64, 8, 4 },
                                          { 64, 64, 4, 4 },   { 64, 32, 8, 4 },  { 64, 32, 4, 4 },
                                          { 32, 64, 4, 4 },   { 32, 32, 4, 4 },  { 64, 16, 4, 4 },
                                          { 16, 32, 4, 4 },   { 32, 16, 4, 4 },  { 16, 16, 2, 4 } };
    const tx_target *target = candidates->target;
    size_t first = candidates->list.count;
    for (size_t i = 0; i < TX_COUNT(shapes); i++)
        for (uint32_t slices = 1; slices <= 8; slices *= 2) {
            schedule s = { { LANES, STEP_CHUNKS, shapes[i][0], shapes[i][1], slices, 1 },
                           shapes[i][2],
                           shapes[i][3] };
            if (group_size(&s) > LARGEST_GROUP ||
                !tx_candidate_fits(candidates, group_size(&s), scratch_bytes(&s), false))
                continue;
            const char *name = tx_arena_format(candidates->arena, "tiled %ux%u by %ux%u slices %u",
                                               shapes[i][0], shapes[i][1], s.own_m, s.own_n, slices);
            double cost = estimate(target, &s, tx_count_tiling(candidates->graph->pool, product, &s.tiling));
            tx_add_candidate(candidates, (tx_candidate){ name, cost, generate, &s }, sizeof s);
        }
    tx_keep_cheapest(candidates, first, first ? 1 : MOST_SCHEDULES);
}
