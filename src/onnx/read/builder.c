/* Makes a model from calls instead of from a file. From linking on, the two are alike. */
#include "base/dtype.h"
#include "onnx/ops/flow.h"
#include "onnx/read/loader.h"

#include <stdlib.h>
#include <string.h>

struct tx_builder {
    tx_onnx_loader loader;
    tx_error err;
};

/* A failure shows in the arena, where tx_onnx_loader_ok finds it. */
#define APPEND(builder, list, item) (void)TX_APPEND(&(builder)->loader.model->arena, list, item)
#define REFUSE(builder, ...) tx_wire_fail(&(builder)->loader.wire, TX_MISUSE, __VA_ARGS__)

tx_builder *tx_builder_create(int64_t opset)
{
    tx_builder *builder = calloc(1, sizeof *builder);
    tx_model *model = calloc(1, sizeof *model);
    if (!builder || !model) {
        free(builder);
        free(model);
        return NULL;
    }
    builder->loader = (tx_onnx_loader){ .wire = { .err = &builder->err }, .model = model };
    model->info = (tx_model_info){ "", "", "", "", "", "", .ir_version = TX_IR_WITH_DEFAULTS };
    model->opset = opset;
    model->graph = TX_NEW(&model->arena, tx_onnx_graph, 1);
    if (opset < 1)
        REFUSE(builder, "tx_builder_create: the opset must be 1 or more");
    return builder;
}

/* Whether a call is to go ahead. */
static bool admit(tx_builder *builder, const char *function, const char *name, bool has_arguments)
{
    if (!builder)
        return false;
    if (name && name[0] && has_arguments)
        return tx_onnx_loader_ok(&builder->loader);
    REFUSE(builder, "%s: %s", function, name && !name[0] ? "the name is empty" : "an argument is NULL");
    return false;
}

static const char *keep(tx_builder *builder, const char *text)
{
    return tx_arena_format(&builder->loader.model->arena, "%s", text);
}

static bool check_shape(tx_builder *builder, const char *name, const tx_shape *shape, size_t *bytes)
{
    tx_error cause;
    if (tx_shape_bytes(shape, bytes, &cause) != TX_OK)
        REFUSE(builder, "tensor '%.100s': %.300s", name, cause.text);
    return tx_onnx_loader_ok(&builder->loader);
}

void tx_builder_input(tx_builder *builder, const char *name, const tx_shape *shape)
{
    if (!admit(builder, "tx_builder_input", name, shape != NULL))
        return;
    tx_shape closed = *shape;
    for (uint32_t axis = 0; axis < closed.rank && axis < TX_MAX_RANK; axis++)
        closed.dims[axis] = closed.dims[axis] == -1 ? 1 : closed.dims[axis];
    size_t bytes;
    tx_port_info port = { .name = keep(builder, name), .shape = *shape, .has_shape = true };
    if (check_shape(builder, name, &closed, &bytes))
        APPEND(builder, &builder->loader.model->graph->input_ports, port);
}

/* A model holds elements of under a byte as a stream of bits. */
static const void *copy_elements(tx_arena *arena, tx_dtype type, const uint8_t *data, size_t size)
{
    size_t width = (size_t)tx_dtype_bits(type);
    if (width >= 8)
        return tx_arena_copy(arena, data, size);
    uint8_t *packed = TX_NEW(arena, uint8_t, size);
    for (size_t bit = 0; packed && bit < size * width; bit++)
        packed[bit / 8] |= (uint8_t)((data[bit / width] >> bit % width & 1) << bit % 8);
    return packed;
}

void tx_builder_constant(tx_builder *builder, const char *name, const tx_shape *shape, const void *data,
                         size_t size)
{
    size_t bytes = 0;
    if (!admit(builder, "tx_builder_constant", name, shape && (data || !size)) ||
        !check_shape(builder, name, shape, &bytes))
        return;
    if (bytes != size) {
        REFUSE(builder, "tensor '%.100s': its shape takes %zu bytes, not %zu", name, bytes, size);
        return;
    }
    tx_model *model = builder->loader.model;
    tx_onnx_tensor tensor = { .name = keep(builder, name),
                              .shape = *shape,
                              .data = copy_elements(&model->arena, shape->type, data, size) };
    tx_onnx_tensor *kept = tx_arena_copy(&model->arena, &tensor, sizeof tensor);
    APPEND(builder, &model->graph->initializers, tx_onnx_number_tensor(&builder->loader, kept));
}

