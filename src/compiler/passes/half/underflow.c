/* Finds the tensors whose underflow would show in a result.
 *
 * Sizes are estimated from the first node to the last, for inputs of ordinary size and for inputs near zero.
 * Then the absolute error that each value can bear is carried back from the outputs, norms and divisors. A
 * tensor that cannot bear the spacing of the smallest halves stays float if it is tiny for ordinary inputs.
 * Otherwise it is tiny only when an input is, so each run checks the inputs that it depends on. A bias or a
 * residual connection of ordinary size ends the matter for all before it, so most networks need neither. */
#include "base/dtype.h"
#include "compiler/passes/half/magnitudes.h"
#include "compiler/passes/half/precision.h"
#include "compiler/passes/insert.h"

#include <math.h>

static const float half_rounding = 0x1p-10F; /* relative */
static const float half_underflow = 0x1p-25F;
static const float most = 0x1p60F; /* keeps products of sizes finite */

/* Typical magnitudes, if the inputs are near 1 and if they are near 0. */
typedef struct {
    float usual, quiet;
} size;

typedef struct {
    float error;
    bool is_by_rows; /* a norm or a division brings out each row, however large the others are */
    float exposed;   /* the least usual size of a later half whose underflow would show; else infinity */
} tolerance;

static const size unit = { 1, 1 };
static const tolerance any = { INFINITY, false, INFINITY }, none = { 0, false, INFINITY };

typedef struct {
    tx_graph *graph;
    tx_bounder *bounder;
    size *value_size, *expr_size, result_size; /* the arrays are by id */
    tolerance *value_bears, *expr_bears;
} analysis;

/* ---- Sizes ---- */

static size scaled(size x, float usual, float quiet)
{
    return (size){ fminf(x.usual * usual, most), fminf(x.quiet * quiet, most) };
}

static size raised(size x, float power)
{
    return (size){ fminf(powf(x.usual, power), most), fminf(powf(x.quiet, power), most) };
}

static size larger(size x, size y)
{
    return (size){ fmaxf(x.usual, y.usual), fmaxf(x.quiet, y.quiet) };
}

/* Padding and masks say nothing of the data's size. */
static bool is_filler(const tx_expr *e)
{
    return e->op == TX_OP_CONST && (e->value.f == 0 || !isfinite(e->value.f));
}

static size of_either(const analysis *a, const tx_expr *first, const tx_expr *second)
{
    const size x = a->expr_size[first->id], y = a->expr_size[second->id];
    if (is_filler(first) || is_filler(second))
        return is_filler(first) ? y : x;
    return (size){ fmaxf(x.usual, y.usual), fminf(x.quiet, y.quiet) };
}

/* A limit that lets small values through leaves the size as it is. */
static size of_extreme(const analysis *a, const tx_expr *e)
{
    for (int side = 0; side < 2; side++) {
        const tx_expr *limit = e->args[side];
        const size x = a->expr_size[e->args[1 - side]->id];
        if (limit->op == TX_OP_CONST)
            return (e->op == TX_OP_MAX ? limit->value.f > 0 : limit->value.f < 0)
                       ? larger(x, a->expr_size[limit->id])
                       : x;
    }
    return of_either(a, e->args[0], e->args[1]);
}

/* A divisor that shrinks with the inputs is taken to normalise its dividend. */
static size of_quotient(size x, size y)
{
    float usual = y.usual > 0 ? fminf(x.usual / y.usual, most) : 1;
    return (size){ usual, y.quiet > 0 ? fminf(x.quiet / y.quiet, usual) : usual };
}

