/* Candidates and accessors for recur.cl and recur_resident.cl. */
#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/packing.h"
#include "compiler/kernels/serial/accessors.h"
#include "compiler/kernels/serial/serial.h"

extern const char tx_cl_recur[], tx_cl_recur_resident[];

enum { STATE_LANES = 4, STATE_PARTS = 3, MOST_SLICES = 8, MOST_INPUTS = 16 };

/* Of recur_resident.cl. The roll call waits for a share of what a persistent kernel's stage would. */
enum { RESIDENT_GROUP = 256, MOST_ROWS = 8, MOST_RESIDENT = 4, ROLL_BYTES = 128, ROLL_SHARE = 1 << 14 };

/* Returns an operand for each part of the state. `inputs` stand for its registers, unless that is NULL. */
static void emit_parts(tx_register_tile *register_tile, const tx_expr *operand, const tx_expr *const *inputs)
{
    tx_pool *pool = register_tile->code->pool;
    tx_statement result = { .kind = TX_STATEMENT_RESULT, .lanes = STATE_LANES };
    for (uint32_t part = 0; part < STATE_LANES; part++) {
        const tx_expr *e = tx_number(pool, TX_FLOAT32, 0);
        if (part < register_tile->node->axes.at[TX_RECUR_PART]->value.i) {
            tx_register_tile_place(register_tile, TX_RECUR_PART, tx_int(pool, part), 1);
            e = tx_register_tile_lower(register_tile, operand);
        }
        for (uint32_t number = TX_FIRST_SUM_REGISTER; inputs && number < TX_RECUR_REGISTERS; number++)
            e = tx_replace(pool, e, tx_register(pool, number, TX_FLOAT32), inputs[number]);
        result.values[part] = e;
    }
    tx_code_add(register_tile->code, &result);
}

/* floatLANES NAME(weights)(PARAMETERS, int direction, int phase, int gate, int depth, int chunk), for a chunk
 * of units. */
static void emit_weights(tx_code *code, const tx_node *node, uint32_t lanes)
{
    static const char *const names[TX_MAX_AXES] = { "direction", NULL,    NULL,   NULL,
                                                    NULL,        "phase", "gate", "depth" };
    static const tx_axes order = {
        .at = { TX_RECUR_DIRECTION, TX_RECUR_PHASE, TX_RECUR_DEPTH, TX_RECUR_GATE, TX_RECUR_UNIT }, .count = 5
    };
    tx_register_tile register_tile =
        tx_start_accessor(code, node, lanes > 1 ? "float8" : "float", "weights", names, ", int chunk");
    const tx_expr *chunks = tx_blocks(code->pool, node->axes.at[TX_RECUR_UNIT], lanes);
    const tx_expr *first =
        tx_mul(code->pool, tx_code_variable(code, "chunk", chunks), tx_int(code->pool, lanes));
    tx_register_tile_place(&register_tile, TX_RECUR_UNIT, first, lanes);
    tx_dtype type = tx_precision_dtype(code->precision);
    const tx_expr *weights =
        tx_register_tile_lower(&register_tile, tx_pack_weights(code, node, node->operands[TX_OPERAND_WEIGHT],
                                                               &order, TX_MAX_LANES, type));
    tx_statement result = { .kind = TX_STATEMENT_RESULT, .lanes = lanes };
    for (tx_point point = { 0 }; point.lane[TX_RECUR_UNIT] < lanes; point.lane[TX_RECUR_UNIT]++)
        result.values[point.lane[TX_RECUR_UNIT]] = tx_register_tile_at(&register_tile, weights, &point);
    tx_code_add(code, &result);
}

/* What the next state reads that does not depend on the last. */
typedef struct {
    uint32_t count;
    const tx_expr *at[MOST_INPUTS];
} input_loads;

static void note_input(void *context, const tx_expr *e)
{
    input_loads *loads = context;
    if (e->op == TX_OP_LOAD && e->type == TX_FLOAT32 && !(e->has & TX_HAS_REGISTER) &&
        !(e->slots >> TX_RECUR_PART & 1) && loads->count < MOST_INPUTS)
        loads->at[loads->count++] = e;
}

