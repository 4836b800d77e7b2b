/* Places buffers by lifetime: one by one, each in the tightest gap that is free for as long as it
 * lives. */
#include "runtime/memory/placement.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "base/names.h"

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
    return (bytes + TX_BUFFER_ALIGNMENT - 1) / TX_BUFFER_ALIGNMENT * TX_BUFFER_ALIGNMENT;
}

static bool live_together(const tx_spot *a, const tx_spot *b)
{
    return a->first <= b->last && b->first <= a->last;
}

static void find_lifetimes(tx_spot *spots, const tx_module *module)
{
    for (size_t i = 0; i < module->launches.count; i++) {
        const tx_launch *launch = &module->launches.at[i];
        for (uint32_t b = 0; b < launch->binding_count; b++) {
            const tx_buffer *buffer = &module->buffers.at[launch->bindings[b].buffer];
            tx_spot *spot = &spots[launch->bindings[b].buffer];
            if (buffer->kind == TX_BUFFER_ACTIVATION)
                *spot = (tx_spot){ .is_bound = true, .first = buffer->first, .last = buffer->last };
            else
                *spot = (tx_spot){ .is_bound = true, .first = spot->is_bound ? spot->first : i, .last = i };
            /* What a launch writes is in use from the start of its level. */
            spot->first -= module->launches.at[spot->first].place;
        }
    }
}

