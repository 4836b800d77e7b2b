/* A few bytes that kernels write and the host reads after each run, as cheaply as the driver allows. */
#ifndef TX_OPENCL_MAILBOX_H
#define TX_OPENCL_MAILBOX_H

#include "opencl/queue.h"

/* Zero is none. */
typedef struct {
    tx_cl_memory memory;
    uint8_t *mapped; /* NULL unless the host sees the memory without a copy */
} tx_cl_mailbox;

/* It starts as zeros. `is_written_plainly` promises that kernels seldom touch it, and then with no atomics.
 */
tx_status tx_cl_mailbox_open(tx_cl_mailbox *mailbox, tx_cl_queue *queue, size_t size, bool is_written_plainly,
                             tx_error *err);
void tx_cl_mailbox_close(tx_cl_mailbox *mailbox, tx_cl_queue *queue);

/* Finishes the queue's work, and gives what it has left in the mailbox. */
tx_status tx_cl_mailbox_read(const tx_cl_mailbox *mailbox, tx_cl_queue *queue, void *out, tx_error *err);

/* Queues its return to zeros. */
tx_status tx_cl_mailbox_clear(const tx_cl_mailbox *mailbox, tx_cl_queue *queue, tx_error *err);

#endif
