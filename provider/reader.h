/* Reads ONNX Runtime's graphs. A reader keeps its first failure, after which all lists and names are empty.
 */
#ifndef PROVIDER_READER_H
#define PROVIDER_READER_H

#include "ort.h"

/* Zero is a new one. What it gives lasts until it is finished. */
typedef struct {
    OrtStatus *status;
    struct allocation *allocations;
} reader;

/* Gives its failure, or NULL. */
OrtStatus *reader_finish(reader *r);

/* Takes over a status. Gives whether all is well so far. */
bool reader_ok(reader *r, OrtStatus *status);

/* Zeroed; NULL after a failure. */
void *reader_allocate(reader *r, size_t count, size_t size);

typedef struct {
    const OrtNode **at;
    size_t count;
} node_list;

/* An optional input or output that is left out is NULL. */
typedef struct {
    const OrtValueInfo **at;
    size_t count;
} value_list;

typedef struct {
    const OrtOpAttr **at;
    size_t count;
} attribute_list;

typedef struct {
    const OrtGraph **at;
    const char **names; /* of their attributes */
    size_t count;
} graph_list;

node_list graph_nodes(reader *r, const OrtGraph *graph);
value_list graph_inputs(reader *r, const OrtGraph *graph);
value_list graph_outputs(reader *r, const OrtGraph *graph);
value_list graph_initializers(reader *r, const OrtGraph *graph);

/* The version of ONNX's own operators; 0 if it imports none. */
int64_t graph_opset(reader *r, const OrtGraph *graph);

/* Whether it has the name of the model's own graph. */
bool graph_has_main_name(reader *r, const OrtGraph *graph);

/* In UTF-8, and empty for a model from memory. */
const char *graph_model_path(reader *r, const OrtGraph *graph);

value_list node_inputs(reader *r, const OrtNode *node);
value_list node_outputs(reader *r, const OrtNode *node);

/* Its inputs, and what its subgraphs read from outside. None is NULL. */
value_list node_reads(reader *r, const OrtNode *node);
attribute_list node_attributes(reader *r, const OrtNode *node);
graph_list node_subgraphs(reader *r, const OrtNode *node);

/* `get` is ort.Node_GetName or its like. Never NULL. */
const char *node_text(reader *r, const OrtNode *node, OrtStatus *(*get)(const OrtNode *, const char **));

/* Empty for NULL. */
const char *value_name(reader *r, const OrtValueInfo *value);

/* `test` is ort.ValueInfo_IsGraphOutput or its like. */
bool value_is(reader *r, const OrtValueInfo *value, OrtStatus *(*test)(const OrtValueInfo *, bool *));

/* The type is ONNX's number, or TX_UNDEFINED if it is no tensor. The rank is 0 if it is unknown, and has no
 * dimensions if it is over TX_MAX_RANK. */
tx_port_info value_port(reader *r, const OrtValueInfo *value);

/* Likewise. */
OrtStatus *tensor_shape(const OrtValue *tensor, tx_shape *out);

/* Numbers, or texts that each end with a zero byte. One more zero byte follows. */
typedef struct {
    const char *name;
    OrtOpAttrType type;
    const void *data;
    size_t size;
} attribute;

/* Of a tensor or a graph it gives only the name and the type. */
attribute read_attribute(reader *r, const OrtOpAttr *given);

/* Its data is empty if the node has none of that name and type. */
attribute find_attribute(reader *r, const OrtNode *node, const char *name, OrtOpAttrType type);

/* Values in the order of their names, each once. */
typedef struct {
    const char *name;
    const OrtValueInfo *value;
    size_t node; /* the place of a node that reads or makes it */
} named_value;

typedef struct {
    named_value *at;
    size_t count;
} value_index;

/* `list` is node_reads or node_outputs. */
value_index index_values(reader *r, node_list nodes, value_list (*list)(reader *, const OrtNode *));
const named_value *find_value(value_index index, const char *name);

#endif
