/* Candidates for matvec.cl. It reads the tables that the tiled and the tensor-core products pack, so that the
 * plans for a prompt and for one token share their weights. */
#include "compiler/kernels/matvec/matvec.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/nvidia/mma.h"
#include "compiler/kernels/packing.h"
#include "compiler/kernels/quantized.h"

#include <math.h>

extern const char tx_cl_matvec[];

enum {
    MOST_ROWS = 4,
    FEWEST_WEIGHTS = 1 << 17,
    SMALLEST_TEAM = 4,
    PIECE_BITS = 128,
    RESULT_LANES = 8,
    WARP = 32,
    LARGEST_GROUP = 256,
    MOST_OWN = 8,
    MOST_LOADS = 24, /* pieces that a work-item holds, in one turn or in two */
    MOST_SCHEDULES = 16
};

typedef struct {
    enum { UNREADABLE, TABLE, TILES, CODES } form;
    uint32_t bits;
} packing;

typedef struct {
    packing weights;
    uint32_t items, rows, team, own, depth;
    uint32_t shuffled; /* members whose sums meet by shuffles, not in local memory */
    uint32_t moments;  /* of each row: two if the product is normalised */
} schedule;

static uint32_t piece_lanes(const packing *w)
{
    return PIECE_BITS / w->bits;
}

static uint32_t tile_columns(const schedule *s)
{
    return s->items / s->team * s->own;
}

static uint32_t count_sums(const schedule *s)
{
    return s->rows * (tile_columns(s) + s->moments);
}

static uint32_t scratch_bytes(const schedule *s)
{
    uint32_t sums = (uint32_t)tx_round_up(count_sums(s), 4);
    return sums * ((s->team / s->shuffled | 1) + 1) * (uint32_t)sizeof(float);
}

static int64_t count_pieces(tx_pool *pool, const tx_product *product, const packing *w)
{
    return tx_expected(pool, tx_axes_steps(pool, product->node, &product->k, piece_lanes(w)));
}

static tx_axes packing_order(const tx_product *product)
{
    tx_axes order = product->batch;
    tx_axes_append(&order, &product->n);
    tx_axes_append(&order, &product->k);
    return order;
}

/* ---- Generating ---- */

/* float2 NAME(load_block)(PARAMETERS, int batch, int column, int piece) */
static void emit_load_block(tx_code *code, const tx_product *product, const packing *w, const tx_codes *codes)
{
    tx_pool *pool = code->pool;
    tx_code_function(code, "float2", "load_block", "int batch, int column, int piece");
    tx_register_tile register_tile = tx_register_tile_create(code, product->node);
    const struct {
        const char *name;
        const tx_axes *axes;
        uint32_t block;
    } indices[] = { { "batch", &product->batch, 1 },
                    { "column", &product->n, 1 },
                    { "piece", &product->k, piece_lanes(w) } };
    for (size_t i = 0; i < TX_COUNT(indices); i++) {
        const tx_expr *count = tx_axes_steps(pool, product->node, indices[i].axes, indices[i].block);
        tx_axes_place(&register_tile, indices[i].axes, tx_code_variable(code, indices[i].name, count),
                      indices[i].block);
    }
    const tx_expr *offset = tx_sub(pool, codes->zero, tx_number(pool, TX_FLOAT32, 1 << (w->bits - 1)));
    const tx_point first = { 0 };
    tx_code_add(
        code,
        &(tx_statement){
            .kind = TX_STATEMENT_RESULT,
            .lanes = 2,
            .values = { tx_register_tile_at(&register_tile,
                                            tx_register_tile_lower(&register_tile, codes->scale), &first),
                        tx_register_tile_at(&register_tile, tx_register_tile_lower(&register_tile, offset),
                                            &first) } });
    tx_code_define_int(code, "IS_CENTRED", offset->op == TX_OP_CONST && offset->value.f == 0);
}

static const tx_value *pack(const tx_code *code, const tx_product *product, const packing *w, tx_codes *codes)
{
    const tx_node *node = product->node;
    const tx_axes order = packing_order(product);
    tx_dtype type = tx_precision_dtype(code->precision);
    if (w->form == CODES)
        return tx_pack_codes(code->graph, node, node->operands[1], &order, type, codes) ? codes->words : NULL;
    return w->form == TILES
               ? tx_mma_pack_tiles(code->graph, product)
               : tx_pack_table(code->graph, node, node->operands[1], &order, piece_lanes(w), type);
}

