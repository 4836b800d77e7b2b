/* Reads a ModelProto and the messages inside it. Unknown fields are skipped.
 * A call of one of the model's functions is replaced by its body as it is read. */
#include "base/dtype.h"
#include "base/integer.h"
#include "onnx/ops/flow.h"
#include "onnx/read/loader.h"

#include <stdlib.h>

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DESCRIPTION = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_PROPERTY = 14,
    MODEL_FUNCTION = 25
};
enum { PROPERTY_KEY = 1, PROPERTY_VALUE = 2, GRAPH_NAME = 2, GRAPH_DESCRIPTION = 10 };
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum {
    GRAPH_NODE = 1,
    GRAPH_INITIALIZER = 5,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_SPARSE = 15
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8
};
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13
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
    ATTRIBUTE_TEXTS = 9,
    ATTRIBUTE_KIND = 20,
    ATTRIBUTE_REFERENCE = 21,
    ATTRIBUTE_SPARSE = 22
};
enum { KIND_FLOAT = 1, KIND_INT = 2, KIND_TEXT = 3 };
enum { PORT_NAME = 1, PORT_TYPE = 2, TYPE_TENSOR = 1, TENSOR_ELEMENT = 1, TENSOR_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME = 2 };

/* These count what calls expand to: functions that call each other twice double the model at each level. */
enum { MAX_NODES = 500000, MAX_EXPANDED_MIB = 1024, MEMORY_PER_FILE_BYTE = 32 };

/* The call of a function whose body is being read. */
typedef struct call {
    const struct call *caller; /* NULL in the model's own graphs */
    const tx_onnx_function *function;
    tx_names actuals;    /* the caller's name for each input and output; empty for an input left out */
    tx_names attributes; /* the tx_bytes of each that the caller gives */
    const char *label;
    size_t number; /* sets its names apart from those of every other call */
} call;

/* A failure shows in the arena, where tx_onnx_loader_ok finds it. */
#define APPEND(loader, list, item) (void)TX_APPEND(&(loader)->model->arena, list, item)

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
    return tx_onnx_copy_name(loader, member(loader, message, number));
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

/* ---- Names and attributes within a function ---- */

/* Takes fields up to the next with this number. */
static bool next_member(tx_onnx_loader *loader, tx_bytes *message, uint32_t number, tx_bytes *out)
{
    for (tx_field field; next_field(loader, message, &field);) {
        if (field.number == number) {
            *out = payload(loader, &field);
            return true;
        }
    }
    return false;
}

static const char *tensor_name(tx_onnx_loader *loader, const call *in, tx_bytes name)
{
    if (!in || name.left == 0)
        return tx_onnx_copy_name(loader, name);
    const char *actual = tx_names_find(&in->actuals, name);
    return actual ? actual
                  : tx_arena_format(&loader->model->arena, "%s (call %zu)", tx_onnx_copy_name(loader, name),
                                    in->number);
}

/* Pairs the function's inputs or outputs with those of the node that calls it. An output that the caller
 * leaves out keeps a name of its own, as the body may read it. */
static void pair_names(tx_onnx_loader *loader, call *in, uint32_t formals, tx_bytes node, uint32_t actuals)
{
    for (tx_bytes function = in->function->message, formal;
         next_member(loader, &function, formals, &formal);) {
        tx_bytes actual = { 0 };
        (void)next_member(loader, &node, actuals, &actual);
        if (actual.left || formals == FUNCTION_INPUT)
            tx_names_add(&loader->model->arena, &in->actuals, formal,
                         (void *)tensor_name(loader, in->caller, actual));
    }
}

/* The attributes in the fields with this number. A name may occur only once. */
static tx_names list_attributes(tx_onnx_loader *loader, tx_bytes message, uint32_t number, const char *owner)
{
    tx_arena *arena = &loader->model->arena;
    tx_names names = { 0 };
    for (tx_bytes attribute; next_member(loader, &message, number, &attribute);) {
        tx_bytes name = member(loader, attribute, ATTRIBUTE_NAME);
        if (tx_names_find(&names, name))
            tx_wire_fail(&loader->wire, TX_MALFORMED, "'%.100s' has attribute '%.100s' twice", owner,
                         tx_onnx_copy_text(loader, name));
        tx_names_add(arena, &names, name, tx_arena_copy(arena, &attribute, sizeof attribute));
    }
    return names;
}

static bool find_attribute(const tx_names *attributes, tx_bytes name, tx_bytes *out)
{
    const tx_bytes *found = tx_names_find(attributes, name);
    if (found)
        *out = *found;
    return found != NULL;
}

