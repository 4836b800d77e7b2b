/* Reads a ModelProto and the messages inside it. Fields that do not affect inference are skipped. */
#include "base/dtype.h"
#include "onnx/model.h"

enum { MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12, GRAPH_SPARSE = 15 };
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
    ATTRIBUTE_FLOAT = 2,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_TEXT = 4,
    ATTRIBUTE_TENSOR = 5,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_FLOATS = 7,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_KIND = 20
};
enum { KIND_FLOAT = 1, KIND_INT = 2 };
enum { PORT_NAME = 1, PORT_TYPE = 2, TYPE_TENSOR = 1, TENSOR_ELEMENT = 1, TENSOR_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME = 2, SPARSE_VALUES = 1 };

/* A failure shows in the arena, where tx_onnx_loader_ok finds it. */
#define APPEND(loader, list, item) (void)TX_APPEND(&(loader)->model->arena, list, item)

bool tx_onnx_loader_ok(tx_onnx_loader *loader)
{
    if (loader->wire.status == TX_OK && loader->model->arena.failed)
        loader->wire.status = tx_fail_memory(loader->wire.err);
    return loader->wire.status == TX_OK;
}

const char *tx_onnx_copy_text(tx_onnx_loader *loader, tx_bytes text)
{
    const char *copy = tx_arena_copy(&loader->model->arena, text.at, text.left);
    return copy ? copy : "";
}

static bool next_field(tx_onnx_loader *loader, tx_bytes *message, tx_field *field)
{
    return tx_onnx_loader_ok(loader) && tx_wire_next(&loader->wire, message, field);
}

static tx_bytes payload(tx_onnx_loader *loader, const tx_field *field)
{
    return tx_wire_bytes(&loader->wire, field);
}

static const char *text(tx_onnx_loader *loader, const tx_field *field)
{
    return tx_onnx_copy_text(loader, payload(loader, field));
}

/* The payload of the last field with this number. Its address is NULL if there is none. */
static tx_bytes member(tx_onnx_loader *loader, tx_bytes message, uint32_t number)
{
    tx_bytes found = { 0 };
    for (tx_field field; next_field(loader, &message, &field);)
        if (field.number == number)
            found = payload(loader, &field);
    return found;
}

static int64_t int_member(tx_onnx_loader *loader, tx_bytes message, uint32_t number, int64_t absent)
{
    int64_t found = absent;
    for (tx_field field; next_field(loader, &message, &field);)
        if (field.number == number)
            found = tx_wire_int(&loader->wire, &field);
    return found;
}

static const char *text_member(tx_onnx_loader *loader, tx_bytes message, uint32_t number)
{
    return tx_onnx_copy_text(loader, member(loader, message, number));
}

static bool is_default_domain(const char *domain)
{
    return domain[0] == '\0' || strcmp(domain, "ai.onnx") == 0;
}

/* Sequences, maps and element types that we lack come out as TX_UNDEFINED. */
static tx_port_info parse_port(tx_onnx_loader *loader, tx_bytes message)
{
    tx_bytes tensor = member(loader, member(loader, message, PORT_TYPE), TYPE_TENSOR);
    tx_bytes shape = member(loader, tensor, TENSOR_SHAPE);
    tx_port_info port = { .name = text_member(loader, message, PORT_NAME), .has_shape = shape.at != NULL };
    port.shape.type = tx_onnx_dtype(int_member(loader, tensor, TENSOR_ELEMENT, 0));
    for (tx_field field; next_field(loader, &shape, &field);) {
        if (field.number != SHAPE_DIM)
            continue;
        if (port.shape.rank == TX_MAX_RANK) {
            tx_wire_fail(&loader->wire, TX_UNSUPPORTED, "tensor '%s': its rank is over the limit of %d",
                         port.name, TX_MAX_RANK);
            break;
        }
        tx_bytes dim = payload(loader, &field), name = member(loader, dim, DIM_NAME);
        int64_t size = int_member(loader, dim, DIM_VALUE, -1);
        port.dim_names[port.shape.rank] = name.left ? tx_onnx_copy_text(loader, name) : NULL;
        port.shape.dims[port.shape.rank++] = size < 0 ? -1 : size;
    }
    return port;
}

static tx_onnx_graph *parse_graph(tx_onnx_loader *loader, tx_bytes message, int depth);

