/* Constants as images. */
#include "compiler/codegen/textures.h"

typedef struct {
    const tx_graph *graph;
    bool found;
} image_search;

static void note_image(void *context, const tx_expr *load)
{
    image_search *search = context;
    search->found |= tx_graph_source(search->graph, load)->layout.is_image;
}

bool tx_wants_textures(const tx_graph *graph, const tx_target *target, const tx_node *node)
{
    if (!tx_target_prefers_images(target))
        return false;
    image_search search = { graph, false };
    tx_node_visit_loads(graph, node, note_image, &search);
    for (uint32_t i = 0; i < node->store_count; i++)
        search.found |= node->stores[i].value->layout.is_image;
    return search.found;
}

bool tx_make_texture(tx_pool *pool, const tx_target *target, tx_value *table)
{
    uint32_t rank = table->shape.rank;
    if (rank == 0 || table->shape.at[rank - 1]->multiple % TX_TEXEL_LANES != 0)
        return false;
    tx_layout image = tx_layout_plain();
    image.packed_axis = image.split = (uint8_t)(rank - 1);
    if (!tx_layout_fit_image(pool, target, &table->shape, table->stored, &image))
        return false;
    table->layout = image;
    return true;
}
