/* Running a tape. The operations that pack weights have loops of their own, which the compiler vectorises;
 * the rest go lane by lane through ir/expr/scalar.h. */
#include "ir/graph/tape.h"

/* A transpose reads the neighbours of its elements in the next few blocks, so it fetches those at once. */
enum { PANEL_BLOCKS = 16, PANEL_STRIDE = 4, PANEL_PADDING = 16 };

/* What one thread holds for a step. */
typedef struct {
    tx_scalar scalar;
    void *buffer;
    const void *lanes;   /* the buffer, the panel, or another step's */
    bool filled;         /* the buffer holds `scalar` */
    int64_t least, most; /* of fixed offsets */
    bool consecutive;
    float *panel;                                 /* of a load */
    uint64_t last_base, panel_base, panel_stride; /* the stride is 0 while the panel is empty */
} cell;

typedef struct {
    const tx_tape *tape;
    tx_arena arena;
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

/* What unpacking quantized weights needs. None of these can wrap, so none has to narrow its result. */
static bool code_lanes(const tx_expr *e, void *restrict buffer, const tx_scalar *a, const tx_scalar *b,
                       int64_t count)
{
    tx_scalar *out = buffer;
    float *floats = buffer;
    const tx_expr *first = e->args[0], *last = e->args[e->count - 1];
    bool to_float = e->op == TX_OP_CAST && e->type == TX_FLOAT32;
    if (!to_float && (e->type == TX_BOOL || tx_dtype_is_float(e->type)))
        return false;
    if (to_float)
        EACH_LANE(floats[l] = (float)a[l].i)
    else if (e->op == TX_OP_CAST && first->lo >= e->lo && first->hi <= e->hi)
        EACH_LANE(out[l] = a[l])
    else if (e->op == TX_OP_AND)
        EACH_LANE(out[l].i = a[l].i & b[l].i)
    else if (e->op == TX_OP_XOR)
        EACH_LANE(out[l].i = a[l].i ^ b[l].i)
    else if (e->op == TX_OP_SHIFT_RIGHT && last->lo >= 0 && last->hi < 32)
        EACH_LANE(out[l].i = a[l].i >> (b[l].i & 31))
    else
        return false;
    return true;
}

static bool select_wide(tx_scalar *restrict out, const uint8_t *flags, const tx_scalar *a, const tx_scalar *b,
                        int64_t count)
{
    EACH_LANE(int64_t x = a[l].i; int64_t y = b[l].i; out[l].i = flags[l] ? x : y)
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
        return e->type == TX_FLOAT32 ? select_floats(out, in[0], in[1], in[2], count)
                                     : e->type != TX_BOOL && select_wide(out, in[0], in[1], in[2], count);
    switch (e->args[0]->type) {
    case TX_FLOAT32:
        return float_lanes(e->op, out, in[0], in[1], count);
    case TX_BOOL:
        return bool_lanes(e->op, out, in[0], in[1], count);
    case TX_INT64:
        return index_lanes(e, out, in[0], in[1], count) || code_lanes(e, out, in[0], in[1], count);
    case TX_UINT64:
    case TX_FLOAT64:
        return false;
    default:
        return code_lanes(e, out, in[0], in[1], count);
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

static inline int64_t position_of(const gather *g, int64_t lane)
{
    return (int64_t)(g->base + (uint64_t)g->offsets[lane].i);
}

static inline bool is_present(const gather *g, int64_t lane)
{
    return (uint64_t)position_of(g, lane) < g->size && (!g->valid || g->valid[lane]);
}

static inline float float_at(tx_dtype type, const gather *g, int64_t lane)
{
    size_t position = (size_t)position_of(g, lane);
    float single;
    uint16_t half;
    if (type == TX_FLOAT32) {
        memcpy(&single, g->data + position * sizeof single, sizeof single);
        return single;
    }
    memcpy(&half, g->data + position * sizeof half, sizeof half);
    return type == TX_FLOAT16 ? tx_half_to_float(half) : tx_bfloat_to_float(half);
}

static void gather_checked(tx_dtype type, void *restrict out, gather g, int64_t count)
{
    float *floats = out;
    tx_scalar *codes = out;
    int sign = type == TX_INT8 ? 0x80 : 0;
    if (type != TX_BOOL && tx_dtype_size(type) == 1)
        EACH_LANE(codes[l].i = is_present(&g, l) ? ((uint8_t)g.data[position_of(&g, l)] ^ sign) - sign : 0)
    else if (type == TX_FLOAT32)
        EACH_LANE(floats[l] = is_present(&g, l) ? float_at(TX_FLOAT32, &g, l) : 0)
    else if (tx_dtype_computed(type) == TX_FLOAT32)
        EACH_LANE(floats[l] = is_present(&g, l) ? float_at(type, &g, l) : 0)
    else
        EACH_LANE(
            put(type, out, l,
                is_present(&g, l) ? tx_scalar_read(type, g.data, position_of(&g, l)) : (tx_scalar){ 0 }))
}

/* Whether fixed offsets stay in the tensor, even `beyond` further on. */
static bool stays_inside(const gather *g, const cell *offsets, uint64_t beyond)
{
    return g->base < g->size && offsets->least >= -(int64_t)g->base &&
           offsets->most < (int64_t)(g->size - g->base) - (int64_t)beyond;
}

static void fill_panel(float *restrict panel, int64_t pitch, gather g, uint64_t stride, int64_t count)
{
    for (int64_t lane = 0; lane < count; lane++) {
        gather ahead = g;
        for (int64_t block = 0; block < PANEL_BLOCKS; block++, ahead.base += stride)
            panel[block * pitch + lane] = float_at(TX_FLOAT32, &ahead, lane);
    }
}

/* This block's float32 lanes from the panel. NULL unless the base creeps forward from block to block. */
static const float *read_panel(machine *m, cell *own, const gather *g, const cell *offsets)
{
    int64_t pitch = m->tape->width + PANEL_PADDING;
    uint64_t stride = g->base - own->last_base, ahead = g->base - own->panel_base;
    own->last_base = g->base;
    if (ahead < own->panel_stride * PANEL_BLOCKS && ahead % own->panel_stride == 0)
        return own->panel + (int64_t)(ahead / own->panel_stride) * pitch;
    if (stride == 0 || stride > PANEL_STRIDE || offsets->most - offsets->least < PANEL_BLOCKS * pitch ||
        !stays_inside(g, offsets, stride * PANEL_BLOCKS))
        return NULL;
    if (!own->panel && !(own->panel = TX_NEW(&m->arena, float, (size_t)(pitch * PANEL_BLOCKS))))
        return NULL;
    fill_panel(own->panel, pitch, *g, stride, m->tape->width);
    own->panel_base = g->base;
    own->panel_stride = stride;
    return own->panel;
}

static const float *gather_inside(machine *m, cell *own, gather g, const cell *offsets)
{
    float *out = own->buffer;
    int64_t count = m->count;
    const float *lanes = read_panel(m, own, &g, offsets);
    if (!lanes && offsets->consecutive)
        memcpy(out, g.data + position_of(&g, 0) * (int64_t)sizeof(float), (size_t)count * sizeof(float));
    else if (!lanes)
        EACH_LANE(out[l] = float_at(TX_FLOAT32, &g, l))
    lanes = lanes ? lanes : out;
    if (!g.valid)
        return lanes;
    EACH_LANE(float value = lanes[l]; out[l] = g.valid[l] ? value : 0)
    return out;
}

static const void *load_lanes(machine *m, const tx_step *step, cell *own)
{
    const cell *valid = &m->cells[step->operands[0]], *offsets = &m->cells[step->operands[2]];
    bool all_alike = m->tape->steps[step->operands[0]].kind == TX_STEP_SCALAR;
    bool fixed = m->tape->steps[step->operands[2]].kind == TX_STEP_FIXED;
    gather g = { step->data, (uint64_t)m->cells[step->operands[1]].scalar.i - (uint64_t)step->first,
                 (uint64_t)step->count, offsets->lanes, all_alike ? NULL : valid->lanes };
    if (all_alike ? !valid->scalar.i : !memchr(g.valid, 1, (size_t)m->count))
        return memset(own->buffer, 0, (size_t)m->count * lane_size(step->expr->type));
    if (g.valid && !memchr(g.valid, 0, (size_t)m->count))
        g.valid = NULL;
    if (step->source->type == TX_FLOAT32 && fixed && stays_inside(&g, offsets, 0))
        return gather_inside(m, own, g, offsets);
    gather_checked(step->source->type, own->buffer, g, m->count);
    return own->buffer;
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
    uint64_t position = (uint64_t)operands[1].i + (uint64_t)operands[2].i - (uint64_t)step->first;
    bool present = operands[0].i && position < (uint64_t)step->count;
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

static void run_lanes(machine *m, const tx_step *step, cell *own)
{
    const tx_expr *e = step->expr;
    if (e->op == TX_OP_VAR)
        count_lanes(own->buffer, m->tape->strides[e->value.i], m->tape->extents[e->value.i], m->count);
    else if (e->op == TX_OP_READ)
        own->lanes = load_lanes(m, step, own);
    else if (e->op == TX_OP_SELECT && m->tape->steps[step->operands[0]].kind == TX_STEP_SCALAR)
        own->lanes = m->cells[step->operands[m->cells[step->operands[0]].scalar.i ? 1 : 2]].lanes;
    else
        compute_lanes(m, step, own->buffer);
}

static void survey_offsets(cell *own, int64_t count)
{
    const tx_scalar *lanes = own->lanes;
    int64_t least = INT64_MAX, most = INT64_MIN;
    EACH_LANE(least = tx_min(least, lanes[l].i); most = tx_max(most, lanes[l].i))
    own->consecutive = true;
    EACH_LANE(own->consecutive &= (uint64_t)lanes[l].i - (uint64_t)least == (uint64_t)l)
    own->least = least;
    own->most = most;
}

/* Allocates the cells, and computes all that is the same in every block. */
static bool start(machine *m)
{
    const tx_tape *tape = m->tape;
    m->cells = TX_NEW(&m->arena, cell, tape->count);
    m->count = tape->width;
    for (uint32_t i = 0; m->cells && i < tape->count; i++) {
        const tx_step *step = &tape->steps[i];
        cell *own = &m->cells[i];
        bool has_lanes = step->kind != TX_STEP_SCALAR || step->spread;
        own->lanes = own->buffer =
            tx_arena_array(&m->arena, has_lanes ? (size_t)tape->width : 0, lane_size(step->expr->type));
        if (!own->buffer)
            return false;
        if (!step->expr->slots)
            run_scalar(m, step, own);
        if (step->kind == TX_STEP_FIXED)
            run_lanes(m, step, own);
        if (step->kind == TX_STEP_FIXED && step->expr->type == TX_INT64)
            survey_offsets(own, tape->width);
    }
    return m->cells != NULL;
}

int64_t tx_tape_position(const tx_tape *tape, int64_t block)
{
    int64_t chunks = tx_ceil_div(tape->row, tape->width);
    return block / chunks * tape->row + block % chunks * tape->width;
}

static tx_block run_block(machine *m, int64_t block)
{
    const tx_tape *tape = m->tape;
    int64_t position = tx_tape_position(tape, block);
    m->count = tx_min(tape->width, tape->row - position % tape->row);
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
    machine m = { .tape = tape };
    bool started = start(&m);
    for (int64_t at = first; started && at < last; at++) {
        tx_block block = run_block(&m, at);
        sink(context, &block);
    }
    tx_arena_release(&m.arena);
    return started;
}