static tx_status measure(tx_spot *spot, const tx_buffer *buffer, const tx_module_limits *limits,
                         const int64_t *sizes, tx_error *err)
{
    if (buffer->layout.is_image) {
        int64_t width = tx_size_of(buffer->width, sizes), height = tx_size_of(buffer->height, sizes);
        if (width > limits->max_image_width || height > limits->max_image_height)
            return tx_fail(err, TX_UNSUPPORTED,
                           "tensor '%s': an image of %" PRId64 " x %" PRId64 " is beyond the device",
                           buffer->name, width, height);
        spot->width = (uint32_t)tx_max(width, 1);
        spot->height = (uint32_t)tx_max(height, 1);
    }
    spot->bytes = (uint64_t)tx_size_of(buffer->bytes, sizes);
    if (spot->bytes > limits->max_alloc_bytes)
        return tx_fail(err, TX_NO_MEMORY,
                       "tensor '%s': %" PRIu64
                       " bytes are more than the device can allocate at once (%" PRIu64 ")",
                       buffer->name, spot->bytes, limits->max_alloc_bytes);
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

static bool place_buffer(tx_placement *placement, placed_list *placed, tx_spot *spot,
                         uint64_t max_alloc_bytes)
{
    for (spot->home = 0; spot->home < placement->heaps.count; spot->home++) {
        spot->offset = best_offset(placed, spot->home, spot);
        if (tx_padded_bytes(spot->offset + spot->bytes) <= max_alloc_bytes)
            break;
    }
    if (spot->home == placement->heaps.count) {
        spot->offset = 0;
        if (!TX_APPEND(&placement->arena, &placement->heaps, 0))
            return false;
    }
    if (spot->offset + spot->bytes > placement->heaps.at[spot->home])
        placement->heaps.at[spot->home] = spot->offset + spot->bytes;

    size_t at = placed->count++;
    for (; at > 0 && placed->at[at - 1]->offset > spot->offset; at--)
        placed->at[at] = placed->at[at - 1];
    placed->at[at] = spot;
    return true;
}

static tx_image_extent grown(tx_image_extent extent, const tx_spot *spot)
{
    return (tx_image_extent){ extent.type, (uint32_t)tx_max(extent.width, spot->width),
                              (uint32_t)tx_max(extent.height, spot->height) };
}

static uint64_t image_bytes(tx_image_extent extent)
{
    return (uint64_t)extent.width * extent.height * 4 * tx_dtype_size(extent.type);
}

/* Takes the free image that has to grow least, unless a new one is cheaper. `busy` is scratch. */
static bool place_image(tx_placement *placement, placed_list *placed, bool *busy, tx_spot *spot,
                        tx_dtype type, uint64_t max_alloc_bytes)
{
    memset(busy, 0, placement->images.count);
    for (size_t i = 0; i < placed->count; i++)
        busy[placed->at[i]->home] |= live_together(spot, placed->at[i]);

    tx_image_extent own = { type, spot->width, spot->height };
    uint64_t least = image_bytes(own);
    spot->home = (uint32_t)placement->images.count;
    for (uint32_t i = 0; i < placement->images.count; i++) {
        tx_image_extent extent = placement->images.at[i];
        uint64_t bytes = image_bytes(grown(extent, spot));
        if (!busy[i] && extent.type == type && bytes <= max_alloc_bytes &&
            bytes - image_bytes(extent) < least) {
            least = bytes - image_bytes(extent);
            spot->home = i;
        }
    }
    placed->at[placed->count++] = spot;
    if (spot->home == placement->images.count)
        return TX_APPEND(&placement->arena, &placement->images, own);
    placement->images.at[spot->home] = grown(placement->images.at[spot->home], spot);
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
static uint64_t place_in_order(tx_placement *placement, const tx_module *module, placer *p,
                               tx_spot *const *order)
{
    placement->heaps.count = placement->images.count = p->buffers.count = p->images.count = 0;
    uint64_t limit = module->limits.max_alloc_bytes, total = 0;
    for (size_t i = 0; i < p->count; i++) {
        const tx_buffer *buffer = &module->buffers.at[order[i] - placement->spots];
        if (p->is_by_time)
            forget_dead(buffer->layout.is_image ? &p->images : &p->buffers, order[i]->first);
        if (buffer->layout.is_image
                ? !place_image(placement, &p->images, p->busy, order[i], buffer->shape.type, limit)
                : !place_buffer(placement, &p->buffers, order[i], limit))
            return UINT64_MAX;
    }
    for (size_t i = 0; i < placement->heaps.count; i++)
        total += placement->heaps.at[i];
    for (size_t i = 0; i < placement->images.count; i++)
        total += image_bytes(placement->images.at[i]);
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

/* Largest first is usually tight. Where it is not, the buffers that stick out get to choose first. */
static bool place_all(tx_placement *placement, const tx_module *module)
{
    size_t buffers = module->buffers.count;
    placer p = { .order = TX_NEW(&placement->arena, tx_spot *, buffers),
                 .best_order = TX_NEW(&placement->arena, tx_spot *, buffers),
                 .buffers.at = TX_NEW(&placement->arena, const tx_spot *, buffers),
                 .images.at = TX_NEW(&placement->arena, const tx_spot *, buffers),
                 .busy = TX_NEW(&placement->arena, bool, buffers) };
    if (!p.order || !p.best_order || !p.buffers.at || !p.images.at || !p.busy)
        return false;
    for (size_t i = 0; i < buffers; i++) {
        tx_buffer_kind kind = module->buffers.at[i].kind;
        if (placement->spots[i].is_bound && (kind == TX_BUFFER_ACTIVATION || kind == TX_BUFFER_WORKSPACE))
            p.order[p.count++] = &placement->spots[i];
    }
    p.is_by_time = p.count > MOST_PLACED_BY_SIZE;
    qsort((void *)p.order, p.count, sizeof(tx_spot *), p.is_by_time ? earliest_first : largest_first);
    if (p.is_by_time)
        return place_in_order(placement, module, &p, p.order) != UINT64_MAX;

    uint64_t least = UINT64_MAX, tight = placement->peak_live_bytes + placement->peak_live_bytes / 8;
    for (int attempt = 0; attempt < MAX_ATTEMPTS && (attempt == 0 || promote_highest(&p)); attempt++) {
        uint64_t total = place_in_order(placement, module, &p, p.order);
        if (total <= tight || total == UINT64_MAX)
            return total <= tight;
        if (total < least) {
            least = total;
            memcpy((void *)p.best_order, (void *)p.order, p.count * sizeof(tx_spot *));
        }
    }
    return place_in_order(placement, module, &p, p.best_order) != UINT64_MAX;
}

/* Sums the weights and the live bytes, and lines up the counters. */
static bool add_up(tx_placement *placement, const tx_module *module)
{
    uint64_t *change = TX_NEW(&placement->arena, uint64_t, module->launches.count + 1), live = 0;
    if (!change)
        return false;
    tx_names weights = { 0 }; /* those that are tied share their memory */
    for (size_t i = 0; i < module->buffers.count; i++) {
        tx_spot *spot = &placement->spots[i];
        tx_buffer_kind kind = module->buffers.at[i].kind;
        if (!spot->is_bound)
            continue;
        if (kind == TX_BUFFER_INPUT || kind == TX_BUFFER_OUTPUT) {
            live += spot->bytes;
        } else if (kind == TX_BUFFER_WEIGHT) {
            const tx_bytes key = { (const uint8_t *)&module->buffers.at[i].weight, sizeof(uint64_t) };
            placement->weight_bytes += tx_names_find(&weights, key) ? 0 : spot->bytes;
            tx_names_add(&placement->arena, &weights, key, spot);
        } else if (kind == TX_BUFFER_COUNTERS) {
            spot->offset = aligned(placement->counter_bytes);
            placement->counter_bytes = spot->offset + spot->bytes;
        } else if (kind == TX_BUFFER_ACTIVATION) {
            change[spot->first] += spot->bytes;
            change[spot->last + 1] -= spot->bytes;
        }
    }
    for (size_t i = 0; i < module->launches.count; i++) {
        live += change[i];
        if (live > placement->peak_live_bytes)
            placement->peak_live_bytes = live;
    }
    return true;
}

tx_status tx_placement_make(tx_placement *placement, const tx_module *module, const int64_t *sizes,
                            tx_error *err)
{
    tx_placement_release(placement);
    placement->spots = TX_NEW(&placement->arena, tx_spot, module->buffers.count);
    if (!placement->spots)
        return tx_fail_memory(err);
    find_lifetimes(placement->spots, module);
    for (size_t i = 0; i < module->buffers.count; i++)
        if (placement->spots[i].is_bound)
            TX_TRY(measure(&placement->spots[i], &module->buffers.at[i], &module->limits, sizes, err));
    return add_up(placement, module) && place_all(placement, module) ? TX_OK : tx_fail_memory(err);
}

bool tx_placement_fits(const tx_placement *placement, const tx_module *module, const int64_t *sizes)
{
    for (size_t i = 0; i < module->buffers.count; i++) {
        const tx_spot *spot = &placement->spots[i];
        const tx_buffer *buffer = &module->buffers.at[i];
        tx_spot now = { 0 };
        if (!spot->is_bound || buffer->kind == TX_BUFFER_WEIGHT || buffer->kind == TX_BUFFER_TABLE)
            continue;
        if (measure(&now, buffer, &module->limits, sizes, NULL) != TX_OK || now.bytes > spot->bytes ||
            now.width > spot->width || now.height > spot->height)
            return false;
    }
    return true;
}

void tx_placement_release(tx_placement *placement)
{
    tx_arena_release(&placement->arena);
    *placement = (tx_placement){ 0 };
}
