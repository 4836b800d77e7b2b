/* ONNX Runtime frees its weights once the provider has a copy. The library needs that copy only to pack
 * weights for a new plan, so the bulk of a model from a file goes to a temporary file, which is unlinked at
 * once. A model from memory stays in memory, since it may never have been meant for a disk. */
#include "export.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2, IR_VERSION = 8 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, GRAPH_VALUE_INFO = 13 };
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7
};
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7
};
enum { ATTRIBUTE_INTS = 8, ATTRIBUTE_TEXTS = 9, ATTRIBUTE_KIND = 20, KIND_FLOAT = 1, KIND_INT = 2 };
enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, LOCATION_EXTERNAL = 1 };
enum { PORT_NAME = 1, PORT_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME = 2 };

enum { LARGE_BYTES = 1 << 16, MOST_BYTES_IN_MEMORY = 4 << 20 };
static const char weights_name[] = "weights";

typedef struct {
    reader *r;
    wire *w;
    exported *out;

    bool is_outline;
    size_t *owners, owner, written; /* nodes so far; `owners` is NULL while they are only counted */

    bool may_spill, has_spill_failed;
    FILE *spill;
    uint64_t spilled;
} exporter;

/* ---- Tensors ---- */

typedef struct {
    tx_shape shape;
    const void *data;
    size_t size;
} tensor;

/* One that the library cannot take has no data. */
static tensor read_tensor(exporter *e, const OrtValue *value)
{
    tensor t = { 0 };
    if (value && reader_ok(e->r, tensor_shape(value, &t.shape)) && tx_dtype_size(t.shape.type) &&
        !(reader_ok(e->r, ort.GetTensorData(value, &t.data)) &&
          reader_ok(e->r, ort.GetTensorSizeInBytes(value, &t.size))))
        t.size = 0;
    return t;
}

static void write_entry(wire *w, const char *key, const char *value)
{
    size_t entry = wire_begin(w, TENSOR_EXTERNAL);
    wire_text(w, ENTRY_KEY, key);
    wire_text(w, ENTRY_VALUE, value);
    wire_end(w, entry);
}

static void spill(exporter *e, tensor t)
{
    char path[MAX_PATH_BYTES], offset[32];
    if (!e->spill && !e->has_spill_failed && system_make_temporary_folder(e->out->folder) &&
        system_join(e->out->folder, weights_name, path))
        e->spill = system_open(path, "wb");
    e->has_spill_failed |= !e->spill || fwrite(t.data, 1, t.size, e->spill) != t.size;
    (void)snprintf(offset, sizeof offset, "%" PRIu64, e->spilled);
    write_entry(e->w, "location", weights_name);
    write_entry(e->w, "offset", offset);
    wire_int(e->w, TENSOR_LOCATION, LOCATION_EXTERNAL);
    e->spilled += t.size;
}

static void write_tensor(exporter *e, uint32_t field, const char *name, tensor t)
{
    size_t start = wire_begin(e->w, field);
    wire_text(e->w, TENSOR_NAME, name);
    wire_int(e->w, TENSOR_TYPE, t.shape.type);
    for (uint32_t axis = 0; axis < t.shape.rank; axis++)
        wire_int(e->w, TENSOR_DIMS, t.shape.rank <= TX_MAX_RANK ? t.shape.dims[axis] : 1);
    if (e->may_spill && t.size >= LARGE_BYTES && e->w->size + t.size > MOST_BYTES_IN_MEMORY)
        spill(e, t);
    else
        wire_bytes(e->w, TENSOR_RAW, t.data, t.size);
    wire_end(e->w, start);
}