/* NAME(read_inputs) fills `float inputs[INPUTS]`. Gives the next state in terms of those, for the function
 * that it starts. */
static const tx_expr *start_next(tx_code *code, const tx_node *node, const char *const *names,
                                 tx_register_tile *register_tile)
{
    input_loads loads = { 0 };
    const tx_expr *next = node->operands[TX_OPERAND_NEXT];
    tx_visit(code->pool, next, note_input, &loads);
    tx_code_define_int(code, "INPUTS", tx_max(loads.count, 1));
    *register_tile = tx_start_accessor(code, node, "void", "read_inputs", names, ", float *inputs");
    for (uint32_t i = 0; i < loads.count; i++)
        tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_RESULT,
                                           .lanes = 1,
                                           .values = { tx_register_tile_lower(register_tile, loads.at[i]) },
                                           .text = tx_arena_format(code->arena, "inputs[%u] = (", i) });
    *register_tile = tx_start_accessor(code, node, "float4", "next", names,
                                       ", const float *inputs, float4 sums, float4 state");
    for (uint32_t i = 0; i < loads.count; i++)
        next = tx_replace(code->pool, next, loads.at[i],
                          tx_code_input(code, tx_code_register(code, TX_FLOAT32),
                                        tx_arena_format(code->arena, "inputs[%u]", i)));
    return next;
}

static void emit_accessors(tx_code *code, const tx_node *node)
{
    static const char *const initial[TX_MAX_AXES] = { "direction", "batch", NULL, NULL,
                                                      "unit",      NULL,    NULL, NULL };
    static const char *const next[TX_MAX_AXES] = { "direction", "batch", "step", NULL,
                                                   "unit",      "phase", NULL,   NULL };
    tx_register_tile register_tile = tx_start_accessor(code, node, "float4", "initial", initial, "");
    emit_parts(&register_tile, node->operands[TX_OPERAND_INITIAL], NULL);

    const tx_expr *inputs[TX_RECUR_REGISTERS];
    const tx_expr *state = start_next(code, node, next, &register_tile);
    tx_code_input_lanes(code, "sums", TX_FLOAT32, TX_FIRST_STATE_REGISTER - TX_FIRST_SUM_REGISTER,
                        &inputs[TX_FIRST_SUM_REGISTER]);
    tx_code_input_lanes(code, "state", TX_FLOAT32, TX_RECUR_REGISTERS - TX_FIRST_STATE_REGISTER,
                        &inputs[TX_FIRST_STATE_REGISTER]);
    emit_parts(&register_tile, state, inputs);

    uint32_t parts = (uint32_t)node->axes.at[TX_RECUR_PART]->value.i;
    register_tile = tx_start_accessor(code, node, "void", "finish", next, ", float4 state");
    tx_code_input_lanes(code, "state", TX_FLOAT32, parts, inputs);
    for (uint32_t part = 0; part < parts; part++) {
        tx_register_tile_place(&register_tile, TX_RECUR_PART, tx_int(code->pool, part), 1);
        tx_register_tile_store(&register_tile, 0, &inputs[part], tx_bool(code->pool, true));
    }
    tx_code_define(code, "BATCHES", node->axes.at[TX_RECUR_BATCH]);
    tx_code_define(code, "STEPS", node->axes.at[TX_RECUR_STEP]);
    tx_code_define(code, "UNITS", node->axes.at[TX_RECUR_UNIT]);
    tx_code_define(code, "PHASES", node->axes.at[TX_RECUR_PHASE]);
    tx_code_define(code, "GATES", node->axes.at[TX_RECUR_GATE]);
    code->label = "recur";
}

/* ---- One group for each direction and row ---- */

