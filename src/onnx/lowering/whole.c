/* Finds the integers behind a float that a model has computed from sizes. */
#include "base/dtype.h"
#include "base/fraction.h"
#include "onnx/lowering/lowering.h"

static const tx_expr *without_widening(const tx_expr *e)
{
    return e->op == TX_OP_CAST && e->type == TX_FLOAT64 && e->args[0]->type == TX_FLOAT32 ? e->args[0] : e;
}

const tx_expr *tx_as_whole(tx_lowering *l, const tx_expr *e)
{
    tx_pool *pool = l->pool;
    e = without_widening(e);
    const tx_expr *whole = NULL;
    if (e->op == TX_OP_CONST) {
        whole = fabs(e->value.f) <= TX_WHOLE_FLOATS && e->value.f == floor(e->value.f)
                    ? tx_int(pool, (int64_t)e->value.f)
                    : NULL;
    } else if (e->op == TX_OP_CAST && !tx_dtype_is_float(e->args[0]->type) && e->args[0]->type != TX_UINT64) {
        whole = tx_cast(pool, TX_INT64, e->args[0]);
    } else if (e->op == TX_OP_FLOOR || e->op == TX_OP_CEIL || e->op == TX_OP_ROUND) {
        whole = e->type == TX_FLOAT32 ? tx_cast(pool, TX_INT64, e) : NULL;
    } else if (e->op == TX_OP_ADD || e->op == TX_OP_SUB || e->op == TX_OP_MUL) {
        const tx_expr *a = tx_as_whole(l, e->args[0]), *b = a ? tx_as_whole(l, e->args[1]) : NULL;
        whole = b ? tx_binary(pool, e->op, a, b) : NULL;
    }
    return whole && tx_size_below(l, whole, TX_WHOLE_FLOATS + 1) && !tx_size_below(l, whole, -TX_WHOLE_FLOATS)
               ? whole
               : NULL;
}

bool tx_as_quotient(tx_lowering *l, const tx_expr *e, const tx_expr **over, const tx_expr **under)
{
    e = without_widening(e);
    *over = tx_as_whole(l, e);
    *under = tx_int(l->pool, 1);
    if (!*over && e->op == TX_OP_DIV) {
        *over = tx_as_whole(l, e->args[0]);
        *under = tx_as_whole(l, e->args[1]);
    }
    /* A division by a power of two has become a product. */
    for (int side = 0; side < 2 && !*over && e->op == TX_OP_MUL; side++) {
        tx_fraction factor;
        if (e->args[side]->op == TX_OP_CONST && tx_is_quotient(e->args[side]->value.f, &factor) &&
            factor.over == 1) {
            *over = tx_as_whole(l, e->args[!side]);
            *under = tx_int(l->pool, factor.under);
        }
    }
    return *over && *under && !tx_size_below(l, *over, 1) && !tx_size_below(l, *under, 1);
}
