/* Measures constant weights without reading them all. A few samples of a line prove that it is not tiny, so
 * only lines that fail that test are read whole. Samples cannot rule out a lone huge weight, which is met
 * when the weights are packed. */
#include "compiler/passes/half/magnitudes.h"

#include "base/integer.h"
#include "compiler/passes/half/precision.h"

#include <math.h>
#include <stdlib.h>

enum {
    COLUMN_SAMPLES = 6,
    ROW_SAMPLES = 2,
    FEW_WEIGHTS = 1 << 14,
    MOST_AT_ONCE = 1 << 20,
    DEEPEST_EXPANSION = 4
};

typedef struct {
    tx_graph *graph;
    const tx_node *node;
    const tx_expr *weights;
    uint64_t along;
    int64_t length; /* of a line */
    tx_magnitudes *lines;
} gauge;

static tx_dims pick(const tx_dims *all, uint64_t axes)
{
    tx_dims picked = { 0 };
    for (uint32_t axis = 0; axis < all->rank; axis++)
        if (axes >> axis & 1)
            picked.at[picked.rank++] = all->at[axis];
    return picked;
}

const tx_expr *tx_line_number(tx_pool *pool, const tx_node *node, const tx_magnitudes *lines)
{
    const tx_dims vars = tx_dims_vars(pool, &node->axes, 0);
    const tx_dims index = pick(&vars, lines->axes), shape = pick(&node->axes, lines->axes);
    return tx_flatten(pool, &index, &shape);
}

static void place(const gauge *g, uint64_t axes, const tx_expr *position, const tx_expr **index)
{
    const tx_dims shape = pick(&g->node->axes, axes), at = tx_unflatten(g->graph->pool, position, &shape);
    for (uint32_t axis = 0, next = 0; axis < g->node->axes.rank; axis++)
        if (axes >> axis & 1)
            index[axis] = at.at[next++];
}

/* Fills `out` with `body` over `shape`. */
static bool evaluate(tx_graph *graph, const tx_dims *shape, const tx_expr *body, float *out)
{
    tx_error cause;
    tx_status status = tx_graph_evaluate(graph, tx_graph_table(graph, TX_FLOAT32, shape, body), out, &cause);
    if (status != TX_OK)
        tx_graph_fail(graph, status, "%s", cause.text);
    return status == TX_OK;
}

/* Reads `samples` weights of each of `count` lines: those of `numbers`, or the first if that is NULL. */
static bool read_lines(const gauge *g, const int32_t *numbers, int64_t count, int64_t samples)
{
    tx_graph *graph = g->graph;
    tx_pool *pool = graph->pool;
    const tx_dims shape = { 2, { tx_int(pool, samples), tx_int(pool, count) } };
    const tx_expr *step = tx_var(pool, 0, shape.at[0]), *line = tx_var(pool, 1, shape.at[1]);
    if (samples < g->length)
        step = tx_mod(pool, tx_mad(pool, step, TX_SAMPLE_STRIDE, tx_int(pool, g->length / 2)),
                      tx_int(pool, g->length));
    if (numbers) {
        const tx_value *list = tx_graph_constant_copy(graph, &(tx_shape){ TX_INT32, 1, { count } }, numbers);
        line = tx_cast(pool, TX_INT64, tx_graph_load(graph, list, &(tx_dims){ 1, { line } }));
        line = tx_mod(pool, line, tx_int(pool, g->lines->count)); /* tells the simplifier its range */
    }
    const tx_expr *index[TX_MAX_AXES] = { 0 };
    place(g, g->lines->axes, line, index);
    place(g, g->along, step, index);
    float *read = malloc((size_t)(samples * count) * sizeof *read);
    graph->arena->failed |= !read;
    bool is_read = read && evaluate(graph, &shape, tx_substitute(pool, g->weights, index, TX_MAX_AXES), read);
    for (int64_t sample = 0; is_read && sample < samples; sample++)
        for (int64_t i = 0; i < count; i++) {
            float *largest = &g->lines->at[numbers ? numbers[i] : i], size = fabsf(read[sample * count + i]);
            *largest = size > *largest ? size : *largest;
        }
    if (is_read && !numbers)
        g->lines->typical = tx_typical(read, (size_t)(samples * count));
    free(read);
    return is_read;
}

