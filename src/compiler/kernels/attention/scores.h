/* The generated functions that all skeletons of attention share. */
#ifndef TX_COMPILER_KERNELS_ATTENTION_SCORES_H
#define TX_COMPILER_KERNELS_ATTENTION_SCORES_H

#include "compiler/kernels/operands.h"

typedef struct {
    uint32_t queries, keys; /* of a tile */
    uint32_t score_lanes, result_lanes;
    bool skips_keys;  /* it passes over tiles that a mask hides */
    bool skips_masks; /* and scores those that the mask leaves whole without it */
} tx_attention_tiling;

const tx_expr *tx_attention_batches(tx_pool *pool, const tx_node *node);

/* Whether each run of so many queries, through all batches, has the same keys and values, as in
 * grouped-query attention. */
bool tx_heads_share_keys(tx_pool *pool, const tx_node *node, uint32_t heads);

/* Queries, keys or values, whose rows are one step of `chunks`. */
tx_operand tx_attention_operand(tx_pool *pool, const tx_node *node, uint32_t number, uint32_t lanes,
                                uint32_t chunks);

/* Sets the label and the tiles, and defines QUERIES, BATCHES, QUERY_TILES, KEY_TILES, RESULT_CHUNKS,
 * TILE_QUERIES, TILE_KEYS, HAS_SPANS and ZERO_MASKED_ROWS. Emits NAME(finish) and, for a chunk of keys,
 *     floatLANES NAME(score)(PARAMETERS, int batch, int query, int chunk, floatLANES product)
 * where keys past the end score minus infinity. With spans it emits
 *     int NAME(first_key)(PARAMETERS, int batch, int query)
 * and NAME(last_key), and to skip masks NAME(is_solid) and NAME(plain_score). */
void tx_emit_attention(tx_code *code, const tx_node *node, const tx_attention_tiling *tiling);

#endif
