/* Slabs of weights. A thread lists the slabs for all that it misses before it uploads them, so that no other
 * repeats the work. */
#include "runtime/memory/weights.h"

#include "base/integer.h"
#include "base/names.h"

#include <stdlib.h>

typedef struct {
    uint64_t key, offset, bytes;
    uint32_t buffer; /* in the module that first asked for it */
} entry;

struct tx_slab {
    tx_slab *next;
    size_t holders;
    uint64_t visit; /* the last that has met it */
    bool is_ready;  /* its upload is complete, so any queue may read it */
    tx_cl_memory memory;
    uint64_t bytes;
    size_t count;
    entry entries[]; /* by key */
};

void tx_weights_start(tx_weights *weights, const tx_cl_context *context)
{
    *weights = (tx_weights){ .context = context, .lock = TX_LOCK_INIT, .upload_ended = TX_CONDITION_INIT };
}

/* ---- The lists. Call these with the lock held. ---- */

static int by_key(const void *left, const void *right)
{
    uint64_t a = ((const entry *)left)->key, b = ((const entry *)right)->key;
    return (a > b) - (a < b);
}

static tx_slab **list_of(tx_weights *weights, const tx_slab *slab)
{
    return &weights->slabs[slab->count == 1 ? slab->entries[0].key % TX_MIXED_SLABS : TX_MIXED_SLABS];
}

static tx_slab *find(const tx_weights *weights, uint64_t key, uint64_t *offset)
{
    tx_slab *const lists[] = { weights->slabs[key % TX_MIXED_SLABS], weights->slabs[TX_MIXED_SLABS] };
    for (size_t i = 0; i < TX_COUNT(lists); i++) {
        for (tx_slab *slab = lists[i]; slab; slab = slab->next) {
            const entry *found =
                bsearch(&(entry){ .key = key }, slab->entries, slab->count, sizeof *found, by_key);
            if (found) {
                *offset = found->offset;
                return slab;
            }
        }
    }
    return NULL;
}

static void remove_at(tx_weights *weights, tx_slab **link)
{
    tx_slab *slab = *link;
    *link = slab->next;
    tx_cl_memory_release(weights->context, &slab->memory);
    free(slab);
}

/* ---- Acquiring ---- */

typedef struct {
    tx_weights *weights;
    const tx_module *module;
    const tx_launch *launches;
    size_t count;
    const tx_upload *upload;
    tx_held_slabs *holds;
    tx_place *places;

    /* Of one round. */
    tx_arena arena;
    TX_LIST(entry) missing;
    tx_names missing_keys;
    TX_LIST(tx_slab *) claimed;
    bool must_wait;
} loader;

static bool hold(loader *l, tx_slab *slab)
{
    if (slab->visit == l->weights->visits)
        return true;
    if (!TX_APPEND(&l->holds->arena, &l->holds->slabs, slab))
        return false;
    slab->visit = l->weights->visits;
    slab->holders++;
    return true;
}

/* These two give false if there is no memory. */
static bool look_for(loader *l, uint32_t number)
{
    const tx_buffer *buffer = &l->module->buffers.at[number];
    if (buffer->kind != TX_BUFFER_WEIGHT || l->places[number].memory.handle)
        return true;
    uint64_t offset;
    tx_slab *slab = find(l->weights, buffer->weight, &offset);
    if (slab && slab->is_ready) {
        l->places[number] = (tx_place){ slab->memory, offset };
        return hold(l, slab);
    }
    l->must_wait |= slab != NULL;
    const tx_bytes key = { (const uint8_t *)&buffer->weight, sizeof buffer->weight };
    if (slab || tx_names_find(&l->missing_keys, key))
        return true;
    tx_names_add(&l->arena, &l->missing_keys, key, l);
    const entry made = { .key = buffer->weight, .bytes = (uint64_t)buffer->bytes.constant, .buffer = number };
    return TX_APPEND(&l->arena, &l->missing, made) && !l->arena.failed;
}

/* Lists a slab for as many of the missing weights as fit one allocation, from `*next` on. */
static bool claim(loader *l, size_t *next)
{
    const tx_buffer *buffers = l->module->buffers.at;
    entry *entries = &l->missing.at[*next];
    size_t count = 1;
    uint64_t end = entries[0].bytes;
    for (; *next + count < l->missing.count && !buffers[entries[0].buffer].layout.is_image; count++) {
        uint64_t offset = (uint64_t)tx_round_up((int64_t)end, TX_BUFFER_ALIGNMENT);
        if (buffers[entries[count].buffer].layout.is_image ||
            tx_padded_bytes(offset + entries[count].bytes) > l->module->limits.max_alloc_bytes)
            break;
        entries[count].offset = offset;
        end = offset + entries[count].bytes;
    }
    tx_slab *slab = calloc(1, sizeof *slab + count * sizeof *entries);
    if (!slab || !TX_APPEND(&l->arena, &l->claimed, slab)) {
        free(slab);
        return false;
    }
    *slab = (tx_slab){ .holders = 1, .bytes = end, .count = count };
    memcpy(slab->entries, entries, count * sizeof *entries);
    qsort(slab->entries, count, sizeof *entries, by_key);
    slab->next = *list_of(l->weights, slab);
    *list_of(l->weights, slab) = slab;
    *next += count;
    return true;
}

