/* Makes quantized models multiply integers. A product with quantized data and weights sums their codes, and
 * its epilogue applies the rest. A tensor that is (code - zero) * scale is then stored as its codes. */
#include "base/dtype.h"
#include "compiler/kernels/quantized.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/tables.h"

#include <math.h>

/* Tiles need this many rows and columns. Fewer rows are bound by reading the weights, which stay codes
 * anyway. */
enum { FEWEST_ROWS = 5, FEWEST_COLUMNS = 8 };

/* Within these, a sum fits 32 bits, and the sums of the weights' columns fold. */
enum { MOST_TERMS = 1 << 16, MOST_WEIGHTS = 1 << 26, HALF_RANGE = 128 };

typedef struct {
    const tx_expr *code;         /* a byte; NULL if there is no such form */
    const tx_expr *zero, *scale; /* int32 and float, the same for all elements */
    bool is_wanted, is_barred;   /* by a product of bytes; by a kernel that cannot take codes */
    bool is_copied; /* a product of floats reads it, and would have to convert it for each tile */
    tx_value *codes;
} quantized;

typedef struct {
    tx_graph *graph;
    quantized *tensors;
    size_t count;
    const tx_target *target;
    bool in_words; /* nests multiply the bytes, and not tiles */
    bool has_products;
} conversion;

/* ---- Recognising ---- */

static bool is_uniform(const tx_expr *e)
{
    return !e->slots && !(e->has & TX_HAS_REGISTER);
}

/* A float as an int32, if it is known to be a small whole number; else NULL. */
static const tx_expr *as_whole(tx_pool *pool, const tx_expr *e)
{
    if (e->op == TX_OP_CONST)
        return e->value.f == rint(e->value.f) && fabs(e->value.f) <= UINT8_MAX ? tx_cast(pool, TX_INT32, e)
                                                                               : NULL;
    bool is_byte = e->op == TX_OP_CAST && tx_dtype_is_byte(e->args[0]->type);
    return is_byte ? tx_cast(pool, TX_INT32, e->args[0]) : NULL;
}

static bool fits_byte(int64_t lo, int64_t hi)
{
    return lo >= INT8_MIN && hi <= INT8_MAX;
}

static quantized find_codes(const conversion *c, const tx_expr *e)
{
    tx_pool *pool = c->graph->pool;
    quantized q = { .zero = tx_number(pool, TX_INT32, 0), .scale = tx_number(pool, TX_FLOAT32, 1) };
    if (e->op == TX_OP_MUL && is_uniform(e->args[0]) != is_uniform(e->args[1])) {
        q.scale = e->args[is_uniform(e->args[1])];
        e = e->args[is_uniform(e->args[0])];
    }
    if (e->op == TX_OP_SUB && is_uniform(e->args[1])) {
        q.zero = as_whole(pool, e->args[1]);
        e = e->args[0];
    }
    const tx_expr *code = e->op == TX_OP_CAST ? as_whole(pool, e) : NULL;
    if (!code || !q.zero)
        return (quantized){ 0 };
    int given = e->args[0]->type == TX_UINT8 ? HALF_RANGE : 0;
    if (!fits_byte(q.zero->lo - given, q.zero->hi - given))
        return (quantized){ 0 };
    /* Where an instruction takes either sign, the codes after a ReLU lose their zero point. */
    bool is_unsigned = c->target->architecture->habits.unsigned_data ||
                       (c->target->dialect && tx_is_int(q.zero, given - HALF_RANGE));
    int kept = is_unsigned ? HALF_RANGE : 0;
    const tx_expr *shift = tx_number(pool, TX_INT32, kept - given);
    q.zero = tx_add(pool, q.zero, shift);
    q.code = kept == given ? e->args[0]
                           : tx_cast(pool, is_unsigned ? TX_UINT8 : TX_INT8, tx_add(pool, code, shift));
    return q;
}

static bool is_surveyed(const conversion *c, const tx_expr *e)
{
    return e->op == TX_OP_LOAD && (size_t)e->value.i < c->count;
}

/* Of a tensor that is loaded, or of a map that has been inlined. */
static quantized form_of(const conversion *c, const tx_expr *data)
{
    return is_surveyed(c, data) ? c->tensors[data->value.i] : find_codes(c, data);
}

/* The bit of the longest inner axis that is whole words, or 0. */
static uint32_t find_byte_axes(const tx_node *node)
{
    uint32_t best = 0;
    int64_t longest = 0;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++) {
        int64_t extent = node->axes.at[axis]->hi;
        if (node->inner >> axis & 1 && extent % TX_WORD_BYTES == 0 && extent > longest) {
            best = 1U << axis;
            longest = extent;
        }
    }
    return best;
}

