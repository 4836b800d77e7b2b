/* Generates the tensor-core product of mma_ring.cl and the parts that follow it. */
#include "compiler/kernels/nvidia/mma.h"

#include "base/integer.h"
#include "compiler/kernels/nvidia/split_weights.h"

extern const char tx_cl_mma_ring[], tx_cl_mma_halves[], tx_cl_mma_split[], tx_cl_mma_epilogue[],
    tx_cl_mma_tile[], tx_cl_mma_pipeline[], tx_cl_mma_end[];

enum { TILE_ALIGNMENT = 1024, SIGNAL_BYTES = 8, MOMENT_BYTES = 8 };

static uint32_t sum_bytes(const tx_mma_schedule *s)
{
    return s->shape.tile_m * s->shape.tile_n * (uint32_t)sizeof(float);
}

/* The ring, which later holds the slices' sums. */
static uint32_t ring_bytes(const tx_mma_schedule *s)
{
    uint32_t rows = s->shape.tile_m + (uint32_t)tx_round_up(s->halo, 8) + s->taps * s->shape.tile_n;
    uint32_t ring = s->buffers * s->tiling.slices * rows * TX_MMA_ROW_BYTES + TILE_ALIGNMENT;
    return (uint32_t)tx_max(ring, s->tiling.slices > 1 ? s->tiling.slices * sum_bytes(s) : 0);
}

static uint32_t end_of_signals(const tx_mma_schedule *s)
{
    int64_t signals = s->is_pipelined ? 2 * s->buffers + 2 : s->buffers * s->tiling.slices;
    return ring_bytes(s) + (uint32_t)tx_round_up(signals * SIGNAL_BYTES, 16);
}

/* The signals are followed by the scales of a split product, or the moments of a normalised one. */
uint32_t tx_mma_scratch_bytes(const tx_mma_schedule *s)
{
    uint32_t scale_bytes =
        s->shape.tile_n * (uint32_t)sizeof(float) + s->buffers * s->taps * TX_MMA_ROW_BYTES;
    uint32_t moment_bytes = (1 + tx_mma_alternates(s)) * s->shape.warps_n * s->shape.tile_m * MOMENT_BYTES;
    return end_of_signals(s) + s->tiling.slices * (s->is_split        ? scale_bytes
                                                   : s->is_normalised ? moment_bytes
                                                                      : 0);
}

static void emit_rows(tx_code *code, const tx_product *product, const tx_mma_schedule *s)
{
    tx_operand a = tx_product_data(code->pool, product, &s->tiling);
    bool is_even = s->taps == 1 &&
                   tx_axes_steps(code->pool, product->node, &product->m, 1)->multiple % s->shape.tile_m == 0;
    a.zero_extra_rows = !is_even;
    tx_emit_fetch(code, product->node, "fetch_a", &a,
                  product->k.count > 1 && s->taps == 1 ? TX_TO_LOCAL_AND_CACHE : TX_TO_LOCAL);
    tx_code_define_int(code, "EVEN_M", is_even);
    tx_code_define_int(code, "ACROSS_ROWS",
                       tx_fetch_kind_of(code->graph, product->node, &a) == TX_FETCH_GATHERED);
    tx_code_define_int(code, "TAPS", s->taps);
    tx_code_define_int(code, "SPACING", product->spacing);
}

static void emit_columns(tx_code *code, const tx_product *product, const tx_mma_schedule *s)
{
    const tx_node *node = product->original;
    bool is_even = tx_axes_steps(code->pool, node, &product->n, s->tiling.lanes)->multiple %
                       (s->shape.tile_n / s->tiling.lanes) ==
                   0;
    bool is_packed = s->is_split || tx_mma_packs_tiles(code->graph, code->target, node);
    if (s->is_split) {
        const tx_split_weights weights = tx_pack_split_weights(code->graph, product);
        tx_code_define_int(code, "WEIGHTS_PARAMETER", tx_code_tensor(code, weights.table, false));
        tx_code_define_int(code, "DEPTH_SCALES_AT", weights.depth_scales_at);
        tx_code_define_int(code, "COLUMN_SCALES_AT", weights.column_scales_at);
    } else if (is_packed) {
        tx_code_define_int(code, "WEIGHTS_PARAMETER",
                           tx_code_tensor(code, tx_mma_pack_tiles(code->graph, product), false));
    } else {
        tx_operand b = tx_product_weights(code, product, &s->tiling, TX_FLOAT16);
        b.zero_extra_rows = !is_even;
        tx_emit_fetch(code, node, "fetch_b", &b, TX_TO_LOCAL);
    }
    if (is_packed)
        tx_code_define(
            code, "WEIGHT_STEPS",
            tx_blocks(code->pool,
                      tx_axes_steps(code->pool, node, &product->k, tx_term_lanes(node, s->tiling.lanes)),
                      TX_MMA_STEP_CHUNKS));
    tx_code_define_int(code, "EVEN_N", is_even);
    tx_code_define_int(code, "PACKED", is_packed);
    tx_code_define_int(code, "BULK", is_packed && code->target->bulk_copies);
    tx_code_define_int(code, "WEIGHTS_FIRST",
                       (is_packed && code->target->bulk_copies) ||
                           (code->is_stage && tx_graph_is_constant(code->graph, node->operands[1])));
}

