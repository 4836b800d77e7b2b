/* The generated functions through which a skeleton reads its operands and hands over its results. */
#include "compiler/kernels/operands.h"

#include "base/dtype.h"
#include "compiler/codegen/words.h"

enum { MOST_EXTRA_ROWS = 512, MOST_EPILOGUE_READS = 3, MOST_SOURCES = 8 };

/* In deviations of its row. Halves then have steps of 1/16 of a deviation at most. */
enum { LARGEST_MEAN = 64 };

static const uint64_t lane_slots = ((1ULL << TX_MAX_AXES) - 1) << TX_FIRST_LANE_SLOT;

static const tx_expr *count_rows(tx_pool *pool, const tx_node *node, const tx_operand *operand)
{
    uint32_t padding = operand->row_padding > 1 ? operand->row_padding : 1;
    return tx_mul(pool, tx_axes_steps(pool, node, &operand->rows, padding), tx_int(pool, padding));
}

static void place_row(tx_register_tile *register_tile, const tx_operand *operand, const tx_expr *row)
{
    tx_pool *pool = register_tile->code->pool;
    if (operand->row_padding <= 1) {
        tx_axes_place(register_tile, &operand->rows, row, 1);
        return;
    }
    const tx_expr *padding = tx_int(pool, operand->row_padding);
    tx_axes_place(register_tile, &operand->rows, tx_floor_div(pool, row, padding), operand->row_padding);
    uint32_t last = tx_axes_last(&operand->rows);
    const tx_expr *index =
        tx_replace(pool, register_tile->index[last], register_tile->lane[last], tx_mod(pool, row, padding));
    const tx_expr *end = tx_sub(pool, register_tile->node->axes.at[last], tx_int(pool, 1));
    tx_register_tile_place(register_tile, last, tx_binary(pool, TX_OP_MIN, index, end), 1);
}

/* Declares the batch and the row of the function just started, and places a register tile there. */
static tx_register_tile start_register_tile(tx_code *code, const tx_node *node, const tx_operand *operand)
{
    tx_pool *pool = code->pool;
    tx_register_tile register_tile = tx_register_tile_create(code, node);
    const tx_expr *batches = tx_axes_steps(pool, node, &operand->batch, 1),
                  *rows = count_rows(pool, node, operand);
    tx_axes_place(&register_tile, &operand->batch, tx_code_variable(code, "batch", batches), 1);
    const tx_expr *limit =
        operand->zero_extra_rows ? tx_add(pool, rows, tx_int(pool, MOST_EXTRA_ROWS)) : rows;
    const tx_expr *row = tx_code_variable(code, "row", limit);
    register_tile.valid = tx_less(pool, row, rows);
    place_row(&register_tile, operand, row);
    return register_tile;
}

/* The operand's chunk, lowered, with zeros wherever it is out of range. */
static const tx_expr *lower_chunk(tx_code *code, const tx_node *node, const tx_operand *operand,
                                  tx_register_tile *register_tile)
{
    tx_pool *pool = code->pool;
    *register_tile = start_register_tile(code, node, operand);
    const tx_expr *step = tx_code_variable(code, "step", operand->steps);
    const tx_expr *chunk = tx_mad(pool, step, operand->step_chunks,
                                  tx_code_variable(code, "chunk", tx_int(pool, operand->step_chunks)));
    const tx_expr *chunks = tx_axes_steps(pool, node, &operand->columns, operand->lanes);
    register_tile->valid = tx_and(pool, register_tile->valid, tx_less(pool, chunk, chunks));
    tx_axes_place(register_tile, &operand->columns, chunk, operand->lanes);

    const tx_expr *lowered = tx_register_tile_lower(register_tile, operand->expr),
                  *inside = tx_bool(pool, true);
    bool is_load = operand->expr->op == TX_OP_LOAD;
    if (!operand->is_padded)
        inside = tx_register_tile_in_range(register_tile, operand->columns.mask);
    if (!is_load) /* a load is zero already where the register tile is not valid */
        inside = tx_and(pool, inside, register_tile->valid);
    return tx_select(pool, inside, lowered, tx_number(pool, lowered->type, 0));
}

static void emit_result(const tx_register_tile *register_tile, const tx_operand *operand,
                        const tx_expr *lowered, const char *text, bool is_watched)
{
    tx_statement result = { .kind = TX_STATEMENT_RESULT, .text = text, .is_watched = is_watched };
    tx_point point = { 0 };
    do
        result.values[result.lanes++] = tx_register_tile_at(register_tile, lowered, &point);
    while (tx_register_tile_next(register_tile, operand->columns.mask, &point));
    tx_code_add(register_tile->code, &result);
}

