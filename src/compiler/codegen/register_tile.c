/* Turns a node's loads and stores into memory accesses. */
#include "compiler/codegen/register_tile.h"

#include "base/dtype.h"
#include "base/integer.h"

#include <math.h>

enum { NO_AXIS = TX_MAX_AXES, SHORTEST_STRETCHED = 32, MOST_PAIRS = 128 };

tx_register_tile tx_register_tile_create(tx_code *code, const tx_node *node)
{
    tx_register_tile register_tile = { .code = code, .node = node, .valid = tx_bool(code->pool, true) };
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        tx_register_tile_place(&register_tile, axis, tx_int(code->pool, 0), 1);
    return register_tile;
}

void tx_register_tile_place(tx_register_tile *register_tile, uint32_t axis, const tx_expr *start,
                            uint32_t block)
{
    tx_pool *pool = register_tile->code->pool;
    const tx_expr *extent = register_tile->node->axes.at[axis];
    register_tile->block[axis] = block;
    register_tile->lane[axis] = tx_var(pool, TX_FIRST_LANE_SLOT + axis, tx_int(pool, block));
    register_tile->index[axis] = tx_add(pool, start, register_tile->lane[axis]);
    register_tile->in_range[axis] = extent->multiple % block == 0
                                        ? tx_bool(pool, true)
                                        : tx_less(pool, register_tile->index[axis], extent);
}

void tx_register_tile_repeat_last(tx_register_tile *register_tile, uint32_t axes)
{
    tx_pool *pool = register_tile->code->pool;
    for (uint32_t axis = 0; axis < register_tile->node->axes.rank; axis++) {
        if (!(axes >> axis & 1) || tx_is_int(register_tile->in_range[axis], true))
            continue;
        register_tile->index[axis] =
            tx_binary(pool, TX_OP_MIN, register_tile->index[axis],
                      tx_sub(pool, register_tile->node->axes.at[axis], tx_int(pool, 1)));
        register_tile->in_range[axis] = tx_bool(pool, true);
    }
}

/* Points count with the node's fastest axis changing first. */
bool tx_register_tile_next(const tx_register_tile *register_tile, uint32_t axes, tx_point *point)
{
    for (uint32_t place = register_tile->node->axes.rank; place-- > 0;) {
        uint32_t axis = register_tile->node->order[place];
        if (!(axes >> axis & 1))
            continue;
        if (++point->lane[axis] < register_tile->block[axis])
            return true;
        point->lane[axis] = 0;
    }
    return false;
}

uint32_t tx_register_tile_number(const tx_register_tile *register_tile, uint32_t axes, const tx_point *point)
{
    uint32_t number = 0;
    for (uint32_t place = 0; place < register_tile->node->axes.rank; place++) {
        uint32_t axis = register_tile->node->order[place];
        if (axes >> axis & 1)
            number = number * register_tile->block[axis] + point->lane[axis];
    }
    return number;
}

uint32_t tx_register_tile_points(const tx_register_tile *register_tile, uint32_t axes)
{
    uint32_t count = 1;
    for (uint32_t axis = 0; axis < register_tile->node->axes.rank; axis++)
        if (axes >> axis & 1)
            count *= register_tile->block[axis];
    return count;
}

const tx_expr *tx_register_tile_at(const tx_register_tile *register_tile, const tx_expr *lowered,
                                   const tx_point *point)
{
    const tx_expr *with[TX_FIRST_CODE_SLOT] = { 0 };
    for (uint32_t axis = 0; axis < register_tile->node->axes.rank; axis++)
        if (register_tile->block[axis] > 1)
            with[TX_FIRST_LANE_SLOT + axis] = tx_int(register_tile->code->pool, point->lane[axis]);
    return tx_substitute(register_tile->code->pool, lowered, with, TX_FIRST_CODE_SLOT);
}

