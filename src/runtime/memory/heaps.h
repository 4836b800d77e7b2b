/* The memory for activations and scratch that all modules of a session share. It only grows. */
#ifndef TX_RUNTIME_MEMORY_HEAPS_H
#define TX_RUNTIME_MEMORY_HEAPS_H

#include "opencl/queue.h"
#include "runtime/memory/placement.h"

/* Where a buffer lies. The memory is borrowed. */
typedef struct {
    tx_cl_memory memory;
    uint64_t offset;
} tx_place;

typedef TX_LIST(tx_cl_memory) tx_memory_list;

typedef struct {
    tx_cl_queue *queue;
    uint64_t max_alloc_bytes;
    tx_arena arena;
    tx_memory_list buffers, images;
    tx_cl_memory counters; /* all zero between launches */
} tx_heaps;

/* Makes any buffer of the session hold at least `bytes` and their padding. If it grows, its contents are
 * lost. */
tx_status tx_heaps_grow(const tx_heaps *heaps, tx_cl_memory *buffer, uint64_t bytes, tx_error *err);

/* Grows to what `placement` needs, and fills in `places` for the module's activations, workspaces and
 * counters. */
tx_status tx_heaps_place(tx_heaps *heaps, const tx_module *module, const tx_placement *placement,
                         tx_place *places, tx_error *err);

uint64_t tx_heaps_bytes(const tx_heaps *heaps);

/* Leaves the heaps empty, and fit for use. */
void tx_heaps_release(tx_heaps *heaps);

#endif
