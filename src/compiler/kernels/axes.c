/* Groups of a node's axes. */
#include "compiler/kernels/axes.h"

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

void tx_axes_place(tx_register_tile *register_tile, const tx_axes *axes, const tx_expr *step, uint32_t block)
{
    tx_pool *pool = register_tile->code->pool;
    tx_dims counts = step_counts(pool, register_tile->node, axes, block),
            at = tx_unflatten(pool, step, &counts);
    for (uint32_t i = 0; i < axes->count; i++) {
        uint32_t size = i + 1 == axes->count ? block : 1;
        tx_register_tile_place(register_tile, axes->at[i], tx_mul(pool, at.at[i], tx_int(pool, size)), size);
    }
}
