/* Places a plan's activations and scratch memory so that blocks which are never live together share space. */
#ifndef TX_COMPILER_PLAN_MEMORY_H
#define TX_COMPILER_PLAN_MEMORY_H

#include "compiler/plan/plan.h"

typedef struct {
    bool is_bound; /* by some launch; other blocks get no place */
    uint64_t bytes;
    uint32_t width, height; /* of an image; at least 1 */
    size_t first, last;     /* the launches during which it is live */
    uint32_t home;          /* the heap of a buffer activation or a workspace, or the slot of an image */
    uint64_t offset;        /* in that heap; for counters, in the one buffer that holds them all */
} tx_spot;

typedef struct {
    tx_dtype type;
    uint32_t width, height;
} tx_image_slot;

/* Zero is an empty one. */
typedef struct {
    tx_arena arena;
    tx_spot *spots;          /* one for each block of the plan */
    TX_LIST(uint64_t) heaps; /* their sizes, without padding at the end */
    TX_LIST(tx_image_slot) images;
    uint64_t counter_bytes, weight_bytes;
    uint64_t peak_live_bytes; /* of activations, inputs and outputs */
} tx_memory_plan;

/* The size of a buffer in which kernels may use `bytes`. */
static inline uint64_t tx_padded_bytes(uint64_t bytes)
{
    return (bytes / TX_BLOCK_PADDING + 1) * TX_BLOCK_PADDING;
}

/* Replaces the contents of `memory`. Fails, naming the tensor, if one block is beyond the target's limits. */
tx_status tx_memory_place(tx_memory_plan *memory, const tx_plan *plan, const int64_t *symbols, tx_error *err);

/* Whether the places, as they are, have room for the blocks at these symbols. */
bool tx_memory_fits(const tx_memory_plan *memory, const tx_plan *plan, const int64_t *symbols);
void tx_memory_release(tx_memory_plan *memory);

#endif
