/* Operators that make a tensor from attributes and sizes. */
#include "onnx/lowering/narrow.h"
#include "onnx/ops/shared.h"

#include <math.h>

/* The tensor in the attribute "value"; NULL if there is none. */
static tx_status value_attribute(tx_lowering *l, tx_value **out)
{
    const tx_onnx_attribute *attribute = tx_attribute(l, "value");
    attribute = attribute ? attribute : tx_attribute(l, "sparse_value");
    *out = NULL;
    if (!attribute)
        return TX_OK;
    if (!attribute->tensor)
        return tx_refuse(l, "attribute value must be a tensor");
    if (attribute->tensor->unsupported)
        return tx_decline(l, "%s", attribute->tensor->unsupported);
    *out = tx_onnx_constant(l->graph, attribute->tensor);
    return tx_lowering_status(l);
}

tx_status tx_lower_constant(tx_lowering *l)
{
    static const struct {
        const char *name;
        tx_shape shape;
    } forms[] = { { "value_int", { .type = TX_INT64 } },
                  { "value_ints", { .type = TX_INT64, .rank = 1 } },
                  { "value_float", { .type = TX_FLOAT32 } },
                  { "value_floats", { .type = TX_FLOAT32, .rank = 1 } } };
    TX_TRY(value_attribute(l, l->out));
    for (size_t i = 0; !l->out[0] && i < TX_COUNT(forms); i++) {
        const tx_onnx_attribute *attribute = tx_attribute(l, forms[i].name);
        if (!attribute)
            continue;
        tx_shape shape = forms[i].shape;
        bool whole = shape.type == TX_INT64;
        shape.dims[0] = (int64_t)(whole ? attribute->ints.count : attribute->floats.count);
        if (shape.rank == 0 && shape.dims[0] != 1)
            return tx_refuse(l, "attribute %s must be one number", forms[i].name);
        l->out[0] = tx_graph_constant_copy(l->graph, &shape,
                                           whole ? (const void *)attribute->ints.at : attribute->floats.at);
    }
    return l->out[0] ? TX_OK : tx_decline(l, "only numeric values are supported");
}

tx_status tx_lower_constant_of_shape(tx_lowering *l)
{
    tx_dims shape;
    tx_value *fill;
    TX_TRY(tx_host_shape(l, 0, &shape));
    TX_TRY(value_attribute(l, &fill));
    if (!fill)
        return tx_put_map(l, TX_FLOAT32, &shape, tx_number(l->pool, TX_FLOAT32, 0), l->out);
    if (!tx_is_int(tx_dims_product(l->pool, &fill->shape), 1))
        return tx_refuse(l, "attribute value must have one element, not shape %s",
                         tx_shape_text(l, &fill->shape));
    return tx_put_map(l, fill->type, &shape, tx_load_own(l, fill), l->out);
}

tx_status tx_lower_eye_like(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_expect_rank(l, 0, 2, 2));
    tx_dtype type = tx_attribute_type(l, "dtype", l->in[0]->type);
    tx_dims index = tx_dims_vars(pool, &l->in[0]->shape, 0);
    const tx_expr *on =
        tx_equal(pool, tx_sub(pool, index.at[1], index.at[0]), tx_int(pool, tx_attribute_int(l, "k", 0)));
    return tx_put_map(l, type, &l->in[0]->shape, tx_cast(pool, type, on), l->out);
}

/* Floats that are whole numbers are counted as integers, so that they may vary. A limit that does is also
 * allowed with any constant start and step, whose fractions end within so many bits. */
static bool count_in_integers(tx_lowering *l, const tx_expr *const given[3], const tx_expr *out[3])
{
    enum { FRACTION_BITS = 32 };
    bool is_whole = true, is_scalable = true;
    for (size_t i = 0; i < 3; i++) {
        out[i] = tx_dtype_is_float(given[i]->type) ? tx_as_whole(l, given[i])
                                                   : tx_cast(l->pool, TX_INT64, given[i]);
        double scaled = given[i]->op == TX_OP_CONST ? ldexp(given[i]->value.f, FRACTION_BITS) : NAN;
        is_whole &= out[i] != NULL;
        is_scalable &= out[i] || (fabs(scaled) < 0x1p56 && scaled == floor(scaled));
    }
    if (is_whole || !is_scalable || given[1]->op == TX_OP_CONST)
        return is_whole;
    for (size_t i = 0; i < 3; i++)
        out[i] = out[i] ? tx_times(l, out[i], (int64_t)1 << FRACTION_BITS)
                        : tx_int(l->pool, (int64_t)ldexp(given[i]->value.f, FRACTION_BITS));
    return true;
}

tx_status tx_lower_range(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_expr *given[3], *whole[3], *count;
    for (size_t i = 0; i < TX_COUNT(given); i++)
        TX_TRY(tx_host_scalar(l, i, &given[i]));
    const tx_expr *start = given[0], *step = given[2];
    if (tx_holds(pool, tx_equal(pool, step, tx_number_like(l, step, 0))))
        return tx_refuse(l, "delta is 0");
    if (count_in_integers(l, given, whole)) {
        const tx_expr *span = tx_sub(pool, whole[1], whole[0]);
        count = tx_floor_div(
            pool, tx_add(pool, span, tx_plus(l, whole[2], tx_size_below(l, whole[2], 0) ? 1 : -1)), whole[2]);
    } else {
        const tx_expr *span =
            tx_sub(pool, tx_cast(pool, TX_FLOAT64, given[1]), tx_cast(pool, TX_FLOAT64, start));
        const tx_expr *steps = tx_over(l, span, tx_cast(pool, TX_FLOAT64, step));
        count = tx_int(pool, tx_fix(pool, tx_cast(pool, TX_INT64, tx_unary(pool, TX_OP_CEIL, steps))).i);
    }
    tx_dims shape = { 0 };
    const tx_expr *at = tx_add_axis(l, &shape, tx_size_below(l, count, 0) ? tx_int(pool, 0) : count);
    tx_dtype type = tx_dtype_is_float(l->in[0]->type) ? tx_dtype_computed(l->in[0]->type) : TX_INT64;
    const tx_expr *body = tx_add(pool, tx_mul(pool, tx_cast(pool, type, at), tx_cast(pool, type, step)),
                                 tx_cast(pool, type, start));
    return tx_put_map(l, l->in[0]->type, &shape, tx_cast(pool, l->in[0]->type, body), l->out);
}

static uint32_t shape_bound(tx_lowering *l, const char *name, int64_t absent)
{
    int64_t rank = l->in[0]->shape.rank, bound = tx_attribute_int(l, name, absent);
    return (uint32_t)tx_max(0, tx_min(bound < 0 ? bound + rank : bound, rank));
}

tx_status tx_lower_shape(tx_lowering *l)
{
    tx_dims sizes =
        tx_axis_range(&l->in[0]->shape, shape_bound(l, "start", 0), shape_bound(l, "end", TX_MAX_RANK));
    l->out[0] =
        tx_graph_elements(l->graph, TX_INT64, &(tx_dims){ 1, { tx_int(l->pool, sizes.rank) } }, sizes.at);
    return TX_OK;
}

tx_status tx_lower_size(tx_lowering *l)
{
    return tx_put_map(l, TX_INT64, &(tx_dims){ 0 }, tx_dims_product(l->pool, &l->in[0]->shape), l->out);
}