static void write_port(exporter *e, uint32_t field, tx_port_info port)
{
    wire *w = e->w;
    size_t start = wire_begin(w, field);
    wire_text(w, PORT_NAME, port.name);
    size_t type = wire_begin(w, PORT_TYPE), kind = wire_begin(w, TYPE_TENSOR);
    wire_int(w, TYPE_ELEMENT, port.shape.type);
    if (port.has_shape) {
        size_t shape = wire_begin(w, TYPE_SHAPE);
        for (uint32_t axis = 0; axis < port.shape.rank; axis++) {
            size_t dim = wire_begin(w, SHAPE_DIM);
            if (port.shape.dims[axis] >= 0)
                wire_int(w, DIM_VALUE, port.shape.dims[axis]);
            else if (port.dim_names[axis])
                wire_text(w, DIM_NAME, port.dim_names[axis]);
            wire_end(w, dim);
        }
        wire_end(w, shape);
    }
    wire_end(w, kind);
    wire_end(w, type);
    wire_end(w, start);
}

static void write_ports(exporter *e, uint32_t field, value_list values)
{
    for (size_t i = 0; i < values.count; i++)
        if (values.at[i])
            write_port(e, field, value_port(e->r, values.at[i]));
}

/* ---- Nodes ---- */

static size_t begin_node(exporter *e, const char *op_type)
{
    if (e->owners)
        e->owners[e->written] = e->owner;
    e->written++;
    size_t start = wire_begin(e->w, GRAPH_NODE);
    wire_text(e->w, NODE_OP_TYPE, op_type);
    return start;
}

/* A constant of this shape that takes no memory. */
static void write_zeros(exporter *e, const char *name, tx_shape shape)
{
    static const uint64_t zero;
    wire *w = e->w;
    char dims_name[64];
    (void)snprintf(dims_name, sizeof dims_name, "texelrt's shape %zu", e->written);
    write_tensor(e, GRAPH_INITIALIZER, dims_name,
                 (tensor){ { TX_INT64, 1, { shape.rank } }, shape.dims, shape.rank * sizeof(int64_t) });
    write_port(e, GRAPH_VALUE_INFO, (tx_port_info){ .name = name, .shape = shape, .has_shape = true });
    size_t owner = e->owner;
    e->owner = SIZE_MAX;
    size_t node = begin_node(e, "ConstantOfShape");
    e->owner = owner;
    wire_text(w, NODE_INPUT, dims_name);
    wire_text(w, NODE_OUTPUT, name);
    size_t value = wire_begin(w, NODE_ATTRIBUTE);
    wire_text(w, ATTRIBUTE_NAME, "value");
    write_tensor(e, ATTRIBUTE_TENSOR, "",
                 (tensor){ { shape.type, 1, { 1 } }, &zero, tx_dtype_size(shape.type) });
    wire_end(w, value);
    wire_end(w, node);
}

static void write_initializer(exporter *e, const OrtValueInfo *info)
{
    const OrtValue *value = NULL;
    (void)reader_ok(e->r, ort.ValueInfo_GetInitializerValue(info, &value));
    tensor t = read_tensor(e, value);
    if (e->is_outline && t.size >= LARGE_BYTES && t.shape.rank <= TX_MAX_RANK)
        write_zeros(e, value_name(e->r, info), t.shape);
    else
        write_tensor(e, GRAPH_INITIALIZER, value_name(e->r, info), t);
}

