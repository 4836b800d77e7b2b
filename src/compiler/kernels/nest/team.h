/* Running reductions, and their combination across a team of work-items. */
#ifndef TX_COMPILER_KERNELS_NEST_TEAM_H
#define TX_COMPILER_KERNELS_NEST_TEAM_H

#include "compiler/codegen/code.h"
#include "compiler/dispatch/dispatch.h"

enum { TX_MAX_ACCUMULATORS = 64 };

typedef struct {
    tx_reduce_kind kind;
    uint32_t count;
    const tx_expr *value[TX_MAX_ACCUMULATORS];
    const tx_expr *position[TX_MAX_ACCUMULATORS]; /* for the ARG kinds */
} tx_accumulators;

bool tx_reduce_is_arg(tx_reduce_kind kind);

/* Declares `count` registers that hold the reduction of nothing. */
void tx_accumulators_declare(tx_code *code, tx_accumulators *out, tx_reduce_kind kind, tx_dtype type,
                             uint32_t count);

/* Takes `value` into one of them if `valid`. Only the ARG kinds use `position`. */
void tx_accumulate(tx_code *code, const tx_accumulators *accumulators, uint32_t which, const tx_expr *value,
                   const tx_expr *position, const tx_expr *valid);

/* Leaves the whole team's reduction with each member, with the same bits in every run. */
void tx_accumulators_combine(tx_code *code, const tx_accumulators *accumulators, const tx_dispatch *dispatch,
                             const tx_expr *local_id);

/* For the ARG kinds: whether `a` is strictly better than `b`. A NaN beats every number. */
const tx_expr *tx_reduce_beats(tx_pool *pool, tx_reduce_kind kind, const tx_expr *a, const tx_expr *b);

#endif
