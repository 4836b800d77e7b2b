/* Candidates for the attention of subgroup_attention.cl. */
#include "base/integer.h"
#include "compiler/kernels/attention/scores.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/subgroup/subgroup.h"

extern const char tx_cl_subgroup_attention[];

enum { SMALLEST_GROUP = 64, LARGEST_GROUP = 256, OTHER_REGISTERS = 68, MOST_OWN_KEYS = 16 };

typedef struct {
    const tx_mma *mma;
    uint32_t queries, keys, grid_n;
    uint32_t depth_chunks, column_chunks;
} schedule;

static uint32_t group_size(const schedule *s)
{
    return s->queries / s->mma->m * s->grid_n * s->mma->lanes;
}

static uint32_t own_keys(const schedule *s)
{
    return s->keys * s->queries / group_size(s);
}

static uint32_t count_registers(const schedule *s)
{
    return OTHER_REGISTERS + 2 * own_keys(s) + s->queries * s->column_chunks * TX_MAX_LANES / group_size(s);
}

static uint32_t scratch_bytes(const schedule *s)
{
    const uint32_t size = sizeof(float), columns = s->column_chunks * TX_MAX_LANES,
                   key_chunks = s->keys / TX_MAX_LANES;
    uint32_t tiles =
        s->queries * (s->keys + 4) * size + tx_subgroup_tile_bytes(s->queries, s->depth_chunks + key_chunks) +
        tx_subgroup_tile_bytes(s->keys, s->depth_chunks) + tx_subgroup_tile_bytes(columns, key_chunks);
    uint32_t results = s->queries * (columns + 4) * size;
    return (s->queries + group_size(s)) * size + (uint32_t)tx_max(tiles, results);
}

static void generate(tx_code *code, const tx_node *node, const void *context)
{
    static const char *const names[] = { "fetch_q", "fetch_k", "fetch_v" };
    const schedule *s = context;
    for (uint32_t i = TX_OPERAND_Q; i <= TX_OPERAND_V; i++) {
        const tx_operand operand = tx_attention_operand(
            code->pool, node, i, TX_MAX_LANES, i == TX_OPERAND_V ? s->column_chunks : s->depth_chunks);
        tx_emit_fetch(code, node, names[i], &operand, TX_TO_REGISTERS);
    }
    tx_emit_attention(code, node,
                      &(tx_attention_tiling){ s->queries, s->keys, 4, TX_MAX_LANES, .skips_keys = true });
    tx_code_define_int(code, "GRID_N", s->grid_n);
    tx_code_define_int(code, "DEPTH_CHUNKS", s->depth_chunks);
    tx_code_define_int(code, "COLUMN_CHUNKS", s->column_chunks);
    tx_code_define_int(code, "EXCHANGE_AT", scratch_bytes(s));
    code->skeleton = tx_cl_subgroup_attention;
    code->uses_unit = true;
    code->group_size = group_size(s);
    code->scratch_bytes = scratch_bytes(s) + tx_mma_exchange_bytes(code->target) * code->group_size;
}

static tx_demand demand_of(const tx_candidates *candidates, const schedule *s)
{
    tx_pool *pool = candidates->graph->pool;
    const tx_node *node = candidates->node;
    const tx_mma *mma = s->mma;
    int64_t tiles = tx_ceil_div(tx_expected(pool, node->axes.at[node->attention.query]), s->queries);
    double turns = (double)tx_ceil_div(tx_expected(pool, node->axes.at[node->attention.key]), s->keys);
    double chunks = s->depth_chunks + s->column_chunks, scores = turns * s->queries * s->keys;
    double products = scores * chunks * TX_MAX_LANES;
    double fragment_bytes =
        2.0 * mma->lanes * (tx_fragment_elements(&mma->a) + tx_fragment_elements(&mma->b));
    return (tx_demand){ .groups = (double)(tiles * tx_expected(pool, tx_attention_batches(pool, node))),
                        .group_size = group_size(s),
                        .item_registers = count_registers(s),
                        .local_bytes = scratch_bytes(s),
                        .filling_subgroups = 4,
                        .mma = mma,
                        .counts = { [TX_EVENT_MATRIX_PRODUCT] = products,
                                    [TX_EVENT_FRAGMENT_BYTE] =
                                        products / (mma->m * mma->n * mma->k) * fragment_bytes,
                                    [TX_EVENT_SCORE] = 2 * scores,
                                    [TX_EVENT_RESCALING] = turns * group_size(s),
                                    [TX_EVENT_KEY_BYTE] = turns * s->keys * chunks * TX_VECTOR_BYTES,
                                    [TX_EVENT_UNBUFFERED_STEP] = turns,
                                    [TX_EVENT_ATTENTION_START] = 1 } };
}

static void add(tx_candidates *candidates, schedule s)
{
    const tx_node *node = candidates->node;
    const tx_attention *a = &node->attention;
    const tx_mma *mma = s.mma;
    uint32_t across = s.grid_n * mma->n, items = group_size(&s);
    s.depth_chunks = (uint32_t)tx_round_up(node->axes.at[a->depth]->value.i, mma->k) / TX_MAX_LANES;
    s.column_chunks = (uint32_t)tx_round_up(node->axes.at[a->column]->value.i, across) / TX_MAX_LANES;
    if (across > s.keys || items < SMALLEST_GROUP || items > LARGEST_GROUP || own_keys(&s) < TX_MAX_LANES ||
        own_keys(&s) > MOST_OWN_KEYS ||
        count_registers(&s) > candidates->target->architecture->core.item_registers ||
        tx_block_turns(candidates->target, true, tx_ceil_div(node->axes.at[a->key]->hi, s.keys),
                       s.keys / 16) ||
        !tx_candidate_fits(candidates, items, scratch_bytes(&s), false))
        return;
    const char *name = tx_arena_format(candidates->arena, "%s %ux%u grid %ux%u", mma->name, s.queries, s.keys,
                                       s.queries / mma->m, s.grid_n);
    const tx_demand demand = demand_of(candidates, &s);
    tx_add_candidate(
        candidates,
        (tx_candidate){ name, tx_demand_seconds(candidates->target, &demand), generate, &s, &demand },
        sizeof s);
}

void tx_add_subgroup_attention(tx_candidates *candidates)
{
    schedule s = { .mma = tx_subgroup_mma(candidates->target, candidates->precision) };
    if (!s.mma || s.mma->lanes == 1 || tx_target_multiplies_in_registers(candidates->target))
        return;
    for (s.queries = 16; s.queries <= 64; s.queries *= 2)
        for (s.keys = 32; s.keys <= 64; s.keys *= 2)
            for (s.grid_n = 1; s.grid_n <= 8; s.grid_n *= 2)
                add(candidates, s);
}
