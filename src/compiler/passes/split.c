/* Cuts what is too large for one allocation into pieces along one axis. A node whose result or weights are
 * too large becomes a node for each piece, and a load of a tensor that was cut becomes a choice among guarded
 * loads. Inputs and outputs are cut into the runs of rows that the runtime keeps them in. */
#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"
#include "ir/layout/pieces.h"

#include <string.h>

enum { PIECE_ALIGNMENT = 8, SHORTEST_ALIGNED = 64, MOST_PIECE_LOADS = 256 };

typedef struct {
    tx_graph *graph;
    tx_pool *pool;
    const tx_pass_options *options;
} splitter;

/* A range of `extent`, in `count` pieces of `length`; the last may be shorter. */
typedef struct {
    int64_t extent, length, count;
} cut;

typedef struct {
    tx_graph *graph;
    const tx_value *whole, *pieces[TX_MAX_PIECES];
    cut along;
    uint32_t axis;
    uint32_t merged; /* so many axes after the first are part of the first in the pieces */
} division;

/* How many allocations so many elements need, with room for their padding. */
static int64_t pieces_needed(const splitter *s, const tx_expr *elements, tx_dtype type)
{
    int64_t most = tx_max((int64_t)(s->options->target->max_alloc_bytes / 8 * 7 / tx_dtype_size(type)), 1);
    if (tx_holds(s->pool, tx_less(s->pool, elements, tx_int(s->pool, most + 1))))
        return 1;
    return tx_max(tx_ceil_div(tx_hint(s->pool, elements), most), 1); /* a pool that has failed gives zeros */
}

static int64_t pieces_of(const splitter *s, const tx_value *value)
{
    return pieces_needed(s, tx_dims_product(s->pool, &value->shape), value->stored);
}

/* The count is 0 if the extent cannot be cut so. */
static cut cut_into(tx_pool *pool, const tx_expr *extent, int64_t pieces)
{
    cut c = { .extent = tx_fix(pool, extent).i };
    c.length = tx_ceil_div(c.extent, pieces);
    if (c.length > SHORTEST_ALIGNED)
        c.length = tx_round_up(c.length, PIECE_ALIGNMENT);
    c.count = c.extent >= pieces && pieces <= TX_MAX_PIECES ? tx_ceil_div(c.extent, c.length) : 0;
    return c;
}

static tx_dims piece_shape(tx_pool *pool, const tx_dims *whole, uint32_t axis, cut along, int64_t piece)
{
    tx_dims shape = *whole;
    shape.at[axis] = tx_int(pool, tx_min(along.length, along.extent - piece * along.length));
    return shape;
}

/* Where each point of a piece lies in the whole. */
static tx_dims piece_index(tx_pool *pool, const tx_dims *shape, uint32_t axis, cut along, int64_t piece)
{
    tx_dims index = tx_dims_vars(pool, shape, 0);
    index.at[axis] = tx_add(pool, index.at[axis], tx_int(pool, piece * along.length));
    return index;
}

static tx_dims axis_range(const tx_dims *dims, uint32_t from, uint32_t to)
{
    tx_dims part = { 0 };
    while (from < to)
        part.at[part.rank++] = dims->at[from++];
    return part;
}

/* An index or a shape of the whole, with the merged axes replaced by `first`. */
static tx_dims merge(const division *d, const tx_dims *dims, const tx_expr *first)
{
    tx_dims merged = axis_range(dims, d->merged, dims->rank);
    merged.at[0] = first;
    return merged;
}

static const tx_expr *load_pieces(void *context, const tx_expr *e)
{
    const division *d = context;
    if (e->op != TX_OP_LOAD || e->value.i != d->whole->id)
        return e;
    tx_pool *pool = d->graph->pool;
    const tx_dims own = tx_access_index(e), rows = axis_range(&own, 0, d->merged + 1),
                  counts = axis_range(&d->whole->shape, 0, d->merged + 1);
    const tx_expr *all = NULL;
    for (int64_t i = 0; i < d->along.count; i++) {
        tx_dims index = merge(d, &own, tx_flatten(pool, &rows, &counts));
        index.at[d->axis] = tx_sub(pool, index.at[d->axis], tx_int(pool, i * d->along.length));
        const tx_expr *inside = tx_within(pool, index.at[d->axis], tx_int(pool, d->along.length));
        const tx_expr *part =
            tx_graph_load_if(d->graph, d->pieces[i], &index, tx_and(pool, e->args[0], inside));
        all = all ? tx_select(pool, inside, part, all) : part;
    }
    return all;
}

/* ---- Constants that kernels read as they are, such as embeddings ---- */

