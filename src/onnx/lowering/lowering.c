/* The helpers that lowerings share: failures, sizes, broadcasting and checked builders. */
#include "onnx/lowering/lowering.h"

#include <stdio.h>

/* ---- Failing ---- */

static void fail(tx_lowering *l, tx_status code, bool is_ruled_out, const char *format, va_list args)
{
    if (tx_lowering_status(l) != TX_OK)
        return;
    tx_error reason;
    (void)vsnprintf(reason.text, sizeof reason.text, format, args);
    l->status = tx_fail(l->err, code, "%s", reason.text);
    *l->is_ruled_out = is_ruled_out;
}

void tx_lowering_fail(tx_lowering *l, tx_status code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail(l, code, false, format, args);
    va_end(args);
}

void tx_rule_out(tx_lowering *l, tx_status code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail(l, code, true, format, args);
    va_end(args);
}

tx_status tx_lowering_status(tx_lowering *l)
{
    tx_error reason;
    tx_status status = l->status == TX_OK ? tx_graph_status(l->graph, &reason) : TX_OK;
    if (status != TX_OK)
        l->status = tx_fail(l->err, status, "%s", reason.text);
    return l->status;
}

const char *tx_shape_text(tx_lowering *l, const tx_dims *shape)
{
    const char *list = "";
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        list = tx_arena_format(l->graph->arena, "%s%s%" PRId64, list, axis ? ", " : "",
                               tx_hint(l->pool, shape->at[axis]));
    return tx_arena_format(l->graph->arena, "[%s]", list);
}

const char *tx_input_name(const tx_lowering *l, size_t input)
{
    return l->node->inputs.at[input].name;
}

/* ---- Inputs and outputs ---- */

tx_status tx_expect_rank(tx_lowering *l, size_t input, uint32_t lowest, uint32_t highest)
{
    const tx_dims *shape = &l->in[input]->shape;
    if (shape->rank >= lowest && shape->rank <= highest)
        return TX_OK;
    bool low = shape->rank < lowest;
    const char *bound = low ? "at least " : "at most ";
    return tx_refuse(l, "input '%s' has shape %s, but its rank must be %s%" PRIu32, tx_input_name(l, input),
                     tx_shape_text(l, shape), lowest == highest ? "" : bound, low ? lowest : highest);
}

tx_status tx_expect_shape(tx_lowering *l, size_t input, const tx_dims *shape)
{
    const tx_dims *found = &l->in[input]->shape;
    if (tx_shapes_equal(l, found, shape))
        return TX_OK;
    return tx_refuse(l, "input '%s' must have shape %s, not %s", tx_input_name(l, input),
                     tx_shape_text(l, shape), tx_shape_text(l, found));
}

tx_status tx_expect_vector(tx_lowering *l, size_t input, const tx_expr *length)
{
    return tx_expect_shape(l, input, &(tx_dims){ 1, { length } });
}

bool tx_wants_output(const tx_lowering *l, size_t output)
{
    const tx_onnx_definition *definition =
        output < l->output_count ? l->node->outputs.at[output].definition : NULL;
    return definition && definition->needed;
}

tx_status tx_lower_as(tx_lowering *l, tx_lower_fn *lower, int variant, tx_value *const *inputs, size_t count,
                      tx_value **out)
{
    enum { SPARE_SLOTS = 4 };
    tx_value *results[SPARE_SLOTS] = { 0 };
    tx_onnx_node node = *l->node;
    node.inputs.at = TX_NEW(l->graph->arena, tx_onnx_use, count);
    node.inputs.count = count;
    tx_lowering other = *l;
    other.in = TX_NEW(l->graph->arena, tx_value *, count + SPARE_SLOTS);
    if (!other.in || !node.inputs.at)
        return tx_fail_memory(l->err);
    for (size_t i = 0; i < count; i++) {
        other.in[i] = inputs[i];
        node.inputs.at[i].name = inputs[i]->name ? inputs[i]->name : "";
    }
    other.node = &node;
    other.variant = variant;
    other.out = results;
    other.input_count = count;
    other.output_count = 1;
    tx_status status = lower(&other);
    l->status = other.status;
    *out = results[0];
    return status;
}

