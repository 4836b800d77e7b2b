/* Ranks the kernels that can compute a node on a target. */
#include "compiler/kernels/kernels.h"

#include "base/dtype.h"
#include "base/hash.h"
#include "compiler/kernels/attention/attention.h"
#include "compiler/kernels/custom/custom.h"
#include "compiler/kernels/matvec/matvec.h"
#include "compiler/kernels/nest/nest.h"
#include "compiler/kernels/nvidia/mma.h"
#include "compiler/kernels/region/region.h"
#include "compiler/kernels/serial/serial.h"
#include "compiler/kernels/subgroup/subgroup.h"

#include <string.h>

/* On a phone, no estimate can rank tiles in local memory against nests. So the best two come after the best
 * nests, where the tuner tries them in its first round. */
static void offer_subgroup_products(tx_candidates *candidates)
{
    enum { KEPT_AHEAD = 2, OFFERED = 2 };
    size_t first = candidates->list.count;
    if (first <= KEPT_AHEAD)
        return;
    tx_add_subgroup_products(candidates);
    tx_keep_cheapest(candidates, first, OFFERED);
    tx_candidate *list = candidates->list.at;
    for (size_t i = first, place = KEPT_AHEAD; i < candidates->list.count; i++, place++) {
        const tx_candidate offered = list[i];
        memmove(&list[place + 1], &list[place], (i - place) * sizeof *list);
        list[place] = offered;
    }
}

/* The cost model ranks the families that it can estimate against each other. Nest kernels come after those.
 */
void tx_rank_candidates(tx_candidates *candidates)
{
    if (candidates->node->region) {
        tx_add_region_candidates(candidates);
        return;
    }
    if (candidates->node->kind == TX_NODE_CUSTOM) {
        tx_add_custom_candidate(candidates);
        return;
    }
    if (tx_node_is_serial(candidates->node)) {
        (candidates->node->kind == TX_NODE_RECUR ? tx_add_recur_candidates
                                                 : tx_add_suppress_candidates)(candidates);
        return;
    }
    if (candidates->node->kind == TX_NODE_ATTENTION) {
        tx_add_attention_candidates(candidates);
        return;
    }
    bool is_product = candidates->node->kind == TX_NODE_CONTRACT,
         in_registers = tx_target_multiplies_in_registers(candidates->target);
    if (is_product) {
        bool has_floats = !tx_multiplies_bytes(candidates->node);
        if (has_floats && !(candidates->target->shuns & TX_SHUNS_MATVEC))
            tx_add_matvec_candidates(candidates);
        if (!candidates->node->operands[TX_OPERAND_GAIN])
            tx_add_tensor_core_candidates(candidates);
        if (!in_registers)
            tx_add_subgroup_products(candidates);
        if (has_floats && !(candidates->target->shuns & TX_SHUNS_TILED))
            tx_add_tiled_candidates(candidates);
        tx_keep_cheapest(candidates, 0, candidates->list.count);
    }
    tx_add_nest_candidates(candidates);
    if (is_product && in_registers)
        offer_subgroup_products(candidates);
}

const tx_expr *tx_weights_as_packed(tx_graph *graph, const tx_target *target, tx_precision precision,
                                    const tx_node *node)
{
    tx_arena arena = { 0 };
    tx_code code = {
        .arena = &arena, .graph = graph, .pool = graph->pool, .target = target, .precision = precision
    };
    tx_candidates candidates = {
        .arena = &arena, .graph = graph, .target = target, .precision = precision, .node = node
    };
    tx_rank_candidates(&candidates);
    const tx_product product = tx_product_of(node);
    tx_dtype type = tx_precision_dtype(precision);
    const tx_tiling tiling = { TX_VECTOR_BYTES / (uint32_t)tx_dtype_size(type), 1, 1, 1, 1, 1, false };
    const tx_expr *tiled = type == TX_FLOAT16 && tx_mma_packs_tiles(graph, target, node)
                               ? tx_mma_tiled_weights(graph, &product)
                               : NULL;
    const tx_expr *weights = tiled ? tiled
                             : candidates.list.count && candidates.list.at[0].generate == tx_generate_nest
                                 ? tx_nest_weights(&code, node, candidates.list.at[0].schedule)
                                 : tx_product_weights(&code, &product, &tiling, type).expr;
    graph->arena->failed |= arena.failed;
    tx_arena_release(&arena);
    return weights;
}

typedef struct {
    tx_graph *graph;
    uint64_t hash;
} key_state;

static uint64_t hash_dims(const tx_pool *pool, uint64_t hash, const tx_dims *dims)
{
    for (uint32_t i = 0; i < dims->rank; i++)
        hash = tx_hash_word(tx_hash_word(hash, dims->at[i]->hash), (uint64_t)tx_expected(pool, dims->at[i]));
    return hash;
}

static uint64_t hash_tensor(const tx_pool *pool, uint64_t hash, const tx_value *value)
{
    hash = tx_hash_word(tx_hash_word(hash, value->kind == TX_VALUE_CONSTANT), value->stored);
    return hash_dims(pool, tx_hash_bytes(hash, &value->layout, sizeof value->layout), &value->shape);
}

static void hash_operation(void *context, const tx_expr *e)
{
    key_state *state = context;
    state->hash = tx_hash_word(state->hash, e->op);
    if (e->op == TX_OP_LOAD)
        state->hash = hash_tensor(state->graph->pool, state->hash, tx_graph_source(state->graph, e));
    else if (e->count == 0 && e->type == TX_INT64)
        state->hash = tx_hash_word(state->hash, e->hash);
}

uint64_t tx_problem_key(tx_graph *graph, const tx_node *node)
{
    key_state state = { graph, tx_hash_word(tx_hash_word(node->kind, node->inner), node->reduce) };
    state.hash = hash_dims(graph->pool, tx_hash_word(state.hash, node->norm + 8ULL * node->is_normalised),
                           &node->axes);
    for (size_t i = 0; i < TX_MAX_OPERANDS; i++)
        if (node->operands[i])
            tx_visit(graph->pool, node->operands[i], hash_operation, &state);
    for (size_t i = 0; i < node->store_count; i++) {
        const tx_store *store = &node->stores[i];
        tx_visit(graph->pool, store->expr, hash_operation, &state);
        state.hash =
            hash_dims(graph->pool, hash_tensor(graph->pool, state.hash, store->value), &store->index);
    }
    for (uint32_t i = 0; node->region && i < node->region->count; i++)
        state.hash =
            tx_hash_word(tx_hash_word(state.hash, tx_problem_key(graph, node->region->members[i].node)),
                         node->region->members[i].kept_stores);
    return state.hash;
}
