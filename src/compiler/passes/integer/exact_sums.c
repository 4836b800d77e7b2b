/* Keeps integer products exact where they multiply floats: a contraction sums parts that are short enough to
 * lose nothing, and a reduction adds those as integers. */
#include "base/integer.h"
#include "compiler/passes/insert.h"
#include "compiler/passes/passes.h"

/* A float holds every sum of this many products of two differences of bytes: 2^24 / 255^2. */
enum { EXACT_TERMS = 258 };

/* `e` with its variables replaced by `index`, and 0 unless `valid`. */
static const tx_expr *in_part(tx_graph *graph, const tx_expr *e, const tx_dims *index, const tx_expr *valid)
{
    return tx_graph_expand(graph, tx_access(graph->pool, TX_OP_LOAD, e->type, 1, 0, valid, index), e);
}

static void sum_floats(tx_pool *pool, tx_node *node)
{
    const tx_expr *sum = tx_register(pool, TX_RESULT_REGISTER, TX_FLOAT32);
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].expr =
            tx_replace(pool, node->stores[i].expr, node->result, tx_cast(pool, TX_INT32, sum));
    node->result = sum;
}

static void sum_integers(tx_node *node, const tx_expr *term)
{
    node->kind = TX_NODE_REDUCE;
    node->reduce = TX_REDUCE_SUM;
    node->has_merged_groups = false;
    node->operands[0] = term;
    node->operands[1] = NULL;
}

/* The inner axes are the last. The first of them comes to count the parts, and a new one follows it. */
static void sum_in_parts(tx_graph *graph, size_t position, uint32_t axis, int64_t length)
{
    tx_pool *pool = graph->pool;
    tx_node *node = graph->nodes.at[position], parts = *node;
    const tx_expr *depth = node->axes.at[axis];
    parts.axes.at[axis] = tx_blocks(pool, depth, length);
    parts.axes.at[axis + 1] = tx_int(pool, length);
    for (uint32_t i = axis + 1; i < node->axes.rank; i++)
        parts.axes.at[i + 1] = node->axes.at[i];
    parts.axes.rank++;
    parts.inner <<= 1;

    tx_dims own = tx_dims_vars(pool, &parts.axes, 0), index = own, shape = parts.axes;
    index.rank--;
    for (uint32_t i = axis + 1; i < index.rank; i++)
        index.at[i] = own.at[i + 1];
    const tx_expr *k = index.at[axis] = tx_mad(pool, own.at[axis], length, own.at[axis + 1]);
    parts.operands[0] = in_part(graph, node->operands[0], &index, tx_less(pool, k, depth));
    /* A guard would hide that the weights are quantized. */
    index.at[axis] = tx_binary(pool, TX_OP_MIN, k, tx_sub(pool, depth, tx_int(pool, 1)));
    parts.operands[1] = in_part(graph, node->operands[1], &index, tx_bool(pool, true));

    shape.rank = own.rank = axis + 1;
    parts.stores[0] = (tx_store){ tx_graph_add_value(graph, TX_INT32, &shape), own, node->result };
    parts.store_count = 1;
    sum_floats(pool, &parts);
    tx_insert_node(graph, position, &parts, node);
    node->axes = shape;
    node->inner = 1U << axis;
    sum_integers(node, tx_graph_load(graph, parts.stores[0].value, &own));
}

void tx_keep_sums_exact(tx_graph *graph)
{
    tx_pool *pool = graph->pool;
    for (size_t position = 0; position < graph->nodes.count; position++) {
        tx_node *node = graph->nodes.at[position];
        if (node->kind != TX_NODE_CONTRACT || node->result->type != TX_INT32 || tx_multiplies_bytes(node))
            continue;
        uint32_t axis = node->axes.rank - (uint32_t)__builtin_popcount(node->inner);
        int64_t taps = 1;
        for (uint32_t i = axis + 1; i < node->axes.rank && taps <= EXACT_TERMS; i++)
            taps *= tx_max(1, tx_fix(pool, node->axes.at[i]).i);
        int64_t length = taps <= EXACT_TERMS ? tx_floor_pow2(EXACT_TERMS / taps) : 0;
        if (!node->inner ||
            (length && tx_holds(pool, tx_less(pool, node->axes.at[axis], tx_int(pool, length + 1)))))
            sum_floats(pool, node);
        else if (length && axis < TX_MAX_RANK && node->axes.rank < TX_MAX_AXES)
            sum_in_parts(graph, position, axis, length);
        else
            sum_integers(node, tx_node_body(graph, node));
    }
}
