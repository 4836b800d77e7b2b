/* The inside of a session, shared by the files that implement it. */
#ifndef TX_RUNTIME_SESSION_H
#define TX_RUNTIME_SESSION_H

#include "runtime/chain.h"
#include "runtime/constants.h"
#include "runtime/heaps.h"

enum { TX_MAX_PLANS = 8 };

/* An input or an output. */
typedef struct {
    const char *name;
    tx_shape shape;
    bool has_shape;
    bool has_data;          /* of an output: a run has written it */
    const tx_tensor *bound; /* the caller's; if NULL, the data is in `own` */
    tx_cl_memory own;
} tx_port;

/* A plan with its kernels built and its constants on the device. */
typedef struct {
    tx_plan *plan;
    tx_step *steps;   /* one for each launch */
    tx_place *places; /* one for each block */
    tx_memory_plan memory;
    int64_t symbols[TX_MAX_SYMBOLS]; /* those that `memory` was made for */
    uint64_t last_used;
} tx_executable;

struct tx_session {
    tx_device *device;
    const tx_model *model;
    tx_precision precision;
    tx_storage storage;
    tx_progress progress;
    tx_arena arena;
    tx_cl_queue queue;
    tx_cl_queue timing_queue; /* opened when first needed: timing slows every launch of a queue */

    tx_port *inputs, *outputs;
    size_t input_count, output_count;
    tx_shape *shapes; /* of the inputs at the last prepare */
    uint8_t *varying; /* for each input, the axes seen with more than one size */

    tx_chain_mode chain_mode;
    tx_programs programs;
    tx_constants constants;
    tx_heaps heaps;
    tx_executable *plans[TX_MAX_PLANS]; /* oldest first, and so the most specialised first */
    size_t plan_count;
    uint64_t clock;
    tx_executable *current; /* bound to the ports as they are now; NULL if a prepare is due */

    tx_session_stats stats;
    tx_arena profile_arena;
    TX_LIST(tx_launch_info) profile;
};

static inline bool tx_shapes_equal(const tx_shape *a, const tx_shape *b)
{
    bool equal = a->type == b->type && a->rank == b->rank;
    for (uint32_t axis = 0; axis < a->rank && equal; axis++)
        equal = a->dims[axis] == b->dims[axis];
    return equal;
}

/* ---- executable.c ---- */

/* Compiles for the session's `shapes`. */
tx_status tx_executable_create(tx_session *session, tx_executable **out, tx_error *err);
void tx_executable_destroy(tx_session *session, tx_executable *executable);

/* Places memory for these symbols, and points the kernels at it and at the session's ports. */
tx_status tx_executable_bind(tx_session *session, tx_executable *executable, const int64_t *symbols,
                             tx_error *err);

/* What binds the executable's launches, as they are now placed. */
tx_binder tx_executable_binder(tx_session *session, const tx_executable *executable);

/* After a run that took this long: whether it must be repeated, because a chain's wait ran out. The session
 * then keeps its chains apart. */
tx_status tx_executable_check_chains(tx_session *session, tx_executable *executable, double seconds,
                                     bool *repeat, tx_error *err);

/* Gives a launch that failed for `cause` to its next candidate. The executable must then be bound again;
 * after a failure it can only be destroyed. */
tx_status tx_executable_replace(tx_session *session, tx_executable *executable, size_t launch,
                                const tx_error *cause, tx_error *err);

/* The line by which the progress callback learns that a candidate for launch `index` was given up. */
tx_error tx_rejection(const tx_launch *launch, size_t index, const tx_error *cause);

/* ---- run.c ---- */

/* Releases the constants that no plan uses. */
void tx_session_collect_constants(tx_session *session);

/* Releases every plan, and the memory that only plans use. */
void tx_session_drop_plans(tx_session *session);

#endif