static void write_attribute(exporter *e, const OrtOpAttr *given)
{
    wire *w = e->w;
    const attribute a = read_attribute(e->r, given);
    if (a.type == ORT_OP_ATTR_GRAPH)
        return;
    size_t start = wire_begin(w, NODE_ATTRIBUTE);
    wire_text(w, ATTRIBUTE_NAME, a.name);
    const char *text = a.data;
    OrtValue *value = NULL;
    if (a.type == ORT_OP_ATTR_INT || a.type == ORT_OP_ATTR_FLOAT) /* a zero may come with no data */
        wire_int(w, ATTRIBUTE_KIND, a.type == ORT_OP_ATTR_INT ? KIND_INT : KIND_FLOAT);
    if (a.type == ORT_OP_ATTR_INT || a.type == ORT_OP_ATTR_INTS)
        for (size_t i = 0; i < a.size / sizeof(int64_t); i++)
            wire_int(w, ATTRIBUTE_INTS, ((const int64_t *)a.data)[i]);
    else if (a.type == ORT_OP_ATTR_FLOAT || a.type == ORT_OP_ATTR_FLOATS)
        wire_bytes(w, ATTRIBUTE_FLOATS, a.data, a.size);
    else if (a.type == ORT_OP_ATTR_STRING)
        wire_text(w, ATTRIBUTE_TEXT, text);
    else if (a.type == ORT_OP_ATTR_STRINGS)
        for (size_t at = 0; at < a.size; at += strlen(text + at) + 1)
            wire_text(w, ATTRIBUTE_TEXTS, text + at);
    else if (a.type == ORT_OP_ATTR_TENSOR &&
             ort_succeeds(ort.OpAttr_GetTensorAttributeAsOrtValue(given, &value)))
        write_tensor(e, ATTRIBUTE_TENSOR, "", read_tensor(e, value));
    if (value)
        ort.ReleaseValue(value);
    wire_end(w, start);
}

static void write_node(exporter *e, const OrtNode *node);

static void write_subgraph(exporter *e, const char *name, const OrtGraph *graph)
{
    reader *r = e->r;
    size_t start = wire_begin(e->w, NODE_ATTRIBUTE);
    wire_text(e->w, ATTRIBUTE_NAME, name);
    size_t body = wire_begin(e->w, ATTRIBUTE_GRAPH);
    value_list initializers = graph_initializers(r, graph);
    for (size_t i = 0; i < initializers.count; i++)
        if (!value_is(r, initializers.at[i], ort.ValueInfo_IsFromOuterScope))
            write_initializer(e, initializers.at[i]);
    write_ports(e, GRAPH_INPUT, graph_inputs(r, graph));
    write_ports(e, GRAPH_OUTPUT, graph_outputs(r, graph));
    node_list nodes = graph_nodes(r, graph);
    for (size_t i = 0; i < nodes.count; i++)
        write_node(e, nodes.at[i]);
    wire_end(e->w, body);
    wire_end(e->w, start);
}

/* The provider's own nodes hold whole models, which an outline has no use for. */
static void write_node(exporter *e, const OrtNode *node)
{
    reader *r = e->r;
    const char *op_type = node_text(r, node, ort.Node_GetOperatorType);
    const value_list inputs = node_inputs(r, node), outputs = node_outputs(r, node);
    if (e->is_outline)
        write_ports(e, GRAPH_VALUE_INFO, outputs);
    size_t start = begin_node(e, op_type);
    wire_text(e->w, NODE_NAME, node_text(r, node, ort.Node_GetName));
    wire_text(e->w, NODE_DOMAIN, node_text(r, node, ort.Node_GetDomain));
    for (size_t i = 0; i < inputs.count; i++)
        wire_text(e->w, NODE_INPUT, value_name(r, inputs.at[i]));
    for (size_t i = 0; i < outputs.count; i++)
        wire_text(e->w, NODE_OUTPUT, value_name(r, outputs.at[i]));
    const attribute_list attributes =
        strcmp(op_type, "EPContext") ? node_attributes(r, node) : (attribute_list){ 0 };
    for (size_t i = 0; i < attributes.count; i++)
        write_attribute(e, attributes.at[i]);
    const graph_list subgraphs = node_subgraphs(r, node);
    for (size_t i = 0; i < subgraphs.count; i++)
        write_subgraph(e, subgraphs.names[i], subgraphs.at[i]);
    wire_end(e->w, start);
}

/* ---- Models ---- */

static bool is_among(reader *r, value_list values, const char *name)
{
    for (size_t i = 0; i < values.count; i++)
        if (strcmp(value_name(r, values.at[i]), name) == 0)
            return true;
    return false;
}

