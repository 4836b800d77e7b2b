/* Running a tape. The operations that pack weights have loops of their own, which the compiler vectorises;
 * the rest go lane by lane through expr/scalar.h. */
#include "graph/tape.h"

/* What one thread holds for a step. */
typedef struct {
    tx_scalar scalar;
    void *buffer;
    const void *lanes;   /* the buffer, or another step's */
    bool filled;         /* the buffer holds `scalar` */
    int64_t least, most; /* of fixed offsets */
} cell;

typedef struct {
    const tx_tape *tape;
    cell *cells;
    int64_t point[TX_MAX_AXES];
    int64_t count; /* of lanes in this block */
} machine;

/* ---- Lanes ---- */

static size_t lane_size(tx_dtype type)
{
    return type == TX_FLOAT32 ? sizeof(float) : type == TX_BOOL ? 1 : sizeof(tx_scalar);
}

static tx_scalar get(tx_dtype type, const void *lanes, int64_t lane)
{
    if (type == TX_FLOAT32)
        return (tx_scalar){ .f = ((const float *)lanes)[lane] };
    return type == TX_BOOL ? (tx_scalar){ .i = ((const uint8_t *)lanes)[lane] }
                           : ((const tx_scalar *)lanes)[lane];
}

static void put(tx_dtype type, void *lanes, int64_t lane, tx_scalar value)
{
    if (type == TX_FLOAT32)
        ((float *)lanes)[lane] = (float)value.f;
    else if (type == TX_BOOL)
        ((uint8_t *)lanes)[lane] = (uint8_t)value.i;
    else
        ((tx_scalar *)lanes)[lane] = value;
}

tx_scalar tx_block_at(const tx_block *block, int64_t lane)
{
    return get(block->type, block->lanes, lane);
}

#define EACH_LANE(statement)                                                                                 \
    for (int64_t l = 0; l < count; l++) {                                                                    \
        statement;                                                                                           \
    }

/* ---- Arithmetic. Each is false if it has no loop for the operation. ---- */

static bool float_lanes(tx_op op, float *restrict out, const float *a, const float *b, int64_t count)
{
    switch (op) {
    case TX_OP_ADD:
        EACH_LANE(out[l] = a[l] + b[l])
        return true;
    case TX_OP_SUB:
        EACH_LANE(out[l] = a[l] - b[l])
        return true;
    case TX_OP_MUL:
        EACH_LANE(out[l] = a[l] * b[l])
        return true;
    case TX_OP_DIV:
        EACH_LANE(out[l] = a[l] / b[l])
        return true;
    case TX_OP_ROUND_HALF:
        EACH_LANE(out[l] = tx_half_to_float(tx_half_from_float(a[l])))
        return true;
    default:
        return false;
    }
}

static bool bool_lanes(tx_op op, uint8_t *restrict out, const uint8_t *a, const uint8_t *b, int64_t count)
{
    if (op == TX_OP_AND)
        EACH_LANE(out[l] = a[l] & b[l])
    else if (op == TX_OP_OR)
        EACH_LANE(out[l] = a[l] | b[l])
    return op == TX_OP_AND || op == TX_OP_OR;
}

static bool is_short_division(const tx_expr *e)
{
    return e->args[0]->lo >= 0 && e->args[0]->hi <= UINT32_MAX && e->args[1]->lo > 0 &&
           e->args[1]->hi <= UINT32_MAX;
}

static bool index_lanes(const tx_expr *e, void *restrict buffer, const tx_scalar *a, const tx_scalar *b,
                        int64_t count)
{
    tx_scalar *out = buffer;
    uint8_t *flags = buffer;
    if (e->op == TX_OP_ADD)
        EACH_LANE(out[l].i = (int64_t)((uint64_t)a[l].i + (uint64_t)b[l].i))
    else if (e->op == TX_OP_MUL)
        EACH_LANE(out[l].i = (int64_t)((uint64_t)a[l].i * (uint64_t)b[l].i))
    else if (e->op == TX_OP_LESS)
        EACH_LANE(flags[l] = a[l].i < b[l].i)
    else if (e->op == TX_OP_FLOOR_DIV && is_short_division(e))
        EACH_LANE(out[l].i = (uint32_t)a[l].i / (uint32_t)b[l].i)
    else if (e->op == TX_OP_MOD && is_short_division(e))
        EACH_LANE(out[l].i = (uint32_t)a[l].i % (uint32_t)b[l].i)
    else
        return false;
    return true;
}

