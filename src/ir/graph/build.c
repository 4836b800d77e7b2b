/* The primitives. Each request becomes the cheapest thing that serves: literal elements, a view, a constant
 * evaluated on demand, or a node for the device. */
#include "ir/graph/internal.h"

enum { MAX_FORMULA_NODES = 64, MAX_INDEX_NODES = 256, MAX_FOLDED_WORK = 1 << 26 };

/* ---- From a draft of a node to its value ---- */

static tx_node draft_map(const tx_dims *shape, const tx_expr *body)
{
    return (tx_node){ .kind = TX_NODE_MAP, .axes = *shape, .stores[0].expr = body, .store_count = 1 };
}

static uint64_t hash_draft(const tx_node *draft, tx_dtype type, const tx_dims *shape, const tx_expr *body)
{
    uint64_t hash = tx_hash_dims(tx_hash_dims(type, shape), &draft->axes);
    hash = tx_hash_word(hash, (uint64_t)draft->kind << 16 | (uint64_t)draft->reduce << 8 | draft->norm);
    hash = tx_hash_bytes(tx_hash_word(hash, draft->inner), &draft->epsilon, sizeof draft->epsilon);
    return tx_hash_word(hash, body->hash);
}

static tx_value *add_produced(tx_graph *graph, tx_value_kind kind, const tx_node *draft, tx_dtype type,
                              const tx_dims *shape)
{
    tx_node *node = TX_NEW(graph->arena, tx_node, 1);
    tx_value *value = tx_graph_new_value(graph, kind, type, shape);
    if (!node || !value || (kind == TX_VALUE_COMPUTED && !TX_APPEND(graph->arena, &graph->nodes, node)))
        return NULL;
    *node = *draft;
    node->stores[0].value = value;
    node->stores[0].index = tx_dims_vars(graph->pool, shape, 0);
    for (uint32_t axis = 0; axis < TX_MAX_AXES; axis++)
        node->order[axis] = (uint8_t)axis;
    tx_node_add_origin(graph, node, graph->origin);
    value->producer = node;
    return value;
}

static tx_value *add_computed(tx_graph *graph, const tx_node *draft, tx_dtype type, const tx_dims *shape)
{
    tx_value *value = add_produced(graph, TX_VALUE_COMPUTED, draft, type, shape);
    if (!value)
        return graph->state->harmless;
    tx_provenance provenance = tx_graph_provenance(graph, tx_node_body(graph, draft));
    tx_record_of(graph, value)->provenance = provenance > TX_FROM_SIZES ? provenance : TX_FROM_SIZES;
    return value;
}

/* Names a load's tensor by its key, which means the same in every graph. */
static const tx_expr *load_by_key(void *context, const tx_expr *e)
{
    tx_graph *graph = context;
    if (e->op != TX_OP_LOAD)
        return e;
    tx_dims index = tx_access_index(e);
    index.at[index.rank++] = tx_int(graph->pool, (int64_t)tx_graph_source(graph, e)->key);
    return tx_access(graph->pool, TX_OP_READ, e->type, 1, 0, e->args[0], &index);
}

static tx_value *add_lazy(tx_graph *graph, const tx_node *draft, tx_dtype type, const tx_dims *shape)
{
    tx_value *value = add_produced(graph, TX_VALUE_CONSTANT, draft, type, shape);
    if (!value)
        return graph->state->harmless;
    value->key = hash_draft(draft, type, shape,
                            tx_rewrite(graph->pool, tx_node_body(graph, draft), load_by_key, graph));
    return value;
}

static tx_value *add_folded(tx_graph *graph, const tx_node *draft, tx_dtype type, const tx_dims *shape)
{
    int64_t bytes = tx_dims_count(shape) * (int64_t)tx_dtype_size(type);
    if (bytes > TX_MAX_FOLDED_BYTES)
        return tx_graph_fail(graph, TX_UNSUPPORTED,
                             "folding would make a constant of %.1f GiB, over the limit of 2 GiB",
                             (double)bytes * 0x1p-30);
    return add_lazy(graph, draft, type, shape);
}

