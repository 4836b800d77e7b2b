/* Cutting a loop nest into blocks, and an expression into steps. */
#include "ir/graph/tape.h"

#include <stdlib.h>

/* A last axis stays whole up to the larger size, because a cut can leave divisions in every lane. */
enum { BLOCK_LANES = 2048, WHOLE_ROW_LANES = 8192, CHUNK_SLOT = TX_MAX_AXES };

typedef struct {
    tx_graph *graph;
    uint64_t lane_slots;
    tx_arena *scratch;
    TX_LIST(tx_step) steps;
} compiler;

static const tx_expr *cut_into_blocks(compiler *c, const tx_dims *axes, const tx_expr *body, tx_tape *tape)
{
    tx_pool *pool = c->graph->pool;
    uint32_t rank = axes->rank;
    int64_t inside = 1;
    for (uint32_t axis = 0; axis < rank; axis++)
        tape->extents[axis] = axes->at[axis]->value.i;
    while (rank > 0 && inside * tape->extents[rank - 1] <= (inside == 1 ? WHOLE_ROW_LANES : BLOCK_LANES)) {
        rank--;
        tape->strides[rank] = inside;
        inside *= tape->extents[rank];
        c->lane_slots |= (uint64_t)1 << rank;
    }
    tape->outer_rank = rank;
    tape->width = tape->row = inside;
    tape->blocks = 1;
    if (rank == 0)
        return body;

    uint32_t cut = rank - 1;
    int64_t chunk = tx_floor_pow2(BLOCK_LANES / inside);
    tape->width *= chunk;
    tape->row *= tape->extents[cut];
    tape->extents[cut] = tx_ceil_div(tape->extents[cut], chunk);
    tape->extents[CHUNK_SLOT] = chunk;
    tape->strides[CHUNK_SLOT] = inside;
    c->lane_slots |= (uint64_t)1 << CHUNK_SLOT;
    for (uint32_t axis = 0; axis < rank; axis++)
        tape->blocks *= tape->extents[axis];
    const tx_expr *with[TX_MAX_AXES] = { 0 };
    with[cut] = tx_mad(pool, tx_var(pool, cut, tx_int(pool, tape->extents[cut])), chunk,
                       tx_var(pool, CHUNK_SLOT, tx_int(pool, chunk)));
    return tx_substitute(pool, body, with, rank);
}

static const tx_expr *split_load(void *context, const tx_expr *e)
{
    const compiler *c = context;
    tx_pool *pool = c->graph->pool;
    if (e->op != TX_OP_LOAD)
        return e;
    tx_dims index = tx_access_index(e);
    const tx_expr *offset = tx_flatten(pool, &index, &tx_graph_source(c->graph, e)->shape),
                  *base = tx_int(pool, 0);
    tx_terms terms;
    if (tx_expr_terms(pool, offset, &terms)) {
        base = terms.constant;
        for (uint32_t i = 0; i < terms.count; i++)
            if (!(terms.at[i].atom->slots & c->lane_slots))
                base = tx_add(pool, base, tx_mul(pool, terms.at[i].coefficient, terms.at[i].atom));
    }
    tx_dims parts = { 2, { base, tx_sub(pool, offset, base) } };
    return tx_access(pool, TX_OP_READ, e->type, 1, (uint32_t)e->value.i, e->args[0], &parts);
}

static void add_step(void *context, const tx_expr *e)
{
    compiler *c = context;
    tx_step step = { .expr = e, .kind = TX_STEP_SCALAR };
    if (e->slots & c->lane_slots)
        step.kind = e->slots & ~c->lane_slots ? TX_STEP_VARYING : TX_STEP_FIXED;
    if (e->op == TX_OP_READ)
        step.source = c->graph->values.at[e->value.i];
    (void)TX_APPEND(c->scratch, &c->steps, step); /* the arena remembers a failure */
}

/* Widens [*first, *end) to all that a READ may reach. */
static void add_reach(const tx_step *step, int64_t *first, int64_t *end)
{
    const tx_expr *base = step->expr->args[1], *offset = step->expr->args[2];
    int64_t count = tx_dims_count(&step->source->shape), lo, hi;
    bool wraps = __builtin_add_overflow(base->lo, offset->lo, &lo) ||
                 __builtin_add_overflow(base->hi, offset->hi, &hi);
    *first = tx_min(*first, wraps ? 0 : tx_max(lo, 0));
    *end = tx_max(*end, wraps || hi >= count ? count : hi + 1);
}

/* Of a source in a file, only what the steps may reach is read, and only once. */
static void fetch_source(const compiler *c, tx_step *from)
{
    const tx_value *source = from->source;
    int64_t first = 0, end = tx_dims_count(&source->shape);
    const tx_step *until = from + 1;
    if (tx_record_of(c->graph, source)->place.file) {
        until = c->steps.at + c->steps.count;
        first = end;
        end = 0;
        for (const tx_step *step = from; step < until; step++)
            if (step->source == source)
                add_reach(step, &first, &end);
    }
    int64_t count = tx_max(end - first, 0);
    const void *data = tx_graph_contents(c->graph, source, first, count, c->scratch);
    for (tx_step *step = from; step < until; step++)
        if (step->source == source) {
            step->data = data;
            step->first = first;
            step->count = count;
        }
}

static int by_id(const void *a, const void *b)
{
    uint32_t first = ((const tx_step *)a)->expr->id, second = ((const tx_step *)b)->expr->id;
    return (first > second) - (first < second);
}

static void link_operands(tx_tape *tape, tx_step *step)
{
    const tx_expr *e = step->expr;
    for (uint32_t i = 0; i < e->count; i++) {
        tx_step key = { .expr = e->args[i] };
        tx_step *operand = bsearch(&key, tape->steps, tape->count, sizeof key, by_id);
        step->operands[i] = (uint32_t)(operand - tape->steps);
        bool takes_scalar = e->op == TX_OP_READ ? i < 2 : e->op == TX_OP_SELECT && i == 0;
        operand->spread |= step->kind != TX_STEP_SCALAR && !takes_scalar;
    }
}

tx_status tx_tape_compile(tx_graph *graph, const tx_dims *axes, const tx_expr *body, tx_arena *scratch,
                          tx_tape *out, tx_error *err)
{
    compiler c = { .graph = graph, .scratch = scratch };
    *out = (tx_tape){ 0 };
    if (body->slots >> axes->rank)
        return tx_fail(err, TX_MALFORMED,
                       "a constant is computed from a variable that is not one of its axes");
    body = cut_into_blocks(&c, axes, body, out);
    tx_visit(graph->pool, tx_rewrite(graph->pool, body, split_load, &c), add_step, &c);
    for (size_t i = 0; i < c.steps.count && tx_graph_status(graph, NULL) == TX_OK; i++)
        if (c.steps.at[i].source && !c.steps.at[i].data)
            fetch_source(&c, &c.steps.at[i]);
    TX_TRY(tx_graph_status(graph, err));
    if (scratch->failed || !c.steps.at)
        return tx_fail_memory(err);
    out->steps = c.steps.at;
    out->count = (uint32_t)c.steps.count;
    qsort(out->steps, out->count, sizeof *out->steps, by_id);
    for (uint32_t i = 0; i < out->count; i++)
        link_operands(out, &out->steps[i]);
    out->steps[out->count - 1].spread = true;
    return TX_OK;
}
