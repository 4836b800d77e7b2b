/* Queues a run of steps: one by one, or as a recorded command buffer where the device has those and they
 * prove faster. */
#ifndef TX_RUNTIME_REPLAY_H
#define TX_RUNTIME_REPLAY_H

#include "opencl/commands.h"
#include "runtime/step.h"

/* What is known of one run of steps. Zero is nothing. */
typedef struct {
    tx_cl_commands commands;
    uint32_t runs;
    double plain_seconds, replay_seconds; /* the host's least time to queue the steps each way */
} tx_replay;

/* `*launched` counts the steps that were queued, so after a failure it is the index of the one refused. */
tx_status tx_replay_launch(tx_replay *replay, tx_cl_queue *queue, const tx_step *steps, size_t count,
                           size_t *launched, tx_error *err);

/* Call it when a step's kernel, arguments or sizes may change, and before the steps are released. */
void tx_replay_forget(tx_replay *replay);

#endif