static size of_operation(const analysis *a, const tx_expr *e)
{
    const size x = a->expr_size[e->args[0]->id], y = a->expr_size[e->args[e->count - 1]->id];
    switch (e->op) {
    case TX_OP_SELECT:
        return of_either(a, e->args[1], e->args[2]);
    case TX_OP_ADD:
    case TX_OP_SUB:
        return larger(x, y);
    case TX_OP_MUL:
        return scaled(x, y.usual, y.quiet);
    case TX_OP_DIV:
        return of_quotient(x, y);
    case TX_OP_MIN:
    case TX_OP_MAX:
        return of_extreme(a, e);
    case TX_OP_POW:
        return e->args[1]->op == TX_OP_CONST && tx_dtype_is_float(e->args[1]->type) && e->args[1]->value.f > 0
                   ? raised(x, (float)e->args[1]->value.f)
                   : unit;
    case TX_OP_SQRT:
        return raised(x, 0.5F);
    case TX_OP_EXPM1: /* these follow a small operand, and not a large one */
    case TX_OP_LOG1P:
    case TX_OP_SIN:
    case TX_OP_TAN:
    case TX_OP_ASIN:
    case TX_OP_ATAN:
    case TX_OP_SINH:
    case TX_OP_TANH:
    case TX_OP_ASINH:
    case TX_OP_ATANH:
    case TX_OP_ERF:
        return (size){ fminf(x.usual, 1), fminf(x.quiet, 1) };
    case TX_OP_CAST:
    case TX_OP_REM:
    case TX_OP_NEG:
    case TX_OP_ABS:
    case TX_OP_GELU:
    case TX_OP_GELU_TANH:
    case TX_OP_ROUND_HALF:
    case TX_OP_ROUND_BFLOAT:
        return x;
    default:
        return unit;
    }
}

static size of_part(const analysis *a, const tx_expr *e)
{
    if (!tx_dtype_is_float(e->type))
        return unit;
    if (e->op == TX_OP_REGISTER)
        return a->result_size;
    if (e->op != TX_OP_CONST && e->op != TX_OP_LOAD)
        return e->count ? of_operation(a, e) : unit;
    const tx_value *source = e->op == TX_OP_LOAD ? tx_graph_source(a->graph, e) : NULL;
    if (source && source->kind != TX_VALUE_CONSTANT)
        return source->kind == TX_VALUE_INPUT ? (size){ 1, 0 } : a->value_size[source->id];
    float typical = a->bounder->of_expr[e->id].typical;
    return scaled(unit, typical, typical);
}

/* Leaves the parts of `e` in the bounder, and their sizes in `expr_size`. */
static size estimate(analysis *a, const tx_expr *e)
{
    (void)tx_bound(a->bounder, e);
    for (size_t i = 0; i < a->bounder->parts.count; i++)
        a->expr_size[a->bounder->parts.at[i]->id] = of_part(a, a->bounder->parts.at[i]);
    return a->expr_size[e->id];
}

static bool is_weights(const tx_node *node, uint32_t side)
{
    return node->columns && node->columns->side == side;
}

/* What one side of a product does to the size of the other. */
static size gain_of(analysis *a, const tx_node *product, uint32_t side)
{
    if (!is_weights(product, side))
        return estimate(a, product->operands[side]);
    float gain = product->columns->typical * sqrtf((float)tx_node_points(a->graph, product, product->inner));
    return scaled(unit, gain, gain);
}

static bool is_normalising(const tx_node *node)
{
    return node->kind == TX_NODE_NORM && node->norm >= TX_NORM_LAYER;
}

static float normalised(const tx_node *norm, float row)
{
    return norm->epsilon > 0 ? row / hypotf(row, (float)sqrt(norm->epsilon)) : 1;
}

/* The terms of a sum that add to its size. */
static float count_terms(const analysis *a, const tx_node *reduction)
{
    return reduction->reduce == TX_REDUCE_SUM ? (float)tx_node_points(a->graph, reduction, reduction->inner)
                                              : 1;
}

/* A norm's epsilon lets quiet rows stay small. Later nodes need not reckon with that if the norm is watched.
 */
