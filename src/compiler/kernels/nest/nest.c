/* Builds a map, a reduction or a norm in the kernel IR. */
#include "compiler/kernels/nest/nest.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "compiler/kernels/axes.h"
#include "compiler/kernels/blocks.h"
#include "compiler/kernels/nest/half_products.h"
#include "compiler/kernels/nest/team.h"
#include "compiler/kernels/operands.h"
#include "compiler/kernels/packing.h"

/* A walk of up to this many points a work-item is unrolled, so that what it loads stays in registers. */
enum { MOST_UNROLLED_TRIPS = 16, MOST_UNROLLED_POINTS = 128, MOST_POINTS = 128 };

/* Placeholders for a norm's statistics. */
enum { SHIFT_REGISTER = 1, SCALE_REGISTER = 2, TIES_REGISTER = 3, STATISTICS = 3 };

typedef struct {
    tx_code *code;
    tx_pool *pool;
    const tx_node *node;
    const tx_nest_schedule *schedule;
    tx_axes outer, inner;
    tx_dimensions inner_dimensions;
    tx_dispatch dispatch;
    const tx_expr *local_id, *member, *active;
    tx_register_tile register_tile;
    const tx_expr *statistics[STATISTICS][TX_MAX_ACCUMULATORS]; /* by outer point */
} nest;

static tx_dimensions dimensions_of(const nest *n, const tx_axes *axes)
{
    tx_dimensions dimensions = { .count = axes->count };
    for (uint32_t i = 0; i < axes->count; i++)
        dimensions.at[i] = (tx_dimension){ n->node->axes.at[axes->at[i]], n->schedule->block[axes->at[i]] };
    return dimensions;
}

static void place_at(nest *n, const tx_axes *axes, const tx_dimensions *dimensions, tx_dims start)
{
    for (uint32_t i = 0; i < axes->count; i++)
        tx_register_tile_place(&n->register_tile, axes->at[i], start.at[i], dimensions->at[i].block);
}

static void place(nest *n, const tx_axes *axes, const tx_dimensions *dimensions, const tx_expr *item)
{
    place_at(n, axes, dimensions, tx_dimensions_start(n->pool, dimensions, item));
}

/* What a walk does with the register tile at each of its places. The register tile holds garbage unless
 * `valid`. */
typedef void trip_fn(nest *n, const void *context, const tx_expr *valid);

int64_t tx_nest_unrolled_trips(const tx_target *target, uint32_t team, int64_t points)
{
    return team > 1 && !target->is_cpu ? tx_max(1, tx_min(MOST_UNROLLED_TRIPS, MOST_UNROLLED_POINTS / points))
                                       : 1;
}

/* A work-item's share of the inner axes. Trips are unrolled in rounds, whose loads overlap. */
typedef struct {
    const tx_expr *steps;  /* of the whole team */
    int64_t rounds, trips; /* the most rounds, and the trips in each */
    const tx_expr *first;  /* step of the present round */
} walk;

static walk plan_walk(const nest *n)
{
    walk w = { .steps = tx_dimensions_items(n->pool, &n->inner_dimensions), .first = n->member };
    int64_t trips = tx_ceil_div(w.steps->hi, n->dispatch.team);
    w.rounds = tx_ceil_div(trips, tx_nest_unrolled_trips(n->code->target, n->dispatch.team,
                                                         tx_register_tile_points(&n->register_tile, ~0U)));
    w.trips = w.rounds > 0 ? tx_ceil_div(trips, w.rounds) : 0;
    return w;
}

