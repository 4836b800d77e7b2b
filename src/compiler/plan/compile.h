/* The compiler as the rest of the library sees it. Compiling only reads the model and the request, calls no
 * OpenCL function, and always gives the same module for the same request, so any thread may do it. */
#ifndef TX_COMPILER_PLAN_COMPILE_H
#define TX_COMPILER_PLAN_COMPILE_H

#include "compiler/passes/passes.h"
#include "module/module.h"
#include "onnx/compiled/ranges.h"

typedef struct {
    const tx_model *model;
    tx_position start;             /* of the segment */
    tx_cell_view cells;            /* used only during the call, and on its thread */
    const tx_input_ranges *ranges; /* may be NULL; with them, a few plans cover all sizes */
    bool is_exact;                 /* make no symbols, whatever varies */
    bool is_quick;   /* use the general kernels, in float and in buffers, whatever the fields below say */
    bool has_growth; /* some input of the model is a cache that grows */
    tx_target target;
    tx_precision precision;
    tx_storage storage;
    const char *const *wide_nodes; /* ONNX nodes whose results stay float */
    size_t wide_node_count;
    tx_choice_fn *choice; /* may be NULL */
    void *choice_context;
    const tx_way *forced; /* NULL, or the one to take wherever there is a choice */
} tx_compile_request;

/* What the compiler knew when it made a module. It packs that module's weights and makes other kernels for
 * its launches; the module runs without it. The model must outlive it, and one thread at a time may use it.
 */
typedef struct tx_plan tx_plan;

/* After a failure both results are NULL. */
tx_status tx_compile(const tx_compile_request *request, tx_module **module, tx_plan **plan, tx_error *err);

/* A module of one launch and no weights, which copies a tensor from cell 0 to cell 1. */
tx_status tx_compile_conversion(const tx_target *target, const tx_shape *shape, const tx_form *from,
                                const tx_form *to, tx_module **out, tx_error *err);

/* The cells of a model's first segment, for a compile that has only the shape of each input. */
typedef struct {
    const tx_model *model;
    const tx_shape *shapes;
} tx_given_shapes;
tx_cell_view tx_view_of_shapes(tx_given_shapes *given);

/* Accepts NULL. */
void tx_plan_destroy(tx_plan *plan);

/* ---- Weights ---- */

/* Evaluates the weights of a plan's modules, one at a time. Start it with the plan and zeros. */
typedef struct {
    tx_plan *plan;
    void *staging;
    size_t capacity;
    bool has_overflowed; /* a weight is too large for a half */
} tx_packer;

tx_weight_source tx_packer_source(tx_packer *packer);
void tx_packer_release(tx_packer *packer);

/* ---- Other candidates. Each module of a plan starts with the buffers of those before it. ---- */

/* Gives a launch the first of its candidates from this rank on that can be generated, and its name to
 * `schedule`, which may be NULL. TX_UNSUPPORTED if there is none. */
tx_status tx_plan_replace(tx_plan *plan, size_t launch, uint32_t rank, const char **schedule, tx_error *err);

/* A module of the plan as it now is. */
tx_status tx_plan_export(const tx_plan *plan, tx_module **out, tx_error *err);

/* Generates a candidate for a launch, as the last of the plan's trials. It reads and writes the same
 * activations as the launch, and may have weights and scratch memory of its own. */
tx_status tx_plan_add_trial(tx_plan *plan, size_t launch, uint32_t candidate, tx_error *err);

/* Forgets all trials but the first `count`. */
void tx_plan_keep_trials(tx_plan *plan, size_t count);

/* A module whose launches are the trials. They are for running one at a time. */
tx_status tx_plan_export_trials(const tx_plan *plan, tx_module **out, tx_error *err);

/* ---- Text ---- */

void tx_plan_print_graph(tx_text *text, const tx_plan *plan);
void tx_plan_print(tx_text *text, const tx_plan *plan);

#endif
