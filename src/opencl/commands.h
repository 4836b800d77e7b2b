/* Command buffers (cl_khr_command_buffer, or else cl_qcom_recordable_queues): launches recorded once, with
 * their arguments, and queued by one call. They only save time, so a failure here has no message: the caller
 * launches one by one instead. */
#ifndef TX_OPENCL_COMMANDS_H
#define TX_OPENCL_COMMANDS_H

#include "opencl/queue.h"

/* Zero is none. */
typedef struct {
    tx_cl_queue *queue;
    tx_cl_command_buffer handle;
    cl_command_queue
        recorder; /* for Qualcomm's kind, which notes the launches of a queue of its own; else NULL */
    cl_uint last; /* the sync point of the last launch */
    bool has_launch;
} tx_cl_commands;

/* Whether the queue takes command buffers. One that is paced does not, as they are flushed whole. */
bool tx_cl_can_record(const tx_cl_queue *queue);

bool tx_cl_commands_begin(tx_cl_commands *commands, tx_cl_queue *queue);
bool tx_cl_commands_add(tx_cl_commands *commands, const tx_cl_range *range);
bool tx_cl_commands_end(const tx_cl_commands *commands);

/* A driver may refuse while the last replay is still running. */
bool tx_cl_commands_replay(const tx_cl_commands *commands);
void tx_cl_commands_release(tx_cl_commands *commands);

#endif