/* Opens the loop over the rounds, and visits the trips of one. */
static void start_walk(nest *n, walk *w, trip_fn *trip, const void *context)
{
    tx_pool *pool = n->pool;
    int64_t team = n->dispatch.team;
    n->code->keeps_loops =
        n->code->target->architecture->habits.unrolls_eagerly &&
        w->trips * tx_register_tile_points(&n->register_tile, ~0U) >= MOST_UNROLLED_POINTS / 4;
    if (w->rounds > 1)
        w->first = tx_code_for(n->code, "step", n->member, w->steps, team * w->trips);
    for (int64_t i = 0; i < w->trips; i++) {
        const tx_expr *step = tx_add(pool, w->first, tx_int(pool, i * team));
        const tx_expr *valid = w->rounds > 1 && i == 0 ? tx_bool(pool, true) : tx_less(pool, step, w->steps);
        const tx_expr *last = tx_sub(pool, w->steps, tx_int(pool, 1));
        place(n, &n->inner, &n->inner_dimensions,
              tx_is_int(valid, true) ? step : tx_binary(pool, TX_OP_MIN, step, last));
        trip(n, context, valid);
    }
}

static void end_walk(nest *n, const walk *w)
{
    if (w->rounds > 1)
        tx_code_end(n->code);
}

static void walk_inner(nest *n, trip_fn *trip, const void *context)
{
    walk w = plan_walk(n);
    start_walk(n, &w, trip, context);
    end_walk(n, &w);
}

static const tx_expr *with_statistics(const nest *n, const tx_expr *e, uint32_t row)
{
    for (uint32_t i = 0; i < STATISTICS; i++)
        if (n->statistics[i][row])
            e = tx_replace(n->pool, e, tx_register(n->pool, SHIFT_REGISTER + i, e->type),
                           n->statistics[i][row]);
    return e;
}

/* A lowered expression at a point, with that point's statistics. */
static const tx_expr *value_at(const nest *n, const tx_expr *lowered, const tx_point *point)
{
    return with_statistics(n, tx_register_tile_at(&n->register_tile, lowered, point),
                           tx_register_tile_number(&n->register_tile, n->outer.mask, point));
}

static const tx_expr *inner_position(const nest *n)
{
    tx_dims index = { 0 }, shape = { 0 };
    for (uint32_t axis = 0; axis < n->node->axes.rank; axis++)
        if (n->inner.mask >> axis & 1) {
            index.at[index.rank++] = n->register_tile.index[axis];
            shape.at[shape.rank++] = n->node->axes.at[axis];
        }
    return tx_flatten(n->pool, &index, &shape);
}

typedef struct {
    const tx_accumulators *accumulators;
    const tx_expr *term;
} reduction;

static void accumulate_trip(nest *n, const void *context, const tx_expr *valid)
{
    const reduction *r = context;
    const tx_expr *term = tx_register_tile_lower(&n->register_tile, r->term);
    const tx_expr *position = tx_reduce_is_arg(r->accumulators->kind) ? inner_position(n) : NULL;
    valid = tx_and(n->pool, valid, tx_register_tile_in_range(&n->register_tile, n->inner.mask));
    if (tx_accumulate_in_half(&n->register_tile, r->accumulators, r->term, valid))
        return;
    tx_point point = { 0 };
    do
        do
            tx_accumulate(n->code, r->accumulators,
                          tx_register_tile_number(&n->register_tile, n->outer.mask, &point),
                          value_at(n, term, &point),
                          position ? tx_register_tile_at(&n->register_tile, position, &point) : NULL,
                          tx_register_tile_at(&n->register_tile, valid, &point));
        while (tx_register_tile_next(&n->register_tile, n->outer.mask, &point));
    while (tx_register_tile_next(&n->register_tile, n->inner.mask, &point));
}

/* The rounds in a block of a long float sum; 0 for any other reduction. */
static int64_t count_block_rounds(const nest *n, const reduction *r)
{
    walk w = plan_walk(n);
    if (r->accumulators->kind != TX_REDUCE_SUM || r->term->type != TX_FLOAT32)
        return 0;
    return tx_block_turns(n->code->target, n->node->kind == TX_NODE_CONTRACT, w.rounds,
                          w.trips * tx_register_tile_points(&n->register_tile, n->inner.mask));
}

