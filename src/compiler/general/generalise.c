/* Takes nodes apart for the general kernels. A sum of floats or a norm of rows gets linear
 * operands and a simple epilogue; maps before it and after it compute whatever else it held. Other norms
 * become reductions and maps. */
#include "compiler/general/finish.h"
#include "compiler/general/products.h"
#include "compiler/kernels/kernels.h"
#include "compiler/kernels/operands.h"
#include "compiler/kernels/packing.h"
#include "compiler/kernels/product/product.h"

#include <string.h>

enum { MOST_INLINE_SPLITS = 4, SHORTEST_SHARED_SUM = 64, MOST_COPIED_TERMS = 1 << 26 };

typedef struct {
    tx_graph *graph;
    tx_pool *pool;
    const tx_target *target;
} splitter;

static void add_any(const splitter *s, tx_node *node);

static void append(const splitter *s, const tx_node *draft, tx_general_kind kind)
{
    tx_node *node = tx_arena_copy(s->graph->arena, draft, sizeof *draft);
    if (!node || !TX_APPEND(s->graph->arena, &s->graph->nodes, node))
        return;
    node->general = kind;
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].value->producer = node;
}

/* ---- New tensors ---- */

/* Makes a store of `e` to a new tensor that has these axes of the node, after one of `leading` if that is
 * over 1. */
static tx_store new_store(const splitter *s, const tx_node *node, const tx_axes *axes, uint32_t leading,
                          const tx_expr *e)
{
    tx_dims shape = { leading > 1, { tx_int(s->pool, leading) } },
            index = { leading > 1, { tx_int(s->pool, 0) } };
    for (uint32_t i = 0; i < axes->count; i++) {
        shape.at[shape.rank++] = node->axes.at[axes->at[i]];
        index.at[index.rank++] = tx_var(s->pool, axes->at[i], node->axes.at[axes->at[i]]);
    }
    return (tx_store){ tx_graph_add_value(s->graph, TX_FLOAT32, &shape), index, e };
}

static const tx_expr *load_of(const splitter *s, const tx_store *store)
{
    return tx_graph_load(s->graph, store->value, &store->index);
}

static bool has_room(const splitter *s, const tx_node *node, const tx_axes *axes, uint32_t leading)
{
    const tx_expr *count = tx_mul(s->pool, tx_axes_steps(s->pool, node, axes, 1), tx_int(s->pool, leading));
    return tx_is_countable(s->pool, count) &&
           tx_holds(s->pool,
                    tx_less(s->pool, count,
                            tx_int(s->pool, (int64_t)(s->target->max_alloc_bytes / sizeof(float)) - 64)));
}

/* A map over some of the node's axes, which keep their numbers. It has the node's stores. */
static tx_node map_over(const splitter *s, const tx_node *node, uint32_t axes)
{
    tx_node map = *node;
    map.kind = TX_NODE_MAP;
    map.inner = 0;
    map.result = NULL;
    memset((void *)map.operands, 0, sizeof map.operands);
    for (uint32_t axis = 0; axis < map.axes.rank; axis++)
        map.axes.at[axis] = axes >> axis & 1 ? map.axes.at[axis] : tx_int(s->pool, 1);
    return map;
}

/* Adds a map that computes `e`, with its axes in this order, and gives a load of the result. */
static const tx_expr *copy_of(const splitter *s, const tx_node *node, const tx_axes *axes, const tx_expr *e)
{
    tx_node map = map_over(s, node, axes->mask);
    uint32_t place = 0;
    for (uint32_t axis = 0; axis < map.axes.rank; axis++)
        if (!(axes->mask >> axis & 1))
            map.order[place++] = (uint8_t)axis;
    memcpy(&map.order[place], axes->at, axes->count);
    map.stores[0] = new_store(s, node, axes, 1, e);
    map.store_count = 1;
    append(s, &map, TX_GENERAL_INTERPRETED);
    return load_of(s, map.stores);
}

/* Adds the node's stores as a map, in which `result` takes the place of the node's own. */
static void add_epilogue(const splitter *s, const tx_node *node, uint32_t axes, const tx_expr *result)
{
    tx_node map = map_over(s, node, axes);
    for (uint32_t i = 0; i < map.store_count; i++)
        map.stores[i].expr = tx_replace(s->pool, map.stores[i].expr, node->result, result);
    append(s, &map, TX_GENERAL_INTERPRETED);
}