static size of_result(analysis *a, const tx_node *node, bool is_for_readers)
{
    if (node->kind == TX_NODE_CONTRACT) {
        const size gain = gain_of(a, node, 1);
        return scaled(gain_of(a, node, 0), gain.usual, gain.quiet);
    }
    if (node->kind == TX_NODE_ATTENTION)
        return estimate(a, node->operands[TX_OPERAND_V]);
    if (node->kind == TX_NODE_REDUCE)
        return scaled(estimate(a, node->operands[0]), count_terms(a, node), count_terms(a, node));
    if (!is_normalising(node))
        return unit;
    const size row = estimate(a, node->operands[0]);
    return (size){ normalised(node, row.usual), normalised(node, is_for_readers ? row.usual : row.quiet) };
}

/* ---- Tolerances ---- */

static tolerance over(tolerance t, float gain)
{
    t.error = gain > 0 ? t.error / gain : INFINITY;
    return t;
}

static bool shows_underflow(tolerance t)
{
    return t.error < half_underflow;
}

static void tighten(tolerance *into, tolerance t)
{
    into->error = fminf(into->error, t.error);
    if (shows_underflow(t)) {
        into->is_by_rows |= t.is_by_rows;
        into->exposed = fminf(into->exposed, t.exposed);
    }
}

/* For a value of which only the ratios within a row matter. */
static tolerance by_rows(tolerance t)
{
    return (tolerance){ 0, true, shows_underflow(t) ? t.exposed : INFINITY };
}

static tolerance of_operand(const analysis *a, const tx_expr *e, uint32_t which, tolerance t)
{
    const tx_expr *other = e->args[e->count - 1 - which];
    switch (e->op) {
    case TX_OP_LOAD:
    case TX_OP_IS_NAN:
        return any;
    case TX_OP_CAST: /* a comparison that becomes a number is as sharp at any scale */
        return e->args[0]->type == TX_BOOL                        ? none
               : e->type == TX_BOOL || tx_dtype_is_float(e->type) ? t
                                                                  : any;
    case TX_OP_MUL:
        return over(t, a->expr_size[other->id].usual);
    case TX_OP_DIV: {
        float least = a->expr_size[other->id].quiet;
        return which == 1 || least == 0 ? by_rows(t) : over(t, 1 / least);
    }
    case TX_OP_LOG:
        return by_rows(t);
    case TX_OP_POW:
        if (which == 1 || (other->op == TX_OP_CONST && tx_dtype_is_float(other->type) && other->value.f >= 1))
            return t;
        return by_rows(t);
    case TX_OP_SQRT:
        t.error *= t.error;
        return t;
    default:
        return t;
    }
}

/* A value bears at least the error that rounding it would bring. */
static tolerance with_rounding(const analysis *a, const tx_expr *e, tolerance t)
{
    if (tx_dtype_is_float(e->type))
        t.error = fmaxf(t.error, a->expr_size[e->id].quiet * half_rounding);
    return t;
}

/* Hands a tolerance on to what the expression just estimated loads, and gives that of the node's result. */
static tolerance walk(analysis *a, const tx_expr *root, tolerance t)
{
    tolerance of_register = any;
    for (size_t i = 0; i < a->bounder->parts.count; i++)
        a->expr_bears[a->bounder->parts.at[i]->id] = any;
    a->expr_bears[root->id] = t;
    for (size_t i = a->bounder->parts.count; i-- > 0;) {
        const tx_expr *e = a->bounder->parts.at[i];
        t = with_rounding(a, e, a->expr_bears[e->id]);
        if (e->op == TX_OP_REGISTER)
            tighten(&of_register, t);
        if (e->op == TX_OP_LOAD)
            tighten(&a->value_bears[tx_graph_source(a->graph, e)->id], t);
        for (uint32_t k = 0; k < e->count && e->has & (TX_HAS_LOAD | TX_HAS_REGISTER); k++)
            tighten(&a->expr_bears[e->args[k]->id], of_operand(a, e, k, t));
    }
    return of_register;
}

