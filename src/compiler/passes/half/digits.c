/* Finds the tensors and the products that must stay float because of what reads them. Each expression passes
 * a demand on to its operands, from the last node to the first.
 *
 * A demand fades where it meets a layer of the network. What comes out of several layers in halves has their
 * errors, and a wider tensor would not take those away. */
#include "base/dtype.h"
#include "compiler/kernels/quantized.h"
#include "compiler/passes/half/magnitudes.h"
#include "compiler/passes/half/precision.h"

#include <math.h>

/* Each level above the first keeps a tensor float, and passes through maps, reductions and softmax. */
typedef enum {
    ANY,
    KEPT,
    COMPARED,     /* a score, a divisor, a value to quantize; also keeps what a layer's epilogue adds to it */
    NEARLY_EXACT, /* also keeps a small product in float */
    EXACT         /* an address or an angle, whose error counts however large the value; two such products */
} level;

typedef struct {
    level digits;
    float gain;      /* by how much its error is multiplied, as far as the next layer */
    bool is_exposed; /* it is normalised or returned, so it matters even if tiny */
} demand;

/* A product in float has no tiled kernel. One that is thin, as those of geometry are, needs none. */
enum { THIN = 4, MOST_WORK = 1 << 24, MOST_WEIGHTS = 1 << 22 };

/* Weights of this size are frequencies or coordinates rather than a layer's. */
static const float coordinate_size = 4;

static const demand ordinary = { .gain = 1 };

typedef struct {
    tx_graph *graph;
    tx_bounder *bounder;
    demand *of_value, *of_expr;                   /* by id */
    bool is_in_layer_epilogue, forbids_narrowing; /* of the expression being walked */
} analysis;

static demand at_least(demand d, level digits)
{
    d.digits = digits > d.digits ? digits : d.digits;
    return d;
}

static bool is_magnified(demand d)
{
    return d.gain >= TX_MAGNIFYING;
}

static demand magnify(demand d, float factor)
{
    d.gain = d.gain > 0 && factor > 0 ? d.gain * factor : 0;
    return is_magnified(d) ? at_least(d, COMPARED) : d;
}

static void join(demand *into, demand d)
{
    *into = at_least(*into, d.digits);
    into->gain = fmaxf(into->gain, d.gain);
    into->is_exposed |= d.is_exposed;
}

/* ---- Expressions ---- */

static tx_bounds bounds_of(const analysis *a, const tx_expr *e)
{
    return a->bounder->of_expr[e->id];
}

/* Rounding keeps a value's sign, and whether it is infinite. The sign of a difference is a comparison. */
static bool is_close_comparison(const tx_expr *e, const tx_expr *other)
{
    if (!tx_dtype_is_float(e->type))
        return false;
    return other->op != TX_OP_CONST || (other->value.f == 0 ? e->op == TX_OP_SUB : isfinite(other->value.f));
}

static demand as_divisor(const analysis *a, const tx_expr *e, demand d)
{
    return magnify((demand){ d.digits, 1, d.is_exposed }, 1 / bounds_of(a, e).least);
}

static demand of_float_operand(const analysis *a, const tx_expr *e, uint32_t which, demand d)
{
    const tx_expr *operand = e->args[which], *other = e->args[e->count - 1 - which];
    const demand afresh = { d.digits, 1, false };
    switch (e->op) {
    case TX_OP_SIN:
    case TX_OP_COS:
    case TX_OP_TAN:
    case TX_OP_REM:
    case TX_OP_FLOOR:
    case TX_OP_CEIL:
        return at_least(afresh, EXACT);
    case TX_OP_ROUND:
    case TX_OP_ASIN: /* these four are steep at 1 */
    case TX_OP_ACOS:
    case TX_OP_ACOSH:
    case TX_OP_ATANH:
        return at_least(afresh, COMPARED);
    case TX_OP_EXP:
    case TX_OP_SIGMOID:
        return afresh;
    case TX_OP_LOG:
        return as_divisor(a, operand, d);
    case TX_OP_POW:
        return which == 0 && (other->op != TX_OP_CONST || other->value.f < 0) ? as_divisor(a, operand, d) : d;
    case TX_OP_DIV:
        return which == 1 ? as_divisor(a, operand, d) : magnify(d, 1 / bounds_of(a, other).least);
    case TX_OP_MUL:
        return magnify(d, bounds_of(a, other).factor);
    case TX_OP_ADD: /* a residual connection hides a tiny result */
        d.is_exposed &= !(e->has & TX_HAS_REGISTER) || bounds_of(a, other).is_constant;
        return d;
    default:
        return d;
    }
}