typedef tx_value *build_fn(tx_graph *graph, const tx_node *draft, tx_dtype type, const tx_dims *shape);

/* Builds a draft, unless the same was asked for before. */
static tx_value *build_once(tx_graph *graph, build_fn *build, const tx_node *draft, tx_dtype type,
                            const tx_dims *shape)
{
    if (!tx_graph_admits(graph, type, shape))
        return graph->state->harmless;
    tx_dtype given = draft->stores[0].expr->type;
    if (given != tx_dtype_computed(type))
        return tx_graph_fail(graph, TX_MALFORMED, "a tensor of %s is computed as %s", tx_dtype_name(type),
                             tx_dtype_name(given));
    uint64_t recipe = hash_draft(draft, type, shape, tx_node_body(graph, draft));
    tx_value *value = tx_graph_recall(graph, recipe);
    if (value && value->producer)
        tx_node_add_origin(graph, value->producer, graph->origin);
    if (value)
        return value;
    if (tx_dims_empty(shape))
        return tx_graph_remember(graph, recipe,
                                 tx_graph_view(graph, type, shape, tx_number(graph->pool, type, 0)));
    return tx_graph_remember(graph, recipe, build(graph, draft, type, shape));
}

/* ---- Maps ---- */

typedef struct {
    int nodes, loads;
    bool slow;
} cost;

static void add_cost(void *context, const tx_expr *e)
{
    cost *total = context;
    total->nodes++;
    total->loads += e->op == TX_OP_LOAD;
    total->slow |= e->op == TX_OP_POW || (e->op >= TX_OP_SQRT && e->op <= TX_OP_GELU_TANH);
}

/* What a view of `body` would hold, or NULL if the tensor is better stored. */
static const tx_expr *as_view(tx_graph *graph, tx_dtype type, const tx_expr *body)
{
    if (body->op != TX_OP_LOAD && body->has & TX_HAS_LOAD)
        return NULL;
    cost total = { 0 };
    tx_visit(graph->pool, body, add_cost, &total);
    if (body->op != TX_OP_LOAD)
        return total.nodes <= MAX_FORMULA_NODES && !total.slow ? tx_cast(graph->pool, type, body) : NULL;
    bool rounds = type != body->type && type != tx_graph_source(graph, body)->type;
    return total.loads == 1 && total.nodes <= MAX_INDEX_NODES && !rounds ? body : NULL;
}

/* A view of a tensor without the axes that `body` ignores; NULL if there are none. */
static tx_value *as_broadcast(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_expr *body)
{
    tx_dims smaller = *shape;
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        if (!(body->slots >> axis & 1) && shape->at[axis]->hi > 1)
            smaller.at[axis] = tx_int(graph->pool, 1);
    if (tx_dims_same(&smaller, shape))
        return NULL;
    tx_dims index = tx_dims_vars(graph->pool, &smaller, 0);
    const tx_value *core = tx_graph_map(graph, type, &smaller, body);
    return tx_graph_view(graph, type, shape, tx_graph_load(graph, core, &index));
}

static tx_value *build_map(tx_graph *graph, const tx_node *draft, tx_dtype type, const tx_dims *shape)
{
    const tx_expr *body = draft->stores[0].expr;
    int64_t count = tx_dims_count(shape);
    tx_value *value = NULL;
    /* More floats than a shape has are no scales, but such as a position's angles, which make a long formula.
     */
    bool is_table = count > TX_MAX_RANK && tx_dtype_is_float(type) && !tx_graph_is_constant(graph, body);
    if (count >= 0 && count <= TX_SMALL_ELEMENTS && !is_table &&
        tx_graph_provenance(graph, body) <= TX_FROM_SIZES)
        value = tx_graph_fold(graph, draft, type, shape);
    if (value)
        return value;
    const tx_expr *view = as_view(graph, type, body);
    value = view ? tx_graph_view(graph, type, shape, view) : as_broadcast(graph, type, shape, body);
    if (value)
        return value;
    if (count >= 0 && tx_graph_is_constant(graph, body))
        return add_folded(graph, draft, type, shape);
    return add_computed(graph, draft, type, shape);
}

