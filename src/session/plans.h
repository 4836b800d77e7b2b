/* A session's cache of plans. It supplies the runner, and decides what to compile and what to evict. */
#ifndef TX_SESSION_PLANS_H
#define TX_SESSION_PLANS_H

#include "runtime/runner.h"
#include "session/loader.h"
#include "session/widening.h"

/* For the segments that start at one node. */
enum { TX_MAX_PLANS = 16 };

typedef struct {
    tx_loaded_plan loaded;
    uint64_t last_used;
} tx_cached_plan;

/* It starts with the fields down to `widening` set. */
typedef struct {
    tx_runner *runner;
    tx_loader loader;
    const tx_model *model;
    tx_storage storage;
    tx_widening *widening;

    const char *algorithm; /* forced on new plans while the tuner tries it; else NULL */
    tx_arena arena;
    TX_LIST(tx_cached_plan) cached; /* oldest first, and so the most specialised first */
    uint64_t clock;
} tx_plans;

tx_supplier tx_plans_supplier(tx_plans *plans);

/* The plan that an executable of the cache came from. */
const tx_loaded_plan *tx_plans_find(const tx_plans *plans, const tx_executable *executable);

/* Releases every plan, and the memory that only plans use. Their programs stay for the next plans. */
void tx_plans_drop(tx_plans *plans);

/* Turns to another model with the same weights, which therefore stay for the next plans. */
void tx_plans_change_model(tx_plans *plans, const tx_model *model);

/* Drops the plans, and compiles the next ones with this algorithm wherever there is a choice, unless it is
 * NULL. */
void tx_plans_force(tx_plans *plans, const char *algorithm);

uint64_t tx_plans_weight_bytes(const tx_plans *plans);

/* The runner's queue must be finished. */
void tx_plans_close(tx_plans *plans);

#endif
