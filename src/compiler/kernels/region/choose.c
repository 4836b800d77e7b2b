/* Chooses a region's tiles, and the blocks and teams of its phases, by the cost model. */
#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/region/region.h"

#include <math.h>

enum {
    SMALLEST_GROUP = 32,
    GROUP_SIZES = 4,
    FILLING_SUBGROUPS = 4,
    USUAL_REGISTERS = 64,
    LINE_ELEMENTS = 16
};

/* For one size of group. */
typedef struct {
    double seconds;
    tx_region_schedule schedule;
    tx_demand demand;
} choice;

typedef struct {
    const tx_candidates *candidates;
    const tx_region *region;
    int64_t extents[TX_MOST_MEMBERS][TX_MAX_AXES];
    double memory_bytes; /* of all tensors that are not local */
    choice best[GROUP_SIZES];
} search;

/* ---- Traffic ---- */

typedef struct {
    const search *search;
    const int64_t *extents;
    double bytes;
} tally;

static bool is_within_region(const tx_region *region, const tx_value *value)
{
    for (uint32_t member = 0; member < region->count; member++)
        if (value->producer == region->members[member].node)
            return true;
    return false;
}

static double bytes_over(const tally *t, const tx_value *value, uint64_t slots)
{
    const tx_candidates *candidates = t->search->candidates;
    tx_pool *pool = candidates->graph->pool;
    double points = 1;
    for (uint32_t axis = 0; axis < TX_MAX_AXES; axis++)
        points *= slots >> axis & 1 ? (double)t->extents[axis] : 1;
    bool is_packed = value->kind == TX_VALUE_CONSTANT && value->type == TX_FLOAT32;
    return fmin(points, (double)tx_expected(pool, tx_dims_product(pool, &value->shape))) *
           (double)tx_dtype_size(is_packed ? tx_precision_dtype(candidates->precision) : value->stored);
}

static void count_load(void *context, const tx_expr *load)
{
    tally *t = context;
    const tx_value *value = tx_graph_source(t->search->candidates->graph, load);
    t->bytes += is_within_region(t->search->region, value) ? 0 : bytes_over(t, value, load->slots);
}

/* What a part of a member reads and writes outside local memory. A narrow part wastes most of each cache
 * line. */
static double count_bytes(const search *s, const tx_member *m, const int64_t *extents)
{
    tally t = { s, extents, 0 };
    tx_node_visit_loads(s->candidates->graph, m->node, count_load, &t);
    uint64_t stored = ((uint64_t)1 << m->node->axes.rank) - 1;
    for (uint32_t i = 0; i < m->node->store_count; i++)
        if (m->kept_stores >> i & 1)
            t.bytes += bytes_over(&t, m->node->stores[i].value,
                                  m->node->kind == TX_NODE_NORM ? stored : stored & ~m->node->inner);
    const tx_axes outer = tx_axes_of(m->node, ~m->node->inner);
    if (outer.count == 0 || m->blocks[0].along_inner)
        return t.bytes;
    uint32_t fastest = tx_axes_last(&outer);
    return t.bytes * fmax(1, fmin(LINE_ELEMENTS, (double)s->extents[m - s->region->members][fastest]) /
                                 (double)extents[fastest]);
}

/* ---- One tiling ---- */

static bool divides_tile(const tx_region *region, const tx_member *m, const uint32_t *sizes,
                         const tx_nest_schedule *s)
{
    for (uint32_t place = 0; place < region->axes.count; place++)
        if (m->axes[place] != TX_NO_AXIS && sizes[place] % s->block[m->axes[place]] != 0)
            return false;
    return true;
}

/* What a team needs to meet. */
static double count_scratch(const tx_node *node, const tx_nest_schedule *s, uint32_t group_size)
{
    double bytes = s->team > 1
                       ? group_size * (node->kind == TX_NODE_CONTRACT || node->kind == TX_NODE_NORM ? 4 : 16)
                       : 0;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        bytes *= node->inner >> axis & 1 ? 1 : s->block[axis];
    return bytes;
}

