/* Carries bounds forward, from constants and from operations such as squares, through every node. */
#include "compiler/passes/half/bounds.h"

#include "base/dtype.h"

#include <math.h>
#include <stdlib.h>

/* Of a larger constant only the typical size is found, from samples. */
enum { MOST_INSPECTED = 1 << 16, SAMPLES = 256 };

static const tx_bounds unknown = { .factor = 1 };

float tx_typical(const float *numbers, size_t count)
{
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += isfinite(numbers[i]) ? (double)numbers[i] * numbers[i] : 0;
    return (float)sqrt(squares / (double)count);
}

static tx_bounds of_numbers(const float *numbers, size_t count)
{
    tx_bounds all = { .least = INFINITY, .is_nonnegative = true, .is_constant = true };
    for (size_t i = 0; i < count; i++) {
        float size = fabsf(numbers[i]);
        all.least = size < all.least ? size : all.least;
        all.factor = size > all.factor ? size : all.factor;
        all.is_nonnegative &= numbers[i] >= 0;
    }
    all.typical = tx_typical(numbers, count);
    return all;
}

static const tx_value *sample(tx_graph *graph, const tx_value *constant, int64_t count)
{
    tx_pool *pool = graph->pool;
    const tx_dims shape = { 1, { tx_int(pool, SAMPLES) } };
    const tx_expr *position =
        tx_mad(pool, tx_var(pool, 0, shape.at[0]), TX_SAMPLE_STRIDE, tx_int(pool, count / 2));
    const tx_dims index = tx_unflatten(pool, tx_mod(pool, position, tx_int(pool, count)), &constant->shape);
    return tx_graph_table(graph, TX_FLOAT32, &shape, tx_graph_load(graph, constant, &index));
}

static tx_bounds of_constant(tx_graph *graph, const tx_value *constant)
{
    tx_bounds bounds = { .least = 1, .factor = 1, .typical = 1, .is_constant = true };
    int64_t count = tx_hint(graph->pool, tx_dims_product(graph->pool, &constant->shape));
    bool is_sampled = count > MOST_INSPECTED;
    if (constant->type != TX_FLOAT32 || count < 1 || (is_sampled && !constant->data))
        return bounds;
    if (is_sampled) {
        constant = sample(graph, constant, count);
        count = SAMPLES;
    }
    float *numbers = malloc((size_t)count * sizeof *numbers);
    tx_error cause;
    tx_status status = numbers ? tx_graph_evaluate(graph, constant, numbers, &cause) : tx_fail_memory(&cause);
    if (status != TX_OK)
        tx_graph_fail(graph, status, "%s", cause.text);
    else if (is_sampled)
        bounds.typical = tx_typical(numbers, SAMPLES);
    else
        bounds = of_numbers(numbers, (size_t)count);
    free(numbers);
    return bounds;
}

static tx_bounds of_load(const tx_bounder *b, const tx_expr *load)
{
    const tx_value *source = tx_graph_source(b->graph, load);
    tx_bounds *known = &b->of_value[source->id];
    if (source->kind == TX_VALUE_CONSTANT && !known->is_constant)
        *known = of_constant(b->graph, source);
    return *known;
}

static tx_bounds nonnegative(float least, float factor)
{
    return (tx_bounds){ .least = least, .factor = factor, .is_nonnegative = true };
}

static tx_bounds of_either(tx_bounds x, tx_bounds y)
{
    return (tx_bounds){ .least = fminf(x.least, y.least),
                        .factor = fmaxf(x.factor, y.factor),
                        .is_nonnegative = x.is_nonnegative && y.is_nonnegative };
}

static tx_bounds of_power(tx_bounds base, const tx_expr *exponent)
{
    if (exponent->op != TX_OP_CONST || !tx_dtype_is_float(exponent->type))
        return unknown;
    float power = (float)exponent->value.f;
    return (tx_bounds){ .least = power > 0 ? powf(base.least, power) : 0,
                        .factor = power < 0 ? powf(base.least, power) : 1,
                        .is_nonnegative = base.is_nonnegative || fabsf(fmodf(power, 2)) != 1 };
}

