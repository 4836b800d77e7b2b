/* Long copies through a queue's staging memory, which they use as a ring of pieces. */
#ifndef TX_OPENCL_TRANSFER_RING_H
#define TX_OPENCL_TRANSFER_RING_H

#include "opencl/queue.h"

enum { TX_RING_PIECE_BYTES = 1 << 20, TX_RING_BYTES = 8 * TX_RING_PIECE_BYTES };

/* A read has `to`, and a write has `from`. */
typedef struct {
    cl_mem buffer;
    size_t offset, size;
    const uint8_t *from;
    uint8_t *to;
} tx_cl_copy;

/* A write needs the whole ring free, and leaves its last pieces in flight. */
cl_int tx_cl_copy_through_ring(const tx_cl_queue *queue, tx_cl_copy copy);

#endif
