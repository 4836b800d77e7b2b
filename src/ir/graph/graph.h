/* The graph of primitives: tensors, and the nodes that compute them.
 *
 * A node is a loop nest. Axis k of the nest is the variable of slot k, and operands are expressions over
 * those variables that LOAD from tensors. All data movement is index arithmetic inside loads.
 *
 * Builders fold as they go, never return NULL, and after a failure return a harmless scalar; check
 * tx_graph_status. */
#ifndef TX_IR_GRAPH_GRAPH_H
#define TX_IR_GRAPH_GRAPH_H

#include "base/fault.h"
#include "base/file.h"
#include "base/way.h"
#include "ir/layout/layout.h"

typedef struct tx_node tx_node;

typedef enum {
    TX_VALUE_INPUT,
    TX_VALUE_CONSTANT, /* has `data`, or a `producer` that the host evaluator runs when the data is wanted */
    TX_VALUE_VIEW,     /* has no storage: a load of it is `view` at that index, so no LOAD ever names it */
    TX_VALUE_COMPUTED  /* written on the device by `producer` */
} tx_value_kind;

/* How a table of floats is recoded on its way to the device, where only a skeleton can read it. `apply` gives
 * false for want of memory. */
typedef struct tx_recoding {
    bool (*apply)(const struct tx_recoding *recoding, const float *table, void *out);
    int64_t bytes; /* of what it gives */
} tx_recoding;

typedef struct {
    uint32_t id; /* its place in the graph's values, and its number in a LOAD */
    tx_value_kind kind;
    tx_dtype type;
    tx_dims shape;
    const char *name; /* from the model, or NULL; for messages only */
    const tx_expr *view;
    tx_node *producer;
    const void *data; /* row-major in `type`; may be unaligned. A constant that lies in a file has none */
    uint64_t key;     /* of a constant: names its contents in every graph of the model, in any process */
    int32_t port;     /* its place among the graph's inputs, or else outputs; -1 if neither */

    /* How it is stored; `type` and plain until the passes choose. */
    tx_dtype stored;
    tx_layout layout;
    const tx_recoding *recoding; /* of a table, or NULL */
    bool needs_range;            /* its values may not fit a half */
    bool needs_digits;           /* what reads it would show the rounding of a half */
    bool is_pinned;      /* a custom kernel, growth in place or a statistic needs it as it is now stored */
    bool is_cache;       /* a port whose tensor has the type that it is stored as */
    bool is_aid;         /* of a map that spares the interpreter work, and that other kernels inline */
    bool is_local;       /* a group's tile of a tensor, in local memory; only a kernel's own code names it */
    bool replaces_image; /* such a tile is of a tensor that would be one */
    bool is_cut;         /* a port beyond one allocation: nodes touch only its pieces (ir/layout/pieces.h) */
    uint32_t piece;      /* counts from 1 among the pieces of its port; else 0 */
} tx_value;

static inline tx_dtype tx_port_type(const tx_value *port)
{
    return port->is_cache ? port->stored : port->type;
}

/* Whether the passes must keep it whole, and stored as it is. */
static inline bool tx_value_is_fixed(const tx_value *value)
{
    return value->port >= 0 || value->is_pinned;
}

typedef enum {
    TX_NODE_MAP,       /* stores only */
    TX_NODE_REDUCE,    /* result = operands[0] combined over the inner axes */
    TX_NODE_CONTRACT,  /* result = the sum of operands[0] * operands[1] over the inner axes */
    TX_NODE_NORM,      /* result = operands[0] normalised over the inner axes, which the stores also span */
    TX_NODE_ATTENTION, /* see tx_attention */
    TX_NODE_RECUR,     /* these two are serial: see tx_graph_serial */
    TX_NODE_SUPPRESS,
    TX_NODE_CUSTOM /* see ir/graph/custom.h; the passes treat it as serial */
} tx_node_kind;

