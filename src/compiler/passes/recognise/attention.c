/* Attention, from a product of queries and keys, any maps, a softmax, and a product with the values. The
 * second product is rewritten in place: its inner axis is the key, and it gains an axis for the depth. */
#include "compiler/passes/recognise/match.h"
#include "compiler/passes/recognise/recognise.h"

#include <math.h>

enum {
    MIN_EXTENT = 2,
    MAX_EXTENT = 128,
    MAX_WARPGROUP_EXTENT = 256,
    MAX_DISTANCE = 512,
    MAX_PRODUCTS_TRIED = 8
};

/* By value. */
typedef struct {
    uint32_t readers; /* nodes, and the caller of the model */
    const tx_node *last_reader;
    size_t place;   /* of its producer among the nodes */
    uint32_t stamp; /* of the last attempt in which maps led to it from the first product */
} usage;

typedef struct {
    tx_graph *graph;
    usage *usages;
    uint32_t stamp;
    int64_t largest_head;
} pass;

typedef struct {
    pass *pass;
    tx_match match;
    tx_node node; /* what the second product will become */
    const tx_node *first;
    const tx_expr *scores; /* the load of the first product's result */
    int budget;            /* of maps to inline, as a chain may fork and join */
    bool failed;
} pattern;

static bool suits_a_tile(const pass *s, const tx_expr *extent)
{
    return extent->op == TX_OP_CONST && extent->value.i >= MIN_EXTENT && extent->value.i <= s->largest_head;
}

/* -1 unless there is exactly one. */
static int only_axis(uint64_t axes)
{
    return axes && !(axes & (axes - 1)) ? __builtin_ctzll(axes) : -1;
}

/* ---- Who reads what ---- */

typedef struct {
    usage *usages;
    const tx_node *reader;
    uint32_t step;
} tally;

static void tally_load(void *context, const tx_expr *load)
{
    const tally *t = context;
    usage *u = &t->usages[load->value.i];
    u->readers += u->last_reader != t->reader ? t->step : 0;
    u->last_reader = t->reader;
}

static void forget_reader(void *context, const tx_expr *load)
{
    ((usage *)context)[load->value.i].last_reader = NULL;
}

/* Adds a node to the readers of all that it loads, or with a `sign` of -1 takes it away. */
static void count_reads(pass *s, const tx_node *node, int sign)
{
    tally t = { s->usages, node, (uint32_t)sign };
    tx_node_visit_loads(s->graph, node, tally_load, &t);
    tx_node_visit_loads(s->graph, node, forget_reader, s->usages);
}

static void count_swap(pattern *p, const tx_node *second, int sign)
{
    for (uint32_t i = 0; i < p->match.count; i++)
        count_reads(p->pass, p->match.nodes[i], -sign);
    count_reads(p->pass, second, -sign);
    count_reads(p->pass, &p->node, sign);
}

/* Whether the matched nodes would be left with no reader. */
static bool frees_its_parts(pattern *p, const tx_node *second)
{
    bool unread = true;
    count_swap(p, second, 1);
    for (uint32_t i = 0; i < p->match.count; i++)
        unread &= p->pass->usages[p->match.nodes[i]->stores[0].value->id].readers == 0;
    count_swap(p, second, -1);
    return unread;
}

/* ---- From the second product back to the softmax ---- */

static bool is_zero(const tx_expr *e)
{
    return e->op == TX_OP_CONST && e->value.f == 0;
}

/* Passes over casts, and over where(isnan(p), 0, p). NULL at any other map. */
static const tx_expr *skip_after_softmax(pattern *p, const tx_expr *e)
{
    for (const tx_expr *body; (body = tx_match_open(&p->match, e)) != e;) {
        if (body->op == TX_OP_SELECT && is_zero(body->args[1])) {
            const tx_expr *test = tx_match_open(&p->match, body->args[0]);
            if (test->op != TX_OP_IS_NAN || test->args[0] != body->args[2])
                return NULL;
            p->node.attention.zero_masked_rows = true;
            body = body->args[2];
        }
        e = body->op == TX_OP_ROUND_HALF || body->op == TX_OP_ROUND_BFLOAT ? body->args[0] : body;
    }
    return e;
}

