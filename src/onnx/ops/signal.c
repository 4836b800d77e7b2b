/* Fourier transforms, windows and the mel matrix. Their tables are computed on the host, in doubles. */
#include "onnx/ops/shared.h"

#include <math.h>

/* A transform with more weights than this looks each up in one turn of the circle, and has no matrix. */
enum { LARGEST_MATRIX = 1 << 24 };

static const tx_expr *wide(tx_lowering *l, double value)
{
    return tx_number(l->pool, TX_FLOAT64, value);
}

/* The cosine of `step` steps, of which `period` make a turn. */
static const tx_expr *cosine(tx_lowering *l, const tx_expr *step, double period)
{
    return tx_unary(l->pool, TX_OP_COS,
                    tx_mul(l->pool, tx_cast(l->pool, TX_FLOAT64, step), wide(l, 2 * M_PI / period)));
}

static tx_status fixed_size(tx_lowering *l, size_t input, int64_t least, int64_t *out)
{
    const tx_expr *size;
    TX_TRY(tx_host_size(l, input, &size));
    *out = tx_fix(l->pool, size).i;
    return *out >= least
               ? TX_OK
               : tx_refuse(l, "input '%s' must be at least %" PRId64, tx_input_name(l, input), least);
}

/* ---- Transforms ---- */

typedef struct {
    uint32_t axis;
    int64_t length;
    bool inverse, one_sided;
    const tx_value *window; /* may be NULL */
} transform;

/* circle[j][q] = cos(2 pi j / length + q pi / 2), exactly 0 where it should be. */
static tx_status put_circle(tx_lowering *l, const transform *t, tx_dtype type, tx_value **out)
{
    tx_pool *pool = l->pool;
    tx_dims shape = { 2, { tx_int(pool, t->length), tx_int(pool, 4) } }, at = tx_dims_vars(pool, &shape, 0);
    const tx_expr *step = tx_mad(pool, at.at[0], 4, tx_times(l, at.at[1], t->length));
    const tx_expr *is_zero = tx_equal(pool, tx_mod(pool, step, tx_int(pool, 2 * t->length)), shape.at[0]);
    const tx_expr *e = tx_select(pool, is_zero, wide(l, 0), cosine(l, step, 4 * (double)t->length));
    e = t->inverse ? tx_over(l, e, wide(l, (double)t->length)) : e;
    return tx_put_map(l, type, &shape, tx_cast(pool, type, e), out);
}

/* The last axis of `x` holds the real part and perhaps the imaginary. */
static tx_status put_transform(tx_lowering *l, const tx_value *x, const transform *t)
{
    tx_pool *pool = l->pool;
    uint32_t last = x->shape.rank - 1;
    const tx_expr *parts = x->shape.at[last];
    if (tx_size_below(l, parts, 1) || !tx_size_below(l, parts, 3))
        return tx_refuse(l, "the last dimension of %s must be 1 or 2", tx_shape_text(l, &l->in[0]->shape));
    bool to_real = t->inverse && t->one_sided;
    int64_t half = t->length / 2 + 1, bins = t->one_sided && !t->inverse ? half : t->length;
    int64_t terms = tx_min(tx_fix(pool, x->shape.at[t->axis]).i, to_real ? half : t->length);
    tx_value *circle;
    TX_TRY(put_circle(l, t, tx_dtype_computed(x->type), &circle));

    tx_dims shape = x->shape, inner = { 0 };
    shape.at[t->axis] = tx_int(pool, bins);
    shape.at[last] = tx_int(pool, to_real ? 1 : 2);
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *bin = index.at[t->axis], *part = index.at[last];
    index.at[last] = tx_add_inner_axis(l, &shape, &inner, tx_int(pool, tx_fix(pool, parts).i));
    const tx_expr *n = index.at[t->axis] = tx_add_inner_axis(l, &shape, &inner, tx_int(pool, terms));
    /* An imaginary input turns the angle on by a quarter, and an imaginary output turns it back. */
    const tx_expr *quarters = tx_times(l, tx_sub(pool, index.at[last], part), t->inverse ? 1 : -1);
    tx_dims angle = { 2,
                      { tx_mod(pool, tx_mul(pool, bin, n), circle->shape.at[0]),
                        tx_mod(pool, quarters, tx_int(pool, 4)) } };
    const tx_expr *weight = tx_graph_load(l->graph, circle, &angle),
                  *data = tx_graph_load(l->graph, x, &index);
    if (to_real) { /* all bins but the first and the middle one stand for their mirror images too */
        const tx_expr *single =
            tx_equal(pool, tx_mod(pool, tx_times(l, n, 2), circle->shape.at[0]), tx_int(pool, 0));
        weight = tx_select(pool, single, weight, tx_add(pool, weight, weight));
    }
    weight = t->window ? tx_mul(pool, weight, tx_load_at(l, t->window, n)) : weight;
    if ((double)bins * (double)terms * 4 > LARGEST_MATRIX)
        return tx_put_reduce(l, x->type, &shape, &inner, TX_REDUCE_SUM, tx_mul(pool, data, weight), l->out);
    return tx_put_contract(l, x->type, &shape, &inner, data, weight, l->out);
}