static void sum_in_blocks(nest *n, const reduction *r, int64_t block_rounds)
{
    tx_pool *pool = n->pool;
    const tx_accumulators *parts = r->accumulators;
    tx_accumulators totals;
    tx_accumulators_declare(n->code, &totals, TX_REDUCE_SUM, TX_FLOAT32, parts->count);
    walk w = plan_walk(n);
    start_walk(n, &w, accumulate_trip, r);
    const tx_expr *round = tx_floor_div(pool, w.first, tx_int(pool, w.trips * n->dispatch.team));
    tx_code_if(n->code, tx_equal(pool, tx_mod(pool, round, tx_int(pool, block_rounds)),
                                 tx_int(pool, block_rounds - 1)));
    for (uint32_t i = 0; i < parts->count; i++)
        tx_carry(n->code, totals.value[i], parts->value[i]);
    tx_code_end(n->code);
    end_walk(n, &w);
    for (uint32_t i = 0; i < parts->count; i++)
        tx_accumulate(n->code, parts, i, totals.value[i], NULL, tx_bool(pool, true));
}

static void reduce(nest *n, tx_reduce_kind kind, const tx_expr *term, tx_accumulators *out)
{
    tx_accumulators_declare(n->code, out, kind, term->type,
                            tx_register_tile_points(&n->register_tile, n->outer.mask));
    const reduction r = { out, term };
    int64_t block_rounds = count_block_rounds(n, &r);
    if (block_rounds)
        sum_in_blocks(n, &r, block_rounds);
    else
        walk_inner(n, accumulate_trip, &r);
    tx_accumulators_combine(n->code, out, &n->dispatch, n->local_id);
}

/* Weights are laid out as the work-items read them: along the inner axes, or with the vector axis innermost.
 */
const tx_expr *tx_nest_weights(tx_code *code, const tx_node *node, const tx_nest_schedule *schedule)
{
    tx_axes order = tx_axes_of(node, schedule->along_inner ? ~node->inner : node->inner);
    const tx_axes faster = tx_axes_of(node, schedule->along_inner ? node->inner : ~node->inner);
    tx_axes_append(&order, &faster);
    uint32_t block = order.count ? schedule->block[tx_axes_last(&order)] : 1;
    return tx_pack_weights(code, node, node->operands[1], &order, block, tx_precision_dtype(code->precision));
}

static const tx_expr *product_term(nest *n)
{
    return tx_mul(n->pool, n->node->operands[0], tx_nest_weights(n->code, n->node, n->schedule));
}

/* Reduces `term`, and returns a placeholder for `finish`, in which it stands for the reduction itself. */
static const tx_expr *statistic(nest *n, const tx_expr *placeholder, tx_reduce_kind kind, const tx_expr *term,
                                const tx_expr *finish)
{
    tx_accumulators sums;
    reduce(n, kind, term, &sums);
    for (uint32_t i = 0; i < sums.count; i++)
        n->statistics[placeholder->value.i - SHIFT_REGISTER][i] = tx_code_let(
            n->code, with_statistics(n, tx_replace(n->pool, finish, placeholder, sums.value[i]), i));
    return placeholder;
}

/* The largest element adds 1 to the sum of the powers, which would round the small ones away. So the elements
 * that tie for largest are counted apart. */
static const tx_expr *log_of_sum(nest *n, const tx_expr *shifted, const tx_expr *power)
{
    tx_pool *pool = n->pool;
    const tx_expr *zero = tx_number(pool, power->type, 0), *one = tx_number(pool, power->type, 1);
    const tx_expr *is_largest = tx_equal(pool, shifted, zero);
    const tx_expr *rest = tx_register(pool, SCALE_REGISTER, power->type);
    const tx_expr *ties = tx_register(pool, TIES_REGISTER, power->type);
    statistic(n, rest, TX_REDUCE_SUM, tx_select(pool, is_largest, zero, power), rest);
    statistic(n, ties, TX_REDUCE_SUM, tx_select(pool, is_largest, one, zero), tx_sub(pool, ties, one));
    return tx_unary(pool, TX_OP_LOG1P, tx_add(pool, rest, ties));
}

