/* What a lowering is given, and the helpers that lowerings share.
 *
 * Before a lowering runs, its inputs have been checked against the operator table for number and type. It
 * checks ranks, sizes and attributes itself. Sizes may be symbolic, so it compares them through tx_holds and
 * the helpers here, which record guards; tx_hint alone serves only for messages and for choosing what to ask.
 *
 * The first failure is remembered, so helpers that return a value instead of a status need no check. */
#ifndef TX_ONNX_LOWERING_LOWERING_H
#define TX_ONNX_LOWERING_LOWERING_H

#include "base/dtype.h"
#include "base/integer.h"
#include "ir/graph/graph.h"
#include "module/host_step.h"
#include "onnx/model.h"

#include <inttypes.h>

/* No tensor has more elements, which keeps all index arithmetic far from overflow. */
#define TX_MAX_ELEMENTS ((int64_t)1 << 40)

typedef struct tx_lowering tx_lowering;
typedef tx_status tx_lower_fn(tx_lowering *l);

/* A row of the tables in onnx/ops/table/operators.h. */
typedef struct tx_operator {
    const char *name, *inputs;
    tx_lower_fn *lower;
    int since, most_outputs, variant;
} tx_operator;

/* What only the importer can do for a lowering. */
typedef struct {
    /* The row for an opset or, if the operator came later, its earliest. NULL if there is none. */
    const tx_operator *(*find_operator)(const char *name, int64_t opset);

    /* The hidden input from which random operators draw. */
    tx_value *(*random_state)(tx_lowering *l);

    /* Replaces `*value` by what the graph in an attribute makes of it, if there is one. That must have one
     * input and one output of the same type and shape, and be one segment. */
    tx_status (*apply_graph)(tx_lowering *l, const char *attribute, tx_value **value);

    /* The first lowers an If. The second ends the segment before the node. */
    tx_lower_fn *take_branch;
    tx_status (*stop_for_host)(tx_lowering *l, tx_host_operation operation);
} tx_import_services;

struct tx_lowering {
    tx_graph *graph;
    tx_pool *pool;
    int64_t opset;
    int variant;
    tx_value **in, **out; /* NULL where absent, also for optional ones past the count */
    size_t input_count, output_count;
    const tx_onnx_node *node;
    const tx_import_services *services;
    struct tx_importer *importer;
    tx_status status;
    bool *is_ruled_out; /* set if the failure would happen whatever the sizes and contents of the inputs */
    tx_error *err;
};

/* ---- Failing ---- */

void tx_lowering_fail(tx_lowering *l, tx_status code, const char *format, ...) TX_PRINTF(3);

/* The same for a failure that follows from attributes and types alone. */
void tx_rule_out(tx_lowering *l, tx_status code, const char *format, ...) TX_PRINTF(3);

/* The model is wrong; it is right but beyond us; it is beyond us at these sizes. */
#define tx_refuse(l, ...) (tx_lowering_fail(l, TX_MALFORMED, __VA_ARGS__), TX_MALFORMED)
#define tx_decline(l, ...) (tx_rule_out(l, TX_UNSUPPORTED, __VA_ARGS__), TX_UNSUPPORTED)
#define tx_decline_size(l, ...) (tx_lowering_fail(l, TX_UNSUPPORTED, __VA_ARGS__), TX_UNSUPPORTED)

/* The model is wrong at any size. */
#define tx_refuse_always(l, ...) (tx_rule_out(l, TX_MALFORMED, __VA_ARGS__), TX_MALFORMED)

/* TX_OK, or the first failure of the lowering or the graph. */
tx_status tx_lowering_status(tx_lowering *l);

/* For messages: "[1, 3, 224]", with the sizes being compiled. */
const char *tx_shape_text(tx_lowering *l, const tx_dims *shape);
const char *tx_input_name(const tx_lowering *l, size_t input);