static void generate(tx_code *code, const tx_node *node, const void *context)
{
    const schedule *s = context;
    const packing *w = &s->weights;
    tx_pool *pool = code->pool;
    tx_product product = tx_product_of(node);
    tx_codes codes;
    const tx_value *table = pack(code, &product, w, &codes);
    if (!table) /* only for lack of memory, which the graph remembers */
        return;
    int64_t pieces = count_pieces(pool, &product, w);
    tx_operand operand = { .expr = node->operands[0],
                           .batch = product.batch,
                           .rows = product.m,
                           .columns = product.k,
                           .lanes = (uint32_t)tx_min(TX_MAX_LANES, piece_lanes(w)),
                           .step_chunks = (uint32_t)tx_ceil_div(piece_lanes(w), TX_MAX_LANES),
                           .steps = tx_int(pool, tx_round_up(pieces, (int64_t)s->team * s->depth)) };
    tx_emit_load(code, node, "load_a", &operand);
    if (w->form == CODES)
        emit_load_block(code, &product, w, &codes);
    operand.columns = product.n;
    operand.lanes = RESULT_LANES;
    tx_emit_split_finish(code, node, &operand);
    tx_emit_row_scale(code, node);

    const tx_expr *rows = tx_axes_steps(pool, node, &product.m, 1);
    const tx_expr *columns = tx_axes_steps(pool, node, &product.n, 1);
    const tx_expr *tiles_m = tx_blocks(pool, rows, s->rows);
    const tx_expr *tiles_n = tx_blocks(pool, columns, tile_columns(s));
    code->tiles = tx_mul(pool, tx_mul(pool, tiles_m, tiles_n), tx_axes_steps(pool, node, &product.batch, 1));
    tx_code_define(code, "ROWS", rows);
    tx_code_define(code, "COLUMNS", columns);
    tx_code_define(code, "TILES_M", tiles_m);
    tx_code_define(code, "TILES_N", tiles_n);
    tx_code_define_int(code, "WEIGHTS_PARAMETER", tx_code_tensor(code, table, false));
    tx_code_define_int(code, "BITS", w->bits);
    tx_code_define_int(code, "IS_TILED", w->form == TILES);
    tx_code_define_int(code, "PIECES", pieces);
    tx_code_define_int(code, "ITEMS", s->items);
    tx_code_define_int(code, "TILE_M", s->rows);
    tx_code_define_int(code, "TEAM", s->team);
    tx_code_define_int(code, "OWN", s->own);
    tx_code_define_int(code, "DEPTH", s->depth);
    tx_code_define_int(code, "SHUFFLED", s->shuffled);
    tx_code_define_int(code, "IS_STAGE", code->is_stage);
    code->label = "matvec";
    code->skeleton = tx_cl_matvec;
    code->group_size = s->items;
    code->scratch_bytes = scratch_bytes(s);
}

/* ---- Choosing ---- */

static packing choose_packing(const tx_candidates *candidates, const tx_product *product)
{
    const tx_node *node = product->node;
    const tx_axes order = packing_order(product);
    tx_dtype type = tx_precision_dtype(candidates->precision);
    tx_codes codes;
    if (tx_measure_codes(candidates->graph, node, node->operands[1], &order, type, &codes)) {
        packing w = { CODES, codes.bits };
        bool is_whole = node->axes.at[tx_axes_last(&order)]->multiple % piece_lanes(&w) == 0;
        w.form = is_whole && codes.block >= piece_lanes(&w) ? CODES : UNREADABLE;
        return w;
    }
    bool is_tiled = type == TX_FLOAT16 && tx_mma_packs_tiles(candidates->graph, candidates->target, node);
    return (packing){ is_tiled ? TILES : TABLE, (uint32_t)tx_dtype_bits(type) };
}

typedef struct {
    tx_candidates *candidates;
    int64_t matrices, columns, pieces; /* a matrix is read once for each tile of rows */
} problem;

static tx_demand demand_of(const problem *p, const schedule *s)
{
    const double lanes = piece_lanes(&s->weights);
    double turns = (double)tx_ceil_div(p->pieces, (int64_t)s->team * s->depth), loads = s->own * s->depth;
    double unpacking = s->weights.bits <= 8 ? 2.3 : s->weights.bits == 16;
    double operations =
        turns * s->depth * (s->own * (4 + lanes * (unpacking + s->rows)) + s->rows * (4 + 1.5 * lanes));
    double meeting = s->rows * s->own * (2 + 4 * log2(s->shuffled)), partials = (double)s->team / s->shuffled;
    double data_lines = turns * s->depth * s->rows * ceil(lanes / 8) * ceil(fmin(s->team, WARP) * lanes / 64);
    return (tx_demand){
        .groups = (double)(p->matrices * tx_ceil_div(p->columns, tile_columns(s))),
        .group_size = s->items,
        .item_registers = 32 + loads * (turns > 1 ? 2 : 1) * (s->weights.bits <= 8 ? 6 : 4),
        .local_bytes = scratch_bytes(s),
        .is_stage = p->candidates->is_stage,
        .counts = { [TX_EVENT_MATVEC_OPERATION] = s->items * (operations + meeting + 40),
                    [TX_EVENT_DATA_LINE] = s->items * data_lines / WARP,
                    [TX_EVENT_WEIGHT_BYTE] = (double)p->pieces * tile_columns(s) * PIECE_BITS / 8,
                    [TX_EVENT_WEIGHT_STEP] = turns,
                    [TX_EVENT_PARTIAL_JOIN] = partials > 1,
                    [TX_EVENT_PARTIAL_SUM] = partials > 1 ? partials : 0 },
    };
}