/* Reads the whole of each line that is under `bound` so far. */
static bool read_lines_under(const gauge *g, float bound)
{
    int32_t *numbers = malloc((size_t)g->lines->count * sizeof *numbers);
    g->graph->arena->failed |= !numbers;
    int64_t count = 0, most = tx_max(1, MOST_AT_ONCE / g->length);
    for (int32_t i = 0; numbers && i < g->lines->count; i++)
        if (g->lines->at[i] < bound)
            numbers[count++] = i;
    bool is_read = numbers != NULL;
    for (int64_t first = 0; is_read && first < count; first += most)
        is_read = read_lines(g, numbers + first, tx_min(most, count - first), g->length);
    free(numbers);
    return is_read;
}

/* A load of a folded constant would evaluate the whole of it. */
static const tx_expr *expand_folded(void *context, const tx_expr *e)
{
    const tx_value *source = tx_graph_source(context, e);
    bool is_folded =
        e->op == TX_OP_LOAD && !source->data && source->producer && source->producer->kind == TX_NODE_MAP;
    return is_folded ? tx_graph_expand(context, e, source->producer->stores[0].expr) : e;
}

/* `across` says which of the node's axes number the lines. Lines whose samples are under `bound` are read
 * whole. */
static tx_magnitudes *measure(tx_graph *graph, const tx_node *node, uint64_t across, int64_t samples,
                              float bound)
{
    if (node->kind != TX_NODE_CONTRACT)
        return NULL;
    uint32_t side = tx_graph_is_constant(graph, node->operands[1]);
    const tx_expr *weights = node->operands[side];
    double count = tx_node_points(graph, node, weights->slots & across),
           length = tx_node_points(graph, node, weights->slots & ~across);
    if (!tx_graph_is_constant(graph, weights) || count * length < 1 || fmax(count, length) > INT32_MAX)
        return NULL;
    tx_magnitudes *lines = TX_NEW(graph->arena, tx_magnitudes, 1);
    float *at = TX_NEW(graph->arena, float, (size_t)count);
    if (!lines || !at)
        return NULL;
    *lines =
        (tx_magnitudes){ .side = side, .axes = weights->slots & across, .count = (int64_t)count, .at = at };
    gauge g = { graph, node, weights, weights->slots & ~across, (int64_t)length, lines };
    for (int depth = 0; depth < DEEPEST_EXPANSION; depth++)
        g.weights = tx_rewrite(graph->pool, g.weights, expand_folded, graph);
    samples = count * length <= FEW_WEIGHTS ? g.length : tx_min(samples, g.length);
    if (!read_lines(&g, NULL, lines->count, samples) || (samples < g.length && !read_lines_under(&g, bound)))
        return NULL;
    for (int64_t i = 0; i < lines->count; i++) {
        lines->largest = fmaxf(lines->largest, at[i]);
        lines->has_tiny |= at[i] > 0 && at[i] < TX_TINY;
    }
    return lines;
}

const tx_magnitudes *tx_measure_columns(tx_graph *graph, const tx_node *node, bool is_thorough)
{
    uint64_t outer = ~(uint64_t)node->inner;
    if (!is_thorough) {
        const tx_magnitudes *columns = measure(graph, node, outer, COLUMN_SAMPLES, TX_TINY);
        const tx_magnitudes *rows = columns ? measure(graph, node, node->inner, ROW_SAMPLES, 0) : NULL;
        if (!rows || fmaxf(rows->largest, columns->largest) < TX_MAGNIFYING)
            return columns;
    }
    return measure(graph, node, outer, COLUMN_SAMPLES, INFINITY);
}

const tx_magnitudes *tx_measure_rows(tx_graph *graph, const tx_node *node)
{
    return measure(graph, node, node->inner, COLUMN_SAMPLES, TX_TINY);
}

void tx_measure_weights(tx_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        graph->nodes.at[i]->columns = tx_measure_columns(graph, graph->nodes.at[i], false);
}