static tx_onnx_attribute parse_attribute(tx_onnx_loader *loader, tx_bytes message, int depth)
{
    tx_onnx_attribute attribute = { .name = "" };
    int64_t kind = 0;
    uint64_t number;
    for (tx_field field; next_field(loader, &message, &field);) {
        switch (field.number) {
        case ATTRIBUTE_NAME:
            attribute.name = text(loader, &field);
            break;
        case ATTRIBUTE_FLOAT:
        case ATTRIBUTE_FLOATS:
            while (tx_wire_next_number(&loader->wire, &field, TX_WIRE_FIXED32, &number))
                APPEND(loader, &attribute.floats, tx_float_from_bits((uint32_t)number));
            break;
        case ATTRIBUTE_INT:
        case ATTRIBUTE_INTS:
            while (tx_wire_next_number(&loader->wire, &field, TX_WIRE_VARINT, &number))
                APPEND(loader, &attribute.ints, (int64_t)number);
            break;
        case ATTRIBUTE_TEXT:
            attribute.text = text(loader, &field);
            break;
        case ATTRIBUTE_TENSOR:
            attribute.tensor = tx_onnx_parse_tensor(loader, payload(loader, &field));
            break;
        case ATTRIBUTE_GRAPH:
            attribute.graph = parse_graph(loader, payload(loader, &field), depth + 1);
            break;
        case ATTRIBUTE_KIND:
            kind = tx_wire_int(&loader->wire, &field);
            break;
        default:
            break;
        }
    }
    /* Writers that follow proto3 leave a zero out. */
    if (kind == KIND_FLOAT && attribute.floats.count == 0)
        APPEND(loader, &attribute.floats, 0.0F);
    if (kind == KIND_INT && attribute.ints.count == 0)
        APPEND(loader, &attribute.ints, 0);
    return attribute;
}

static tx_onnx_node *parse_node(tx_onnx_loader *loader, tx_bytes message, int depth)
{
    tx_model *model = loader->model;
    size_t index = model->nodes.count;
    tx_onnx_node *node = TX_NEW(&model->arena, tx_onnx_node, 1);
    if (!node)
        return NULL;
    APPEND(loader, &model->nodes, node);

    const char *name = text_member(loader, message, NODE_NAME);
    const char *op_type = text_member(loader, message, NODE_OP_TYPE);
    const char *domain = text_member(loader, message, NODE_DOMAIN);
    if (!is_default_domain(domain))
        op_type = tx_arena_format(&model->arena, "%s.%s", domain, op_type);
    node->info = (tx_node_info){ .name = name, .op_type = op_type };
    node->label = name[0] ? name : tx_arena_format(&model->arena, "%s#%zu", op_type, index);

    for (tx_field field; next_field(loader, &message, &field);) {
        if (field.number == NODE_INPUT || field.number == NODE_OUTPUT) {
            tx_onnx_uses *uses = field.number == NODE_INPUT ? &node->inputs : &node->outputs;
            tx_onnx_use use = { .name = text(loader, &field) };
            APPEND(loader, uses, use);
        } else if (field.number == NODE_ATTRIBUTE) {
            tx_onnx_attribute attribute = parse_attribute(loader, payload(loader, &field), depth);
            APPEND(loader, &node->attributes, attribute);
        }
    }
    return node;
}

static tx_onnx_tensor *parse_sparse_tensor(tx_onnx_loader *loader, tx_bytes message)
{
    tx_onnx_tensor *values = tx_onnx_parse_tensor(loader, member(loader, message, SPARSE_VALUES));
    if (values)
        values->unsupported = "sparse tensors are not supported";
    return values;
}

static tx_onnx_graph *parse_graph(tx_onnx_loader *loader, tx_bytes message, int depth)
{
    if (depth > TX_MAX_GRAPH_DEPTH)
        tx_wire_fail(&loader->wire, TX_UNSUPPORTED, "subgraphs are nested more than %d deep",
                     TX_MAX_GRAPH_DEPTH);
    tx_onnx_graph *graph = TX_NEW(&loader->model->arena, tx_onnx_graph, 1);
    for (tx_field field; graph && next_field(loader, &message, &field);) {
        if (field.number == GRAPH_NODE) {
            tx_onnx_node *node = parse_node(loader, payload(loader, &field), depth);
            APPEND(loader, &graph->nodes, node);
        } else if (field.number == GRAPH_INITIALIZER || field.number == GRAPH_SPARSE) {
            tx_bytes bytes = payload(loader, &field);
            tx_onnx_tensor *tensor = field.number == GRAPH_SPARSE ? parse_sparse_tensor(loader, bytes)
                                                                  : tx_onnx_parse_tensor(loader, bytes);
            APPEND(loader, &graph->initializers, tensor);
        } else if (field.number == GRAPH_INPUT || field.number == GRAPH_OUTPUT) {
            tx_onnx_ports *ports = field.number == GRAPH_INPUT ? &graph->input_ports : &graph->output_ports;
            tx_port_info port = parse_port(loader, payload(loader, &field));
            APPEND(loader, ports, port);
        }
    }
    return graph;
}

void tx_onnx_parse(tx_onnx_loader *loader, tx_bytes message)
{
    tx_model *model = loader->model;
    tx_bytes graph = member(loader, message, MODEL_GRAPH);
    bool has_opsets = false;
    for (tx_field field; next_field(loader, &message, &field);) {
        if (field.number != MODEL_OPSET)
            continue;
        tx_bytes opset = payload(loader, &field);
        has_opsets = true;
        if (is_default_domain(text_member(loader, opset, OPSET_DOMAIN)))
            model->opset = int_member(loader, opset, OPSET_VERSION, 0);
    }
    if (!graph.at || !has_opsets)
        tx_wire_fail(&loader->wire, TX_MALFORMED, "it has no %s: the data is truncated or not an ONNX model",
                     graph.at ? "operator set" : "graph");
    model->graph = parse_graph(loader, graph, 0);
}