/* Adds the schedule with its pieces in one turn, and in several. */
static void add_depths(const problem *p, schedule s)
{
    tx_candidates *candidates = p->candidates;
    int64_t trips = tx_ceil_div(p->pieces, s.team), most = candidates->is_stage ? MOST_LOADS : MOST_LOADS / 2;
    most = s.weights.bits <= 8 ? most * 2 / 3 : most;
    const int64_t limits[] = { trips * s.own <= most ? trips : 0, most / 2 / s.own, most / 4 / s.own };
    for (size_t i = 0; i < TX_COUNT(limits); i++) {
        if (limits[i] == 0)
            continue;
        s.depth = (uint32_t)tx_ceil_div(trips, tx_max(1, tx_ceil_div(trips, limits[i])));
        const char *name = tx_arena_format(candidates->arena, "matvec %ux%u team %u depth %u", s.rows,
                                           tile_columns(&s), s.team, s.depth);
        const tx_demand demand = demand_of(p, &s);
        tx_add_candidate(
            candidates,
            (tx_candidate){ name, tx_demand_seconds(candidates->target, &demand), generate, &s, &demand },
            sizeof s);
    }
}

static bool suits_weights(tx_graph *graph, const tx_product *product)
{
    const tx_expr *weights = product->node->operands[1];
    if (product->n.count != 1 || product->k.count == 0 || product->k.mask & ~weights->slots ||
        !(weights->has & TX_HAS_LOAD) || !tx_graph_is_constant(graph, weights))
        return false;
    tx_axes all = tx_axes_of(product->node, (uint32_t)weights->slots);
    int64_t count = tx_product_size(graph->pool, product, &all, 1);
    return count >= FEWEST_WEIGHTS && count <= INT32_MAX;
}

bool tx_is_matvec(tx_graph *graph, const tx_node *node)
{
    const tx_product product = tx_product_of(node);
    if (!suits_weights(graph, &product))
        return false;
    int64_t rows = tx_product_size(graph->pool, &product, &product.m, 1);
    return rows >= 1 && rows <= MOST_ROWS;
}

void tx_order_as_matvec(const tx_code *code, const tx_node *node, tx_axes *order)
{
    const tx_product product = tx_product_of(node);
    const tx_candidates candidates = {
        .graph = code->graph, .target = code->target, .precision = code->precision, .node = node
    };
    if (code->target->is_cpu || product.k.count != 1 || !suits_weights(code->graph, &product) ||
        tx_axes_steps(code->pool, node, &product.m, 1)->op == TX_OP_CONST ||
        choose_packing(&candidates, &product).form != CODES)
        return;
    *order = packing_order(&product);
}

void tx_add_matvec_candidates(tx_candidates *candidates)
{
    const tx_target *target = candidates->target;
    tx_pool *pool = candidates->graph->pool;
    tx_product product = tx_product_of(candidates->node);
    if (target->is_cpu || !tx_is_matvec(candidates->graph, candidates->node))
        return;
    schedule s = { .weights = choose_packing(candidates, &product),
                   .items = (uint32_t)tx_min(LARGEST_GROUP, tx_floor_pow2(target->max_group_size)),
                   .rows = (uint32_t)tx_product_size(pool, &product, &product.m, 1),
                   .moments = product.node->is_normalised ? 2 : 0 };
    /* Where many rows take a nest kernel, few do too, and share its weights. It would unpack codes slowly. */
    if (!target->architecture->habits.local_tiles && s.weights.form != CODES)
        return;
    const problem p = { candidates, tx_product_size(pool, &product, &product.batch, 1),
                        tx_product_size(pool, &product, &product.n, 1),
                        count_pieces(pool, &product, &s.weights) };
    size_t first = candidates->list.count;
    /* The kernel does not sum in blocks, so a long sum needs a large team. A piece of codes is one term. */
    int64_t terms = p.pieces * (s.weights.form == CODES ? 1 : piece_lanes(&s.weights));
    s.team =
        (uint32_t)tx_ceil_pow2(tx_max(SMALLEST_TEAM, tx_ceil_div(terms, tx_longest_plain_sum(target, true))));
    for (; s.weights.form != UNREADABLE && s.team <= s.items && s.team < 2 * p.pieces; s.team *= 2)
        for (s.own = 1; s.own <= MOST_OWN; s.own++) {
            s.shuffled = tx_target_shuffles(target) ? (uint32_t)tx_min(s.team, WARP) : 1;
            if (tile_columns(&s) % RESULT_LANES == 0 && count_sums(&s) <= s.items &&
                tx_candidate_fits(candidates, s.items, scratch_bytes(&s), false))
                add_depths(&p, s);
        }
    tx_keep_cheapest(candidates, first, MOST_SCHEDULES);
}
