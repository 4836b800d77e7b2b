/* Products in half precision. */
#include "compiler/kernels/nest/half_products.h"

#include "compiler/kernels/axes.h"

static bool is_half_load(const tx_graph *graph, const tx_expr *e)
{
    return e->op == TX_OP_LOAD && tx_graph_source(graph, e)->stored == TX_FLOAT16;
}

bool tx_multiplies_halves(tx_graph *graph, const tx_target *target, const tx_node *node)
{
    if (!tx_target_has_native_half(target) || target->is_cpu || node->kind != TX_NODE_CONTRACT)
        return false;
    bool is_half = is_half_load(graph, node->operands[0]) && tx_graph_is_constant(graph, node->operands[1]);
    for (uint32_t i = 0; i < node->store_count; i++)
        is_half &= node->stores[i].value->stored == TX_FLOAT16 && node->stores[i].value->type == TX_FLOAT32;
    return is_half;
}

/* A guarded load takes a branch or a sampler. So where padding lasts for a whole sum of halves, the load
 * reads the nearest element, and the sum is dropped. */
static void lift_guard(tx_half_sums *half, uint32_t steady)
{
    const tx_code *code = half->register_tile->code;
    tx_pool *pool = code->pool;
    const tx_expr *load = half->factors[0], *guard = load->args[0];
    const tx_value *data = tx_graph_source(code->graph, load);
    uint32_t column = 1U << half->register_tile->node->order[half->register_tile->node->axes.rank - 1];
    if (tx_is_int(guard, true) || guard->slots & (~(uint64_t)steady | column) ||
        tx_dims_product(pool, &data->shape)->lo < 1)
        return;
    tx_dims index = tx_access_index(load);
    for (uint32_t i = 0; i < index.rank; i++) {
        if (tx_is_int(tx_within(pool, index.at[i], data->shape.at[i]), true))
            continue;
        if (index.at[i]->op != TX_OP_VAR && index.at[i]->slots & ~(uint64_t)steady)
            return;
        if (index.at[i]->op != TX_OP_VAR)
            index.at[i] = tx_binary(pool, TX_OP_MIN, tx_binary(pool, TX_OP_MAX, index.at[i], tx_int(pool, 0)),
                                    tx_sub(pool, data->shape.at[i], tx_int(pool, 1)));
    }
    half->guard = guard;
    half->factors[0] = tx_graph_load(code->graph, data, &index);
}

bool tx_half_sums_start(tx_half_sums *out, tx_register_tile *register_tile, const tx_accumulators *sums,
                        const tx_expr *weights, uint32_t steady)
{
    *out = (tx_half_sums){ register_tile,
                           sums,
                           { register_tile->node->operands[0], weights },
                           .guard = tx_bool(register_tile->code->pool, true) };
    if (!is_half_load(register_tile->code->graph, weights))
        return false;
    lift_guard(out, steady);
    return true;
}

/* Of a vector of sums, which lies along the fastest outer axis. */
static uint32_t count_lanes(const tx_register_tile *register_tile)
{
    const tx_axes outer = tx_axes_of(register_tile->node, ~register_tile->node->inner);
    return outer.count ? register_tile->block[tx_axes_last(&outer)] : 1;
}

static void add_term(tx_half_sums *half, const tx_expr *const factors[2], tx_point point)
{
    const tx_register_tile *register_tile = half->register_tile;
    tx_code *code = register_tile->code;
    uint32_t outer = ~register_tile->node->inner, lanes = count_lanes(register_tile);
    for (uint32_t first = 0; first < half->sums->count; first += lanes) {
        tx_statement products = { .kind = TX_STATEMENT_HALF_PRODUCTS, .lanes = 2 * lanes };
        for (uint32_t lane = 0; lane < lanes; lane++, tx_register_tile_next(register_tile, outer, &point))
            for (uint32_t i = 0; i < 2; i++)
                products.values[i * lanes + lane] = tx_register_tile_at(register_tile, factors[i], &point);
        if (half->terms == 0)
            half->names[first] =
                tx_arena_format(code->arena, "h%d", (int)tx_code_register(code, TX_FLOAT32)->value.i);
        products.text = half->terms ? tx_arena_format(code->arena, "%s +=", half->names[first])
                                    : tx_arena_format(code->arena, "half%.0u %s =", lanes > 1 ? lanes : 0,
                                                      half->names[first]);
        tx_code_add(code, &products);
    }
    half->terms++;
}

void tx_half_sums_add(tx_half_sums *half, const tx_expr *valid)
{
    const tx_register_tile *register_tile = half->register_tile;
    tx_pool *pool = register_tile->code->pool;
    const tx_expr *factors[2];
    for (int i = 0; i < 2; i++)
        factors[i] = tx_select(pool, valid, tx_register_tile_lower(register_tile, half->factors[i]),
                               tx_number(pool, TX_FLOAT32, 0));
    tx_point point = { 0 };
    do {
        if (half->terms == TX_HALF_TERMS)
            tx_half_sums_flush(half);
        add_term(half, factors, point);
    } while (tx_register_tile_next(register_tile, register_tile->node->inner, &point));
}

void tx_half_sums_flush(tx_half_sums *half)
{
    const tx_register_tile *register_tile = half->register_tile;
    tx_code *code = register_tile->code;
    const tx_expr *guard = tx_register_tile_lower(register_tile, half->guard);
    uint32_t lanes = count_lanes(register_tile);
    tx_point point = { 0 };
    for (uint32_t first = 0; half->terms && first < half->sums->count; first += lanes) {
        const char *name = half->names[first];
        if (!tx_is_int(guard, true)) {
            tx_code_if(code,
                       tx_unary(code->pool, TX_OP_NOT, tx_register_tile_at(register_tile, guard, &point)));
            tx_code_add(code, &(tx_statement){ .kind = TX_STATEMENT_HALF_PRODUCTS,
                                               .text = tx_arena_format(code->arena, "%s =", name) });
            tx_code_end(code);
        }
        for (uint32_t lane = 0; lane < lanes;
             lane++, tx_register_tile_next(register_tile, ~register_tile->node->inner, &point)) {
            const char *text = lanes > 1 ? tx_arena_format(code->arena, "widen_native(%s.s%x)", name, lane)
                                         : tx_arena_format(code->arena, "widen_native(%s)", name);
            tx_accumulate(code, half->sums, first + lane,
                          tx_code_input(code, tx_code_register(code, TX_FLOAT32), text), NULL,
                          tx_bool(code->pool, true));
        }
    }
    half->terms = 0;
}