static void emit_bytes(const tx_register_tile *register_tile, const tx_operand *operand,
                       const tx_expr *lowered, const char *text)
{
    tx_statement result = { .kind = TX_STATEMENT_RESULT, .text = text };
    tx_point point = { 0 };
    while (result.lanes < TX_VECTOR_BYTES / TX_WORD_BYTES) {
        const tx_expr *bytes[TX_WORD_BYTES];
        for (size_t i = 0; i < TX_WORD_BYTES; i++, point.lane[tx_axes_last(&operand->columns)]++)
            bytes[i] = tx_register_tile_at(register_tile, lowered, &point);
        result.values[result.lanes++] = tx_join_bytes(register_tile->code, bytes);
    }
    tx_code_add(register_tile->code, &result);
}

void tx_emit_load(tx_code *code, const tx_node *node, const char *name, const tx_operand *operand)
{
    tx_code_function(code, tx_arena_format(code->arena, "float%u", operand->lanes), name,
                     "int batch, int row, int step, int chunk");
    tx_register_tile register_tile;
    const tx_expr *lowered = lower_chunk(code, node, operand, &register_tile);
    emit_result(&register_tile, operand, lowered, NULL, false);
}

/* The READs of which a chunk is one or none, as after a concat. No two conditions hold at once. */
typedef struct {
    uint32_t lanes, count;
    const tx_expr *reads[MOST_SOURCES], *conditions[MOST_SOURCES];
    const tx_expr *fill,
        *is_filled; /* a byte that is all of the chunk, as a zero point is in padding; or NULL */
} sources;

/* False unless each is an aligned chunk in a buffer, and all lanes choose alike. */
static bool find_sources(const tx_code *code, const tx_expr *e, const tx_expr *condition, sources *out)
{
    tx_pool *pool = code->pool;
    if (code->arena->failed)
        return false;
    if (e->op == TX_OP_SELECT)
        return !(e->args[0]->slots & lane_slots) &&
               find_sources(code, e->args[1], tx_and(pool, condition, e->args[0]), out) &&
               find_sources(code, e->args[2], tx_and(pool, condition, tx_unary(pool, TX_OP_NOT, e->args[0])),
                            out);
    if (e == tx_number(pool, e->type, 0))
        return true;
    if (e->type == TX_INT32 && !(e->slots & lane_slots) && !out->fill) {
        out->fill = e;
        out->is_filled = condition;
        return true;
    }
    e = e->type == TX_INT32 && e->op == TX_OP_CAST ? e->args[0] : e;
    if (e->op != TX_OP_LANE || e->args[1]->op != TX_OP_VAR || e->args[0]->lanes != out->lanes ||
        e->args[0]->slots & lane_slots || out->count == MOST_SOURCES)
        return false;
    const tx_value *source = code->parameters.at[e->args[0]->value.i].value;
    bool is_wanted = out->lanes == TX_VECTOR_BYTES
                         ? tx_dtype_is_byte(source->stored)
                         : source->stored == (out->lanes == TX_MAX_LANES ? TX_FLOAT16 : TX_FLOAT32);
    if (!is_wanted || source->layout.is_image || source->layout.is_unaligned)
        return false;
    out->reads[out->count] = e->args[0];
    out->conditions[out->count++] = condition;
    return true;
}

static bool is_copied(const tx_code *code, const tx_expr *lowered, sources *out)
{
    out->count = 0;
    return find_sources(code, lowered, tx_bool(code->pool, true), out) && out->count > 0;
}

static void emit_copies(tx_code *code, const sources *from, const char *copy)
{
    tx_pool *pool = code->pool;
    const tx_expr *is_open = tx_bool(pool, true);
    /* The last copy also gives the zeros where no condition holds. */
    for (uint32_t i = 0; i < from->count; i++) {
        const tx_expr *read = from->reads[i], *turn = i + 1 < from->count ? from->conditions[i] : is_open;
        is_open = tx_and(pool, is_open, tx_unary(pool, TX_OP_NOT, turn));
        if (from->count > 1)
            tx_code_if(code, turn);
        tx_code_add(code, &(tx_statement){
                              .kind = TX_STATEMENT_COPY,
                              .args = { tx_and(pool, read->args[0], from->conditions[i]), read->args[1] },
                              .parameter = (uint32_t)read->value.i,
                              .text = copy });
        if (from->count > 1)
            tx_code_end(code);
    }
}