/* Emits the passes of a layer or RMS norm. Gives `x` less its mean, and the placeholder of its scale. */
static const tx_expr *centre(nest *n, const tx_expr **scale)
{
    tx_pool *pool = n->pool;
    const tx_expr *x = n->node->operands[0], *shift = tx_register(pool, SHIFT_REGISTER, x->type);
    const tx_expr *count = tx_cast(pool, x->type, tx_axes_steps(pool, n->node, &n->inner, 1));
    if (n->node->norm == TX_NORM_LAYER)
        x = tx_sub(pool, x, statistic(n, shift, TX_REDUCE_SUM, x, tx_binary(pool, TX_OP_DIV, shift, count)));
    *scale = tx_register(pool, SCALE_REGISTER, x->type);
    statistic(n, *scale, TX_REDUCE_SUM, tx_mul(pool, x, x),
              tx_row_scale(pool, n->node, tx_binary(pool, TX_OP_DIV, *scale, count)));
    return x;
}

/* Emits the passes that gather a norm's statistics, and returns the normalised value in terms of them. */
static const tx_expr *normalised(nest *n)
{
    tx_pool *pool = n->pool;
    const tx_expr *x = n->node->operands[0], *one = tx_number(pool, x->type, 1);
    const tx_expr *shift = tx_register(pool, SHIFT_REGISTER, x->type);
    const tx_expr *scale = tx_register(pool, SCALE_REGISTER, x->type);
    if (n->node->norm == TX_NORM_SOFTMAX || n->node->norm == TX_NORM_LOG_SOFTMAX) {
        x = tx_sub(pool, x, statistic(n, shift, TX_REDUCE_MAX, x, shift));
        const tx_expr *power = tx_unary(pool, TX_OP_EXP, x);
        if (n->node->norm == TX_NORM_LOG_SOFTMAX)
            return tx_sub(pool, x, log_of_sum(n, x, power));
        return tx_mul(pool, power,
                      statistic(n, scale, TX_REDUCE_SUM, power, tx_binary(pool, TX_OP_DIV, one, scale)));
    }
    x = centre(n, &scale);
    return tx_mul(pool, x, scale);
}

static void emit_reduce(nest *n)
{
    bool is_product = n->node->kind == TX_NODE_CONTRACT;
    const tx_expr *scale = NULL;
    if (n->node->is_normalised)
        (void)centre(n, &scale);
    tx_accumulators sums;
    reduce(n, is_product ? TX_REDUCE_SUM : n->node->reduce,
           is_product ? product_term(n) : n->node->operands[0], &sums);
    for (uint32_t i = 0; scale && i < sums.count; i++) {
        const tx_expr *factor = n->statistics[SCALE_REGISTER - SHIFT_REGISTER][i];
        sums.value[i] = tx_mul(n->pool, sums.value[i], factor);
        if (n->node->norm == TX_NORM_LAYER)
            tx_watch_row_mean(n->code, n->statistics[0][i], factor, n->active);
    }
    const tx_expr *is_leader = tx_equal(n->pool, n->member, tx_int(n->pool, 0));
    tx_code_if(n->code, tx_and(n->pool, n->active, is_leader));
    tx_register_tile_store(&n->register_tile, n->outer.mask, sums.position[0] ? sums.position : sums.value,
                           tx_bool(n->pool, true));
    tx_code_end(n->code);
}

static void normalise_trip(nest *n, const void *context, const tx_expr *valid)
{
    const tx_expr *lowered = tx_register_tile_lower(&n->register_tile, context), *results[MOST_POINTS];
    uint32_t all = n->outer.mask | n->inner.mask;
    tx_point point = { 0 };
    do
        results[tx_register_tile_number(&n->register_tile, all, &point)] = value_at(n, lowered, &point);
    while (tx_register_tile_next(&n->register_tile, all, &point));
    tx_register_tile_store(&n->register_tile, all, results, tx_and(n->pool, n->active, valid));
}

