/* The host evaluator: folds constants and packs weights, by running their producers on a tape. */
#include "base/os/os.h"
#include "base/tasks.h"
#include "ir/graph/tape.h"

enum { MAX_THREADS = 4, ELEMENTS_PER_THREAD = 1 << 18 };

/* Evaluated constants may take this many times the bytes of the given ones, and TX_MAX_FOLDED_BYTES more. */
enum { MAX_FOLDING_GROWTH = 32 };

/* The blocks that one thread runs. */
typedef struct {
    const tx_tape *tape;
    tx_sink_fn *sink;
    char *out;
    tx_dtype type;
    tx_reduce_kind kind;
    int64_t length; /* the points of one result */
    int64_t first, last;
    int64_t best_at;
    tx_scalar total;
    tx_task task;
    bool done;
} share;

/* ---- Maps ---- */

static void store_block(void *context, const tx_block *block)
{
    const share *s = context;
    size_t size = tx_dtype_size(s->type);
    char *out = s->out + (size_t)block->position * size;
    if (s->type == TX_FLOAT32)
        memcpy(out, block->lanes, (size_t)block->count * size);
    else if (s->type == TX_FLOAT16)
        tx_store_halves(out, block->lanes, block->count);
    else
        for (int64_t lane = 0; lane < block->count; lane++)
            tx_scalar_write(s->type, out, lane, tx_block_at(block, lane));
}

/* ---- Reductions. The inner axes are the last, so each result comes from consecutive points. ---- */

static void accumulate(share *r, int64_t seen, tx_dtype type, tx_scalar element)
{
    if (r->kind <= TX_REDUCE_MAX) {
        r->total = seen ? tx_scalar_apply(tx_reduce_op(r->kind), type, r->total, element) : element;
        return;
    }
    bool least = r->kind <= TX_REDUCE_ARG_MIN_LAST;
    tx_op beats = r->kind == TX_REDUCE_ARG_MIN_LAST || r->kind == TX_REDUCE_ARG_MAX_LAST ? TX_OP_LESS_EQUAL
                                                                                         : TX_OP_LESS;
    if (seen == 0 || tx_scalar_apply(beats, type, least ? element : r->total, least ? r->total : element).i) {
        r->total = element;
        r->best_at = seen;
    }
}