const tx_expr *tx_register_tile_in_range(const tx_register_tile *register_tile, uint32_t axes)
{
    const tx_expr *all = tx_bool(register_tile->code->pool, true);
    for (uint32_t axis = 0; axis < register_tile->node->axes.rank; axis++)
        if (axes >> axis & 1)
            all = tx_and(register_tile->code->pool, all, register_tile->in_range[axis]);
    return all;
}

/* A bit for each axis whose lane `e` uses. */
static uint32_t lanes_of(const tx_expr *e)
{
    return (uint32_t)(e->slots >> TX_FIRST_LANE_SLOT) & ((1U << TX_MAX_AXES) - 1);
}

typedef struct {
    uint32_t axis, width;
} run;

/* The widest aligned access, of at most `room` lanes if it may overhang its axis. */
static int64_t aligned_width(const tx_register_tile *register_tile, const tx_value *value, uint32_t axis,
                             const tx_expr *base, int64_t room)
{
    int64_t width = TX_VECTOR_BYTES / (int64_t)tx_dtype_size(value->stored);
    if (!tx_is_int(register_tile->in_range[axis], true))
        width = tx_min(width, room);
    while (base->multiple % width != 0 || register_tile->block[axis] % width != 0)
        width /= 2;
    return value->layout.is_unaligned ? 1 : width;
}

/* The widest access that lies wholly inside its axis or wholly outside, and so needs no alignment. */
static int64_t exact_width(const tx_register_tile *register_tile, uint32_t axis, const tx_expr *base)
{
    static const int64_t widths[] = { TX_LONGEST_VECTOR, 8, 4, 3, 2 };
    const tx_target *target = register_tile->code->target;
    const tx_expr *extent = register_tile->node->axes.at[axis];
    int64_t block = tx_min(register_tile->block[axis], extent->hi);
    for (size_t i = 0; i < TX_COUNT(widths) && target && !target->architecture->habits.aligned_vectors; i++)
        if (base->multiple % widths[i] == 0 && block % widths[i] == 0 && extent->multiple % widths[i] == 0)
            return widths[i];
    return 1;
}

/* The widest run of elements along one of the lanes in `axes`; width 1 and NO_AXIS if there is none. Only the
 * vectors of `padded` may overhang, and only if they have at most `room` lanes. */
static run find_run(const tx_register_tile *register_tile, const tx_value *value, const tx_expr *offset,
                    uint32_t axes, uint32_t padded, int64_t room)
{
    run best = { NO_AXIS, 1 };
    if (value->stored == TX_BFLOAT16)
        return best;
    for (uint32_t axis = 0; axis < register_tile->node->axes.rank; axis++) {
        if (!((axes & lanes_of(offset)) >> axis & 1))
            continue;
        const tx_expr *base = tx_sub(register_tile->code->pool, offset, register_tile->lane[axis]);
        if (lanes_of(base) >> axis & 1)
            continue;
        int64_t width = tx_max(aligned_width(register_tile, value, axis, base, padded >> axis & 1 ? room : 1),
                               exact_width(register_tile, axis, base));
        if (width > best.width)
            best = (run){ axis, (uint32_t)width };
    }
    return best;
}

