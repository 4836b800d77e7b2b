/* Candidates for the product of subgroup_product.cl. */
#include "base/integer.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/product/product.h"
#include "compiler/kernels/subgroup/subgroup.h"

extern const char tx_cl_subgroup_product[];

enum {
    SMALLEST_SIDE = 16,
    LARGEST_SIDE = 128,
    SMALLEST_GROUP = 64,
    LARGEST_GROUP = 256,
    MOST_SUMS = 64,
    CHUNK_REGISTERS = 4,
    OTHER_REGISTERS = 28,
    FEWEST_COLUMNS = 4,
    MOST_SCHEDULES = 12
};

typedef struct {
    const tx_mma *mma;
    tx_tiling tiling;
    uint32_t grid_m, grid_n;
} schedule;

typedef struct {
    tx_candidates *candidates;
    tx_product product;
    tx_fetch_kind fetch;
    int64_t most_terms;
} problem;

static uint32_t slice_items(const schedule *s)
{
    return s->grid_m * s->grid_n * s->mma->lanes;
}

static uint32_t own_m(const schedule *s)
{
    return s->tiling.tile_m / (s->grid_m * s->mma->m);
}

static uint32_t own_n(const schedule *s)
{
    return s->tiling.tile_n / (s->grid_n * s->mma->n);
}

/* The halves that a work-item loads for one instruction's terms. */
static uint32_t count_fragment_elements(const schedule *s)
{
    return own_m(s) * tx_fragment_elements(&s->mma->a) + own_n(s) * tx_fragment_elements(&s->mma->b);
}

static uint32_t scratch_bytes(const schedule *s)
{
    const tx_tiling *t = &s->tiling;
    uint32_t tiles =
        tx_subgroup_tile_bytes(t->tile_m, t->step_chunks) + tx_subgroup_tile_bytes(t->tile_n, t->step_chunks);
    uint32_t band = s->grid_m * s->mma->m * (t->tile_n + 4) * (uint32_t)sizeof(float);
    return (uint32_t)tx_max(tiles, band) * t->slices;
}

/* Sums, fragments, and chunks in flight with their addresses. */
static uint32_t count_registers(const problem *p, const schedule *s)
{
    const tx_tiling *t = &s->tiling;
    uint32_t items = slice_items(s), loads_a = t->tile_m * t->step_chunks / items,
             loads_b = t->tile_n * t->step_chunks / items;
    uint32_t for_a = p->fetch != TX_FETCH_COPIED ? 16 : p->product.k.count > 1 ? 5 : 2;
    return OTHER_REGISTERS + t->tile_m * t->tile_n / items +
           (tx_fragment_elements(&s->mma->a) + own_n(s) * tx_fragment_elements(&s->mma->b)) / 2 +
           loads_a * (CHUNK_REGISTERS + for_a) + loads_b * (CHUNK_REGISTERS + 2);
}

static void generate(tx_code *code, const tx_node *node, const void *context)
{
    const schedule *s = context;
    tx_product product = tx_product_of(node);
    tx_operand a = tx_product_data(code->pool, &product, &s->tiling);
    tx_operand b = tx_product_weights(code, &product, &s->tiling, TX_FLOAT16);
    tx_emit_fetch(code, node, "fetch_a", &a, TX_TO_REGISTERS);
    tx_emit_fetch(code, node, "fetch_b", &b, TX_TO_REGISTERS);
    tx_emit_product(code, &product, &s->tiling);
    tx_code_define_int(code, "GRID_M", s->grid_m);
    tx_code_define_int(code, "GRID_N", s->grid_n);
    tx_code_define_int(code, "STEP_CHUNKS", s->tiling.step_chunks);
    tx_code_define_int(code, "EXCHANGE_AT", scratch_bytes(s));
    code->skeleton = tx_cl_subgroup_product;
    code->uses_unit = true;
    code->group_size = slice_items(s) * s->tiling.slices;
    code->scratch_bytes = scratch_bytes(s) + tx_mma_exchange_bytes(code->target) * code->group_size;
}

static tx_demand demand_of(const problem *p, const schedule *s)
{
    const tx_tiling *t = &s->tiling;
    const tx_tiling_counts counts = tx_count_tiling(p->candidates->graph->pool, &p->product, t);
    double chunks = counts.iterations * t->step_chunks * t->slices,
           terms = chunks * tx_term_lanes(p->product.node, t->lanes);
    double staged = chunks * (t->tile_m + t->tile_n), results = (double)t->tile_m * t->tile_n;
    tx_demand demand = { .groups = counts.tiles,
                         .group_size = slice_items(s) * t->slices,
                         .item_registers = count_registers(p, s),
                         .local_bytes = scratch_bytes(s),
                         .filling_subgroups = 4,
                         .mma = s->mma,
                         .counts = { [TX_EVENT_MATRIX_PRODUCT] = terms * results,
                                     [TX_EVENT_FRAGMENT_BYTE] =
                                         terms / s->mma->k * slice_items(s) * count_fragment_elements(s) * 2,
                                     [TX_EVENT_COPIED_BYTE] = staged * TX_VECTOR_BYTES,
                                     [TX_EVENT_CACHED_BYTE] = staged * TX_VECTOR_BYTES,
                                     [TX_EVENT_TILED_STEP] = counts.iterations,
                                     [TX_EVENT_TILED_RESULT] = results * t->slices,
                                     [TX_EVENT_TILED_START] = 1 } };
    if (p->fetch != TX_FETCH_COPIED)
        demand.counts[TX_EVENT_STAGED_CHUNK] = 2 * chunks * t->tile_m;
    return demand;
}