static const tx_expr *split_constant(void *context, const tx_expr *e)
{
    const splitter *s = context;
    const tx_value *whole = e->op == TX_OP_LOAD ? tx_graph_source(s->graph, e) : NULL;
    int64_t pieces = whole && whole->kind == TX_VALUE_CONSTANT ? pieces_of(s, whole) : 1;
    if (pieces == 1)
        return e;
    division d = { .graph = s->graph, .whole = whole };
    while (d.axis + 1 < whole->shape.rank && whole->shape.at[d.axis]->hi < pieces)
        d.axis++;
    d.along = cut_into(s->pool, whole->shape.at[d.axis], pieces);
    for (int64_t i = 0; i < d.along.count; i++) {
        tx_dims shape = piece_shape(s->pool, &whole->shape, d.axis, d.along, i);
        tx_dims index = piece_index(s->pool, &shape, d.axis, d.along, i);
        d.pieces[i] = tx_graph_table(s->graph, whole->type, &shape, tx_graph_load(s->graph, whole, &index));
    }
    return d.along.count ? load_pieces(&d, e) : e;
}

/* The operand that a product packs into a table of its own, or -1. */
static int weights_of(tx_graph *graph, const tx_node *node)
{
    for (int i = 0; i < 2 && node->kind == TX_NODE_CONTRACT; i++)
        if (tx_graph_is_constant(graph, node->operands[i]))
            return i;
    return -1;
}

static void split_constants(splitter *s, tx_node *node)
{
    int which = weights_of(s->graph, node);
    const tx_expr *weights = which >= 0 ? node->operands[which] : NULL;
    if (weights)
        node->operands[which] = NULL;
    tx_node_rewrite(s->graph, node, split_constant, s);
    if (weights)
        node->operands[which] = weights;
}

/* ---- Nodes ---- */

/* The index of a store that moves by `scale` at each step of a node's axis, as in a pixel shuffle. */
typedef struct {
    uint32_t index;
    int64_t scale; /* 0 if there is none */
} follower;

static follower index_along(tx_pool *pool, const tx_node *node, const tx_store *store, uint32_t axis)
{
    follower found = { 0 };
    const tx_expr *extent = node->axes.at[axis];
    for (uint32_t i = 0, users = 0; i < store->index.rank; i++) {
        if (!(store->index.at[i]->slots >> axis & 1))
            continue;
        const tx_expr *length = store->value->shape.at[i];
        int64_t scale = tx_hint(pool, length) / tx_max(tx_hint(pool, extent), 1);
        const tx_expr *rest = tx_mad(pool, tx_var(pool, axis, extent), -scale, store->index.at[i]);
        if (users++ > 0 || rest->slots >> axis & 1 || rest->lo < 0 || rest->hi >= scale ||
            tx_mul(pool, extent, tx_int(pool, scale)) != length)
            return (follower){ 0 };
        found = (follower){ i, scale };
    }
    return found;
}

/* The longest of `axes` that runs along an index of every store, or -1. */
static int choose_axis(const splitter *s, const tx_node *node, uint64_t axes)
{
    int best = -1;
    if (node->kind == TX_NODE_ATTENTION)
        axes &= ~((uint64_t)1 << node->attention.column);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++) {
        bool serves = (axes & ~(uint64_t)node->inner) >> axis & 1;
        for (uint32_t i = 0; i < node->store_count; i++)
            serves &= index_along(s->pool, node, &node->stores[i], axis).scale > 0;
        if (serves &&
            (best < 0 || tx_hint(s->pool, node->axes.at[axis]) > tx_hint(s->pool, node->axes.at[best])))
            best = (int)axis;
    }
    return best;
}

static void add_piece(const splitter *s, size_t position, const tx_node *whole, uint32_t axis, cut along,
                      int64_t piece, division *stores)
{
    tx_node node = *whole;
    node.axes = piece_shape(s->pool, &whole->axes, axis, along, piece);
    tx_dims shifted = piece_index(s->pool, &node.axes, axis, along, piece),
            own = tx_dims_vars(s->pool, &node.axes, 0);
    for (size_t i = 0; i < TX_MAX_OPERANDS; i++)
        if (node.operands[i])
            node.operands[i] = tx_substitute(s->pool, node.operands[i], shifted.at, shifted.rank);
    for (uint32_t i = 0; i < node.store_count; i++) {
        tx_store *store = &node.stores[i];
        division *d = &stores[i];
        tx_dims shape = piece_shape(s->pool, &d->whole->shape, d->axis, d->along, piece);
        d->pieces[piece] = store->value = tx_graph_add_value(s->graph, d->whole->type, &shape);
        store->value->name = d->whole->name;
        store->value->stored = !tx_value_is_fixed(d->whole) ? d->whole->stored : d->whole->type;
        store->value->needs_range = d->whole->needs_range;
        store->index.at[d->axis] = tx_substitute(s->pool, store->index.at[d->axis], own.at, own.rank);
        store->expr = tx_substitute(s->pool, store->expr, shifted.at, shifted.rank);
    }
    tx_insert_node(s->graph, position, &node, whole);
}

