/* A model's packed weights on a device, which all its sessions and modules there share. Any thread may use
 * them. */
#ifndef TX_RUNTIME_MEMORY_WEIGHTS_H
#define TX_RUNTIME_MEMORY_WEIGHTS_H

#include "base/os/os.h"
#include "runtime/memory/heaps.h"

#include <stdatomic.h>

/* Many weights in one buffer, or one in an image. */
typedef struct tx_slab tx_slab;

/* There can be as many slabs as weights, so those with one entry are spread over lists by their keys. All
 * others are in the list TX_MIXED_SLABS. */
enum { TX_MIXED_SLABS = 1024, TX_SLAB_LISTS };

typedef struct {
    const tx_cl_context *context;
    tx_lock lock; /* guards all that follows, and is never held during an upload */
    tx_condition upload_ended;
    tx_slab *slabs[TX_SLAB_LISTS];
    uint64_t visits;
} tx_weights;

/* The slabs that one module keeps alive. Zero is none. */
typedef struct {
    tx_arena arena;
    const tx_weights *owner;
    TX_LIST(tx_slab *) slabs;
} tx_held_slabs;

typedef struct {
    tx_cl_queue *queue;
    tx_weight_source source;
    bool (*stops)(const void *context); /* may be NULL; true gives TX_CANCELLED */
    const void *context;
} tx_upload;

void tx_weights_start(tx_weights *weights, const tx_cl_context *context);

/* Takes hold of the weights that `launches` bind, and fills in their `places`, which is indexed by buffer. It
 * uploads those that are missing, and waits for those that another thread is uploading. */
tx_status tx_weights_acquire(tx_weights *weights, const tx_module *module, const tx_launch *launches,
                             size_t count, const tx_upload *upload, tx_held_slabs *holds, tx_place *places,
                             tx_error *err);

/* A slab that nobody holds stays until the next trim. */
void tx_weights_release(tx_weights *weights, tx_held_slabs *holds);
void tx_weights_trim(tx_weights *weights);

/* Gives NULL past the last. */
typedef const tx_held_slabs *tx_held_slabs_fn(const void *context, size_t index);

/* The size of the slabs of these weights that any of those holds. */
uint64_t tx_weights_bytes(tx_weights *weights, tx_held_slabs_fn *holds_at, const void *context);

#endif