/* Adds the member's best phase to a choice, whose demand has `tile_bytes` of tiles. False if none fits. */
static bool add_phase(const search *s, uint32_t member, const int64_t *extents, double tile_bytes, choice *c)
{
    const tx_member *m = &s->region->members[member];
    tx_candidates own = *s->candidates;
    own.node = m->node;
    const tx_demand before = c->demand;
    c->seconds = INFINITY;
    for (size_t i = 0; i < m->block_count; i++) {
        tx_nest_schedule phase = m->blocks[i];
        int64_t steps = 1;
        for (uint32_t axis = 0; axis < m->node->axes.rank; axis++)
            steps *= m->node->inner >> axis & 1 ? tx_ceil_div(extents[axis], phase.block[axis]) : 1;
        if (!divides_tile(s->region, m, c->schedule.sizes, &phase))
            continue;
        for (; phase.team <= c->schedule.group_size && (phase.team == 1 || phase.team <= steps);
             phase.team *= 2) {
            tx_demand demand = before;
            demand.local_bytes =
                fmax(demand.local_bytes, tile_bytes + count_scratch(m->node, &phase, c->schedule.group_size));
            if (demand.local_bytes + TX_VECTOR_BYTES > own.target->local_bytes)
                break;
            if (!tx_count_nest_phase(&own, &phase, extents, &demand))
                break;
            double seconds = tx_demand_seconds(own.target, &demand);
            if (seconds < c->seconds) {
                c->seconds = seconds;
                c->demand = demand;
                c->schedule.phases[member] = phase;
            }
        }
    }
    return isfinite(c->seconds);
}

static double count_tile_bytes(const search *s, const uint32_t *sizes)
{
    tx_pool *pool = s->candidates->graph->pool;
    double bytes = 0;
    for (uint32_t member = 0; member < s->region->count; member++)
        for (uint32_t i = 0; i < TX_MAX_STORES; i++)
            if (s->region->members[member].local_stores >> i & 1) {
                const tx_value tile = tx_region_tile(pool, s->region, sizes, member, i);
                bytes += (double)tx_local_tensor_bytes(pool, &tile);
            }
    return bytes;
}

static void try_tiling(search *s, const uint32_t *sizes)
{
    const tx_region *region = s->region;
    const tx_target *target = s->candidates->target;
    double tile_bytes = count_tile_bytes(s, sizes);
    if (tile_bytes > target->local_bytes)
        return;
    choice start = { .demand = { .groups = 1,
                                 .item_registers = USUAL_REGISTERS,
                                 .local_bytes = tile_bytes,
                                 .filling_subgroups = FILLING_SUBGROUPS } };
    memcpy(start.schedule.sizes, sizes, sizeof start.schedule.sizes);
    int64_t extents[TX_MOST_MEMBERS][TX_MAX_AXES];
    memcpy(extents, s->extents, sizeof extents);
    for (uint32_t member = 0; member < region->count; member++) {
        const tx_member *m = &region->members[member];
        for (uint32_t place = 0; place < region->axes.count; place++) {
            if (!sizes[place] || m->axes[place] == TX_NO_AXIS)
                continue;
            start.demand.groups *= member + 1 < region->count
                                       ? 1
                                       : (double)tx_ceil_div(extents[member][m->axes[place]], sizes[place]);
            extents[member][m->axes[place]] = sizes[place];
        }
        start.demand.counts[TX_EVENT_CACHED_BYTE] += count_bytes(s, m, extents[member]);
    }
    start.demand.counts[TX_EVENT_WEIGHT_BYTE] = s->memory_bytes / start.demand.groups;
    for (uint32_t i = 0; i < GROUP_SIZES && (uint32_t)SMALLEST_GROUP << i <= target->max_group_size; i++) {
        choice c = start;
        c.demand.group_size = c.schedule.group_size = SMALLEST_GROUP << i;
        bool fits = true;
        for (uint32_t member = 0; fits && member < region->count; member++)
            fits = add_phase(s, member, extents[member], tile_bytes, &c);
        if (fits && c.seconds < s->best[i].seconds)
            s->best[i] = c;
    }
}