/* Puts the pieces after the node, which is left with nothing to store. */
static void split_node(const splitter *s, size_t position, uint32_t axis, cut along)
{
    tx_graph *graph = s->graph;
    tx_node *node = graph->nodes.at[position];
    division stores[TX_MAX_STORES] = { 0 };
    for (uint32_t i = 0; i < node->store_count; i++) {
        follower f = index_along(s->pool, node, &node->stores[i], axis);
        stores[i] = (division){ .graph = graph,
                                .whole = node->stores[i].value,
                                .axis = f.index,
                                .along = { along.extent * f.scale, along.length * f.scale, along.count } };
    }
    for (int64_t piece = 0; piece < along.count; piece++)
        add_piece(s, ++position, node, axis, along, piece, stores);
    for (uint32_t i = 0; i < node->store_count && tx_graph_status(graph, NULL) == TX_OK; i++) {
        tx_value *whole = node->stores[i].value;
        tx_dims index = tx_dims_vars(s->pool, &whole->shape, 0);
        if (tx_value_is_fixed(whole))
            tx_insert_map(graph, position + 1, whole,
                          load_pieces(&stores[i], tx_graph_load(graph, whole, &index)), node);
        for (size_t k = position + 1; !tx_value_is_fixed(whole) && k < graph->nodes.count; k++)
            tx_node_rewrite(graph, graph->nodes.at[k], load_pieces, &stores[i]);
    }
    node->store_count = 0;
}

static int64_t pieces_of_weights(const splitter *s, const tx_node *node, const tx_expr *weights)
{
    const tx_expr *elements = tx_int(s->pool, 1);
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (weights->slots >> axis & 1)
            elements = tx_mul(s->pool, elements, node->axes.at[axis]);
    return pieces_needed(s, elements, tx_precision_dtype(s->options->precision));
}

/* What cannot be cut is left for the memory planner to name. */
static void split_if_large(const splitter *s, size_t position)
{
    const tx_node *node = s->graph->nodes.at[position];
    int which = weights_of(s->graph, node);
    int64_t pieces = which >= 0 ? pieces_of_weights(s, node, node->operands[which]) : 1;
    uint64_t axes = pieces > 1 ? node->operands[which]->slots : UINT64_MAX;
    for (uint32_t i = 0; i < node->store_count; i++)
        if (!tx_value_is_fixed(node->stores[i].value))
            pieces = tx_max(pieces, pieces_of(s, node->stores[i].value));
    int axis = pieces > 1 ? choose_axis(s, node, axes) : -1;
    cut along = axis >= 0 ? cut_into(s->pool, node->axes.at[axis], pieces) : (cut){ 0 };
    if (along.count > 1)
        split_node(s, position, (uint32_t)axis, along);
}

/* ---- Inputs and outputs ---- */