static void generate_plain(tx_code *code, const tx_node *node, const void *schedule)
{
    code->group_size = *(const uint32_t *)schedule;
    const tx_expr *const *axes = node->axes.at;
    tx_pool *pool = code->pool;
    const tx_expr *chunks = tx_blocks(pool, axes[TX_RECUR_UNIT], TX_MAX_LANES);
    emit_weights(code, node, TX_MAX_LANES);
    emit_accessors(code, node);
    int64_t gates = axes[TX_RECUR_GATE]->hi,
            spare = code->group_size / tx_max(1, gates * tx_expected(pool, chunks));
    int64_t slices = code->target->is_cpu ? 1 : tx_max(1, tx_min(spare, MOST_SLICES));
    const tx_expr *floats = tx_mul(pool, chunks, tx_int(pool, TX_MAX_LANES * (STATE_PARTS + slices * gates)));
    code->tiles = tx_mul(pool, axes[TX_RECUR_DIRECTION], axes[TX_RECUR_BATCH]);
    tx_code_workspace(code, tx_mul(pool, tx_mul(pool, code->tiles, floats), tx_int(pool, sizeof(float))),
                      tx_int(pool, 0));
    tx_code_define(code, "FLOATS", floats);
    tx_code_define(code, "CHUNKS", chunks);
    tx_code_define_int(code, "SLICES", slices);
    tx_code_define_int(code, "GROUP", code->group_size);
    code->skeleton = tx_cl_recur;
    tx_define_blocks(code,
                     tx_block_turns(code->target, false, tx_ceil_div(axes[TX_RECUR_UNIT]->hi, slices), 1));
}

/* ---- Resident weights ---- */

typedef struct {
    uint32_t group;
    uint32_t slices, depths; /* the work-items that share a unit, and the terms that each has */
    uint32_t rows;           /* of the batch, that a set takes at once */
    uint32_t parts, members; /* of the units, and the groups of a set, which share those out */
    uint32_t most_sets;
} residence;

static uint32_t scratch_bytes(const residence *s)
{
    return (s->rows * (s->group * STATE_LANES + s->slices * s->depths) + 2) * (uint32_t)sizeof(float);
}

static const tx_expr *count_jobs(tx_pool *pool, const tx_node *node, const residence *s)
{
    return tx_mul(pool, node->axes.at[TX_RECUR_DIRECTION],
                  tx_blocks(pool, node->axes.at[TX_RECUR_BATCH], s->rows));
}

static void generate_resident(tx_code *code, const tx_node *node, const void *schedule)
{
    const residence *s = schedule;
    tx_pool *pool = code->pool;
    emit_weights(code, node, 1);
    emit_accessors(code, node);
    const tx_expr *jobs = count_jobs(pool, node, s),
                  *sets = s->parts > 1 ? tx_binary(pool, TX_OP_MIN, jobs, tx_int(pool, s->most_sets)) : jobs;
    int64_t posts = 2LL * s->rows * node->axes.at[TX_RECUR_UNIT]->hi;
    int64_t counter_bytes = ROLL_BYTES + tx_round_up(posts * (int64_t)sizeof(uint64_t), ROLL_BYTES);
    if (s->parts > 1) {
        int64_t kept_bytes = (int64_t)s->parts * s->group * STATE_LANES * (int64_t)sizeof(float);
        tx_code_workspace(code, tx_mul(pool, sets, tx_int(pool, kept_bytes)),
                          tx_mul(pool, sets, tx_int(pool, counter_bytes)));
        tx_code_status(code);
    }
    tx_code_define(code, "JOBS", jobs);
    tx_code_define(code, "SETS", sets);
    tx_code_define_int(code, "GROUP", s->group);
    tx_code_define_int(code, "SLICES", s->slices);
    tx_code_define_int(code, "DEPTHS", s->depths);
    tx_code_define_int(code, "ROWS", s->rows);
    tx_code_define_int(code, "PARTS", s->parts);
    tx_code_define_int(code, "MEMBERS", s->members);
    tx_code_define_int(code, "SET_WORDS", counter_bytes / (int64_t)sizeof(uint32_t));
    tx_code_define_int(code, "ROLL_WORDS", ROLL_BYTES / sizeof(uint32_t));
    tx_code_define_int(code, "ROLL_SPINS", code->target->persistent.spins / ROLL_SHARE);
    code->tiles = tx_mul(pool, sets, tx_int(pool, s->members));
    code->group_size = s->group;
    code->scratch_bytes = scratch_bytes(s);
    code->skeleton = tx_cl_recur_resident;
}