static double add_floats(const float *terms, int64_t count)
{
    double sums[4] = { -0.0, -0.0, -0.0, -0.0 };
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int k = 0; k < 4; k++)
            sums[k] += terms[i + k];
    for (; i < count; i++)
        sums[0] += terms[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void reduce_block(void *context, const tx_block *block)
{
    share *r = context;
    tx_dtype type = tx_dtype_is_float(block->type) ? TX_FLOAT64 : block->type;
    for (int64_t lane = 0, count; lane < block->count; lane += count) {
        int64_t seen = (block->position + lane) % r->length;
        count = tx_min(block->count - lane, r->length - seen);
        if (r->kind == TX_REDUCE_SUM && block->type == TX_FLOAT32)
            accumulate(r, seen, type,
                       (tx_scalar){ .f = add_floats((const float *)block->lanes + lane, count) });
        else
            for (int64_t i = 0; i < count; i++)
                accumulate(r, seen + i, type, tx_block_at(block, lane + i));
        if (seen + count == r->length)
            tx_scalar_write(r->type, r->out, (block->position + lane) / r->length,
                            r->kind <= TX_REDUCE_MAX ? r->total : (tx_scalar){ .i = r->best_at });
    }
}

/* ---- Threads ---- */

static void run_share(void *context)
{
    share *s = context;
    s->done = tx_tape_run(s->tape, s->first, s->last, s->sink, s);
}

/* The first block from `block` on with which a result starts. */
static int64_t next_start(const share *whole, int64_t block)
{
    while (block < whole->tape->blocks && tx_tape_position(whole->tape, block) % whole->length != 0)
        block++;
    return block;
}

static bool run_in_shares(const share *whole)
{
    const tx_tape *tape = whole->tape;
    int64_t count = tx_min(tape->blocks * tape->width / ELEMENTS_PER_THREAD, MAX_THREADS);
    count = count > 1 ? tx_min(count, (int64_t)tx_os_processors()) : 1;
    share shares[MAX_THREADS];
    for (int64_t i = 0; i < count; i++) {
        share *s = &shares[i];
        *s = *whole;
        s->first = next_start(whole, tape->blocks * i / count);
        s->last = next_start(whole, tape->blocks * (i + 1) / count);
        if (i + 1 < count)
            tx_task_start(&s->task, run_share, s);
        else
            run_share(s);
    }
    bool done = true;
    for (int64_t i = 0; i < count; i++) {
        tx_task_finish(&shares[i].task);
        done &= shares[i].done;
    }
    return done;
}

/* ---- Constants ---- */

static tx_status run_producer(tx_graph *graph, const tx_value *constant, void *out, tx_error *err)
{
    const tx_node *node = constant->producer;
    if (tx_dims_empty(&constant->shape))
        return TX_OK;
    tx_arena scratch = { 0 };
    tx_tape tape;
    tx_status status = tx_tape_compile(graph, &node->axes, tx_node_body(graph, node), &scratch, &tape, err);
    const tx_dims inner = tx_node_inner_extents(node);
    const share whole = { .tape = &tape,
                          .sink = node->kind == TX_NODE_MAP ? store_block : reduce_block,
                          .out = out,
                          .type = constant->type,
                          .kind = node->reduce,
                          .length = tx_dims_count(&inner) };
    if (status == TX_OK && !run_in_shares(&whole))
        status = tx_fail_memory(err);
    tx_arena_release(&scratch);
    return status;
}

static const void *contents_of(const tx_record *record)
{
    return record->value.data ? record->value.data : record->kept;
}

typedef struct {
    const tx_graph *graph;
    tx_record *missing;
} search;

static void find_missing(void *context, const tx_expr *load)
{
    search *s = context;
    tx_record *source = tx_record_of(s->graph, tx_graph_source(s->graph, load));
    if (!contents_of(source) && !source->place.file)
        s->missing = source;
}

static bool keep(tx_graph *graph, tx_record *record)
{
    const tx_value *value = &record->value;
    struct tx_graph_state *state = graph->state;
    state->kept_bytes += (uint64_t)tx_dims_count(&value->shape) * tx_dtype_size(value->type);
    if (state->kept_bytes > TX_MAX_FOLDED_BYTES + MAX_FOLDING_GROWTH * state->given_bytes) {
        tx_graph_fail(
            graph, TX_UNSUPPORTED,
            "folding constants would take %.1f GiB, over the limit of 2 GiB and %d times the weights",
            (double)state->kept_bytes * 0x1p-30, MAX_FOLDING_GROWTH);
        return false;
    }
    void *data =
        tx_arena_array(graph->arena, (size_t)tx_dims_count(&value->shape), tx_dtype_size(value->type));
    tx_error cause;
    tx_status status = data ? run_producer(graph, value, data, &cause) : tx_fail_memory(&cause);
    if (status == TX_OK)
        record->kept = data;
    else
        tx_graph_fail(graph, status, "%s", cause.text);
    return status == TX_OK;
}

/* Goes depth first without recursion, because a model sets the length of a chain of constants. */
static const void *keep_with_sources(tx_graph *graph, tx_record *goal)
{
    tx_record *record = goal;
    while (!contents_of(goal)) {
        search s = { graph, NULL };
        tx_node_visit_loads(graph, record->value.producer, find_missing, &s);
        if (s.missing) {
            s.missing->wanted = record;
            record = s.missing;
        } else if (!keep(graph, record)) {
            return NULL;
        } else if (record != goal) {
            record = record->wanted;
        }
    }
    return contents_of(goal);
}

/* Fails the graph, so that no caller can go on without the elements. */
static bool read_elements(tx_graph *graph, const tx_record *record, int64_t first, int64_t count, void *out)
{
    size_t size = tx_dtype_size(record->value.type);
    tx_error cause;
    tx_status status = out ? tx_file_read(record->place.file, record->place.offset + (uint64_t)first * size,
                                          (size_t)count * size, out, &cause)
                           : tx_fail_memory(&cause);
    if (status != TX_OK)
        tx_graph_fail(graph, status, "%s", cause.text);
    return status == TX_OK;
}

const void *tx_graph_contents(tx_graph *graph, const tx_value *constant, int64_t first, int64_t count,
                              tx_arena *scratch)
{
    tx_record *record = tx_record_of(graph, constant);
    size_t size = tx_dtype_size(constant->type);
    if (record->place.file) {
        void *part = tx_arena_array(scratch, (size_t)count, size);
        return read_elements(graph, record, first, count, part) ? part : NULL;
    }
    const char *whole = keep_with_sources(graph, record);
    return whole ? whole + (size_t)first * size : NULL;
}

tx_status tx_graph_evaluate(tx_graph *graph, const tx_value *constant, void *out, tx_error *err)
{
    TX_TRY(tx_graph_status(graph, err));
    if (constant->kind != TX_VALUE_CONSTANT)
        return tx_fail(err, TX_MISUSE, "tensor %u is not a constant", (unsigned)constant->id);
    const tx_record *record = tx_record_of(graph, constant);
    if (record->place.file) {
        (void)read_elements(graph, record, 0, tx_dims_count(&constant->shape), out);
        return tx_graph_status(graph, err);
    }
    const void *data = contents_of(record);
    if (!data)
        return run_producer(graph, constant, out, err);
    if (!tx_dims_empty(&constant->shape))
        memcpy(out, data, (size_t)tx_dims_count(&constant->shape) * tx_dtype_size(constant->type));
    return TX_OK;
}
