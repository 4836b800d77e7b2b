/* Storage layouts as index maps and size rules. */
#include "ir/layout/layout.h"

#include "base/hash.h"

tx_layout tx_layout_plain(void)
{
    tx_layout layout = { .lanes = 1 };
    for (int axis = 0; axis < TX_MAX_AXES; axis++)
        layout.order[axis] = (uint8_t)axis;
    return layout;
}

uint64_t tx_form_hash(uint64_t seed, const tx_form *form)
{
    seed = tx_hash_word(seed, form->is_ones);
    return tx_hash_bytes(tx_hash_word(tx_hash_word(tx_hash_word(seed, form->type), form->stored), form->rank),
                         &form->layout, sizeof form->layout);
}

static bool is_packed(const tx_layout *layout, uint32_t axis)
{
    return layout->lanes > 1 && layout->packed_axis == axis;
}

/* The extents of order[from .. to), the packed one in blocks. */
static tx_dims ordered_shape(tx_pool *pool, const tx_layout *layout, const tx_dims *shape, uint32_t from,
                             uint32_t to)
{
    tx_dims out = { 0 };
    for (uint32_t place = from; place < to; place++) {
        uint32_t axis = layout->order[place];
        out.at[out.rank++] = tx_blocks(pool, shape->at[axis], is_packed(layout, axis) ? layout->lanes : 1);
    }
    return out;
}

static const tx_expr *position(tx_pool *pool, const tx_layout *layout, const tx_dims *shape,
                               const tx_dims *index, uint32_t from, uint32_t to)
{
    tx_dims extents = ordered_shape(pool, layout, shape, from, to), at = { 0 };
    for (uint32_t place = from; place < to; place++) {
        uint32_t axis = layout->order[place];
        at.at[at.rank++] = is_packed(layout, axis)
                               ? tx_floor_div(pool, index->at[axis], tx_int(pool, layout->lanes))
                               : index->at[axis];
    }
    return tx_flatten(pool, &at, &extents);
}

tx_dims tx_layout_address(tx_pool *pool, const tx_layout *layout, const tx_dims *shape, const tx_dims *index)
{
    const tx_expr *lane = layout->lanes > 1
                              ? tx_mod(pool, index->at[layout->packed_axis], tx_int(pool, layout->lanes))
                              : tx_int(pool, 0);
    if (layout->is_image)
        return (tx_dims){ 3,
                          { position(pool, layout, shape, index, layout->split, shape->rank),
                            position(pool, layout, shape, index, 0, layout->split), lane } };
    const tx_expr *block = position(pool, layout, shape, index, 0, shape->rank);
    return (tx_dims){ 1, { tx_mad(pool, block, layout->lanes, lane) } };
}

tx_dims tx_layout_size(tx_pool *pool, const tx_layout *layout, const tx_dims *shape)
{
    uint32_t split = layout->is_image ? layout->split : 0;
    tx_dims rows = ordered_shape(pool, layout, shape, 0, split);
    tx_dims columns = ordered_shape(pool, layout, shape, split, shape->rank);
    const tx_expr *width = tx_dims_product(pool, &columns);
    if (layout->is_image)
        return (tx_dims){ 2, { width, tx_dims_product(pool, &rows) } };
    return (tx_dims){ 1, { tx_mul(pool, width, tx_int(pool, layout->lanes)) } };
}

static const tx_expr *is_at_most(tx_pool *pool, const tx_expr *size, uint64_t limit)
{
    return tx_less(pool, size, tx_int(pool, (int64_t)limit + 1));
}

bool tx_layout_fits(tx_pool *pool, const tx_target *target, const tx_dims *shape, tx_dtype stored,
                    const tx_layout *layout)
{
    tx_dims size = tx_layout_size(pool, layout, shape);
    uint64_t unit_bytes = tx_dtype_size(stored) * (layout->is_image ? TX_TEXEL_LANES : 1);
    const tx_expr *fits =
        is_at_most(pool, tx_dims_product(pool, &size), target->max_alloc_bytes / unit_bytes);
    if (layout->is_image)
        fits = tx_and(pool, fits,
                      tx_and(pool, is_at_most(pool, size.at[0], target->max_image_width),
                             is_at_most(pool, size.at[1], target->max_image_height)));
    return tx_holds(pool, fits);
}

bool tx_layout_fit_image(tx_pool *pool, const tx_target *target, const tx_dims *shape, tx_dtype stored,
                         tx_layout *layout)
{
    if (!target->images || (stored != TX_FLOAT32 && stored != TX_FLOAT16))
        return false;
    layout->is_image = true;
    layout->lanes = TX_TEXEL_LANES;
    for (uint32_t attempt = 0; attempt <= shape->rank; attempt++) {
        if (tx_layout_fits(pool, target, shape, stored, layout))
            return true;
        layout->split = (uint8_t)((layout->split + 1) % (shape->rank + 1));
    }
    return false;
}

void tx_layout_print(tx_text *text, const tx_layout *layout, uint32_t rank)
{
    tx_text_add(text, "%s(", layout->is_image ? "image" : "buffer");
    for (uint32_t place = 0; place < rank; place++) {
        bool starts_column = layout->is_image && place == layout->split;
        tx_text_add(text, "%s%s%d", place ? " " : "", starts_column ? "| " : "", layout->order[place]);
        if (is_packed(layout, layout->order[place]))
            tx_text_add(text, "/%d", layout->lanes);
    }
    tx_text_add(text, ")");
}
