/* DequantizePacked: the block formats of GGUF, except those that need codebooks. In each, an element is
 * scale * step * level(code) + base * floor, where a step and a floor belong to a part of the block. */
#include "onnx/lowering/narrow.h"
#include "onnx/ops/shared.h"

/* Numbers of `bits` bits, from a byte of the block on. A run of `width` bytes holds `width` numbers in its
 * lowest bits, the next `width` in the bits above, and so on. No bits: there is no such field. */
typedef struct {
    int offset, bits, width;
} field;

/* A whole number, less `zero`. Eight bits are signed. */
typedef struct {
    field low, high;
    int zero;
} number;

typedef enum { LINEAR, NONLINEAR, FLOAT4, SIGN, TERNARY } level_kind;
typedef enum { HALF, FLOAT, POWER, NO_SCALE } scale_kind;
typedef enum { PLAIN_STEPS, NIBBLE_PAIRS, SIX_BIT_PAIRS, FLOAT8_STEPS } step_kind;

typedef struct {
    const char *name;
    int elements, bytes;
    number code;
    level_kind level;
    scale_kind scale_type;
    int scale, base; /* offsets; a base at 0 is none */
    int part;        /* its elements; 0 if the block has no parts */
    number step;
    step_kind steps; /* the pairs hold floors too, which are subtracted */
} format;

/* clang-format off */
static const format formats[] = {
    { "gguf:q4_0", 32, 18, .code = { { 2, 4, 16 }, .zero = 8 } },
    { "gguf:q4_1", 32, 20, .code = { .low = { 4, 4, 16 } }, .base = 2 },
    { "gguf:q5_0", 32, 22, .code = { { 6, 4, 16 }, { 2, 1, 1 }, 16 } },
    { "gguf:q5_1", 32, 24, .code = { { 8, 4, 16 }, { 4, 1, 1 }, 0 }, .base = 2 },
    { "gguf:q8_0", 32, 34, .code = { .low = { 2, 8, 1 } } },
    { "gguf:q8_1", 32, 36, .code = { .low = { 4, 8, 1 } } },
    { "gguf:q1_0", 128, 18, .code = { .low = { 2, 1, 1 } }, .level = SIGN },
    { "gguf:q2_0", 64, 18, .code = { { 2, 2, 1 }, .zero = 1 } },
    { "gguf:q2_k", 256, 84, .code = { .low = { 16, 2, 32 } }, .scale = 80, .base = 82,
      .part = 16, .step = { .low = { 0, 4, 16 } }, .steps = NIBBLE_PAIRS },
    { "gguf:q3_k", 256, 110, .code = { { 32, 2, 32 }, { 0, 1, 32 }, 4 }, .scale = 108,
      .part = 16, .step = { { 96, 4, 8 }, { 104, 2, 4 }, 32 } },
    { "gguf:q4_k", 256, 144, .code = { .low = { 16, 4, 32 } }, .base = 2,
      .part = 32, .step = { .low = { 4, 8, 1 } }, .steps = SIX_BIT_PAIRS },
    { "gguf:q5_k", 256, 176, .code = { { 48, 4, 32 }, { 16, 1, 32 }, 0 }, .base = 2,
      .part = 32, .step = { .low = { 4, 8, 1 } }, .steps = SIX_BIT_PAIRS },
    { "gguf:q6_k", 256, 210, .code = { { 0, 4, 64 }, { 128, 2, 32 }, 32 }, .scale = 208,
      .part = 16, .step = { .low = { 192, 8, 1 } } },
    { "gguf:q8_k", 256, 292, .code = { .low = { 4, 8, 1 } }, .scale_type = FLOAT },
    { "gguf:iq4_nl", 32, 18, .code = { .low = { 2, 4, 16 } }, .level = NONLINEAR },
    { "gguf:iq4_xs", 256, 136, .code = { .low = { 8, 4, 16 } }, .level = NONLINEAR,
      .part = 32, .step = { { 4, 4, 1 }, { 2, 2, 1 }, 32 } },
    { "gguf:tq1_0", 256, 54, .level = TERNARY, .scale = 52 },
    { "gguf:tq2_0", 256, 66, .code = { { 0, 2, 32 }, .zero = 1 }, .scale = 64 },
    { "gguf:mxfp4", 32, 17, .code = { .low = { 1, 4, 16 } }, .level = FLOAT4, .scale_type = POWER },
    { "gguf:nvfp4", 64, 36, .code = { .low = { 4, 4, 8 } }, .level = FLOAT4, .scale_type = NO_SCALE,
      .part = 16, .step = { .low = { 0, 8, 1 } }, .steps = FLOAT8_STEPS },
};
/* clang-format on */

