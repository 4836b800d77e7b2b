/* Short forms of the common operations, and shapes and indices. */
#include "ir/expr/expr.h"

const tx_expr *tx_add(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_ADD, a, b);
}

const tx_expr *tx_sub(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_SUB, a, b);
}

const tx_expr *tx_mul(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_MUL, a, b);
}

const tx_expr *tx_and(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_AND, a, b);
}

const tx_expr *tx_less(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_LESS, a, b);
}

const tx_expr *tx_equal(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_EQUAL, a, b);
}

const tx_expr *tx_floor_div(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_FLOOR_DIV, a, b);
}

const tx_expr *tx_mod(tx_pool *pool, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(pool, TX_OP_MOD, a, b);
}

const tx_expr *tx_mad(tx_pool *pool, const tx_expr *a, int64_t scale, const tx_expr *b)
{
    return tx_add(pool, tx_mul(pool, a, tx_int(pool, scale)), b);
}

const tx_expr *tx_blocks(tx_pool *pool, const tx_expr *extent, int64_t block)
{
    return tx_floor_div(pool, tx_add(pool, extent, tx_int(pool, block - 1)), tx_int(pool, block));
}

const tx_expr *tx_within(tx_pool *pool, const tx_expr *index, const tx_expr *extent)
{
    const tx_expr *natural = tx_binary(pool, TX_OP_LESS_EQUAL, tx_number(pool, index->type, 0), index);
    return tx_and(pool, natural, tx_less(pool, index, extent));
}

tx_dims tx_shape_dims(tx_pool *pool, const tx_shape *shape)
{
    tx_dims dims = { .rank = shape->rank };
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        dims.at[axis] = tx_int(pool, shape->dims[axis]);
    return dims;
}

const tx_expr *tx_dims_product(tx_pool *pool, const tx_dims *dims)
{
    const tx_expr *product = tx_int(pool, 1);
    for (uint32_t axis = 0; axis < dims->rank; axis++)
        product = tx_mul(pool, product, dims->at[axis]);
    return product;
}

bool tx_dims_same(const tx_dims *a, const tx_dims *b)
{
    if (a->rank != b->rank)
        return false;
    for (uint32_t axis = 0; axis < a->rank; axis++)
        if (a->at[axis] != b->at[axis])
            return false;
    return true;
}

tx_dims tx_dims_vars(tx_pool *pool, const tx_dims *extents, uint32_t first)
{
    tx_dims vars = { .rank = extents->rank };
    for (uint32_t axis = 0; axis < extents->rank; axis++)
        vars.at[axis] = tx_var(pool, first + axis, extents->at[axis]);
    return vars;
}

const tx_expr *tx_flatten(tx_pool *pool, const tx_dims *index, const tx_dims *shape)
{
    const tx_expr *position = tx_int(pool, 0);
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        position = tx_add(pool, tx_mul(pool, position, shape->at[axis]), index->at[axis]);
    return position;
}

tx_dims tx_unflatten(tx_pool *pool, const tx_expr *position, const tx_dims *shape)
{
    tx_dims index = { .rank = shape->rank };
    for (uint32_t axis = shape->rank; axis-- > 1;) {
        index.at[axis] = tx_mod(pool, position, shape->at[axis]);
        position = tx_floor_div(pool, position, shape->at[axis]);
    }
    if (shape->rank > 0)
        index.at[0] = position;
    return index;
}
