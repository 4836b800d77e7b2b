/* Winograd's F(2x2, 3x3): a 3x3 convolution of stride 1 takes 16 multiplications for a tile of 2x2 results,
 * not 36.
 *
 *     result = A' [(G w G') . (B' d B)] A
 *
 * It becomes a map that transforms each 4x4 tile of data, 16 matrix products over the channels, and a map
 * that transforms the sums back and keeps the convolution's epilogue. Larger tiles would save more, but lose
 * accuracy. */
#include "base/dtype.h"
#include "base/hash.h"
#include "compiler/kernels/kernels.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"

#include <inttypes.h>
#include <string.h>

enum { TAPS = 3, TILE = 2, SIDE = TILE + TAPS - 1, POINTS = SIDE * SIDE, DEEPEST_DEQUANTIZING = 4 };

/* The axes of the products. */
enum { POINT_AXIS, TILE_AXIS, OUTPUT_AXIS, INPUT_AXIS };

typedef struct {
    tx_graph *graph;
    tx_pool *pool;
    const tx_node *node;
    uint32_t place[2], tap[2], output, input; /* axes of the node; the first two are rows, then columns */
    const tx_expr *data;                      /* over the padded picture, by the variables of `place` */
    tx_dims tiles;                            /* how many lie along each axis of the node */
} convolution;

/* ---- Recognising it ---- */

static const tx_expr *variable(const convolution *c, uint32_t axis)
{
    return tx_var(c->pool, axis, c->node->axes.at[axis]);
}

static const tx_expr *padded_extent(const convolution *c, uint32_t place)
{
    return tx_add(c->pool, c->node->axes.at[place], tx_int(c->pool, TAPS - 1));
}

/* If `data` depends on the two axes only through their sum, gives it in terms of that sum; else NULL. */
static const tx_expr *slide(const convolution *c, const tx_expr *data, uint32_t place, uint32_t tap)
{
    const tx_expr *with[TX_MAX_AXES] = { 0 };
    with[place] = tx_var(c->pool, place, padded_extent(c, place));
    with[tap] = tx_int(c->pool, 0);
    const tx_expr *slid = tx_substitute(c->pool, data, with, TX_MAX_AXES);
    with[place] = tx_add(c->pool, variable(c, place), variable(c, tap));
    return tx_substitute(c->pool, slid, with, TX_MAX_AXES) == data ? slid : NULL;
}

/* Finds the axis among `places` that slides with a tap. */
static bool find_place(convolution *c, uint32_t which, uint32_t places)
{
    for (uint32_t axis = 0; axis < c->node->axes.rank; axis++) {
        const tx_expr *slid = places >> axis & 1 ? slide(c, c->data, axis, c->tap[which]) : NULL;
        if (slid) {
            c->place[which] = axis;
            c->data = slid;
            return true;
        }
    }
    return false;
}

typedef struct {
    tx_graph *graph;
    int depth;
    bool found;
} code_search;

static void note_codes(void *context, const tx_expr *e)
{
    code_search *search = context;
    if (e->op != TX_OP_LOAD || search->found)
        return;
    const tx_node *producer = tx_graph_source(search->graph, e)->producer;
    search->found = !tx_dtype_is_float(e->type);
    if (producer && search->depth < DEEPEST_DEQUANTIZING) {
        search->depth++;
        tx_node_visit_loads(search->graph, producer, note_codes, search);
        search->depth--;
    }
}

/* Such weights stay small on the device, which transforming them would undo. */
static bool is_quantized(tx_graph *graph, const tx_expr *weights)
{
    code_search search = { graph, 0, false };
    tx_visit(graph->pool, weights, note_codes, &search);
    return search.found;
}