static demand of_operand(const analysis *a, const tx_expr *e, uint32_t which, demand d)
{
    const tx_expr *operand = e->args[which];
    switch (e->op) {
    case TX_OP_LOAD:
        return at_least(ordinary, which > 0 ? EXACT : ANY);
    case TX_OP_EQUAL:
    case TX_OP_LESS:
    case TX_OP_LESS_EQUAL:
        return at_least(ordinary, is_close_comparison(operand, e->args[1 - which]) ? COMPARED : ANY);
    case TX_OP_TO_BITS:
        return at_least(ordinary, COMPARED);
    default:
        break;
    }
    if (operand->type == TX_BOOL || e->type == TX_BOOL)
        return ordinary;
    if (tx_dtype_is_float(e->type) && tx_dtype_is_float(operand->type))
        return of_float_operand(a, e, which, d);
    /* Whole numbers only hand on that they become an address or an angle. */
    d = at_least(ordinary, d.digits >= NEARLY_EXACT ? d.digits : ANY);
    return tx_dtype_is_float(operand->type) ? at_least(d, COMPARED) : d;
}

static void reach_load(analysis *a, const tx_expr *load, demand d)
{
    tx_value *source = tx_graph_source(a->graph, load);
    /* Otherwise a demand would run down the whole chain of residual connections. */
    if (a->is_in_layer_epilogue && d.digits != EXACT && a->bounder->of_value[source->id].follows_product)
        d = at_least(ordinary, d.digits == ANY ? ANY : (level)(d.digits - 1));
    join(&a->of_value[source->id], d);
    source->needs_range |= a->forbids_narrowing && source->type == TX_FLOAT32;
}

/* Gives the demand on the node's result. */
static demand walk(analysis *a, const tx_expr *root, demand d)
{
    demand on_result = { 0 };
    (void)tx_bound(a->bounder, root);
    for (size_t i = 0; i < a->bounder->parts.count; i++)
        a->of_expr[a->bounder->parts.at[i]->id] = (demand){ 0 };
    a->of_expr[root->id] = d;
    for (size_t i = a->bounder->parts.count; i-- > 0;) {
        const tx_expr *e = a->bounder->parts.at[i];
        d = a->of_expr[e->id];
        if (e->op == TX_OP_REGISTER)
            join(&on_result, d);
        if (e->op == TX_OP_LOAD)
            reach_load(a, e, d);
        for (uint32_t k = 0; k < e->count && e->has & (TX_HAS_LOAD | TX_HAS_REGISTER); k++)
            join(&a->of_expr[e->args[k]->id], of_operand(a, e, k, d));
    }
    return on_result;
}

/* ---- Nodes ---- */

static void walk_operand(analysis *a, const tx_expr *operand, demand d, bool forbids_narrowing)
{
    a->forbids_narrowing = forbids_narrowing;
    (void)walk(a, operand, d);
    a->forbids_narrowing = false;
}

static bool follows_product(analysis *a, const tx_expr *operand)
{
    return tx_bound(a->bounder, operand).follows_product;
}

