/* Chooses where matrix instructions give the accuracy of floats, by three products of narrow pieces. */
#include "compiler/kernels/quantized.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/tables.h"

/* Weights are split when they are packed, so they must be a whole table. Quantized ones stay quantized. */
static bool has_float_weights(tx_graph *graph, const tx_node *node)
{
    const tx_expr *weights = node->operands[1];
    if (!tx_has_constant_weights(graph, node) || tx_multiplies_bytes(node) || tx_has_codes(graph, weights) ||
        !(weights->slots & ~node->operands[0]->slots))
        return false;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if ((node->inner & ~weights->slots) >> axis & 1 && !tx_is_int(node->axes.at[axis], 1))
            return false;
    return true;
}

/* A plan for a few rows holds the same weights unsplit, so there must be room for both. */
static bool has_room(tx_graph *graph, const tx_target *target)
{
    double weights = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tx_node *node = graph->nodes.at[i];
        if (node->kind == TX_NODE_CONTRACT && has_float_weights(graph, node))
            weights += tx_node_points(graph, node, node->operands[1]->slots);
    }
    return weights * sizeof(float) <= (double)target->max_alloc_bytes;
}

void tx_split_operands(tx_graph *graph, const tx_pass_options *options)
{
    if (!tx_split_mma(options->target, options->precision))
        return;
    bool splits_weights = has_room(graph, options->target);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tx_node *node = graph->nodes.at[i];
        if (node->kind == TX_NODE_ATTENTION)
            node->is_split = true;
        else if (node->kind == TX_NODE_CONTRACT)
            node->is_split = splits_weights && has_float_weights(graph, node);
    }
}