/* Follows an attribute that refers to one of its function's. False if that has no value. */
static bool follow_reference(tx_onnx_loader *loader, const call **in, tx_bytes *attribute)
{
    const call *own = *in;
    tx_bytes name = member(loader, *attribute, ATTRIBUTE_REFERENCE);
    if (name.left == 0)
        return true;
    if (!own) {
        tx_wire_fail(&loader->wire, TX_MALFORMED, "an attribute refers to '%.100s' outside a function",
                     tx_onnx_copy_text(loader, name));
        return false;
    }
    *in = own->caller;
    if (find_attribute(&own->attributes, name, attribute) && follow_reference(loader, in, attribute))
        return true;
    *in = own;
    return find_attribute(&own->function->defaults, name, attribute);
}

/* ---- Nodes and graphs ---- */

static tx_onnx_graph *parse_graph(tx_onnx_loader *loader, tx_bytes message, const call *in, int depth);

static tx_onnx_tensor *parse_constant(tx_onnx_loader *loader, const tx_field *field, bool is_sparse)
{
    tx_bytes bytes = payload(loader, field);
    return tx_onnx_number_tensor(loader,
                                 (is_sparse ? tx_onnx_parse_sparse : tx_onnx_parse_tensor)(loader, bytes));
}

static tx_onnx_attribute parse_attribute(tx_onnx_loader *loader, tx_bytes message, const call *in, int depth)
{
    tx_onnx_attribute attribute = { 0 };
    int64_t kind = 0;
    uint64_t number;
    for (tx_field field; next_field(loader, &message, &field);) {
        switch (field.number) {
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
        case ATTRIBUTE_TEXTS:
            APPEND(loader, &attribute.texts, text(loader, &field));
            break;
        case ATTRIBUTE_TENSOR:
        case ATTRIBUTE_SPARSE:
            attribute.tensor = parse_constant(loader, &field, field.number == ATTRIBUTE_SPARSE);
            break;
        case ATTRIBUTE_GRAPH:
            attribute.graph = parse_graph(loader, payload(loader, &field), in, depth + 1);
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
    if (kind == KIND_TEXT && !attribute.text)
        attribute.text = "";
    return attribute;
}

/* Two bytes of a list may take dozens once they are read, so memory is counted as well. */
static void count_expansion(tx_onnx_loader *loader, tx_bytes message)
{
    loader->expanded_bytes += message.left;
    uint64_t limit = (uint64_t)MAX_EXPANDED_MIB << 20;
    if (loader->expanded_bytes >= limit ||
        loader->model->arena.total >= limit + (uint64_t)loader->file_bytes * MEMORY_PER_FILE_BYTE)
        tx_wire_fail(&loader->wire, TX_UNSUPPORTED, "its functions expand to more than %d MiB",
                     MAX_EXPANDED_MIB);
}

static void add_attribute(tx_onnx_loader *loader, tx_onnx_node *node, tx_bytes message, const call *in,
                          int depth)
{
    const char *name = text_member(loader, message, ATTRIBUTE_NAME);
    bool is_in_function = in != NULL;
    if (!follow_reference(loader, &in, &message))
        return;
    if (is_in_function)
        count_expansion(loader, message);
    tx_onnx_attribute attribute = parse_attribute(loader, message, in, depth);
    attribute.name = name;
    APPEND(loader, &node->attributes, attribute);
}

static const char *qualified_name(tx_onnx_loader *loader, tx_bytes message, uint32_t domain_field,
                                  uint32_t name_field)
{
    const char *domain = text_member(loader, message, domain_field),
               *name = text_member(loader, message, name_field);
    return is_default_domain(domain) ? name : tx_arena_format(&loader->model->arena, "%s.%s", domain, name);
}

static void name_node(tx_onnx_loader *loader, tx_onnx_node *node, tx_bytes message, const call *in)
{
    tx_arena *arena = &loader->model->arena;
    const char *name = text_member(loader, message, NODE_NAME);
    const char *op_type = qualified_name(loader, message, NODE_DOMAIN, NODE_OP_TYPE);
    node->info = (tx_node_info){ .name = name, .op_type = op_type };
    node->label = name[0] ? name : tx_arena_format(arena, "%s#%zu", op_type, loader->model->nodes.count);
    if (in)
        node->label = tx_arena_format(arena, "%.200s/%s", in->label, node->label);
}

static int compare_functions(const void *left, const void *right)
{
    const tx_onnx_function *a = left, *b = right;
    int order = strcmp(a->op_type, b->op_type);
    return order ? order : strcmp(a->overload, b->overload);
}

/* The function that a node calls, or NULL. */
static const tx_onnx_function *find_function(tx_onnx_loader *loader, const tx_onnx_node *node,
                                             tx_bytes message)
{
    if (loader->functions.count == 0)
        return NULL;
    tx_onnx_function key = { .op_type = node->info.op_type,
                             .overload = text_member(loader, message, NODE_OVERLOAD) };
    return bsearch(&key, loader->functions.at, loader->functions.count, sizeof key, compare_functions);
}

static void parse_node(tx_onnx_loader *loader, tx_onnx_graph *graph, tx_bytes message, const call *in,
                       int depth);

static void expand_call(tx_onnx_loader *loader, tx_onnx_graph *graph, tx_bytes caller, call *in, int depth)
{
    if (depth > TX_MAX_GRAPH_DEPTH)
        tx_wire_fail(&loader->wire, TX_UNSUPPORTED, "node '%.100s': functions are nested more than %d deep",
                     in->label, TX_MAX_GRAPH_DEPTH);
    count_expansion(loader, in->function->message);
    pair_names(loader, in, FUNCTION_INPUT, caller, NODE_INPUT);
    pair_names(loader, in, FUNCTION_OUTPUT, caller, NODE_OUTPUT);
    for (tx_bytes function = in->function->message, node;
         next_member(loader, &function, FUNCTION_NODE, &node);)
        parse_node(loader, graph, node, in, depth);
}

static void parse_node(tx_onnx_loader *loader, tx_onnx_graph *graph, tx_bytes message, const call *in,
                       int depth)
{
    tx_model *model = loader->model;
    if (++loader->nodes > MAX_NODES)
        tx_wire_fail(&loader->wire, TX_UNSUPPORTED, "it has more than %d nodes%s", MAX_NODES,
                     in ? " once its functions are expanded" : "");
    tx_onnx_node *node = TX_NEW(&model->arena, tx_onnx_node, 1);
    if (!node)
        return;
    name_node(loader, node, message, in);
    tx_names attributes = list_attributes(loader, message, NODE_ATTRIBUTE, node->label);
    const tx_onnx_function *function = find_function(loader, node, message);
    if (function) {
        call made = { in, function, { 0 }, attributes, node->label, ++loader->calls };
        expand_call(loader, graph, message, &made, depth + 1);
        return;
    }
    node->index = model->nodes.count;
    APPEND(loader, &model->nodes, node);
    const char *domain = text_member(loader, message, NODE_DOMAIN);
    for (tx_field field; next_field(loader, &message, &field);) {
        if (field.number == NODE_INPUT || field.number == NODE_OUTPUT) {
            tx_onnx_uses *uses = field.number == NODE_INPUT ? &node->inputs : &node->outputs;
            tx_onnx_use use = { .name = tensor_name(loader, in, payload(loader, &field)) };
            APPEND(loader, uses, use);
        } else if (field.number == NODE_ATTRIBUTE) {
            add_attribute(loader, node, payload(loader, &field), in, depth);
        }
    }
    int64_t opset = in && in->function->opset ? in->function->opset : model->opset;
    bool needs_no_opset = opset == 0 && !is_default_domain(domain);
    tx_onnx_add_node(model, graph, node, needs_no_opset ? TX_NEWEST_OPSET : opset);
}

static const char *renamed(tx_onnx_loader *loader, const call *in, const char *name)
{
    return in ? tensor_name(loader, in, tx_bytes_of(name)) : name;
}

/* Nothing depends on these, so one that cannot be read is passed over. */
static void add_inner_port(tx_onnx_loader *loader, tx_onnx_graph *graph, tx_bytes message, const call *in)
{
    tx_error ignored;
    tx_onnx_loader lenient = { .wire = { .err = &ignored }, .model = loader->model };
    tx_port_info port = parse_port(&lenient, message);
    port.name = renamed(loader, in, port.name);
    if (lenient.wire.status == TX_OK && port.shape.type != TX_UNDEFINED)
        APPEND(loader, &graph->inner_ports, port);
}

static tx_onnx_graph *parse_graph(tx_onnx_loader *loader, tx_bytes message, const call *in, int depth)
{
    if (depth > TX_MAX_GRAPH_DEPTH)
        tx_wire_fail(&loader->wire, TX_UNSUPPORTED, "subgraphs are nested more than %d deep",
                     TX_MAX_GRAPH_DEPTH);
    tx_onnx_graph *graph = TX_NEW(&loader->model->arena, tx_onnx_graph, 1);
    for (tx_field field; graph && next_field(loader, &message, &field);) {
        if (field.number == GRAPH_NODE) {
            parse_node(loader, graph, payload(loader, &field), in, depth);
        } else if (field.number == GRAPH_INITIALIZER || field.number == GRAPH_SPARSE) {
            tx_onnx_tensor *tensor = parse_constant(loader, &field, field.number == GRAPH_SPARSE);
            if (tensor)
                tensor->name = renamed(loader, in, tensor->name);
            APPEND(loader, &graph->initializers, tensor);
        } else if (field.number == GRAPH_INPUT || field.number == GRAPH_OUTPUT) {
            tx_onnx_ports *ports = field.number == GRAPH_INPUT ? &graph->input_ports : &graph->output_ports;
            tx_port_info port = parse_port(loader, payload(loader, &field));
            port.name = renamed(loader, in, port.name);
            APPEND(loader, ports, port);
        } else if (field.number == GRAPH_VALUE_INFO) {
            add_inner_port(loader, graph, payload(loader, &field), in);
        }
    }
    return graph;
}

/* The highest version of ONNX's own operators that the message names, or 0. */
static int64_t find_opset(tx_onnx_loader *loader, tx_bytes message, uint32_t number)
{
    int64_t highest = 0;
    for (tx_bytes opset; next_member(loader, &message, number, &opset);)
        if (is_default_domain(text_member(loader, opset, OPSET_DOMAIN)))
            highest = tx_max(highest, int_member(loader, opset, OPSET_VERSION, 0));
    return highest;
}

static void list_functions(tx_onnx_loader *loader, tx_bytes model)
{
    for (tx_bytes message; next_member(loader, &model, MODEL_FUNCTION, &message);) {
        tx_onnx_function function = {
            .op_type = qualified_name(loader, message, FUNCTION_DOMAIN, FUNCTION_NAME),
            .overload = text_member(loader, message, FUNCTION_OVERLOAD),
            .message = message,
            .opset = find_opset(loader, message, FUNCTION_OPSET),
        };
        function.defaults = list_attributes(loader, message, FUNCTION_DEFAULT, function.op_type);
        APPEND(loader, &loader->functions, function);
        if (loader->model->opset == 0) /* a graph that only makes calls need not name ONNX's operators */
            loader->model->opset = function.opset;
    }
    tx_onnx_function *functions = loader->functions.at;
    if (functions)
        qsort(functions, loader->functions.count, sizeof *functions, compare_functions);
    for (size_t i = 1; functions && i < loader->functions.count; i++)
        if (compare_functions(&functions[i - 1], &functions[i]) == 0)
            tx_wire_fail(&loader->wire, TX_MALFORMED, "function '%s' is defined twice", functions[i].op_type);
}

static void parse_metadata(tx_onnx_loader *loader, tx_bytes model, tx_bytes graph)
{
    tx_model_info *info = &loader->model->info;
    *info = (tx_model_info){
        .producer_name = tx_onnx_copy_text(loader, member(loader, model, MODEL_PRODUCER)),
        .producer_version = tx_onnx_copy_text(loader, member(loader, model, MODEL_PRODUCER_VERSION)),
        .domain = tx_onnx_copy_text(loader, member(loader, model, MODEL_DOMAIN)),
        .description = tx_onnx_copy_text(loader, member(loader, model, MODEL_DESCRIPTION)),
        .graph_name = tx_onnx_copy_text(loader, member(loader, graph, GRAPH_NAME)),
        .graph_description = tx_onnx_copy_text(loader, member(loader, graph, GRAPH_DESCRIPTION)),
        .ir_version = int_member(loader, model, MODEL_IR_VERSION, 0),
    };
    for (tx_field field; next_field(loader, &model, &field);) {
        if (field.number == MODEL_VERSION) {
            info->version = tx_wire_int(&loader->wire, &field);
            info->has_version = true;
        } else if (field.number == MODEL_PROPERTY) {
            tx_bytes entry = payload(loader, &field), value = member(loader, entry, PROPERTY_VALUE);
            tx_property property = { tx_onnx_copy_text(loader, member(loader, entry, PROPERTY_KEY)),
                                     tx_onnx_copy_text(loader, value), value.left };
            APPEND(loader, &loader->model->properties, property);
        }
    }
}

void tx_onnx_parse(tx_onnx_loader *loader, tx_bytes message)
{
    tx_bytes graph = { 0 }, rest = message, second;
    if (next_member(loader, &rest, MODEL_GRAPH, &graph) && next_member(loader, &rest, MODEL_GRAPH, &second))
        tx_wire_fail(&loader->wire, TX_UNSUPPORTED, "it has two graphs, as if two files had been joined");
    loader->file_bytes = message.left;
    loader->model->opset = find_opset(loader, message, MODEL_OPSET);
    if (!graph.at || !member(loader, message, MODEL_OPSET).at)
        tx_wire_fail(&loader->wire, TX_MALFORMED, "it has no %s: the data is truncated or not an ONNX model",
                     graph.at ? "operator set" : "graph");
    parse_metadata(loader, message, graph);
    list_functions(loader, message);
    loader->model->graph = parse_graph(loader, graph, NULL, 0);
}
