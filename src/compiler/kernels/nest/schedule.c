/* Chooses blocks and teams for the kernels of nest.c. */
#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/axes.h"
#include "compiler/kernels/matvec/matvec.h"
#include "compiler/kernels/nest/half_products.h"
#include "compiler/kernels/nest/nest.h"
#include "compiler/kernels/nest/team.h"

enum {
    TEXEL_LANES = 4,
    LARGEST_TEAM = 256,
    LONGEST_WINDOW = 11, /* an inner axis up to this long is unrolled whole */
    MOST_TAPS = 11,
    MOST_UNROLLED_POINTS = 800,
    OTHER_REGISTERS = 24,
    SPILLING_COST = 20, /* beyond every rank */
    MOST_SCHEDULES = 8
};

typedef struct {
    tx_candidates *candidates;
    const tx_node *node;
    tx_pool *pool;
    tx_axes outer, inner;
    uint32_t lanes;   /* elements in 16 bytes of the narrowest float tensor, or of a map's bytes */
    uint32_t twofold; /* a bit for each axis along which two results belong to one work-item */
    bool multiplies_halves;
    int64_t enough; /* work-items that keep the device busy */
} problem;

static int64_t extent(const problem *p, uint32_t axis)
{
    return tx_expected(p->pool, p->node->axes.at[axis]);
}

/* A block no larger than the axis needs. */
static uint32_t fitted(const problem *p, uint32_t axis, int64_t block)
{
    return (uint32_t)tx_min(block, tx_ceil_pow2(extent(p, axis)));
}

static int64_t count_blocks(const problem *p, const tx_axes *axes, const tx_nest_schedule *s)
{
    int64_t count = 1;
    for (uint32_t i = 0; i < axes->count; i++)
        count *= tx_ceil_div(extent(p, axes->at[i]), s->block[axes->at[i]]);
    return count;
}

static int64_t count_points(const tx_axes *axes, const tx_nest_schedule *s)
{
    int64_t count = 1;
    for (uint32_t i = 0; i < axes->count; i++)
        count *= s->block[axes->at[i]];
    return count;
}

static tx_nest_schedule plain_schedule(const problem *p)
{
    tx_nest_schedule s = { .team = 1, .is_boxed = !p->candidates->target->architecture->habits.flat_ranges };
    for (uint32_t axis = 0; axis < TX_MAX_AXES; axis++)
        s.block[axis] = p->node->byte_axes >> axis & 1 ? TX_WORD_BYTES : p->twofold >> axis & 1 ? 2 : 1;
    for (uint32_t i = 0; i < p->node->store_count; i++) {
        const tx_store *store = &p->node->stores[i];
        const tx_layout *layout = &store->value->layout;
        if (layout->is_image && store->index.at[layout->packed_axis]->op == TX_OP_VAR)
            s.block[store->index.at[layout->packed_axis]->value.i] =
                TEXEL_LANES; /* it must own whole texels */
    }
    return s;
}

static void widen(const problem *p, tx_nest_schedule *s, uint32_t axis, int64_t block)
{
    s->block[axis] = (uint32_t)tx_max(s->block[axis], fitted(p, axis, block));
}

static int64_t largest_team(const problem *p, const tx_nest_schedule *s)
{
    const tx_target *target = p->candidates->target;
    int64_t group = tx_min(LARGEST_TEAM, tx_floor_pow2(target->max_group_size));
    bool is_narrow = p->node->operands[0] && p->node->operands[0]->type == TX_FLOAT32 &&
                     (p->node->kind != TX_NODE_REDUCE || !tx_reduce_is_arg(p->node->reduce));
    int64_t scratch = count_points(&p->outer, s) * (is_narrow || p->node->byte_axes ? 4 : 16) * group;
    return scratch > target->local_bytes || target->is_cpu ? 1 : group;
}

/* The smallest team that fills the device, or that lets its members read one stretch of memory together. */
static uint32_t choose_team(const problem *p, const tx_nest_schedule *s)
{
    int64_t steps = count_blocks(p, &p->inner, s), items = count_blocks(p, &p->outer, s);
    int64_t team = s->along_inner ? tx_min(32, tx_ceil_pow2(tx_ceil_div(steps, 3))) : 1;
    while (items * team < p->enough && steps > (s->along_inner ? 1 : 3) * team)
        team *= 2;
    return (uint32_t)tx_min(team, largest_team(p, s));
}

static tx_nest_schedule with_half_sums(const problem *p, tx_nest_schedule s)
{
    s.has_half_sums = p->multiplies_halves && count_points(&p->inner, &s) > 1;
    return s;
}