/* Makes the port's pieces. False if it stays whole. */
static bool divide_port(const splitter *s, tx_value *port, division *d, tx_value **pieces)
{
    const tx_layout plain = tx_layout_plain();
    uint64_t limit = s->options->target->max_alloc_bytes;
    const tx_expr *most = tx_int(s->pool, tx_most_unsplit(port->type, limit));
    if (port->is_pinned || port->layout.is_image || port->shape.rank > TX_MAX_RANK ||
        memcmp(port->layout.order, plain.order, port->shape.rank) != 0 ||
        !tx_holds(s->pool, tx_less(s->pool, most, tx_dims_product(s->pool, &port->shape))))
        return false;
    tx_shape shape = { .type = port->type, .rank = port->shape.rank };
    for (uint32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = tx_fix(s->pool, port->shape.at[axis]).i;
    tx_pieces p = tx_pieces_of(&shape, limit);
    *d = (division){
        .graph = s->graph, .whole = port, .along = { p.rows, p.length, p.count }, .merged = p.axes - 1
    };
    for (uint32_t i = 0; i < p.count; i++) {
        tx_dims own = merge(d, &port->shape, tx_int(s->pool, tx_min(p.length, p.rows - i * p.length)));
        d->pieces[i] = pieces[i] = tx_graph_add_value(s->graph, port->type, &own);
        if (tx_graph_status(s->graph, NULL) != TX_OK)
            return false;
        pieces[i]->kind = port->kind;
        pieces[i]->name = port->name;
        pieces[i]->port = port->port;
        pieces[i]->piece = i + 1;
        pieces[i]->layout = port->layout;
        pieces[i]->needs_range = port->needs_range;
    }
    port->is_cut = p.count > 0;
    return port->is_cut;
}

static void split_input(const splitter *s, tx_value *input)
{
    division d;
    tx_value *pieces[TX_MAX_PIECES];
    if (!divide_port(s, input, &d, pieces))
        return;
    for (size_t i = 0; i < s->graph->nodes.count; i++)
        tx_node_rewrite(s->graph, s->graph->nodes.at[i], load_pieces, &d);
}

static const tx_expr *load_stand_in(void *context, const tx_expr *e)
{
    const division *d = context;
    if (e->op != TX_OP_LOAD || e->value.i != d->whole->id)
        return e;
    tx_dims index = tx_access_index(e);
    return tx_graph_load_if(d->graph, d->pieces[0], &index, e->args[0]);
}

/* The output's producer stores a stand-in, which is cut as any activation is. A map for each piece copies
 * from that or, if the producer is a map itself, does its work again, so that the stand-in may go unread. */
static void split_output(const splitter *s, tx_value *output)
{
    tx_graph *graph = s->graph;
    division d;
    tx_value *pieces[TX_MAX_PIECES];
    if (!divide_port(s, output, &d, pieces))
        return;
    tx_node *node = output->producer;
    tx_store *store = node->stores;
    while (store->value != output)
        store++;
    store->value = tx_graph_add_value(graph, output->type, &output->shape);
    store->value->name = output->name;
    store->value->producer = node;
    store->value->needs_range = output->needs_range;
    output->producer = NULL;
    size_t position = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        position = graph->nodes.at[i] == node ? i : position;
        tx_node_rewrite(graph, graph->nodes.at[i], load_stand_in,
                        &(division){ .graph = graph, .whole = output, .pieces = { store->value } });
    }
    const tx_dims whole = tx_dims_vars(s->pool, &output->shape, 0),
                  counts = axis_range(&output->shape, 0, d.merged + 1);
    const tx_expr *body = node->kind == TX_NODE_MAP && tx_dims_same(&store->index, &whole)
                              ? store->expr
                              : tx_graph_load(graph, store->value, &whole);
    for (int64_t i = 0; i < d.along.count; i++) {
        tx_dims own = piece_index(s->pool, &pieces[i]->shape, 0, d.along, i);
        tx_dims index = tx_unflatten(s->pool, own.at[0], &counts);
        for (uint32_t axis = 1; axis < own.rank; axis++)
            index.at[index.rank++] = own.at[axis];
        tx_insert_map(graph, ++position, pieces[i], tx_substitute(s->pool, body, index.at, index.rank), node);
    }
}

typedef struct {
    size_t first_piece, loads;
} piece_count;

static void count_piece(void *context, const tx_expr *load)
{
    piece_count *count = context;
    count->loads += (size_t)load->value.i >= count->first_piece;
}

/* A load that may land anywhere becomes one for each piece, in each piece of its node. With the many loads of
 * a search, the code would grow beyond what a driver can build. */
static void limit_loads(tx_graph *graph, const tx_node *node, size_t first_piece)
{
    piece_count count = { first_piece, 0 };
    if (node->store_count && graph->values.count > first_piece)
        tx_node_visit_loads(graph, node, count_piece, &count);
    if (count.loads > MOST_PIECE_LOADS)
        (void)tx_graph_fail(
            graph, TX_UNSUPPORTED,
            "node '%s': its tensors exceed one allocation, and it reads their pieces in more than %d places",
            node->origins.count ? node->origins.at[0] : "", MOST_PIECE_LOADS);
}

void tx_split_large(tx_graph *graph, const tx_pass_options *options)
{
    splitter s = { graph, graph->pool, options };
    size_t first_piece = graph->values.count;
    for (size_t i = 0; i < graph->outputs.count; i++)
        split_output(&s, graph->outputs.at[i]);
    for (size_t i = 0; i < graph->inputs.count; i++)
        split_input(&s, graph->inputs.at[i]);
    for (size_t i = 0; i < graph->nodes.count && tx_graph_status(graph, NULL) == TX_OK; i++) {
        if (tx_node_is_serial(graph->nodes.at[i]))
            continue;
        split_constants(&s, graph->nodes.at[i]);
        split_if_large(&s, i);
        limit_loads(graph, graph->nodes.at[i], first_piece);
    }
}
