/* Bit streams: Pack, Unpack and BitCast. */
#include "onnx/lowering/narrow.h"
#include "onnx/ops/shared.h"

tx_status tx_lower_bit_cast(tx_lowering *l)
{
    const tx_value *x = l->in[0];
    tx_dtype type = tx_attribute_type(l, "to", TX_UNDEFINED);
    if (tx_dtype_bits(type) != tx_dtype_bits(x->type))
        return tx_refuse(l, "%s and %s differ in width", tx_dtype_name(x->type), tx_dtype_name(type));
    const tx_expr *bits = tx_element_bits(l->pool, x->type, tx_load_own(l, x));
    return tx_put_map(l, type, &x->shape, tx_element_from_bits(l->pool, type, bits), l->out);
}

/* ---- Pack and Unpack. `digits` codes in base `radix` make a group of `width` bits. ---- */

typedef struct {
    int64_t radix, digits;
    int width;
    uint32_t axis;
} packing;

static tx_status read_packing(tx_lowering *l, packing *p)
{
    *p = (packing){ .digits = 1 };
    TX_TRY(tx_attribute_axis(l, -1, &p->axis));
    if (!tx_attribute(l, "bits") == !tx_attribute(l, "radix"))
        return tx_refuse(l, "either bits or radix must be given");
    if (tx_attribute(l, "bits")) {
        p->radix = (int64_t)1 << tx_min(tx_attribute_count(l, "bits", 0), 9);
    } else {
        p->radix = tx_attribute_count(l, "radix", 0);
        p->digits = tx_attribute_count(l, "group_size", 0);
    }
    int64_t groups = 1;
    bool fits = p->radix >= 2 && p->radix <= 256;
    for (int64_t i = 0; fits && i < p->digits; i++)
        fits = !__builtin_mul_overflow(groups, p->radix, &groups);
    if (!fits)
        return tx_refuse(l, "a code must have from 1 to 8 bits, and a group at most 63");
    p->width = 64 - __builtin_clzll((uint64_t)groups - 1);
    return tx_lowering_status(l);
}

static const tx_expr *count_words(tx_lowering *l, const packing *p, const tx_expr *codes, tx_dtype word)
{
    return tx_blocks(l->pool, tx_times(l, tx_blocks(l->pool, codes, p->digits), p->width),
                     tx_dtype_bits(word));
}

static const tx_expr *digit_weight(tx_lowering *l, const packing *p, const tx_expr *digit)
{
    return tx_cast(l->pool, TX_UINT64, tx_binary(l->pool, TX_OP_POW, tx_int(l->pool, p->radix), digit));
}

tx_status tx_lower_pack(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    packing p;
    TX_TRY(read_packing(l, &p));
    tx_dtype type = tx_attribute_type(l, "output_type", TX_UINT8);
    if (l->in[0]->type != TX_UINT8 || (type != TX_UINT8 && type != TX_UINT32))
        return tx_refuse(l, "codes must be uint8, and words uint8 or uint32");
    tx_dims shape = l->in[0]->shape, inner = { 0 };
    const tx_expr *count = shape.at[p.axis];
    shape.at[p.axis] = tx_blocks(pool, count, p.digits);
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *digit = tx_add_inner_axis(l, &shape, &inner, tx_int(pool, p.digits));
    index.at[p.axis] = tx_mad(pool, index.at[p.axis], p.digits, digit);
    const tx_expr *code =
        tx_graph_load_if(l->graph, l->in[0], &index, tx_less(pool, index.at[p.axis], count));
    tx_value *groups, *words;
    TX_TRY(tx_put_reduce(l, TX_UINT64, &shape, &inner, TX_REDUCE_SUM,
                         tx_mul(pool, tx_cast(pool, TX_UINT64, code), digit_weight(l, &p, digit)), &groups));

    int64_t word_bits = tx_dtype_bits(type);
    shape.at[p.axis] = count_words(l, &p, count, type);
    index = tx_dims_vars(pool, &shape, 0);
    inner.rank = 0;
    const tx_expr *bit = tx_add_inner_axis(l, &shape, &inner, tx_int(pool, word_bits)),
                  *width = tx_int(pool, p.width);
    const tx_expr *position = tx_mad(pool, index.at[p.axis], word_bits, bit);
    index.at[p.axis] = tx_floor_div(pool, position, width);
    const tx_expr *e =
        tx_graph_load_if(l->graph, groups, &index, tx_less(pool, index.at[p.axis], groups->shape.at[p.axis]));
    e = tx_binary(pool, TX_OP_SHIFT_RIGHT, e, tx_cast(pool, TX_UINT64, tx_mod(pool, position, width)));
    e = tx_binary(pool, TX_OP_SHIFT_LEFT, tx_bits_of(pool, e, 0, 1), tx_cast(pool, TX_UINT64, bit));
    TX_TRY(tx_put_reduce(l, TX_UINT64, &shape, &inner, TX_REDUCE_SUM, e, &words));
    return tx_put_cast(l, words, type, l->out);
}

tx_status tx_lower_unpack(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_value *words = l->in[0];
    packing p;
    const tx_expr *count;
    TX_TRY(read_packing(l, &p));
    TX_TRY(tx_host_size(l, 1, &count));
    if (words->type != TX_UINT8 && words->type != TX_UINT32)
        return tx_refuse(l, "words must be uint8 or uint32");
    tx_dims shape = words->shape;
    shape.at[p.axis] = count_words(l, &p, count, words->type);
    TX_TRY(tx_expect_shape(l, 0, &shape));
    shape.at[p.axis] = count;
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *digits = tx_int(pool, p.digits), *digit = tx_mod(pool, index.at[p.axis], digits);
    index.at[p.axis] = tx_floor_div(pool, index.at[p.axis], digits);
    const tx_expr *e = tx_load_packed(l->graph, words, index, p.axis, p.width);
    if (p.digits > 1) {
        e = tx_over(l, tx_cast(pool, TX_UINT64, e), digit_weight(l, &p, digit));
        e = tx_binary(pool, TX_OP_REM, e, tx_number_like(l, e, (double)p.radix));
    }
    return tx_put_map(l, TX_UINT8, &shape, tx_cast(pool, TX_UINT8, e), l->out);
}