static tx_status fill(const loader *l, tx_slab *slab, tx_error *err)
{
    const tx_upload *upload = l->upload;
    const tx_buffer *first = &l->module->buffers.at[slab->entries[0].buffer];
    tx_cl_memory *memory = &slab->memory;
    TX_TRY(first->layout.is_image
               ? tx_cl_image_create(l->weights->context, first->shape.type, (uint32_t)first->width.constant,
                                    (uint32_t)first->height.constant, memory, err)
               : tx_cl_buffer_create(l->weights->context, tx_padded_bytes(slab->bytes), memory, err));
    for (const entry *e = slab->entries; e < slab->entries + slab->count; e++) {
        if (upload->stops && upload->stops(upload->context))
            return tx_fail(err, TX_CANCELLED, "cancelled");
        tx_bytes packed;
        TX_TRY(upload->source.read(upload->source.context, l->module, e->buffer, &packed, err));
        TX_TRY(memory->width
                   ? tx_cl_write_image(upload->queue, memory, memory->width, memory->height, packed.at, err)
                   : tx_cl_write(upload->queue, memory, e->offset, packed.at, packed.left, err));
    }
    /* Even a blocking write need not have reached the device, as other queues see it. */
    return tx_cl_finish(upload->queue, err);
}

/* Gives up the lock meanwhile. The slabs that it does not complete leave the lists. */
static tx_status fill_claimed(loader *l, tx_status status, tx_error *err)
{
    tx_weights *weights = l->weights;
    size_t filled = 0;
    tx_lock_give(&weights->lock);
    while (status == TX_OK && filled < l->claimed.count)
        filled += (status = fill(l, l->claimed.at[filled], err)) == TX_OK;
    tx_lock_take(&weights->lock);
    for (size_t i = 0; i < l->claimed.count; i++) {
        tx_slab *slab = l->claimed.at[i], **link = list_of(weights, slab);
        slab->holders = 0;
        slab->is_ready = i < filled;
        while (i >= filled && *link != slab)
            link = &(*link)->next;
        if (i >= filled)
            remove_at(weights, link);
    }
    tx_condition_wake_all(&weights->upload_ended);
    return status;
}

static tx_status run_round(loader *l, tx_error *err)
{
    bool has_memory = true;
    l->weights->visits++;
    for (const tx_launch *launch = l->launches; launch < l->launches + l->count; launch++)
        for (uint32_t i = 0; i < launch->binding_count && has_memory; i++)
            has_memory = look_for(l, launch->bindings[i].buffer);
    for (size_t next = 0; next < l->missing.count && has_memory;)
        has_memory = claim(l, &next);
    tx_status status = has_memory ? TX_OK : tx_fail_memory(err);
    if (l->claimed.count)
        return fill_claimed(l, status, err);
    if (l->must_wait && status == TX_OK)
        tx_condition_wait(&l->weights->upload_ended, &l->weights->lock);
    return status;
}

tx_status tx_weights_acquire(tx_weights *weights, const tx_module *module, const tx_launch *launches,
                             size_t count, const tx_upload *upload, tx_held_slabs *holds, tx_place *places,
                             tx_error *err)
{
    tx_status status = TX_OK;
    holds->owner = weights;
    tx_lock_take(&weights->lock);
    for (bool is_done = false; !is_done && status == TX_OK;) {
        loader l = { weights, module, launches, count, upload, holds, places, .must_wait = false };
        status = run_round(&l, err);
        is_done = !l.missing.count && !l.must_wait;
        tx_arena_release(&l.arena);
    }
    tx_lock_give(&weights->lock);
    return status;
}

/* ---- Letting go ---- */

void tx_weights_release(tx_weights *weights, tx_held_slabs *holds)
{
    tx_lock_take(&weights->lock);
    for (size_t i = 0; i < holds->slabs.count; i++)
        holds->slabs.at[i]->holders--;
    tx_lock_give(&weights->lock);
    tx_arena_release(&holds->arena);
    *holds = (tx_held_slabs){ 0 };
}

void tx_weights_trim(tx_weights *weights)
{
    tx_lock_take(&weights->lock);
    for (size_t list = 0; list < TX_SLAB_LISTS; list++) {
        for (tx_slab **link = &weights->slabs[list]; *link;) {
            if ((*link)->holders)
                link = &(*link)->next;
            else
                remove_at(weights, link);
        }
    }
    tx_lock_give(&weights->lock);
}

uint64_t tx_weights_bytes(tx_weights *weights, tx_held_slabs_fn *holds_at, const void *context)
{
    uint64_t bytes = 0;
    tx_lock_take(&weights->lock);
    weights->visits++;
    const tx_held_slabs *holds;
    for (size_t i = 0; (holds = holds_at(context, i)); i++) {
        for (size_t k = 0; holds->owner == weights && k < holds->slabs.count; k++) {
            tx_slab *slab = holds->slabs.at[k];
            bytes += slab->visit == weights->visits ? 0 : slab->memory.bytes;
            slab->visit = weights->visits;
        }
    }
    tx_lock_give(&weights->lock);
    return bytes;
}