/* ---- Sums ---- */

/* The axes of an operand, with those fastest along which its kernel reads. */
static tx_axes axes_to_copy(const tx_node *node, const tx_expr *operand, bool is_matrix)
{
    uint32_t fastest = is_matrix ? node->inner : ~node->inner;
    if (node->kind == TX_NODE_REDUCE)
        return tx_axes_of(node, (uint32_t)operand->slots);
    tx_axes axes = tx_axes_of(node, (uint32_t)operand->slots & ~fastest);
    const tx_axes rest = tx_axes_of(node, (uint32_t)operand->slots & fastest);
    tx_axes_append(&axes, &rest);
    return axes;
}

/* Only the first operand may have bounds. Copying one is worth it if each element is then read several times,
 * or if a team can then share a long sum. False if the interpreter should take the whole node. */
static bool make_linear(const splitter *s, tx_node *node, bool is_matrix)
{
    uint32_t count = node->kind == TX_NODE_CONTRACT ? 2 : 1;
    double points = tx_node_points(s->graph, node, UINT64_MAX);
    bool is_long =
        tx_node_points(s->graph, node, node->inner) >= SHORTEST_SHARED_SUM && points <= MOST_COPIED_TERMS;
    bool is_linear[2] = { true, true };
    for (uint32_t i = 0; i < count; i++) {
        tx_linear_access access;
        is_linear[i] =
            tx_find_linear_load(s->graph, node->operands[i], &access) && (i == 0 || !access.bound_count);
        const tx_axes axes = axes_to_copy(node, node->operands[i], is_matrix);
        if (!is_linear[i] && ((!is_long && 2 * tx_node_points(s->graph, node, axes.mask) > points) ||
                              !has_room(s, node, &axes, 1)))
            return false;
    }
    for (uint32_t i = 0; i < count; i++) {
        const tx_axes axes = axes_to_copy(node, node->operands[i], is_matrix);
        if (!is_linear[i])
            node->operands[i] = copy_of(s, node, &axes, node->operands[i]);
    }
    return true;
}

/* Adds the splits of a sum, which lie along the first index of `parts`, and then the node's own stores. */
static void join_splits(const splitter *s, const tx_node *node, tx_store parts, uint32_t splits)
{
    if (splits <= MOST_INLINE_SPLITS) {
        const tx_expr *sum = load_of(s, &parts);
        for (uint32_t i = 1; i < splits; i++) {
            parts.index.at[0] = tx_int(s->pool, i);
            sum = tx_add(s->pool, sum, load_of(s, &parts));
        }
        add_epilogue(s, node, ~node->inner, sum);
        return;
    }
    tx_node join = map_over(s, node, ~node->inner);
    uint32_t axis = (uint32_t)__builtin_ctz(node->inner);
    join.kind = TX_NODE_REDUCE;
    join.reduce = TX_REDUCE_SUM;
    join.inner = node->inner;
    join.result = node->result;
    join.axes.at[axis] = tx_int(s->pool, splits);
    parts.index.at[0] = tx_var(s->pool, axis, join.axes.at[axis]);
    join.operands[0] = load_of(s, &parts);
    add_any(s, &join);
}

static void add_sum(const splitter *s, tx_node *node)
{
    if (node->kind == TX_NODE_CONTRACT && tx_graph_is_constant(s->graph, node->operands[1]))
        node->operands[1] = tx_weights_as_packed(s->graph, s->target, TX_PRECISION_F32, node);
    uint32_t splits = node->kind == TX_NODE_CONTRACT ? tx_count_matrix_splits(s->pool, s->target, node) : 0;
    tx_general_kind kind = splits ? TX_GENERAL_MATRIX : TX_GENERAL_DIRECT;
    const tx_axes outer = tx_axes_of(node, ~node->inner), inner = tx_axes_of(node, node->inner);
    node->splits = splits = splits && outer.count < TX_MAX_AXES ? splits : 1;
    if (!tx_is_countable(s->pool, tx_axes_steps(s->pool, node, &inner, 1)) ||
        !has_room(s, node, &outer, splits) || !make_linear(s, node, kind == TX_GENERAL_MATRIX)) {
        append(s, node, TX_GENERAL_INTERPRETED);
        return;
    }
    if (splits == 1 && tx_find_finish(s->graph, node, &(tx_finish){ 0 })) {
        append(s, node, kind);
        return;
    }
    tx_node core = *node;
    core.stores[0] = new_store(s, node, &outer, splits, node->result);
    core.store_count = 1;
    append(s, &core, kind);
    join_splits(s, node, core.stores[0], splits);
}

