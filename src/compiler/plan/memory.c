/* Places blocks by lifetime: one by one, each in the tightest gap that is free for as long as it
 * lives. */
#include "compiler/plan/memory.h"

#include "base/integer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ATTEMPTS = 16, MOST_PLACED_BY_SIZE = 8192 };

/* The spots placed so far: buffers by offset, images in any order. */
typedef struct {
    const tx_spot **at;
    size_t count;
} placed_list;

static uint64_t aligned(uint64_t bytes)
{
    return (bytes + TX_BLOCK_ALIGNMENT - 1) / TX_BLOCK_ALIGNMENT * TX_BLOCK_ALIGNMENT;
}

static bool live_together(const tx_spot *a, const tx_spot *b)
{
    return a->first <= b->last && b->first <= a->last;
}

static void find_lifetimes(tx_spot *spots, const tx_plan *plan)
{
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tx_launch *launch = &plan->launches.at[i];
        for (uint32_t b = 0; b < launch->binding_count; b++) {
            const tx_block *block = &plan->blocks.at[launch->bindings[b].block];
            tx_spot *spot = &spots[launch->bindings[b].block];
            if (block->kind == TX_BLOCK_ACTIVATION)
                *spot = (tx_spot){ .is_bound = true, .first = block->first, .last = block->last };
            else
                *spot = (tx_spot){ .is_bound = true, .first = spot->is_bound ? spot->first : i, .last = i };
            /* What a launch writes is in use from the start of its wave. */
            spot->first -= plan->launches.at[spot->first].place;
        }
    }
}

static tx_status measure(tx_spot *spot, const tx_block *block, const tx_target *target,
                         const int64_t *symbols, tx_error *err)
{
    const char *name = block->value && block->value->name ? block->value->name : "(unnamed)";
    if (block->width) {
        int64_t width = tx_evaluate(block->width, symbols).i, height = tx_evaluate(block->height, symbols).i;
        if (width > target->max_image_width || height > target->max_image_height)
            return tx_fail(err, TX_UNSUPPORTED,
                           "tensor '%s': an image of %" PRId64 " x %" PRId64 " is beyond the device", name,
                           width, height);
        spot->width = (uint32_t)tx_max(width, 1);
        spot->height = (uint32_t)tx_max(height, 1);
    }
    spot->bytes = (uint64_t)tx_evaluate(block->bytes, symbols).i;
    if (spot->bytes > target->max_alloc_bytes)
        return tx_fail(err, TX_NO_MEMORY,
                       "tensor '%s': %" PRIu64
                       " bytes are more than the device can allocate at once (%" PRIu64 ")",
                       name, spot->bytes, target->max_alloc_bytes);
    return TX_OK;
}

/* The offset of the tightest gap in a heap that takes the spot, or else the end of what is live with it. */
static uint64_t best_offset(const placed_list *placed, uint32_t heap, const tx_spot *spot)
{
    uint64_t end = 0, best = 0, best_gap = UINT64_MAX;
    for (size_t i = 0; i < placed->count; i++) {
        const tx_spot *other = placed->at[i];
        if (other->home != heap || !live_together(spot, other))
            continue;
        if (other->offset >= end + spot->bytes && other->offset - end < best_gap) {
            best = end;
            best_gap = other->offset - end;
        }
        if (aligned(other->offset + other->bytes) > end)
            end = aligned(other->offset + other->bytes);
    }
    return best_gap == UINT64_MAX ? end : best;
}

static bool place_buffer(tx_memory_plan *memory, placed_list *placed, tx_spot *spot, uint64_t max_alloc_bytes)
{
    for (spot->home = 0; spot->home < memory->heaps.count; spot->home++) {
        spot->offset = best_offset(placed, spot->home, spot);
        if (tx_padded_bytes(spot->offset + spot->bytes) <= max_alloc_bytes)
            break;
    }
    if (spot->home == memory->heaps.count) {
        spot->offset = 0;
        if (!TX_APPEND(&memory->arena, &memory->heaps, 0))
            return false;
    }
    if (spot->offset + spot->bytes > memory->heaps.at[spot->home])
        memory->heaps.at[spot->home] = spot->offset + spot->bytes;

    size_t at = placed->count++;
    for (; at > 0 && placed->at[at - 1]->offset > spot->offset; at--)
        placed->at[at] = placed->at[at - 1];
    placed->at[at] = spot;
    return true;
}