static uint64_t column_axes(const tx_node *node)
{
    return node->operands[1]->slots & ~node->operands[0]->slots & ~(uint64_t)node->inner;
}

static bool has_suitable_sizes(const conversion *c, const tx_node *node)
{
    uint64_t weighted = node->operands[1]->slots | node->inner;
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (weighted >> axis & 1 && node->axes.at[axis]->op != TX_OP_CONST)
            return false;
    double weights = tx_node_points(c->graph, node, weighted);
    if (weights == 0 || weights > MOST_WEIGHTS || tx_node_points(c->graph, node, node->inner) > MOST_TERMS)
        return false;
    return c->in_words ? column_axes(node) && find_byte_axes(node)
                       : tx_node_points(c->graph, node, ~weighted) >= FEWEST_ROWS &&
                             tx_node_points(c->graph, node, column_axes(node)) >= FEWEST_COLUMNS &&
                             tx_node_points(c->graph, node, node->inner) >= TX_WORD_BYTES;
}

/* Gives the weights as int32 that fit a byte, without their `scale`; NULL unless the node can multiply bytes.
 */
static const tx_expr *find_byte_weights(const conversion *c, const tx_node *node, const tx_expr **scale)
{
    tx_pool *pool = c->graph->pool;
    if (!tx_has_constant_weights(c->graph, node) || !form_of(c, node->operands[0]).code ||
        !has_suitable_sizes(c, node))
        return NULL;
    const tx_affine weights = tx_find_affine(c->graph, node->operands[1]);
    const tx_expr *zero = weights.code ? as_whole(pool, weights.zero) : NULL;
    if (!zero || weights.scale->slots & node->inner ||
        !fits_byte(weights.code->lo - zero->hi, weights.code->hi - zero->lo))
        return NULL;
    *scale = weights.scale;
    return tx_sub(pool, weights.code, zero);
}

static void bar(void *context, const tx_expr *load)
{
    ((conversion *)context)->tensors[load->value.i].is_barred = true;
}

static void note_copied(void *context, const tx_expr *e)
{
    conversion *c = context;
    if (is_surveyed(c, e))
        c->tensors[e->value.i].is_copied = true;
}

static void survey(conversion *c, const tx_node *node)
{
    const tx_expr *scale;
    if (find_byte_weights(c, node, &scale)) {
        c->has_products = true;
        if (is_surveyed(c, node->operands[0]))
            c->tensors[node->operands[0]->value.i].is_wanted = true;
    } else if (node->kind == TX_NODE_CONTRACT && column_axes(node)) {
        for (size_t i = 0; i < 2; i++)
            tx_visit(c->graph->pool, node->operands[i], note_copied, c);
    }
    if (node->kind > TX_NODE_NORM)
        tx_node_visit_loads(c->graph, node, bar, c);
    for (uint32_t i = 0; node->kind <= TX_NODE_NORM && i < node->store_count; i++)
        if (node->stores[i].value->type == TX_FLOAT32 && !tx_value_is_fixed(node->stores[i].value))
            c->tensors[node->stores[i].value->id] = find_codes(c, node->stores[i].expr);
}

/* ---- Converting ---- */

static const tx_expr *load_codes(const conversion *c, const tx_expr *load)
{
    const tx_dims index = tx_access_index(load);
    const tx_value *codes = c->tensors[load->value.i].codes;
    return tx_access(c->graph->pool, TX_OP_LOAD, codes->type, 1, codes->id, load->args[0], &index);
}

static const tx_expr *real_of(tx_pool *pool, const quantized *q, const tx_expr *code)
{
    return tx_mul(pool, tx_sub(pool, tx_cast(pool, TX_FLOAT32, code), tx_cast(pool, TX_FLOAT32, q->zero)),
                  q->scale);
}

static const tx_expr *dequantize(void *context, const tx_expr *e)
{
    const conversion *c = context;
    tx_pool *pool = c->graph->pool;
    if (!is_surveyed(c, e) || !c->tensors[e->value.i].codes)
        return e;
    return tx_select(pool, e->args[0], real_of(pool, &c->tensors[e->value.i], load_codes(c, e)),
                     tx_number(pool, TX_FLOAT32, 0));
}

/* Padding counts as the zero point, so that all results have the same excess: that times the sum of a column.
 */
