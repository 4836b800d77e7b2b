/* A strided convolution of a few channels of bytes would gather them one by one. Space to depth makes the
 * phases of the stride channels, so that a tap is a whole chunk, and the stride becomes 1. */
#include "base/integer.h"
#include "compiler/kernels/axes.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/weigh.h"

enum { CHANNELS = 16, LARGEST_STRIDE = 4, FEWEST_PLACES = 1 << 16 };

typedef struct {
    uint32_t place, tap; /* axes */
    int64_t stride;
} window;

typedef struct {
    window at[TX_MAX_AXES];
    uint32_t count, channel;
    int64_t channels; /* with all phases */
} convolution;

/* Whether the next place sees what this one sees a stride of taps further on. */
static bool slides(tx_pool *pool, const tx_node *node, window w)
{
    const tx_expr *places = node->axes.at[w.place], *taps = node->axes.at[w.tap];
    if (places->lo < 2 || taps->op != TX_OP_CONST || taps->lo <= w.stride)
        return false;
    const tx_expr *place = tx_var(pool, w.place, tx_sub(pool, places, tx_int(pool, 1)));
    const tx_expr *tap = tx_var(pool, w.tap, tx_int(pool, taps->lo - w.stride));
    const tx_expr *next[TX_MAX_AXES] = { 0 }, *further[TX_MAX_AXES] = { 0 };
    next[w.place] = tx_add(pool, place, tx_int(pool, 1));
    next[w.tap] = tap;
    further[w.place] = place;
    further[w.tap] = tx_add(pool, tap, tx_int(pool, w.stride));
    return tx_substitute(pool, node->operands[0], next, TX_MAX_AXES) ==
           tx_substitute(pool, node->operands[0], further, TX_MAX_AXES);
}

static bool find_window(tx_pool *pool, const tx_node *node, uint32_t tap, window *out)
{
    uint64_t rows = node->operands[0]->slots & ~node->operands[1]->slots & ~(uint64_t)node->inner;
    for (uint32_t place = 0; place < node->axes.rank; place++)
        for (*out = (window){ place, tap, 2 }; rows >> place & 1 && out->stride <= LARGEST_STRIDE;
             out->stride++)
            if (slides(pool, node, *out))
                return true;
    return false;
}

static bool find_convolution(tx_graph *graph, const tx_node *node, convolution *out)
{
    const tx_axes inner = tx_axes_of(node, node->inner);
    *out = (convolution){ .channels = 1 };
    uint32_t places = 0;
    for (uint32_t i = 0; i < inner.count; i++) {
        window *w = &out->at[out->count];
        bool is_window = find_window(graph->pool, node, inner.at[i], w) && !(places >> w->place & 1);
        out->channel = is_window ? out->channel : inner.at[i];
        out->channels *= is_window ? w->stride : node->axes.at[inner.at[i]]->hi;
        places |= is_window ? 1U << w->place : 0;
        out->count += is_window;
    }
    return out->count + 1 == inner.count && out->channels <= CHANNELS && 2 * out->channels > CHANNELS &&
           tx_node_points(graph, node, node->operands[0]->slots & ~(uint64_t)node->inner) >= FEWEST_PLACES;
}

static const tx_expr *below(tx_pool *pool, const tx_expr *index, const tx_expr *extent)
{
    return tx_binary(pool, TX_OP_MIN, index, tx_sub(pool, extent, tx_int(pool, 1)));
}

/* Gives each window's phase and, after those, the old channel. Extra channels repeat the last. */
static tx_dims split_channel(tx_pool *pool, const tx_node *node, const convolution *c, const tx_expr *channel)
{
    tx_dims extents = { c->count + 1, { 0 } };
    for (uint32_t i = 0; i < c->count; i++)
        extents.at[i] = tx_int(pool, c->at[i].stride);
    extents.at[c->count] = node->axes.at[c->channel];
    return tx_unflatten(pool, below(pool, channel, tx_int(pool, c->channels)), &extents);
}