typedef struct {
    tx_lowering *l;
    tx_pool *pool;
    const format *format;
    const tx_expr *start, *place; /* the block's first byte, and the element within it */
} block;

static const tx_expr *over(const block *b, const tx_expr *index, int64_t divisor)
{
    return tx_floor_div(b->pool, index, tx_int(b->pool, divisor));
}

static const tx_expr *modulo(const block *b, const tx_expr *index, int64_t divisor)
{
    return tx_mod(b->pool, index, tx_int(b->pool, divisor));
}

/* As uint32. A field of several bytes starts at a multiple of its size. */
static const tx_expr *read_field(const block *b, field f, const tx_expr *index)
{
    tx_lowering *l = b->l;
    int64_t planes = tx_max(1, 8 / f.bits);
    const tx_expr *byte =
        tx_mad(b->pool, over(b, index, planes * f.width), f.width, modulo(b, index, f.width));
    const tx_expr *bit = tx_mad(b->pool, tx_add(b->pool, tx_plus(l, b->start, f.offset), byte), 8,
                                tx_times(l, modulo(b, over(b, index, f.width), planes), f.bits));
    return tx_load_packed(l->graph, l->in[0], (tx_dims){ 1, { over(b, bit, f.bits) } }, 0, f.bits);
}

static const tx_expr *join(const block *b, const tx_expr *low, int low_bits, const tx_expr *high)
{
    return tx_add(b->pool, low, tx_mul(b->pool, high, tx_number_like(b->l, high, 1 << low_bits)));
}

static const tx_expr *real(const block *b, const tx_expr *whole, double zero)
{
    return tx_sub(b->pool, tx_cast(b->pool, TX_FLOAT32, whole), tx_number(b->pool, TX_FLOAT32, zero));
}

static const tx_expr *read_number(const block *b, const number *n, const tx_expr *index)
{
    const tx_expr *e = read_field(b, n->low, index);
    e = n->high.bits ? join(b, e, n->low.bits, read_field(b, n->high, index)) : e;
    return real(b, n->low.bits == 8 ? tx_cast(b->pool, TX_INT8, e) : e, n->zero);
}

static const tx_expr *read_real(const block *b, tx_dtype type, int offset)
{
    const tx_expr *bits = read_field(b, (field){ offset, (int)tx_dtype_bits(type), 1 }, tx_int(b->pool, 0));
    return tx_decode(b->pool, type, tx_element_from_bits(b->pool, type, bits));
}

/* A byte is a fraction whose digits in base 3 are codes. The bytes come in runs of 32, 16 and 4. */
static const tx_expr *read_ternary(const block *b)
{
    static const int runs[][3] = { { 0, 0, 32 }, { 160, 32, 16 }, { 240, 48, 4 } }; /* element, byte, width */
    tx_pool *pool = b->pool;
    const tx_expr *byte = tx_int(pool, 0), *digit = byte;
    for (size_t i = 0; i < TX_COUNT(runs); i++) {
        const tx_expr *own = tx_plus(b->l, b->place, -runs[i][0]),
                      *earlier = tx_less(pool, own, tx_int(pool, 0));
        byte = tx_select(pool, earlier, byte, tx_plus(b->l, modulo(b, own, runs[i][2]), runs[i][1]));
        digit = tx_select(pool, earlier, digit, over(b, own, runs[i][2]));
    }
    const tx_expr *fraction = tx_cast(pool, TX_INT64, read_field(b, (field){ 0, 8, 1 }, byte));
    fraction = modulo(b, tx_mul(pool, fraction, tx_binary(pool, TX_OP_POW, tx_int(pool, 3), digit)), 256);
    return real(b, over(b, tx_times(b->l, fraction, 3), 256), 1);
}

static const tx_expr *read_level(const block *b)
{
    static const int8_t levels[] = {
        -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113
    };
    const format *f = b->format;
    if (f->level == LINEAR || f->level == TERNARY)
        return f->level == LINEAR ? read_number(b, &f->code, b->place) : read_ternary(b);
    const tx_expr *code = read_field(b, f->code.low, b->place);
    if (f->level == FLOAT4)
        return tx_decode(b->pool, TX_FLOAT4_E2M1, code);
    if (f->level == SIGN)
        return real(b, tx_add(b->pool, code, code), 1);
    const tx_value *table =
        tx_graph_constant_copy(b->l->graph, &(tx_shape){ TX_INT8, 1, { TX_COUNT(levels) } }, levels);
    return real(b, tx_load_at(b->l, table, tx_cast(b->pool, TX_INT64, code)), 0);
}

/* Four bytes hold the first four steps, and four the floors. Their top bits and four more bytes hold the
 * others. */