static bool can_be_boxed(const problem *p, const tx_nest_schedule *s)
{
    return s->team == 1 && p->outer.count > 1;
}

const char *tx_nest_name(tx_arena *arena, const char *family, const tx_node *node, const tx_nest_schedule *s)
{
    const tx_axes all = tx_axes_of(node, ~0U);
    const char *name = family;
    for (uint32_t i = 0; i < all.count; i++)
        name = tx_arena_format(arena, "%s%s%u", name, i ? "x" : " ", s->block[all.at[i]]);
    return s->team > 1 ? tx_arena_format(arena, "%s team %u", name, s->team) : name;
}

static void add(const problem *p, const char *family, const tx_nest_schedule *s, double cost)
{
    tx_arena *arena = p->candidates->arena;
    const char *name = tx_nest_name(arena, family, p->node, s);
    if (s->group_size)
        name = tx_arena_format(arena, "%s group %u", name, s->group_size);
    if (s->is_boxed && can_be_boxed(p, s))
        name = tx_arena_format(arena, "%s boxed", name);
    const tx_nest_schedule finished = with_half_sums(p, *s);
    tx_candidate candidate = { name, cost, tx_generate_nest, &finished, NULL };
    tx_demand demand;
    if (p->candidates->is_stage) {
        demand = tx_nest_stage_demand(p->candidates, s);
        candidate.demand = &demand;
        candidate.cost = tx_demand_seconds(p->candidates->target, &demand);
    }
    tx_add_candidate(p->candidates, candidate, sizeof *s);
}

/* Adds the schedule with its natural team, and with others for the tuner. */
static void add_with_teams(const problem *p, tx_nest_schedule s, double cost)
{
    int64_t natural = choose_team(p, &s), steps = count_blocks(p, &p->inner, &s);
    const int64_t teams[] = { natural, natural / 2, natural * 2, natural / 4, natural * 4 };
    for (size_t i = 0; i < TX_COUNT(teams); i++) {
        s.team = (uint32_t)teams[i];
        if (i == 0 || (teams[i] >= 1 && teams[i] < 2 * steps && teams[i] <= largest_team(p, &s)))
            add(p, "nest", &s, cost + (double)i);
    }
}

/* Rows of a norm, sums along memory, and matrix-vector products. */
static tx_nest_schedule along_inner(const problem *p, uint32_t lanes)
{
    tx_nest_schedule s = plain_schedule(p);
    s.along_inner = true;
    widen(p, &s, tx_axes_last(&p->inner), lanes);
    return s;
}

static void add_along_inner(const problem *p)
{
    for (uint32_t lanes = p->lanes, rank = 0; lanes >= p->lanes / 2; lanes /= 2, rank++)
        add_with_teams(p, along_inner(p, lanes), 2.5 * rank);
}

/* Unrolls the last short inner axes: a window's rows, and its columns if they are few. */
static void unroll_window(const problem *p, tx_nest_schedule *s, int64_t most_taps)
{
    int64_t taps = 1;
    for (uint32_t i = p->inner.count; i-- > 0;) {
        const tx_expr *length = p->node->axes.at[p->inner.at[i]];
        if (length->op != TX_OP_CONST || length->value.i < 1 || taps * length->value.i > most_taps)
            return;
        s->block[p->inner.at[i]] = (uint32_t)length->value.i;
        taps *= length->value.i;
    }
}

/* A loop over a large window's rows waits for each in turn. A team can share them, or all can be unrolled. */
static void add_windows(const problem *p, tx_nest_schedule s, double cost)
{
    add(p, "nest", &s, cost);
    int64_t rows = count_blocks(p, &p->inner, &s);
    if (rows == 1 || !p->candidates->is_stage)
        return;
    s.team = (uint32_t)tx_min(tx_ceil_pow2(rows), largest_team(p, &s));
    add(p, "nest", &s, cost + 0.5);
    s.team = 1;
    unroll_window(p, &s, MOST_UNROLLED_POINTS / count_points(&p->outer, &s));
    add(p, "nest", &s, cost - 0.5);
}

/* In a window, each result has a sum, and about half a register for each unrolled tap. A product holds its
 * sums, those in halves, and the operands of a trip. */
static bool spills(const problem *p, const tx_nest_schedule *s, bool is_window)
{
    const tx_target *target = p->candidates->target;
    int64_t results = count_points(&p->outer, s), terms = count_points(&p->inner, s),
            held = results * (2 + terms) / 2;
    if (!is_window &&
        (p->node->kind != TX_NODE_CONTRACT || !tx_target_multiplies_in_registers(target) || !p->outer.count))
        return false;
    if (!is_window) {
        int64_t columns = s->block[tx_axes_last(&p->outer)], operands = (results / columns + columns) * terms;
        held = results + (p->node->byte_axes ? operands / TX_WORD_BYTES
                                             : (p->multiplies_halves ? results + operands : operands) / 2);
    }
    return !target->is_cpu && held + OTHER_REGISTERS > target->architecture->core.item_registers;
}

