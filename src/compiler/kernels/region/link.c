/* Finds the axes along which the members of a region can be cut together. */
#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/region/region.h"

typedef struct {
    const tx_store *store;
    uint32_t axis;      /* of the reader */
    uint32_t positions; /* a bit for each of the tensor's, at which all loads so far have just that axis */
    bool is_read;
} reading;

static bool is_axis(const tx_expr *e, uint32_t axis)
{
    return e->op == TX_OP_VAR && e->value.i == axis;
}

static void note_load(void *context, const tx_expr *load)
{
    reading *r = context;
    if (load->value.i != r->store->value->id)
        return;
    r->is_read = true;
    for (uint32_t position = 0; position + 1 < load->count; position++)
        r->positions &= ~((uint32_t)!is_axis(load->args[1 + position], r->axis) << position);
}

/* The member's axis of which all later members read only their own stretch, or TX_NO_AXIS. */
static uint8_t find_axis(const tx_graph *graph, tx_region *region, uint32_t member, uint32_t place)
{
    tx_member *m = &region->members[member];
    const tx_expr *extent = region->members[region->count - 1].node->axes.at[region->axes.at[place]];
    uint32_t possible = tx_axes_of(m->node, ~m->node->inner).mask;
    for (uint32_t i = 0; i < m->node->store_count; i++) {
        reading r = { &m->node->stores[i], .positions = UINT32_MAX };
        for (uint32_t later = member + 1; later < region->count; later++) {
            r.axis = region->members[later].axes[place];
            tx_node_visit_loads(graph, region->members[later].node, note_load, &r);
        }
        uint32_t axes = 0;
        for (uint32_t position = 0; position < r.store->index.rank; position++) {
            const tx_expr *at = r.store->index.at[position];
            if (r.positions >> position & 1 && at->op == TX_OP_VAR && m->node->axes.at[at->value.i] == extent)
                axes |= 1U << at->value.i;
        }
        possible &= r.is_read ? axes : UINT32_MAX;
    }
    return possible ? (uint8_t)__builtin_ctz(possible) : TX_NO_AXIS;
}

static uint32_t find_local_stores(const tx_graph *graph, const tx_region *region, uint32_t member)
{
    const tx_node *node = region->members[member].node;
    uint32_t stores = 0;
    for (uint32_t i = 0; i < node->store_count; i++) {
        reading r = { .store = &node->stores[i] };
        for (uint32_t later = member + 1; later < region->count; later++)
            tx_node_visit_loads(graph, region->members[later].node, note_load, &r);
        stores |= (uint32_t)r.is_read << i;
    }
    return stores;
}

/* Groups that compute the same part of a member must not all write it out. */
bool tx_link_region(tx_graph *graph, tx_region *region)
{
    tx_member *last = &region->members[region->count - 1];
    region->axes = tx_axes_of(last->node, ~last->node->inner);
    region->cuttable = (1U << region->axes.count) - 1;
    for (uint32_t place = 0; place < region->axes.count; place++)
        last->axes[place] = region->axes.at[place];
    for (uint32_t member = region->count - 1; member-- > 0;) {
        tx_member *m = &region->members[member];
        m->local_stores = find_local_stores(graph, region, member);
        if (!m->local_stores ||
            __builtin_popcount(m->local_stores) + __builtin_popcount(m->kept_stores) > TX_MAX_STORES)
            return false;
        for (uint32_t place = 0; place < region->axes.count; place++) {
            m->axes[place] = find_axis(graph, region, member, place);
            region->cuttable &= ~((uint32_t)(m->axes[place] == TX_NO_AXIS && m->kept_stores) << place);
        }
    }
    return true;
}

/* An image's texels become the innermost axis of a buffer. */
static tx_layout local_layout(const tx_value *value, const tx_dims *shape)
{
    tx_layout layout = value->layout;
    if (layout.is_image) {
        for (uint32_t from = 0, to = 0; from < shape->rank; from++)
            if (value->layout.order[from] != layout.packed_axis)
                layout.order[to++] = value->layout.order[from];
        layout.order[shape->rank - 1] = layout.packed_axis;
        layout.lanes = (uint8_t)(TX_VECTOR_BYTES / tx_dtype_size(value->stored));
    }
    layout.is_image = layout.is_unaligned = false;
    layout.split = 0;
    return layout;
}

tx_value tx_region_tile(tx_pool *pool, const tx_region *region, const uint32_t *sizes, uint32_t member,
                        uint32_t store)
{
    const tx_member *m = &region->members[member];
    const tx_store *own = &m->node->stores[store];
    tx_value tile = {
        .type = own->value->type, .shape = own->value->shape, .stored = own->value->stored, .is_local = true
    };
    for (uint32_t place = 0; place < region->axes.count; place++)
        for (uint32_t position = 0; sizes[place] && position < tile.shape.rank; position++)
            if (is_axis(own->index.at[position], m->axes[place]))
                tile.shape.at[position] = tx_int(pool, sizes[place]);
    tile.layout = local_layout(own->value, &tile.shape);
    return tile;
}