/* Gives the number of outputs. `fused` is NULL for an outline. */
static size_t write_graph(exporter *e, node_list nodes, const OrtNode *fused)
{
    reader *r = e->r;
    const value_index reads = index_values(r, nodes, node_reads), made = index_values(r, nodes, node_outputs);
    const value_list inputs = fused ? node_inputs(r, fused) : (value_list){ 0 };
    const value_list outputs = fused ? node_outputs(r, fused) : (value_list){ 0 };
    size_t output_count = outputs.count;
    write_ports(e, GRAPH_INPUT, inputs);
    write_ports(e, GRAPH_OUTPUT, outputs);
    for (size_t i = 0; i < reads.count; i++) {
        const named_value *read = &reads.at[i];
        if (find_value(made, read->name) || is_among(r, inputs, read->name))
            continue;
        if (fused || value_is(r, read->value, ort.ValueInfo_IsConstantInitializer))
            write_initializer(e, read->value);
        else
            write_port(e, GRAPH_INPUT, value_port(r, read->value));
    }
    for (size_t i = 0; i < made.count && !fused; i++) {
        if (value_is(r, made.at[i].value, ort.ValueInfo_IsGraphOutput)) {
            write_port(e, GRAPH_OUTPUT, value_port(r, made.at[i].value));
            output_count++;
        }
    }
    for (e->owner = 0; e->owner < nodes.count; e->owner++)
        write_node(e, nodes.at[e->owner]);
    return output_count;
}

static bool write_model(exporter *e, const OrtGraph *graph, node_list nodes, const OrtNode *fused)
{
    wire *w = e->w = &e->out->onnx;
    w->size = e->written = 0;
    wire_int(w, MODEL_IR_VERSION, IR_VERSION);
    size_t start = wire_begin(w, MODEL_OPSET);
    wire_int(w, OPSET_VERSION, graph_opset(e->r, graph));
    wire_end(w, start);
    start = wire_begin(w, MODEL_GRAPH);
    size_t outputs = write_graph(e, nodes, fused);
    wire_end(w, start);
    return reader_ok(e->r, w->has_failed ? ort_fail_memory() : NULL) && outputs > 0;
}

static void load(exporter *e)
{
    exported *out = e->out;
    tx_error err;
    tx_status status = tx_model_load_memory(out->onnx.bytes, out->onnx.size,
                                            *out->folder ? out->folder : NULL, &out->model, &err);
    (void)reader_ok(e->r, ort_status_of(status, &err));
}

void export_outline(reader *r, const OrtGraph *graph, node_list nodes, exported *out, const size_t **owners)
{
    exporter e = { .r = r, .out = out, .is_outline = true };
    if (!write_model(&e, graph, nodes, NULL))
        return;
    *owners = e.owners = reader_allocate(r, e.written, sizeof *e.owners);
    if (write_model(&e, graph, nodes, NULL))
        load(&e);
}

/* Some systems remove an open file's folder only once the file is closed. */
static void remove_spill(const exported *e)
{
    if (*e->folder)
        system_remove_temporary(e->folder, weights_name);
}

void export_fused(reader *r, const OrtGraph *graph, const OrtNode *fused, exported *out)
{
    const node_list nodes = graph_nodes(r, graph);
    exporter e = { .r = r, .out = out, .may_spill = *graph_model_path(r, graph) != '\0' };
    bool is_written = write_model(&e, graph, nodes, fused);
    e.has_spill_failed |= e.spill && fclose(e.spill) != 0;
    if (e.has_spill_failed) {
        e.may_spill = false;
        is_written = write_model(&e, graph, nodes, fused);
    }
    if (is_written)
        load(&e);
    remove_spill(out);
}

void exported_release(exported *e)
{
    tx_model_destroy(e->model);
    free(e->onnx.bytes);
    remove_spill(e);
}
