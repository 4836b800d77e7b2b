/* The generated functions through which a skeleton reads its operands and hands over its results.
 *
 * A skeleton sees each operand as a batch of matrices. A row is cut into chunks of `lanes` elements, and a
 * chunk is named by a step and its place within the step, so that what depends on the step alone is computed
 * once. */
#ifndef TX_COMPILER_KERNELS_OPERANDS_H
#define TX_COMPILER_KERNELS_OPERANDS_H

#include "compiler/kernels/axes.h"

typedef struct {
    const tx_expr *expr;
    tx_axes batch, rows, columns;
    uint32_t row_padding; /* the last axis of `rows` is counted as if rounded up to a multiple of this */
    bool zero_extra_rows; /* rows past the end give zeros; otherwise the skeleton asks for none */
    bool is_padded;       /* a row's last chunk is filled up with zeros in memory, or needs none */
    uint32_t lanes, step_chunks;
    const tx_expr *steps; /* how many steps the skeleton may name; chunks past the end give zeros */
} tx_operand;

/* floatLANES NAME(name)(PARAMETERS, int batch, int row, int step, int chunk) */
void tx_emit_load(tx_code *code, const tx_node *node, const char *name, const tx_operand *operand);

typedef enum {
    TX_TO_LOCAL,
    TX_TO_LOCAL_AND_CACHE, /* the group will ask for the same bytes again, so the nearest cache keeps them */
    TX_TO_REGISTERS        /* `to` is a uint4 *, and the copy is an ordinary one */
} tx_fetch_goal;

/* void NAME(name)(PARAMETERS, local uchar *to, int batch, int row, int step, int chunk)
 * writes a chunk, which is sixteen bytes, eight halves or four floats, by an asynchronous copy if the operand
 * is stored that way. */
void tx_emit_fetch(tx_code *code, const tx_node *node, const char *name, const tx_operand *operand,
                   tx_fetch_goal goal);

/* Whether tx_emit_fetch would copy a chunk asynchronously, compute it from vectors, or gather single
 * elements. */
typedef enum { TX_FETCH_COPIED, TX_FETCH_COMPUTED, TX_FETCH_GATHERED } tx_fetch_kind;
tx_fetch_kind tx_fetch_kind_of(tx_graph *graph, const tx_node *node, const tx_operand *operand);

/* void NAME(finish)(PARAMETERS, int batch, int row, int chunk, floatLANES result, bool valid)
 * runs the node's fused epilogue and stores. The row and the chunk are in range even if the result is not
 * valid. Only the axes and `lanes` of `result` are used. A product of bytes gives intLANES. */
void tx_emit_finish(tx_code *code, const tx_node *node, const tx_operand *result);

/* The same, with the epilogue's reads split off, so that they can be in flight early:
 *     void NAME(read_epilogue)(PARAMETERS, floatLANES ahead[EPILOGUE_READS], int batch, int row, int chunk)
 * and NAME(finish) takes `ahead` as its last argument. */
void tx_emit_split_finish(tx_code *code, const tx_node *node, const tx_operand *result);

/* The factor of a layer or RMS norm, or of a normalised product, from the variance of its row. */
const tx_expr *tx_row_scale(tx_pool *pool, const tx_node *node, const tx_expr *variance);

/* A product's weights cancel a row's mean only up to their rounding. This reports a mean that is too large
 * for that, so that the rows stay float and the norm runs by itself. */
void tx_watch_row_mean(tx_code *code, const tx_expr *mean, const tx_expr *scale, const tx_expr *valid);

/* Defines IS_NORMALISED, and if so
 *     float NAME(row_scale)(PARAMETERS, float sum, float sum_of_squares) */
void tx_emit_row_scale(tx_code *code, const tx_node *node);

/* Whether half precision would lose the operand's range. */
bool tx_needs_float(tx_graph *graph, const tx_expr *operand);

#endif