/* ---- Sizes ---- */

tx_dims tx_axis_range(const tx_dims *dims, uint32_t first, uint32_t end)
{
    tx_dims range = { 0 };
    for (uint32_t axis = first; axis < end; axis++)
        tx_push_axis(&range, dims->at[axis]);
    return range;
}

const tx_expr *tx_add_axis(tx_lowering *l, tx_dims *shape, const tx_expr *extent)
{
    tx_push_axis(shape, extent);
    return tx_var(l->pool, shape->rank - 1, extent);
}

const tx_expr *tx_add_inner_axis(tx_lowering *l, const tx_dims *shape, tx_dims *inner, const tx_expr *extent)
{
    tx_push_axis(inner, extent);
    return tx_var(l->pool, shape->rank + inner->rank - 1, extent);
}

bool tx_sizes_equal(tx_lowering *l, const tx_expr *a, const tx_expr *b)
{
    return a == b || tx_holds(l->pool, tx_equal(l->pool, a, b));
}

bool tx_shapes_equal(tx_lowering *l, const tx_dims *a, const tx_dims *b)
{
    bool same = a->rank == b->rank;
    for (uint32_t axis = 0; same && axis < a->rank; axis++)
        same = tx_sizes_equal(l, a->at[axis], b->at[axis]);
    return same;
}

bool tx_size_is(tx_lowering *l, const tx_expr *a, int64_t value)
{
    return tx_sizes_equal(l, a, tx_int(l->pool, value));
}

bool tx_size_below(tx_lowering *l, const tx_expr *a, int64_t value)
{
    return tx_holds(l->pool, tx_less(l->pool, a, tx_int(l->pool, value)));
}

const tx_expr *tx_simpler_size(const tx_expr *a, const tx_expr *b)
{
    if (a->op == TX_OP_CONST || b->op == TX_OP_CONST)
        return a->op == TX_OP_CONST ? a : b;
    return a->id < b->id ? a : b;
}

bool tx_size_divide(tx_lowering *l, const tx_expr *size, int64_t divisor, const tx_expr **quotient)
{
    *quotient = tx_floor_div(l->pool, size, tx_int(l->pool, divisor));
    return tx_size_is(l, tx_mod(l->pool, size, tx_int(l->pool, divisor)), 0);
}

/* ---- Expressions ---- */

const tx_expr *tx_number_like(tx_lowering *l, const tx_expr *like, double value)
{
    return tx_number(l->pool, like->type, value);
}

const tx_expr *tx_plus(tx_lowering *l, const tx_expr *a, int64_t b)
{
    return tx_add(l->pool, a, tx_int(l->pool, b));
}

const tx_expr *tx_times(tx_lowering *l, const tx_expr *a, int64_t b)
{
    return tx_mul(l->pool, a, tx_int(l->pool, b));
}

const tx_expr *tx_over(tx_lowering *l, const tx_expr *a, const tx_expr *b)
{
    return tx_binary(l->pool, TX_OP_DIV, a, b);
}

const tx_expr *tx_clamped(tx_lowering *l, const tx_expr *x, const tx_expr *low, const tx_expr *high)
{
    return tx_binary(l->pool, TX_OP_MIN, tx_binary(l->pool, TX_OP_MAX, x, low), high);
}

const tx_expr *tx_clamped_index(tx_lowering *l, const tx_expr *index, const tx_expr *extent)
{
    return tx_clamped(l, index, tx_int(l->pool, 0), tx_plus(l, extent, -1));
}

void tx_require_range(tx_lowering *l, const char *noun, const tx_expr *value, const tx_expr *lowest,
                      const tx_expr *highest)
{
    tx_arena *arena = l->graph->arena;
    const char *bounds = tx_arena_format(arena, " (%" PRId64 " to %" PRId64 ")", tx_hint(l->pool, lowest),
                                         tx_hint(l->pool, highest));
    bool is_fixed = lowest->op == TX_OP_CONST && highest->op == TX_OP_CONST;
    const tx_check check = { lowest, highest, tx_arena_format(arena, "(%s): %s", l->node->info.op_type, noun),
                             is_fixed ? bounds : "", TX_FAULT_BAD_INDEX };
    const tx_expr *outlier = tx_lowering_status(l) == TX_OK
                                 ? tx_graph_check(l->graph, tx_cast(l->pool, TX_INT64, value), &check)
                                 : NULL;
    if (outlier)
        tx_lowering_fail(l, TX_MALFORMED, "%s %" PRId64 " is out of range%s", noun, tx_hint(l->pool, outlier),
                         bounds);
}

