/* A session's cache of plans. It supplies the runner, and decides what to compile and what to evict.
 *
 * A final plan has kernels of its own. Where those are not at hand, a quick start runs a plan of general
 * kernels, and has the final one loaded in the background. */
#ifndef TX_SESSION_PLANS_PLANS_H
#define TX_SESSION_PLANS_PLANS_H

#include "runtime/runner.h"
#include "session/plans/background.h"
#include "session/plans/widening.h"

/* For the segments that start at one node. */
enum { TX_MAX_PLANS = 64 };

typedef struct {
    tx_loaded_plan loaded;
    uint64_t made, last_used; /* by the clock */
} tx_cached_plan;

/* It starts with the fields down to `widening` set. */
typedef struct {
    tx_runner *runner;
    tx_loader loader;
    const tx_model *model;
    tx_storage storage;
    bool starts_quick;
    const tx_input_ranges *ranges; /* of a compiled model; else NULL */
    tx_widening *widening;

    unsigned insistence;  /* while not 0, only final plans will do */
    const tx_way *forced; /* on new plans while the tuner tries it; else NULL */
    tx_arena arena;
    TX_LIST(tx_cached_plan) cached; /* oldest first, and so the most specialised first */
    uint64_t clock;

    tx_background background;
    TX_LIST(uint64_t) failed_jobs; /* their keys */
    size_t quick_count;
    double quick_until; /* when the quick plans will have been idle for too long */
} tx_plans;

tx_supplier tx_plans_supplier(tx_plans *plans);

/* Between runs: takes in what the background has loaded, and lets go of quick plans that have served. */
tx_status tx_plans_refresh(tx_plans *plans, tx_error *err);

/* From the first to the matching second, runs wait for final plans. */
void tx_plans_insist(tx_plans *plans);
void tx_plans_relent(tx_plans *plans);

/* What a plan for a segment would now be compiled from. */
tx_compile_request tx_plans_request(const tx_plans *plans, tx_position start);

/* The plan that an executable of the cache came from. */
const tx_loaded_plan *tx_plans_find(const tx_plans *plans, const tx_executable *executable);

/* Releases every plan, and the memory that only plans use. Their programs stay for the next plans. */
void tx_plans_drop(tx_plans *plans);

/* Turns to another model with the same weights, which therefore stay for the next plans. */
void tx_plans_change_model(tx_plans *plans, const tx_model *model);

/* Drops the plans, and compiles the next ones in this way wherever there is a choice, unless it is
 * NULL. */
void tx_plans_force(tx_plans *plans, const tx_way *way);

uint64_t tx_plans_weight_bytes(const tx_plans *plans);

/* The runner's queue must be finished. */
void tx_plans_close(tx_plans *plans);

#endif