static bool recognise(convolution *c)
{
    const tx_node *node = c->node;
    if (node->kind != TX_NODE_CONTRACT || !tx_graph_is_constant(c->graph, node->operands[1]) ||
        tx_multiplies_bytes(node) || is_quantized(c->graph, node->operands[1]))
        return false;
    uint32_t data = (uint32_t)node->operands[0]->slots, weights = (uint32_t)node->operands[1]->slots;
    uint32_t outputs = weights & ~node->inner;
    if (__builtin_popcount(node->inner) != 3 || (data & weights) != node->inner ||
        __builtin_popcount(outputs) != 1)
        return false;
    c->output = (uint32_t)__builtin_ctz(outputs);
    c->input = (uint32_t)__builtin_ctz(node->inner);
    c->data = node->operands[0];
    uint32_t taps = node->inner & ~(1U << c->input), places = data & ~node->inner;
    for (uint32_t which = 0; which < 2; which++, taps &= taps - 1) {
        c->tap[which] = (uint32_t)__builtin_ctz(taps);
        if (!tx_is_int(node->axes.at[c->tap[which]], TAPS) || !find_place(c, which, places))
            return false;
        places &= ~(1U << c->place[which]);
    }
    c->tiles.rank = node->axes.rank;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++) {
        int64_t step = axis == c->place[0] || axis == c->place[1] ? TILE : 1;
        c->tiles.at[axis] =
            weights >> axis & 1 ? tx_int(c->pool, 1) : tx_blocks(c->pool, node->axes.at[axis], step);
    }
    return true;
}

/* The time of the three launches over that of the one. A sum's terms come one after another, so a few long
 * sums leave a large GPU idle, and Winograd's sums are shorter. */
static double relative_cost(const convolution *c, const tx_target *target, bool counts_launches)
{
    double inputs = (double)tx_expected(c->pool, c->node->axes.at[c->input]);
    double outputs = (double)tx_expected(c->pool, c->node->axes.at[c->output]);
    double tiles = (double)tx_expected(c->pool, tx_dims_product(c->pool, &c->tiles));
    double elements = 2 * POINTS * tiles * (inputs + outputs) + (POINTS - TAPS * TAPS) * inputs * outputs;
    const double direct[TX_EVENT_COUNT] = {
        [TX_EVENT_OPERATION] = 2 * (double)tx_expected(c->pool, tx_dims_product(c->pool, &c->node->axes)),
        [TX_EVENT_SUM_TERM] = TAPS * TAPS * inputs,
    };
    const double transformed[TX_EVENT_COUNT] = { [TX_EVENT_OPERATION] = 2 * POINTS * tiles * inputs * outputs,
                                                 [TX_EVENT_TRANSFORMED_BYTE] = elements * sizeof(float),
                                                 [TX_EVENT_SUM_TERM] = inputs };
    double launches = counts_launches ? 2 * target->architecture->rates.launch_seconds : 0;
    return (tx_work_seconds(target, NULL, transformed) + launches) / tx_work_seconds(target, NULL, direct);
}

/* Lets the tuner see the choice. NULL if the work alone, without the launches, makes it hopeless. */
static tx_algorithm *offer(const convolution *c, const tx_pass_options *options)
{
    const double hopeless = 3;
    tx_algorithm *algorithm =
        relative_cost(c, options->target, false) < hopeless ? TX_NEW(c->graph->arena, tx_algorithm, 1) : NULL;
    if (!algorithm)
        return NULL;
    *algorithm = (tx_algorithm){ .names = { "direct", "winograd" },
                                 .usual = relative_cost(c, options->target, true) < 1 ? TX_WAY_SPECIAL
                                                                                      : TX_WAY_PLAIN };
    uint64_t key = tx_hash_string(tx_problem_key(c->graph, c->node), algorithm->names[TX_WAY_SPECIAL]);
    algorithm->problem = tx_hash_word(tx_hash_word(key, options->precision), tx_wants_images(options));
    algorithm->label = tx_arena_format(
        c->graph->arena, "conv_%" PRId64 "_to_%" PRId64 "_in_%" PRId64 "_tiles",
        tx_hint(c->pool, c->node->axes.at[c->input]), tx_hint(c->pool, c->node->axes.at[c->output]),
        tx_hint(c->pool, tx_dims_product(c->pool, &c->tiles)));
    return algorithm;
}

/* ---- The three transforms, each along rows and then along columns ---- */