static bool select_floats(float *restrict out, const uint8_t *flags, const float *a, const float *b,
                          int64_t count)
{
    EACH_LANE(float x = a[l]; float y = b[l]; out[l] = flags[l] ? x : y)
    return true;
}

static bool fast_lanes(const tx_expr *e, void *out, const void *const *in, int64_t count)
{
    if (e->op == TX_OP_SELECT)
        return e->type == TX_FLOAT32 && select_floats(out, in[0], in[1], in[2], count);
    switch (e->args[0]->type) {
    case TX_FLOAT32:
        return float_lanes(e->op, out, in[0], in[1], count);
    case TX_BOOL:
        return bool_lanes(e->op, out, in[0], in[1], count);
    case TX_INT64:
        return index_lanes(e, out, in[0], in[1], count);
    default:
        return false;
    }
}

static void compute_lanes(const machine *m, const tx_step *step, void *out)
{
    const tx_expr *e = step->expr;
    const void *in[3];
    for (uint32_t i = 0; i < 3; i++)
        in[i] = m->cells[step->operands[i]].lanes;
    if (fast_lanes(e, out, in, m->count))
        return;
    for (int64_t lane = 0; lane < m->count; lane++) {
        tx_scalar operands[3] = { { 0 } };
        for (uint32_t i = 0; i < e->count && i < 3; i++)
            operands[i] = get(e->args[i]->type, in[i], lane);
        put(e->type, out, lane, tx_scalar_step(e, operands));
    }
}

/* ---- Loads. One outside its tensor gives 0. ---- */

typedef struct {
    const char *data;
    uint64_t base, size;
    const tx_scalar *offsets;
    const uint8_t *valid; /* NULL if all are */
} gather;

static inline float float_at(tx_dtype type, const char *data, uint64_t position)
{
    float single;
    uint16_t half;
    if (type == TX_FLOAT32) {
        memcpy(&single, data + position * sizeof single, sizeof single);
        return single;
    }
    memcpy(&half, data + position * sizeof half, sizeof half);
    return type == TX_FLOAT16 ? tx_half_to_float(half) : tx_bfloat_to_float(half);
}

static void gather_floats(tx_dtype type, float *restrict out, gather g, bool inside, int64_t count)
{
    if (inside && !g.valid && type == TX_FLOAT32) {
        EACH_LANE(out[l] = float_at(TX_FLOAT32, g.data, g.base + (uint64_t)g.offsets[l].i))
        return;
    }
    for (int64_t lane = 0; lane < count; lane++) {
        uint64_t position = g.base + (uint64_t)g.offsets[lane].i;
        out[lane] = position < g.size && (!g.valid || g.valid[lane]) ? float_at(type, g.data, position) : 0;
    }
}

static void load_lanes(const machine *m, const tx_step *step, void *out)
{
    const cell *valid = &m->cells[step->operands[0]], *offsets = &m->cells[step->operands[2]];
    bool all_alike = m->tape->steps[step->operands[0]].kind == TX_STEP_SCALAR;
    tx_dtype type = step->expr->type;
    if (all_alike && !valid->scalar.i) {
        memset(out, 0, (size_t)m->count * lane_size(type));
        return;
    }
    gather g = { step->data, (uint64_t)m->cells[step->operands[1]].scalar.i,
                 (uint64_t)tx_dims_count(&step->source->shape), offsets->lanes,
                 all_alike ? NULL : valid->lanes };
    if (type == TX_FLOAT32) {
        bool inside = m->tape->steps[step->operands[2]].kind == TX_STEP_FIXED && g.base < g.size &&
                      offsets->least >= -(int64_t)g.base && offsets->most < (int64_t)(g.size - g.base);
        gather_floats(step->source->type, out, g, inside, m->count);
        return;
    }
    for (int64_t lane = 0; lane < m->count; lane++) {
        uint64_t position = g.base + (uint64_t)g.offsets[lane].i;
        bool present = position < g.size && (!g.valid || g.valid[lane]);
        put(type, out, lane, present ? tx_scalar_read(type, g.data, (int64_t)position) : (tx_scalar){ 0 });
    }
}

/* ---- Steps ---- */

static tx_scalar compute_scalar(const machine *m, const tx_step *step)
{
    const tx_expr *e = step->expr;
    tx_scalar operands[3];
    for (uint32_t i = 0; i < 3; i++)
        operands[i] = m->cells[step->operands[i]].scalar;
    if (e->op == TX_OP_VAR)
        return (tx_scalar){ .i = m->point[e->value.i] };
    if (e->op != TX_OP_READ)
        return tx_scalar_step(e, operands);
    uint64_t position = (uint64_t)operands[1].i + (uint64_t)operands[2].i;
    bool present = operands[0].i && position < (uint64_t)tx_dims_count(&step->source->shape);
    return present ? tx_scalar_read(step->source->type, step->data, (int64_t)position) : (tx_scalar){ 0 };
}