/* The grid that loads the fewest fragments. False if none covers the tile. */
static bool choose_grid(schedule *s, uint32_t subgroups)
{
    schedule best = { 0 };
    for (s->grid_m = 1; s->grid_m <= subgroups; s->grid_m *= 2) {
        s->grid_n = subgroups / s->grid_m;
        if (own_m(s) && own_n(s) &&
            (!best.mma || count_fragment_elements(s) <= count_fragment_elements(&best)))
            best = *s;
    }
    *s = best;
    return best.mma;
}

/* There are no registers for blocks, so slices must cut a long sum short enough. An instruction of one lane
 * adds its terms two by two. */
static bool is_short_enough(const problem *p, const schedule *s)
{
    int64_t at_once = s->mma->lanes > 1 ? tx_min(s->mma->k, 16) : 2;
    return tx_multiplies_bytes(p->product.node) ||
           p->most_terms / at_once / s->tiling.slices <= tx_longest_plain_sum(p->candidates->target, true);
}

static void add_slices(const problem *p, schedule s)
{
    tx_candidates *candidates = p->candidates;
    tx_tiling *t = &s.tiling;
    for (uint32_t items = slice_items(&s); items <= LARGEST_GROUP; items *= 2, t->slices *= 2) {
        if (items < SMALLEST_GROUP || !is_short_enough(p, &s) ||
            !tx_candidate_fits(candidates, items, scratch_bytes(&s), false))
            continue;
        const char *name = tx_arena_format(
            candidates->arena, "%s %ux%u grid %ux%u depth %u slices %u", s.mma->name, t->tile_m, t->tile_n,
            s.grid_m, s.grid_n, t->step_chunks * tx_term_lanes(p->product.node, t->lanes), t->slices);
        const tx_demand demand = demand_of(p, &s);
        tx_add_candidate(
            candidates,
            (tx_candidate){ name, tx_demand_seconds(candidates->target, &demand), generate, &s, &demand },
            sizeof s);
    }
}

static void add_tile(const problem *p, const tx_mma *mma, uint32_t tile_m, uint32_t tile_n)
{
    for (uint32_t items = (uint32_t)tx_max(32, mma->lanes); items <= LARGEST_GROUP; items *= 2)
        for (uint32_t chunks = 4; chunks <= 8; chunks *= 2) {
            schedule s = { .mma = mma, .tiling = { TX_MAX_LANES, chunks, tile_m, tile_n, 1, 1, false } };
            if (tile_m * tile_n <= MOST_SUMS * items && tx_min(tile_m, tile_n) * chunks >= items &&
                choose_grid(&s, items / mma->lanes) &&
                count_registers(p, &s) <= p->candidates->target->architecture->core.item_registers)
                add_slices(p, s);
        }
}

void tx_add_subgroup_products(tx_candidates *candidates)
{
    tx_graph *graph = candidates->graph;
    const tx_node *node = candidates->node;
    const tx_mma *mma = !tx_multiplies_bytes(node)
                            ? tx_subgroup_mma(candidates->target, candidates->precision)
                        : candidates->target->dialect ? NULL
                                                      : tx_bytes_mma(candidates->target);
    problem p = { .candidates = candidates, .product = tx_product_of(node) };
    if (!mma || !tx_product_fills_tiles(graph->pool, &p.product, FEWEST_COLUMNS) ||
        tx_needs_float(graph, node->operands[0]) || tx_needs_float(graph, node->operands[1]))
        return;
    const tx_operand a =
        tx_product_data(graph->pool, &p.product, &(tx_tiling){ TX_MAX_LANES, 4, 1, 1, 1, 1, false });
    p.fetch = tx_fetch_kind_of(graph, node, &a);
    p.most_terms = tx_axes_steps(graph->pool, node, &p.product.k, 1)->hi;
    size_t first = candidates->list.count;
    for (uint32_t tile_m = SMALLEST_SIDE; tile_m <= LARGEST_SIDE; tile_m *= 2)
        for (uint32_t tile_n = SMALLEST_SIDE; tile_n <= LARGEST_SIDE; tile_n *= 2)
            add_tile(&p, mma, tile_m, tile_n);
    tx_keep_cheapest(candidates, first, MOST_SCHEDULES);
}