static const char *label(const tx_node *node)
{
    static const char *const norms[] = { [TX_NORM_SOFTMAX] = "softmax",
                                         [TX_NORM_LOG_SOFTMAX] = "log_softmax",
                                         [TX_NORM_LAYER] = "layer_norm",
                                         [TX_NORM_RMS] = "rms_norm" };
    if (node->check)
        return "check";
    if (node->kind != TX_NODE_CONTRACT)
        return node->kind == TX_NODE_NORM ? norms[node->norm] : node->kind == TX_NODE_MAP ? "map" : "reduce";
    uint64_t a = node->operands[0]->slots & ~(uint64_t)node->inner,
             b = node->operands[1]->slots & ~(uint64_t)node->inner;
    return !(b & ~a) ? "depthwise" : a & ~b ? "product" : "matvec";
}

static void find_work_in_box(nest *n, const tx_dimensions *outer)
{
    static const char *const names[TX_SIDES][3] = { { "id0", "x", "get_global_id(0)" },
                                                    { "id1", "y", "get_global_id(1)" },
                                                    { "id2", "z", "get_global_id(2)" } };
    tx_code *code = n->code;
    const tx_box *box = &n->dispatch.box;
    const tx_expr *items[TX_SIDES];
    n->active = tx_bool(n->pool, true);
    n->member = tx_int(n->pool, 0);
    for (uint32_t side = 0; side < TX_SIDES; side++) {
        const tx_expr *id = tx_code_variable(code, names[side][0], box->global[side]);
        tx_work work = tx_box_work(n->pool, box, side, tx_code_input(code, id, names[side][2]));
        n->active = tx_and(n->pool, n->active, work.active);
        items[side] =
            work.item == id ? id : tx_code_let_index(code, names[side][1], box->items[side], work.item);
    }
    place_at(n, &n->outer, outer, tx_box_start(n->pool, box, outer, items));
}

static void find_work_in_tile(nest *n, const tx_dimensions *outer)
{
    tx_code *code = n->code;
    const tx_expr *tile = tx_code_variable(code, "tile", code->tiles);
    n->local_id =
        tx_code_input(code, tx_code_variable(code, "id", tx_int(n->pool, code->group_size)), "LOCAL_ID");
    tx_work work = tx_dispatch_work(n->pool, &n->dispatch, tile, n->local_id);
    n->active = work.active;
    n->member = tx_code_let_index(code, "member", tx_int(n->pool, n->dispatch.team), work.member);
    place(n, &n->outer, outer, tx_code_let_index(code, "item", n->dispatch.items, work.item));
}

static void start_tile(nest *n, const tx_dimensions *outer)
{
    tx_code *code = n->code;
    code->label = label(n->node);
    code->tiles = n->dispatch.tiles;
    code->work_items = n->dispatch.work_items;
    code->group_size = n->dispatch.group_size;
    code->box = n->dispatch.box;
    tx_code_function(code, "void", "tile", "int tile, local uchar *scratch");
    (code->box.rank ? find_work_in_box : find_work_in_tile)(n, outer);
    place(n, &n->inner, &n->inner_dimensions, tx_int(n->pool, 0));
}

void tx_generate_nest(tx_code *code, const tx_node *node, const void *schedule)
{
    nest n = { .code = code,
               .pool = code->pool,
               .node = node,
               .schedule = schedule,
               .outer = tx_axes_of(node, ~node->inner),
               .inner = tx_axes_of(node, node->inner),
               .register_tile = tx_register_tile_create(code, node) };
    tx_dimensions outer = dimensions_of(&n, &n.outer);
    n.inner_dimensions = dimensions_of(&n, &n.inner);
    const tx_dispatch_request request = { n.schedule->team, n.schedule->along_inner,
                                          code->precision == TX_PRECISION_F16,
                                          code->is_stage ? code->target->persistent.items
                                                         : n.schedule->group_size,
                                          n.schedule->is_boxed && !code->is_stage };
    n.dispatch = tx_dispatch_create(n.pool, code->target, &outer, &request);
    start_tile(&n, &outer);
    tx_code_mark start = tx_code_here(code);
    if (node->kind == TX_NODE_MAP)
        tx_register_tile_store(&n.register_tile, n.outer.mask, NULL, n.active);
    else if (node->kind == TX_NODE_NORM)
        walk_inner(&n, normalise_trip, normalised(&n));
    else
        emit_reduce(&n);
    tx_code_await_at(code, start);
}
