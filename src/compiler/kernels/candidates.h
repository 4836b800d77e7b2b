/* The kernels that can compute a node on a target, as their families list them. */
#ifndef TX_COMPILER_KERNELS_CANDIDATES_H
#define TX_COMPILER_KERNELS_CANDIDATES_H

#include "compiler/codegen/code.h"
#include "compiler/cost/nodes.h"

typedef struct {
    const char *name; /* the family and all its parameters; tuning results refer to it */
    double cost;      /* in seconds if it has a demand; else a rank within its family */
    void (*generate)(tx_code *code, const tx_node *node, const void *schedule);
    const void *schedule;
    const tx_demand *demand; /* for the cost model, or NULL */
} tx_candidate;

typedef struct {
    tx_arena *arena; /* holds the list */
    tx_graph *graph;
    const tx_target *target;
    tx_precision precision;
    const tx_node *node;
    bool is_stage;
    TX_LIST(tx_candidate) list;
} tx_candidates;

/* Whether a kernel may have this group size and this much local memory. */
bool tx_candidate_fits(const tx_candidates *candidates, uint32_t group_size, uint32_t scratch_bytes,
                       bool may_be_large);

/* Adds a candidate, copying its schedule and its demand, unless one of that name is there already. */
void tx_add_candidate(tx_candidates *candidates, tx_candidate candidate, size_t schedule_size);

/* Keeps the `count` cheapest of the candidates from `first` on, in order of cost. */
void tx_keep_cheapest(tx_candidates *candidates, size_t first, size_t count);

#endif
