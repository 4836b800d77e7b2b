/* A key is hidden if its score is so low, whatever its product, that it weighs exactly nothing beside a
 * visible one. Two reductions find each query's first and last visible key, and a third counts the keys that
 * the mask leaves as they are. They serve any mask: causal, sliding or padding, computed or given. Layers
 * with the same mask share them. */
#include "compiler/kernels/attention/mask.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"

/* Below these, finding the spans costs more than it saves. */
enum { FEWEST_KEYS = 512, FEWEST_QUERIES = 64 };

/* Masks are minus infinity or the lowest float. With the gap to a visible score, even a large product changes
 * nothing. */
static const double hidden_score = -1e36, visible_score = -1e30;

typedef struct {
    const tx_expr *mask, *is_plain; /* over the axes of `first`, and then the key */
    tx_value *first, *last, *plain;
} spans;

typedef struct {
    tx_graph *graph;
    TX_LIST(spans) known;
} pass;

static tx_value *add_reduction(tx_graph *graph, size_t *position, const tx_dims *axes, tx_reduce_kind kind,
                               const tx_expr *body)
{
    tx_dims shape = *axes;
    shape.rank--;
    tx_value *value = tx_graph_add_value(graph, TX_INT32, &shape);
    const tx_expr *result = tx_register(graph->pool, TX_RESULT_REGISTER, TX_INT32);
    const tx_node draft = { .kind = TX_NODE_REDUCE,
                            .axes = *axes,
                            .inner = 1U << shape.rank,
                            .operands = { body },
                            .result = result,
                            .reduce = kind,
                            .stores = { { value, tx_dims_vars(graph->pool, &shape, 0), result } },
                            .store_count = 1 };
    tx_insert_node(graph, *position, &draft, graph->nodes.at[*position]);
    ++*position;
    return value;
}

/* `first` is -1 if a key is neither hidden nor visible, as with a NaN, and `last` if none is visible. Such a
 * query keeps all its keys. */
static spans find_spans(pass *p, size_t *position, const tx_dims *axes, const tx_expr *mask,
                        const tx_expr *is_plain)
{
    for (size_t i = 0; i < p->known.count; i++)
        if (p->known.at[i].mask == mask && p->known.at[i].is_plain == is_plain)
            return p->known.at[i];
    tx_pool *pool = p->graph->pool;
    const tx_expr *keys = axes->at[axes->rank - 1],
                  *key = tx_cast(pool, TX_INT32, tx_var(pool, axes->rank - 1, keys));
    const tx_expr *is_hidden = tx_less(pool, mask, tx_number(pool, TX_FLOAT32, hidden_score));
    const tx_expr *is_visible = tx_less(pool, tx_number(pool, TX_FLOAT32, visible_score), mask);
    const tx_expr *beyond = tx_cast(pool, TX_INT32, keys);
    spans found = { .mask = mask, .is_plain = is_plain };
    found.first = add_reduction(
        p->graph, position, axes, TX_REDUCE_MIN,
        tx_select(pool, is_hidden, beyond, tx_select(pool, is_visible, key, tx_number(pool, TX_INT32, -1))));
    found.last = add_reduction(p->graph, position, axes, TX_REDUCE_MAX,
                               tx_select(pool, is_visible, key, tx_number(pool, TX_INT32, -1)));
    found.plain = add_reduction(p->graph, position, axes, TX_REDUCE_SUM, tx_cast(pool, TX_INT32, is_plain));
    (void)TX_APPEND(p->graph->arena, &p->known, found);
    return found;
}

static void bound(pass *p, size_t *position)
{
    tx_pool *pool = p->graph->pool;
    tx_node *node = p->graph->nodes.at[*position];
    uint32_t key = node->attention.key;
    const tx_mask parts = tx_find_mask(pool, node->operands[TX_OPERAND_SCORE], node->result);
    const tx_expr *keys = node->axes.at[key], *mask = parts.mask;
    if (!(mask->slots >> key & 1) || tx_expected(pool, keys) < FEWEST_KEYS || keys->hi > INT32_MAX ||
        tx_expected(pool, node->axes.at[node->attention.query]) < FEWEST_QUERIES)
        return;
    tx_dims axes = { 0 }, index = { 0 };
    const tx_expr *with[TX_MAX_AXES] = { 0 };
    for (uint32_t axis = 0; axis < node->axes.rank; axis++) {
        if (axis != key && (mask->slots | parts.is_plain->slots) >> axis & 1) {
            index.at[index.rank++] = tx_var(pool, axis, node->axes.at[axis]);
            with[axis] = tx_var(pool, axes.rank, node->axes.at[axis]);
            axes.at[axes.rank++] = node->axes.at[axis];
        }
    }
    with[key] = tx_var(pool, axes.rank, keys);
    axes.at[axes.rank++] = keys;
    spans found = find_spans(p, position, &axes, tx_substitute(pool, mask, with, TX_MAX_AXES),
                             tx_substitute(pool, parts.is_plain, with, TX_MAX_AXES));
    const tx_expr *first = tx_graph_load(p->graph, found.first, &index),
                  *last = tx_graph_load(p->graph, found.last, &index);
    const tx_expr *zero = tx_number(pool, TX_INT32, 0),
                  *end = tx_cast(pool, TX_INT32, tx_sub(pool, keys, tx_int(pool, 1)));
    /* A launch that is timed again may find other data in their memory, and must still end. */
    const tx_expr *is_sure = tx_and(pool, tx_binary(pool, TX_OP_LESS_EQUAL, zero, first),
                                    tx_and(pool, tx_binary(pool, TX_OP_LESS_EQUAL, first, last),
                                           tx_binary(pool, TX_OP_LESS_EQUAL, last, end)));
    node->operands[TX_OPERAND_FIRST_KEY] = tx_select(pool, is_sure, first, zero);
    node->operands[TX_OPERAND_LAST_KEY] = tx_select(pool, is_sure, last, end);
    const tx_expr *length =
        tx_sub(pool, node->operands[TX_OPERAND_LAST_KEY], node->operands[TX_OPERAND_FIRST_KEY]);
    node->operands[TX_OPERAND_IS_SOLID] =
        tx_cast(pool, TX_INT32, tx_less(pool, length, tx_graph_load(p->graph, found.plain, &index)));
}

void tx_bound_keys(tx_graph *graph)
{
    pass p = { .graph = graph };
    for (size_t i = 0; i < graph->nodes.count && tx_graph_status(graph, NULL) == TX_OK; i++)
        if (graph->nodes.at[i]->kind == TX_NODE_ATTENTION)
            bound(&p, &i);
}