/* ---- Attributes (attributes.c). One of the wrong kind is a failure, and gives the default. ---- */

/* NULL if absent. */
const tx_onnx_attribute *tx_attribute(const tx_lowering *l, const char *name);
tx_status tx_require_attribute(tx_lowering *l, const char *name);
int64_t tx_attribute_int(tx_lowering *l, const char *name, int64_t absent);
double tx_attribute_float(tx_lowering *l, const char *name, double absent);

/* The place of a string in `choices`, which ends with NULL; 0 if it is absent. */
int tx_attribute_choice(tx_lowering *l, const char *name, const char *const *choices);

/* An integer from 1 to INT32_MAX. It is required if `absent` is 0. */
int64_t tx_attribute_count(tx_lowering *l, const char *name, int64_t absent);

/* An element type. It is required if `absent` is TX_UNDEFINED. */
tx_dtype tx_attribute_type(tx_lowering *l, const char *name, tx_dtype absent);

/* ---- Inputs that must be known on the host (attributes.c) ---- */

typedef struct {
    bool given;
    size_t count;
    const tx_expr **at; /* of constants and symbols alone; integers are int64 */
} tx_numbers;

/* The elements of an input or, if it is absent, of the attribute that older opsets use in its place.
 * `attribute` may be NULL. */
tx_status tx_host_ints(tx_lowering *l, size_t input, const char *attribute, tx_numbers *out);
tx_status tx_host_floats(tx_lowering *l, size_t input, const char *attribute, tx_numbers *out);

static inline tx_status tx_attribute_ints(tx_lowering *l, const char *name, tx_numbers *out)
{
    return tx_host_ints(l, l->input_count, name, out);
}

/* The only element of an input, in its computed type. */
tx_status tx_host_scalar(tx_lowering *l, size_t input, const tx_expr **out);

/* The same as a size: an int64 that is neither negative nor huge. */
tx_status tx_host_size(tx_lowering *l, size_t input, const tx_expr **out);

/* An input that lists dimensions. They are not checked. */
tx_status tx_host_shape(tx_lowering *l, size_t input, tx_dims *out);

/* A required attribute that lists dimensions, checked. */
tx_status tx_attribute_shape(tx_lowering *l, const char *name, tx_dims *out);

/* Distinct axes, counted from the front. */
typedef struct {
    bool given;
    uint32_t count, mask, at[TX_MAX_RANK];
} tx_axis_list;
tx_status tx_axes_from(tx_lowering *l, const tx_numbers *numbers, uint32_t rank, tx_axis_list *out);

/* From an input or else the attribute "axes". */
tx_status tx_host_axes(tx_lowering *l, size_t input, uint32_t rank, tx_axis_list *out);

/* Counts an axis in [-rank, rank) from the front. */
tx_status tx_resolve_axis(tx_lowering *l, int64_t axis, uint32_t rank, uint32_t *out);

/* The attribute "axis", as an axis of the first input. */
tx_status tx_attribute_axis(tx_lowering *l, int64_t absent, uint32_t *out);

/* ---- Inputs and outputs ---- */

static inline tx_status tx_require_input(tx_lowering *l, size_t input)
{
    return l->in[input] ? TX_OK : tx_refuse_always(l, "input %zu is missing", input);
}

static inline tx_status tx_check_rank(tx_lowering *l, size_t rank)
{
    return rank <= TX_MAX_RANK ? TX_OK
                               : tx_decline_size(l, "rank %zu is over the limit of %d", rank, TX_MAX_RANK);
}

/* Checks the number and the types of a node's inputs against the letters of its row. */
tx_status tx_check_inputs(tx_lowering *l, const char *letters);

tx_status tx_expect_rank(tx_lowering *l, size_t input, uint32_t lowest, uint32_t highest);
tx_status tx_expect_shape(tx_lowering *l, size_t input, const tx_dims *shape);

