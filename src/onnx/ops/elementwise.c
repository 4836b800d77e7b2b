/* Arithmetic, logic, comparisons and casts. */
#include "onnx/lowering/narrow.h"
#include "onnx/ops/shared.h"

#include <math.h>

static tx_status broadcast_inputs(tx_lowering *l, tx_dims *shape)
{
    *shape = l->in[0]->shape;
    for (size_t i = 1; i < l->input_count; i++)
        TX_TRY(tx_broadcast(l, shape, &l->in[i]->shape));
    return TX_OK;
}

/* A predicate gives bool; all else keeps the first input's type. */
static tx_status put_result(tx_lowering *l, const tx_dims *shape, const tx_expr *body)
{
    return tx_put_map(l, body->type == TX_BOOL ? TX_BOOL : l->in[0]->type, shape, body, l->out);
}

/* OpenCL promises a kernel only 128 arguments, so a long list is taken in stretches. */
static const tx_expr *combine_inputs(tx_lowering *l, tx_op op, const tx_dims *shape)
{
    enum { STRETCH = 32 };
    const tx_expr *total = tx_load_broadcast(l, l->in[0], shape);
    for (size_t i = 1; i < l->input_count; i++) {
        if (i % STRETCH == 0)
            total = tx_load_own(l, tx_graph_map(l->graph, total->type, shape, total));
        total = tx_binary(l->pool, op, total, tx_load_broadcast(l, l->in[i], shape));
    }
    return total;
}

static tx_status put_combined(tx_lowering *l, tx_op op)
{
    tx_dims shape;
    TX_TRY(broadcast_inputs(l, &shape));
    return put_result(l, &shape, combine_inputs(l, op, &shape));
}

tx_status tx_lower_unary(tx_lowering *l)
{
    const tx_expr *x = tx_decode(l->pool, l->in[0]->type, tx_load_own(l, l->in[0]));
    return put_result(l, &l->in[0]->shape, tx_unary(l->pool, (tx_op)l->variant, x));
}

tx_status tx_lower_binary(tx_lowering *l)
{
    return put_combined(l, (tx_op)l->variant);
}

tx_status tx_lower_swapped(tx_lowering *l)
{
    tx_value *first = l->in[0];
    l->in[0] = l->in[1];
    l->in[1] = first;
    return tx_lower_binary(l);
}

tx_status tx_lower_mean(tx_lowering *l)
{
    tx_dims shape;
    TX_TRY(broadcast_inputs(l, &shape));
    const tx_expr *sum = combine_inputs(l, TX_OP_ADD, &shape);
    return put_result(l, &shape, tx_over(l, sum, tx_number_like(l, sum, (double)l->input_count)));
}

tx_status tx_lower_mod(tx_lowering *l)
{
    if (tx_attribute_int(l, "fmod", 0))
        return put_combined(l, TX_OP_REM);
    if (!tx_dtype_is_float(l->in[0]->type))
        return put_combined(l, TX_OP_MOD);
    tx_pool *pool = l->pool;
    tx_dims shape;
    TX_TRY(broadcast_inputs(l, &shape));
    const tx_expr *rest = combine_inputs(l, TX_OP_REM, &shape), *zero = tx_number_like(l, rest, 0);
    const tx_expr *divisor = tx_load_broadcast(l, l->in[1], &shape), *negative = tx_less(pool, divisor, zero);
    const tx_expr *opposed = tx_select(pool, negative, tx_less(pool, zero, rest), tx_less(pool, rest, zero));
    return put_result(l, &shape, tx_select(pool, opposed, tx_add(pool, rest, divisor), rest));
}

