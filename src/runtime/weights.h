/* A model's packed weights on a device, which all its sessions there share. */
#ifndef TX_RUNTIME_WEIGHTS_H
#define TX_RUNTIME_WEIGHTS_H

#include "runtime/device.h"

typedef struct {
    uint64_t key, offset, bytes;
    uint32_t block; /* in the plan that first asked for it */
    uint32_t width; /* of an image, which is a slab by itself */
} tx_slab_entry;

/* Many constants in one buffer. It is listed only once its upload is complete, so any queue may read it, and
 * then only `next` and `holders` change. */
typedef struct tx_slab {
    struct tx_slab *next;
    size_t holders;
    tx_cl_memory memory;
    size_t count;
    tx_slab_entry entries[];
} tx_slab;

/* There can be as many slabs as constants, so those with one entry are spread over lists by their keys. All
 * others are in the list TX_MIXED_SLABS. */
enum { TX_MIXED_SLABS = 1024, TX_SLAB_LISTS };

static inline size_t tx_list_for_key(uint64_t key)
{
    return (size_t)(key % TX_MIXED_SLABS);
}

static inline size_t tx_list_for_slab(const tx_slab *slab)
{
    return slab->count == 1 ? tx_list_for_key(slab->entries[0].key) : TX_MIXED_SLABS;
}

typedef struct tx_weights {
    tx_device *device;
    const tx_model *model;   /* keys mean nothing in another */
    struct tx_weights *next; /* this and `users` are under the device's lock */
    size_t users;

    pthread_mutex_t lock; /* guards the slabs, and is held during an upload so that no one else repeats it */
    tx_slab *slabs[TX_SLAB_LISTS];
} tx_weights;

/* NULL if there is no memory. */
tx_weights *tx_weights_join(tx_device *device, const tx_model *model);

/* The caller must hold no slab. Accepts NULL. */
void tx_weights_leave(tx_weights *weights);

/* Call these with the lock held. The second gives the slab that has the key, or NULL. */
void tx_weights_list(tx_weights *weights, tx_slab *slab);
tx_slab *tx_weights_find(const tx_weights *weights, uint64_t key);

/* Takes the lock. The last holder frees the slab. */
void tx_weights_let_go(tx_weights *weights, tx_slab *slab);

/* NULL if the slab, which must be listed, lacks it. */
const tx_slab_entry *tx_slab_find(const tx_slab *slab, uint64_t key);

#endif