static const tx_expr *lower_load(void *context, const tx_expr *load)
{
    const tx_register_tile *register_tile = context;
    if (load->op != TX_OP_LOAD)
        return load;
    tx_pool *pool = register_tile->code->pool;
    const tx_value *value = tx_graph_source(register_tile->code->graph, load);
    tx_dims index = tx_access_index(load);
    tx_dims address = tx_layout_address(pool, &value->layout, &value->shape, &index);
    uint32_t parameter = tx_code_tensor(register_tile->code, value, false);
    const tx_expr *valid = tx_and(pool, register_tile->valid, load->args[0]);
    if (value->layout.is_image) { /* the sampler makes any coordinate safe */
        const tx_expr *channel = address.at[--address.rank];
        return tx_binary(pool, TX_OP_LANE,
                         tx_access(pool, TX_OP_READ, load->type, TX_TEXEL_LANES, parameter, valid, &address),
                         channel);
    }
    /* A vector may overhang its own axis, since blocks are padded. Other overhanging lanes must not be read.
     */
    run vector = find_run(register_tile, value, address.at[0], ~lanes_of(valid), ~0U, TX_LONGEST_VECTOR);
    valid = tx_and(pool, valid,
                   tx_register_tile_in_range(register_tile, lanes_of(address.at[0]) & ~(1U << vector.axis)));
    if (vector.width == 1)
        return tx_access(pool, TX_OP_READ, load->type, 1, parameter, valid, &address);
    const tx_expr *within = tx_mod(pool, register_tile->lane[vector.axis], tx_int(pool, vector.width));
    address.at[0] = tx_sub(pool, address.at[0], within);
    if (vector.width < register_tile->block[vector.axis]) { /* nor may a vector that is all overhang */
        const tx_expr *lane = register_tile->lane[vector.axis];
        valid =
            tx_and(pool, valid,
                   tx_replace(pool, register_tile->in_range[vector.axis], lane, tx_sub(pool, lane, within)));
    }
    return tx_binary(pool, TX_OP_LANE,
                     tx_access(pool, TX_OP_READ, load->type, vector.width, parameter, valid, &address),
                     within);
}

const tx_expr *tx_register_tile_lower(const tx_register_tile *register_tile, const tx_expr *e)
{
    tx_pool *pool = register_tile->code->pool;
    return tx_rewrite(pool, tx_substitute(pool, e, register_tile->index, register_tile->node->axes.rank),
                      lower_load, (void *)register_tile);
}

/* Layouts are chosen so that an image's packed axis is a blocked axis of its producer, or has one element. */
static run store_run(const tx_register_tile *register_tile, const tx_store *store, const tx_dims *address)
{
    const tx_layout *layout = &store->value->layout;
    const tx_expr *packed = layout->lanes > 1 ? store->index.at[layout->packed_axis] : NULL;
    uint32_t axis = packed && packed->op == TX_OP_VAR ? (uint32_t)packed->value.i : NO_AXIS;
    if (layout->is_image)
        return (run){ axis, axis == NO_AXIS ? 1 : TX_TEXEL_LANES };
    return find_run(register_tile, store->value, address->at[0], ~0U, 1U << axis, layout->lanes);
}

/* Where rows of floats have an odd length, the axis along which a work-item has eight neighbours; else
 * NO_AXIS. */
static uint32_t stretch_axis(const tx_register_tile *register_tile, const tx_value *value,
                             const tx_expr *offset, const tx_expr *guard)
{
    if (!register_tile->code->target->dialect || value->stored != TX_FLOAT32 || value->layout.is_image)
        return NO_AXIS;
    for (uint32_t axis = 0; axis < register_tile->node->axes.rank; axis++)
        if (register_tile->block[axis] == TX_MAX_LANES &&
            register_tile->node->axes.at[axis]->hi >= SHORTEST_STRETCHED &&
            !((lanes_of(tx_sub(register_tile->code->pool, offset, register_tile->lane[axis])) |
               lanes_of(guard)) >>
                  axis &
              1))
            return axis;
    return NO_AXIS;
}

/* Makes a whole texel, with zeros past the end of its axis, for the caller's kernels to read. */
static void zero_padding(const tx_register_tile *register_tile, const tx_value *value, run vector,
                         tx_point point, tx_statement *write)
{
    tx_pool *pool = register_tile->code->pool;
    const tx_expr *zero = tx_number(pool, TX_FLOAT32, 0);
    for (uint32_t lane = 1; lane < vector.width; lane++) {
        point.lane[vector.axis]++;
        const tx_expr *inside =
            tx_register_tile_at(register_tile, register_tile->in_range[vector.axis], &point);
        write->values[lane] = tx_select(pool, inside, write->values[lane], zero);
    }
    while (value->layout.is_image && write->lanes < TX_TEXEL_LANES)
        write->values[write->lanes++] = zero;
}