/* Over no elements these give 0, 1, the type's highest and its lowest (infinities for floats). MIN and MAX
 * pass NaN on. The ARG kinds give the row-major position among the inner axes, as int64. */
typedef enum {
    TX_REDUCE_SUM,
    TX_REDUCE_PRODUCT,
    TX_REDUCE_MIN,
    TX_REDUCE_MAX,
    TX_REDUCE_ARG_MIN_FIRST,
    TX_REDUCE_ARG_MIN_LAST,
    TX_REDUCE_ARG_MAX_FIRST,
    TX_REDUCE_ARG_MAX_LAST
} tx_reduce_kind;

/* For the kinds before ARG: the operation, and the result over no elements. */
tx_op tx_reduce_op(tx_reduce_kind kind);
tx_scalar tx_reduce_identity(tx_reduce_kind kind, tx_dtype type);

typedef enum {
    TX_NORM_SOFTMAX,
    TX_NORM_LOG_SOFTMAX,
    TX_NORM_LAYER, /* (x - mean) / sqrt(variance + epsilon) */
    TX_NORM_RMS    /* x / sqrt(mean of squares + epsilon) */
} tx_norm_kind;

/* result = the sum over `key` of softmax over `key` of SCORE, times V. SCORE is an expression of the result
 * register, which there stands for the sum over `depth` of Q * K. Q is free of `key` and `column`, K of
 * `query` and `column`, V of `query` and `depth`, SCORE of `depth` and `column`. `key` and `depth` are the
 * inner axes, and all axes not named are batches. The extents of `depth` and `column` are constants.
 *
 * It may also have a FIRST_KEY and a LAST_KEY, as int32, for each query. The keys outside them weigh nothing.
 * If it IS_SOLID, no mask touches those between them.
 */
enum {
    TX_OPERAND_Q,
    TX_OPERAND_K,
    TX_OPERAND_V,
    TX_OPERAND_SCORE,
    TX_OPERAND_FIRST_KEY,
    TX_OPERAND_LAST_KEY,
    TX_OPERAND_IS_SOLID,
    TX_MAX_OPERANDS
};

/* A normalised contraction may have a gain, which multiplies each term but is no part of the row. */
enum { TX_OPERAND_GAIN = 2 };

typedef struct {
    uint8_t query, column, key, depth;
    bool zero_masked_rows; /* a row whose scores are all -inf gives zeros, not NaN */
} tx_attention;

/* value[index] = expr, for each point of the nest. `expr` may use the result register. */
typedef struct {
    tx_value *value;
    tx_dims index;
    const tx_expr *expr;
} tx_store;

enum { TX_MAX_STORES = 4, TX_RESULT_REGISTER = 0, TX_PARTNER_REGISTER = 1 };

/* Work that can be done in two ways, between which tuning chooses. */
typedef struct {
    uint64_t problem;
    const char *label;          /* for reports */
    const char *names[TX_WAYS]; /* by which tuning results refer to the ways */
    tx_way usual;               /* that is taken unless one is forced */
} tx_algorithm;

/* What makes a map or a reduction a check: it stores nothing, and reports a fault unless each of its int64
 * values is in range. */
typedef struct {
    const tx_expr *lowest, *highest; /* of constants and symbols */
    const char *subject, *bounds;    /* the message's words before and after the value */
    tx_fault_kind fault;
} tx_check;

/* Which general kernel computes a node (compiler/general). */
typedef enum {
    TX_GENERAL_NONE,
    TX_GENERAL_INTERPRETED,
    TX_GENERAL_DIRECT,
    TX_GENERAL_MATRIX
} tx_general_kind;

enum { TX_WORD_BYTES = 4 };