tx_value *tx_graph_map(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_expr *body)
{
    tx_node draft = draft_map(shape, body);
    return build_once(graph, build_map, &draft, type, shape);
}

void tx_graph_add_check(tx_graph *graph, const tx_dims *shape, const tx_expr *index, const tx_check *check)
{
    tx_node draft = draft_map(shape, index);
    uint64_t recipe = tx_hash_word(hash_draft(&draft, TX_INT64, shape, index), check->lowest->hash);
    recipe = tx_hash_word(recipe, check->highest->hash);
    if (tx_graph_recall(graph, recipe) || !tx_graph_admits(graph, TX_INT64, shape))
        return;
    draft.check = tx_arena_copy(graph->arena, check, sizeof *check);
    (void)tx_graph_remember(graph, recipe, add_computed(graph, &draft, TX_INT64, shape));
}

tx_value *tx_graph_table(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_expr *body)
{
    if (tx_dims_count(shape) < 0 || !tx_graph_is_constant(graph, body))
        return tx_graph_fail(graph, TX_UNSUPPORTED, "a table of weights is not constant");
    tx_node draft = draft_map(shape, body->type == tx_dtype_computed(type)
                                         ? body
                                         : tx_cast(graph->pool, tx_dtype_computed(type), body));
    tx_value *table = add_lazy(graph, &draft, type, shape);
    tx_record_of(graph, table)->inspected = true;
    return table;
}

static void append_output(tx_graph *graph, const char *name, tx_value *value)
{
    if (!value || !TX_APPEND(graph->arena, &graph->outputs, value))
        return;
    value->name = name;
    value->port = (int32_t)graph->outputs.count - 1;
}

void tx_graph_output_copy(tx_graph *graph, const char *name, const tx_value *value)
{
    tx_dims index = tx_dims_vars(graph->pool, &value->shape, 0);
    tx_node copy = draft_map(&value->shape, tx_graph_load(graph, value, &index));
    append_output(graph, name, add_produced(graph, TX_VALUE_COMPUTED, &copy, value->type, &value->shape));
}

void tx_graph_output(tx_graph *graph, const char *name, tx_value *value)
{
    if (value->kind == TX_VALUE_COMPUTED && value->port < 0)
        append_output(graph, name, value);
    else
        tx_graph_output_copy(graph, name, value);
}

/* ---- Reductions, contractions and norms ---- */

static tx_value *build_combination(tx_graph *graph, const tx_node *draft, tx_dtype type, const tx_dims *shape)
{
    tx_pool *pool = graph->pool;
    const tx_expr *body = tx_node_body(graph, draft);
    tx_dims inner = tx_node_inner_extents(draft);
    bool empty = tx_dims_empty(&inner);
    if (empty || tx_dims_count(&inner) == 1) {
        if (draft->reduce > TX_REDUCE_MAX)
            body = tx_int(pool, 0);
        else if (empty)
            body = tx_const(pool, body->type, tx_reduce_identity(draft->reduce, body->type));
        return tx_graph_map(graph, type, shape, body);
    }
    if (draft->reduce == TX_REDUCE_SUM && body->op == TX_OP_CONST && !tx_dtype_is_float(body->type) &&
        body->type != TX_BOOL) {
        const tx_dims terms = tx_node_inner_extents(draft); /* such as the length of a mask of ones */
        return tx_graph_map(graph, type, shape,
                            tx_mul(pool, body, tx_cast(pool, body->type, tx_dims_product(pool, &terms))));
    }
    int64_t work = tx_dims_count(&draft->axes);
    if (work >= 0 && tx_graph_is_constant(graph, body))
        return (work <= MAX_FOLDED_WORK ? add_folded : add_computed)(graph, draft, type, shape);
    tx_value *value =
        tx_graph_provenance(graph, body) <= TX_FROM_SIZES ? tx_graph_fold(graph, draft, type, shape) : NULL;
    return value ? value : add_computed(graph, draft, type, shape);
}