const tx_expr *tx_data_position(tx_lowering *l, const tx_expr *position, const tx_expr *extent)
{
    position = tx_cast(l->pool, TX_INT64, position);
    tx_require_range(l, "index", position, tx_int(l->pool, 0), tx_plus(l, extent, -1));
    return tx_clamped_index(l, position, extent);
}

const tx_expr *tx_data_index(tx_lowering *l, const tx_expr *index, const tx_expr *extent)
{
    tx_pool *pool = l->pool;
    index = tx_cast(pool, TX_INT64, index);
    tx_require_range(l, "index", index, tx_times(l, extent, -1), tx_plus(l, extent, -1));
    const tx_expr *negative = tx_less(pool, index, tx_int(pool, 0)), *from_end = tx_add(pool, index, extent);
    if (!tx_is_size(index))
        return tx_clamped_index(l, tx_select(pool, negative, from_end, index), extent);
    return tx_lowering_status(l) != TX_OK ? tx_int(pool, 0) : tx_holds(pool, negative) ? from_end : index;
}

const tx_expr *tx_load_own(tx_lowering *l, const tx_value *value)
{
    tx_dims index = tx_dims_vars(l->pool, &value->shape, 0);
    return tx_graph_load(l->graph, value, &index);
}

const tx_expr *tx_load_at(tx_lowering *l, const tx_value *vector, const tx_expr *index)
{
    return tx_graph_load(l->graph, vector, &(tx_dims){ 1, { index } });
}

const tx_expr *tx_load_scalar(tx_lowering *l, size_t input, const tx_expr *absent)
{
    const tx_value *value = l->in[input];
    if (!value)
        return absent;
    if (!tx_size_is(l, tx_dims_product(l->pool, &value->shape), 1)) {
        tx_lowering_fail(l, TX_MALFORMED, "input '%s' must be a scalar, not of shape %s",
                         tx_input_name(l, input), tx_shape_text(l, &value->shape));
        return tx_number(l->pool, tx_dtype_computed(value->type), 0);
    }
    tx_dims origin = { 0 };
    while (origin.rank < value->shape.rank)
        tx_push_axis(&origin, tx_int(l->pool, 0));
    return tx_graph_load(l->graph, value, &origin);
}

/* ---- Broadcasting ---- */

/* Whether a size stretches to another, asking only the one question that has to stay true. */
static bool stretches(tx_lowering *l, const tx_expr *from, const tx_expr *to)
{
    if (tx_is_int(from, 1))
        return true;
    if (tx_hint(l->pool, from) == tx_hint(l->pool, to))
        return tx_sizes_equal(l, from, to);
    return tx_hint(l->pool, from) == 1 && tx_size_is(l, from, 1);
}

/* NULL if they do not broadcast. */
static const tx_expr *broadcast_size(tx_lowering *l, const tx_expr *a, const tx_expr *b)
{
    if (tx_is_int(a, 1))
        return b;
    if (!stretches(l, b, a))
        return stretches(l, a, b) ? b : NULL;
    return !tx_is_int(b, 1) && tx_hint(l->pool, a) == tx_hint(l->pool, b) ? tx_simpler_size(a, b) : a;
}

tx_status tx_broadcast(tx_lowering *l, tx_dims *shape, const tx_dims *other)
{
    tx_dims wide = shape->rank >= other->rank ? *shape : *other;
    const tx_dims *narrow = shape->rank >= other->rank ? other : shape;
    for (uint32_t axis = 0; axis < narrow->rank; axis++) {
        const tx_expr **size = &wide.at[axis + wide.rank - narrow->rank];
        *size = broadcast_size(l, *size, narrow->at[axis]);
        if (!*size)
            return tx_refuse(l, "shapes %s and %s do not broadcast", tx_shape_text(l, shape),
                             tx_shape_text(l, other));
    }
    *shape = wide;
    return TX_OK;
}