/* The input must be a vector of this length. */
tx_status tx_expect_vector(tx_lowering *l, size_t input, const tx_expr *length);

bool tx_wants_output(const tx_lowering *l, size_t output);

/* The first output of another operator's lowering, run on these inputs with this node's attributes. */
tx_status tx_lower_as(tx_lowering *l, tx_lower_fn *lower, int variant, tx_value *const *inputs, size_t count,
                      tx_value **out);

/* ---- Sizes ---- */

static inline void tx_push_axis(tx_dims *dims, const tx_expr *e)
{
    dims->at[dims->rank++] = e;
}

static inline void tx_push_axes(tx_dims *dims, const tx_dims *more)
{
    for (uint32_t axis = 0; axis < more->rank; axis++)
        tx_push_axis(dims, more->at[axis]);
}

/* These add a loop to a nest and give its variable. `shape` must be complete before `inner` grows. */
const tx_expr *tx_add_axis(tx_lowering *l, tx_dims *shape, const tx_expr *extent);
const tx_expr *tx_add_inner_axis(tx_lowering *l, const tx_dims *shape, tx_dims *inner, const tx_expr *extent);

/* Fails if a dimension is negative or there are too many elements. */
tx_status tx_check_shape(tx_lowering *l, const tx_dims *shape);

/* Axes first .. end-1. */
tx_dims tx_axis_range(const tx_dims *dims, uint32_t first, uint32_t end);

bool tx_sizes_equal(tx_lowering *l, const tx_expr *a, const tx_expr *b);
bool tx_shapes_equal(tx_lowering *l, const tx_dims *a, const tx_dims *b);
bool tx_size_is(tx_lowering *l, const tx_expr *a, int64_t value);
bool tx_size_below(tx_lowering *l, const tx_expr *a, int64_t value);

/* Of two sizes known to be equal, the one to go on with: a constant, or else the older. */
const tx_expr *tx_simpler_size(const tx_expr *a, const tx_expr *b);

/* Whether `divisor`, which is positive, divides `size`; if so, gives the quotient. */
bool tx_size_divide(tx_lowering *l, const tx_expr *size, int64_t divisor, const tx_expr **quotient);

/* ---- Expressions ---- */

/* A constant of the same type as `like`. */
const tx_expr *tx_number_like(tx_lowering *l, const tx_expr *like, double value);

const tx_expr *tx_plus(tx_lowering *l, const tx_expr *a, int64_t b);
const tx_expr *tx_times(tx_lowering *l, const tx_expr *a, int64_t b);
const tx_expr *tx_over(tx_lowering *l, const tx_expr *a, const tx_expr *b);

/* min(max(x, low), high). */
const tx_expr *tx_clamped(tx_lowering *l, const tx_expr *x, const tx_expr *low, const tx_expr *high);

/* The nearest index in [0, extent). */
const tx_expr *tx_clamped_index(tx_lowering *l, const tx_expr *index, const tx_expr *extent);

/* Fails the lowering, or else each run, in which an integer is outside [lowest, highest] at any point of its
 * variables. `noun` names it in the message. */
void tx_require_range(tx_lowering *l, const char *noun, const tx_expr *value, const tx_expr *lowest,
                      const tx_expr *highest);

/* An index from data, of any integer type, counted from the end if negative. One out of range fails the run,
 * and is clamped so that the run stays inside its buffers until then. */
const tx_expr *tx_data_index(tx_lowering *l, const tx_expr *index, const tx_expr *extent);

/* The same for an index that may not be negative. */
const tx_expr *tx_data_position(tx_lowering *l, const tx_expr *position, const tx_expr *extent);

/* value[i0, i1, ...], for a map of its own shape. */
const tx_expr *tx_load_own(tx_lowering *l, const tx_value *value);

/* vector[index]. */
const tx_expr *tx_load_at(tx_lowering *l, const tx_value *vector, const tx_expr *index);

