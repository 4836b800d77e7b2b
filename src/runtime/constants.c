/* Evaluates constants on the host, one at a time, and uploads them into slabs. */
#include "runtime/constants.h"

#include "base/dtype.h"
#include "base/hash.h"
#include "base/integer.h"
#include "compiler/plan/memory.h"

#include <stdlib.h>

typedef struct tx_hold {
    struct tx_hold *next;
    tx_slab *slab;
    bool is_marked;
} hold;

/* The key of a binding's constant; false if it binds something else. */
static bool describe(const tx_plan *plan, tx_binding binding, tx_slab_entry *out)
{
    const tx_block *block = &plan->blocks.at[binding.block];
    if (block->kind != TX_BLOCK_CONSTANT)
        return false;
    uint64_t bytes = (uint64_t)tx_evaluate(block->bytes, plan->hints).i;
    uint64_t key = tx_hash_word(tx_hash_word(block->value->key, block->value->stored), bytes);
    uint32_t width = block->width ? (uint32_t)tx_evaluate(block->width, plan->hints).i : 0;
    *out = (tx_slab_entry){
        .key = tx_hash_word(key, width), .bytes = bytes, .block = binding.block, .width = width
    };
    return true;
}

static hold *find_from(hold *in, uint64_t key, uint64_t *offset)
{
    for (; in; in = in->next) {
        const tx_slab_entry *entry = tx_slab_find(in->slab, key);
        if (entry) {
            *offset = entry->offset;
            return in;
        }
    }
    return NULL;
}

static hold *find(const tx_constants *constants, uint64_t key, uint64_t *offset)
{
    hold *alone = find_from(constants->holds[tx_list_for_key(key)], key, offset);
    return alone ? alone : find_from(constants->holds[TX_MIXED_SLABS], key, offset);
}

/* Call these two with the weights' lock held. False if there is no memory. */
static bool take_hold(tx_constants *constants, tx_slab *slab)
{
    hold *made = malloc(sizeof *made);
    if (!made)
        return false;
    hold **list = &constants->holds[tx_list_for_slab(slab)];
    *made = (hold){ *list, slab, false };
    *list = made;
    slab->holders++;
    return true;
}

static bool borrow(tx_constants *constants, uint64_t key, bool *found)
{
    tx_slab *slab = tx_weights_find(constants->shared, key);
    *found = slab != NULL;
    return !slab || take_hold(constants, slab);
}

typedef struct {
    tx_constants *constants;
    tx_plan *plan;
    const atomic_bool *stop;
    tx_arena arena;
    TX_LIST(tx_slab_entry) missing;
    size_t *numbers, table_size; /* a hash table of what is missing, counted from 1 */
    size_t largest;              /* of what is missing, before or after narrowing */
    void *staging;
} loader;

static size_t element_count(const tx_plan *plan, const tx_value *value)
{
    size_t count = 1;
    for (uint32_t axis = 0; axis < value->shape.rank; axis++)
        count *= (size_t)tx_evaluate(value->shape.at[axis], plan->hints).i;
    return count;
}

/* Where the table has the key, or would have it. It has room for twice the plan's blocks. */
static size_t *number_of(const loader *l, uint64_t key)
{
    size_t at = (size_t)(key % l->table_size);
    while (l->numbers[at] && l->missing.at[l->numbers[at] - 1].key != key)
        at = (at + 1) % l->table_size;
    return &l->numbers[at];
}

static bool list_missing(loader *l, const tx_launch *launch)
{
    for (uint32_t b = 0; b < launch->binding_count; b++) {
        tx_slab_entry entry;
        bool skip =
            !describe(l->plan, launch->bindings[b], &entry) || find(l->constants, entry.key, &entry.offset);
        size_t *number = skip ? NULL : number_of(l, entry.key);
        skip = skip || *number;
        if (!skip && !borrow(l->constants, entry.key, &skip))
            return false;
        if (skip)
            continue;
        const tx_value *value = l->plan->blocks.at[entry.block].value;
        size_t evaluated = element_count(l->plan, value) * tx_dtype_size(value->type);
        l->largest = evaluated > l->largest ? evaluated : l->largest;
        if (!TX_APPEND(&l->arena, &l->missing, entry))
            return false;
        *number = l->missing.count;
    }
    return true;
}

/* In place, from the front. */
static void narrow_to_half(uint8_t *data, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, data + i * sizeof value, sizeof value);
        uint16_t half = tx_half_from_float(value);
        memcpy(data + i * sizeof half, &half, sizeof half);
    }
}

static bool has_infinity(const uint16_t *halves, size_t count)
{
    uint16_t found = 0;
    for (size_t i = 0; i < count; i++)
        found |= (halves[i] & 0x7fffU) == 0x7c00U;
    return found;
}

static tx_status upload(loader *l, const tx_slab *into, const tx_slab_entry *entry, tx_error *err)
{
    if (l->stop && atomic_load(l->stop))
        return tx_fail(err, TX_CANCELLED, "cancelled");
    const tx_value *value = l->plan->blocks.at[entry->block].value;
    size_t count = element_count(l->plan, value);
    TX_TRY(tx_graph_evaluate(l->plan->graph, value, l->staging, err));
    if (value->type == TX_FLOAT32 && value->stored == TX_FLOAT16)
        narrow_to_half(l->staging, count);
    else if (value->type != value->stored)
        return tx_fail(err, TX_UNSUPPORTED, "a %s constant cannot be stored as %s",
                       tx_dtype_name(value->type), tx_dtype_name(value->stored));
    if (l->plan->precision == TX_PRECISION_F16 && value->stored == TX_FLOAT16 &&
        has_infinity(l->staging, count)) {
        l->constants->has_overflowed = true;
        return tx_fail(err, TX_UNSUPPORTED, "a weight is too large for half precision");
    }
    if (entry->width)
        return tx_cl_write_image(l->constants->queue, &into->memory, entry->width, into->memory.height,
                                 l->staging, err);
    return tx_cl_write(l->constants->queue, &into->memory, entry->offset, l->staging,
                       count * tx_dtype_size(value->stored), err);
}

