/* Moves maps into the epilogues of the nodes that feed them. The walk goes forward, so that a whole chain of
 * maps joins its anchor one by one, and a store is dropped once all its readers have joined. */
#include "compiler/passes/insert.h"
#include "compiler/passes/invert.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/weigh.h"

enum { MOST_SOURCES = 16, CHEAP_ARITHMETIC = 2, JOINED_REGISTER = TX_RESULT_REGISTER + 1 };

typedef struct {
    size_t position;    /* of its producer */
    size_t last_reader; /* before any fusion */
    bool is_read_from_memory;

    const tx_node *map;    /* that gave it before joining an anchor, or NULL */
    const tx_node *reader; /* after all fusion: the last, or NULL */
    bool has_other_readers;
} tensor_state;

typedef struct {
    tx_graph *graph;
    const tx_target *target;
    tensor_state *tensors;
    size_t position;
    const tx_expr *sources[MOST_SOURCES]; /* the map's loads of computed tensors */
    size_t source_count;
    bool has_too_many;
} fusion;

static void note_reader(void *context, const tx_expr *load)
{
    fusion *f = context;
    f->tensors[load->value.i].last_reader = f->position;
}

static void note_memory_read(void *context, const tx_expr *load)
{
    ((fusion *)context)->tensors[load->value.i].is_read_from_memory = true;
}

static void note_source(void *context, const tx_expr *load)
{
    fusion *f = context;
    if (tx_graph_source(f->graph, load)->kind != TX_VALUE_COMPUTED)
        return;
    f->has_too_many |= f->source_count == MOST_SOURCES;
    if (f->source_count < MOST_SOURCES)
        f->sources[f->source_count++] = load;
}

static const tx_store *find_store(const tx_node *node, const tx_value *value)
{
    for (uint32_t i = 0; i < node->store_count; i++)
        if (node->stores[i].value == value)
            return &node->stores[i];
    return NULL;
}

typedef struct {
    tx_graph *graph;
    const tx_node *anchor;
    bool failed;
} forwarding;

/* A load of what the anchor stores becomes the stored expression, if it is of this very point. */
static const tx_expr *forward_store(void *context, const tx_expr *e)
{
    forwarding *f = context;
    const tx_store *store = e->op == TX_OP_LOAD ? find_store(f->anchor, tx_graph_source(f->graph, e)) : NULL;
    if (!store)
        return e;
    tx_dims index = tx_access_index(e);
    f->failed |= !tx_is_int(e->args[0], true) || !tx_dims_same(&index, &store->index);
    return store->expr;
}

/* The map's store in terms of the anchor's axes, where `load` reads the anchor's point. */
static bool translate(tx_graph *graph, const tx_node *map, const tx_node *anchor, const tx_expr *load,
                      tx_store *out)
{
    tx_pool *pool = graph->pool;
    const tx_store *source = find_store(anchor, tx_graph_source(graph, load));
    tx_dims index = tx_access_index(load), point;
    if (!tx_is_int(load->args[0], true) ||
        !tx_invert_index(pool, &map->axes, &index, &source->value->shape, &source->index, &point))
        return false;
    /* A map stays free to be inlined, which needs its stores in their own order. */
    tx_dims vars = tx_dims_vars(pool, &anchor->axes, 0);
    if (anchor->kind == TX_NODE_MAP && !tx_dims_same(&point, &vars))
        return false;

    const tx_expr *joined = tx_register(pool, JOINED_REGISTER, load->type);
    const tx_expr *e =
        tx_substitute(pool, tx_replace(pool, map->stores[0].expr, load, joined), point.at, point.rank);
    forwarding others = { graph, anchor, false };
    e = tx_replace(pool, tx_rewrite(pool, e, forward_store, &others), joined, source->expr);
    *out = (tx_store){ map->stores[0].value, point, e };
    return !others.failed;
}

static bool is_needed(const fusion *f, const tx_value *value)
{
    const tensor_state *state = &f->tensors[value->id];
    return value->port >= 0 || state->is_read_from_memory || state->last_reader > f->position;
}

static bool try_anchor(fusion *f, tx_node *map, const tx_expr *load)
{
    tx_node *anchor = tx_graph_source(f->graph, load)->producer;
    size_t position = f->tensors[load->value.i].position;
    bool must_move = false, is_read = false;
    for (size_t i = 0; i < f->source_count; i++)
        must_move |= f->tensors[f->sources[i]->value.i].position > position;
    tx_store kept[TX_MAX_STORES + 1];
    uint32_t count = 0;
    for (uint32_t i = 0; i < anchor->store_count; i++) {
        is_read |= f->tensors[anchor->stores[i].value->id].is_read_from_memory;
        if (is_needed(f, anchor->stores[i].value))
            kept[count++] = anchor->stores[i];
    }
    if ((must_move && is_read) || tx_node_is_serial(anchor) || count == TX_MAX_STORES ||
        !tx_can_share_kernel(f->graph, f->target, anchor, map) ||
        !translate(f->graph, map, anchor, load, &kept[count++]))
        return false;

    f->graph->nodes.at[f->position] = NULL;
    f->tensors[map->stores[0].value->id].map = map;
    if (must_move) {
        f->graph->nodes.at[position] = NULL;
        position = f->position;
        f->graph->nodes.at[position] = anchor;
    }
    anchor->store_count = count;
    for (uint32_t i = 0; i < count; i++) {
        anchor->stores[i] = kept[i];
        kept[i].value->producer = anchor;
        f->tensors[kept[i].value->id].position = position;
    }
    tx_node_inherit(f->graph, anchor, map);
    tx_node_visit_loads(f->graph, anchor, note_memory_read, f);
    return true;
}