static const tx_expr *read_six_bits(const block *b, const tx_expr *part, int is_floor)
{
    const field bytes = b->format->step.low;
    const tx_expr *first = read_field(b, bytes, tx_plus(b->l, modulo(b, part, 4), 4LL * is_floor));
    const tx_expr *last = read_field(b, bytes, tx_plus(b->l, modulo(b, part, 4), 8));
    const tx_expr *later =
        join(b, tx_bits_of(b->pool, last, 4 * is_floor, 4), 4, tx_bits_of(b->pool, first, 6, 2));
    return real(b,
                tx_select(b->pool, tx_less(b->pool, part, tx_int(b->pool, 4)),
                          tx_bits_of(b->pool, first, 0, 6), later),
                0);
}

/* As float8_e4m3fn, but with no sign and no NaN: 127 stands for 0. */
static const tx_expr *read_float8(const block *b, const tx_expr *part)
{
    tx_pool *pool = b->pool;
    const tx_expr *code = read_field(b, b->format->step.low, part), *one = tx_number_like(b->l, code, 1);
    const tx_expr *exponent = tx_bits_of(pool, code, 3, 4),
                  *is_normal = tx_binary(pool, TX_OP_MIN, exponent, one);
    const tx_expr *e = tx_binary(pool, TX_OP_SHIFT_LEFT, join(b, tx_bits_of(pool, code, 0, 3), 3, is_normal),
                                 tx_sub(pool, exponent, is_normal));
    e = tx_select(pool, tx_equal(pool, code, tx_number_like(b->l, code, 127)), tx_number_like(b->l, e, 0), e);
    return tx_mul(pool, real(b, e, 0), tx_number(pool, TX_FLOAT32, 1.0 / 512));
}

static const tx_expr *read_step(const block *b, int is_floor)
{
    const format *f = b->format;
    const tx_expr *part = over(b, b->place, f->part);
    if (f->steps == SIX_BIT_PAIRS)
        return read_six_bits(b, part, is_floor);
    if (f->steps == FLOAT8_STEPS)
        return read_float8(b, part);
    return read_number(b, &f->step, tx_plus(b->l, part, (int64_t)is_floor * f->step.low.width));
}

static const tx_expr *decode(const block *b)
{
    static const tx_dtype types[] = { [HALF] = TX_FLOAT16, [FLOAT] = TX_FLOAT32, [POWER] = TX_FLOAT8_E8M0 };
    tx_pool *pool = b->pool;
    const format *f = b->format;
    const tx_expr *scale = f->scale_type == NO_SCALE ? tx_number(pool, TX_FLOAT32, 1)
                                                     : read_real(b, types[f->scale_type], f->scale);
    const tx_expr *e = tx_mul(pool, read_level(b), f->part ? tx_mul(pool, scale, read_step(b, 0)) : scale);
    if (!f->base)
        return e;
    const tx_expr *base = read_real(b, TX_FLOAT16, f->base);
    return f->part ? tx_sub(pool, e, tx_mul(pool, base, read_step(b, 1))) : tx_add(pool, e, base);
}

tx_status tx_lower_dequantize_packed(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    const tx_onnx_attribute *name = tx_attribute(l, "format");
    if (!name || !name->text || l->in[0]->type != TX_UINT8)
        return tx_refuse(l, "attribute format must be a string, and the input uint8");
    const format *f = NULL;
    for (size_t i = 0; i < TX_COUNT(formats); i++)
        f = strcmp(formats[i].name, name->text) == 0 ? &formats[i] : f;
    tx_dims shape;
    const tx_expr *blocks;
    TX_TRY(tx_attribute_shape(l, "shape", &shape));
    tx_dtype type = tx_attribute_type(l, "output_dtype", TX_FLOAT32);
    if (tx_is_int(tx_dims_product(pool, &shape), 0))
        return tx_put_map(l, type, &shape, tx_number(pool, type, 0), l->out);
    if (!f)
        return tx_decline(l, "format '%s' is not supported", name->text);
    if (shape.rank == 0 || !tx_size_divide(l, shape.at[shape.rank - 1], f->elements, &blocks))
        return tx_refuse(l, "shape %s does not end in whole blocks", tx_shape_text(l, &shape));
    block b = { .l = l, .pool = pool, .format = f };
    TX_TRY(
        tx_expect_vector(l, 0, tx_times(l, over(&b, tx_dims_product(pool, &shape), f->elements), f->bytes)));
    tx_dims index = tx_dims_vars(pool, &shape, 0);
    const tx_expr *position = tx_flatten(pool, &index, &shape);
    b.start = tx_times(l, over(&b, position, f->elements), f->bytes);
    b.place = modulo(&b, position, f->elements);
    return tx_put_map(l, type, &shape, tx_cast(pool, type, decode(&b)), l->out);
}