static void add_residence(tx_candidates *candidates, const residence *s)
{
    tx_pool *pool = candidates->graph->pool;
    const tx_node *node = candidates->node;
    if (!tx_candidate_fits(candidates, s->group, scratch_bytes(s), true))
        return;
    int64_t jobs = tx_expected(pool, count_jobs(pool, node, s)),
            sets = s->parts > 1 ? tx_min(jobs, s->most_sets) : jobs;
    double turns =
        (double)(tx_ceil_div(jobs, tx_max(sets, 1)) * tx_expected(pool, node->axes.at[TX_RECUR_STEP]) *
                 node->axes.at[TX_RECUR_PHASE]->hi);
    double visits = turns * (double)tx_ceil_div(s->parts, s->members);
    double weights = (double)s->group * s->depths * (double)node->axes.at[TX_RECUR_GATE]->hi;
    const tx_demand demand = {
        .groups = (double)(sets * s->members),
        .group_size = s->group,
        .item_registers = 64 + weights / s->group,
        .local_bytes = scratch_bytes(s),
        .counts = { [TX_EVENT_RECURRENT_PRODUCT] = visits * weights * s->rows,
                    [TX_EVENT_RECURRENT_SLICE] = visits * s->slices,
                    [TX_EVENT_RECURRENT_UPDATE] = visits,
                    [TX_EVENT_EXCHANGE] = (s->parts > 1) * turns,
                    [TX_EVENT_EXCHANGED_STATE] = (s->parts > 1) * turns * s->rows * s->slices * s->depths,
                    [TX_EVENT_CACHED_BYTE] = (s->parts > s->members ? visits : 1) * weights * sizeof(float) }
    };
    const char *name = tx_arena_format(candidates->arena, "resident %u parts, %u rows", s->parts, s->rows);
    tx_add_candidate(
        candidates,
        (tx_candidate){ name, tx_demand_seconds(candidates->target, &demand), generate_resident, s, &demand },
        sizeof *s);
}

/* The weights may take half of the registers. Only a device with persistent kernels lets groups wait for each
 * other. */
static void add_resident(tx_candidates *candidates)
{
    const tx_target *target = candidates->target;
    const tx_core *core = &target->architecture->core;
    const tx_expr *const *axes = candidates->node->axes.at;
    if (target->is_cpu || axes[TX_RECUR_UNIT]->op != TX_OP_CONST)
        return;
    int64_t units = axes[TX_RECUR_UNIT]->value.i,
            batch = tx_expected(candidates->graph->pool, axes[TX_RECUR_BATCH]);
    residence s = { .group = (uint32_t)tx_min(RESIDENT_GROUP, tx_floor_pow2(target->max_group_size)) };
    int64_t most_weights = tx_min(core->item_registers + 1, core->registers / s.group) / 2;
    for (s.slices = 1; s.slices <= s.group && s.slices <= units; s.slices *= 2) {
        s.depths = (uint32_t)tx_round_up(tx_ceil_div(units, s.slices), 4);
        s.parts = (uint32_t)tx_ceil_div(units, s.group / s.slices);
        s.members = (uint32_t)tx_min(s.parts, tx_min(target->persistent.groups, target->compute_units));
        if (s.depths * axes[TX_RECUR_PHASE]->hi * axes[TX_RECUR_GATE]->hi > most_weights ||
            (s.parts > 1 && !s.members))
            continue;
        s.members = (uint32_t)tx_max(s.members, 1);
        s.most_sets = target->persistent.groups / s.members;
        for (s.rows = 1; s.rows <= tx_min(s.slices, MOST_ROWS) && s.rows < 2 * batch; s.rows *= 2)
            add_residence(candidates, &s);
    }
    tx_keep_cheapest(candidates, 0, MOST_RESIDENT);
}

void tx_add_recur_candidates(tx_candidates *candidates)
{
    const tx_pool *pool = candidates->graph->pool;
    const tx_expr *const *axes = candidates->node->axes.at;
    add_resident(candidates);
    tx_add_serial_groups(candidates,
                         tx_expected(pool, axes[TX_RECUR_GATE]) * tx_expected(pool, axes[TX_RECUR_UNIT]),
                         generate_plain);
}
