/* Operators that the caller defines: adding one to a model, and lowering its nodes. */
#include "onnx/import/custom.h"

#include "ir/graph/custom.h"
#include "onnx/ops/table/operators.h"

#include <math.h>
#include <string.h>

_Static_assert(TX_MAX_CUSTOM_OUTPUTS <= TX_MAX_STORES, "each output is a store");

/* Nodes point at `row`, as they do at a row of the library's own table. */
typedef struct {
    tx_operator row;
    TX_LIST(tx_custom_operator) definitions;
} custom_row;

static size_t count_attributes(const tx_custom_operator *op)
{
    size_t count = 0;
    while (op->attributes && op->attributes[count])
        count++;
    return count;
}

/* ---- Lowering ---- */

static tx_status read_attributes(tx_lowering *l, const tx_custom_operator *op, float *out)
{
    for (size_t i = 0; i < count_attributes(op); i++) {
        const tx_onnx_attribute *given = tx_attribute(l, op->attributes[i]);
        if (given && given->ints.count + given->floats.count != 1)
            return tx_refuse(l, "attribute %s must be a single number", op->attributes[i]);
        out[i] = !given ? NAN : given->ints.count ? (float)given->ints.at[0] : given->floats.at[0];
    }
    return TX_OK;
}

/* Asks a definition for the outputs' shapes, which go after the inputs' in `shapes`. */
static tx_status ask(tx_lowering *l, const tx_custom_operator *op, tx_shape *shapes, tx_custom_kernel *out)
{
    tx_custom_call call = { .inputs = shapes,
                            .input_count = l->input_count,
                            .outputs = shapes + l->input_count,
                            .output_count = l->output_count,
                            .attributes = TX_NEW(l->graph->arena, float, count_attributes(op)) };
    if (!call.attributes)
        return tx_fail_memory(l->err);
    TX_TRY(read_attributes(l, op, call.attributes));
    memset(call.outputs, 0, l->output_count * sizeof *shapes);
    tx_error cause = { "its shape function refused it" };
    tx_status status = op->shape(op->shape_context, &call, &cause);
    size_t bytes = 0;
    for (size_t i = l->output_count; status == TX_OK && i-- > 0;)
        if (tx_shape_bytes(&call.outputs[i], &bytes, &cause) != TX_OK)
            status = tx_fail_within(&cause, TX_MISUSE, "the shape function's output %zu", i);
    if (status != TX_OK)
        return tx_fail(l->err, status, "%.400s", cause.text);

    int64_t items =
        call.work_items ? call.work_items : (int64_t)(bytes / tx_dtype_size(call.outputs[0].type));
    if (items < 0 || items > INT32_MAX / 2 || (op->group_size && items % op->group_size))
        return tx_fail(l->err, TX_MISUSE,
                       "%" PRId64 " work-items are out of range, or do not fill their groups", items);
    *out = (tx_custom_kernel){ op, call.attributes, items };
    return TX_OK;
}

static tx_dims dims_of(tx_pool *pool, const tx_shape *shape)
{
    tx_dims dims = { 0 };
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        tx_push_axis(&dims, tx_int(pool, shape->dims[axis]));
    return dims;
}

/* The shape function sees plain numbers, so a plan holds for these sizes alone. */
static tx_status find_shapes(tx_lowering *l, tx_custom *custom, tx_shape *shapes)
{
    for (size_t i = 0; i < l->input_count; i++) {
        TX_TRY(tx_require_input(l, i));
        shapes[i] = (tx_shape){ .type = l->in[i]->type, .rank = l->in[i]->shape.rank };
        for (uint32_t axis = 0; axis < shapes[i].rank; axis++)
            shapes[i].dims[axis] = tx_fix(l->pool, l->in[i]->shape.at[axis]).i;
    }
    const custom_row *row = (const custom_row *)l->node->lowers;
    tx_shape first[TX_MAX_CUSTOM_OUTPUTS] = { 0 }, *outputs = shapes + l->input_count;
    for (size_t i = 0; i < row->definitions.count; i++) {
        tx_custom_kernel kernel;
        TX_TRY(ask(l, &row->definitions.at[i], shapes, &kernel));
        (void)TX_APPEND(l->graph->arena, &custom->kernels, kernel);
        for (size_t k = 0; k < l->output_count; k++) {
            tx_dims dims = dims_of(l->pool, &outputs[k]), agreed = dims_of(l->pool, &first[k]);
            if (i > 0 && (first[k].type != outputs[k].type || !tx_dims_same(&dims, &agreed)))
                return tx_fail(l->err, TX_MISUSE, "its shape functions disagree on output %zu", k);
            first[k] = outputs[k];
        }
    }
    return tx_lowering_status(l);
}