/* values[which], for a `which` below SIDE. */
static const tx_expr *pick(tx_pool *pool, tx_dtype type, const tx_expr *which, const double values[SIDE])
{
    const tx_expr *e = tx_number(pool, type, values[SIDE - 1]);
    for (int i = SIDE - 1; i-- > 0;)
        e = tx_select(pool, tx_less(pool, which, tx_int(pool, i + 1)), tx_number(pool, type, values[i]), e);
    return e;
}

static tx_dims point_in_tile(tx_pool *pool)
{
    const tx_dims square = { 2, { tx_int(pool, SIDE), tx_int(pool, SIDE) } };
    return tx_unflatten(pool, tx_var(pool, POINT_AXIS, tx_int(pool, POINTS)), &square);
}

static const tx_expr *expand(const convolution *c, const tx_expr *body, const tx_dims *index,
                             const tx_expr *valid)
{
    return tx_graph_expand(c->graph, tx_access(c->pool, TX_OP_LOAD, TX_FLOAT32, 1, 0, valid, index), body);
}

/* B' d is (d0 - d2, d2 + d1, d2 - d1, d1 - d3). `index` starts as the tile's corner. */
static const tx_expr *transform_data(const convolution *c, tx_dims index, const tx_expr *valid,
                                     uint32_t which)
{
    static const double offsets[2][SIDE] = { { 0, 2, 2, 1 }, { 2, 1, 1, 3 } },
                        signs[SIDE] = { -1, 1, -1, -1 };
    if (which == 2)
        return expand(c, c->data, &index, valid);
    tx_pool *pool = c->pool;
    uint32_t place = c->place[which];
    const tx_expr *point = point_in_tile(pool).at[which], *corner = index.at[place], *terms[2];
    for (int i = 0; i < 2; i++) {
        index.at[place] = tx_add(pool, corner, pick(pool, TX_INT64, point, offsets[i]));
        const tx_expr *inside = tx_less(pool, index.at[place], padded_extent(c, place));
        terms[i] = transform_data(c, index, tx_and(pool, valid, inside), which + 1);
    }
    return tx_add(pool, terms[0], tx_mul(pool, pick(pool, TX_FLOAT32, point, signs), terms[1]));
}

/* G w is (w0, (w0 + w1 + w2) / 2, (w0 - w1 + w2) / 2, w2). */
static const tx_expr *transform_weights(const convolution *c, tx_dims index, uint32_t which)
{
    static const double columns[TAPS][SIDE] = { { 1, 0.5, 0.5, 0 }, { 0, 0.5, -0.5, 0 }, { 0, 0.5, 0.5, 1 } };
    tx_pool *pool = c->pool;
    if (which == 2)
        return tx_substitute(pool, c->node->operands[1], index.at, index.rank);
    const tx_expr *point = point_in_tile(pool).at[which], *sum = NULL;
    for (int tap = 0; tap < TAPS; tap++) {
        index.at[c->tap[which]] = tx_int(pool, tap);
        const tx_expr *term =
            tx_mul(pool, pick(pool, TX_FLOAT32, point, columns[tap]), transform_weights(c, index, which + 1));
        sum = sum ? tx_add(pool, sum, term) : term;
    }
    return sum;
}

/* A' m is (m0 + m1 + m2, m1 - m2 - m3), over the node's own axes. `point` numbers the part of the tile chosen
 * so far. */
static const tx_expr *transform_sums(const convolution *c, const tx_value *sums, const tx_expr *point,
                                     uint32_t which)
{
    static const double signs[SIDE] = { 1, -1, -1, -1 };
    tx_pool *pool = c->pool;
    if (which == 2) {
        tx_dims tile = tx_dims_vars(pool, &c->tiles, 0); /* zero along the axes of the weights */
        for (int i = 0; i < 2; i++)
            tile.at[c->place[i]] = tx_floor_div(pool, variable(c, c->place[i]), tx_int(pool, TILE));
        const tx_dims index = { 3, { point, tx_flatten(pool, &tile, &c->tiles), variable(c, c->output) } };
        return tx_graph_load(c->graph, sums, &index);
    }
    const tx_expr *within = tx_mod(pool, variable(c, c->place[which]), tx_int(pool, TILE)), *terms[TAPS];
    for (int i = 0; i < TAPS; i++)
        terms[i] = transform_sums(c, sums, tx_mad(pool, point, SIDE, tx_add(pool, within, tx_int(pool, i))),
                                  which + 1);
    return tx_add(pool, terms[0],
                  tx_mul(pool, pick(pool, TX_FLOAT32, within, signs), tx_add(pool, terms[1], terms[2])));
}

