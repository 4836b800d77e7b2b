/* Command buffers. */
#include "opencl/commands.h"

bool tx_cl_can_record(const tx_cl_queue *queue)
{
    const tx_cl_settings *settings = &queue->context->settings;
    return settings->command_buffers && !settings->flush_interval && !settings->max_in_flight;
}

static const tx_cl_extensions *extensions_of(const tx_cl_commands *commands)
{
    return &commands->queue->context->device->extensions;
}

bool tx_cl_commands_begin(tx_cl_commands *commands, tx_cl_queue *queue)
{
    *commands = (tx_cl_commands){ .queue = queue };
    commands->handle = extensions_of(commands)->CreateCommandBuffer(1, &queue->handle, NULL, NULL);
    return commands->handle != NULL;
}

/* Early revisions of the extension order commands by their sync points alone, whatever the queue. */
bool tx_cl_commands_add(tx_cl_commands *commands, const tx_cl_range *range)
{
    if (range->global == 0)
        return true;
    if (tx_cl_range_slices(range) > 1)
        return false;
    tx_grid grid = tx_cl_range_grid(range);
    cl_uint previous = commands->last;
    cl_int code = extensions_of(commands)->CommandNDRangeKernel(
        commands->handle, NULL, NULL, range->kernel, grid.rank, NULL, grid.global, grid.local,
        commands->has_launch, commands->has_launch ? &previous : NULL, &commands->last, NULL);
    commands->has_launch = true;
    return code == CL_SUCCESS;
}

bool tx_cl_commands_end(const tx_cl_commands *commands)
{
    return commands->has_launch &&
           extensions_of(commands)->FinalizeCommandBuffer(commands->handle) == CL_SUCCESS;
}

bool tx_cl_commands_replay(const tx_cl_commands *commands)
{
    return extensions_of(commands)->EnqueueCommandBuffer(0, NULL, commands->handle, 0, NULL, NULL) ==
           CL_SUCCESS;
}

void tx_cl_commands_release(tx_cl_commands *commands)
{
    if (commands->handle)
        extensions_of(commands)->ReleaseCommandBuffer(commands->handle);
    *commands = (tx_cl_commands){ 0 };
}
