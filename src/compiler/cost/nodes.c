/* Counts a node's events from its axes alone. */
#include "compiler/cost/nodes.h"

#include "base/dtype.h"

double tx_node_operations(const tx_graph *graph, const tx_node *node,
                          int64_t (*size)(const tx_pool *, const tx_expr *))
{
    double points = 1;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        points *= (double)size(graph->pool, node->axes.at[axis]);
    if (node->kind != TX_NODE_ATTENTION)
        return node->kind == TX_NODE_CONTRACT ? 2 * points : points;
    double depth = (double)size(graph->pool, node->axes.at[node->attention.depth]);
    double columns = (double)size(graph->pool, node->axes.at[node->attention.column]);
    return 2 * (points / depth + points / columns);
}

const tx_mma *tx_node_mma(const tx_target *target, tx_precision precision, const tx_node *node)
{
    if (tx_multiplies_bytes(node))
        return target->dialect ? tx_bytes_mma(target) : NULL;
    if (node->is_split)
        return tx_split_mma(target, precision);
    bool is_product = node->kind == TX_NODE_CONTRACT ? node->operands[1]->slots & ~node->operands[0]->slots
                                                     : node->kind == TX_NODE_ATTENTION;
    return is_product ? tx_precision_mma(target, precision) : NULL;
}

static double count_elements(const tx_graph *graph, const tx_node *node)
{
    double elements =
        tx_node_points(graph, node, node->kind == TX_NODE_NORM ? UINT64_MAX : ~(uint64_t)node->inner);
    for (size_t i = 0; i <= TX_OPERAND_V; i++)
        elements += node->operands[i] ? tx_node_points(graph, node, node->operands[i]->slots) : 0;
    return node->kind == TX_NODE_MAP ? 2 * elements : elements;
}

double tx_node_seconds(const tx_graph *graph, const tx_target *target, tx_precision precision,
                       const tx_node *node)
{
    const tx_mma *mma = tx_node_mma(target, precision, node);
    double counts[TX_EVENT_COUNT] = {
        [TX_EVENT_NODE] = 1,
        [TX_EVENT_BYTE] = count_elements(graph, node) * (double)tx_dtype_size(tx_precision_dtype(precision)),
    };
    counts[mma ? TX_EVENT_MATRIX_OPERATION : TX_EVENT_OPERATION] =
        (mma && node->is_split ? 3 : 1) * tx_node_operations(graph, node, tx_expected);
    return tx_work_seconds(target, mma, counts);
}