static tx_status allocate(const loader *l, tx_slab *made, uint64_t bytes, tx_error *err)
{
    const tx_cl_context *context = l->constants->queue->context;
    const tx_block *block = &l->plan->blocks.at[made->entries[0].block];
    if (!block->width)
        return tx_cl_buffer_create(context, tx_padded_bytes(bytes), &made->memory, err);
    return tx_cl_image_create(context, block->value->stored, made->entries[0].width,
                              (uint32_t)tx_evaluate(block->height, l->plan->hints).i, &made->memory, err);
}

/* Loads as many of the missing constants as fit one buffer, from `*next` on. */
static tx_status load_slab(loader *l, size_t *next, tx_error *err)
{
    size_t most = l->missing.at[*next].width ? 1 : l->missing.count - *next;
    tx_slab *made = calloc(1, sizeof *made + most * sizeof *made->entries);
    if (!made)
        return tx_fail_memory(err);
    uint64_t end = 0;
    for (; *next < l->missing.count; ++*next) {
        tx_slab_entry entry = l->missing.at[*next];
        entry.offset = (uint64_t)tx_round_up((int64_t)end, TX_BLOCK_ALIGNMENT);
        if (made->count && (entry.width || made->entries[0].width ||
                            tx_padded_bytes(entry.offset + entry.bytes) > l->plan->target.max_alloc_bytes))
            break;
        end = entry.offset + entry.bytes;
        made->entries[made->count++] = entry;
    }
    const tx_cl_context *context = l->constants->queue->context;
    tx_status status = allocate(l, made, end, err);
    for (size_t i = 0; i < made->count && status == TX_OK; i++)
        status = upload(l, made, &made->entries[i], err);
    if (status == TX_OK) /* even a blocking write need not have reached the device, as other queues see it */
        status = tx_cl_finish(l->constants->queue, err);
    if (status == TX_OK && !take_hold(l->constants, made))
        status = tx_fail_memory(err);
    if (status == TX_OK) {
        tx_weights_list(l->constants->shared, made);
    } else {
        tx_cl_memory_release(context, &made->memory);
        free(made);
    }
    return status;
}

tx_status tx_constants_load(tx_constants *constants, tx_plan *plan, const tx_launch *launches, size_t count,
                            const atomic_bool *stop, tx_error *err)
{
    loader l = {
        .constants = constants, .plan = plan, .stop = stop, .table_size = 2 * plan->blocks.count + 1
    };
    l.numbers = TX_NEW(&l.arena, size_t, l.table_size);
    bool listed = l.numbers != NULL;
    pthread_mutex_lock(&constants->shared->lock);
    for (size_t i = 0; i < count && listed; i++)
        listed = list_missing(&l, &launches[i]);
    l.staging = listed ? malloc(l.largest + 1) : NULL;
    tx_status status = l.staging ? TX_OK : tx_fail_memory(err);
    for (size_t next = 0; next < l.missing.count && status == TX_OK;)
        status = load_slab(&l, &next, err);
    pthread_mutex_unlock(&constants->shared->lock);
    free(l.staging);
    tx_arena_release(&l.arena);
    return status;
}

void tx_constants_place(const tx_constants *constants, const tx_plan *plan, const tx_launch *launch,
                        tx_place *places)
{
    for (uint32_t b = 0; b < launch->binding_count; b++) {
        tx_slab_entry entry;
        const hold *in =
            describe(plan, launch->bindings[b], &entry) ? find(constants, entry.key, &entry.offset) : NULL;
        if (in)
            places[entry.block] = (tx_place){ in->slab->memory, entry.offset };
    }
}

void tx_constants_mark(tx_constants *constants, const tx_plan *plan)
{
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tx_launch *launch = &plan->launches.at[i];
        for (uint32_t b = 0; b < launch->binding_count; b++) {
            tx_slab_entry entry;
            hold *in = describe(plan, launch->bindings[b], &entry) ? find(constants, entry.key, &entry.offset)
                                                                   : NULL;
            if (in)
                in->is_marked = true;
        }
    }
}

static void sweep_list(tx_constants *constants, hold **link)
{
    while (*link) {
        hold *current = *link;
        if (current->is_marked) {
            current->is_marked = false;
            link = &current->next;
        } else {
            *link = current->next;
            tx_weights_let_go(constants->shared, current->slab);
            free(current);
        }
    }
}

void tx_constants_sweep(tx_constants *constants)
{
    for (size_t list = 0; list < TX_SLAB_LISTS; list++)
        sweep_list(constants, &constants->holds[list]);
}

uint64_t tx_constants_bytes(const tx_constants *constants)
{
    uint64_t bytes = 0;
    for (size_t list = 0; list < TX_SLAB_LISTS; list++)
        for (const hold *current = constants->holds[list]; current; current = current->next)
            bytes += current->slab->memory.bytes;
    return bytes;
}