static tx_image_slot grown(tx_image_slot slot, const tx_spot *spot)
{
    return (tx_image_slot){ slot.type, (uint32_t)tx_max(slot.width, spot->width),
                            (uint32_t)tx_max(slot.height, spot->height) };
}

static uint64_t slot_bytes(tx_image_slot slot)
{
    return (uint64_t)slot.width * slot.height * 4 * tx_dtype_size(slot.type);
}

/* Takes the free slot that has to grow least, unless a new one is cheaper. `busy` is scratch. */
static bool place_image(tx_memory_plan *memory, placed_list *placed, bool *busy, tx_spot *spot, tx_dtype type,
                        uint64_t max_alloc_bytes)
{
    memset(busy, 0, memory->images.count);
    for (size_t i = 0; i < placed->count; i++)
        busy[placed->at[i]->home] |= live_together(spot, placed->at[i]);

    tx_image_slot own = { type, spot->width, spot->height };
    uint64_t least = slot_bytes(own);
    spot->home = (uint32_t)memory->images.count;
    for (uint32_t i = 0; i < memory->images.count; i++) {
        tx_image_slot slot = memory->images.at[i];
        uint64_t bytes = slot_bytes(grown(slot, spot));
        if (!busy[i] && slot.type == type && bytes <= max_alloc_bytes && bytes - slot_bytes(slot) < least) {
            least = bytes - slot_bytes(slot);
            spot->home = i;
        }
    }
    placed->at[placed->count++] = spot;
    if (spot->home == memory->images.count)
        return TX_APPEND(&memory->arena, &memory->images, own);
    memory->images.at[spot->home] = grown(memory->images.at[spot->home], spot);
    return true;
}

static int largest_first(const void *left, const void *right)
{
    const tx_spot *a = *(tx_spot *const *)left, *b = *(tx_spot *const *)right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a > b) - (a < b);
}

static int earliest_first(const void *left, const void *right)
{
    const tx_spot *a = *(tx_spot *const *)left, *b = *(tx_spot *const *)right;
    return a->first == b->first ? largest_first(left, right) : a->first < b->first ? -1 : 1;
}

static void forget_dead(placed_list *placed, size_t launch)
{
    size_t kept = 0;
    for (size_t i = 0; i < placed->count; i++)
        if (placed->at[i]->last >= launch)
            placed->at[kept++] = placed->at[i];
    placed->count = kept;
}

typedef struct {
    tx_spot **order, **best_order;
    size_t count;
    placed_list buffers, images;
    bool *busy;
    bool is_by_time; /* so that a spot is compared only with those still live */
} placer;

/* Places everything afresh. Gives the bytes that it takes, or UINT64_MAX if there is no host memory. */
static uint64_t place_in_order(tx_memory_plan *memory, const tx_plan *plan, placer *p, tx_spot *const *order)
{
    memory->heaps.count = memory->images.count = p->buffers.count = p->images.count = 0;
    uint64_t limit = plan->target.max_alloc_bytes, total = 0;
    for (size_t i = 0; i < p->count; i++) {
        const tx_block *block = &plan->blocks.at[order[i] - memory->spots];
        if (p->is_by_time)
            forget_dead(block->width ? &p->images : &p->buffers, order[i]->first);
        if (block->width ? !place_image(memory, &p->images, p->busy, order[i], block->value->stored, limit)
                         : !place_buffer(memory, &p->buffers, order[i], limit))
            return UINT64_MAX;
    }
    for (size_t i = 0; i < memory->heaps.count; i++)
        total += memory->heaps.at[i];
    for (size_t i = 0; i < memory->images.count; i++)
        total += slot_bytes(memory->images.at[i]);
    return total;
}

/* Moves the buffer that reaches highest to the front of the order. False if that changes nothing. */
static bool promote_highest(placer *p)
{
    size_t highest = 0;
    uint64_t top = 0;
    for (size_t i = 0; i < p->count; i++) {
        if (p->order[i]->offset && p->order[i]->offset + p->order[i]->bytes > top) {
            top = p->order[i]->offset + p->order[i]->bytes;
            highest = i;
        }
    }
    if (highest == 0)
        return false;
    tx_spot *spot = p->order[highest];
    memmove((void *)(p->order + 1), (void *)p->order, highest * sizeof(tx_spot *));
    p->order[0] = spot;
    return true;
}