/* ---- Decisions ---- */

/* Both are for the expression just estimated, if it were narrowed. */
static bool is_exposed(const analysis *a, const tx_expr *e, tolerance t)
{
    return e->type == TX_FLOAT32 && shows_underflow(with_rounding(a, e, t)) && a->expr_size[e->id].usual > 0;
}

static bool will_underflow(const analysis *a, const tx_expr *e, tolerance t)
{
    return is_exposed(a, e, t) && a->expr_size[e->id].usual < TX_TINY;
}

/* The tolerance of the expression just estimated, once it is narrowed. */
static tolerance narrowed(const analysis *a, const tx_expr *e, tolerance t)
{
    if (is_exposed(a, e, t) && !will_underflow(a, e, t))
        t.exposed = fminf(t.exposed, a->expr_size[e->id].usual);
    return t;
}

/* A kernel narrows no operand that loads a tensor which needs the range. */
static void judge_operand(analysis *a, const tx_expr *operand, tolerance t)
{
    (void)estimate(a, operand);
    for (size_t i = 0; will_underflow(a, operand, t) && i < a->bounder->parts.count; i++) {
        const tx_expr *e = a->bounder->parts.at[i];
        if (e->op == TX_OP_LOAD && e->type == TX_FLOAT32)
            tx_graph_source(a->graph, e)->needs_range = true;
    }
    (void)walk(a, operand, narrowed(a, operand, t));
}

static tolerance judge_store(analysis *a, const tx_node *node, const tx_store *store)
{
    tx_value *value = store->value;
    tolerance t = a->value_bears[value->id];
    if (value->port >= 0 || value->type == TX_BOOL || is_normalising(node))
        tighten(&t, none);
    (void)estimate(a, store->expr);
    value->needs_range |= will_underflow(a, store->expr, t);
    bool stays_float = tx_value_is_fixed(value) || value->needs_range || value->needs_digits;
    return walk(a, store->expr, stays_float ? t : narrowed(a, store->expr, t));
}

static void judge_node(analysis *a, tx_node *node)
{
    tolerance t = any;
    a->result_size = of_result(a, node, false);
    for (uint32_t i = 0; i < node->store_count; i++)
        tighten(&t, judge_store(a, node, &node->stores[i]));
    if (node->kind == TX_NODE_CONTRACT) {
        for (uint32_t side = 0; side < 2; side++)
            if (!is_weights(node, side))
                judge_operand(a, node->operands[side], over(t, gain_of(a, node, 1 - side).usual));
    } else if (node->kind == TX_NODE_ATTENTION) {
        judge_operand(a, node->operands[TX_OPERAND_V], t);
    } else if (node->kind == TX_NODE_REDUCE || node->kind == TX_NODE_NORM) {
        bool is_scale_free =
            node->kind == TX_NODE_REDUCE ? node->reduce >= TX_REDUCE_ARG_MIN_FIRST : is_normalising(node);
        t = is_scale_free                  ? by_rows(t)
            : node->kind == TX_NODE_REDUCE ? over(t, count_terms(a, node))
                                           : (tolerance){ half_rounding, false, INFINITY };
        (void)estimate(a, node->operands[0]);
        (void)walk(a, node->operands[0], t);
    }
}

/* ---- Checks of inputs ---- */

typedef struct {
    const tx_value *input;
    bool is_read;
} search;

static void note_read(void *context, const tx_expr *load)
{
    search *s = context;
    s->is_read |= load->value.i == s->input->id;
}

/* The last axes, as many as span `least` elements. */
static uint32_t last_axes(tx_pool *pool, const tx_dims *shape, int64_t least)
{
    uint32_t axes = 0;
    int64_t length = 1;
    for (uint32_t axis = shape->rank; axis-- > 0 && length < least;) {
        axes |= 1U << axis;
        length *= tx_expected(pool, shape->at[axis]);
    }
    return axes;
}