/* Maps, pools, depthwise convolutions and direct products take a vector of results, times a few neighbours
 * that share loads with it. These are what the widest vector is divided by, and the neighbours; largest
 * first. */
static const uint32_t shapes[TX_NEST_SHAPES][2] = { { 1, 4 }, { 2, 4 }, { 1, 2 }, { 2, 2 },
                                                    { 1, 1 }, { 2, 1 }, { 4, 2 }, { 4, 1 } };

/* One load takes up to 16 bytes of data. */
static void widen_words(const problem *p, tx_nest_schedule *s)
{
    uint32_t axis = (uint32_t)__builtin_ctz(p->node->byte_axes);
    for (s->block[axis] = TX_VECTOR_BYTES; s->block[axis] > TX_WORD_BYTES; s->block[axis] /= 2)
        if (extent(p, axis) % s->block[axis] == 0 && !spills(p, s, false))
            break;
}

static bool take_shape(const problem *p, size_t shape, bool is_window, tx_nest_schedule *out)
{
    bool shares_loads = (p->node->kind == TX_NODE_CONTRACT || is_window) && p->outer.count > 1;
    *out = plain_schedule(p);
    if (p->outer.count > 0)
        widen(p, out, tx_axes_last(&p->outer), p->lanes / shapes[shape][0]);
    if (shares_loads)
        widen(p, out, p->outer.at[p->outer.count - 2], shapes[shape][1]);
    if (is_window)
        unroll_window(p, out, MOST_TAPS);
    else if (p->node->byte_axes)
        widen_words(p, out);
    else if (p->node->kind == TX_NODE_CONTRACT && p->inner.count > 0)
        widen(p, out, tx_axes_last(&p->inner), TEXEL_LANES);
    return shares_loads || shapes[shape][1] == 1;
}

/* The default is the largest block that leaves enough work-items. */
static void add_along_outer(const problem *p, bool is_window)
{
    for (size_t i = 0; i < TX_NEST_SHAPES; i++) {
        tx_nest_schedule s;
        if (!take_shape(p, i, is_window, &s))
            continue;
        int64_t items = count_blocks(p, &p->outer, &s) * (is_window ? 1 : choose_team(p, &s));
        size_t rank = 2 * items >= p->enough ? i : 2 * (size_t)TX_NEST_SHAPES - i;
        double cost = (double)rank + (spills(p, &s, is_window) ? SPILLING_COST : 0);
        (is_window ? add_windows : add_with_teams)(p, s, cost);
    }
}

static uint32_t fastest_axis(const problem *p)
{
    tx_axes all = tx_axes_of(p->node, ~0U);
    return all.count ? tx_axes_last(&all) : 0;
}

/* Widens the vectors for a tensor that the axes of `slots` walk. */
static void note_tensor(problem *p, const tx_value *value, uint64_t slots)
{
    uint32_t axis = fastest_axis(p);
    bool writes_codes = value->producer == p->node && tx_dtype_is_byte(value->stored);
    bool has_bytes = tx_dtype_size(value->stored) == 1 && p->node->kind == TX_NODE_MAP && slots >> axis & 1 &&
                     (writes_codes || !p->candidates->target->architecture->habits.aligned_vectors) &&
                     p->outer.count > 0;
    uint32_t lanes = has_bytes ? TX_LONGEST_VECTOR : value->stored == TX_FLOAT16 ? TX_MAX_LANES : 1;
    while (has_bytes && p->node->axes.at[axis]->multiple % lanes != 0)
        lanes /= 2;
    p->lanes = (uint32_t)tx_max(p->lanes, lanes);
}

static void note_load(void *context, const tx_expr *load)
{
    problem *p = context;
    p->twofold &= ~(uint32_t)load->slots;
    note_tensor(p, tx_graph_source(p->candidates->graph, load), load->slots);
}

static bool is_window(const problem *p)
{
    bool is_short = p->node->kind != TX_NODE_NORM && p->inner.count > 0;
    for (uint32_t i = 0; i < p->inner.count; i++)
        is_short &= p->node->axes.at[p->inner.at[i]]->hi <= LONGEST_WINDOW;
    /* A few long sums, as in a global pool over a small picture, are better shared by teams. */
    tx_nest_schedule s = plain_schedule(p);
    return is_short && (p->node->kind == TX_NODE_CONTRACT || count_blocks(p, &p->inner, &s) <= MOST_TAPS);
}

