/* The lives of the weights that sessions share. */
#include "runtime/weights.h"

#include <stdlib.h>

/* Call with the device's lock held. */
static tx_weights *find_or_add(tx_device *device, const tx_model *model)
{
    for (tx_weights *weights = device->weights; weights; weights = weights->next)
        if (weights->model == model)
            return weights;
    tx_weights *weights = calloc(1, sizeof *weights);
    if (!weights || pthread_mutex_init(&weights->lock, NULL) != 0) {
        free(weights);
        return NULL;
    }
    weights->device = device;
    weights->model = model;
    weights->next = device->weights;
    device->weights = weights;
    return weights;
}

tx_weights *tx_weights_join(tx_device *device, const tx_model *model)
{
    pthread_mutex_lock(&device->lock);
    tx_weights *weights = find_or_add(device, model);
    if (weights)
        weights->users++;
    pthread_mutex_unlock(&device->lock);
    return weights;
}

void tx_weights_leave(tx_weights *weights)
{
    if (!weights)
        return;
    tx_device *device = weights->device;
    pthread_mutex_lock(&device->lock);
    if (--weights->users == 0) {
        tx_weights **link = &device->weights;
        while (*link != weights)
            link = &(*link)->next;
        *link = weights->next;
        pthread_mutex_destroy(&weights->lock);
        free(weights);
    }
    pthread_mutex_unlock(&device->lock);
}

void tx_weights_let_go(tx_weights *weights, tx_slab *slab)
{
    pthread_mutex_lock(&weights->lock);
    if (--slab->holders == 0) {
        tx_slab **link = &weights->slabs[tx_list_for_slab(slab)];
        while (*link != slab)
            link = &(*link)->next;
        *link = slab->next;
        tx_cl_memory_release(&weights->device->context, &slab->memory);
        free(slab);
    }
    pthread_mutex_unlock(&weights->lock);
}

static int by_key(const void *left, const void *right)
{
    uint64_t a = ((const tx_slab_entry *)left)->key, b = ((const tx_slab_entry *)right)->key;
    return (a > b) - (a < b);
}

void tx_weights_list(tx_weights *weights, tx_slab *slab)
{
    qsort(slab->entries, slab->count, sizeof *slab->entries, by_key);
    tx_slab **list = &weights->slabs[tx_list_for_slab(slab)];
    slab->next = *list;
    *list = slab;
}

static tx_slab *find_from(tx_slab *slab, uint64_t key)
{
    while (slab && !tx_slab_find(slab, key))
        slab = slab->next;
    return slab;
}

tx_slab *tx_weights_find(const tx_weights *weights, uint64_t key)
{
    tx_slab *alone = find_from(weights->slabs[tx_list_for_key(key)], key);
    return alone ? alone : find_from(weights->slabs[TX_MIXED_SLABS], key);
}

const tx_slab_entry *tx_slab_find(const tx_slab *slab, uint64_t key)
{
    return bsearch(&(tx_slab_entry){ .key = key }, slab->entries, slab->count, sizeof *slab->entries, by_key);
}