tx_status tx_lower_dft(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *x = l->in[0];
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    transform t = { .inverse = tx_attribute_int(l, "inverse", 0),
                    .one_sided = tx_attribute_int(l, "onesided", 0) };
    const tx_expr *axis = tx_int(pool, tx_attribute_int(l, "axis", l->opset < 20 ? 1 : -2));
    if (l->in[2])
        TX_TRY(tx_host_scalar(l, 2, &axis));
    TX_TRY(tx_resolve_axis(l, tx_fix(pool, axis).i, x->shape.rank, &t.axis));
    if (t.axis == x->shape.rank - 1)
        return tx_refuse(l, "the last axis holds the parts of a number, and cannot be transformed");
    t.length = tx_fix(pool, x->shape.at[t.axis]).i;
    t.length = t.inverse && t.one_sided ? 2 * (t.length - 1) : t.length;
    if (l->in[1])
        TX_TRY(fixed_size(l, 1, 1, &t.length));
    return t.length > 0 ? put_transform(l, x, &t) : tx_refuse(l, "the signal is empty");
}

tx_status tx_lower_stft(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_dims *from = &l->in[0]->shape;
    TX_TRY(tx_expect_rank(l, 0, 2, 3));
    transform t = { .axis = 2, .one_sided = tx_attribute_int(l, "onesided", 1), .window = l->in[2] };
    int64_t step;
    TX_TRY(fixed_size(l, 1, 1, &step));
    if (l->in[3])
        TX_TRY(fixed_size(l, 3, 1, &t.length));
    else
        t.length = tx_fix(pool, t.window ? tx_dims_product(pool, &t.window->shape) : from->at[1]).i;
    if (t.window)
        TX_TRY(tx_expect_vector(l, 2, tx_int(pool, t.length)));
    if (t.length < 1 || tx_size_below(l, from->at[1], t.length))
        return tx_refuse(l, "a frame of %" PRId64 " does not fit a signal of shape %s", t.length,
                         tx_shape_text(l, from));
    tx_dims shape = { 4,
                      { from->at[0], tx_blocks(pool, tx_plus(l, from->at[1], 1 - t.length), step),
                        tx_int(pool, t.length), from->rank == 3 ? from->at[2] : tx_int(pool, 1) } };
    tx_dims at = tx_dims_vars(pool, &shape, 0);
    TX_TRY(tx_put_view(
        l, &shape, &(tx_dims){ from->rank, { at.at[0], tx_mad(pool, at.at[1], step, at.at[2]), at.at[3] } }));
    return put_transform(l, l->out[0], &t);
}