/* The only element of an input, which may depend on data; `absent` if there is no such input. */
const tx_expr *tx_load_scalar(tx_lowering *l, size_t input, const tx_expr *absent);

/* ---- Broadcasting ---- */

/* Widens `shape` so that `other` broadcasts to it too. */
tx_status tx_broadcast(tx_lowering *l, tx_dims *shape, const tx_dims *other);

/* Fails unless `from` broadcasts to `shape` as it is. */
tx_status tx_expect_broadcast(tx_lowering *l, const tx_dims *from, const tx_dims *shape);

/* Where a tensor of shape `from` is read for the point i0, i1, ... of `shape`, to which it broadcasts. */
tx_dims tx_broadcast_index(tx_lowering *l, const tx_dims *from, const tx_dims *shape);
const tx_expr *tx_load_broadcast(tx_lowering *l, const tx_value *value, const tx_dims *shape);

/* ---- The graph's builders, after a check of the shape ---- */

tx_status tx_put_map(tx_lowering *l, tx_dtype type, const tx_dims *shape, const tx_expr *body,
                     tx_value **out);
tx_status tx_put_reduce(tx_lowering *l, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                        tx_reduce_kind kind, const tx_expr *body, tx_value **out);

tx_status tx_put_contract(tx_lowering *l, tx_dtype type, const tx_dims *shape, const tx_dims *inner,
                          const tx_expr *a, const tx_expr *b, tx_value **out);
tx_status tx_put_norm(tx_lowering *l, tx_norm_kind kind, const tx_value *x, uint32_t axes, double epsilon,
                      tx_value **out);

/* The first output, of the first input's type and shape. */
tx_status tx_put_like_input(tx_lowering *l, const tx_expr *body);

/* The first output, as a view of the first input at `index`. */
tx_status tx_put_view(tx_lowering *l, const tx_dims *shape, const tx_dims *index);

/* The same elements in another shape. */
tx_status tx_put_reshape(tx_lowering *l, const tx_value *x, const tx_dims *shape, tx_value **out);

/* Axes 0 .. axis-1 as rows and the rest as columns. */
tx_status tx_put_matrix(tx_lowering *l, const tx_value *x, uint32_t axis, tx_value **out);

/* Axis k of the result is axis order[k] of `x`. */
tx_status tx_put_transpose(tx_lowering *l, const tx_value *x, const uint32_t *order, tx_value **out);

/* Moves one axis to another place, and keeps the order of the rest. */
tx_status tx_put_moved_axis(tx_lowering *l, const tx_value *x, uint32_t from, uint32_t to, tx_value **out);

/* Swaps the last two axes if there are two and the attribute `flag` is set. */
tx_status tx_put_matrix_transpose(tx_lowering *l, const char *flag, tx_value *x, tx_value **out);

/* x + term, which must broadcast to `x`. `x` itself if `term` is NULL. */
tx_status tx_put_sum(tx_lowering *l, tx_value *x, const tx_value *term, tx_value **out);

/* `x` itself if it has that type. */
tx_status tx_put_cast(tx_lowering *l, tx_value *x, tx_dtype type, tx_value **out);

/* A run of one axis, which must lie inside it. */
tx_status tx_put_part(tx_lowering *l, const tx_value *x, uint32_t axis, const tx_expr *start,
                      const tx_expr *length, tx_value **out);

/* Tensors of one type, end to end. */
tx_status tx_put_concat(tx_lowering *l, tx_value *const *parts, size_t count, uint32_t axis, tx_value **out);

/* ---- Floats that are computed from sizes (whole.c) ---- */

/* The int64 that a float equals, or NULL if that is not known. */
const tx_expr *tx_as_whole(tx_lowering *l, const tx_expr *e);

/* Whether a float is the quotient of two positive int64s. */
bool tx_as_quotient(tx_lowering *l, const tx_expr *e, const tx_expr **over, const tx_expr **under);

#endif
