/* Ranks the kernels that can compute a node on a target. */
#include "compiler/kernels/kernels.h"

#include "base/hash.h"
#include "compiler/codegen/chain.h"
#include "compiler/kernels/attention/attention.h"
#include "compiler/kernels/custom/custom.h"
#include "compiler/kernels/matvec/matvec.h"
#include "compiler/kernels/nest/nest.h"
#include "compiler/kernels/product/product.h"
#include "compiler/kernels/serial/serial.h"

#include <string.h>

bool tx_candidate_fits(const tx_candidates *candidates, uint32_t group_size, uint32_t scratch_bytes,
                       bool may_be_large)
{
    const tx_target *target = candidates->target;
    if (candidates->is_link)
        return group_size == target->chain.items &&
               scratch_bytes + TX_CHAIN_LOCAL_BYTES <= target->large_local_bytes;
    return group_size <= target->max_group_size &&
           scratch_bytes <= (may_be_large ? target->large_local_bytes : target->local_bytes);
}

void tx_add_candidate(tx_candidates *candidates, tx_candidate candidate, size_t schedule_size)
{
    for (size_t i = 0; i < candidates->list.count; i++)
        if (strcmp(candidates->list.at[i].name, candidate.name) == 0)
            return;
    candidate.schedule = tx_arena_copy(candidates->arena, candidate.schedule, schedule_size);
    if (candidate.schedule)
        (void)TX_APPEND(candidates->arena, &candidates->list, candidate);
}

void tx_keep_cheapest(tx_candidates *candidates, size_t first, size_t count)
{
    tx_candidate *list = candidates->list.at;
    for (size_t place = first; place < candidates->list.count && place < first + count; place++) {
        size_t best = place;
        for (size_t i = place + 1; i < candidates->list.count; i++)
            best = list[i].cost < list[best].cost ? i : best;
        tx_candidate cheapest = list[best];
        memmove(&list[place + 1], &list[place], (best - place) * sizeof *list);
        list[place] = cheapest;
    }
    if (candidates->list.count > first + count)
        candidates->list.count = first + count;
}

void tx_rank_candidates(tx_candidates *candidates)
{
    if (candidates->node->kind == TX_NODE_CUSTOM) {
        tx_add_custom_candidate(candidates);
        return;
    }
    if (tx_node_is_serial(candidates->node)) {
        tx_add_serial_candidates(candidates);
        return;
    }
    if (candidates->node->kind == TX_NODE_ATTENTION) {
        tx_add_attention_candidates(candidates);
        return;
    }
    if (candidates->node->kind == TX_NODE_CONTRACT) {
        tx_add_matvec_candidates(candidates);
        tx_add_product_candidates(candidates);
    }
    tx_add_nest_candidates(candidates);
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
    return state.hash;
}
