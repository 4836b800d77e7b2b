/* The library's end of the channel to a helper. helper/main.c has the other. */
#include "opencl/helper.h"

#include "base/os/os.h"
#include "opencl/nvidia/cubin.h"

#include <stdlib.h>
#include <string.h>

static int start(void)
{
    const char *chosen = tx_os_variable("TEXELRT_HELPER");
    if (chosen)
        return strcmp(chosen, "off") == 0 ? -1 : tx_os_start_program(chosen);
    char path[TX_MAX_PATH];
    tx_os_find_program("texelrt-build", path);
    return tx_os_start_program(path);
}

int tx_cl_helper_start(const tx_cl_context *context, const tx_cache *cache, bool in_background,
                       const tx_cl_order *orders, size_t count, size_t stride)
{
    int channel = start();
    if (channel < 0)
        return -1;
    const tx_cl_helper_request request = { .protocol = TX_CL_HELPER_PROTOCOL,
                                           .identity = context->device->identity,
                                           .index = context->device->info.index,
                                           .language = context->settings.language,
                                           .gives_ptx = tx_cl_gives_ptx(context->device),
                                           .in_background = in_background,
                                           .cache_bytes = cache->max_bytes,
                                           .folder_length = cache->folder ? strlen(cache->folder) : 0,
                                           .count = count };
    bool is_sent = tx_os_send(channel, &request, sizeof request) &&
                   tx_os_send(channel, cache->folder, (size_t)request.folder_length);
    for (size_t i = 0; i < count && is_sent; i++) {
        const tx_cl_order *order = &orders[i * stride];
        const tx_cl_helper_item item = { order->key, order->hides_ptx, strlen(order->source),
                                         order->variant };
        is_sent =
            tx_os_send(channel, &item, sizeof item) && tx_os_send(channel, order->source, (size_t)item.size);
    }
    /* It accepts by repeating the protocol's name. */
    char answer[sizeof request.protocol];
    if (is_sent && tx_os_receive(channel, answer, sizeof answer) &&
        memcmp(answer, request.protocol, sizeof answer) == 0)
        return channel;
    tx_os_close(channel);
    return -1;
}

tx_cl_helper_outcome tx_cl_helper_receive(const tx_cl_context *context, int channel, cl_program *out)
{
    *out = NULL;
    tx_cl_helper_item item;
    if (!tx_os_receive(channel, &item, sizeof item))
        return TX_CL_HELPER_DIED;
    char *binary = calloc((size_t)item.size + 1, 1);
    tx_cl_helper_outcome outcome = (tx_cl_helper_outcome)item.note;
    if (!binary || !tx_os_receive(channel, binary, (size_t)item.size))
        outcome = TX_CL_HELPER_DIED;
    else if (outcome == TX_CL_HELPER_FAILED || !tx_cl_program_load(context, binary, (size_t)item.size, out))
        outcome = TX_CL_HELPER_FAILED;
    free(binary);
    return outcome;
}