/* ---- All tilings ---- */

/* The axes of a class are cut as one run of memory: the slower ones into single points, one into a power of
 * two, and the faster ones not at all. The first class is of the axes that all members share. Cutting the
 * others repeats work. */
static void cut_class(search *s, const uint32_t *classes, size_t class_count, const uint32_t *before)
{
    if (class_count == 0) {
        try_tiling(s, before);
        return;
    }
    uint32_t sizes[TX_MAX_AXES];
    memcpy(sizes, before, sizeof sizes);
    cut_class(s, classes + 1, class_count - 1, sizes);
    for (uint32_t place = 0; place < s->region->axes.count; place++) {
        if (!(*classes >> place & 1))
            continue;
        int64_t extent = s->extents[s->region->count - 1][s->region->axes.at[place]];
        for (int64_t size = tx_min(tx_floor_pow2(tx_max(extent - 1, 1)), 1024); size >= 1; size /= 2) {
            sizes[place] = (uint32_t)size;
            cut_class(s, classes + 1, class_count - 1, sizes);
        }
    }
}

static void run_search(search *s)
{
    const tx_region *region = s->region;
    uint32_t shared = region->cuttable;
    for (uint32_t member = 0; member < region->count; member++) {
        const tx_member *m = &region->members[member];
        for (uint32_t axis = 0; axis < m->node->axes.rank; axis++)
            s->extents[member][axis] = tx_expected(s->candidates->graph->pool, m->node->axes.at[axis]);
        for (uint32_t place = 0; place < region->axes.count; place++)
            shared &= ~((uint32_t)(m->axes[place] == TX_NO_AXIS) << place);
        s->memory_bytes += count_bytes(s, m, s->extents[member]);
    }
    for (uint32_t i = 0; i < GROUP_SIZES; i++)
        s->best[i].seconds = INFINITY;
    uint32_t classes[2] = { shared, region->cuttable & ~shared };
    if (region->count == 1 && region->axes.count > 1) { /* alone, its columns are cut apart from its rows */
        classes[1] = 1U << (region->axes.count - 1);
        classes[0] &= ~classes[1];
    }
    cut_class(s, classes, TX_COUNT(classes), (uint32_t[TX_MAX_AXES]){ 0 });
}

double tx_region_seconds(const tx_candidates *candidates, const tx_region *region)
{
    search s = { .candidates = candidates, .region = region };
    run_search(&s);
    double seconds = INFINITY;
    for (uint32_t i = 0; i < GROUP_SIZES; i++)
        seconds = fmin(seconds, s.best[i].seconds);
    return seconds;
}

static const char *name_of(tx_arena *arena, const tx_region *region, const tx_region_schedule *s)
{
    const char *name = "region";
    for (uint32_t place = 0; place < region->axes.count; place++)
        name = tx_arena_format(arena, "%s%s%s%.0u", name, place ? "x" : " ", s->sizes[place] ? "" : "all",
                               s->sizes[place]);
    name = tx_arena_format(arena, "%s group %u", name, s->group_size);
    for (uint32_t member = 0; member < region->count; member++)
        name = tx_arena_format(arena, "%s, %s", name,
                               tx_nest_name(arena, "nest", region->members[member].node, &s->phases[member]));
    return name;
}

/* The best for each size of group, so that a driver that refuses one finds another. */
void tx_add_region_candidates(tx_candidates *candidates)
{
    search s = { .candidates = candidates, .region = candidates->node->region };
    run_search(&s);
    for (const choice *c = s.best; c < s.best + GROUP_SIZES; c++)
        if (isfinite(c->seconds))
            tx_add_candidate(candidates,
                             (tx_candidate){ name_of(candidates->arena, s.region, &c->schedule), c->seconds,
                                             tx_generate_region, &c->schedule, &c->demand },
                             sizeof c->schedule);
    tx_keep_cheapest(candidates, 0, candidates->list.count);
}
