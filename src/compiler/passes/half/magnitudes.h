/* How large the constant weights of a product are. */
#ifndef TX_COMPILER_PASSES_MAGNITUDES_H
#define TX_COMPILER_PASSES_MAGNITUDES_H

#include "ir/graph/graph.h"

/* Where no weight reaches the first, halves lose more to underflow than to rounding. A factor that reaches
 * the second makes the underflow of what it multiplies matter. */
#define TX_TINY 0x1p-13F
#define TX_MAGNIFYING 0x1p10F

/* The weights are cut into lines, such as columns, which are numbered in row-major order of `axes`. */
typedef struct tx_magnitudes {
    uint32_t side; /* which operand the weights are */
    uint64_t axes;
    int64_t count;
    float *at; /* the largest magnitude in each line; of a sample only, if that showed it to be ordinary */
    float largest;
    float typical; /* the root mean square of the samples */
    bool has_tiny; /* some line is tiny, but not all zeros */
} tx_magnitudes;

/* These give NULL if the node is no product with constant weights, or if the graph fails. */
const tx_magnitudes *tx_measure_columns(tx_graph *graph, const tx_node *node, bool is_thorough);
const tx_magnitudes *tx_measure_rows(tx_graph *graph, const tx_node *node);

/* The number of the line at a point of the node. */
const tx_expr *tx_line_number(tx_pool *pool, const tx_node *node, const tx_magnitudes *lines);

#endif