static void choose_skeleton(tx_code *code, const tx_mma_schedule *s)
{
    uint32_t producers = s->is_pipelined ? tx_producer_items(code->target) : 0;
    const char *whole = s->is_pipelined ? tx_cl_mma_pipeline : tx_cl_mma_tile;
    code->skeleton = tx_arena_format(code->arena, "%s\n%s\n%s\n%s\n%s", tx_cl_mma_ring,
                                     s->is_split ? tx_cl_mma_split : tx_cl_mma_halves, tx_cl_mma_epilogue,
                                     whole, tx_cl_mma_end);
    code->group_size = tx_mma_group_size(s) + producers * (1 + tx_mma_alternates(s));
    tx_code_define_int(code, "PIPELINED", s->is_pipelined);
    if (s->is_pipelined)
        tx_code_define_int(code, "ALTERNATE", tx_mma_alternates(s));
}

void tx_generate_mma(tx_code *code, const tx_node *node, const void *schedule)
{
    const tx_mma_schedule *s = schedule;
    tx_pool *pool = code->pool;
    tx_product product = tx_product_of(node);
    tx_node wide;
    if (s->taps > 1)
        (void)tx_product_slide(pool, &product, &wide);
    emit_rows(code, &product, s);
    emit_columns(code, &product, s);
    tx_emit_product(code, &product, &s->tiling);
    tx_emit_row_scale(code, node);
    if (s->tiling.splits > 1)
        tx_code_workspace(code, tx_mul(pool, code->tiles, tx_int(pool, sum_bytes(s))),
                          tx_mul(pool, code->tiles, tx_int(pool, sizeof(uint32_t))));

    const tx_expr *units = tx_int(pool, code->target->compute_units);
    tx_code_define_int(code, "BATCHED", product.batch.count > 0);
    tx_code_define_int(code, "SMALL_LINES",
                       tx_is_small_division(tx_axes_steps(pool, product.node, &product.m, 1),
                                            product.node->axes.at[tx_axes_last(&product.m)]));
    tx_code_define(code, "TILES", code->tiles);
    tx_code_define(code, "STRIDE", s->persists ? units : tx_int(pool, 0));
    if (s->persists)
        code->tiles = tx_binary(pool, TX_OP_MIN, code->tiles, units);

    int64_t most_chunks = tx_min(tx_axes_steps(pool, node, &product.k, tx_term_lanes(node, TX_MMA_LANES))->hi,
                                 TX_MMA_STEP_CHUNKS);
    tx_code_define_int(code, "STEP_DEPTH",
                       tx_round_up((s->is_split ? TX_MMA_STEP_CHUNKS : most_chunks) * TX_MMA_LANES, 16));
    tx_code_define_int(code, "PIECE_LANES", s->tiling.lanes);
    tx_code_define_int(code, "STAGGERED", s->is_staggered);
    if (tx_multiplies_bytes(node))
        tx_code_define_int(code, "IS_UNSIGNED", node->data_codes == TX_UINT8);
    tx_code_define_int(code, "IS_SPLIT", s->is_split);
    /* The registers that it takes matter in large tiles, and where several groups could share a compute unit.
     */
    uint32_t early_sums = s->is_split ? 32 : s->shape.warpgroups ? 96 : 64;
    bool is_alone = code->is_stage || tx_expected(pool, code->tiles) <= 2LL * code->target->compute_units;
    tx_code_define_int(code, "EARLY_EPILOGUE",
                       is_alone && !s->is_pipelined &&
                           s->shape.tile_m * s->shape.tile_n <= early_sums * tx_mma_group_size(s));
    tx_code_define_int(code, "BATCH_SUMS",
                       s->shape.tile_m * s->shape.tile_n > 128 * tx_mma_group_size(s) ? 16 : 32);
    tx_code_define_int(code, "WARPS_M", s->shape.warps_m);
    tx_code_define_int(code, "WARPS_N", s->shape.warps_n);
    tx_code_define_int(code, "WARP_N", s->shape.tile_n / s->shape.warps_n);
    tx_code_define_int(code, "WARPGROUPS", s->shape.warpgroups);
    tx_code_define_int(code, "BRANCHLESS",
                       !s->shape.warpgroups && s->shape.tile_m * s->shape.tile_n >= 96 * 128);
    tx_code_define_int(code, "BUFFERS", s->buffers);
    tx_code_define_int(code, "AHEAD", s->ahead);
    /* One step's products may still run during the next if no copy can reach its buffer yet. */
    tx_code_define_int(code, "OVERLAP", s->buffers != s->ahead + 1);
    tx_code_define_int(code, "SIGNALS_AT", ring_bytes(s));
    tx_code_define_int(code, "SCALES_AT", end_of_signals(s));
    tx_code_define_int(code, "EXCHANGE_AT", tx_mma_scratch_bytes(s));
    choose_skeleton(code, s);
    code->scratch_bytes = tx_mma_scratch_bytes(s) + tx_mma_exchange_bytes(code->target) * code->group_size;
    code->is_hidden = s->shape.warpgroups && tx_target_hides(code->target);
}