static tx_status add_node(tx_lowering *l, tx_custom *custom)
{
    tx_graph *graph = l->graph;
    tx_node *node = TX_NEW(graph->arena, tx_node, 1);
    if (!node || !TX_APPEND(graph->arena, &graph->nodes, node) ||
        !TX_APPEND(graph->arena, &node->origins, graph->origin))
        return tx_fail_memory(l->err);
    node->kind = TX_NODE_CUSTOM;
    node->custom = custom;
    for (size_t i = 0; i < custom->count; i++) {
        tx_dims dims = dims_of(l->pool, &custom->shapes[i]);
        TX_TRY(tx_check_shape(l, &dims));
        if (tx_is_int(tx_dims_product(l->pool, &dims), 0))
            return tx_decline_size(l, "a custom operator cannot take or give an empty tensor");
        if (i < l->input_count) {
            custom->tensors[i] = l->in[i];
            continue;
        }
        custom->tensors[i] = l->out[i - l->input_count] =
            tx_graph_add_value(graph, custom->shapes[i].type, &dims);
        TX_TRY(tx_lowering_status(l));
        custom->tensors[i]->producer = node;
    }
    return TX_OK;
}

static tx_status lower_custom(tx_lowering *l)
{
    size_t count = l->input_count + l->output_count;
    tx_custom *custom = TX_NEW(l->graph->arena, tx_custom, 1);
    tx_shape *shapes = TX_NEW(l->graph->arena, tx_shape, count);
    tx_value **tensors = TX_NEW(l->graph->arena, tx_value *, count);
    if (!custom || !shapes || !tensors)
        return tx_fail_memory(l->err);
    *custom =
        (tx_custom){ .input_count = l->input_count, .count = count, .tensors = tensors, .shapes = shapes };
    TX_TRY(find_shapes(l, custom, shapes));
    return add_node(l, custom);
}

bool tx_node_is_custom(const tx_onnx_node *node)
{
    return node->lowers && node->lowers->lower == lower_custom;
}

/* ---- Defining ---- */

static bool is_identifier(const char *name)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789";
    return name[0] > '9' && name[strspn(name, allowed)] == '\0';
}

static tx_status check_definition(const tx_custom_operator *op, tx_error *err)
{
    if (tx_operator_is_standard(op->op_type))
        return tx_fail(err, TX_MISUSE, "the library has it already; give yours a domain of its own");
    if ((unsigned)op->precision > TX_PRECISION_F16 || (unsigned)op->layout > TX_CUSTOM_IMAGE)
        return tx_fail(err, TX_MISUSE, "its precision or layout is unknown");
    for (size_t i = 0; i < count_attributes(op); i++)
        if (!is_identifier(op->attributes[i]))
            return tx_fail(err, TX_MISUSE, "attribute '%.100s' is not a name in OpenCL C", op->attributes[i]);
    return TX_OK;
}

static tx_custom_operator copy_definition(tx_arena *arena, tx_custom_operator op)
{
    const char **names = TX_NEW(arena, const char *, count_attributes(&op) + 1);
    for (size_t i = 0; names && i < count_attributes(&op); i++)
        names[i] = tx_arena_format(arena, "%s", op.attributes[i]);
    op.attributes = names;
    op.op_type = tx_arena_format(arena, "%s", op.op_type);
    op.source = tx_arena_format(arena, "%s", op.source);
    return op;
}

tx_status tx_model_add_definition(tx_model *model, const tx_custom_operator *op, tx_error *err)
{
    if (check_definition(op, err) != TX_OK)
        return tx_fail_within(err, TX_MISUSE, "operator '%.100s'", op->op_type);
    custom_row *row = NULL;
    for (size_t i = 0; i < model->nodes.count && !row; i++)
        if (tx_node_is_custom(model->nodes.at[i]) &&
            strcmp(model->nodes.at[i]->info.op_type, op->op_type) == 0)
            row = (custom_row *)model->nodes.at[i]->lowers;
    row = row ? row : TX_NEW(&model->arena, custom_row, 1);
    tx_custom_operator kept = copy_definition(&model->arena, *op);
    if (!row || model->arena.failed || !TX_APPEND(&model->arena, &row->definitions, kept))
        return tx_fail_memory(err);
    row->row = (tx_operator){
        .name = kept.op_type, .inputs = "|A+", .lower = lower_custom, .most_outputs = TX_MAX_CUSTOM_OUTPUTS
    };
    for (size_t i = 0; i < model->nodes.count; i++) {
        tx_onnx_node *node = model->nodes.at[i];
        if (strcmp(node->info.op_type, op->op_type) == 0) {
            node->lowers = &row->row;
            node->info.supported = true;
        }
    }
    return TX_OK;
}
