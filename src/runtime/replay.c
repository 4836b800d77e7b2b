/* Tries both ways of queueing during the first runs that change no argument, and keeps the faster. A command
 * buffer saves only the host's time, so that is what is compared, and nothing has to wait for the device. */
#include "runtime/replay.h"

#include "base/os/os.h"

/* PoCL walks a buffer's whole list to add each launch. */
enum { TRIALS = 4, MOST_LAUNCHES = 4096 };

static void record(tx_cl_commands *commands, tx_cl_queue *queue, const tx_step *steps, size_t count)
{
    bool recorded = tx_cl_commands_begin(commands, queue);
    for (size_t i = 0; i < count && recorded; i++)
        recorded = tx_cl_commands_add(commands, &steps[i].range);
    if (!recorded || !tx_cl_commands_end(commands))
        tx_cl_commands_release(commands);
}

static tx_status launch(const tx_replay *replay, tx_cl_queue *queue, const tx_step *steps, size_t count,
                        size_t *launched, tx_error *err)
{
    *launched = replay->commands.handle && tx_cl_commands_replay(&replay->commands) ? count : 0;
    for (; *launched < count; ++*launched)
        TX_TRY(tx_cl_launch(queue, &steps[*launched].range, err));
    return TX_OK;
}

tx_status tx_replay_launch(tx_replay *replay, tx_cl_queue *queue, const tx_step *steps, size_t count,
                           size_t *launched, tx_error *err)
{
    if (replay->runs == 2 * TRIALS || count < 2 || count > MOST_LAUNCHES || !tx_cl_can_record(queue))
        return launch(replay, queue, steps, count, launched, err);
    if (replay->runs == TRIALS)
        record(&replay->commands, queue, steps, count);
    double start = tx_seconds();
    TX_TRY(launch(replay, queue, steps, count, launched, err));
    (void)tx_cl_flush(queue,
                      NULL); /* some drivers leave their work until now; a failure shows when waiting */
    double seconds = tx_seconds() - start,
           *least = replay->runs < TRIALS ? &replay->plain_seconds : &replay->replay_seconds;
    if (replay->runs % TRIALS == 0 || seconds < *least)
        *least = seconds;
    if (++replay->runs == 2 * TRIALS && replay->replay_seconds >= replay->plain_seconds)
        tx_cl_commands_release(&replay->commands);
    return TX_OK;
}

void tx_replay_forget(tx_replay *replay)
{
    tx_cl_commands_release(&replay->commands);
    *replay = (tx_replay){ 0 };
}
