/* The classification losses. */
#include "onnx/ops/shared.h"

typedef enum { MEAN, SUM, NONE } reduction;

static tx_status put_total(tx_lowering *l, const tx_dims *shape, const tx_expr *term, const tx_expr **out)
{
    tx_value *total;
    TX_TRY(tx_put_reduce(l, term->type, &(tx_dims){ 0 }, shape, TX_REDUCE_SUM, term, &total));
    *out = tx_load_own(l, total);
    return TX_OK;
}

static tx_status put_loss(tx_lowering *l, const tx_value *log_probabilities)
{
    static const char *const reductions[] = { "mean", "sum", "none", NULL };
    tx_pool *pool = l->pool;
    const tx_dims *from = &log_probabilities->shape;
    tx_dims shape = tx_axis_range(from, 1, from->rank);
    shape.at[0] = from->at[0];
    TX_TRY(tx_expect_shape(l, 1, &shape));
    const tx_expr *label = tx_cast(pool, TX_INT64, tx_load_own(l, l->in[1])), *counts = tx_bool(pool, true);
    if (tx_attribute(l, "ignore_index"))
        counts = tx_unary(pool, TX_OP_NOT,
                          tx_equal(pool, label, tx_int(pool, tx_attribute_int(l, "ignore_index", 0))));
    tx_dims at = tx_dims_vars(pool, &shape, 0), places = tx_axis_range(&at, 1, at.rank);
    tx_dims index = {
        2, { at.at[0], tx_data_position(l, tx_select(pool, counts, label, tx_int(pool, 0)), from->at[1]) }
    };
    tx_push_axes(&index, &places);
    const tx_expr *loss = tx_unary(pool, TX_OP_NEG, tx_graph_load(l->graph, log_probabilities, &index));
    const tx_expr *weight = tx_number_like(l, loss, 1), *zero = tx_number_like(l, loss, 0);
    if (l->in[2]) {
        TX_TRY(tx_expect_vector(l, 2, from->at[1]));
        weight = tx_load_at(l, l->in[2], index.at[1]);
    }
    loss = tx_select(pool, counts, tx_mul(pool, loss, weight), zero);
    reduction kind = (reduction)tx_attribute_choice(l, "reduction", reductions);
    if (kind == NONE)
        return tx_put_map(l, l->in[0]->type, &shape, loss, l->out);
    TX_TRY(put_total(l, &shape, loss, &loss));
    if (kind == MEAN) {
        TX_TRY(put_total(l, &shape, tx_select(pool, counts, weight, zero), &weight));
        loss = tx_over(l, loss, weight);
    }
    return tx_put_map(l, l->in[0]->type, &(tx_dims){ 0 }, loss, l->out);
}

tx_status tx_lower_likelihood_loss(tx_lowering *l)
{
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    return put_loss(l, l->in[0]);
}

tx_status tx_lower_cross_entropy_loss(tx_lowering *l)
{
    TX_TRY(tx_expect_rank(l, 0, 2, TX_MAX_RANK));
    TX_TRY(tx_put_norm(l, TX_NORM_LOG_SOFTMAX, l->in[0], 1U << 1, 0, &l->out[1]));
    return put_loss(l, l->out[1]);
}
