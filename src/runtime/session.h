/* The inside of a session, shared by the files that implement it. */
#ifndef TX_RUNTIME_SESSION_H
#define TX_RUNTIME_SESSION_H

#include "runtime/chain.h"
#include "runtime/constants.h"
#include "runtime/random.h"
#include "runtime/replay.h"
#include "runtime/slots.h"
#include "runtime/verdict.h"
#include "runtime/widening.h"

/* For the segments that start at one node. */
enum { TX_MAX_PLANS = 16 };

/* An input or an output. */
typedef struct {
    const char *name;
    tx_slot *slot;
    tx_shape shape;         /* of an output; its type is undefined until it is known */
    bool has_data;          /* of an output: a run has written it */
    const tx_tensor *bound; /* the caller's, or NULL */
    tx_datum loan;          /* stands for `bound` in slots */
} tx_port;

/* A plan with its kernels built and its constants on the device. */
typedef struct {
    tx_plan *plan;
    tx_step *steps;   /* one for each launch */
    tx_place *places; /* one for each block */
    tx_replay replay;
    bool has_status; /* some launch may report a fault */
    tx_memory_plan memory;
    int64_t symbols[TX_MAX_SYMBOLS]; /* those that it is bound for */
    int64_t room[TX_MAX_SYMBOLS];    /* those that `memory` was made for */
    uint64_t binding;                /* a hash of what the steps are bound to; 0 if they are not */
    size_t launch_count;             /* as it is now bound, a chain being one */
    uint64_t last_used, last_run;    /* by the session's clock */
    size_t profiled_at;              /* its first launch in the profile being made */
} tx_executable;

/* Sees each segment of a run once it is queued, as the session's `current`, and each step on the host once it
 * is done. Either may be NULL. The segment then runs again, so its observer may spoil its results. */
typedef struct {
    tx_status (*segment)(void *context, bool is_repeat, tx_error *err);
    tx_status (*host)(void *context, const tx_onnx_node *node, const char *work, double seconds,
                      tx_error *err);
    void *context;
} tx_observer;

struct tx_session {
    tx_device *device;
    const tx_model *model;
    tx_storage storage;
    tx_progress progress;
    tx_arena arena;
    tx_cl_queue queue;
    tx_cl_queue timing_queue; /* opened when first needed: timing slows every launch of a queue */

    tx_port *inputs, *outputs;
    size_t input_count, output_count;
    tx_slots slots;
    tx_random random;

    tx_widening widening;
    tx_status_word status_word;
    bool status_is_stale; /* it may hold a fault that has been answered, so the next run clears it first */
    bool may_fault;       /* the run in progress has launched something that reports to it */
    bool is_blocking;     /* the run in progress may wait for the queue, and be repeated */
    tx_verdicts verdicts; /* on queued runs */

    uint32_t group_limit;  /* 0, or what a kernel allowed when it had no smaller candidate */
    const char *algorithm; /* forced on new plans while the tuner tries it; else NULL */
    tx_chain_mode chain_mode;
    tx_programs programs;
    tx_constants constants;
    tx_heaps heaps;
    TX_LIST(tx_executable *) plans; /* oldest first, and so the most specialised first */
    uint64_t clock, run_start;
    tx_executable *current;      /* the last to be bound */
    bool is_settled;             /* `current` is the whole model, and bound to the ports as they are now */
    const tx_observer *observer; /* of the run in progress, or NULL */

    tx_session_stats stats;
    tx_arena profile_arena;
    TX_LIST(tx_launch_info) profile;
};

/* ---- executable.c ---- */

/* Compiles the segment that starts at a node, for what the slots now hold. */
tx_status tx_executable_create(tx_session *session, const tx_onnx_graph *source, size_t first,
                               tx_executable **out, tx_error *err);
void tx_executable_destroy(tx_session *session, tx_executable *executable);

/* Builds and uploads what is missing. It is due whenever the plan has gained blocks, before the next bind. */
tx_status tx_executable_load(tx_session *session, tx_executable *executable, tx_error *err);

/* Places memory for these symbols, and points the kernels at it and at the session's slots. */
tx_status tx_executable_bind(tx_session *session, tx_executable *executable, const int64_t *symbols,
                             tx_error *err);

/* What binds the executable's launches, as they are now placed. */
tx_binder tx_executable_binder(tx_session *session, const tx_executable *executable);

/* Gives a launch that failed for `cause` to its next candidate. The executable must then be bound again;
 * after a failure it can only be destroyed. */
tx_status tx_executable_replace(tx_session *session, tx_executable *executable, size_t launch,
                                const tx_error *cause, tx_error *err);

/* The line by which the progress callback learns that a candidate for launch `index` was given up. */
tx_error tx_rejection(const tx_launch *launch, size_t index, const tx_error *cause);

/* ---- run.c ---- */

/* tx_session_run, with an observer that may be NULL. */
tx_status tx_session_observe(tx_session *session, const tx_observer *observer, tx_error *err);

/* Queues all segments of one graph, whose inputs are in their slots, and performs the steps between them. */
tx_status tx_session_walk(tx_session *session, const tx_onnx_graph *source, tx_error *err);

/* ---- plans.c ---- */

/* Finds or makes a plan for the segment that starts at a node, and gives its symbols. */
tx_status tx_session_find_plan(tx_session *session, const tx_onnx_graph *source, size_t first,
                               tx_executable **out, int64_t *symbols, tx_error *err);
void tx_session_drop_plan(tx_session *session, tx_executable *executable);

/* Releases the constants that no plan uses. */
void tx_session_collect_constants(tx_session *session);

/* Releases every plan, and the memory that only plans use. */
void tx_session_drop_plans(tx_session *session);

#endif
