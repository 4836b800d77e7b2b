/* Turns counts of events into seconds. scripts/refit_costs.py repeats the formula, to fit the prices. */
#include "compiler/cost/model.h"

#include <math.h>

#define AS_ROW(name, role, rate, price) { #name, TX_ROLE_##role, TX_RATE_##rate, (price) },

static const struct {
    const char *name;
    tx_role role;
    tx_rate rate;
    double price;
} events[] = { TX_EVENTS(AS_ROW) };

/* The local memory that a driver keeps for each group. */
enum { RESERVED_BYTES = 1024 };

/* How a kernel's groups lie on a target. */
typedef struct {
    double rates[TX_RATE_COUNT];
    double turns;    /* groups for each core */
    double resident; /* those of them that run at the same time */
    double slowness; /* of the arithmetic of a group that is alone on its core */
} placement;

static double count_cores(const tx_target *target)
{
    return ceil((double)target->compute_units / target->architecture->core.compute_units);
}

static double share(tx_bandwidth bandwidth, double cores, double groups)
{
    return fmin(bandwidth.alone, bandwidth.shared * cores / fmax(1, fmin(groups, cores)));
}

static double count_resident(const tx_core *core, const tx_demand *demand)
{
    if (demand->is_stage || demand->group_size == 0)
        return 1;
    double registers = fmin(demand->item_registers, core->item_registers) * demand->group_size;
    return floor(
        fmin(core->local_bytes / (demand->local_bytes + RESERVED_BYTES), core->registers / registers));
}

static placement place(const tx_target *target, const tx_demand *demand)
{
    const tx_core *core = &target->architecture->core;
    const tx_rates *rates = &target->architecture->rates;
    double cores = count_cores(target), turns = ceil(demand->groups / cores);
    return (placement){
        .rates = { [TX_RATE_CYCLE] = 1,
                   [TX_RATE_LANE] = rates->multiply_adds,
                   [TX_RATE_MATRIX] = demand->mma ? tx_mma_rate(target, demand->mma) : rates->multiply_adds,
                   [TX_RATE_LOCAL] = rates->local_bytes,
                   [TX_RATE_CACHE] = share(rates->cache, cores, demand->groups),
                   [TX_RATE_MEMORY] = share(rates->memory, cores, demand->groups) },
        .turns = turns,
        .resident = fmax(1, fmin(count_resident(core, demand), turns)),
        .slowness = fmax(1, demand->filling_subgroups * core->lanes / fmax(1, demand->group_size)),
    };
}

/* The time of things that overlap, though not perfectly. */
static double overlap(double a, double b, double c)
{
    return sqrt(sqrt(a * a * a * a + b * b * b * b + c * c * c * c));
}

static double busy_cycles(const double cycles[TX_ROLE_COUNT], double slowness)
{
    return overlap(slowness * cycles[TX_ROLE_ARITHMETIC], cycles[TX_ROLE_LOCAL], cycles[TX_ROLE_GLOBAL]) +
           slowness * cycles[TX_ROLE_SERIAL];
}

double tx_demand_seconds(const tx_target *target, const tx_demand *demand)
{
    const placement p = place(target, demand);
    double cycles[TX_ROLE_COUNT] = { 0 };
    for (size_t i = 0; i < TX_EVENT_COUNT; i++)
        if (demand->counts[i] != 0)
            cycles[events[i].role] += demand->counts[i] * events[i].price / p.rates[events[i].rate];

    double steps = busy_cycles(cycles, p.slowness) + cycles[TX_ROLE_STEP_WAIT];
    double stall = fmax(0, cycles[TX_ROLE_LATENCY] / fmax(1, demand->ahead) - steps / fmax(1, demand->steps));
    double alone = steps + fmax(0, demand->steps - demand->ahead) * stall + cycles[TX_ROLE_EPILOGUE] +
                   cycles[TX_ROLE_WAIT];
    double total = ceil(p.turns / p.resident) * alone;
    if (p.resident > 1)
        total = overlap(total, p.turns * (busy_cycles(cycles, 1) + cycles[TX_ROLE_EPILOGUE]), 0);
    return total * tx_cycle_seconds(target);
}

double tx_work_seconds(const tx_target *target, const tx_mma *mma, const double counts[TX_EVENT_COUNT])
{
    tx_demand demand = { .groups = count_cores(target), .mma = mma };
    for (size_t i = 0; i < TX_EVENT_COUNT; i++)
        demand.counts[i] = events[i].role == TX_ROLE_WAIT ? counts[i] : counts[i] / demand.groups;
    return tx_demand_seconds(target, &demand);
}

double tx_cycle_seconds(const tx_target *target)
{
    return 1e-6 / target->clock_mhz;
}

/* Whatever the locale. */
static void print_number(tx_text *text, const char *name, double number)
{
    tx_text_add(text, " %s=%.0fe-6", name, number * 1e6);
}

void tx_demand_print(tx_text *text, const tx_target *target, const tx_demand *demand)
{
    const placement p = place(target, demand);
    tx_text_add(text, "mhz=%u turns=%.0f resident=%.0f steps=%.0f ahead=%.0f", target->clock_mhz, p.turns,
                p.resident, demand->steps, demand->ahead);
    print_number(text, "estimate_ns", tx_demand_seconds(target, demand) * 1e9);
    print_number(text, "slowness", p.slowness);
    for (size_t i = 0; i < TX_EVENT_COUNT; i++)
        if (demand->counts[i] != 0)
            print_number(text, events[i].name, demand->counts[i] / p.rates[events[i].rate]);
}
