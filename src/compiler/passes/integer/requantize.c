/* Folds the scales and zero points around a requantization, so that each term costs one multiply-add and the
 * rest one conversion. Floats that a model is given keep their exact division. */
#include "base/dtype.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/tables.h"

#include <math.h>

enum { MOST_TERMS = 8, HALF_RANGE = 128 };

typedef struct {
    tx_graph *graph;
    const tx_node *node;
} folding;

/* A byte that is rint(steps) + zero. */
typedef struct {
    const tx_expr *steps; /* NULL if there is no such form */
    double zero;
} rounding;

/* Factors and the offset are constant doubles that vary along at most one axis. */
typedef struct {
    struct {
        const tx_expr *value, *factor;
    } at[MOST_TERMS];
    uint32_t count;
    const tx_expr *offset;
    uint64_t axis;
} linear;

static double lowest_code(tx_dtype type)
{
    return type == TX_INT8 ? -HALF_RANGE : 0;
}

static bool has_number(const tx_expr *e, tx_op op)
{
    return e->op == op && e->args[1]->op == TX_OP_CONST;
}

static rounding find_rounding(const tx_expr *code)
{
    if (code->op != TX_OP_CAST || !tx_dtype_is_byte(code->type) || code->args[0]->type != TX_FLOAT32)
        return (rounding){ 0 };
    const tx_expr *e = code->args[0];
    double zero = has_number(e, TX_OP_ADD) ? e->args[1]->value.f : 0;
    e = has_number(e, TX_OP_ADD) ? e->args[0] : e;
    bool is_rounding = e->op == TX_OP_ROUND && zero == rint(zero) && fabs(zero) <= UINT8_MAX;
    return (rounding){ is_rounding ? e->args[0] : NULL, zero };
}

static const tx_expr *round_to(tx_pool *pool, tx_dtype type, const tx_expr *steps, double zero)
{
    const tx_expr *whole = tx_unary(pool, TX_OP_ROUND, steps);
    return tx_cast(pool, type, zero != 0 ? tx_add(pool, whole, tx_number(pool, TX_FLOAT32, zero)) : whole);
}

/* `e` as a double, if the sum's tables can hold it; else NULL. */
static const tx_expr *take_constant(const folding *f, linear *sum, const tx_expr *e)
{
    uint64_t axes = sum->axis | e->slots;
    if (axes & (axes - 1) || !tx_graph_is_constant(f->graph, e))
        return NULL;
    sum->axis = axes;
    return tx_cast(f->graph->pool, TX_FLOAT64, e);
}

/* Adds factor * e to the sum. False if that makes too many terms. */
static bool collect(const folding *f, linear *sum, const tx_expr *e, const tx_expr *factor)
{
    tx_pool *pool = f->graph->pool;
    const tx_expr *constant = take_constant(f, sum, e);
    if (constant) {
        sum->offset = tx_add(pool, sum->offset, tx_mul(pool, constant, factor));
        return true;
    }
    if (e->op == TX_OP_ADD || e->op == TX_OP_SUB)
        return collect(f, sum, e->args[0], factor) &&
               collect(f, sum, e->args[1], e->op == TX_OP_SUB ? tx_unary(pool, TX_OP_NEG, factor) : factor);
    if ((e->op == TX_OP_MUL || e->op == TX_OP_DIV) && (constant = take_constant(f, sum, e->args[1])))
        return collect(f, sum, e->args[0], tx_binary(pool, e->op, factor, constant));
    if (e->op == TX_OP_MUL && (constant = take_constant(f, sum, e->args[0])))
        return collect(f, sum, e->args[1], tx_mul(pool, factor, constant));
    if (sum->count == MOST_TERMS)
        return false;
    sum->at[sum->count].value = e;
    sum->at[sum->count++].factor = factor;
    return true;
}

/* Whether a term comes from codes or from a sum, so that the model's own arithmetic rounds it too. */
static bool is_computed(const folding *f, const tx_expr *term)
{
    const tx_node *node = f->node;
    bool picks_floats =
        node->kind == TX_NODE_REDUCE && node->reduce != TX_REDUCE_SUM && node->result->type == TX_FLOAT32;
    return (term->has & TX_HAS_REGISTER && !picks_floats) ||
           (term->op == TX_OP_CAST && tx_dtype_is_byte(term->args[0]->type));
}

static const tx_expr *as_floats(const folding *f, const tx_expr *constant)
{
    const tx_expr *narrow = tx_cast(f->graph->pool, TX_FLOAT32, constant);
    return narrow->op == TX_OP_CONST ? narrow : tx_tabulate(f->graph, &f->node->axes, narrow);
}

