/* The cost model. Whoever wants a time counts events, and the model turns the counts into seconds on a
 * target. docs/cost-model.md has the formula. */
#ifndef TX_COMPILER_COST_MODEL_H
#define TX_COMPILER_COST_MODEL_H

#include "compiler/cost/prices.h"
#include "hardware/target.h"

typedef enum {
    /* Three pipes that work side by side during a group's steps. */
    TX_ROLE_ARITHMETIC,
    TX_ROLE_LOCAL,
    TX_ROLE_GLOBAL,

    TX_ROLE_SERIAL,    /* keeps the whole core busy during the steps */
    TX_ROLE_STEP_WAIT, /* holds up the group during the steps, while other groups can use the core */
    TX_ROLE_LATENCY,   /* of one step's fetch, which the steps before it hide */
    TX_ROLE_EPILOGUE,  /* keeps the core busy outside the steps */
    TX_ROLE_WAIT,      /* holds up the group outside the steps */
    TX_ROLE_COUNT
} tx_role;

/* What a core does in a cycle: one of something, multiply-adds of floats or by the matrix instruction, and
 * bytes from local memory, the shared cache or the device's memory. */
typedef enum {
    TX_RATE_CYCLE,
    TX_RATE_LANE,
    TX_RATE_MATRIX,
    TX_RATE_LOCAL,
    TX_RATE_CACHE,
    TX_RATE_MEMORY,
    TX_RATE_COUNT
} tx_rate;

#define TX_AS_EVENT(name, role, rate, price) TX_EVENT_##name,
enum { TX_EVENTS(TX_AS_EVENT) TX_EVENT_COUNT };

/* What a kernel asks of a device. */
typedef struct {
    double groups;
    double group_size, item_registers, local_bytes; /* these limit how many groups share a core */
    bool is_stage;                 /* and a stage of a persistent kernel has a core to itself */
    double filling_subgroups;      /* a group with fewer leaves some of a core's arithmetic idle; may be 0 */
    double steps, ahead;           /* a group fetches each step so many steps ahead; both may be 0 */
    const tx_mma *mma;             /* for the events at its rate */
    double counts[TX_EVENT_COUNT]; /* of one group */
} tx_demand;

/* The kernel's time on the device, without the cost of starting it. */
double tx_demand_seconds(const tx_target *target, const tx_demand *demand);

/* The same for work that has no schedule yet, and is taken to spread evenly over the cores. `counts` are
 * those of the whole work. */
double tx_work_seconds(const tx_target *target, const tx_mma *mma, const double counts[TX_EVENT_COUNT]);

double tx_cycle_seconds(const tx_target *target);

/* All that the formula takes but the prices, as NAME=NUMBER words for scripts/refit_costs.py. */
void tx_demand_print(tx_text *text, const tx_target *target, const tx_demand *demand);

#endif
