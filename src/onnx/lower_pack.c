/* Bit streams: Pack, Unpack, BitCast, and the block formats of DequantizePacked. */
#include "onnx/lowering.h"
#include "onnx/narrow.h"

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

/* ---- DequantizePacked: GGUF's blocks of 32 elements ---- */

enum { BLOCK = 32, NONE = -1 };

/* A block starts with its scale. The numbers are offsets in it, in bytes. */
typedef struct {
    int size, minimum, fifth_bits, codes, zero;
    enum { LINEAR, BYTES, NONLINEAR, MICROSCALED } kind;
} block_format;

typedef struct {
    tx_lowering *l;
    const tx_expr *start, *place;
} block;

static const tx_expr *code_at(const block *b, int offset, const tx_expr *number, int width)
{
    tx_lowering *l = b->l;
    const tx_expr *bit = tx_mad(l->pool, tx_plus(l, b->start, offset), 8, tx_times(l, number, width));
    tx_dims position = { 1, { tx_floor_div(l->pool, bit, tx_int(l->pool, width)) } };
    return tx_load_packed(l->graph, l->in[0], position, 0, width);
}

static const tx_expr *half_at(const block *b, int offset)
{
    return tx_element_from_bits(b->l->pool, TX_FLOAT16, code_at(b, offset, tx_int(b->l->pool, 0), 16));
}

static const tx_expr *decode_block(const block *b, const block_format *f)
{
    static const int8_t levels[] = {
        -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
    };
    tx_lowering *l = b->l;
    tx_pool *pool = l->pool;
    const tx_expr *half = tx_int(pool, BLOCK / 2);
    const tx_expr *nibble = tx_mad(pool, tx_mod(pool, b->place, half), 2, tx_floor_div(pool, b->place, half));
    const tx_expr *code = f->kind == BYTES ? tx_cast(pool, TX_INT8, code_at(b, f->codes, b->place, 8))
                                           : code_at(b, f->codes, nibble, 4);
    if (f->kind == MICROSCALED)
        return tx_mul(pool, tx_decode(pool, TX_FLOAT4_E2M1, code),
                      tx_decode(pool, TX_FLOAT8_E8M0, code_at(b, 0, tx_int(pool, 0), 8)));
    if (f->kind == NONLINEAR)
        code = tx_load_at(
            l, tx_graph_constant(l->graph, &(tx_shape){ TX_INT8, 1, { TX_COUNT(levels) } }, levels),
            tx_cast(pool, TX_INT64, code));
    if (f->fifth_bits != NONE)
        code = tx_add(pool, code,
                      tx_mul(pool, code_at(b, f->fifth_bits, b->place, 1), tx_number_like(l, code, 16)));
    const tx_expr *e = tx_sub(pool, tx_cast(pool, TX_FLOAT32, code), tx_number(pool, TX_FLOAT32, f->zero));
    e = tx_mul(pool, e, half_at(b, 0));
    return f->minimum == NONE ? e : tx_add(pool, e, half_at(b, f->minimum));
}

tx_status tx_lower_dequantize_packed(tx_lowering *l)
{
    static const struct {
        const char *name;
        block_format format;
    } formats[] = {
        { "gguf:q4_0", { 18, NONE, NONE, 2, 8, LINEAR } },
        { "gguf:q4_1", { 20, 2, NONE, 4, 0, LINEAR } },
        { "gguf:q5_0", { 22, NONE, 2, 6, 16, LINEAR } },
        { "gguf:q5_1", { 24, 2, 4, 8, 0, LINEAR } },
        { "gguf:q8_0", { 34, NONE, NONE, 2, 0, BYTES } },
        { "gguf:q8_1", { 36, NONE, NONE, 4, 0, BYTES } },
        { "gguf:iq4_nl", { 18, NONE, NONE, 2, 0, NONLINEAR } },
        { "gguf:mxfp4", { 17, NONE, NONE, 1, 0, MICROSCALED } },
    };
    tx_pool *pool = l->pool;
    const tx_onnx_attribute *name = tx_attribute(l, "format");
    if (!name || !name->text || l->in[0]->type != TX_UINT8)
        return tx_refuse(l, "attribute format must be a string, and the input uint8");
    const block_format *f = NULL;
    for (size_t i = 0; i < TX_COUNT(formats); i++)
        f = strcmp(formats[i].name, name->text) == 0 ? &formats[i].format : f;
    tx_dims shape;
    const tx_expr *blocks;
    TX_TRY(tx_attribute_shape(l, "shape", &shape));
    tx_dtype type = tx_attribute_type(l, "output_dtype", TX_FLOAT32);
    if (tx_is_int(tx_dims_product(pool, &shape), 0))
        return tx_put_map(l, type, &shape, tx_number(pool, type, 0), l->out);
    if (!f)
        return tx_decline(l, "format '%s' is not supported", name->text);
    if (shape.rank == 0 || !tx_size_divide(l, shape.at[shape.rank - 1], BLOCK, &blocks))
        return tx_refuse(l, "shape %s does not end in whole blocks", tx_shape_text(l, &shape));
    const tx_expr *size = tx_int(pool, BLOCK);
    TX_TRY(tx_expect_vector(l, 0,
                            tx_times(l, tx_floor_div(pool, tx_dims_product(pool, &shape), size), f->size)));
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *position = tx_flatten(pool, &index, &shape);
    block b = { l, tx_times(l, tx_floor_div(pool, position, size), f->size), tx_mod(pool, position, size) };
    return tx_put_map(l, type, &shape, tx_cast(pool, type, decode_block(&b, f)), l->out);
}