static const tx_expr *fold_sum(const folding *f, const tx_expr *e, double factor, double offset)
{
    tx_pool *pool = f->graph->pool;
    linear sum = { .offset = tx_number(pool, TX_FLOAT64, offset) };
    bool fits = collect(f, &sum, e, tx_number(pool, TX_FLOAT64, factor)), may_round = false;
    for (uint32_t i = 0; i < sum.count; i++)
        may_round |= is_computed(f, sum.at[i].value);
    if (!fits || !may_round)
        return NULL;
    const tx_expr *total = as_floats(f, sum.offset);
    for (uint32_t i = sum.count; i-- > 0;)
        total = tx_add(pool, tx_mul(pool, sum.at[i].value, as_floats(f, sum.at[i].factor)), total);
    return total;
}

/* e * factor + offset, or NULL. A clamp moves outside, and goes if the codes from `lowest` saturate anyway.
 */
static const tx_expr *fold(const folding *f, const tx_expr *e, double factor, double offset, double lowest)
{
    tx_pool *pool = f->graph->pool;
    if (has_number(e, TX_OP_DIV) && isnormal(e->args[1]->value.f))
        return fold(f, e->args[0], factor / e->args[1]->value.f, offset, lowest);
    if (!has_number(e, TX_OP_MAX) && !has_number(e, TX_OP_MIN))
        return fold_sum(f, e, factor, offset);
    const tx_expr *inner = fold(f, e->args[0], factor, offset, lowest);
    bool is_floor = (e->op == TX_OP_MAX) == (factor > 0);
    double bound = e->args[1]->value.f * factor + offset;
    if (!inner || (is_floor ? bound <= lowest : bound >= lowest + UINT8_MAX))
        return inner;
    return tx_binary(pool, is_floor ? TX_OP_MAX : TX_OP_MIN, inner, tx_number(pool, TX_FLOAT32, bound));
}

/* Ties round to even, so only an even zero point can be added before the rounding. */
static bool is_even(double zero)
{
    return fmod(zero, 2) == 0;
}

/* A code that is read back at once becomes unsigned, which converts fastest. With an odd zero point it counts
 * down from 255, which makes that even. */
static const tx_expr *fold_round_trip(const folding *f, const tx_expr *e)
{
    tx_pool *pool = f->graph->pool;
    const rounding r = find_rounding(e->args[0]);
    double lowest = lowest_code(e->args[0]->type), zero = r.zero - lowest;
    const tx_expr *steps = !r.steps        ? NULL
                           : is_even(zero) ? fold(f, r.steps, 1, zero, 0)
                                           : fold(f, r.steps, -1, UINT8_MAX - zero, 0);
    if (!steps)
        return e;
    const tx_expr *code = tx_cast(pool, TX_FLOAT32, round_to(pool, TX_UINT8, steps, 0));
    return is_even(zero) ? tx_add(pool, code, tx_number(pool, TX_FLOAT32, lowest))
                         : tx_sub(pool, tx_number(pool, TX_FLOAT32, lowest + UINT8_MAX), code);
}

/* A code that is moved to the other signedness is rounded to that. */
static const tx_expr *fold_shift(tx_pool *pool, const tx_expr *e)
{
    const tx_expr *shifted = e->args[0];
    if (!has_number(shifted, TX_OP_ADD) || shifted->type != TX_INT32 || shifted->args[0]->op != TX_OP_CAST)
        return e;
    const tx_expr *code = shifted->args[0]->args[0];
    const rounding r = find_rounding(code);
    double shift = lowest_code(e->type) - lowest_code(code->type);
    return r.steps && tx_is_int(shifted->args[1], (int64_t)shift)
               ? round_to(pool, e->type, r.steps, r.zero + shift)
               : e;
}

static const tx_expr *fold_use_of_code(void *context, const tx_expr *e)
{
    const folding *f = context;
    if (e->op != TX_OP_CAST)
        return e;
    return e->type == TX_FLOAT32       ? fold_round_trip(f, e)
           : tx_dtype_is_byte(e->type) ? fold_shift(f->graph->pool, e)
                                       : e;
}

static const tx_expr *fold_code(void *context, const tx_expr *e)
{
    const folding *f = context;
    const rounding r = find_rounding(e);
    double before = is_even(r.zero) ? r.zero : 0, after = r.zero - before;
    const tx_expr *steps = r.steps ? fold(f, r.steps, 1, before, lowest_code(e->type) - after) : NULL;
    return steps ? round_to(f->graph->pool, e->type, steps, after) : e;
}

void tx_fold_requantization(tx_graph *graph, tx_node *node)
{
    folding f = { graph, node };
    tx_node_rewrite(graph, node, fold_use_of_code, &f);
    tx_node_rewrite(graph, node, fold_code, &f);
}