/* The softmax's operand, if `weights` loads a softmax whose rows run along the key. */
static const tx_expr *enter_softmax(pattern *p, const tx_expr *weights)
{
    const tx_node *norm = tx_match_producer(&p->match, weights, TX_NODE_NORM);
    int row = norm && norm->norm == TX_NORM_SOFTMAX ? only_axis(tx_match_long_inner(norm)) : -1;
    if (row < 0)
        return NULL;
    uint32_t key = p->node.attention.key;
    tx_dims index = tx_access_index(weights);
    if (index.at[row]->op != TX_OP_VAR ||
        index.at[row] != tx_var(p->match.graph->pool, key, norm->axes.at[row]))
        return NULL;
    for (uint32_t axis = 0; axis < index.rank; axis++)
        if (axis != (uint32_t)row && index.at[axis]->slots >> key & 1)
            return NULL;
    return tx_graph_expand(p->match.graph, weights, norm->operands[0]);
}

/* ---- From the softmax back to the first product ---- */

typedef struct {
    const pass *pass;
    bool found;
} stamp_search;

static void find_stamp(void *context, const tx_expr *load)
{
    stamp_search *search = context;
    search->found |= search->pass->usages[load->value.i].stamp == search->pass->stamp;
}

/* Stamps the result of the node at `first`, and of the maps before `end` that follow from it. */
static void stamp_chain(pass *s, size_t first, size_t end)
{
    s->stamp++;
    for (size_t i = first; i < end; i++) {
        const tx_node *node = s->graph->nodes.at[i];
        stamp_search search = { s, i == first };
        if (node->kind == TX_NODE_MAP)
            tx_node_visit_loads(s->graph, node, find_stamp, &search);
        if (search.found)
            s->usages[node->stores[0].value->id].stamp = s->stamp;
    }
}

/* Inlines the stamped maps, and puts the result register for the first product. */
static const tx_expr *inline_chain(void *context, const tx_expr *e)
{
    pattern *p = context;
    if (p->failed || e->op != TX_OP_LOAD || p->pass->usages[e->value.i].stamp != p->pass->stamp)
        return e;
    const tx_expr *body = tx_match_open(&p->match, e);
    if (body != e && p->budget-- > 0)
        return tx_rewrite(p->match.graph->pool, body, inline_chain, p);
    p->failed = !tx_match_producer(&p->match, e, TX_NODE_CONTRACT) || (p->scores && p->scores != e);
    p->scores = e;
    return p->failed ? e : p->node.result;
}

static uint8_t add_axis(tx_node *node, const tx_expr *extent)
{
    node->axes.at[node->axes.rank] = extent;
    return (uint8_t)node->axes.rank++;
}

static bool take_queries_and_keys(pattern *p)
{
    tx_node *node = &p->node;
    int depth = only_axis(tx_match_long_inner(p->first));
    if (depth < 0 || !suits_a_tile(p->pass, p->first->axes.at[depth]))
        return false;
    node->attention.depth = add_axis(node, p->first->axes.at[depth]);
    node->inner = 1U << node->attention.key | 1U << node->attention.depth;
    tx_dims inner = { 1, { tx_var(p->match.graph->pool, node->attention.depth, p->first->axes.at[depth]) } };
    const tx_expr *a = tx_match_operand(&p->match, p->scores, 0, &inner);
    const tx_expr *b = tx_match_operand(&p->match, p->scores, 1, &inner);
    if (!a || !b)
        return false;
    bool swapped = a->slots >> node->attention.key & 1;
    node->operands[TX_OPERAND_Q] = swapped ? b : a;
    node->operands[TX_OPERAND_K] = swapped ? a : b;
    return !(node->operands[TX_OPERAND_Q]->slots >> node->attention.key & 1);
}

/* The longest axis that K and V ignore. A single query has an axis of extent 1, which is added if need be. */
static void choose_query(tx_pool *pool, tx_node *node)
{
    uint64_t taken = node->operands[TX_OPERAND_K]->slots | node->operands[TX_OPERAND_V]->slots | node->inner |
                     1U << node->attention.column;
    int best = -1;
    for (int axis = 0; axis < (int)node->axes.rank; axis++)
        if (!(taken >> axis & 1) && (best < 0 || node->axes.at[axis]->hi >= node->axes.at[best]->hi))
            best = axis;
    node->attention.query = best >= 0 ? (uint8_t)best : add_axis(node, tx_int(pool, 1));
}

