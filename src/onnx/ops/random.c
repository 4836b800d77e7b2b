/* Random operators. An element is a hash of its position, the node's seed and a word that the session changes
 * for each run and each trip of a loop. */
#include "base/hash.h"
#include "onnx/ops/flow.h"
#include "onnx/ops/shared.h"

#include <math.h>
#include <string.h>

enum { DRAW_BITS = 24, TRAINING_MODE = 2 };

/* Before opset 7, a Dropout trains unless it is told otherwise. */
static bool always_drops(const tx_onnx_node *node)
{
    for (size_t i = 0; i < node->attributes.count; i++) {
        const tx_onnx_attribute *attribute = &node->attributes.at[i];
        if (strcmp(attribute->name, "is_test") == 0 && (attribute->ints.count != 1 || attribute->ints.at[0]))
            return false;
    }
    return node->opset < 7;
}

bool tx_node_is_random(const tx_onnx_node *node)
{
    const tx_operator *entry = node->lowers;
    return entry->lower == tx_lower_random || entry->lower == tx_lower_bernoulli ||
           entry->lower == tx_lower_multinomial ||
           (entry->lower == tx_lower_dropout && (node->inputs.count > TRAINING_MODE || always_drops(node)));
}

/* From the attribute or, so that two nodes differ, from the name of the result. */
static uint64_t seed_of(tx_lowering *l)
{
    const tx_onnx_attribute *seed = tx_attribute(l, "seed");
    if (seed && seed->ints.count == 1)
        return tx_hash_word(0, (uint64_t)seed->ints.at[0]);
    if (seed)
        return tx_hash_word(0, tx_float_bits((float)tx_attribute_float(l, "seed", 0)));
    return tx_hash_string(0, l->node->outputs.at[0].name);
}

static const tx_expr *word(tx_lowering *l, uint64_t value)
{
    return tx_const(l->pool, TX_UINT64, (tx_scalar){ .i = (int64_t)value });
}

/* A float32 in [0, 1) for the point i0, i1, ... of `shape`; `which` is 0 or 1. The mixer is SplitMix64. */
static const tx_expr *draw(tx_lowering *l, const tx_dims *shape, int which)
{
    static const struct {
        uint64_t factor, shift;
    } rounds[] = { { 0x9e3779b97f4a7c15U, 30 }, { 0xbf58476d1ce4e5b9U, 27 }, { 0x94d049bb133111ebU, 31 } };
    tx_pool *pool = l->pool;
    tx_dims index = tx_dims_vars(pool, shape, 0);
    const tx_expr *stream = tx_int(pool, tx_attribute(l, "seed") ? TX_STREAM_SEEDED : TX_STREAM_UNSEEDED);
    const tx_expr *x = tx_add(pool, tx_load_at(l, l->services->random_state(l), stream), word(l, seed_of(l)));
    x = tx_add(pool, x, tx_cast(pool, TX_UINT64, tx_flatten(pool, &index, shape)));
    for (size_t i = 0; i < TX_COUNT(rounds); i++) {
        x = tx_mul(pool, x, word(l, rounds[i].factor));
        x = tx_binary(pool, TX_OP_XOR, x, tx_binary(pool, TX_OP_SHIFT_RIGHT, x, word(l, rounds[i].shift)));
    }
    x = tx_cast(pool, TX_UINT32, tx_binary(pool, TX_OP_SHIFT_RIGHT, x, word(l, which ? 32 : 0)));
    x = tx_binary(pool, TX_OP_SHIFT_RIGHT, x, tx_number_like(l, x, 32 - DRAW_BITS));
    return tx_mul(pool, tx_cast(pool, TX_FLOAT32, x), tx_number(pool, TX_FLOAT32, ldexp(1, -DRAW_BITS)));
}

/* Box and Muller's transform. */
static const tx_expr *draw_normal(tx_lowering *l, const tx_dims *shape)
{
    tx_pool *pool = l->pool;
    const tx_expr *u = draw(l, shape, 0),
                  *angle = tx_mul(pool, draw(l, shape, 1), tx_number_like(l, u, 2 * M_PI));
    const tx_expr *log = tx_unary(pool, TX_OP_LOG, tx_sub(pool, tx_number_like(l, u, 1), u));
    return tx_mul(pool, tx_unary(pool, TX_OP_SQRT, tx_mul(pool, log, tx_number_like(l, u, -2))),
                  tx_unary(pool, TX_OP_COS, angle));
}