/* Tries the latest producer first, since joining it moves nothing. */
static bool join(fusion *f, tx_node *map)
{
    f->source_count = 0;
    f->has_too_many = false;
    tx_node_visit_loads(f->graph, map, note_source, f);
    for (uint32_t tried = 0; !f->has_too_many && tried != (1U << f->source_count) - 1;) {
        size_t best = MOST_SOURCES;
        for (size_t i = 0; i < f->source_count; i++)
            if (!(tried >> i & 1) &&
                (best == MOST_SOURCES || f->tensors[f->sources[i]->value.i].position >
                                             f->tensors[f->sources[best]->value.i].position))
                best = i;
        if (try_anchor(f, map, f->sources[best]))
            return true;
        tried |= 1U << best;
    }
    return false;
}

static void note_final_reader(void *context, const tx_expr *load)
{
    fusion *f = context;
    tensor_state *state = &f->tensors[load->value.i];
    const tx_node *reader = f->graph->nodes.at[f->position];
    state->has_other_readers |= state->reader && state->reader != reader;
    state->reader = reader;
}

static bool has_sibling(const tx_graph *graph, const tx_node *product)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tx_node *node = graph->nodes.at[i];
        if (node && node != product && node->kind == TX_NODE_CONTRACT &&
            node->operands[0] == product->operands[0])
            return true;
    }
    return false;
}

/* A second store gains nothing if only a map reads it, which could as well read the first, as in a rotary
 * embedding. Its own map then returns, to be inlined there. It goes straight after the anchor, since the
 * reader may have joined a node that stands before the map's former place. So does a copy to an output, as
 * to an empty cache, which would keep siblings from merging, and so from sharing their weights with other
 * plans. */
static void drop_second_store(fusion *f, tx_node *anchor)
{
    const tx_value *first = anchor->stores[0].value;
    const tx_value *second = anchor->stores[1].value;
    const tensor_state *state = &f->tensors[second->id];
    bool is_for_map = !tx_value_is_fixed(second) && state->reader && !state->has_other_readers &&
                      state->reader->kind == TX_NODE_MAP;
    bool is_copy = second->port >= 0 && anchor->stores[1].expr == anchor->stores[0].expr &&
                   has_sibling(f->graph, anchor);
    if (!state->map || !(is_for_map || is_copy) || !f->tensors[first->id].reader ||
        tx_weigh(f->graph, state->map->stores[0].expr).arithmetic > CHEAP_ARITHMETIC)
        return;
    f->source_count = 0;
    tx_node_visit_loads(f->graph, state->map, note_source, f);
    for (size_t i = 0; i < f->source_count; i++) {
        const tx_value *source = tx_graph_source(f->graph, f->sources[i]);
        if (source != first && source->producer == anchor)
            return;
    }
    tx_insert_node(f->graph, f->position + 1, state->map, state->map);
    anchor->store_count = 1;
}

void tx_fuse_epilogues(tx_graph *graph, const tx_pass_options *options)
{
    fusion f = { .graph = graph,
                 .target = options->target,
                 .tensors = TX_NEW(graph->arena, tensor_state, graph->values.count) };
    if (!f.tensors)
        return;
    for (f.position = 0; f.position < graph->nodes.count; f.position++)
        tx_node_visit_loads(graph, graph->nodes.at[f.position], note_reader, &f);
    for (f.position = 0; f.position < graph->nodes.count; f.position++) {
        tx_node *node = graph->nodes.at[f.position];
        if (node->kind == TX_NODE_MAP && !node->check && join(&f, node))
            continue;
        f.tensors[node->stores[0].value->id].position = f.position;
        tx_node_visit_loads(graph, node, note_memory_read, &f);
    }
    for (f.position = 0; f.position < graph->nodes.count; f.position++)
        if (graph->nodes.at[f.position])
            tx_node_visit_loads(graph, graph->nodes.at[f.position], note_final_reader, &f);
    for (f.position = 0; f.position < graph->nodes.count; f.position++) {
        tx_node *node = graph->nodes.at[f.position];
        if (node && node->kind == TX_NODE_CONTRACT && node->store_count == 2)
            drop_second_store(&f, node);
    }
}