static tx_bounds of_binary(const tx_expr *e, tx_bounds x, tx_bounds y)
{
    bool are_nonnegative = x.is_nonnegative && y.is_nonnegative;
    switch (e->op) {
    case TX_OP_ADD:
        return are_nonnegative ? nonnegative(x.least + y.least, 1) : unknown;
    case TX_OP_MUL:
        return (tx_bounds){ .least = x.least * y.least,
                            .factor = x.is_constant && y.is_constant ? x.factor * y.factor : 1,
                            .is_nonnegative = are_nonnegative || e->args[0] == e->args[1] };
    case TX_OP_DIV:
        return (tx_bounds){ .least = y.is_constant && y.factor > 0 ? x.least / y.factor : 0,
                            .factor = x.is_constant && x.factor > 0 ? x.factor / y.least : 1,
                            .is_nonnegative = are_nonnegative };
    case TX_OP_MAX:
        return x.is_nonnegative || y.is_nonnegative
                   ? nonnegative(fmaxf(x.is_nonnegative ? x.least : 0, y.is_nonnegative ? y.least : 0), 1)
                   : unknown;
    case TX_OP_MIN:
        return are_nonnegative ? nonnegative(fminf(x.least, y.least), 1) : unknown;
    case TX_OP_POW:
        return of_power(x, e->args[1]);
    default:
        return unknown;
    }
}

static tx_bounds of_float(const tx_bounder *b, const tx_expr *e)
{
    const tx_bounds x = e->count ? b->of_expr[e->args[0]->id] : unknown;
    switch (e->op) {
    case TX_OP_CONST:
        return of_numbers(&(float){ (float)e->value.f }, 1);
    case TX_OP_CAST:
        return tx_dtype_is_float(e->args[0]->type)
                   ? x
                   : (tx_bounds){ .least = 1, .factor = 1, .is_nonnegative = e->args[0]->lo >= 0 };
    case TX_OP_SELECT:
        return of_either(b->of_expr[e->args[1]->id], b->of_expr[e->args[2]->id]);
    case TX_OP_NEG:
        return (tx_bounds){ .least = x.least, .factor = x.factor };
    case TX_OP_ABS:
        return nonnegative(x.least, x.factor);
    case TX_OP_SQRT:
        return nonnegative(sqrtf(x.least), sqrtf(x.factor));
    case TX_OP_EXP:
    case TX_OP_SIGMOID:
        return nonnegative(0, 1);
    default:
        return e->count == 2 ? of_binary(e, x, b->of_expr[e->args[1]->id]) : unknown;
    }
}

static void bound_part(void *context, const tx_expr *e)
{
    tx_bounder *b = context;
    tx_bounds bounds = e->op == TX_OP_LOAD          ? of_load(b, e)
                       : e->op == TX_OP_REGISTER    ? b->of_result
                       : tx_dtype_is_float(e->type) ? of_float(b, e)
                                                    : unknown;
    if (e->op != TX_OP_LOAD)
        bounds.is_constant = e->op != TX_OP_REGISTER && e->op != TX_OP_SYMBOL;
    for (uint32_t i = 0; i < e->count; i++) {
        bounds.is_constant &= b->of_expr[e->args[i]->id].is_constant;
        bounds.follows_product |= b->of_expr[e->args[i]->id].follows_product;
    }
    b->of_expr[e->id] = bounds;
    (void)TX_APPEND(b->scratch, &b->parts, e); /* the arena remembers a failure */
}

tx_bounds tx_bound(tx_bounder *b, const tx_expr *e)
{
    b->parts.count = 0;
    tx_visit(b->graph->pool, e, bound_part, b);
    return b->of_expr[e->id];
}

void tx_bounder_enter(tx_bounder *b, const tx_node *node)
{
    b->of_result = unknown;
    if (node->kind != TX_NODE_REDUCE && node->kind != TX_NODE_NORM) {
        b->of_result.follows_product = true;
        return;
    }
    const tx_bounds term = tx_bound(b, node->operands[0]);
    if (node->kind == TX_NODE_REDUCE && term.is_nonnegative)
        b->of_result = nonnegative(node->reduce == TX_REDUCE_PRODUCT ? 0 : term.least, 1);
    if (node->kind == TX_NODE_NORM && node->norm == TX_NORM_SOFTMAX)
        b->of_result = nonnegative(0, 1);
    b->of_result.follows_product = term.follows_product;
}

bool tx_bounder_start(tx_bounder *b, tx_graph *graph, tx_arena *scratch)
{
    *b = (tx_bounder){ .graph = graph,
                       .of_value = TX_NEW(scratch, tx_bounds, graph->values.count),
                       .of_expr = TX_NEW(scratch, tx_bounds, tx_pool_size(graph->pool)),
                       .scratch = scratch };
    if (!b->of_value || !b->of_expr)
        return false;
    for (size_t i = 0; i < graph->values.count; i++)
        b->of_value[i] = unknown;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tx_node *node = graph->nodes.at[i];
        tx_bounder_enter(b, node);
        for (uint32_t k = 0; k < node->store_count; k++)
            b->of_value[node->stores[k].value->id] = tx_bound(b, node->stores[k].expr);
    }
    return !scratch->failed;
}
