/* The list of the pinned memory that callers hold. */
#include "opencl/transfer/host_memory.h"

#include "base/os/os.h"
#include "opencl/loader.h"

#include <stdlib.h>

struct tx_host_memory {
    tx_host_memory *next;
    const tx_cl_context *context;
    tx_cl_pinned pinned; /* has no buffer if it is ordinary memory */
};

static tx_lock lock = TX_LOCK_INIT;
static tx_host_memory *all_pinned;

/* A queue that can time is never the caller's, which may be waiting for an event. */
static tx_status pin(tx_host_memory *memory, size_t size, tx_error *err)
{
    tx_cl_queue queue;
    TX_TRY(tx_cl_queue_open(&queue, memory->context, true, err));
    tx_status status = tx_cl_pinned_create(&queue, size, true, &memory->pinned, err);
    tx_cl_queue_close(&queue);
    TX_TRY(status);
    tx_lock_take(&lock);
    memory->next = all_pinned;
    all_pinned = memory;
    tx_lock_give(&lock);
    return TX_OK;
}

static void unpin(tx_host_memory *memory)
{
    tx_lock_take(&lock);
    tx_host_memory **link = &all_pinned;
    while (*link != memory)
        link = &(*link)->next;
    *link = memory->next;
    tx_lock_give(&lock);
    tx_cl_queue queue;
    if (tx_cl_queue_open(&queue, memory->context, true, NULL) != TX_OK)
        memory->pinned.data = NULL; /* so that it is released while still mapped */
    tx_cl_pinned_release(&queue, &memory->pinned);
    tx_cl_queue_close(&queue);
}

tx_status tx_cl_host_memory_create(const tx_cl_context *context, size_t size, tx_host_memory **out,
                                   tx_error *err)
{
    tx_host_memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return tx_fail_memory(err);
    memory->context = context;
    size += size == 0;
    tx_status status = context->device->info.is_discrete      ? pin(memory, size, err)
                       : (memory->pinned.data = malloc(size)) ? TX_OK
                                                              : tx_fail_memory(err);
    if (status == TX_OK)
        *out = memory;
    else
        free(memory);
    return status;
}

void *tx_host_memory_data(const tx_host_memory *memory)
{
    return memory ? memory->pinned.data : NULL;
}

void tx_host_memory_destroy(tx_host_memory *memory)
{
    if (!memory || tx_cl_is_forked())
        return;
    if (memory->pinned.buffer)
        unpin(memory);
    else
        free(memory->pinned.data);
    free(memory);
}

bool tx_cl_is_pinned(const tx_cl_context *context, const void *data, size_t size)
{
    bool is_pinned = false;
    tx_lock_take(&lock);
    for (const tx_host_memory *memory = all_pinned; memory; memory = memory->next) {
        uintptr_t offset = (uintptr_t)data - (uintptr_t)memory->pinned.data;
        is_pinned |= memory->context == context && offset < memory->pinned.size &&
                     size <= memory->pinned.size - offset;
    }
    tx_lock_give(&lock);
    return is_pinned;
}
