/* Lists, names, types and attributes from ONNX Runtime's graphs. */
#include "reader.h"
#include "system.h"

#include <stdlib.h>
#include <string.h>

struct allocation {
    struct allocation *next;
    max_align_t data[];
};

OrtStatus *reader_finish(reader *r)
{
    while (r->allocations) {
        struct allocation *next = r->allocations->next;
        free(r->allocations);
        r->allocations = next;
    }
    return r->status;
}

bool reader_ok(reader *r, OrtStatus *status)
{
    if (r->status)
        (void)ort_succeeds(status);
    else
        r->status = status;
    return !r->status;
}

void *reader_allocate(reader *r, size_t count, size_t size)
{
    if (r->status)
        return NULL;
    struct allocation *made = count < SIZE_MAX / 2 / size ? calloc(1, sizeof *made + count * size) : NULL;
    if (!made) {
        r->status = ort_fail_memory();
        return NULL;
    }
    made->next = r->allocations;
    r->allocations = made;
    return made->data;
}

/* ---- Lists ---- */

#define LIST(list_type, function, Owner, Items)                                                              \
    list_type function(reader *r, const Ort##Owner *owner)                                                   \
    {                                                                                                        \
        list_type list = { 0 };                                                                              \
        if (!r->status && reader_ok(r, ort.Owner##_GetNum##Items(owner, &list.count)))                       \
            list.at = reader_allocate(r, list.count, sizeof(void *));                                        \
        if (!list.at || (list.count && !reader_ok(r, ort.Owner##_Get##Items(owner, list.at, list.count))))   \
            list.count = 0;                                                                                  \
        return list;                                                                                         \
    }

static value_list node_implicit_inputs(reader *r, const OrtNode *owner);

LIST(node_list, graph_nodes, Graph, Nodes)
LIST(value_list, graph_inputs, Graph, Inputs)
LIST(value_list, graph_outputs, Graph, Outputs)
LIST(value_list, graph_initializers, Graph, Initializers)
LIST(value_list, node_inputs, Node, Inputs)
LIST(value_list, node_outputs, Node, Outputs)
LIST(value_list, node_implicit_inputs, Node, ImplicitInputs)
LIST(attribute_list, node_attributes, Node, Attributes)

value_list node_reads(reader *r, const OrtNode *node)
{
    const value_list parts[] = { node_inputs(r, node), node_implicit_inputs(r, node) };
    value_list all = { reader_allocate(r, parts[0].count + parts[1].count, sizeof(void *)), 0 };
    for (size_t part = 0; all.at && part < 2; part++)
        for (size_t i = 0; i < parts[part].count; i++)
            if (parts[part].at[i])
                all.at[all.count++] = parts[part].at[i];
    return all;
}

graph_list node_subgraphs(reader *r, const OrtNode *node)
{
    graph_list list = { 0 };
    if (!reader_ok(r, ort.Node_GetNumSubgraphs(node, &list.count)) || list.count == 0)
        return (graph_list){ 0 };
    list.at = reader_allocate(r, list.count, sizeof(void *));
    list.names = reader_allocate(r, list.count, sizeof(void *));
    bool is_read = list.names && reader_ok(r, ort.Node_GetSubgraphs(node, list.at, list.count, list.names));
    return is_read ? list : (graph_list){ 0 };
}

/* ---- Graphs, nodes and values ---- */

int64_t graph_opset(reader *r, const OrtGraph *graph)
{
    size_t count = 0;
    (void)reader_ok(r, ort.Graph_GetNumOperatorSets(graph, &count));
    const char **domains = reader_allocate(r, count, sizeof(void *));
    int64_t *versions = reader_allocate(r, count, sizeof *versions), found = 0;
    if (!versions || !reader_ok(r, ort.Graph_GetOperatorSets(graph, domains, versions, count)))
        return 0;
    for (size_t i = 0; i < count; i++)
        if ((!*domains[i] || strcmp(domains[i], "ai.onnx") == 0) && versions[i] > found)
            found = versions[i];
    return found;
}

bool graph_has_main_name(reader *r, const OrtGraph *graph)
{
    OrtModelMetadata *metadata = NULL;
    OrtAllocator *allocator = NULL;
    const char *own = NULL;
    char *main_name = NULL;
    bool is_same = reader_ok(r, ort.Graph_GetName(graph, &own)) &&
                   reader_ok(r, ort.GetAllocatorWithDefaultOptions(&allocator)) &&
                   reader_ok(r, ort.Graph_GetModelMetadata(graph, &metadata)) &&
                   reader_ok(r, ort.ModelMetadataGetGraphName(metadata, allocator, &main_name)) &&
                   strcmp(own, main_name) == 0;
    if (main_name)
        (void)reader_ok(r, ort.AllocatorFree(allocator, main_name));
    if (metadata)
        ort.ReleaseModelMetadata(metadata);
    return is_same;
}

const char *graph_model_path(reader *r, const OrtGraph *graph)
{
    const ORTCHAR_T *path = NULL;
    char *text = reader_allocate(r, MAX_PATH_BYTES, 1);
    if (text && reader_ok(r, ort.Graph_GetModelPath(graph, &path)) && path)
        system_path_text(path, text);
    return text ? text : "";
}

const char *node_text(reader *r, const OrtNode *node, OrtStatus *(*get)(const OrtNode *, const char **))
{
    const char *text = NULL;
    return reader_ok(r, get(node, &text)) && text ? text : "";
}

const char *value_name(reader *r, const OrtValueInfo *value)
{
    const char *name = NULL;
    return value && reader_ok(r, ort.GetValueInfoName(value, &name)) && name ? name : "";
}

bool value_is(reader *r, const OrtValueInfo *value, OrtStatus *(*test)(const OrtValueInfo *, bool *))
{
    bool answer = false;
    return reader_ok(r, test(value, &answer)) && answer;
}

static OrtStatus *read_shape(const OrtTensorTypeAndShapeInfo *info, tx_shape *out)
{
    ONNXTensorElementDataType type = 0;
    size_t rank = 0;
    TRY(ort.GetTensorElementType(info, &type));
    TRY(ort.GetDimensionsCount(info, &rank));
    *out = (tx_shape){ .type = (tx_dtype)type, .rank = (uint32_t)rank };
    return rank <= TX_MAX_RANK ? ort.GetDimensions(info, out->dims, rank) : NULL;
}

tx_port_info value_port(reader *r, const OrtValueInfo *value)
{
    tx_port_info port = { .name = value_name(r, value) };
    const OrtTypeInfo *type = NULL;
    const OrtTensorTypeAndShapeInfo *tensor = NULL;
    if (!ort_succeeds(ort.GetValueInfoTypeInfo(value, &type)) || !type ||
        !ort_succeeds(ort.CastTypeInfoToTensorInfo(type, &tensor)) || !tensor)
        return port;
    port.has_shape = reader_ok(r, read_shape(tensor, &port.shape)) && port.shape.rank <= TX_MAX_RANK;
    if (port.has_shape)
        (void)reader_ok(r, ort.GetSymbolicDimensions(tensor, port.dim_names, port.shape.rank));
    return port;
}

OrtStatus *tensor_shape(const OrtValue *tensor, tx_shape *out)
{
    OrtTensorTypeAndShapeInfo *info = NULL;
    TRY(ort.GetTensorTypeAndShape(tensor, &info));
    OrtStatus *status = read_shape(info, out);
    ort.ReleaseTensorTypeAndShapeInfo(info);
    return status;
}

/* ---- Attributes ---- */

static attribute name_attribute(reader *r, const OrtOpAttr *given)
{
    attribute named = { .name = "", .data = "" };
    (void)reader_ok(r, ort.OpAttr_GetName(given, &named.name));
    (void)ort_succeeds(
        ort.OpAttr_GetType(given, &named.type)); /* it fails for the types that it cannot give */
    return named;
}

attribute read_attribute(reader *r, const OrtOpAttr *given)
{
    attribute read = name_attribute(r, given);
    if (read.type < ORT_OP_ATTR_INT || read.type > ORT_OP_ATTR_STRINGS)
        return read;
    size_t size = 0;
    (void)ort_succeeds(ort.ReadOpAttr(given, read.type, NULL, 0, &size)); /* it fails, and gives the size */
    void *data = reader_allocate(r, size + 1, 1);
    if (data && size && reader_ok(r, ort.ReadOpAttr(given, read.type, data, size, &read.size)))
        read.data = data;
    return r->status ? (attribute){ .name = "", .data = "" } : read;
}

attribute find_attribute(reader *r, const OrtNode *node, const char *name, OrtOpAttrType type)
{
    attribute_list all = node_attributes(r, node);
    for (size_t i = 0; i < all.count; i++) {
        attribute named = name_attribute(r, all.at[i]);
        if (named.type == type && strcmp(named.name, name) == 0)
            return read_attribute(r, all.at[i]);
    }
    return (attribute){ name, type, "", 0 };
}

/* ---- Values by name ---- */

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const named_value *)a)->name, ((const named_value *)b)->name);
}

value_index index_values(reader *r, node_list nodes, value_list (*list)(reader *, const OrtNode *))
{
    value_list *lists = reader_allocate(r, nodes.count, sizeof *lists);
    size_t count = 0;
    for (size_t i = 0; lists && i < nodes.count; i++) {
        lists[i] = list(r, nodes.at[i]);
        count += lists[i].count;
    }
    value_index index = { reader_allocate(r, count, sizeof(named_value)), 0 };
    if (!lists || !index.at)
        return index;
    count = 0;
    for (size_t i = 0; i < nodes.count; i++)
        for (size_t k = 0; k < lists[i].count; k++)
            if (lists[i].at[k])
                index.at[count++] = (named_value){ value_name(r, lists[i].at[k]), lists[i].at[k], i };
    qsort(index.at, count, sizeof *index.at, compare_names);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_names(&index.at[i], &index.at[index.count - 1]) != 0)
            index.at[index.count++] = index.at[i];
    return index;
}

const named_value *find_value(value_index index, const char *name)
{
    const named_value key = { .name = name };
    return index.count ? bsearch(&key, index.at, index.count, sizeof key, compare_names) : NULL;
}
