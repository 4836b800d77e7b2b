/* A plan is the compiler's working state for one segment: its graph, and the launches and memory that compute
 * it. A module is exported from it. */
#ifndef TX_COMPILER_PLAN_PLAN_H
#define TX_COMPILER_PLAN_PLAN_H

#include "base/fault.h"
#include "compiler/dispatch/dispatch.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/compile.h"
#include "onnx/import/import.h"

/* Becomes a tx_buffer. */
typedef struct {
    tx_buffer_kind kind;
    const tx_value *value; /* NULL for workspace and counters */
    const tx_expr *bytes;
    const tx_expr *width, *height; /* NULL for a buffer; a larger image serves as well */
    size_t first, last;
    const tx_expr *const *words; /* of a table */
} tx_block;

/* Becomes a tx_launch, which explains the fields. */
typedef struct {
    tx_kernel kernel;
    const tx_expr *tiles, *work_items;
    uint32_t group_size;
    int64_t most_work_items;
    tx_box box; /* their arrangement, if it has a rank */
    tx_binding *bindings;
    uint32_t binding_count;
    uint32_t symbols; /* a bit for each */

    /* If it is a stage, `kernel` is persistent. Neighbours with one kernel can share a launch. */
    bool is_stage;
    tx_kernel body;
    uint32_t body_number, scratch_bytes;
    uint32_t place; /* in its level: it may run at the same time as this many launches before it */
    uint32_t units; /* the compute units that it is scheduled for */

    tx_site site;
    const tx_node *node;
    uint64_t problem;     /* equal for launches that pose the same problem, in any model */
    const char *schedule; /* names the candidate, such as "mma 64x64x32" */
    const char *events;
    uint32_t candidate, candidate_count; /* by rank; the last candidate is the plain kernel */
    double operations, bytes;            /* for the sizes that the plan was made with */
} tx_planned_launch;

/* Becomes a tx_input_guard. It is about a cell's shape or, if `number` is not NULL, one of its elements. */
typedef struct {
    size_t cell;
    const tx_value *like;
    int64_t position;
    const tx_expr *number; /* a constant or a symbol */
    bool is_negated;
    const tx_expr *under; /* if not NULL, the element is a float, and the number over this */
} tx_supposition;

/* An output of the graph that continues one of its inputs, and has that input's layout. If it is in place,
 * the two must be bound to the same memory. */
typedef struct {
    size_t input, output;
    bool is_in_place;
} tx_growth;

struct tx_plan {
    tx_arena arena;
    tx_graph *graph;
    tx_segment segment;
    TX_LIST(const tx_expr *) symbols;
    TX_LIST(tx_supposition) suppositions;
    TX_LIST(tx_form_guard) forms;
    TX_LIST(tx_growth) growths;
    bool rounds; /* some node makes whole numbers of floats */
    size_t first_output_cell;
    tx_target target;
    tx_precision precision;
    bool is_quick;
    const char *prelude;
    bool multiplies_bytes;
    tx_kernel general; /* the source of the general kernels, once one is used */
    TX_LIST(tx_block) blocks;
    TX_LIST(tx_planned_launch) launches;
    TX_LIST(tx_planned_launch) trials;
    TX_LIST(uint32_t) block_of; /* by tensor; UINT32_MAX if it has none */
};

/* Sizes whose symbols an earlier import has found to be bound to a constant, or to each other. */
typedef struct {
    int64_t fixed[TX_MAX_SYMBOLS], shared[TX_MAX_SYMBOLS];
} tx_bound_sizes;

/* Fills in the segment, its graph, and what that supposes of the cells. */
tx_status tx_plan_import(tx_plan *plan, const tx_compile_request *request, const tx_bound_sizes *bound,
                         tx_error *err);

/* Whether the import has bound any symbols, so that a second one would give a simpler graph. */
bool tx_plan_find_bound_sizes(const tx_plan *plan, tx_bound_sizes *out);

/* After the passes: generates a launch for each node, and the prelude. */
tx_status tx_plan_generate(tx_plan *plan, const tx_pass_options *options, tx_error *err);

/* Each activation is written once, in a level before it is read, within its lifetime; each output is written;
 * each group size is within the target's limit. */
tx_status tx_plan_verify(const tx_plan *plan, tx_error *err);

#endif
