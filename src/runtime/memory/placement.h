/* Places a module's activations and scratch memory so that buffers which are never live together share space.
 */
#ifndef TX_RUNTIME_MEMORY_PLACEMENT_H
#define TX_RUNTIME_MEMORY_PLACEMENT_H

#include "module/module.h"

typedef struct {
    bool is_bound; /* by some launch; other buffers get no place */
    uint64_t bytes;
    uint32_t width, height; /* of an image; at least 1 */
    size_t first, last;     /* the launches during which it is live */
    uint32_t home;          /* the heap of a buffer activation or a workspace, or the number of an image */
    uint64_t offset;        /* in that heap; for counters, in the one buffer that holds them all */
} tx_spot;

typedef struct {
    tx_dtype type;
    uint32_t width, height;
} tx_image_extent;

/* Zero is an empty one. */
typedef struct {
    tx_arena arena;
    tx_spot *spots;          /* one for each buffer of the module */
    TX_LIST(uint64_t) heaps; /* their sizes, without padding at the end */
    TX_LIST(tx_image_extent) images;
    uint64_t counter_bytes, weight_bytes;
    uint64_t peak_live_bytes; /* of activations, inputs and outputs */
} tx_placement;

/* Replaces the contents of `placement`. Fails, naming the tensor, if one buffer is beyond the module's
 * limits. */
tx_status tx_placement_make(tx_placement *placement, const tx_module *module, const int64_t *sizes,
                            tx_error *err);

/* Whether the places, as they are, have room for the buffers at these sizes. */
bool tx_placement_fits(const tx_placement *placement, const tx_module *module, const int64_t *sizes);
void tx_placement_release(tx_placement *placement);

#endif
