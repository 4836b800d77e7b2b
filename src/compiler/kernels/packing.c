/* Packs constant weights in the order that a kernel reads them. */
#include "compiler/kernels/packing.h"

#include "compiler/codegen/textures.h"
#include "compiler/kernels/quantized.h"

tx_value *tx_pack_table(tx_graph *graph, const tx_node *node, const tx_expr *weights, const tx_axes *order,
                        uint32_t block, tx_dtype type)
{
    tx_pool *pool = graph->pool;
    tx_dims shape = { 0 }, from_table = tx_dims_vars(pool, &node->axes, 0);
    const tx_expr *inside = tx_bool(pool, true);
    for (uint32_t i = 0; i < order->count; i++) {
        uint32_t axis = order->at[i];
        if (!(weights->slots >> axis & 1))
            continue;
        const tx_expr *extent = node->axes.at[axis], *padded = extent;
        if (i + 1 == order->count)
            padded = tx_mul(pool, tx_blocks(pool, extent, block), tx_int(pool, block));
        from_table.at[axis] = tx_var(pool, shape.rank, padded);
        inside = tx_and(pool, inside, tx_less(pool, from_table.at[axis], extent));
        shape.at[shape.rank++] = padded;
    }
    const tx_expr *element = tx_access(pool, TX_OP_LOAD, weights->type, 1, 0, inside, &from_table);
    return tx_graph_table(graph, type, &shape, tx_graph_expand(graph, element, weights));
}

const tx_expr *tx_pack_weights(tx_code *code, const tx_node *node, const tx_expr *weights,
                               const tx_axes *order, uint32_t block, tx_dtype type)
{
    tx_pool *pool = code->pool;
    if (!(weights->has & TX_HAS_LOAD) || !weights->slots || !tx_graph_is_constant(code->graph, weights))
        return weights;
    tx_codes codes;
    tx_dtype computed = weights->type;
    if (tx_multiplies_bytes(node))
        weights = tx_cast(pool, type = TX_INT8, weights);
    else if (tx_pack_codes(code->graph, node, weights, order, type, &codes))
        return tx_mul(pool, tx_sub(pool, codes.code, codes.zero), codes.scale);
    tx_value *table = tx_pack_table(code->graph, node, weights, order, block, type);
    if (type != TX_INT8 && block % TX_TEXEL_LANES == 0 && tx_wants_textures(code->graph, code->target, node))
        (void)tx_make_texture(pool, code->target, table);
    tx_dims vars = tx_dims_vars(pool, &node->axes, 0), index = { 0 };
    for (uint32_t i = 0; i < order->count; i++)
        if (weights->slots >> order->at[i] & 1)
            index.at[index.rank++] = vars.at[order->at[i]];
    return tx_cast(pool, computed,
                   tx_access(pool, TX_OP_LOAD, weights->type, 1, table->id, tx_bool(pool, true), &index));
}