/* Passes over maps that multiply or divide by a number, and gathers it in `factor`. */
static const tx_expr *skip_scaling(tx_match *match, const tx_expr *e, double *factor)
{
    for (;;) {
        tx_match further = *match;
        const tx_expr *body = tx_match_open(&further, e);
        if (body == e || (body->op != TX_OP_MUL && body->op != TX_OP_DIV) ||
            body->args[0]->op != TX_OP_LOAD || body->args[1]->op != TX_OP_CONST)
            return e;
        double scaled =
            body->op == TX_OP_MUL ? *factor * body->args[1]->value.f : *factor / body->args[1]->value.f;
        if (!isnormal((float)scaled))
            return e;
        *factor = scaled;
        *match = further;
        e = body->args[0];
    }
}

static void move_scaling_to_score(pattern *p)
{
    tx_pool *pool = p->match.graph->pool;
    const tx_expr **operands = p->node.operands, *product = p->node.result;
    double factor = 1;
    operands[TX_OPERAND_Q] = skip_scaling(&p->match, operands[TX_OPERAND_Q], &factor);
    operands[TX_OPERAND_K] = skip_scaling(&p->match, operands[TX_OPERAND_K], &factor);
    operands[TX_OPERAND_SCORE] = tx_replace(pool, operands[TX_OPERAND_SCORE], product,
                                            tx_mul(pool, product, tx_number(pool, TX_FLOAT32, factor)));
}

/* Completes a copy of the pattern, taking the node at `first` as the first product. */
static bool replace_from(pattern p, tx_node *second, const tx_expr *logits, size_t first, size_t softmax)
{
    tx_graph *graph = p.match.graph;
    p.first = graph->nodes.at[first];
    stamp_chain(p.pass, first, softmax);
    p.node.operands[TX_OPERAND_SCORE] = tx_rewrite(graph->pool, logits, inline_chain, &p);
    if (p.failed || !p.scores || !take_queries_and_keys(&p) || !frees_its_parts(&p, second))
        return false;
    choose_query(graph->pool, &p.node);
    move_scaling_to_score(&p);
    *second = p.node;
    tx_match_inherit(&p.match, second);
    return true;
}

/* Tries operand `side` of a contract as the softmax's result. */
static bool replace(pass *s, tx_node *second, uint32_t side)
{
    pattern p = { .pass = s, .match.graph = s->graph, .node = *second, .budget = 4 * TX_MAX_MATCHED };
    const tx_expr *weights = second->operands[side], *values = second->operands[1 - side];
    int key = only_axis(tx_match_long_inner(second));
    int column = only_axis(values->slots & ~weights->slots & ~(uint64_t)second->inner);
    if (key < 0 || column < 0 || !suits_a_tile(s, second->axes.at[column]) ||
        second->axes.rank + 2 > TX_MAX_AXES)
        return false;
    p.node.kind = TX_NODE_ATTENTION;
    p.node.attention = (tx_attention){ .key = (uint8_t)key, .column = (uint8_t)column };
    p.node.operands[TX_OPERAND_V] = values;
    weights = skip_after_softmax(&p, weights);
    const tx_expr *logits = weights ? enter_softmax(&p, weights) : NULL;
    if (!logits)
        return false;
    size_t softmax = s->usages[weights->value.i].place;
    for (size_t at = softmax, tried = 0;
         at-- > 0 && softmax - at < MAX_DISTANCE && tried < MAX_PRODUCTS_TRIED;) {
        if (s->graph->nodes.at[at]->kind != TX_NODE_CONTRACT)
            continue;
        if (replace_from(p, second, logits, at, softmax))
            return true;
        tried++;
    }
    return false;
}

void tx_recognise_attention(tx_graph *graph, bool has_warpgroups)
{
    pass s = { graph, TX_NEW(graph->arena, usage, graph->values.count), 0,
               has_warpgroups ? MAX_WARPGROUP_EXTENT : MAX_EXTENT };
    if (!s.usages)
        return;
    for (size_t i = 0; i < graph->outputs.count; i++)
        s.usages[graph->outputs.at[i]->id].readers++;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        count_reads(&s, graph->nodes.at[i], 1);
        s.usages[graph->nodes.at[i]->stores[0].value->id].place = i;
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tx_node *node = graph->nodes.at[i];
        if (node->kind == TX_NODE_CONTRACT && !replace(&s, node, 0))
            (void)replace(&s, node, 1);
    }
}
