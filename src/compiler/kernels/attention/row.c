/* Candidates for attention_row.cl. */
#include "compiler/kernels/attention/row.h"

#include "base/integer.h"
#include "compiler/kernels/attention/scores.h"
#include "compiler/kernels/blocks.h"

extern const char tx_cl_attention_row[];

enum {
    LANES = 4,
    CHUNK_BYTES = LANES * sizeof(float),
    MOST_QUERIES = 4,
    MOST_HEADS = 8,
    MOST_KEYS = 256,
    MOST_SPLITS = 32,
    FEWEST_SPLIT_KEYS = 384, /* fewer take less time than a join */
    MOST_SCHEDULES = 4
};

typedef struct {
    uint32_t team, teams, keys; /* the last are those of a tile */
    uint32_t heads;             /* of a group */
    uint32_t run;               /* of heads that share their keys */
    uint32_t splits;            /* the groups that share those heads' keys */
} schedule;

static uint32_t count_chunks(const tx_node *node, uint32_t axis)
{
    return (uint32_t)tx_ceil_div(node->axes.at[axis]->value.i, LANES);
}

static uint32_t group_size(const schedule *s)
{
    return s->team * s->teams;
}

/* The partial products, whose place the teams' sums take later. */
static uint32_t partial_bytes(const schedule *s)
{
    return s->heads * (uint32_t)tx_max((int64_t)s->keys * (s->team + 1) * (int64_t)sizeof(float),
                                       (int64_t)group_size(s) * CHUNK_BYTES);
}

static uint32_t scratch_bytes(const schedule *s)
{
    return partial_bytes(s) + (s->heads * (2 * s->teams + s->keys) + 1) * (uint32_t)sizeof(float);
}

static int64_t block_turns(const tx_target *target, const tx_node *node, const schedule *s)
{
    return tx_block_turns(target, true,
                          tx_ceil_div(node->axes.at[node->attention.key]->hi, (int64_t)s->keys * s->splits),
                          s->keys / s->teams);
}

static void generate(tx_code *code, const tx_node *node, const void *context)
{
    static const char *const names[] = { "load_q", "load_k", "load_v" };
    const schedule *s = context;
    const tx_attention *a = &node->attention;
    tx_pool *pool = code->pool;
    for (uint32_t i = TX_OPERAND_Q; i <= TX_OPERAND_V; i++) {
        const tx_operand operand = tx_attention_operand(
            pool, node, i, LANES, count_chunks(node, i == TX_OPERAND_V ? a->column : a->depth));
        tx_emit_load(code, node, names[i], &operand);
    }
    tx_emit_attention(
        code, node,
        &(tx_attention_tiling){ .queries = 1, .keys = s->keys, .score_lanes = 2, .result_lanes = LANES });
    const tx_expr *places = tx_floor_div(pool, code->tiles, tx_int(pool, s->heads));
    int64_t posted_bytes = 2LL * CHUNK_BYTES * s->splits * s->heads * s->team;
    if (s->splits > 1)
        tx_code_workspace(code, tx_mul(pool, places, tx_int(pool, posted_bytes)),
                          tx_mul(pool, places, tx_int(pool, sizeof(uint32_t))));
    tx_code_define_int(code, "SPLITS", s->splits);
    tx_code_define_int(code, "HEADS", s->heads);
    tx_code_define_int(code, "DEPTH_CHUNKS", count_chunks(node, a->depth));
    tx_code_define_int(code, "COLUMN_CHUNKS", count_chunks(node, a->column));
    tx_code_define_int(code, "TEAM", s->team);
    tx_code_define_int(code, "ITEMS", group_size(s));
    tx_code_define_int(code, "STATES_AT", partial_bytes(s));
    code->tiles = tx_mul(pool, places, tx_int(pool, s->splits));
    code->group_size = group_size(s);
    code->scratch_bytes = scratch_bytes(s);
    code->skeleton = tx_cl_attention_row;
    tx_define_blocks(code, block_turns(code->target, node, s));
}

/* About as many as a work-item needs. */
static uint32_t count_registers(const tx_target *target, const tx_node *node, const schedule *s)
{
    return 24 + 2 * LANES * s->keys / s->teams + s->heads * (block_turns(target, node, s) ? 16 : 10);
}

/* With fewer than the most registers, Intel's and Mesa's compilers spill heads well before the limit. */
static bool spills(const tx_target *target, const tx_node *node, const schedule *s)
{
    enum { AMPLE_REGISTERS = 255, SAFE_REGISTERS = 90 };
    uint32_t limit = target->architecture->core.item_registers;
    if (s->heads == 1 && (target->is_cpu || s->keys == 2 * s->teams))
        return false;
    return count_registers(target, node, s) >
           (s->heads == 1 || limit >= AMPLE_REGISTERS ? limit : tx_min(limit, SAFE_REGISTERS));
}

