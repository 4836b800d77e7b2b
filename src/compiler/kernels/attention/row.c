/* Candidates for attention_row.cl and attention_row_mma.cl. */
#include "compiler/kernels/attention/row.h"

#include "base/integer.h"
#include "compiler/kernels/attention/scores.h"
#include "compiler/kernels/blocks.h"

extern const char tx_cl_row_joins[], tx_cl_attention_row[], tx_cl_attention_row_mma[], tx_cl_row_end[];

enum {
    LANES = 4,
    CHUNK_BYTES = LANES * sizeof(float),
    LARGEST_GROUP = 256,
    MMA_TEAM = 16, /* a warp sums so many chunks of columns at a time */
    FEWEST_MMA_KEYS = 128,
    MOST_QUERIES = 4,
    MOST_HEADS = 8,
    MOST_KEYS = 256,
    LONG_CACHE = 4096,
    MOST_SPLITS = 32,
    FEWEST_SPLIT_KEYS = 384, /* fewer take less time than a join */
    MOST_SCHEDULES = 4
};

typedef struct {
    uint32_t team, teams, keys; /* the last are those of a tile */
    uint32_t heads;             /* of a group */
    uint32_t run;               /* of heads that share their keys */
    uint32_t splits;            /* the groups that share those heads' keys */
    bool has_mma;
} schedule;

static uint32_t count_chunks(const tx_node *node, uint32_t axis)
{
    return (uint32_t)tx_ceil_div(node->axes.at[axis]->value.i, LANES);
}

/* Of a row as the skeleton reads it. On tensor cores they are of halves, and every lane has as many. */
static uint32_t count_read_chunks(const tx_node *node, uint32_t number, const schedule *s)
{
    uint32_t chunks =
        count_chunks(node, number == TX_OPERAND_V ? node->attention.column : node->attention.depth);
    return !s->has_mma ? chunks
                       : (uint32_t)tx_round_up(chunks, number == TX_OPERAND_V ? MMA_TEAM : MMA_TEAM / 2) / 2;
}

static uint32_t group_size(const schedule *s)
{
    return s->team * s->teams;
}