void tx_emit_fetch(tx_code *code, const tx_node *node, const char *name, const tx_operand *operand,
                   tx_fetch_goal goal)
{
    static const struct {
        const char *to, *copy, *narrow, *words;
    } goals[] = { [TX_TO_LOCAL] = { "local uchar", "copy_chunk", "store_chunk(to, ",
                                    "*(local uint4 *)to = (" },
                  [TX_TO_LOCAL_AND_CACHE] = { "local uchar", "copy_chunk_cached", "store_chunk(to, ",
                                              "*(local uint4 *)to = (" },
                  [TX_TO_REGISTERS] = { "uint4", "hold_copy", "hold_floats(to, ", "*to = (" } };
    tx_code_function(
        code, "void", name,
        tx_arena_format(code->arena, "%s *to, int batch, int row, int step, int chunk", goals[goal].to));
    tx_register_tile register_tile;
    const tx_expr *lowered = lower_chunk(code, node, operand, &register_tile);
    sources from = { .lanes = operand->lanes };
    bool copies = is_copied(code, lowered, &from), narrows = operand->lanes == TX_MAX_LANES;
    if (copies && from.fill) {
        tx_code_if(code, from.is_filled);
        emit_bytes(&register_tile, operand, from.fill, goals[goal].words);
        tx_code_end(code);
        tx_code_if(code, tx_unary(code->pool, TX_OP_NOT, from.is_filled));
        emit_copies(code, &from, goals[goal].copy);
        tx_code_end(code);
    } else if (copies) {
        emit_copies(code, &from, goals[goal].copy);
    } else if (operand->lanes == TX_VECTOR_BYTES) {
        emit_bytes(&register_tile, operand, lowered, goals[goal].words);
    } else {
        if (narrows)
            tx_code_status(code);
        emit_result(&register_tile, operand, lowered, narrows ? goals[goal].narrow : "store_floats(to, ",
                    narrows);
    }
}

static bool reads_vector(const void *context, const tx_expr *e)
{
    (void)context;
    return e->op == TX_OP_READ && e->lanes > 1;
}

tx_fetch_kind tx_fetch_kind_of(tx_graph *graph, const tx_node *node, const tx_operand *operand)
{
    tx_arena arena = { 0 };
    tx_code code = { .arena = &arena, .graph = graph, .pool = graph->pool };
    tx_code_function(&code, "", "", "");
    tx_register_tile register_tile;
    const tx_expr *lowered = lower_chunk(&code, node, operand, &register_tile);
    bool has_vector = tx_contains(graph->pool, lowered, reads_vector, NULL);
    tx_fetch_kind kind = is_copied(&code, lowered, &(sources){ .lanes = operand->lanes }) ? TX_FETCH_COPIED
                         : has_vector                                                     ? TX_FETCH_COMPUTED
                                                                                          : TX_FETCH_GATHERED;
    graph->arena->failed |= arena.failed;
    tx_arena_release(&arena);
    return kind;
}

typedef struct {
    uint32_t count;
    const tx_expr *at[MOST_EPILOGUE_READS];
} epilogue_loads;

static void note_epilogue_load(void *context, const tx_expr *e)
{
    epilogue_loads *loads = context;
    const tx_expr *load = e->op == TX_OP_CAST && tx_dtype_is_byte(e->args[0]->type) ? e->args[0] : e;
    bool is_wanted = load->op == TX_OP_LOAD && e->type == TX_FLOAT32 && !(e->has & TX_HAS_REGISTER) &&
                     loads->count < MOST_EPILOGUE_READS;
    for (uint32_t i = 0; is_wanted && i < load->count; i++)
        is_wanted = !(load->args[i]->has & TX_HAS_LOAD);
    for (uint32_t i = 0; is_wanted && i < loads->count; i++)
        is_wanted = loads->at[i] != e;
    if (is_wanted)
        loads->at[loads->count++] = e;
}

static tx_register_tile start_result(tx_code *code, const tx_node *node, const tx_operand *result)
{
    tx_register_tile register_tile = start_register_tile(code, node, result);
    const tx_expr *chunks = tx_axes_steps(code->pool, node, &result->columns, result->lanes);
    tx_axes_place(&register_tile, &result->columns, tx_code_variable(code, "chunk", chunks), result->lanes);
    return register_tile;
}