/* Decides whether the product is computed in float, and gives the demand on its operands. */
static demand judge_product(analysis *a, tx_node *node, demand d)
{
    if (d.digits == ANY)
        return ordinary;
    tx_graph *graph = a->graph;
    const tx_expr *data = node->operands[0], *weights = node->operands[1];
    bool is_shallow = tx_node_points(graph, node, node->inner) <= THIN;
    bool is_narrow = tx_node_points(graph, node, weights->slots & ~(uint64_t)node->inner) <= THIN;
    bool is_small = tx_node_points(graph, node, UINT64_MAX) <= MOST_WORK &&
                    tx_node_points(graph, node, weights->slots) <= MOST_WEIGHTS;
    bool is_cheap = is_shallow || is_narrow || is_small;
    if (d.digits >= NEARLY_EXACT) {
        node->needs_digits = is_cheap || (node->columns && node->columns->largest >= coordinate_size);
        level left = is_shallow ? d.digits : d.digits == EXACT ? NEARLY_EXACT : KEPT;
        return at_least(ordinary, node->needs_digits ? left : ANY);
    }
    /* A divisor that is a weighted sum, as in linear attention, is tiny where its terms are. */
    if (is_magnified(d) && (is_narrow || !node->columns)) {
        node->needs_digits = is_cheap;
        return d;
    }
    node->needs_digits = is_cheap && !follows_product(a, data) && !follows_product(a, weights) &&
                         !(node->columns && node->columns->side == 1 && tx_has_codes(graph, weights));
    return at_least(ordinary, node->needs_digits ? KEPT : ANY);
}

static void walk_product(analysis *a, tx_node *node, demand d)
{
    d = judge_product(a, node, d);
    d = node->columns ? magnify(d, node->columns->largest) : d;
    for (uint32_t side = 0; side < 2; side++)
        if (!node->columns || side != node->columns->side)
            walk_operand(a, node->operands[side], d, is_magnified(d) && !node->needs_digits);
}

static demand of_norm_operand(analysis *a, const tx_node *node, demand d)
{
    if (node->norm < TX_NORM_LAYER)
        return at_least(ordinary, d.digits);
    bool is_kept = d.digits >= NEARLY_EXACT || (d.digits > ANY && !follows_product(a, node->operands[0]));
    return (demand){ is_kept ? KEPT : ANY, 1, true };
}

static void walk_operands(analysis *a, tx_node *node, demand d)
{
    if (node->kind == TX_NODE_CONTRACT) {
        walk_product(a, node, d);
    } else if (node->kind == TX_NODE_REDUCE) {
        bool ranks = node->reduce >= TX_REDUCE_ARG_MIN_FIRST;
        walk_operand(a, node->operands[0], ranks ? at_least(ordinary, COMPARED) : d, false);
    } else if (node->kind == TX_NODE_NORM) {
        walk_operand(a, node->operands[0], of_norm_operand(a, node, d), false);
    } else {
        for (uint32_t i = 0; i < TX_MAX_OPERANDS; i++) {
            bool are_places = node->kind == TX_NODE_ATTENTION && i == TX_OPERAND_V && d.digits == EXACT;
            if (node->operands[i])
                walk_operand(a, node->operands[i], are_places ? d : ordinary, are_places);
        }
    }
}

/* Tiny columns of weights give tiny results. These are the dead channels of a trained network, unless
 * something brings them out. */
static demand walk_store(analysis *a, const tx_node *node, const tx_store *store)
{
    tx_value *value = store->value;
    demand d = a->of_value[value->id];
    bool has_tiny = node->columns && node->columns->has_tiny;
    join(&d, (demand){ ANY, 1, value->port >= 0 });
    value->needs_digits = d.digits > ANY;
    d = walk(a, store->expr, d);
    value->needs_range |= has_tiny && d.is_exposed && value->type == TX_FLOAT32;
    return d;
}

static void walk_node(analysis *a, tx_node *node)
{
    demand on_result = { 0 };
    tx_bounder_enter(a->bounder, node);
    a->is_in_layer_epilogue = node->kind != TX_NODE_MAP && node->kind != TX_NODE_REDUCE;
    for (uint32_t i = 0; i < node->store_count; i++)
        join(&on_result, walk_store(a, node, &node->stores[i]));
    a->is_in_layer_epilogue = false;
    walk_operands(a, node, on_result);
}

void tx_find_digits(tx_bounder *bounder)
{
    tx_graph *graph = bounder->graph;
    analysis a = { .graph = graph,
                   .bounder = bounder,
                   .of_value = TX_NEW(bounder->scratch, demand, graph->values.count),
                   .of_expr = TX_NEW(bounder->scratch, demand, tx_pool_size(graph->pool)) };
    for (size_t i = graph->nodes.count; a.of_value && a.of_expr && i-- > 0;)
        walk_node(&a, graph->nodes.at[i]);
}
