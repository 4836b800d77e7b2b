/* Constants as images, for devices whose texture cache is the fast way to read: filters, matrices and
 * per-channel arguments. Such a table's row-major contents are the image's rows. */
#ifndef TX_COMPILER_CODEGEN_TEXTURES_H
#define TX_COMPILER_CODEGEN_TEXTURES_H

#include "hardware/target.h"
#include "ir/graph/graph.h"

/* Whether the target prefers it, and the node's activations are images already, with room for one more. */
bool tx_wants_textures(tx_graph *graph, const tx_target *target, const tx_node *node);

/* Lays a new table out as an image with its last axis along the texels. False, with the table unchanged, if
 * its type or shape does not allow that. */
bool tx_make_texture(tx_pool *pool, const tx_target *target, tx_value *table);

#endif