/* ---- Norms ---- */

static const tx_expr *statistic(const splitter *s, const tx_node *norm, tx_reduce_kind kind,
                                const tx_expr *term)
{
    const tx_axes outer = tx_axes_of(norm, ~norm->inner);
    tx_node node = *norm;
    node.kind = TX_NODE_REDUCE;
    node.reduce = kind;
    node.operands[0] = term;
    node.stores[0] = new_store(s, norm, &outer, 1, norm->result);
    node.store_count = 1;
    const tx_expr *load = load_of(s, node.stores);
    add_any(s, &node);
    return load;
}

/* The largest element adds 1 to the sum of the powers, which would round the small ones away. */
static const tx_expr *log_of_sum(const splitter *s, const tx_node *norm, const tx_expr *shifted)
{
    tx_pool *pool = s->pool;
    const tx_expr *zero = tx_number(pool, TX_FLOAT32, 0), *one = tx_number(pool, TX_FLOAT32, 1);
    const tx_expr *is_largest = tx_equal(pool, shifted, zero);
    const tx_expr *rest = statistic(s, norm, TX_REDUCE_SUM,
                                    tx_select(pool, is_largest, zero, tx_unary(pool, TX_OP_EXP, shifted)));
    const tx_expr *ties = statistic(s, norm, TX_REDUCE_SUM, tx_select(pool, is_largest, one, zero));
    return tx_unary(pool, TX_OP_LOG1P, tx_add(pool, rest, tx_sub(pool, ties, one)));
}

static const tx_expr *normalised(const splitter *s, const tx_node *norm, const tx_axes *all)
{
    tx_pool *pool = s->pool;
    const tx_axes inner = tx_axes_of(norm, norm->inner);
    const tx_expr *count = tx_cast(pool, TX_FLOAT32, tx_axes_steps(pool, norm, &inner, 1)),
                  *x = norm->operands[0];
    if (norm->norm == TX_NORM_SOFTMAX || norm->norm == TX_NORM_LOG_SOFTMAX) {
        x = tx_sub(pool, x, statistic(s, norm, TX_REDUCE_MAX, x));
        if (norm->norm == TX_NORM_LOG_SOFTMAX)
            return tx_sub(pool, x, log_of_sum(s, norm, x));
        x = copy_of(s, norm, all, tx_unary(pool, TX_OP_EXP, x));
        return tx_binary(pool, TX_OP_DIV, x, statistic(s, norm, TX_REDUCE_SUM, x));
    }
    if (norm->norm == TX_NORM_LAYER)
        x = copy_of(s, norm, all,
                    tx_sub(pool, x, tx_binary(pool, TX_OP_DIV, statistic(s, norm, TX_REDUCE_SUM, x), count)));
    const tx_expr *variance =
        tx_binary(pool, TX_OP_DIV, statistic(s, norm, TX_REDUCE_SUM, tx_mul(pool, x, x)), count);
    return tx_mul(pool, x, tx_row_scale(pool, norm, variance));
}

static bool is_plain_load(const splitter *s, const tx_expr *e)
{
    tx_linear_access access;
    return tx_find_linear_load(s->graph, e, &access) && !access.bound_count;
}

typedef struct {
    const splitter *splitter;
    const tx_expr *result, *product, *factor;
} factor_search;

static void note_factor(void *context, const tx_expr *e)
{
    factor_search *search = context;
    for (int side = 0; side < 2 && e->op == TX_OP_MUL; side++)
        if (e->args[side] == search->result && is_plain_load(search->splitter, e->args[!side]))
            *search = (factor_search){ search->splitter, search->result, e, e->args[!side] };
}

/* A tensor that multiplies the result wherever that is used becomes a second operand. */
static void take_factor(const splitter *s, tx_node *norm)
{
    factor_search search = { .splitter = s, .result = norm->result };
    const tx_expr *whole = norm->stores[0].expr;
    tx_visit(s->pool, whole, note_factor, &search);
    const tx_expr *rest = search.factor ? tx_replace(s->pool, whole, search.product, norm->result) : NULL;
    if (rest && tx_replace(s->pool, rest, norm->result, search.product) == whole) {
        norm->operands[1] = search.factor;
        norm->stores[0].expr = rest;
    }
}