tx_status tx_expect_broadcast(tx_lowering *l, const tx_dims *from, const tx_dims *shape)
{
    bool fits = from->rank <= shape->rank;
    for (uint32_t axis = 0; fits && axis < from->rank; axis++)
        fits = stretches(l, from->at[axis], shape->at[axis + shape->rank - from->rank]);
    if (fits)
        return TX_OK;
    return tx_refuse(l, "shape %s does not broadcast to %s", tx_shape_text(l, from), tx_shape_text(l, shape));
}

tx_dims tx_broadcast_index(tx_lowering *l, const tx_dims *from, const tx_dims *shape)
{
    tx_dims index = { 0 };
    for (uint32_t axis = shape->rank - from->rank; axis < shape->rank; axis++) {
        const tx_expr *size = from->at[index.rank];
        bool repeated = tx_is_int(size, 1) || tx_hint(l->pool, size) != tx_hint(l->pool, shape->at[axis]);
        tx_push_axis(&index, repeated ? tx_int(l->pool, 0) : tx_var(l->pool, axis, shape->at[axis]));
    }
    return index;
}

const tx_expr *tx_load_broadcast(tx_lowering *l, const tx_value *value, const tx_dims *shape)
{
    tx_dims index = tx_broadcast_index(l, &value->shape, shape);
    return tx_graph_load(l->graph, value, &index);
}

/* ---- Builders ---- */

tx_status tx_check_shape(tx_lowering *l, const tx_dims *shape)
{
    int64_t elements = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        int64_t size = tx_hint(l->pool, shape->at[axis]);
        if (tx_size_below(l, shape->at[axis], 0))
            return tx_refuse(l, "shape %s has a negative dimension", tx_shape_text(l, shape));
        if (size > 0 && (__builtin_mul_overflow(elements, size, &elements) || elements > TX_MAX_ELEMENTS))
            return tx_decline_size(l, "a tensor of shape %s is too large", tx_shape_text(l, shape));
    }
    return tx_lowering_status(l);
}

tx_status tx_put_map(tx_lowering *l, tx_dtype type, const tx_dims *shape, const tx_expr *body, tx_value **out)
{
    TX_TRY(tx_check_shape(l, shape));
    *out = tx_graph_map(l->graph, type, shape, body);
    return tx_lowering_status(l);
}

tx_status tx_put_reduce(tx_lowering *l, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                        tx_reduce_kind kind, const tx_expr *body, tx_value **out)
{
    TX_TRY(tx_check_shape(l, shape));
    TX_TRY(tx_check_shape(l, inner));
    *out = tx_graph_reduce(l->graph, type, shape, inner, kind, body);
    return tx_lowering_status(l);
}

tx_status tx_put_contract(tx_lowering *l, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                          const tx_expr *a, const tx_expr *b, tx_value **out)
{
    TX_TRY(tx_check_shape(l, shape));
    TX_TRY(tx_check_shape(l, inner));
    *out = tx_graph_contract(l->graph, type, shape, inner, a, b);
    return tx_lowering_status(l);
}

tx_status tx_put_norm(tx_lowering *l, tx_norm_kind kind, const tx_value *x, uint32_t axes, double epsilon,
                      tx_value **out)
{
    *out = tx_graph_norm(l->graph, kind, x, axes, epsilon);
    return tx_lowering_status(l);
}

tx_status tx_put_like_input(tx_lowering *l, const tx_expr *body)
{
    return tx_put_map(l, l->in[0]->type, &l->in[0]->shape, body, l->out);
}

tx_status tx_put_view(tx_lowering *l, const tx_dims *shape, const tx_dims *index)
{
    TX_TRY(tx_check_shape(l, shape));
    return tx_put_map(l, l->in[0]->type, shape, tx_graph_load(l->graph, l->in[0], index), l->out);
}