static void multiply_bytes(const conversion *c, tx_node *node)
{
    tx_graph *graph = c->graph;
    tx_pool *pool = graph->pool;
    const tx_expr *scale, *weights = find_byte_weights(c, node, &scale), *data = node->operands[0],
                          *column = weights;
    const quantized q = weights ? form_of(c, data) : (quantized){ 0 };
    if (!weights || !q.code || (is_surveyed(c, data) && !q.codes))
        return;
    for (uint32_t axis = node->axes.rank; axis-- > 0;)
        if (node->inner >> axis & 1 && !tx_is_int(node->axes.at[axis], 1))
            column = tx_tabulate_sum(graph, &node->axes, axis, column);
    const tx_expr *sum = tx_register(pool, TX_RESULT_REGISTER, TX_INT32);
    const tx_expr *real = tx_cast(pool, node->result->type, tx_sub(pool, sum, tx_mul(pool, q.zero, column)));
    if (real->type == TX_FLOAT32) /* an integer product has no scales */
        real = tx_mul(pool, tx_mul(pool, real, scale->slots ? tx_tabulate(graph, &node->axes, scale) : scale),
                      q.scale);
    for (uint32_t i = 0; i < node->store_count; i++)
        node->stores[i].expr = tx_replace(pool, node->stores[i].expr, node->result, real);
    node->byte_axes = c->in_words ? find_byte_axes(node) : 0;
    node->data_codes = q.code->type;
    node->has_merged_groups = false;
    node->result = sum;
    node->operands[0] =
        q.codes ? tx_select(pool, data->args[0], tx_cast(pool, TX_INT32, load_codes(c, data)), q.zero)
                : tx_cast(pool, TX_INT32, q.code);
    node->operands[1] = weights;
}

/* Pooling picks among codes. A window of nothing but padding saturates like the infinity that it was. */
static void pick_codes(const conversion *c, tx_node *node)
{
    tx_pool *pool = c->graph->pool;
    if (node->kind != TX_NODE_REDUCE || node->reduce != TX_REDUCE_MAX || node->store_count != 1 ||
        !tx_dtype_is_byte(node->stores[0].value->type))
        return;
    const tx_expr *term = node->operands[0];
    bool is_padded = term->op == TX_OP_SELECT && term->args[2] == tx_number(pool, TX_FLOAT32, -INFINITY);
    const tx_expr *load = is_padded ? term->args[1] : term,
                  *valid = is_padded ? term->args[0] : tx_bool(pool, true);
    const quantized q = is_surveyed(c, load) ? c->tensors[load->value.i] : (quantized){ 0 };
    if (!q.codes || load->args[0] != valid || q.scale->op != TX_OP_CONST || !(q.scale->value.f > 0))
        return;
    const tx_expr *largest = tx_register(pool, TX_RESULT_REGISTER, TX_INT32);
    node->stores[0].expr = tx_replace(pool, node->stores[0].expr, node->result, real_of(pool, &q, largest));
    node->result = largest;
    node->operands[0] = tx_select(pool, valid, tx_cast(pool, TX_INT32, load_codes(c, load)),
                                  tx_number(pool, TX_INT32, INT32_MIN));
}

static void store_codes(const conversion *c, tx_node *node)
{
    for (tx_store *store = node->stores; store < node->stores + node->store_count; store++) {
        quantized *q = &c->tensors[store->value->id];
        if (!q->code || q->is_barred || (q->is_copied && !q->is_wanted))
            continue;
        q->codes = tx_graph_add_value(c->graph, q->code->type, &store->value->shape);
        q->codes->name = store->value->name;
        q->codes->producer = node;
        *store = (tx_store){ q->codes, store->index, q->code };
    }
}

void tx_multiply_bytes(tx_graph *graph, const tx_pass_options *options)
{
    const tx_target *target = options->target;
    bool in_words = tx_target_multiplies_in_registers(target);
    if (in_words ? !target->byte_dots || target->shuns & TX_SHUNS_BYTES : !tx_bytes_mma(target))
        return;
    conversion c = { .graph = graph,
                     .tensors = TX_NEW(graph->arena, quantized, graph->values.count),
                     .count = graph->values.count,
                     .target = target,
                     .in_words = in_words };
    if (!c.tensors)
        return;
    for (size_t i = 0; i < graph->nodes.count; i++)
        survey(&c, graph->nodes.at[i]);
    for (size_t i = 0; c.has_products && !graph->arena->failed && i < graph->nodes.count; i++) {
        store_codes(&c, graph->nodes.at[i]);
        multiply_bytes(&c, graph->nodes.at[i]);
        pick_codes(&c, graph->nodes.at[i]);
        tx_node_rewrite(graph, graph->nodes.at[i], dequantize, &c);
        if (graph->nodes.at[i]->kind <= TX_NODE_NORM)
            tx_fold_requantization(graph, graph->nodes.at[i]);
    }
}
