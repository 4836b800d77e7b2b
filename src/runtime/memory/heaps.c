/* The memory for activations and scratch that all modules of a session share. */
#include "runtime/memory/heaps.h"

#include "base/dtype.h"
#include "base/integer.h"

tx_status tx_heaps_grow(const tx_heaps *heaps, tx_cl_memory *buffer, uint64_t bytes, tx_error *err)
{
    bytes = tx_padded_bytes(bytes);
    if (buffer->bytes >= bytes)
        return TX_OK;
    /* Sizes that creep upwards, as in decoding, should not allocate at every step. */
    uint64_t ahead = buffer->bytes + buffer->bytes / 8;
    if (ahead > bytes && ahead <= heaps->max_alloc_bytes)
        bytes = ahead;
    tx_cl_memory_release(heaps->queue->context, buffer);
    return tx_cl_buffer_create(heaps->queue->context, bytes, buffer, err);
}

static tx_status grow_image(const tx_heaps *heaps, tx_cl_memory *image, tx_image_extent extent, tx_error *err)
{
    if (image->type == extent.type) {
        if (image->width >= extent.width && image->height >= extent.height)
            return TX_OK;
        int64_t width = tx_max(image->width, extent.width), height = tx_max(image->height, extent.height);
        if ((uint64_t)width * (uint64_t)height * 4 * tx_dtype_size(extent.type) <= heaps->max_alloc_bytes)
            extent = (tx_image_extent){ extent.type, (uint32_t)width, (uint32_t)height };
    }
    tx_cl_memory_release(heaps->queue->context, image);
    return tx_cl_image_create(heaps->queue->context, extent.type, extent.width, extent.height, image, err);
}

static tx_status grow_counters(tx_heaps *heaps, uint64_t bytes, tx_error *err)
{
    tx_cl_memory *counters = &heaps->counters;
    if (bytes == 0 || counters->bytes >= tx_padded_bytes(bytes))
        return TX_OK;
    TX_TRY(tx_heaps_grow(heaps, counters, bytes, err));
    tx_status status = tx_cl_fill(heaps->queue, counters, 0, 0, (size_t)counters->bytes, err);
    if (status != TX_OK)
        tx_cl_memory_release(heaps->queue->context, counters);
    return status;
}

static bool lengthen(tx_arena *arena, tx_memory_list *list, size_t count)
{
    const tx_cl_memory none = { 0 };
    while (list->count < count)
        if (!TX_APPEND(arena, list, none))
            return false;
    return true;
}

tx_status tx_heaps_place(tx_heaps *heaps, const tx_module *module, const tx_placement *placement,
                         tx_place *places, tx_error *err)
{
    if (!lengthen(&heaps->arena, &heaps->buffers, placement->heaps.count) ||
        !lengthen(&heaps->arena, &heaps->images, placement->images.count))
        return tx_fail_memory(err);
    for (size_t i = 0; i < placement->heaps.count; i++)
        TX_TRY(tx_heaps_grow(heaps, &heaps->buffers.at[i], placement->heaps.at[i], err));
    for (size_t i = 0; i < placement->images.count; i++)
        TX_TRY(grow_image(heaps, &heaps->images.at[i], placement->images.at[i], err));
    TX_TRY(grow_counters(heaps, placement->counter_bytes, err));

    for (size_t i = 0; i < module->buffers.count; i++) {
        const tx_buffer *buffer = &module->buffers.at[i];
        const tx_spot *spot = &placement->spots[i];
        if (!spot->is_bound)
            continue;
        if (buffer->kind == TX_BUFFER_COUNTERS)
            places[i] = (tx_place){ heaps->counters, spot->offset };
        else if (buffer->kind == TX_BUFFER_ACTIVATION || buffer->kind == TX_BUFFER_WORKSPACE)
            places[i] = (tx_place){ (buffer->layout.is_image ? heaps->images : heaps->buffers).at[spot->home],
                                    spot->offset };
    }
    return TX_OK;
}

uint64_t tx_heaps_bytes(const tx_heaps *heaps)
{
    uint64_t bytes = heaps->counters.bytes;
    for (size_t i = 0; i < heaps->buffers.count; i++)
        bytes += heaps->buffers.at[i].bytes;
    for (size_t i = 0; i < heaps->images.count; i++)
        bytes += heaps->images.at[i].bytes;
    return bytes;
}

void tx_heaps_release(tx_heaps *heaps)
{
    const tx_cl_context *context = heaps->queue->context;
    for (size_t i = 0; i < heaps->buffers.count; i++)
        tx_cl_memory_release(context, &heaps->buffers.at[i]);
    for (size_t i = 0; i < heaps->images.count; i++)
        tx_cl_memory_release(context, &heaps->images.at[i]);
    tx_cl_memory_release(context, &heaps->counters);
    tx_arena_release(&heaps->arena);
    *heaps = (tx_heaps){ .queue = heaps->queue, .max_alloc_bytes = heaps->max_alloc_bytes };
}