static const tx_expr *regroup_weights(tx_pool *pool, const tx_node *node, const convolution *c,
                                      const tx_dims *vars)
{
    const tx_dims digits = split_channel(pool, node, c, vars->at[c->channel]);
    const tx_expr *with[TX_MAX_AXES] = { 0 },
                  *is_real = tx_less(pool, vars->at[c->channel], tx_int(pool, c->channels));
    with[c->channel] = digits.at[c->count];
    for (const window *w = c->at; w < c->at + c->count; w++) {
        const tx_expr *tap = tx_mad(pool, vars->at[w->tap], w->stride, digits.at[w - c->at]);
        is_real = tx_and(pool, is_real, tx_less(pool, tap, node->axes.at[w->tap]));
        with[w->tap] = below(pool, tap, node->axes.at[w->tap]);
    }
    return tx_select(pool, is_real, tx_substitute(pool, node->operands[1], with, TX_MAX_AXES),
                     tx_number(pool, TX_INT32, 0));
}

/* A map that quantizes the input costs less a second time than its codes do on their way through memory. */
static const tx_expr *inline_quantizing(void *context, const tx_expr *e)
{
    tx_graph *graph = context;
    const tx_node *map = e->op == TX_OP_LOAD ? tx_graph_source(graph, e)->producer : NULL;
    if (!map || map->kind != TX_NODE_MAP || map->store_count != 1 || map->check ||
        !tx_dims_same(&map->axes, &map->stores[0].value->shape) ||
        tx_weigh(graph, map->stores[0].expr).loads != 1)
        return e;
    return tx_graph_expand(graph, e, map->stores[0].expr);
}

static void regroup(tx_graph *graph, size_t position, const convolution *c)
{
    tx_pool *pool = graph->pool;
    tx_node *node = graph->nodes.at[position];
    tx_dims axes = node->axes, shape = { 0 }, index = { 0 };
    axes.at[c->channel] = tx_int(pool, CHANNELS);
    for (const window *w = c->at; w < c->at + c->count; w++)
        axes.at[w->tap] = tx_blocks(pool, axes.at[w->tap], w->stride);
    const tx_dims vars = tx_dims_vars(pool, &axes, 0);
    tx_dims extents = axes, reads = vars;
    for (const window *w = c->at; w < c->at + c->count; w++) {
        extents.at[w->place] = tx_add(pool, axes.at[w->place], tx_int(pool, axes.at[w->tap]->lo - 1));
        reads.at[w->place] = tx_add(pool, vars.at[w->place], vars.at[w->tap]);
    }
    const tx_expr *with[TX_MAX_AXES] = { 0 };
    for (uint32_t axis = 0; axis < axes.rank; axis++)
        if (axis == c->channel || (node->operands[0]->slots & ~(uint64_t)node->inner) >> axis & 1) {
            with[axis] = tx_var(pool, shape.rank, extents.at[axis]);
            shape.at[shape.rank++] = extents.at[axis];
            index.at[index.rank++] = reads.at[axis];
        }
    const tx_dims digits = split_channel(pool, node, c, with[c->channel]);
    with[c->channel] = digits.at[c->count];
    for (const window *w = c->at; w < c->at + c->count; w++) {
        const tx_expr *place = below(pool, with[w->place], axes.at[w->place]);
        with[w->tap] =
            below(pool, tx_mad(pool, tx_sub(pool, with[w->place], place), w->stride, digits.at[w - c->at]),
                  node->axes.at[w->tap]);
        with[w->place] = place;
    }
    tx_value *phases = tx_graph_add_value(graph, node->data_codes, &shape);
    phases->is_pinned = true; /* with its channels last */
    const tx_expr *code = tx_substitute(pool, node->operands[0], with, TX_MAX_AXES);
    tx_insert_map(graph, position, phases,
                  tx_cast(pool, phases->type, tx_rewrite(pool, code, inline_quantizing, graph)), node);
    node->operands[0] = tx_cast(pool, TX_INT32, tx_graph_load(graph, phases, &index));
    node->operands[1] = regroup_weights(pool, node, c, &vars);
    node->axes = axes;
}

void tx_separate_phases(tx_graph *graph, const tx_pass_options *options)
{
    convolution c;
    for (size_t i = graph->nodes.count; options->target->dialect && i-- > 0;)
        if (tx_multiplies_bytes(graph->nodes.at[i]) && find_convolution(graph, graph->nodes.at[i], &c))
            regroup(graph, i, &c);
}