struct tx_node {
    tx_node_kind kind;
    tx_dims axes;                             /* extents */
    uint32_t inner;                           /* a bit for each axis that is reduced or normalised over */
    const tx_expr *operands[TX_MAX_OPERANDS]; /* NULL where unused */
    const tx_expr *result;                    /* the result register; NULL for a map */
    tx_reduce_kind reduce;
    tx_norm_kind norm;
    double epsilon;
    bool is_normalised;     /* a contraction's sum is divided as `norm` would divide its row of operands[0] */
    bool is_split;          /* matrix instructions may take its float operands in pieces */
    bool has_merged_groups; /* a contraction has zero weights between groups that a NaN must not cross */
    bool needs_digits;      /* a contraction whose operands must not be narrowed */
    tx_dtype data_codes;    /* in a product of bytes, the type that holds operands[0] */
    uint32_t byte_axes;     /* of a product of bytes that a nest takes in words: the bit of that inner axis */
    const tx_check *check;  /* NULL unless it is a check, which no pass drops or fuses into another node */
    const struct tx_magnitudes *columns; /* of a contraction's constant weights, while precision is chosen */
    tx_attention attention;
    struct tx_custom *custom;
    const struct tx_region *region; /* of a copy of a node that stands for all of a region that it ends */
    tx_general_kind general;
    uint32_t splits;               /* of the sums of TX_GENERAL_MATRIX */
    const tx_algorithm *algorithm; /* that it is a part of, or NULL */

    /* If a contraction has a partner register, the neighbours along this axis are pairs. Its stores see that
     * axis at half its extent, with the first of a pair as the result and the second as the partner. */
    uint32_t paired_axis;
    const tx_expr *partner;

    /* A builder gives a node one store, whose index is its first axes in order. Fusion changes that. */
    tx_store stores[TX_MAX_STORES];
    uint32_t store_count;
    TX_LIST(const char *) origins; /* the ONNX nodes that it covers */

    /* Chosen with the layouts: the axes from slowest to fastest in memory. Kernels take the last as a vector.
     */
    uint8_t order[TX_MAX_AXES];
};

/* A contraction's operands are float32, until a pass finds that they are int32 which fit a byte. */
static inline bool tx_multiplies_bytes(const tx_node *node)
{
    return node->kind == TX_NODE_CONTRACT && node->operands[0]->type == TX_INT32;
}

/* An element of an input, as an expression of constants and symbols; NULL if it cannot be had. */
typedef const tx_expr *tx_ask_fn(void *context, const tx_value *input, int64_t position);

typedef struct {
    tx_arena *arena;
    tx_pool *pool;
    TX_LIST(tx_value *) values;
    TX_LIST(tx_node *) nodes; /* those that run on the device, producers first */
    TX_LIST(tx_value *) inputs;
    TX_LIST(tx_value *) outputs;
    const char *origin; /* given to each node built; set by the importer */
    tx_ask_fn *ask;     /* may be NULL */
    void *ask_context;
    bool lacks_contents; /* a lowering has failed for want of a value that the device must compute first */
    struct tx_graph_state *state; /* private to graph/ */
} tx_graph;

/* The graph and its pool live in `arena`. NULL if there is no memory. */
tx_graph *tx_graph_create(tx_arena *arena);

/* TX_OK, or the first failure of a builder, the pool or the arena. */
tx_status tx_graph_status(const tx_graph *graph, tx_error *err);

/* Records the first failure, and returns the harmless scalar. */
tx_value *tx_graph_fail(tx_graph *graph, tx_status status, const char *format, ...) TX_PRINTF(3);

/* ---- Sources and sinks ---- */

tx_value *tx_graph_input(tx_graph *graph, const char *name, tx_dtype type, const tx_dims *shape);

/* Borrows `data`, which must outlive the graph. `id` stands for those bytes in every graph of the model. */
tx_value *tx_graph_constant(tx_graph *graph, const tx_shape *shape, const void *data, uint64_t id);

/* The same for elements that are read from a file each time that they are needed. */
tx_value *tx_graph_constant_in_file(tx_graph *graph, const tx_shape *shape, tx_file_place place, uint64_t id);

