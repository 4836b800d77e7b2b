/* Builds a region's kernel: a nest for each member, whose tensors for later members are tiles in local
 * memory. */
#include "compiler/kernels/region/region.h"

typedef struct {
    tx_graph *graph;
    uint32_t count;
    const tx_value *wholes[TX_MOST_MEMBERS * TX_MAX_STORES], *tiles[TX_MOST_MEMBERS * TX_MAX_STORES];
} substitution;

static tx_dims index_in(tx_pool *pool, const tx_value *tile, const tx_value *whole, tx_dims index)
{
    for (uint32_t position = 0; position < index.rank; position++)
        if (tile->shape.at[position] != whole->shape.at[position])
            index.at[position] = tx_mod(pool, index.at[position], tile->shape.at[position]);
    return index;
}

static const tx_expr *load_from_tile(void *context, const tx_expr *e)
{
    const substitution *s = context;
    for (uint32_t i = 0; e->op == TX_OP_LOAD && i < s->count; i++) {
        if (e->value.i != s->wholes[i]->id)
            continue;
        const tx_dims index = index_in(s->graph->pool, s->tiles[i], s->wholes[i], tx_access_index(e));
        return tx_access(s->graph->pool, TX_OP_LOAD, e->type, 1, s->tiles[i]->id, e->args[0], &index);
    }
    return e;
}

/* The member as its phase computes it. Its tiles join the substitution. */
static tx_node phase_of(substitution *s, const tx_region *region, const uint32_t *sizes, uint32_t member)
{
    const tx_member *m = &region->members[member];
    tx_node read = *m->node;
    tx_node_rewrite(s->graph, &read, load_from_tile, s);
    tx_node node = read;
    node.store_count = 0;
    for (uint32_t i = 0; i < read.store_count; i++) {
        const tx_store *store = &read.stores[i];
        if (m->kept_stores >> i & 1)
            node.stores[node.store_count++] = *store;
        if (!(m->local_stores >> i & 1))
            continue;
        const tx_value wanted = tx_region_tile(s->graph->pool, region, sizes, member, i);
        tx_value *tile = tx_graph_add_value(s->graph, wanted.type, &wanted.shape);
        if (tx_graph_status(s->graph, NULL) != TX_OK)
            return read;
        tile->stored = wanted.stored;
        tile->layout = wanted.layout;
        tile->is_local = true;
        tile->replaces_image = store->value->layout.is_image;
        node.stores[node.store_count++] =
            (tx_store){ tile, index_in(s->graph->pool, tile, store->value, store->index), store->expr };
        s->wholes[s->count] = store->value;
        s->tiles[s->count++] = tile;
    }
    return node;
}

void tx_generate_region(tx_code *code, const tx_node *node, const void *schedule)
{
    const tx_region *region = node->region;
    const tx_region_schedule *s = schedule;
    tx_dimensions tiling = { 0 };
    for (uint32_t place = 0; place < region->axes.count; place++)
        if (s->sizes[place])
            tiling.at[tiling.count++] =
                (tx_dimension){ node->axes.at[region->axes.at[place]], s->sizes[place] };
    code->label = "region";
    code->tiles = tx_dimensions_items(code->pool, &tiling);
    code->group_size = s->group_size;
    substitution tiles = { .graph = code->graph };
    for (uint32_t member = 0; member < region->count; member++) {
        uint8_t axes[TX_MAX_AXES] = { 0 };
        for (uint32_t place = 0, cut = 0; place < region->axes.count; place++)
            if (s->sizes[place])
                axes[cut++] = region->members[member].axes[place];
        const tx_node phase = phase_of(&tiles, region, s->sizes, member);
        tx_generate_nest_phase(code, &phase, &s->phases[member], &tiling, axes);
        code->label =
            tx_arena_format(code->arena, "%s_%s", code->label, tx_nest_label(region->members[member].node));
    }
}