static void add_uses(tx_builder *builder, tx_onnx_uses *uses, const char *names)
{
    for (bool has_more = names[0] != '\0'; has_more;) {
        names += strspn(names, " ");
        size_t length = strcspn(names, ",");
        tx_bytes name = { (const uint8_t *)names, length };
        while (name.left && name.at[name.left - 1] == ' ')
            name.left--;
        tx_onnx_use use = { .name = tx_onnx_copy_text(&builder->loader, name) };
        APPEND(builder, uses, use);
        has_more = names[length] == ',';
        names += length + 1;
    }
}

void tx_builder_node(tx_builder *builder, const char *op_type, const char *inputs, const char *outputs)
{
    if (!admit(builder, "tx_builder_node", op_type, inputs && outputs))
        return;
    tx_model *model = builder->loader.model;
    tx_onnx_node *node = TX_NEW(&model->arena, tx_onnx_node, 1);
    if (!node)
        return;
    node->info = (tx_node_info){ .name = "", .op_type = keep(builder, op_type) };
    node->label = tx_arena_format(&model->arena, "%s#%zu", op_type, model->nodes.count);
    node->index = model->nodes.count;
    add_uses(builder, &node->inputs, inputs);
    add_uses(builder, &node->outputs, outputs);
    APPEND(builder, &model->nodes, node);
}

/* A new attribute of the last node, or NULL. */
static tx_onnx_attribute *add_attribute(tx_builder *builder, const char *function, const char *name,
                                        bool has_value)
{
    if (!admit(builder, function, name, has_value))
        return NULL;
    tx_model *model = builder->loader.model;
    if (model->nodes.count == 0) {
        REFUSE(builder, "attribute '%.100s' comes before any node", name);
        return NULL;
    }
    tx_onnx_node *node = model->nodes.at[model->nodes.count - 1];
    tx_onnx_attribute attribute = { .name = keep(builder, name) };
    return TX_APPEND(&model->arena, &node->attributes, attribute)
               ? &node->attributes.at[node->attributes.count - 1]
               : NULL;
}

void tx_builder_ints(tx_builder *builder, const char *name, const int64_t *values, size_t count)
{
    tx_onnx_attribute *attribute = add_attribute(builder, "tx_builder_ints", name, values || !count);
    for (size_t i = 0; attribute && i < count; i++)
        APPEND(builder, &attribute->ints, values[i]);
}

void tx_builder_floats(tx_builder *builder, const char *name, const float *values, size_t count)
{
    tx_onnx_attribute *attribute = add_attribute(builder, "tx_builder_floats", name, values || !count);
    for (size_t i = 0; attribute && i < count; i++)
        APPEND(builder, &attribute->floats, values[i]);
}

void tx_builder_text(tx_builder *builder, const char *name, const char *value)
{
    tx_onnx_attribute *attribute = add_attribute(builder, "tx_builder_text", name, value != NULL);
    if (attribute)
        attribute->text = keep(builder, value);
}

void tx_builder_output(tx_builder *builder, const char *name)
{
    if (!admit(builder, "tx_builder_output", name, true))
        return;
    tx_port_info port = { .name = keep(builder, name) };
    APPEND(builder, &builder->loader.model->graph->output_ports, port);
}

tx_status tx_builder_finish(tx_builder *builder, tx_model **out, tx_error *err)
{
    if (out)
        *out = NULL;
    if (!builder)
        return tx_fail_memory(err);
    tx_onnx_loader *loader = &builder->loader;
    tx_model *model = loader->model;
    if (!out)
        REFUSE(builder, "tx_builder_finish: `out` is NULL");
    for (size_t i = 0; i < model->nodes.count && tx_onnx_loader_ok(loader); i++)
        tx_onnx_add_node(model, model->graph, model->nodes.at[i], model->opset);
    if (tx_onnx_loader_ok(loader))
        tx_onnx_link(loader);
    tx_status status = tx_onnx_loader_ok(loader) ? TX_OK : loader->wire.status;
    if (status == TX_OK && out) {
        *out = model;
    } else {
        tx_error_set(err, "%s", builder->err.text);
        tx_model_destroy(model);
    }
    free(builder);
    return status;
}