/* An epilogue such as Relu would hide a term that overflowed, so infinity is stored instead, for the watch.
 */
static const tx_expr *with_result(const tx_register_tile *register_tile, const tx_expr *epilogue,
                                  const tx_expr *result)
{
    tx_pool *pool = register_tile->code->pool;
    const tx_expr *value = tx_replace(pool, epilogue, register_tile->node->result, result);
    if (!register_tile->has_half_terms)
        return value;
    const tx_expr *infinity = tx_number(pool, TX_FLOAT32, INFINITY);
    return tx_select(pool, tx_less(pool, tx_unary(pool, TX_OP_ABS, result), infinity), value, infinity);
}

static void emit_store(const tx_register_tile *register_tile, const tx_store *store, uint32_t axes,
                       const tx_expr *const *results, const tx_expr *const *partners, const tx_expr *guard)
{
    tx_pool *pool = register_tile->code->pool;
    const tx_value *value = store->value;
    const tx_expr *stored = tx_register_tile_lower(register_tile, store->expr);
    tx_dims index = store->index;
    for (uint32_t i = 0; i < index.rank; i++)
        index.at[i] = tx_register_tile_lower(register_tile, index.at[i]);
    tx_dims address = tx_layout_address(pool, &value->layout, &value->shape, &index);
    run vector = store_run(register_tile, store, &address);
    uint32_t stretched =
        vector.width == 1 ? stretch_axis(register_tile, value, address.at[0], guard) : NO_AXIS;
    vector = stretched == NO_AXIS ? vector : (run){ stretched, TX_MAX_LANES };
    guard = tx_and(pool, guard, tx_register_tile_in_range(register_tile, axes));

    tx_point point = { 0 };
    do {
        if (vector.width > 1 && point.lane[vector.axis] % vector.width != 0)
            continue;
        tx_statement write = { .kind = TX_STATEMENT_WRITE,
                               .args = { tx_register_tile_at(register_tile, guard, &point) },
                               .lanes = vector.width,
                               .parameter = tx_code_tensor(register_tile->code, value, true) };
        if (tx_is_int(write.args[0], false))
            continue;
        for (uint32_t i = 0; i < (value->layout.is_image ? 2U : 1U); i++)
            write.args[1 + i] = tx_register_tile_at(register_tile, address.at[i], &point);
        if (stretched != NO_AXIS) {
            write.kind = TX_STATEMENT_STRETCH;
            write.args[2] = tx_register_tile_at(
                register_tile,
                tx_sub(pool, register_tile->node->axes.at[stretched], register_tile->index[stretched]),
                &point);
        }
        tx_point element = point;
        for (uint32_t lane = 0; lane < vector.width; lane++) {
            if (lane)
                element.lane[vector.axis]++;
            write.values[lane] = tx_register_tile_at(register_tile, stored, &element);
            uint32_t number = tx_register_tile_number(register_tile, axes, &element);
            if (partners)
                write.values[lane] =
                    tx_replace(pool, write.values[lane], register_tile->node->partner, partners[number]);
            if (results)
                write.values[lane] = with_result(register_tile, write.values[lane], results[number]);
        }
        write.is_watched = value->stored == TX_FLOAT16 && value->type == TX_FLOAT32 &&
                           register_tile->code->precision == TX_PRECISION_F16;
        if (write.is_watched)
            tx_code_status(register_tile->code);
        if (write.is_watched || (value->layout.is_image && (value->port >= 0 || vector.width == 1)))
            zero_padding(register_tile, value, vector, point, &write);
        tx_code_add(register_tile->code, &write);
    } while (tx_register_tile_next(register_tile, axes, &point));
}

