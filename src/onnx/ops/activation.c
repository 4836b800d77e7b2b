/* Activation functions. */
#include "onnx/ops/shared.h"

static const tx_expr *input(tx_lowering *l)
{
    return tx_load_own(l, l->in[0]);
}

static const tx_expr *parameter(tx_lowering *l, const char *name, double absent)
{
    return tx_number(l->pool, tx_dtype_computed(l->in[0]->type), tx_attribute_float(l, name, absent));
}

static const tx_expr *if_negative(tx_lowering *l, const tx_expr *x, const tx_expr *then)
{
    return tx_select(l->pool, tx_less(l->pool, x, tx_number_like(l, x, 0)), then, x);
}

static const tx_expr *relu(tx_lowering *l, const tx_expr *x)
{
    return tx_binary(l->pool, TX_OP_MAX, x, tx_number_like(l, x, 0));
}

const tx_expr *tx_hard_sigmoid(tx_lowering *l, const tx_expr *x, double alpha, double beta)
{
    const tx_expr *line =
        tx_add(l->pool, tx_mul(l->pool, x, tx_number_like(l, x, alpha)), tx_number_like(l, x, beta));
    return tx_clamped(l, line, tx_number_like(l, x, 0), tx_number_like(l, x, 1));
}

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
static const tx_expr *softplus(tx_lowering *l, const tx_expr *x)
{
    tx_pool *pool = l->pool;
    const tx_expr *small = tx_unary(pool, TX_OP_EXP, tx_unary(pool, TX_OP_NEG, tx_unary(pool, TX_OP_ABS, x)));
    return tx_add(pool, relu(l, x), tx_unary(pool, TX_OP_LOG1P, small));
}

static const tx_expr *elu(tx_lowering *l, const tx_expr *alpha, const tx_expr *exponent)
{
    return if_negative(l, input(l), tx_mul(l->pool, alpha, tx_unary(l->pool, TX_OP_EXPM1, exponent)));
}

tx_status tx_lower_relu(tx_lowering *l)
{
    return tx_put_like_input(l, relu(l, input(l)));
}

tx_status tx_lower_clip(tx_lowering *l)
{
    const tx_expr *x = input(l);
    const tx_expr *low = tx_load_scalar(l, 1, tx_attribute(l, "min") ? parameter(l, "min", 0) : NULL);
    const tx_expr *high = tx_load_scalar(l, 2, tx_attribute(l, "max") ? parameter(l, "max", 0) : NULL);
    x = low ? tx_binary(l->pool, TX_OP_MAX, x, low) : x;
    return tx_put_like_input(l, high ? tx_binary(l->pool, TX_OP_MIN, x, high) : x);
}

tx_status tx_lower_leaky_relu(tx_lowering *l)
{
    return tx_put_like_input(
        l, if_negative(l, input(l), tx_mul(l->pool, input(l), parameter(l, "alpha", 0.01F))));
}

tx_status tx_lower_prelu(tx_lowering *l)
{
    TX_TRY(tx_expect_broadcast(l, &l->in[1]->shape, &l->in[0]->shape));
    const tx_expr *slope = tx_load_broadcast(l, l->in[1], &l->in[0]->shape);
    return tx_put_like_input(l, if_negative(l, input(l), tx_mul(l->pool, input(l), slope)));
}

tx_status tx_lower_thresholded_relu(tx_lowering *l)
{
    const tx_expr *x = input(l), *above = tx_less(l->pool, parameter(l, "alpha", 1), x);
    return tx_put_like_input(l, tx_select(l->pool, above, x, tx_number_like(l, x, 0)));
}

tx_status tx_lower_elu(tx_lowering *l)
{
    return tx_put_like_input(l, elu(l, parameter(l, "alpha", 1), input(l)));
}

tx_status tx_lower_celu(tx_lowering *l)
{
    const tx_expr *alpha = parameter(l, "alpha", 1);
    return tx_put_like_input(l, elu(l, alpha, tx_over(l, input(l), alpha)));
}

tx_status tx_lower_selu(tx_lowering *l)
{
    const tx_expr *alpha = parameter(l, "alpha", l->opset < 6 ? 1.6732F : 1.67326319217681884765625);
    const tx_expr *unscaled = elu(l, alpha, input(l));
    const tx_expr *gamma = parameter(l, "gamma", l->opset < 6 ? 1.0507F : 1.05070102214813232421875);
    return tx_put_like_input(l, tx_mul(l->pool, unscaled, gamma));
}

tx_status tx_lower_hard_sigmoid(tx_lowering *l)
{
    double alpha = tx_attribute_float(l, "alpha", 0.2F), beta = tx_attribute_float(l, "beta", 0.5);
    return tx_put_like_input(l, tx_hard_sigmoid(l, input(l), alpha, beta));
}