/* Before the input's first reader, reports a run of it that is not all zeros, but so small that some exposed
 * half would be tiny. The limit stays well below ordinary data, since sizes are only estimates. */
static void check_input(tx_graph *graph, const tx_value *input, tolerance t)
{
    enum { SHORTEST_ROW = 4, SHORTEST_RUN = 4096 };
    static const float highest_limit = 0x1p-5F;
    tx_pool *pool = graph->pool;
    search s = { input, false };
    size_t position = 0;
    for (; position < graph->nodes.count; position++) {
        tx_node_visit_loads(graph, graph->nodes.at[position], note_read, &s);
        if (s.is_read)
            break;
    }
    if (!s.is_read || tx_is_int(tx_dims_product(pool, &input->shape), 0))
        return;
    tx_dims axes = input->shape, shape = { 0 }, index = { 0 };
    const tx_dims point = tx_dims_vars(pool, &axes, 0);
    uint32_t inner = last_axes(pool, &axes, t.is_by_rows ? SHORTEST_ROW : SHORTEST_RUN);
    for (uint32_t axis = 0; axis < axes.rank && !(inner >> axis & 1); axis++) {
        shape.at[shape.rank++] = axes.at[axis];
        index.at[index.rank++] = point.at[axis];
    }
    const tx_expr *largest = tx_register(pool, TX_RESULT_REGISTER, TX_FLOAT32);
    const tx_expr *limit = tx_number(pool, TX_FLOAT32, fminf(TX_TINY / t.exposed, highest_limit));
    const tx_expr *is_tiny =
        tx_and(pool, tx_less(pool, tx_number(pool, TX_FLOAT32, 0), largest), tx_less(pool, largest, limit));
    const tx_check check = { tx_int(pool, 0), tx_int(pool, 0), "", "", TX_FAULT_UNDERFLOW };
    const tx_node node = { .kind = TX_NODE_REDUCE,
                           .axes = axes,
                           .inner = inner,
                           .operands = { tx_unary(pool, TX_OP_ABS, tx_graph_load(graph, input, &point)) },
                           .result = largest,
                           .reduce = TX_REDUCE_MAX,
                           .check = tx_arena_copy(graph->arena, &check, sizeof check),
                           .stores = { { tx_graph_add_value(graph, TX_INT64, &shape), index,
                                         tx_cast(pool, TX_INT64, is_tiny) } },
                           .store_count = 1 };
    tx_insert_node(graph, position, &node, graph->nodes.at[position]);
    graph->nodes.at[position]->algorithm = NULL;
}

void tx_find_underflow(tx_bounder *bounder)
{
    tx_graph *graph = bounder->graph;
    tx_arena *scratch = bounder->scratch;
    analysis a = { .graph = graph,
                   .bounder = bounder,
                   .value_size = TX_NEW(scratch, size, graph->values.count),
                   .expr_size = TX_NEW(scratch, size, tx_pool_size(graph->pool)),
                   .value_bears = TX_NEW(scratch, tolerance, graph->values.count),
                   .expr_bears = TX_NEW(scratch, tolerance, tx_pool_size(graph->pool)) };
    if (scratch->failed)
        return;
    for (size_t i = 0; i < graph->values.count; i++)
        a.value_bears[i] = any;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tx_node *node = graph->nodes.at[i];
        a.result_size = of_result(&a, node, true);
        for (uint32_t k = 0; k < node->store_count; k++)
            a.value_size[node->stores[k].value->id] = estimate(&a, node->stores[k].expr);
    }
    for (size_t i = graph->nodes.count; i-- > 0;)
        judge_node(&a, graph->nodes.at[i]);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tx_value *input = graph->inputs.at[i];
        if (input->type == TX_FLOAT32 && isfinite(a.value_bears[input->id].exposed))
            check_input(graph, input, a.value_bears[input->id]);
    }
}