static void emit_check(const tx_register_tile *register_tile, uint32_t axes, const tx_expr *const *results,
                       const tx_expr *guard)
{
    tx_pool *pool = register_tile->code->pool;
    const tx_check *check = register_tile->node->check;
    const tx_expr *lowered = tx_register_tile_lower(register_tile, register_tile->node->stores[0].expr);
    guard = tx_and(pool, guard, tx_register_tile_in_range(register_tile, axes));
    tx_point point = { 0 };
    do {
        const tx_expr *value = tx_register_tile_at(register_tile, lowered, &point);
        if (results)
            value = with_result(register_tile, value,
                                results[tx_register_tile_number(register_tile, axes, &point)]);
        tx_code_raise(register_tile->code,
                      tx_and(pool, tx_register_tile_at(register_tile, guard, &point),
                             tx_check_fails(pool, check, value)),
                      check->fault, value);
    } while (tx_register_tile_next(register_tile, axes, &point));
}

/* A value that is not finite spoils every column of its merged group, so one column of a few shows it. A
 * product that has become a plain sum no longer knows its columns, and checks all. */
static void watch_merged_groups(const tx_register_tile *register_tile, uint32_t axes,
                                const tx_expr *const *results, const tx_expr *guard)
{
    tx_pool *pool = register_tile->code->pool;
    const tx_node *node = register_tile->node;
    uint64_t columns =
        node->kind == TX_NODE_CONTRACT ? node->operands[1]->slots & ~node->operands[0]->slots : 0;
    guard = tx_and(pool, guard, tx_register_tile_in_range(register_tile, axes));
    tx_point point = { 0 };
    do {
        if (tx_register_tile_number(register_tile, axes & (uint32_t)columns, &point) != 0)
            continue;
        const tx_expr *size =
            tx_unary(pool, TX_OP_ABS, results[tx_register_tile_number(register_tile, axes, &point)]);
        const tx_expr *is_finite = tx_less(pool, size, tx_number(pool, TX_FLOAT32, INFINITY));
        tx_code_raise(register_tile->code,
                      tx_and(pool, tx_register_tile_at(register_tile, guard, &point),
                             tx_unary(pool, TX_OP_NOT, is_finite)),
                      TX_FAULT_STRAY_NAN, NULL);
    } while (tx_register_tile_next(register_tile, axes, &point));
}

static void store_pairs(const tx_register_tile *whole, uint32_t axes, const tx_expr *const *results,
                        const tx_expr *guard)
{
    tx_pool *pool = whole->code->pool;
    tx_node node = *whole->node;
    uint32_t axis = node.paired_axis;
    node.axes = tx_node_stored_axes(pool, &node);
    tx_register_tile halved = *whole;
    halved.node = &node;
    tx_register_tile_place(
        &halved, axis,
        tx_floor_div(pool, tx_sub(pool, whole->index[axis], whole->lane[axis]), tx_int(pool, 2)),
        whole->block[axis] / 2);
    const tx_expr *sides[2][MOST_PAIRS] = { 0 };
    tx_point point = { 0 };
    do {
        tx_point pair = point;
        pair.lane[axis] /= 2;
        sides[point.lane[axis] % 2][tx_register_tile_number(&halved, axes, &pair)] =
            results[tx_register_tile_number(whole, axes, &point)];
    } while (tx_register_tile_next(whole, axes, &point));
    for (uint32_t i = 0; i < node.store_count; i++)
        emit_store(&halved, &node.stores[i], axes, sides[0], sides[1], guard);
}

void tx_register_tile_store(const tx_register_tile *register_tile, uint32_t axes,
                            const tx_expr *const *results, const tx_expr *guard)
{
    if (register_tile->node->check) {
        emit_check(register_tile, axes, results, guard);
        return;
    }
    if (register_tile->node->partner) {
        store_pairs(register_tile, axes, results, guard);
        return;
    }
    for (uint32_t i = 0; i < register_tile->node->store_count; i++)
        emit_store(register_tile, &register_tile->node->stores[i], axes, results, NULL, guard);
    if (register_tile->node->has_merged_groups)
        watch_merged_groups(register_tile, axes, results, guard);
}
