/* Cuts a row-major tensor into runs of whole rows. */
#include "ir/layout/pieces.h"

#include "base/dtype.h"
#include "base/integer.h"

/* An allocation is padded by less than ROOM bytes. A piece's rows are a multiple of ALIGNMENT, so that it
 * starts a vector even inside a caller's buffer. */
enum { ROOM = 128, ALIGNMENT = 16, FEWEST_ROWS = 8 * ALIGNMENT };

int64_t tx_most_unsplit(tx_dtype type, uint64_t max_alloc_bytes)
{
    return max_alloc_bytes > ROOM ? (int64_t)((max_alloc_bytes - ROOM) / tx_dtype_size(type)) : 0;
}

tx_pieces tx_pieces_of(const tx_shape *shape, uint64_t max_alloc_bytes)
{
    int64_t most = tx_most_unsplit(shape->type, max_alloc_bytes), row = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        if (__builtin_mul_overflow(row, shape->dims[axis], &row))
            return (tx_pieces){ 0 };
    if (row <= most || most < FEWEST_ROWS)
        return (tx_pieces){ 0 };
    tx_pieces p = { .rows = 1 };
    for (; row > most / FEWEST_ROWS; p.axes++) {
        p.rows *= shape->dims[p.axes];
        row /= shape->dims[p.axes];
    }
    int64_t count = tx_ceil_div(p.rows, most / row / ALIGNMENT * ALIGNMENT);
    if (count > TX_MAX_PIECES)
        return (tx_pieces){ 0 };
    p.length = tx_round_up(tx_ceil_div(p.rows, count), ALIGNMENT);
    p.count = (uint32_t)tx_ceil_div(p.rows, p.length);
    p.bytes = (uint64_t)(p.length * row) * tx_dtype_size(shape->type);
    return p;
}
