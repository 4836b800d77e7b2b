/* How a row-major tensor that is too large for one allocation lies in several. The compiler and the runtime
 * each work it out from the shape alone. */
#ifndef TX_IR_LAYOUT_PIECES_H
#define TX_IR_LAYOUT_PIECES_H

#include "base/error.h"

enum { TX_MAX_PIECES = 16 };

/* The first `axes` axes count rows. Each piece but the last has `length` rows, which take `bytes`. */
typedef struct {
    uint32_t count; /* 0 if the tensor stays whole: it fits, or would need too many pieces */
    uint32_t axes;
    int64_t rows, length;
    uint64_t bytes;
} tx_pieces;

/* The most elements that stay whole. */
int64_t tx_most_unsplit(tx_dtype type, uint64_t max_alloc_bytes);

tx_pieces tx_pieces_of(const tx_shape *shape, uint64_t max_alloc_bytes);

#endif