/* The variant says whether the numbers are normal. */
tx_status tx_lower_random(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_dims shape;
    if (l->in[0])
        shape = l->in[0]->shape;
    else
        TX_TRY(tx_attribute_shape(l, "shape", &shape));
    tx_dtype type = tx_attribute_type(l, "dtype", l->in[0] ? l->in[0]->type : TX_FLOAT32);
    if (!tx_dtype_is_float(type))
        return tx_refuse(l, "dtype must be a float, not %s", tx_dtype_name(type));
    double offset = tx_attribute_float(l, l->variant ? "mean" : "low", 0);
    double scale = l->variant ? tx_attribute_float(l, "scale", 1) : tx_attribute_float(l, "high", 1) - offset;
    const tx_expr *e = l->variant ? draw_normal(l, &shape) : draw(l, &shape, 0);
    e = tx_add(pool, tx_mul(pool, e, tx_number_like(l, e, scale)), tx_number_like(l, e, offset));
    return tx_put_map(l, type, &shape, tx_cast(pool, type, e), l->out);
}

tx_status tx_lower_bernoulli(tx_lowering *l)
{
    const tx_value *p = l->in[0];
    tx_dtype type = tx_attribute_type(l, "dtype", p->type);
    const tx_expr *hit =
        tx_less(l->pool, draw(l, &p->shape, 0), tx_cast(l->pool, TX_FLOAT32, tx_load_own(l, p)));
    return tx_put_map(l, type, &p->shape, tx_cast(l->pool, type, hit), l->out);
}

/* The largest of the log-probabilities plus Gumbel noise is a sample of them. */
tx_status tx_lower_multinomial(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    TX_TRY(tx_expect_rank(l, 0, 2, 2));
    const tx_dims *from = &l->in[0]->shape;
    tx_dims all = { 3, { from->at[0], tx_int(pool, tx_attribute_count(l, "sample_size", 1)), from->at[1] } };
    tx_dims at = tx_dims_vars(pool, &all, 0), shape = tx_axis_range(&all, 0, 2),
            inner = tx_axis_range(&all, 2, 3);
    const tx_expr *noise = tx_unary(pool, TX_OP_NEG, tx_unary(pool, TX_OP_LOG, draw(l, &all, 0)));
    const tx_expr *score = tx_graph_load(l->graph, l->in[0], &(tx_dims){ 2, { at.at[0], at.at[2] } });
    score = tx_sub(pool, tx_cast(pool, TX_FLOAT32, score), tx_unary(pool, TX_OP_LOG, noise));
    tx_value *best;
    TX_TRY(tx_put_reduce(l, TX_INT64, &shape, &inner, TX_REDUCE_ARG_MAX_FIRST, score, &best));
    return tx_put_cast(l, best, tx_attribute_type(l, "dtype", TX_INT32), l->out);
}

tx_status tx_lower_dropout(tx_lowering *l)
{
    tx_pool *pool = l->pool;
    tx_value *x = l->in[0];
    const tx_expr *e = tx_load_own(l, x), *zero = tx_number_like(l, e, 0), *kept = tx_bool(pool, true);
    const tx_expr *ratio = tx_cast(
        pool, e->type, tx_load_scalar(l, 1, tx_number_like(l, e, tx_attribute_float(l, "ratio", 0.5))));
    ratio =
        tx_select(pool, tx_load_scalar(l, TRAINING_MODE, tx_bool(pool, always_drops(l->node))), ratio, zero);
    l->out[0] = x;
    if (ratio != zero) {
        kept = tx_binary(pool, TX_OP_LESS_EQUAL, ratio, tx_cast(pool, e->type, draw(l, &x->shape, 0)));
        e = tx_over(l, e, tx_sub(pool, tx_number_like(l, e, 1), ratio));
        TX_TRY(tx_put_like_input(l, tx_select(pool, kept, e, zero)));
    }
    tx_dtype mask = l->opset < 10 ? x->type : TX_BOOL;
    return tx_put_map(l, mask, &x->shape, tx_cast(pool, mask, kept), &l->out[1]);
}
