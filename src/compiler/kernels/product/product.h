/* Matrix products and convolutions, as one problem: result[batch, m, n] = the sum over k of a[batch, m, k] *
 * b[batch, n, k], where each of the four stands for a group of the node's axes. */
#ifndef TX_COMPILER_KERNELS_PRODUCT_PRODUCT_H
#define TX_COMPILER_KERNELS_PRODUCT_PRODUCT_H

#include "compiler/kernels/candidates.h"
#include "compiler/kernels/operands.h"

typedef struct {
    const tx_node *node, *original; /* the same, unless it slides */
    tx_axes batch, m, n, k;

    /* A convolution of stride 1 can slide: its last axis of m is widened by the window, and `tap_axis` leaves
     * k. Tap t of row m is then row m + t * spacing of a, so a is fetched once for all taps. The added rows
     * are dropped. */
    uint32_t taps, tap_axis, spacing;
} tx_product;

/* How a skeleton cuts a product. */
typedef struct {
    uint32_t lanes,
        step_chunks; /* a step along k is this many chunks of this many elements, as are results */
    uint32_t tile_m, tile_n;
    uint32_t slices;  /* parts of a group that take turns at the steps */
    uint32_t splits;  /* split-K: groups that share a tile's steps */
    bool reads_ahead; /* the epilogue's reads are split off */
} tx_tiling;

/* For the sizes being compiled. */
typedef struct {
    double tiles, iterations; /* output tiles, and the steps of one slice of one split */
} tx_tiling_counts;

/* The elements of a chunk along k, where a chunk of results has `lanes`. Two bytes take the place of a half.
 */
static inline uint32_t tx_term_lanes(const tx_node *node, uint32_t lanes)
{
    return tx_multiplies_bytes(node) ? 2 * lanes : lanes;
}

tx_product tx_product_of(const tx_node *node);

/* False if the product cannot slide. `wide` becomes its node. */
bool tx_product_slide(tx_pool *pool, tx_product *product, tx_node *wide);

int64_t tx_product_size(tx_pool *pool, const tx_product *product, const tx_axes *axes, uint32_t lanes);
tx_tiling_counts tx_count_tiling(tx_pool *pool, const tx_product *product, const tx_tiling *tiling);

/* The left operand. */
tx_operand tx_product_data(tx_pool *pool, const tx_product *product, const tx_tiling *tiling);

/* The right operand, packed as `type` if it is constant. */
tx_operand tx_product_weights(tx_code *code, const tx_product *product, const tx_tiling *tiling,
                              tx_dtype type);

/* Emits NAME(finish), split if there are eight lanes, sets the label and the tiles, and defines IS_INTEGER,
 * ROWS, WIDTH, WIDENED, COLUMN_CHUNKS, ITERATIONS, TILE_M, TILE_N, TILES_M, TILES_N, SLICES and SPLITS. Tiles
 * count splits first, then columns, rows and batches. */
void tx_emit_product(tx_code *code, const tx_product *product, const tx_tiling *tiling);

/* Whether the product has at least so many columns, and enough rows and terms to fill tiles. */
bool tx_product_fills_tiles(tx_pool *pool, const tx_product *product, int64_t fewest_columns);

/* Adds nothing if the node is better seen as a reduction. */
void tx_add_tiled_candidates(tx_candidates *candidates);
#endif