static void run_scalar(const machine *m, const tx_step *step, cell *own)
{
    tx_scalar value = compute_scalar(m, step);
    if (step->spread && (!own->filled || value.i != own->scalar.i)) {
        tx_dtype type = step->expr->type;
        void *buffer = own->buffer;
        int64_t count = m->tape->width;
        EACH_LANE(put(type, buffer, l, value))
        own->filled = true;
    }
    own->scalar = value;
}

static void count_lanes(tx_scalar *out, int64_t stride, int64_t extent, int64_t count)
{
    for (int64_t lane = 0, value = 0, run = 0; lane < count; lane++) {
        out[lane].i = value;
        if (++run == stride) {
            run = 0;
            value = value + 1 == extent ? 0 : value + 1;
        }
    }
}

static void run_lanes(const machine *m, const tx_step *step, cell *own)
{
    const tx_expr *e = step->expr;
    if (e->op == TX_OP_VAR)
        count_lanes(own->buffer, m->tape->strides[e->value.i], m->tape->extents[e->value.i], m->count);
    else if (e->op == TX_OP_READ)
        load_lanes(m, step, own->buffer);
    else if (e->op == TX_OP_SELECT && m->tape->steps[step->operands[0]].kind == TX_STEP_SCALAR)
        own->lanes = m->cells[step->operands[m->cells[step->operands[0]].scalar.i ? 1 : 2]].lanes;
    else
        compute_lanes(m, step, own->buffer);
}

static void find_extremes(cell *own, int64_t count)
{
    const tx_scalar *lanes = own->lanes;
    int64_t least = INT64_MAX, most = INT64_MIN;
    EACH_LANE(least = tx_min(least, lanes[l].i); most = tx_max(most, lanes[l].i))
    own->least = least;
    own->most = most;
}

/* Allocates the cells, and computes all that is the same in every block. */
static bool start(machine *m, tx_arena *arena)
{
    const tx_tape *tape = m->tape;
    m->cells = TX_NEW(arena, cell, tape->count);
    m->count = tape->width;
    for (uint32_t i = 0; m->cells && i < tape->count; i++) {
        const tx_step *step = &tape->steps[i];
        cell *own = &m->cells[i];
        bool has_lanes = step->kind != TX_STEP_SCALAR || step->spread;
        own->lanes = own->buffer =
            tx_arena_array(arena, has_lanes ? (size_t)tape->width : 0, lane_size(step->expr->type));
        if (!own->buffer)
            return false;
        if (!step->expr->slots)
            run_scalar(m, step, own);
        if (step->kind == TX_STEP_FIXED)
            run_lanes(m, step, own);
        if (step->kind == TX_STEP_FIXED && step->expr->type == TX_INT64)
            find_extremes(own, tape->width);
    }
    return m->cells != NULL;
}

static tx_block run_block(machine *m, int64_t block)
{
    const tx_tape *tape = m->tape;
    int64_t chunks = tx_ceil_div(tape->row, tape->width), before = block % chunks * tape->width;
    int64_t position = block / chunks * tape->row + before;
    m->count = tx_min(tape->width, tape->row - before);
    for (uint32_t axis = tape->outer_rank; axis-- > 0; block /= tape->extents[axis])
        m->point[axis] = block % tape->extents[axis];
    for (uint32_t i = 0; i < tape->count; i++) {
        const tx_step *step = &tape->steps[i];
        if (step->kind == TX_STEP_VARYING)
            run_lanes(m, step, &m->cells[i]);
        else if (step->kind == TX_STEP_SCALAR && step->expr->slots)
            run_scalar(m, step, &m->cells[i]);
    }
    uint32_t last = tape->count - 1;
    return (tx_block){ tape->steps[last].expr->type, position, m->count, m->cells[last].lanes };
}

bool tx_tape_run(const tx_tape *tape, int64_t first, int64_t last, tx_sink_fn *sink, void *context)
{
    tx_arena arena = { 0 };
    machine m = { .tape = tape };
    bool started = start(&m, &arena);
    for (int64_t at = first; started && at < last; at++) {
        tx_block block = run_block(&m, at);
        sink(context, &block);
    }
    tx_arena_release(&arena);
    return started;
}
