/* A constant expression over a loop nest, compiled to steps that each compute a block of points.
 *
 * A block spans the last axes of the nest, and part of the one before them. A step that ignores those axes is
 * computed once a block, as a scalar; one that depends on them alone is computed once in all. Loads are split
 * the same way, so that most become a fixed pattern of offsets from a moving base. */
#ifndef TX_IR_GRAPH_TAPE_H
#define TX_IR_GRAPH_TAPE_H

#include "ir/graph/internal.h"

typedef enum { TX_STEP_SCALAR, TX_STEP_FIXED, TX_STEP_VARYING } tx_step_kind;

typedef struct {
    const tx_expr *expr; /* a load has become a READ of (valid, scalar offset, offset of each lane) */
    tx_step_kind kind;
    uint32_t operands[3];
    bool spread; /* a scalar that is also needed in every lane */
    const tx_value *source;
    const void *data; /* of the source's `count` elements from `first` on, which are all that it can read */
    int64_t first, count;
} tx_step;

typedef struct {
    tx_step *steps; /* the result is the last */
    uint32_t count;
    uint32_t outer_rank;              /* the axes that count blocks; the last of them counts chunks */
    int64_t extents[TX_MAX_AXES + 1]; /* by slot; slot TX_MAX_AXES is the place within a chunk */
    int64_t strides[TX_MAX_AXES + 1]; /* in lanes, for the slots inside a block */
    int64_t width, row, blocks;       /* lanes in a full block; points in all the chunks of an axis */
} tx_tape;

/* The nest must have points, and the constants that `body` loads must have their contents. */
tx_status tx_tape_compile(tx_graph *graph, const tx_dims *axes, const tx_expr *body, tx_arena *scratch,
                          tx_tape *out, tx_error *err);

/* The values at consecutive points: floats for float32, bytes for bool, else tx_scalars. */
typedef struct {
    tx_dtype type;
    int64_t position, count;
    const void *lanes;
} tx_block;

tx_scalar tx_block_at(const tx_block *block, int64_t lane);

/* The first point of a block. */
int64_t tx_tape_position(const tx_tape *tape, int64_t block);

/* Hands blocks [first, last) to `sink` in order. May run on several threads. False if there is no memory. */
typedef void tx_sink_fn(void *context, const tx_block *block);
bool tx_tape_run(const tx_tape *tape, int64_t first, int64_t last, tx_sink_fn *sink, void *context);

#endif