static tx_demand demand_of(const tx_candidates *candidates, const schedule *s, int64_t places, int64_t keys)
{
    const tx_node *node = candidates->node;
    double turns = (double)tx_ceil_div(keys, (int64_t)s->keys * s->splits);
    double chunks = count_chunks(node, node->attention.depth) + count_chunks(node, node->attention.column);
    /* Groups of one run read the same keys at about the same time, so most find them in the cache. */
    double bytes = turns * s->keys * chunks * CHUNK_BYTES, missed = bytes * s->heads / s->run;
    return (tx_demand){ .groups = (double)(places * s->splits),
                        .group_size = group_size(s),
                        .item_registers = count_registers(candidates->target, node, s),
                        .local_bytes = scratch_bytes(s),
                        .is_stage = candidates->is_stage,
                        .counts = { [TX_EVENT_ROW_CHUNK] = turns * s->keys * s->team * s->heads,
                                    [TX_EVENT_WEIGHT_BYTE] = missed,
                                    [TX_EVENT_CACHED_BYTE] = bytes - missed,
                                    [TX_EVENT_ROW_STEP] = turns,
                                    [TX_EVENT_ROW_TEAM] = s->teams * (s->splits > 1 ? 2 : 1),
                                    [TX_EVENT_SPLIT_JOIN] = s->splits > 1 } };
}

/* Groups take each other's sums only with a dialect, since standard OpenCL does not order their stores. */
static bool may_split(const tx_candidates *candidates)
{
    const tx_node *node = candidates->node;
    return candidates->target->dialect &&
           tx_expected(candidates->graph->pool, node->axes.at[node->attention.key]) >= FEWEST_SPLIT_KEYS;
}

static void add(tx_candidates *candidates, schedule s, int64_t rows)
{
    const tx_target *target = candidates->target;
    const tx_node *node = candidates->node;
    const tx_expr *keys = node->axes.at[node->attention.key];
    int64_t places = rows / s.heads, expected = tx_expected(candidates->graph->pool, keys);
    int64_t room =
        tx_min(tx_min(MOST_SPLITS, tx_ceil_div(keys->hi, s.keys)), target->compute_units / tx_max(1, places));
    s.splits = may_split(candidates) ? (uint32_t)tx_max(1, room) : 1;
    if (!tx_candidate_fits(candidates, group_size(&s), scratch_bytes(&s), false) || spills(target, node, &s))
        return;
    const tx_demand demand = demand_of(candidates, &s, places, expected);
    const char *name = tx_arena_format(candidates->arena, "row %ux%u teams %u splits %u", s.heads, s.keys,
                                       s.teams, s.splits);
    tx_add_candidate(candidates,
                     (tx_candidate){ name, tx_demand_seconds(target, &demand), generate, &s, &demand },
                     sizeof s);
}

void tx_add_row_attention(tx_candidates *candidates)
{
    tx_pool *pool = candidates->graph->pool;
    const tx_node *node = candidates->node;
    const tx_attention *a = &node->attention;
    int64_t queries = tx_expected(pool, node->axes.at[a->query]);
    int64_t rows = queries * tx_expected(pool, tx_attention_batches(pool, node));
    bool is_long = may_split(candidates) && rows <= MOST_HEADS;
    if (queries > (is_long ? MOST_HEADS : MOST_QUERIES) ||
        (queries > 1 && rows > 2LL * candidates->target->compute_units))
        return;
    size_t first = candidates->list.count;
    schedule s = { .team = (uint32_t)tx_ceil_pow2(
                       tx_max(4, tx_max(count_chunks(node, a->depth), count_chunks(node, a->column)))) };
    for (s.run = MOST_HEADS; s.run > 1 && !tx_heads_share_keys(pool, node, s.run);)
        s.run--;
    for (s.heads = 1; s.heads <= s.run; s.heads++) {
        if (s.heads > 1 && !tx_heads_share_keys(pool, node, s.heads))
            continue;
        for (s.teams = 256 / s.team; group_size(&s) >= 32 && s.teams >= s.heads; s.teams /= 2)
            for (s.keys = 2 * s.teams; s.keys <= 8 * s.teams && s.keys <= MOST_KEYS; s.keys *= 2)
                add(candidates, s, rows);
    }
    tx_keep_cheapest(candidates, first, MOST_SCHEDULES);
}