/* `ahead` is NULL if the function has no such argument. */
static void emit_finish(tx_code *code, const tx_node *node, const tx_operand *result,
                        const epilogue_loads *ahead)
{
    tx_pool *pool = code->pool;
    tx_code_function(
        code, "void", "finish",
        tx_arena_format(code->arena, "int batch, int row, int chunk, %s%u result, bool valid%s",
                        tx_multiplies_bytes(node) ? "int" : "float", result->lanes,
                        ahead ? tx_arena_format(code->arena, ", const float%u *ahead", result->lanes) : ""));
    tx_node rest = *node;
    tx_register_tile register_tile = start_result(code, &rest, result);
    const tx_expr *lanes[TX_MAX_LANES];
    for (uint32_t i = 0; ahead && i < ahead->count; i++) {
        tx_code_input_lanes(code, tx_arena_format(code->arena, "ahead[%u]", i), TX_FLOAT32, result->lanes,
                            lanes);
        const tx_expr *lane = register_tile.lane[tx_axes_last(&result->columns)], *chosen = lanes[0];
        for (uint32_t k = 1; k < result->lanes; k++)
            chosen = tx_select(pool, tx_equal(pool, lane, tx_int(pool, k)), lanes[k], chosen);
        for (uint32_t k = 0; k < rest.store_count; k++)
            rest.stores[k].expr = tx_replace(pool, rest.stores[k].expr, ahead->at[i], chosen);
    }
    tx_code_input_lanes(code, "result", node->result->type, result->lanes, lanes);
    tx_register_tile_store(&register_tile, result->columns.mask, lanes,
                           tx_code_input(code, tx_code_register(code, TX_BOOL), "valid"));
}

void tx_emit_finish(tx_code *code, const tx_node *node, const tx_operand *result)
{
    emit_finish(code, node, result, NULL);
}

void tx_emit_split_finish(tx_code *code, const tx_node *node, const tx_operand *result)
{
    epilogue_loads loads = { 0 };
    for (uint32_t i = 0; i < node->store_count && !node->partner; i++)
        tx_visit(code->pool, node->stores[i].expr, note_epilogue_load, &loads);
    tx_code_function(
        code, "void", "read_epilogue",
        tx_arena_format(code->arena, "float%u *ahead, int batch, int row, int chunk", result->lanes));
    tx_register_tile register_tile = start_result(code, node, result);
    for (uint32_t i = 0; i < loads.count; i++)
        emit_result(&register_tile, result, tx_register_tile_lower(&register_tile, loads.at[i]),
                    tx_arena_format(code->arena, "ahead[%u] = (", i), false);
    tx_code_define_int(code, "EPILOGUE_READS", loads.count ? loads.count : 1);
    emit_finish(code, node, result, &loads);
}

const tx_expr *tx_row_scale(tx_pool *pool, const tx_node *node, const tx_expr *variance)
{
    const tx_expr *divisor =
        tx_unary(pool, TX_OP_SQRT, tx_add(pool, variance, tx_number(pool, variance->type, node->epsilon)));
    return tx_binary(pool, TX_OP_DIV, tx_number(pool, variance->type, 1), divisor);
}

void tx_watch_row_mean(tx_code *code, const tx_expr *mean, const tx_expr *scale, const tx_expr *valid)
{
    tx_pool *pool = code->pool;
    const tx_expr *deviations = tx_unary(pool, TX_OP_ABS, tx_mul(pool, mean, scale));
    tx_code_raise(code,
                  tx_and(pool, valid, tx_less(pool, tx_number(pool, TX_FLOAT32, LARGEST_MEAN), deviations)),
                  TX_FAULT_LARGE_MEAN, NULL);
}

void tx_emit_row_scale(tx_code *code, const tx_node *node)
{
    tx_pool *pool = code->pool;
    tx_code_define_int(code, "IS_NORMALISED", node->is_normalised);
    if (!node->is_normalised)
        return;
    tx_code_function(code, "float", "row_scale", "float sum, float sum_of_squares");
    tx_axes row = tx_axes_of(node, node->inner);
    const tx_expr *share =
        tx_number(pool, TX_FLOAT32, 1 / (double)tx_axes_steps(pool, node, &row, 1)->value.i);
    const tx_expr *mean = tx_mul(pool, tx_code_input(code, tx_code_register(code, TX_FLOAT32), "sum"), share);
    const tx_expr *variance =
        tx_mul(pool, tx_code_input(code, tx_code_register(code, TX_FLOAT32), "sum_of_squares"), share);
    if (node->norm == TX_NORM_LAYER) /* rounding may take the difference below zero */
        variance = tx_unary(pool, TX_OP_ABS, tx_sub(pool, variance, tx_mul(pool, mean, mean)));
    const tx_expr *scale = tx_code_let(code, tx_row_scale(pool, node, variance));
    if (node->norm == TX_NORM_LAYER)
        tx_watch_row_mean(code, mean, scale, tx_bool(pool, true));
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_RESULT, .lanes = 1, .values = { scale } });
}

static bool loads_wide(const void *graph, const tx_expr *e)
{
    return e->op == TX_OP_LOAD && tx_graph_source(graph, e)->needs_range;
}

bool tx_needs_float(tx_graph *graph, const tx_expr *operand)
{
    return tx_contains(graph->pool, operand, loads_wide, graph);
}