/* The partial products, whose place the teams' sums take later. */
static uint32_t partial_bytes(const schedule *s)
{
    return s->heads *
           (uint32_t)tx_max(s->has_mma ? 0 : (int64_t)s->keys * (s->team + 1) * (int64_t)sizeof(float),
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

static bool loads_computed(const void *graph, const tx_expr *e)
{
    return e->op == TX_OP_LOAD && tx_graph_source(graph, e)->kind == TX_VALUE_COMPUTED;
}

static void move_keys(tx_pool *pool, tx_node *node, const tx_expr *index)
{
    const tx_expr *with[TX_MAX_AXES] = { 0 };
    with[node->attention.key] = index;
    for (uint32_t i = TX_OPERAND_K; i <= TX_OPERAND_V; i++)
        node->operands[i] = tx_substitute(pool, node->operands[i], with, TX_MAX_AXES);
}

/* Whether all keys and values but the last are there before the run. If so, `past` and `newest` get the two
 * parts. */
static bool split_newest(const tx_graph *graph, const tx_node *node, tx_node *past, tx_node *newest)
{
    tx_pool *pool = graph->pool;
    uint32_t key = node->attention.key;
    if (node->axes.at[key]->lo < 2)
        return false;
    *past = *newest = *node;
    past->axes.at[key] = tx_sub(pool, node->axes.at[key], tx_int(pool, 1));
    move_keys(pool, past, tx_var(pool, key, past->axes.at[key]));
    move_keys(pool, newest, past->axes.at[key]);
    return !tx_contains(pool, past->operands[TX_OPERAND_K], loads_computed, graph) &&
           !tx_contains(pool, past->operands[TX_OPERAND_V], loads_computed, graph);
}

static void emit_load(tx_code *code, const tx_node *node, const schedule *s, const char *name,
                      uint32_t number)
{
    const tx_operand operand = tx_attention_operand(
        code->pool, node, number, s->has_mma ? TX_MAX_LANES : LANES, count_read_chunks(node, number, s));
    if (s->has_mma)
        tx_emit_fetch(code, node, tx_arena_format(code->arena, "fetch_%s", name), &operand, TX_TO_REGISTERS);
    else
        tx_emit_load(code, node, tx_arena_format(code->arena, "load_%s", name), &operand);
}

static void emit_loads(tx_code *code, const tx_node *node, const schedule *s)
{
    tx_node past, newest;
    bool has_past = code->is_stage && split_newest(code->graph, node, &past, &newest);
    emit_load(code, node, s, "q", TX_OPERAND_Q);
    emit_load(code, has_past ? &past : node, s, "k", TX_OPERAND_K);
    emit_load(code, has_past ? &past : node, s, "v", TX_OPERAND_V);
    if (!has_past)
        return;
    emit_load(code, &newest, s, "newest_k", TX_OPERAND_K);
    emit_load(code, &newest, s, "newest_v", TX_OPERAND_V);
    tx_code_define(code, "PAST", past.axes.at[node->attention.key]);
}

static void generate(tx_code *code, const tx_node *node, const void *context)
{
    const schedule *s = context;
    const tx_attention *a = &node->attention;
    tx_pool *pool = code->pool;
    emit_loads(code, node, s);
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
    tx_code_define_int(code, "DEPTH_CHUNKS", count_read_chunks(node, TX_OPERAND_K, s));
    tx_code_define_int(code, "COLUMN_CHUNKS", count_read_chunks(node, TX_OPERAND_V, s));
    tx_code_define_int(code, "TEAM", s->team);
    tx_code_define_int(code, "ITEMS", group_size(s));
    tx_code_define_int(code, "STATES_AT", partial_bytes(s));
    const tx_expr *used =
        tx_binary(pool, TX_OP_MIN, tx_int(pool, s->splits), tx_blocks(pool, node->axes.at[a->key], s->keys));
    used = s->splits > 1 ? used : tx_int(pool, 1);
    tx_code_define(code, "USED_SPLITS", used);
    code->tiles = tx_mul(pool, places, used);
    code->group_size = group_size(s);
    uint32_t exchange_at = (uint32_t)tx_round_up(scratch_bytes(s), CHUNK_BYTES);
    tx_code_define_int(code, "EXCHANGE_AT", exchange_at);
    code->scratch_bytes =
        s->has_mma ? exchange_at + tx_mma_exchange_bytes(code->target) * group_size(s) : scratch_bytes(s);
    code->skeleton =
        tx_arena_format(code->arena, "%s\n%s\n%s", tx_cl_row_joins,
                        s->has_mma ? tx_cl_attention_row_mma : tx_cl_attention_row, tx_cl_row_end);
    tx_define_blocks(code, block_turns(code->target, node, s));
}

/* About as many as a work-item needs. */
static uint32_t count_registers(const tx_target *target, const tx_node *node, const schedule *s)
{
    if (s->has_mma)
        return 48 + 3 * s->team + LANES * s->keys / s->teams;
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
                        .counts = { [TX_EVENT_ROW_CHUNK] =
                                        turns * s->keys * s->team * (s->has_mma ? 0.4 : s->heads),
                                    [TX_EVENT_WEIGHT_BYTE] = missed,
                                    [TX_EVENT_CACHED_BYTE] = bytes - missed,
                                    [TX_EVENT_ROW_STEP] = turns,
                                    [TX_EVENT_ROW_TEAM] = s->teams * (s->splits > 1 ? 2 : 1),
                                    [TX_EVENT_SPLIT_JOIN] = s->splits > 1 } };
}

/* A plan that spans a whole context is chosen for its long end, where the choice matters more. */
static int64_t expected_keys(const tx_candidates *candidates)
{
    const tx_expr *keys = candidates->node->axes.at[candidates->node->attention.key];
    int64_t expected = tx_expected(candidates->graph->pool, keys);
    return candidates->target->dialect
               ? tx_max(expected, keys->hi < LONG_CACHE / 2 ? 0 : tx_min(keys->hi, LONG_CACHE))
               : expected;
}

/* Groups take each other's sums only with a dialect, since standard OpenCL does not order their stores. */
static bool may_split(const tx_candidates *candidates)
{
    return candidates->target->dialect && expected_keys(candidates) >= FEWEST_SPLIT_KEYS;
}

static void add(tx_candidates *candidates, schedule s, int64_t rows)
{
    const tx_target *target = candidates->target;
    const tx_node *node = candidates->node;
    const tx_expr *keys = node->axes.at[node->attention.key];
    int64_t places = rows / s.heads, expected = expected_keys(candidates);
    int64_t room =
        tx_min(tx_min(MOST_SPLITS, tx_ceil_div(keys->hi, s.keys)), target->compute_units / tx_max(1, places));
    s.splits = may_split(candidates) ? (uint32_t)tx_max(1, room) : 1;
    if (!tx_candidate_fits(candidates, group_size(&s), scratch_bytes(&s), s.has_mma) ||
        spills(target, node, &s) || (s.has_mma && block_turns(target, node, &s)))
        return;
    const tx_demand demand = demand_of(candidates, &s, places, expected);
    const char *name = tx_arena_format(candidates->arena, "row%s %ux%u teams %u splits %u",
                                       s.has_mma ? " mma" : "", s.heads, s.keys, s.teams, s.splits);
    tx_add_candidate(candidates,
                     (tx_candidate){ name, tx_demand_seconds(target, &demand), generate, &s, &demand },
                     sizeof s);
}

static void add_mma(tx_candidates *candidates, schedule s, int64_t rows)
{
    s.has_mma = true;
    s.team = (uint32_t)tx_max(s.team, MMA_TEAM);
    s.teams = LARGEST_GROUP / s.team;
    for (s.keys = FEWEST_MMA_KEYS; s.team <= 2 * MMA_TEAM && s.keys <= MOST_KEYS; s.keys *= 2)
        add(candidates, s, rows);
}

void tx_add_row_attention(tx_candidates *candidates, bool takes_halves)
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
        if (takes_halves)
            add_mma(candidates, s, rows);
        for (s.teams = LARGEST_GROUP / s.team; group_size(&s) >= 32 && s.teams >= s.heads; s.teams /= 2)
            for (s.keys = 2 * s.teams; s.keys <= 8 * s.teams && s.keys <= MOST_KEYS; s.keys *= 2)
                add(candidates, s, rows);
    }
    tx_keep_cheapest(candidates, first, MOST_SCHEDULES);
}