static void add_norm(const splitter *s, tx_node *norm, const tx_axes *all)
{
    if (!is_plain_load(s, norm->operands[0]))
        norm->operands[0] = copy_of(s, norm, all, norm->operands[0]);
    if (norm->norm == TX_NORM_LOG_SOFTMAX || tx_axes_of(norm, norm->inner).count != 1) {
        add_epilogue(s, norm, ~0U, normalised(s, norm, all));
        return;
    }
    tx_node core = *norm;
    take_factor(s, &core);
    bool is_whole = tx_find_finish(s->graph, &core, &(tx_finish){ 0 });
    if (!is_whole) {
        core.operands[1] = NULL;
        core.stores[0] = new_store(s, norm, all, 1, norm->result);
        core.store_count = 1;
    }
    append(s, &core, TX_GENERAL_DIRECT);
    if (!is_whole)
        add_epilogue(s, norm, ~0U, load_of(s, core.stores));
}

/* ---- Nodes ---- */

/* A sum of squares is a contraction of a tensor with itself. */
static void see_product(tx_node *node)
{
    const tx_expr *term = node->operands[0];
    if (node->reduce == TX_REDUCE_SUM && term->op == TX_OP_MUL && term->args[0]->op == TX_OP_LOAD &&
        term->args[0] == term->args[1]) {
        node->kind = TX_NODE_CONTRACT;
        node->operands[0] = node->operands[1] = term->args[0];
    }
}

static void add_any(const splitter *s, tx_node *node)
{
    const tx_axes all = tx_axes_of(node, ~0U);
    bool is_float_reduction =
        node->kind == TX_NODE_REDUCE && node->operands[0]->type == TX_FLOAT32 && !node->check;
    if (is_float_reduction)
        see_product(node);
    if (node->kind == TX_NODE_CONTRACT ||
        (is_float_reduction && (node->reduce == TX_REDUCE_SUM || node->reduce == TX_REDUCE_MAX)))
        add_sum(s, node);
    else if (node->kind != TX_NODE_NORM)
        append(s, node, TX_GENERAL_INTERPRETED);
    else if (has_room(s, node, &all, 1))
        add_norm(s, node, &all);
    else
        append(s, node, TX_GENERAL_NONE);
}

typedef struct {
    const splitter *splitter;
    bool suits;
} survey;

static void survey_tensor(survey *s, const tx_value *value)
{
    tx_pool *pool = s->splitter->pool;
    s->suits = s->suits && !value->layout.is_image && value->stored != TX_FLOAT64 &&
               tx_is_countable(pool, tx_layout_size(pool, &value->layout, &value->shape).at[0]);
}

static void survey_operation(void *context, const tx_expr *e)
{
    survey *s = context;
    s->suits &= e->type != TX_FLOAT64;
    if (e->op == TX_OP_LOAD)
        survey_tensor(s, tx_graph_source(s->splitter->graph, e));
}

static bool suits(const splitter *owner, const tx_node *node)
{
    survey s = { owner, node->kind <= TX_NODE_NORM };
    for (size_t i = 0; i < TX_MAX_OPERANDS && node->operands[i]; i++)
        tx_visit(owner->pool, node->operands[i], survey_operation, &s);
    for (size_t i = 0; i < node->store_count; i++) {
        tx_visit(owner->pool, node->stores[i].expr, survey_operation, &s);
        survey_tensor(&s, node->stores[i].value);
    }
    return s.suits;
}

void tx_generalise(tx_graph *graph, const tx_target *target)
{
    const splitter s = { graph, graph->pool, target };
    tx_node *const *nodes = graph->nodes.at;
    size_t count = graph->nodes.count;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    for (size_t i = 0; i < count && tx_graph_status(graph, NULL) == TX_OK; i++) {
        bool is_empty = tx_is_int(tx_dims_product(graph->pool, &nodes[i]->stores[0].value->shape), 0);
        if (!is_empty && suits(&s, nodes[i]))
            add_any(&s, nodes[i]);
        else
            (void)TX_APPEND(graph->arena, &graph->nodes, nodes[i]);
    }
}