/* ---- The three nodes ---- */

static tx_value *add_data(const convolution *c, size_t position)
{
    tx_pool *pool = c->pool;
    const tx_dims shape = {
        3, { tx_int(pool, POINTS), tx_dims_product(pool, &c->tiles), c->node->axes.at[c->input] }
    };
    tx_dims own = tx_dims_vars(pool, &shape, 0), corner = tx_unflatten(pool, own.at[TILE_AXIS], &c->tiles);
    for (int i = 0; i < 2; i++)
        corner.at[c->place[i]] = tx_mul(pool, corner.at[c->place[i]], tx_int(pool, TILE));
    corner.at[c->input] = own.at[2];
    tx_value *data = tx_graph_add_value(c->graph, TX_FLOAT32, &shape);
    tx_insert_map(c->graph, position, data, transform_data(c, corner, tx_bool(pool, true), 0), c->node);
    return data;
}

static tx_value *add_products(const convolution *c, const tx_value *data, size_t position)
{
    tx_pool *pool = c->pool;
    tx_dims axes = { 4,
                     { tx_int(pool, POINTS), tx_dims_product(pool, &c->tiles), c->node->axes.at[c->output],
                       c->node->axes.at[c->input] } };
    tx_dims own = tx_dims_vars(pool, &axes, 0), weight = { .rank = c->node->axes.rank };
    weight.at[c->output] = own.at[OUTPUT_AXIS];
    weight.at[c->input] = own.at[INPUT_AXIS];
    const tx_dims datum = { 3, { own.at[POINT_AXIS], own.at[TILE_AXIS], own.at[INPUT_AXIS] } };
    tx_node products = { .kind = TX_NODE_CONTRACT,
                         .axes = axes,
                         .inner = 1U << INPUT_AXIS,
                         .operands = { tx_graph_load(c->graph, data, &datum),
                                       transform_weights(c, weight, 0) },
                         .result = c->node->result,
                         .store_count = 1 };
    axes.rank = own.rank = INPUT_AXIS;
    tx_value *sums = tx_graph_add_value(c->graph, TX_FLOAT32, &axes);
    products.stores[0] = (tx_store){ .value = sums, .index = own, .expr = products.result };
    tx_insert_node(c->graph, position, &products, c->node);
    return sums;
}

static void become_map(tx_pool *pool, tx_node *node, const tx_expr *result)
{
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].expr = tx_replace(pool, node->stores[i].expr, node->result, result);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (node->inner >> axis & 1)
            node->axes.at[axis] = tx_int(pool, 1);
    node->kind = TX_NODE_MAP;
    node->inner = 0;
    node->operands[0] = node->operands[1] = node->result = NULL;
}

void tx_use_winograd(tx_graph *graph, const tx_pass_options *options)
{
    const tx_target *target = options->target;
    if (tx_halves_mma(target) ||
        (tx_subgroup_mma(target, options->precision) && !tx_target_multiplies_in_registers(target)))
        return; /* on matrix units a multiplication costs too little */
    for (size_t i = 0; i < graph->nodes.count && tx_graph_status(graph, NULL) == TX_OK; i++) {
        tx_node *node = graph->nodes.at[i];
        convolution c = { .graph = graph, .pool = graph->pool, .node = node };
        if (!recognise(&c))
            continue;
        tx_algorithm *algorithm = offer(&c, options);
        node->algorithm = algorithm;
        if (!algorithm || tx_choose_way(algorithm, options) == TX_WAY_PLAIN)
            continue;
        const tx_value *sums = add_products(&c, add_data(&c, i), i + 1);
        become_map(c.pool, node, transform_sums(&c, sums, tx_int(c.pool, 0), 0));
    }
}