/* ---- Windows ---- */

/* The sum of terms[k] * cos(2 pi k n / period). */
static tx_status put_window(tx_lowering *l, const double terms[3])
{
    tx_pool *pool = l->pool;
    int64_t size;
    TX_TRY(fixed_size(l, 0, 0, &size));
    double period = (double)(size - !tx_attribute_int(l, "periodic", 1));
    tx_dims shape = { 0 };
    const tx_expr *n = tx_add_axis(l, &shape, tx_int(pool, size)), *e = wide(l, terms[0]);
    for (int k = 1; k < 3; k++)
        e = tx_add(pool, e, tx_mul(pool, cosine(l, tx_times(l, n, k), period), wide(l, terms[k])));
    tx_dtype type = tx_attribute_type(l, "output_datatype", TX_FLOAT32);
    return tx_put_map(l, type, &shape, tx_cast(pool, type, e), l->out);
}

tx_status tx_lower_hann_window(tx_lowering *l)
{
    return put_window(l, (const double[]){ 0.5, -0.5, 0 });
}

tx_status tx_lower_hamming_window(tx_lowering *l)
{
    double alpha = tx_attribute_float(l, "alpha", l->opset < 29 ? 25.0 / 46 : 0.54);
    return put_window(
        l, (const double[]){ alpha, -tx_attribute_float(l, "beta", l->opset < 29 ? 21.0 / 46 : 0.46), 0 });
}

tx_status tx_lower_blackman_window(tx_lowering *l)
{
    return put_window(l, (const double[]){ 0.42, -0.5, 0.08 });
}

/* ---- The mel matrix ---- */

tx_status tx_lower_mel_matrix(tx_lowering *l)
{
    static const double knee = 700; /* in hertz; a mel is a multiple of log(1 + hertz / knee) */
    tx_pool *pool = l->pool;
    int64_t bands, length, rate;
    double mels[2];
    TX_TRY(fixed_size(l, 0, 0, &bands));
    TX_TRY(fixed_size(l, 1, 1, &length));
    TX_TRY(fixed_size(l, 2, 1, &rate));
    for (size_t i = 0; i < 2; i++) {
        const tx_expr *edge;
        TX_TRY(tx_host_scalar(l, 3 + i, &edge));
        mels[i] = log1p(tx_fix(pool, edge).f / knee);
    }
    tx_dims shape = { 2, { tx_int(pool, length / 2 + 1), tx_int(pool, bands) } },
            at = tx_dims_vars(pool, &shape, 0);
    const tx_expr *bin = tx_cast(pool, TX_FLOAT64, at.at[0]), *corners[3];
    for (int i = 0; i < 3; i++) {
        const tx_expr *e = tx_mul(pool, tx_cast(pool, TX_FLOAT64, tx_plus(l, at.at[1], i)),
                                  wide(l, (mels[1] - mels[0]) / (double)(bands + 2)));
        e = tx_unary(pool, TX_OP_EXPM1, tx_add(pool, e, wide(l, mels[0])));
        corners[i] =
            tx_unary(pool, TX_OP_FLOOR, tx_mul(pool, e, wide(l, knee * (double)(length + 1) / (double)rate)));
    }
    const tx_expr *foot = tx_select(pool, tx_less(pool, bin, corners[1]), corners[0], corners[2]);
    const tx_expr *e = tx_over(l, tx_sub(pool, bin, foot), tx_sub(pool, corners[1], foot));
    e = tx_select(pool, tx_and(pool, tx_less(pool, corners[0], bin), tx_less(pool, bin, corners[2])), e,
                  wide(l, 0));
    e = tx_select(pool, tx_equal(pool, bin, corners[1]), wide(l, 1), e);
    tx_dtype type = tx_attribute_type(l, "output_datatype", TX_FLOAT32);
    return tx_put_map(l, type, &shape, tx_cast(pool, type, e), l->out);
}
