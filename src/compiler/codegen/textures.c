/* Constants as images. */
#include "compiler/codegen/textures.h"

#include "compiler/codegen/arguments.h"

bool tx_wants_textures(tx_graph *graph, const tx_target *target, const tx_node *node)
{
    if (!tx_target_prefers_images(target))
        return false;
    tx_tensors tensors = { 0 };
    tx_tensors_add_node(&tensors, graph, node);
    bool meets_images = tensors.read_images + tensors.written_images > 0;
    for (uint32_t i = 0; i < node->store_count; i++)
        meets_images |= node->stores[i].value->replaces_image;
    const tx_expr *data = node->operands[0];
    meets_images |= data && data->op == TX_OP_LOAD && tx_graph_source(graph, data)->replaces_image;
    return meets_images && tensors.read_images < target->max_read_images;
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