tx_status tx_lower_hard_swish(tx_lowering *l)
{
    return tx_put_like_input(l, tx_mul(l->pool, input(l), tx_hard_sigmoid(l, input(l), 1.0 / 6, 0.5)));
}

static const tx_expr *swish(tx_lowering *l, double alpha)
{
    const tx_expr *x = input(l), *scaled = tx_mul(l->pool, x, parameter(l, "alpha", alpha));
    return tx_mul(l->pool, x, tx_unary(l->pool, TX_OP_SIGMOID, scaled));
}

/* The first output: the activation, times the second input if there is one. */
static tx_status put_gated(tx_lowering *l, const tx_expr *activation)
{
    if (!l->in[1])
        return tx_put_like_input(l, activation);
    TX_TRY(tx_expect_shape(l, 1, &l->in[0]->shape));
    return tx_put_like_input(l,
                             tx_mul(l->pool, activation, tx_load_broadcast(l, l->in[1], &l->in[0]->shape)));
}

tx_status tx_lower_swish(tx_lowering *l)
{
    return put_gated(l, swish(l, 1));
}

tx_status tx_lower_quick_gelu(tx_lowering *l)
{
    return tx_put_like_input(l, swish(l, 1.702F));
}

tx_status tx_lower_gelu(tx_lowering *l)
{
    static const char *const forms[] = { "none", "tanh", NULL };
    tx_op op = tx_attribute_choice(l, "approximate", forms) ? TX_OP_GELU_TANH : TX_OP_GELU;
    return put_gated(l, tx_unary(l->pool, op, input(l)));
}

tx_status tx_lower_softplus(tx_lowering *l)
{
    return tx_put_like_input(l, softplus(l, input(l)));
}

/* beta x, for the activations of the form alpha f(beta x). Neither attribute has a default. */
static tx_status stretch_input(tx_lowering *l, const tx_expr **out)
{
    TX_TRY(tx_require_attribute(l, "alpha"));
    TX_TRY(tx_require_attribute(l, "beta"));
    *out = tx_mul(l->pool, input(l), parameter(l, "beta", 1));
    return TX_OK;
}

tx_status tx_lower_parametric_softplus(tx_lowering *l)
{
    const tx_expr *x;
    TX_TRY(stretch_input(l, &x));
    return tx_put_like_input(l, tx_mul(l->pool, softplus(l, x), parameter(l, "alpha", 1)));
}

tx_status tx_lower_scaled_tanh(tx_lowering *l)
{
    const tx_expr *x;
    TX_TRY(stretch_input(l, &x));
    return tx_put_like_input(l, tx_mul(l->pool, tx_unary(l->pool, TX_OP_TANH, x), parameter(l, "alpha", 1)));
}

tx_status tx_lower_affine(tx_lowering *l)
{
    const tx_expr *scaled = tx_mul(l->pool, input(l), parameter(l, "alpha", 1));
    return tx_put_like_input(l, tx_add(l->pool, scaled, parameter(l, "beta", 0)));
}

tx_status tx_lower_scale(tx_lowering *l)
{
    return tx_put_like_input(l, tx_mul(l->pool, input(l), parameter(l, "scale", 1)));
}

tx_status tx_lower_mish(tx_lowering *l)
{
    return tx_put_like_input(l,
                             tx_mul(l->pool, input(l), tx_unary(l->pool, TX_OP_TANH, softplus(l, input(l)))));
}

tx_status tx_lower_softsign(tx_lowering *l)
{
    const tx_expr *x = input(l);
    return tx_put_like_input(
        l, tx_over(l, x, tx_add(l->pool, tx_unary(l->pool, TX_OP_ABS, x), tx_number_like(l, x, 1))));
}

tx_status tx_lower_shrink(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_dtype type = input(l)->type;
    const tx_expr *x = tx_dtype_is_float(type) ? input(l) : tx_cast(pool, TX_FLOAT32, input(l));
    const tx_expr *bias = tx_number_like(l, x, tx_attribute_float(l, "bias", 0));
    double limit = tx_attribute_float(l, "lambd", 0.5);
    const tx_expr *high = tx_select(pool, tx_less(pool, tx_number_like(l, x, limit), x),
                                    tx_sub(pool, x, bias), tx_number_like(l, x, 0));
    const tx_expr *body =
        tx_select(pool, tx_less(pool, x, tx_number_like(l, x, -limit)), tx_add(pool, x, bias), high);
    return tx_put_like_input(l, tx_cast(pool, type, body));
}