/* Largest first is usually tight. Where it is not, the blocks that stick out get to choose first. */
static bool place_all(tx_memory_plan *memory, const tx_plan *plan)
{
    size_t blocks = plan->blocks.count;
    placer p = { .order = TX_NEW(&memory->arena, tx_spot *, blocks),
                 .best_order = TX_NEW(&memory->arena, tx_spot *, blocks),
                 .buffers.at = TX_NEW(&memory->arena, const tx_spot *, blocks),
                 .images.at = TX_NEW(&memory->arena, const tx_spot *, blocks),
                 .busy = TX_NEW(&memory->arena, bool, blocks) };
    if (!p.order || !p.best_order || !p.buffers.at || !p.images.at || !p.busy)
        return false;
    for (size_t i = 0; i < blocks; i++) {
        tx_block_kind kind = plan->blocks.at[i].kind;
        if (memory->spots[i].is_bound && (kind == TX_BLOCK_ACTIVATION || kind == TX_BLOCK_WORKSPACE))
            p.order[p.count++] = &memory->spots[i];
    }
    p.is_by_time = p.count > MOST_PLACED_BY_SIZE;
    qsort((void *)p.order, p.count, sizeof(tx_spot *), p.is_by_time ? earliest_first : largest_first);
    if (p.is_by_time)
        return place_in_order(memory, plan, &p, p.order) != UINT64_MAX;

    uint64_t least = UINT64_MAX, tight = memory->peak_live_bytes + memory->peak_live_bytes / 8;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && (attempt == 0 || promote_highest(&p)); attempt++) {
        uint64_t total = place_in_order(memory, plan, &p, p.order);
        if (total <= tight || total == UINT64_MAX)
            return total <= tight;
        if (total < least) {
            least = total;
            memcpy((void *)p.best_order, (void *)p.order, p.count * sizeof(tx_spot *));
        }
    }
    return place_in_order(memory, plan, &p, p.best_order) != UINT64_MAX;
}

/* Sums the weights and the live bytes, and lines up the counters. */
static bool add_up(tx_memory_plan *memory, const tx_plan *plan)
{
    uint64_t *change = TX_NEW(&memory->arena, uint64_t, plan->launches.count + 1), live = 0;
    if (!change)
        return false;
    for (size_t i = 0; i < plan->blocks.count; i++) {
        tx_spot *spot = &memory->spots[i];
        tx_block_kind kind = plan->blocks.at[i].kind;
        if (!spot->is_bound)
            continue;
        if (kind == TX_BLOCK_INPUT || kind == TX_BLOCK_OUTPUT) {
            live += spot->bytes;
        } else if (kind == TX_BLOCK_CONSTANT) {
            memory->weight_bytes += spot->bytes;
        } else if (kind == TX_BLOCK_COUNTERS) {
            spot->offset = aligned(memory->counter_bytes);
            memory->counter_bytes = spot->offset + spot->bytes;
        } else if (kind == TX_BLOCK_ACTIVATION) {
            change[spot->first] += spot->bytes;
            change[spot->last + 1] -= spot->bytes;
        }
    }
    for (size_t i = 0; i < plan->launches.count; i++) {
        live += change[i];
        if (live > memory->peak_live_bytes)
            memory->peak_live_bytes = live;
    }
    return true;
}

tx_status tx_memory_place(tx_memory_plan *memory, const tx_plan *plan, const int64_t *symbols, tx_error *err)
{
    tx_memory_release(memory);
    memory->spots = TX_NEW(&memory->arena, tx_spot, plan->blocks.count);
    if (!memory->spots)
        return tx_fail_memory(err);
    find_lifetimes(memory->spots, plan);
    for (size_t i = 0; i < plan->blocks.count; i++)
        if (memory->spots[i].is_bound)
            TX_TRY(measure(&memory->spots[i], &plan->blocks.at[i], &plan->target, symbols, err));
    return add_up(memory, plan) && place_all(memory, plan) ? TX_OK : tx_fail_memory(err);
}

bool tx_memory_fits(const tx_memory_plan *memory, const tx_plan *plan, const int64_t *symbols)
{
    for (size_t i = 0; i < plan->blocks.count; i++) {
        const tx_spot *spot = &memory->spots[i];
        const tx_block *block = &plan->blocks.at[i];
        tx_spot now = { 0 };
        if (!spot->is_bound || block->kind == TX_BLOCK_CONSTANT)
            continue;
        if (measure(&now, block, &plan->target, symbols, NULL) != TX_OK || now.bytes > spot->bytes ||
            now.width > spot->width || now.height > spot->height)
            return false;
    }
    return true;
}

void tx_memory_release(tx_memory_plan *memory)
{
    tx_arena_release(&memory->arena);
    *memory = (tx_memory_plan){ 0 };
}
