/* Candidates and accessors for recur.cl and suppress.cl. */
#include "compiler/kernels/serial/serial.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/axes.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/packing.h"

extern const char tx_cl_recur[], tx_cl_suppress[];

enum { PLAIN_GROUP = 32, LARGEST_GROUP = 512, STATE_LANES = 4, STATE_PARTS = 3, MOST_SLICES = 8 };

/* Starts a function, and gives a register tile whose axes are the `names` in its signature. Axes without a
 * name are at 0. */
static tx_register_tile start_function(tx_code *code, const tx_node *node, const char *returns,
                                       const char *name, const char *const *names, const char *more)
{
    const char *signature = "";
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (names[axis])
            signature =
                tx_arena_format(code->arena, "%s%sint %s", signature, *signature ? ", " : "", names[axis]);
    tx_code_function(code, returns, name, tx_arena_format(code->arena, "%s%s", signature, more));
    tx_register_tile register_tile = tx_register_tile_create(code, node);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (names[axis])
            tx_register_tile_place(&register_tile, axis,
                                   tx_code_variable(code, names[axis], node->axes.at[axis]), 1);
    return register_tile;
}

static void emit_return(const tx_register_tile *register_tile, const tx_expr *e)
{
    tx_code_add(register_tile->code,
                &(tx_statement){ .kind = TX_STATEMENT_RESULT,
                                 .lanes = 1,
                                 .values = { tx_register_tile_lower(register_tile, e) } });
}

/* ---- Recurrences ---- */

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

/* float8 NAME(weights)(PARAMETERS, int direction, int phase, int gate, int depth, int chunk), for eight
 * units. */
static void emit_weights(tx_code *code, const tx_node *node, const tx_expr *chunks)
{
    static const char *const names[TX_MAX_AXES] = { "direction", NULL,    NULL,   NULL,
                                                    NULL,        "phase", "gate", "depth" };
    static const tx_axes order = {
        .at = { TX_RECUR_DIRECTION, TX_RECUR_PHASE, TX_RECUR_DEPTH, TX_RECUR_GATE, TX_RECUR_UNIT }, .count = 5
    };
    tx_register_tile register_tile = start_function(code, node, "float8", "weights", names, ", int chunk");
    const tx_expr *first =
        tx_mul(code->pool, tx_code_variable(code, "chunk", chunks), tx_int(code->pool, TX_MAX_LANES));
    tx_register_tile_place(&register_tile, TX_RECUR_UNIT, first, TX_MAX_LANES);
    tx_dtype type = tx_precision_dtype(code->precision);
    const tx_expr *weights =
        tx_register_tile_lower(&register_tile, tx_pack_weights(code, node, node->operands[TX_OPERAND_WEIGHT],
                                                               &order, TX_MAX_LANES, type));
    tx_statement result = { .kind = TX_STATEMENT_RESULT, .lanes = TX_MAX_LANES };
    for (tx_point point = { 0 }; point.lane[TX_RECUR_UNIT] < TX_MAX_LANES; point.lane[TX_RECUR_UNIT]++)
        result.values[point.lane[TX_RECUR_UNIT]] = tx_register_tile_at(&register_tile, weights, &point);
    tx_code_add(code, &result);
}

static void emit_state_accessors(tx_code *code, const tx_node *node)
{
    static const char *const initial[TX_MAX_AXES] = { "direction", "batch", NULL, NULL,
                                                      "unit",      NULL,    NULL, NULL };
    static const char *const next[TX_MAX_AXES] = { "direction", "batch", "step", NULL,
                                                   "unit",      "phase", NULL,   NULL };
    tx_register_tile register_tile = start_function(code, node, "float4", "initial", initial, "");
    emit_parts(&register_tile, node->operands[TX_OPERAND_INITIAL], NULL);

    const tx_expr *inputs[TX_RECUR_REGISTERS];
    register_tile = start_function(code, node, "float4", "next", next, ", float4 sums, float4 state");
    tx_code_input_lanes(code, "sums", TX_FIRST_STATE_REGISTER - TX_FIRST_SUM_REGISTER,
                        &inputs[TX_FIRST_SUM_REGISTER]);
    tx_code_input_lanes(code, "state", TX_RECUR_REGISTERS - TX_FIRST_STATE_REGISTER,
                        &inputs[TX_FIRST_STATE_REGISTER]);
    emit_parts(&register_tile, node->operands[TX_OPERAND_NEXT], inputs);

    uint32_t parts = (uint32_t)node->axes.at[TX_RECUR_PART]->value.i;
    register_tile = start_function(code, node, "void", "finish", next, ", float4 state");
    tx_code_input_lanes(code, "state", parts, inputs);
    for (uint32_t part = 0; part < parts; part++) {
        tx_register_tile_place(&register_tile, TX_RECUR_PART, tx_int(code->pool, part), 1);
        tx_register_tile_store(&register_tile, 0, &inputs[part], tx_bool(code->pool, true));
    }
}

