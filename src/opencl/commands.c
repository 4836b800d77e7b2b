/* Command buffers. */
#include "opencl/commands.h"

enum { QUEUE_RECORDABLE_QCOM = 1 << 30 };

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
    const tx_cl_context *context = queue->context;
    const tx_cl_extensions *extensions = extensions_of(commands);
    if (!extensions->NewRecording) {
        commands->handle = extensions->CreateCommandBuffer(1, &queue->handle, NULL, NULL);
        return commands->handle != NULL;
    }
    cl_int code;
    commands->recorder =
        context->api->CreateCommandQueue(context->handle, context->device->id, QUEUE_RECORDABLE_QCOM, &code);
    commands->handle = commands->recorder ? extensions->NewRecording(commands->recorder, &code) : NULL;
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
    cl_int code =
        commands->recorder
            ? commands->queue->context->api->EnqueueNDRangeKernel(
                  commands->recorder, range->kernel, grid.rank, NULL, grid.global, grid.local, 0, NULL, NULL)
            : extensions_of(commands)->CommandNDRangeKernel(
                  commands->handle, NULL, NULL, range->kernel, grid.rank, NULL, grid.global, grid.local,
                  commands->has_launch, commands->has_launch ? &previous : NULL, &commands->last, NULL);
    commands->has_launch = true;
    return code == CL_SUCCESS;
}

bool tx_cl_commands_end(const tx_cl_commands *commands)
{
    const tx_cl_extensions *extensions = extensions_of(commands);
    return commands->has_launch &&
           (commands->recorder ? extensions->EndRecording
                               : extensions->FinalizeCommandBuffer)(commands->handle) == CL_SUCCESS;
}

bool tx_cl_commands_replay(const tx_cl_commands *commands)
{
    if (commands->recorder)
        return extensions_of(commands)->EnqueueRecording(commands->queue->handle, commands->handle, 0, NULL,
                                                         0, NULL, 0, NULL, 0, NULL, 0, NULL,
                                                         NULL) == CL_SUCCESS;
    return extensions_of(commands)->EnqueueCommandBuffer(0, NULL, commands->handle, 0, NULL, NULL) ==
           CL_SUCCESS;
}

void tx_cl_commands_release(tx_cl_commands *commands)
{
    if (commands->handle)
        (commands->recorder ? extensions_of(commands)->ReleaseRecording
                            : extensions_of(commands)->ReleaseCommandBuffer)(commands->handle);
    if (commands->recorder)
        commands->queue->context->api->ReleaseCommandQueue(commands->recorder);
    *commands = (tx_cl_commands){ 0 };
}