/* Copies `data`. */
tx_value *tx_graph_constant_copy(tx_graph *graph, const tx_shape *shape, const void *data);

/* A tensor of `shape` from its elements in row-major order, each of constants and symbols alone. */
tx_value *tx_graph_elements(tx_graph *graph, tx_dtype type, const tx_dims *shape,
                            const tx_expr *const *elements);

/* Appends an output. It is always a computed value of its own, copied by a map if `value` is anything else.
 */
void tx_graph_output(tx_graph *graph, const char *name, tx_value *value);

/* Always copies, so that `value` is still stored as an inner tensor is. */
void tx_graph_output_copy(tx_graph *graph, const char *name, const tx_value *value);

/* ---- Reading ---- */

/* value[index], in the computed type. The index must be in range. Views are resolved, and a constant at a
 * constant index gives its element. */
const tx_expr *tx_graph_load(tx_graph *graph, const tx_value *value, const tx_dims *index);

/* The same where `valid`; elsewhere 0, with no access and no need for the index to be in range. */
const tx_expr *tx_graph_load_if(tx_graph *graph, const tx_value *value, const tx_dims *index,
                                const tx_expr *valid);

/* What a LOAD gives, if `body` computes its tensor over the variables of slots 0, 1, ...: the index is
 * substituted, and the guard goes to every load inside and around the whole. */
const tx_expr *tx_graph_expand(tx_graph *graph, const tx_expr *load, const tx_expr *body);

/* The tensor that a LOAD names. */
tx_value *tx_graph_source(const tx_graph *graph, const tx_expr *load);

/* The element at a row-major position, as an expression of constants and symbols alone. It may `ask` for
 * an element that it copies from an input, or for those of short lists of integers that it is computed from.
 * NULL if only the device can compute it. */
const tx_expr *tx_graph_element(tx_graph *graph, const tx_value *value, int64_t position);

/* Whether `e` loads only constants and holds no symbol or register, and its variables have constant extents.
 */
bool tx_graph_is_constant(tx_graph *graph, const tx_expr *e);

/* ---- Primitives. `shape` gives slots 0 .. rank-1, and `inner` the slots after those. Bodies have the
 * computed type of `type`. Asking twice for the same thing gives the same value. ---- */

/* Becomes a view if the body is free of loads and cheap, or is one load with no load in its index. Is folded
 * if it is small and depends on no input, and is a constant if the body is. If the body ignores an axis, a
 * smaller tensor is computed and this is a view of it. */
tx_value *tx_graph_map(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_expr *body);

/* `type` is int64 for the ARG kinds, whatever the body's. */
tx_value *tx_graph_reduce(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                          tx_reduce_kind kind, const tx_expr *body);

/* `a` is the data and `b` the weights or the right-hand matrix. Other types than float32 become a reduce. If
 * `type` is int32, float operands must be whole and within +-255, and the result is their exact sum. */
tx_value *tx_graph_contract(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                            const tx_expr *a, const tx_expr *b);

/* `axes` has a bit for each axis of `x` to normalise over. Scale and bias are a map of the result. */
tx_value *tx_graph_norm(tx_graph *graph, tx_norm_kind kind, const tx_value *x, uint32_t axes, double epsilon);

/* Checks an int64 at each point of its variables. Returns a value out of range if the host can tell that
 * there is one, and else NULL; what the host cannot tell, the device checks in each run. `check` is copied.
 */
const tx_expr *tx_graph_check(tx_graph *graph, const tx_expr *index, const tx_check *check);

/* The condition that `index` is out of the check's range. */
const tx_expr *tx_check_fails(tx_pool *pool, const tx_check *check, const tx_expr *index);

/* A fault as the status word holds it (base/fault.h). `detail` is an int64, or NULL. */
const tx_expr *tx_fault_word(tx_pool *pool, tx_fault_kind kind, const tx_expr *detail);

