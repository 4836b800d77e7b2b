/* Merges the narrow groups of a convolution into wider ones, whose weights are zero between them. Tensor
 * cores do the added work for nothing, and a group of eight channels or more is copied where a narrower one
 * is gathered. */
#include "compiler/passes/passes.h"

enum { NARROWEST_COPIED = 8, MERGED_WIDTH = 32, NONE = TX_MAX_AXES };

/* The first of these axes whose extent is a constant over 1. */
static uint32_t first_axis(const tx_node *node, uint64_t axes)
{
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (axes >> axis & 1 && node->axes.at[axis]->op == TX_OP_CONST && node->axes.at[axis]->value.i > 1)
            return axis;
    return NONE;
}

static void merge(tx_pool *pool, tx_node *node, uint32_t group, uint32_t column, uint32_t depth,
                  int64_t count)
{
    const tx_dims old = node->axes;
    const tx_expr *factor = tx_int(pool, count), *reading[TX_MAX_AXES] = { 0 }, *writing[TX_MAX_AXES] = { 0 };
    tx_dims axes = old;
    axes.at[group] = tx_floor_div(pool, old.at[group], factor);
    axes.at[column] = tx_mul(pool, old.at[column], factor);
    axes.at[depth] = tx_mul(pool, old.at[depth], factor);
    tx_dims at = tx_dims_vars(pool, &axes, 0);
    const tx_expr *read = tx_floor_div(pool, at.at[depth], old.at[depth]);
    const tx_expr *written = tx_floor_div(pool, at.at[column], old.at[column]);
    reading[group] = tx_mad(pool, at.at[group], count, read);
    writing[group] = tx_mad(pool, at.at[group], count, written);
    reading[depth] = writing[depth] = tx_mod(pool, at.at[depth], old.at[depth]);
    writing[column] = tx_mod(pool, at.at[column], old.at[column]);

    node->axes = axes;
    node->has_merged_groups = true;
    node->operands[0] = tx_substitute(pool, node->operands[0], reading, TX_MAX_AXES);
    node->operands[1] = tx_select(pool, tx_equal(pool, read, written),
                                  tx_substitute(pool, node->operands[1], writing, TX_MAX_AXES),
                                  tx_number(pool, TX_FLOAT32, 0));
    tx_store *store = &node->stores[0];
    for (uint32_t i = 0; i < store->index.rank; i++)
        store->index.at[i] = tx_substitute(pool, store->index.at[i], writing, TX_MAX_AXES);
}

void tx_merge_groups(tx_graph *graph, const tx_pass_options *options)
{
    if (!tx_precision_mma(options->target, options->precision))
        return;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tx_node *node = graph->nodes.at[i];
        if (node->kind != TX_NODE_CONTRACT || node->operands[1]->op != TX_OP_LOAD ||
            !tx_graph_is_constant(graph, node->operands[1]))
            continue;
        uint64_t a = node->operands[0]->slots, b = node->operands[1]->slots, outer = ~(uint64_t)node->inner;
        uint32_t group = first_axis(node, outer & a & b), column = first_axis(node, outer & b & ~a);
        uint32_t depth = (uint32_t)__builtin_ctz(node->inner | 1U << NONE); /* the channels come first */
        if (group == NONE || column == NONE || depth != first_axis(node, node->inner))
            continue;
        int64_t width = node->axes.at[depth]->value.i, count = MERGED_WIDTH / width;
        while (count > 1 &&
               (node->axes.at[group]->value.i % count != 0 || width * count % NARROWEST_COPIED != 0))
            count--;
        if (width < NARROWEST_COPIED && count > 1)
            merge(graph->pool, node, group, column, depth, count);
    }
}
