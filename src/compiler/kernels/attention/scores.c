/* The generated functions that all skeletons of attention share. */
#include "compiler/kernels/attention/scores.h"

#include "compiler/kernels/attention/mask.h"

#include <math.h>

typedef struct {
    tx_axes batch, query, column, key, depth;
} roles;

static roles roles_of(const tx_node *node)
{
    const tx_attention *a = &node->attention;
    uint32_t query = 1U << a->query, column = 1U << a->column;
    return (roles){ tx_axes_of(node, ~(node->inner | query | column)), tx_axes_of(node, query),
                    tx_axes_of(node, column), tx_axes_of(node, 1U << a->key),
                    tx_axes_of(node, 1U << a->depth) };
}

const tx_expr *tx_attention_batches(tx_pool *pool, const tx_node *node)
{
    const roles r = roles_of(node);
    return tx_axes_steps(pool, node, &r.batch, 1);
}

bool tx_heads_share_keys(tx_pool *pool, const tx_node *node, uint32_t heads)
{
    const roles r = roles_of(node);
    if (r.query.count)
        return node->axes.at[node->attention.query]->multiple % heads == 0;
    uint32_t axis = r.batch.count ? tx_axes_last(&r.batch) : 0;
    if (!r.batch.count || node->axes.at[axis]->multiple % heads != 0)
        return false;
    const tx_expr *with[TX_MAX_AXES] = { 0 }, *run = tx_int(pool, heads);
    with[axis] = tx_mad(pool, tx_var(pool, axis, tx_floor_div(pool, node->axes.at[axis], run)), heads,
                        tx_var(pool, TX_MAX_AXES, run));
    uint64_t slots = tx_substitute(pool, node->operands[TX_OPERAND_K], with, TX_MAX_AXES)->slots |
                     tx_substitute(pool, node->operands[TX_OPERAND_V], with, TX_MAX_AXES)->slots;
    return !(slots >> TX_MAX_AXES & 1);
}

tx_operand tx_attention_operand(tx_pool *pool, const tx_node *node, uint32_t number, uint32_t lanes,
                                uint32_t chunks)
{
    const roles r = roles_of(node);
    return (tx_operand){ .expr = node->operands[number],
                         .batch = r.batch,
                         .rows = number == TX_OPERAND_Q ? r.query : r.key,
                         .columns = number == TX_OPERAND_V ? r.column : r.depth,
                         .zero_extra_rows = true,
                         .lanes = lanes,
                         .step_chunks = chunks,
                         .steps = tx_int(pool, 1) };
}

/* Declares the batch and the query of the function just started, and places a register tile there. */
static tx_register_tile place_query(tx_code *code, const tx_node *node, const roles *r)
{
    tx_register_tile register_tile = tx_register_tile_create(code, node);
    tx_axes_place(&register_tile, &r->batch,
                  tx_code_variable(code, "batch", tx_axes_steps(code->pool, node, &r->batch, 1)), 1);
    tx_axes_place(&register_tile, &r->query,
                  tx_code_variable(code, "query", tx_axes_steps(code->pool, node, &r->query, 1)), 1);
    return register_tile;
}

static void emit_score(tx_code *code, const tx_node *node, const roles *r, const tx_attention_tiling *s,
                       bool is_plain)
{
    tx_pool *pool = code->pool;
    uint32_t lanes = s->score_lanes;
    tx_code_function(code, tx_arena_format(code->arena, "float%u", lanes), is_plain ? "plain_score" : "score",
                     tx_arena_format(code->arena, "int batch, int query, int chunk, float%u product", lanes));
    tx_register_tile register_tile = place_query(code, node, r);
    uint32_t key = node->attention.key;
    const tx_expr *keys = node->axes.at[key], *products[TX_MAX_LANES];
    const tx_expr *chunks = tx_mul(pool, tx_blocks(pool, keys, s->keys), tx_int(pool, s->keys / lanes));
    const tx_expr *first = tx_mul(pool, tx_code_variable(code, "chunk", chunks), tx_int(pool, lanes));
    tx_register_tile_place(&register_tile, key, first, lanes);
    register_tile.valid = tx_less(pool, first, keys);
    tx_code_input_lanes(code, "product", TX_FLOAT32, lanes, products);

    const tx_expr *score = node->operands[TX_OPERAND_SCORE];
    score = tx_register_tile_lower(&register_tile,
                                   is_plain ? tx_find_mask(pool, score, node->result).plain_score : score);
    if (!is_plain)
        score = tx_select(pool, tx_less(pool, register_tile.index[key], keys), score,
                          tx_number(pool, TX_FLOAT32, -INFINITY));
    tx_statement result = { .kind = TX_STATEMENT_RESULT, .lanes = lanes };
    for (tx_point point = { 0 }; point.lane[key] < lanes; point.lane[key]++)
        result.values[point.lane[key]] = tx_replace(pool, tx_register_tile_at(&register_tile, score, &point),
                                                    node->result, products[point.lane[key]]);
    tx_code_add(code, &result);
}

static void emit_bound(tx_code *code, const tx_node *node, const roles *r, const char *name,
                       const tx_expr *bound)
{
    tx_code_function(code, "int", name, "int batch, int query");
    tx_register_tile register_tile = place_query(code, node, r);
    const tx_expr *value =
        tx_register_tile_at(&register_tile, tx_register_tile_lower(&register_tile, bound), &(tx_point){ 0 });
    tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_RESULT, .lanes = 1, .values = { value } });
}

void tx_emit_attention(tx_code *code, const tx_node *node, const tx_attention_tiling *tiling)
{
    tx_pool *pool = code->pool;
    const roles r = roles_of(node);
    emit_score(code, node, &r, tiling, false);
    bool has_spans = node->operands[TX_OPERAND_FIRST_KEY] && tiling->skips_keys;
    if (has_spans) {
        emit_bound(code, node, &r, "first_key", node->operands[TX_OPERAND_FIRST_KEY]);
        emit_bound(code, node, &r, "last_key", node->operands[TX_OPERAND_LAST_KEY]);
    }
    if (has_spans && tiling->skips_masks) {
        emit_bound(code, node, &r, "is_solid", node->operands[TX_OPERAND_IS_SOLID]);
        emit_score(code, node, &r, tiling, true);
    }
    tx_emit_finish(
        code, node,
        &(tx_operand){
            .batch = r.batch, .rows = r.query, .columns = r.column, .lanes = tiling->result_lanes });

    const tx_expr *queries = node->axes.at[node->attention.query],
                  *tiles = tx_blocks(pool, queries, tiling->queries);
    tx_code_define(code, "QUERIES", queries);
    tx_code_define(code, "BATCHES", tx_attention_batches(pool, node));
    tx_code_define(code, "QUERY_TILES", tiles);
    tx_code_define(code, "KEY_TILES", tx_blocks(pool, node->axes.at[node->attention.key], tiling->keys));
    tx_code_define(code, "RESULT_CHUNKS", tx_axes_steps(pool, node, &r.column, tiling->result_lanes));
    tx_code_define_int(code, "TILE_QUERIES", tiling->queries);
    tx_code_define_int(code, "TILE_KEYS", tiling->keys);
    tx_code_define_int(code, "HAS_SPANS", has_spans);
    tx_code_define_int(code, "ZERO_MASKED_ROWS", node->attention.zero_masked_rows);
    code->label = "attention";
    code->tiles = tx_mul(pool, tiles, tx_attention_batches(pool, node));
}