static void generate_recur(tx_code *code, const tx_node *node)
{
    const tx_expr *const *axes = node->axes.at;
    tx_pool *pool = code->pool;
    const tx_expr *chunks = tx_blocks(pool, axes[TX_RECUR_UNIT], TX_MAX_LANES);
    emit_weights(code, node, chunks);
    emit_state_accessors(code, node);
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
    tx_code_define(code, "BATCHES", axes[TX_RECUR_BATCH]);
    tx_code_define(code, "STEPS", axes[TX_RECUR_STEP]);
    tx_code_define(code, "UNITS", axes[TX_RECUR_UNIT]);
    tx_code_define(code, "PHASES", axes[TX_RECUR_PHASE]);
    tx_code_define(code, "GATES", axes[TX_RECUR_GATE]);
    code->skeleton = tx_cl_recur;
    tx_define_blocks(code,
                     tx_block_turns(code->target, false, tx_ceil_div(axes[TX_RECUR_UNIT]->hi, slices), 1));
    code->label = "recur";
}

/* ---- Suppression ---- */

static void generate_suppress(tx_code *code, const tx_node *node)
{
    static const char *const one[TX_MAX_AXES] = { "row", "item", NULL }, *const two[TX_MAX_AXES] = {
        "row", "item", "later"
    };
    tx_pool *pool = code->pool;
    const tx_expr *items = node->axes.at[1];
    tx_register_tile register_tile = start_function(code, node, "bool", "is_candidate", one, "");
    emit_return(&register_tile, node->operands[TX_OPERAND_CANDIDATE]);
    register_tile = start_function(code, node, "bool", "conflicts", two, "");
    emit_return(&register_tile, node->operands[TX_OPERAND_CONFLICT]);
    register_tile = start_function(code, node, "long", "limit", one, "");
    emit_return(&register_tile, node->operands[TX_OPERAND_LIMIT]);
    register_tile = start_function(code, node, "void", "finish", one, ", bool is_kept");
    const tx_expr *is_kept = tx_code_input(code, tx_code_register(code, TX_BOOL), "is_kept");
    tx_register_tile_store(&register_tile, 0, &is_kept, tx_bool(pool, true));

    code->tiles = node->axes.at[0];
    tx_code_workspace(code, tx_mul(pool, tx_mul(pool, code->tiles, items), tx_int(pool, sizeof(float))),
                      tx_int(pool, 0));
    tx_code_define(code, "ITEMS", items);
    code->skeleton = tx_cl_suppress;
    code->label = "suppress";
}

static void generate(tx_code *code, const tx_node *node, const void *schedule)
{
    code->group_size = *(const uint32_t *)schedule;
    tx_code_define_int(code, "GROUP", code->group_size);
    (node->kind == TX_NODE_RECUR ? generate_recur : generate_suppress)(code, node);
}

void tx_add_serial_candidates(tx_candidates *candidates)
{
    const tx_node *node = candidates->node;
    const tx_pool *pool = candidates->graph->pool;
    int64_t width = node->kind == TX_NODE_RECUR ? tx_expected(pool, node->axes.at[TX_RECUR_GATE]) *
                                                      tx_expected(pool, node->axes.at[TX_RECUR_UNIT])
                                                : tx_expected(pool, node->axes.at[1]);
    uint32_t group = (uint32_t)tx_min(tx_max(tx_ceil_pow2(width), PLAIN_GROUP), LARGEST_GROUP);
    for (; group >= PLAIN_GROUP; group /= 2) {
        uint32_t size = (uint32_t)tx_min(group, candidates->target->max_group_size);
        const char *name = tx_arena_format(candidates->arena, "serial %u", size);
        tx_add_candidate(candidates, (tx_candidate){ name, 0, generate, &size, NULL }, sizeof size);
    }
}
