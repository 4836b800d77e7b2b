/* Compiles a segment and brings it onto the device, falling back from whatever the driver refuses. It knows
 * nothing of sessions, so any thread may do it. */
#ifndef TX_SESSION_PLANS_LOADER_H
#define TX_SESSION_PLANS_LOADER_H

#include "compiler/plan/compile.h"
#include "onnx/compiled/compiled.h"
#include "session/device.h"

/* Zero is none. */
typedef struct {
    tx_executable *executable;
    tx_plan *plan;
    tx_target target;
    bool is_quick;
} tx_loaded_plan;

typedef struct {
    tx_device *device;
    tx_model_weights *weights;
    tx_cl_queue *queue; /* for uploads; nothing else may use it meanwhile */
    const tx_progress *progress;
    const atomic_bool *stop;          /* may be NULL; cancels uploads */
    const tx_compiled_code *compiled; /* may be NULL; its programs come before the cache's */
    uint64_t mark;                    /* a key in the cache for the model, the device and the options */
    bool wants_own_sizes;             /* it follows no witnesses */
    bool builds_ahead;                /* see tx_build_options */
    bool is_trial;                    /* its plans are the proof that others wait for */
    unsigned doubted;                 /* features that such a plan does without */
    tx_choice_fn *choice;
    void *choice_context;

    /* What its loads have done and found. */
    size_t plans_made, programs_built;
    uint32_t group_limit;  /* 0, or what a kernel allowed when it had no smaller candidate */
    bool weights_overflow; /* in the last load, a weight was too large for a half */
} tx_loader;

/* It sets the request's target and choices. */
tx_status tx_load_plan(tx_loader *loader, tx_compile_request request, tx_build_purpose purpose,
                       tx_loaded_plan *out, tx_error *err);

/* Gives a launch that the driver has refused to its next candidate, in a new executable. If that fails, or if
 * the plan must be compiled again for a lesser target, the plan is released. */
tx_status tx_load_replacement(tx_loader *loader, tx_loaded_plan *loaded, size_t launch, const tx_error *cause,
                              tx_error *err);

/* Builds the kernels of an executable that was compiled for `target`. */
tx_status tx_load_programs(tx_loader *loader, tx_executable *executable, const tx_target *target,
                           tx_build_purpose purpose, tx_error *err);

tx_cache tx_loader_cache(const tx_loader *loader);

void tx_loaded_plan_release(tx_loaded_plan *loaded);

/* The line by which the progress callback learns that `launch`, a candidate for launch `index`, was given up.
 */
tx_error tx_rejection(const tx_module *module, const tx_launch *launch, size_t index, const tx_error *cause);

#endif
