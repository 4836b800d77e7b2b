/* Products in half precision. */
#include "compiler/kernels/nest/half_products.h"

static bool is_suited(const tx_register_tile *register_tile, const tx_expr *term)
{
    const tx_code *code = register_tile->code;
    const tx_node *node = register_tile->node;
    if (!tx_target_has_native_half(code->target) || code->target->is_cpu || node->kind != TX_NODE_CONTRACT ||
        term->op != TX_OP_MUL || tx_register_tile_points(register_tile, node->inner) < 2)
        return false;
    bool has_weights = false, is_half = true;
    for (int i = 0; i < 2; i++) {
        const tx_value *factor = tx_graph_source(code->graph, term->args[i]);
        is_half &= term->args[i]->op == TX_OP_LOAD && factor->stored == TX_FLOAT16;
        has_weights |= factor->kind == TX_VALUE_CONSTANT;
    }
    for (uint32_t i = 0; i < node->store_count; i++)
        is_half &= node->stores[i].value->stored == TX_FLOAT16 && node->stores[i].value->type == TX_FLOAT32;
    return is_half && has_weights;
}

static void add_to_sum(tx_code *code, const tx_accumulators *sums, uint32_t which, tx_statement *dot)
{
    if (dot->lanes == 0)
        return;
    dot->target = tx_code_register(code, TX_FLOAT32);
    tx_code_add(code, dot);
    tx_accumulate(code, sums, which, dot->target, NULL, tx_bool(code->pool, true));
    dot->lanes = 0;
}

bool tx_accumulate_in_half(tx_register_tile *register_tile, const tx_accumulators *sums, const tx_expr *term,
                           const tx_expr *valid)
{
    if (!is_suited(register_tile, term))
        return false;
    register_tile->has_half_terms = true;
    tx_pool *pool = register_tile->code->pool;
    const tx_expr *factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = tx_select(pool, valid, tx_register_tile_lower(register_tile, term->args[i]),
                               tx_number(pool, TX_FLOAT32, 0));
    uint32_t inner = register_tile->node->inner;
    tx_point point = { 0 };
    do {
        uint32_t which = tx_register_tile_number(register_tile, ~inner, &point);
        tx_statement dot = { .kind = TX_STATEMENT_HALF_DOT };
        do {
            for (int i = 0; i < 2; i++)
                dot.values[dot.lanes++] = tx_register_tile_at(register_tile, factors[i], &point);
            if (dot.lanes == TX_MAX_LANES)
                add_to_sum(register_tile->code, sums, which, &dot);
        } while (tx_register_tile_next(register_tile, inner, &point));
        add_to_sum(register_tile->code, sums, which, &dot);
    } while (tx_register_tile_next(register_tile, ~inner, &point));
    return true;
}
