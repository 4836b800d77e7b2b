/* A plan: the kernels, launches and memory that run a segment of a model for a family of input shapes. Making
 * one calls no OpenCL function, and the same request always gives the same plan. */
#ifndef TX_COMPILER_PLAN_PLAN_H
#define TX_COMPILER_PLAN_PLAN_H

#include "base/fault.h"
#include "compiler/dispatch/dispatch.h"
#include "compiler/passes/passes.h"
#include "onnx/import.h"

/* A block starts on a multiple of TX_BLOCK_ALIGNMENT, and is padded to a multiple of TX_BLOCK_PADDING.
 * Kernels may rely only on TX_VECTOR_BYTES for both, as that is all that a caller's buffer promises. */
enum { TX_BLOCK_ALIGNMENT = 256, TX_BLOCK_PADDING = 64 };

typedef enum {
    TX_BLOCK_INPUT, /* value->port says which */
    TX_BLOCK_OUTPUT,
    TX_BLOCK_CONSTANT,   /* filled by tx_graph_evaluate; shared between plans by value->key */
    TX_BLOCK_ACTIVATION, /* lives from launch `first` to launch `last`, both included */
    TX_BLOCK_WORKSPACE,  /* private to one launch, so all can share one buffer; starts as garbage */
    TX_BLOCK_COUNTERS,   /* likewise, but zero before the launch, which leaves it zero again */
    TX_BLOCK_STATUS /* the session's status word; the number of its launch's site takes the offset's place */
} tx_block_kind;

/* A piece of device memory. An image is RGBA, of value->stored (float32 or float16). */
typedef struct {
    tx_block_kind kind;
    const tx_value *value; /* NULL for workspace, counters and status */
    const tx_expr *bytes;
    const tx_expr *width, *height; /* NULL for a buffer; a larger image serves as well */
    size_t first, last;
} tx_block;

typedef struct {
    uint32_t block;
    bool is_written;
} tx_binding;

/* `source` needs only the prelude before it. Its name is a function of its text, so equal kernels are equal
 * in all plans, and any set of different kernels makes a program. */
typedef struct {
    const char *name, *source;
    uint64_t hash;
    bool is_hidden; /* some of its instructions are uncovered only in the program's binary */
    bool is_chain;  /* see compiler/codegen/chain.h */
} tx_kernel;

/* A range of `work_items` in `tiles` groups; none if that is 0. The arguments are, for each binding, an
 * image, or else a buffer and a ulong byte offset into it; then each symbol in `symbols`, in rising order, as
 * an int. */
typedef struct {
    tx_kernel kernel;
    const tx_expr *tiles, *work_items;
    uint32_t group_size;
    tx_box box; /* their arrangement, if it has a rank */
    const tx_binding *bindings;
    uint32_t binding_count;
    uint32_t symbols; /* a bit for each */

    /* A link is a stage of `kernel`, which is a chain. Neighbours with one kernel can share a launch. */
    bool is_link;
    tx_kernel body;
    uint32_t body_number, scratch_bytes;
    uint32_t place; /* in its wave: it may run at the same time as this many launches before it */
    uint32_t units; /* the compute units that it is scheduled for */

    tx_site site;
    const tx_node *node;
    uint64_t problem;                    /* equal for launches that pose the same problem, in any model */
    const char *schedule;                /* names the candidate, such as "mma 64x64x32" */
    uint32_t candidate, candidate_count; /* by rank; the last candidate is the plain kernel */
    double operations, bytes;            /* for the sizes that the plan was made with */
} tx_launch;

typedef struct {
    tx_shape shape;  /* of type TX_UNDEFINED for a sequence or an empty optional */
    uint8_t varying; /* a bit for each axis to keep symbolic */
    bool is_sizes;   /* a few integers that the host has computed from shapes */
    bool grows;      /* it is fed back, and has room to grow along the outermost axis of its form */
} tx_outline;

typedef struct {
    tx_scalar value;
    bool varies;
} tx_element;

/* What the slots hold when a segment starts. Asking for an element may wait for the device. */
typedef struct {
    tx_outline (*outline)(void *context, size_t slot);
    tx_status (*element)(void *context, size_t slot, int64_t position, tx_element *out, tx_error *err);
    void *context;
    tx_form (*form)(void *context,
                    size_t slot); /* zero, unless the caller's memory has a form of its own; may be NULL */
} tx_surroundings;

typedef struct {
    const tx_model *model;
    const tx_onnx_graph *source; /* the segment starts at node `first` of this graph */
    size_t first;
    tx_surroundings surroundings;
    bool is_exact;   /* make no symbols, whatever varies */
    bool has_growth; /* some input of the model is a cache that grows */
    tx_target target;
    tx_precision precision;
    tx_storage storage;
    const char *const *wide_nodes; /* ONNX nodes whose results stay float */
    size_t wide_node_count;
    tx_choice_fn *choice; /* may be NULL */
    void *choice_context;
    const char *algorithm; /* NULL, or the one to take wherever there is a choice */
} tx_plan_request;

/* What a plan supposes of a slot: its shape or, if `element` is not NULL, one of its elements. */
typedef struct {
    size_t slot;
    const tx_value *like;
    int64_t position;
    const tx_expr *element;
} tx_premise;

/* An output of the graph that continues one of its inputs, and has that input's layout. If it is in place,
 * the two must be bound to the same memory. */
typedef struct {
    size_t input, output;
    bool is_in_place;
} tx_growth;

typedef struct {
    tx_arena arena;
    tx_graph *graph;
    tx_segment segment;
    TX_LIST(tx_premise) premises;
    TX_LIST(tx_growth) growths;
    bool reads_contents; /* some premise is about an element */
    bool rounds;         /* some node makes whole numbers of floats */
    uint64_t forms;      /* a hash of the forms that it supposes of the segment's inputs and outputs */
    size_t first_output_slot;
    tx_target target;
    tx_precision precision;
    const char *prelude;
    TX_LIST(tx_block) blocks;
    TX_LIST(tx_launch) launches;
    TX_LIST(uint32_t) block_of;    /* by tensor; UINT32_MAX if it has none */
    int64_t hints[TX_MAX_SYMBOLS]; /* the symbols for the inputs of the request */
} tx_plan;

/* The model must outlive the plan. */
tx_status tx_plan_create(const tx_plan_request *request, tx_plan **out, tx_error *err);
void tx_plan_destroy(tx_plan *plan);

/* The first step of making a plan: its segment, its graph and its premises. */
tx_status tx_plan_import(tx_plan *plan, const tx_plan_request *request, tx_error *err);

/* Whether the plan serves what the slots now hold; if so, fills `symbols` for tx_evaluate. */
bool tx_plan_accepts(const tx_plan *plan, const tx_surroundings *surroundings,
                     int64_t symbols[TX_MAX_SYMBOLS]);

tx_shape tx_value_shape(const tx_value *value, const int64_t *symbols);

/* Another candidate for a launch. It reads and writes the same activations, and may append constant,
 * workspace and counter blocks to the plan. To adopt it, store it in `launches`. */
tx_status tx_plan_variant(tx_plan *plan, size_t launch, uint32_t candidate, tx_launch *out, tx_error *err);

/* Each activation is written once, in a wave before it is read, within its lifetime; each output is written;
 * each group size is within the target's limit. */
tx_status tx_plan_verify(const tx_plan *plan, tx_error *err);

void tx_plan_print(tx_text *text, const tx_plan *plan);

/* The prelude and each distinct kernel, as one program. */
void tx_plan_print_source(tx_text *text, const tx_plan *plan);

#endif