static void set_axes(tx_node *draft, const tx_dims *shape, const tx_dims *inner)
{
    draft->axes = *shape;
    for (uint32_t axis = 0; axis < inner->rank; axis++) {
        draft->inner |= 1U << draft->axes.rank;
        draft->axes.at[draft->axes.rank++] = inner->at[axis];
    }
}

static tx_value *combine(tx_graph *graph, tx_node *draft, tx_dtype type, const tx_dims *shape,
                         const tx_dims *inner)
{
    if (shape->rank + inner->rank > TX_MAX_AXES)
        return tx_graph_fail(graph, TX_UNSUPPORTED, "a loop nest of %u axes is over the limit of %d",
                             (unsigned)(shape->rank + inner->rank), TX_MAX_AXES);
    if (!tx_graph_admits(graph, type, inner))
        return graph->state->harmless;
    set_axes(draft, shape, inner);
    tx_dtype result = draft->reduce > TX_REDUCE_MAX ? TX_INT64 : draft->operands[0]->type;
    result = draft->kind == TX_NODE_CONTRACT && type == TX_INT32 ? type : result;
    draft->result = draft->stores[0].expr = tx_register(graph->pool, TX_RESULT_REGISTER, result);
    draft->store_count = 1;
    return build_once(graph, build_combination, draft, type, shape);
}

tx_value *tx_graph_reduce(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                          tx_reduce_kind kind, const tx_expr *body)
{
    tx_node draft = { .kind = TX_NODE_REDUCE, .operands = { body }, .reduce = kind };
    return combine(graph, &draft, type, shape, inner);
}

tx_value *tx_graph_contract(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                            const tx_expr *a, const tx_expr *b)
{
    if (a->type != TX_FLOAT32 || b->type != TX_FLOAT32)
        return tx_graph_reduce(graph, type, shape, inner, TX_REDUCE_SUM, tx_mul(graph->pool, a, b));
    tx_node draft = { .kind = TX_NODE_CONTRACT, .operands = { a, b } };
    return combine(graph, &draft, type, shape, inner);
}

tx_value *tx_graph_norm(tx_graph *graph, tx_norm_kind kind, const tx_value *x, uint32_t axes, double epsilon)
{
    if (!tx_dtype_is_float(x->type))
        return tx_graph_fail(graph, TX_MALFORMED, "a tensor of %s cannot be normalised",
                             tx_dtype_name(x->type));
    tx_dims index = tx_dims_vars(graph->pool, &x->shape, 0);
    const tx_expr *result = tx_register(graph->pool, TX_RESULT_REGISTER, x->type);
    tx_node draft = { .kind = TX_NODE_NORM,
                      .axes = x->shape,
                      .inner = axes & ((1U << x->shape.rank) - 1),
                      .operands = { tx_graph_load(graph, x, &index) },
                      .result = result,
                      .norm = kind,
                      .epsilon = epsilon,
                      .stores[0].expr = result,
                      .store_count = 1 };
    return build_once(graph, add_computed, &draft, x->type, &x->shape);
}

tx_value *tx_graph_serial(tx_graph *graph, tx_node_kind kind, const tx_dims *shape, const tx_dims *inner,
                          const tx_expr *const *operands)
{
    tx_dtype type = kind == TX_NODE_RECUR ? TX_FLOAT32 : TX_BOOL;
    if (tx_dims_empty(shape))
        return tx_graph_map(graph, type, shape, tx_number(graph->pool, type, 0));
    const tx_expr *result = tx_register(graph->pool, TX_RESULT_REGISTER, type);
    tx_node draft = { .kind = kind, .result = result, .stores[0].expr = result, .store_count = 1 };
    set_axes(&draft, shape, inner);
    for (uint32_t i = 0; i < TX_SERIAL_OPERANDS; i++)
        draft.operands[i] = operands[i];
    tx_value *value = add_produced(graph, TX_VALUE_COMPUTED, &draft, type, shape);
    return value ? value : graph->state->harmless;
}