/* A serial node works through steps that depend on each other. It stores its result alone, and takes no
 * epilogue.
 *
 * A RECUR has the axes below, the last three being `inner`, and gives the float state after each step. The
 * state of a unit has up to three parts, which start as INITIAL. In each phase of each step they become NEXT,
 * whose registers hold the old parts and, for up to four gates, the sum over the depth of WEIGHT times the
 * first part of unit `depth`.
 *
 * A SUPPRESS has the axes row, item and an inner later item, and gives a bool. Going through a row in order,
 * it keeps each item that is a CANDIDATE and in CONFLICT with none kept before, up to LIMIT. The candidates
 * come first. */
enum {
    TX_RECUR_DIRECTION,
    TX_RECUR_BATCH,
    TX_RECUR_STEP,
    TX_RECUR_PART,
    TX_RECUR_UNIT,
    TX_RECUR_PHASE,
    TX_RECUR_GATE,
    TX_RECUR_DEPTH
};
enum { TX_OPERAND_WEIGHT, TX_OPERAND_INITIAL, TX_OPERAND_NEXT, TX_SERIAL_OPERANDS };
enum { TX_OPERAND_CANDIDATE, TX_OPERAND_CONFLICT, TX_OPERAND_LIMIT };
enum { TX_FIRST_SUM_REGISTER = 1, TX_FIRST_STATE_REGISTER = 5, TX_RECUR_REGISTERS = 8 };
tx_value *tx_graph_serial(tx_graph *graph, tx_node_kind kind, const tx_dims *shape, const tx_dims *inner,
                          const tx_expr *const *operands);

static inline bool tx_node_is_serial(const tx_node *node)
{
    return node->kind == TX_NODE_RECUR || node->kind == TX_NODE_SUPPRESS || node->kind == TX_NODE_CUSTOM;
}

/* ---- For passes ---- */

/* A computed value with no producer yet. */
tx_value *tx_graph_add_value(tx_graph *graph, tx_dtype type, const tx_dims *shape);

/* A constant, stored as `type`, that holds `body` over `shape` as written: never a view, never folded. */
tx_value *tx_graph_table(tx_graph *graph, tx_dtype type, const tx_dims *shape, const tx_expr *body);

/* What a map stores first, or the term of a reduction or a contraction. */
const tx_expr *tx_node_body(tx_graph *graph, const tx_node *node);

/* Calls `visit` on each distinct LOAD of each of a node's expressions. */
void tx_node_visit_loads(const tx_graph *graph, const tx_node *node, tx_visit_fn *visit, void *context);

/* The points that some of a node's axes span, at the sizes to choose a schedule for. */
double tx_node_points(const tx_graph *graph, const tx_node *node, uint64_t axes);

/* The extents that a node's stores span. */
tx_dims tx_node_stored_axes(tx_pool *pool, const tx_node *node);

/* Rewrites a node's operands and stored expressions. */
void tx_node_rewrite(tx_graph *graph, tx_node *node, tx_rewrite_fn *rule, void *context);

/* Adds the origins of `from` that `node` lacks. */
void tx_node_inherit(tx_graph *graph, tx_node *node, const tx_node *from);

/* Drops NULL entries from `nodes`, stores that nothing reads, and nodes left with no store. Checks stay. */
void tx_graph_prune(tx_graph *graph);

/* ---- The host evaluator ---- */

/* Writes a constant's contents, row-major in its `type`, to `out`. It keeps no copy, so packing weights with
 * it costs no lasting memory; the constants that it loads are evaluated once and kept. */
tx_status tx_graph_evaluate(tx_graph *graph, const tx_value *constant, void *out, tx_error *err);

/* ---- Checking and looking ---- */

/* Every load names a stored tensor of its rank and type, computed earlier; every variable is an axis of its
 * node. */
tx_status tx_graph_verify(tx_graph *graph, tx_error *err);
void tx_graph_print(tx_text *text, const tx_graph *graph);

#endif
