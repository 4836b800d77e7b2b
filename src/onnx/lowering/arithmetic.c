/* The casts and sums that many lowerings make. */
#include "onnx/lowering/lowering.h"
#include "onnx/lowering/narrow.h"

tx_status tx_put_cast(tx_lowering *l, tx_value *x, tx_dtype type, tx_value **out)
{
    static const char *const roundings[] = { "up", "down", "nearest", NULL };
    *out = x;
    if (x->type == type)
        return TX_OK;
    tx_encoding how = { tx_attribute_int(l, "saturate", 1),
                        (tx_power_rounding)tx_attribute_choice(l, "round_mode", roundings) };
    const tx_expr *number = tx_decode(l->pool, x->type, tx_load_own(l, x));
    return tx_put_map(l, type, &x->shape, tx_encode(l->pool, type, number, how), out);
}

tx_status tx_put_sum(tx_lowering *l, tx_value *x, const tx_value *term, tx_value **out)
{
    *out = x;
    if (!term)
        return TX_OK;
    TX_TRY(tx_expect_broadcast(l, &term->shape, &x->shape));
    return tx_put_map(l, x->type, &x->shape,
                      tx_add(l->pool, tx_load_own(l, x), tx_load_broadcast(l, term, &x->shape)), out);
}
