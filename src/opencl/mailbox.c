/* A copy from a discrete GPU adds about 7 microseconds to a run. So where the driver can keep a buffer in
 * host memory, the mailbox stays mapped and is read in place. */
#include "opencl/mailbox.h"

#include <string.h>

enum { PROBE_BYTE = 0x5a };

/* OpenCL does not promise that a mapping shows what the device writes, so a fill tries it. */
static bool map_in_place(tx_cl_mailbox *mailbox, tx_cl_queue *queue, size_t size)
{
    cl_int code = CL_SUCCESS;
    if (!tx_cl_host_buffer_create(queue->context, size, &mailbox->memory))
        return false;
    mailbox->mapped = queue->context->api->EnqueueMapBuffer(queue->handle, mailbox->memory.handle, CL_TRUE,
                                                            CL_MAP_READ, 0, size, 0, NULL, NULL, &code);
    return code == CL_SUCCESS && tx_cl_fill(queue, &mailbox->memory, 0, PROBE_BYTE, size, NULL) == TX_OK &&
           tx_cl_finish(queue, NULL) == TX_OK && mailbox->mapped[0] == PROBE_BYTE;
}

tx_status tx_cl_mailbox_open(tx_cl_mailbox *mailbox, tx_cl_queue *queue, size_t size, bool is_written_plainly,
                             tx_error *err)
{
    *mailbox = (tx_cl_mailbox){ 0 };
    if (!is_written_plainly || !map_in_place(mailbox, queue, size)) {
        tx_cl_mailbox_close(mailbox, queue);
        TX_TRY(tx_cl_buffer_create(queue->context, size, &mailbox->memory, err));
    }
    tx_status status = tx_cl_mailbox_clear(mailbox, queue, err);
    if (status != TX_OK)
        tx_cl_mailbox_close(mailbox, queue);
    return status;
}

void tx_cl_mailbox_close(tx_cl_mailbox *mailbox, tx_cl_queue *queue)
{
    if (mailbox->mapped)
        queue->context->api->EnqueueUnmapMemObject(queue->handle, mailbox->memory.handle, mailbox->mapped, 0,
                                                   NULL, NULL);
    if (mailbox->memory.handle)
        tx_cl_memory_release(queue->context, &mailbox->memory);
    *mailbox = (tx_cl_mailbox){ 0 };
}

tx_status tx_cl_mailbox_read(const tx_cl_mailbox *mailbox, tx_cl_queue *queue, void *out, tx_error *err)
{
    size_t size = (size_t)mailbox->memory.bytes;
    if (!mailbox->mapped) /* it waits for the work too, so that finishing costs no second round trip */
        TX_TRY(tx_cl_read(queue, &mailbox->memory, 0, out, size, err));
    TX_TRY(tx_cl_finish(queue, err));
    if (mailbox->mapped)
        memcpy(out, mailbox->mapped, size);
    return TX_OK;
}

tx_status tx_cl_mailbox_clear(const tx_cl_mailbox *mailbox, tx_cl_queue *queue, tx_error *err)
{
    return tx_cl_fill(queue, &mailbox->memory, 0, 0, (size_t)mailbox->memory.bytes, err);
}