tx_status tx_lower_bit_shift(tx_lowering *l)
{
    static const char *const directions[] = { "LEFT", "RIGHT", NULL };
    tx_pool *pool = l->pool;
    tx_dims shape;
    TX_TRY(tx_require_attribute(l, "direction"));
    TX_TRY(broadcast_inputs(l, &shape));
    bool right = tx_attribute_choice(l, "direction", directions);
    const tx_expr *x = tx_load_broadcast(l, l->in[0], &shape),
                  *count = tx_load_broadcast(l, l->in[1], &shape);
    int64_t bits = 8 * (int64_t)tx_dtype_size(x->type);
    const tx_expr *beyond = tx_number_like(l, x, 0);
    if (right && tx_dtype_is_signed(x->type))
        beyond = tx_binary(pool, TX_OP_SHIFT_RIGHT, x, tx_number_like(l, x, (double)(bits - 1)));
    const tx_expr *fits = tx_within(pool, tx_cast(pool, TX_INT64, count), tx_int(pool, bits));
    const tx_expr *shifted = tx_binary(pool, right ? TX_OP_SHIFT_RIGHT : TX_OP_SHIFT_LEFT, x, count);
    return put_result(l, &shape, tx_select(pool, fits, shifted, beyond));
}

tx_status tx_lower_pow(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_dims shape;
    TX_TRY(broadcast_inputs(l, &shape));
    const tx_expr *base = tx_load_broadcast(l, l->in[0], &shape),
                  *power = tx_load_broadcast(l, l->in[1], &shape);
    tx_dtype type = base->type;
    if (!tx_dtype_is_float(type) && tx_dtype_is_float(power->type)) {
        /* A whole power of an integer must come out exact, which no float pow promises. */
        const tx_expr *whole = tx_cast(pool, type, power);
        const tx_expr *rough = tx_binary(pool, TX_OP_POW, tx_cast(pool, power->type, base), power);
        return put_result(l, &shape,
                          tx_select(pool, tx_equal(pool, tx_cast(pool, power->type, whole), power),
                                    tx_binary(pool, TX_OP_POW, base, whole), tx_cast(pool, type, rough)));
    }
    return put_result(l, &shape, tx_binary(pool, TX_OP_POW, base, tx_cast(pool, type, power)));
}

tx_status tx_lower_reciprocal(tx_lowering *l)
{
    const tx_expr *x = tx_load_own(l, l->in[0]);
    return tx_put_like_input(l, tx_over(l, tx_number_like(l, x, 1), x));
}

tx_status tx_lower_sign(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_expr *x = tx_load_own(l, l->in[0]), *zero = tx_number_like(l, x, 0);
    const tx_expr *rest = tx_select(pool, tx_less(pool, x, zero), tx_number_like(l, x, -1), x);
    return tx_put_like_input(l, tx_select(pool, tx_less(pool, zero, x), tx_number_like(l, x, 1), rest));
}

tx_status tx_lower_is_inf(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_expr *x = tx_decode(pool, l->in[0]->type, tx_load_own(l, l->in[0])),
                  *found = tx_bool(pool, false);
    if (tx_attribute_int(l, "detect_positive", 1))
        found = tx_equal(pool, x, tx_number_like(l, x, INFINITY));
    if (tx_attribute_int(l, "detect_negative", 1))
        found = tx_binary(pool, TX_OP_OR, found, tx_equal(pool, x, tx_number_like(l, x, -INFINITY)));
    return put_result(l, &l->in[0]->shape, found);
}

tx_status tx_lower_where(tx_lowering *l)
{
    tx_dims shape;
    TX_TRY(broadcast_inputs(l, &shape));
    const tx_expr *body =
        tx_select(l->pool, tx_load_broadcast(l, l->in[0], &shape), tx_load_broadcast(l, l->in[1], &shape),
                  tx_load_broadcast(l, l->in[2], &shape));
    return tx_put_map(l, l->in[1]->type, &shape, body, l->out);
}

tx_status tx_lower_cast(tx_lowering *l)
{
    return tx_put_cast(l, l->in[0], tx_attribute_type(l, "to", TX_UNDEFINED), l->out);
}

tx_status tx_lower_cast_like(tx_lowering *l)
{
    return tx_put_cast(l, l->in[0], l->in[1]->type, l->out);
}