static bool reads_along_inner(const problem *p)
{
    if (p->node->byte_axes)
        return false;
    /* With one set of weights for all results, as for a single output channel, only the data's order counts.
     */
    if (p->node->kind != TX_NODE_CONTRACT || p->inner.count == 0 ||
        (p->outer.count > 0 && !(p->node->operands[1]->slots & p->outer.mask)))
        return p->inner.mask >> fastest_axis(p) & 1;
    if (!p->candidates->target->architecture->habits.local_tiles &&
        tx_is_matvec(p->candidates->graph, p->node))
        return false; /* a large matrix is packed as for many rows, so that plans share it */
    /* Weights are packed either way, so a product goes along its sums when it has too few rows to share them.
     */
    tx_axes rows = tx_axes_of(p->node, p->outer.mask & ~(uint32_t)p->node->operands[1]->slots);
    bool is_packed = tx_graph_is_constant(p->candidates->graph, p->node->operands[1]);
    return is_packed && !is_window(p) &&
           tx_expected(p->pool, tx_axes_steps(p->pool, p->node, &rows, 1)) < TEXEL_LANES;
}

/* The best schedule again in other groups and ranges: for the tuner, and for a driver that refuses the first.
 */
static void add_group_sizes(const problem *p)
{
    static const uint32_t sizes[] = { LARGEST_TEAM, 32 };
    const tx_candidates *candidates = p->candidates;
    if (candidates->is_stage || candidates->list.count == 0)
        return;
    tx_nest_schedule s = *(const tx_nest_schedule *)candidates->list.at[0].schedule;
    for (size_t i = 0; i < TX_COUNT(sizes); i++) {
        s.group_size = sizes[i];
        if (s.group_size >= s.team && s.group_size <= candidates->target->max_group_size)
            add(p, "nest", &s, 0);
    }
    s.group_size = 0;
    s.is_boxed = !s.is_boxed;
    add(p, "nest", &s, 0);
}

static problem problem_of(tx_candidates *candidates)
{
    const tx_node *node = candidates->node;
    const tx_target *target = candidates->target;
    problem p = { .candidates = candidates,
                  .node = node,
                  .pool = candidates->graph->pool,
                  .outer = tx_axes_of(node, ~node->inner),
                  .inner = tx_axes_of(node, node->inner),
                  .lanes = target->is_cpu || node->byte_axes ? TX_MAX_LANES : TEXEL_LANES,
                  .enough = (int64_t)target->compute_units * (target->is_cpu ? 16 : 256) };
    for (uint32_t axis = 0; node->kind == TX_NODE_REDUCE && axis < node->axes.rank;
         axis++) /* if they share all loads */
        p.twofold |= (p.outer.mask >> axis & tx_is_int(node->axes.at[axis], 2)) << axis;
    tx_node_visit_loads(candidates->graph, node, note_load, &p);
    p.twofold |= node->partner ? 1U << node->paired_axis : 0;
    for (uint32_t i = 0; i < node->store_count; i++)
        note_tensor(&p, node->stores[i].value, UINT64_MAX);
    p.multiplies_halves = tx_multiplies_halves(candidates->graph, target, node);
    return p;
}

size_t tx_list_nest_blocks(tx_candidates *candidates, tx_nest_schedule out[TX_NEST_SHAPES])
{
    const problem p = problem_of(candidates);
    size_t count = 0;
    if (reads_along_inner(&p))
        out[count++] = with_half_sums(&p, along_inner(&p, p.lanes));
    for (size_t i = 0; i < TX_NEST_SHAPES && !(count && out->along_inner); i++) {
        tx_nest_schedule s;
        bool splits_texels = p.lanes / shapes[i][0] < TEXEL_LANES && p.node->kind == TX_NODE_CONTRACT &&
                             tx_target_prefers_images(candidates->target);
        if (!splits_texels && take_shape(&p, i, is_window(&p), &s) && !spills(&p, &s, is_window(&p)))
            out[count++] = with_half_sums(&p, s);
    }
    return count;
}

void tx_add_nest_candidates(tx_candidates *candidates)
{
    const problem p = problem_of(candidates);
    size_t first = candidates->list.count;
    if (reads_along_inner(&p))
        add_along_inner(&p);
    else
        add_along_outer(&p, is_window(&p));
    tx_keep_cheapest(candidates, first, first ? 2 : MOST_SCHEDULES);
    if (first == 0)
        add_group_sizes(&p);
    tx_nest_schedule plain = plain_schedule(&p);
    plain.is_boxed = false;
    add(&p, "plain", &plain, 0);
}
