/* Groups of a node's axes, and weights laid out to match. */
#include "compiler/kernels/axes.h"

#include "compiler/codegen/textures.h"
#include "compiler/kernels/quantized.h"

tx_axes tx_axes_of(const tx_node *node, uint32_t mask)
{
    tx_axes axes = { 0 };
    for (uint32_t place = 0; place < node->axes.rank; place++) {
        uint8_t axis = node->order[place];
        if (mask >> axis & 1 && !tx_is_int(node->axes.at[axis], 1)) {
            axes.at[axes.count++] = axis;
            axes.mask |= 1U << axis;
        }
    }
    return axes;
}

void tx_axes_append(tx_axes *axes, const tx_axes *more)
{
    for (uint32_t i = 0; i < more->count; i++)
        axes->at[axes->count++] = more->at[i];
    axes->mask |= more->mask;
}

uint32_t tx_axes_last(const tx_axes *axes)
{
    return axes->at[axes->count - 1];
}

static tx_dims step_counts(tx_pool *pool, const tx_node *node, const tx_axes *axes, uint32_t block)
{
    tx_dims counts = { .rank = axes->count };
    for (uint32_t i = 0; i < axes->count; i++)
        counts.at[i] = tx_blocks(pool, node->axes.at[axes->at[i]], i + 1 == axes->count ? block : 1);
    return counts;
}

const tx_expr *tx_axes_steps(tx_pool *pool, const tx_node *node, const tx_axes *axes, uint32_t block)
{
    tx_dims counts = step_counts(pool, node, axes, block);
    return tx_dims_product(pool, &counts);
}

void tx_axes_place(tx_patch *patch, const tx_axes *axes, const tx_expr *step, uint32_t block)
{
    tx_pool *pool = patch->code->pool;
    tx_dims counts = step_counts(pool, patch->node, axes, block), at = tx_unflatten(pool, step, &counts);
    for (uint32_t i = 0; i < axes->count; i++) {
        uint32_t size = i + 1 == axes->count ? block : 1;
        tx_patch_place(patch, axes->at[i], tx_mul(pool, at.at[i], tx_int(pool, size)), size);
    }
}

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
    if (tx_pack_codes(code->graph, node, weights, order, type, &codes))
        return tx_mul(pool, tx_sub(pool, codes.code, codes.zero), codes.scale);
    tx_value *table = tx_pack_table(code->graph, node, weights, order, block, type);
    if (block % TX_TEXEL_LANES == 0 && tx_wants_textures(code->graph, code->target, node))
        (void)tx_make_texture(pool, code->target, table);
    tx_dims vars = tx_dims_vars(pool, &node->axes, 0), index = { 0 };
    for (uint32_t i = 0; i < order->count; i++)
        if (weights->slots >> order->at[i] & 1)
            index.at[index.rank++] = vars.at[order->at[i]];
    return tx_access(pool, TX_OP_LOAD, weights->type, 1, table->id, tx_bool(pool, true), &index);
}
