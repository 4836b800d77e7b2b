/* The state of a nest kernel while it is built, which the files of this folder share. */
#ifndef TX_COMPILER_KERNELS_NEST_INTERNAL_H
#define TX_COMPILER_KERNELS_NEST_INTERNAL_H

#include "compiler/kernels/axes.h"
#include "compiler/kernels/nest/nest.h"
#include "compiler/kernels/nest/team.h"

enum { TX_NEST_STATISTICS = 3 };

typedef struct {
    tx_code *code;
    tx_pool *pool;
    const tx_node *node;
    const tx_nest_schedule *schedule;
    tx_axes outer, inner;
    tx_dispatch dispatch;
    const tx_expr *local_id, *member, *active;
    tx_register_tile register_tile;
    const tx_expr *statistics[TX_NEST_STATISTICS][TX_MAX_ACCUMULATORS]; /* of a norm, by outer point */
} tx_nest;

tx_nest tx_nest_create(tx_code *code, const tx_node *node, const tx_nest_schedule *schedule);

/* Once the outer axes are placed, and the dispatch and the work-item's part in it are known: does all the
 * rest. */
void tx_nest_compute(tx_nest *n);

tx_dimensions tx_nest_dimensions(const tx_nest *n, const tx_axes *axes);

/* Places the register tile where each of these axes starts, or at a numbered block of them. */
void tx_nest_place_at(tx_nest *n, const tx_axes *axes, const tx_dims *start);
void tx_nest_place(tx_nest *n, const tx_axes *axes, const tx_expr *block);

/* A work-item's share of the inner axes. Trips are unrolled in rounds, whose loads overlap. If it has laps,
 * each is one point of the slower axes, and only the fastest is shared and walked in rounds. */
typedef struct {
    tx_axes lapped, walked;
    const tx_expr *laps, *steps; /* the steps are those of the whole team in one lap */
    int64_t rounds, trips;       /* the most rounds in a lap, and the trips in each */
    const tx_expr *round;        /* the present one, counted over all laps */
} tx_walk;

/* What a walk does with the register tile at each of its places. That holds garbage unless `valid`. */
typedef void tx_trip_fn(tx_nest *n, void *context, const tx_expr *valid);

tx_walk tx_plan_walk(const tx_nest *n);

/* Opens the loops, and visits the trips of one round. */
void tx_start_walk(tx_nest *n, tx_walk *w, tx_trip_fn *trip, void *context);
void tx_end_walk(tx_nest *n, const tx_walk *w);

#endif
