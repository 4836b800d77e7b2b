/* A loaded ONNX model, and the steps that load it. Everything here lives in the model's arena. */
#ifndef TX_ONNX_MODEL_H
#define TX_ONNX_MODEL_H

#include "base/names.h"
#include "onnx/wire.h"

enum { TX_MAX_GRAPH_DEPTH = 32, TX_NEWEST_OPSET = 29 };

/* Before this version of the format, every initializer had to be listed as an input. */
enum { TX_IR_WITH_DEFAULTS = 4 };

typedef struct tx_onnx_graph tx_onnx_graph;
typedef struct tx_onnx_node tx_onnx_node;

typedef struct {
    const char *name;
    uint64_t id; /* its place among the model's tensors, or that of the first with the same bytes */
    tx_shape shape;
    const void *data;        /* may be unaligned; NULL if it is read from its file when it is needed */
    tx_file_place place;     /* if its bytes came from a file as they are */
    const char *unsupported; /* why it cannot be used, or NULL; such a model still loads */
} tx_onnx_tensor;

/* A single number is kept as a list of one. */
typedef struct {
    const char *name;
    TX_LIST(int64_t) ints;
    TX_LIST(float) floats;
    const char *text;
    TX_LIST(const char *) texts;
    tx_onnx_tensor *tensor;
    tx_onnx_graph *graph;
} tx_onnx_attribute;

/* What a name stands for: an input, an initializer or the output of a node. */
typedef struct {
    const char *name;
    size_t id; /* unique in the model, below its definition_count */
    const tx_onnx_tensor *initializer;
    const tx_onnx_tensor *fallback; /* of an optional input; also its `initializer` until it is required */
    size_t as_optional;             /* its place among those, from 1 */
    tx_onnx_node *producer;
    bool needed;                /* by an output of its graph */
    size_t last_read;           /* the position of its last needed reader; SIZE_MAX if it is an output */
    bool is_listed;             /* among the model's `tensors` */
    bool is_watched;            /* made an output after loading */
    size_t as_input, as_output; /* its first place among those of the model, from 1; 0 if it has none */
} tx_onnx_definition;

typedef struct {
    const char *name;
    tx_onnx_definition *definition; /* NULL if the name is empty */
} tx_onnx_use;
typedef TX_LIST(tx_onnx_use) tx_onnx_uses;

struct tx_onnx_node {
    tx_node_info info;
    const char *label;                /* its name, or "OpType#index" if it has none */
    const struct tx_operator *lowers; /* NULL if the operator is unknown */
    int64_t opset;                    /* the model's, or that of the function that holds it */
    tx_onnx_uses inputs, outputs;
    TX_LIST(tx_onnx_attribute) attributes;
    TX_LIST(tx_onnx_definition *) reads; /* in its own graph, by it or by its subgraphs */
    size_t reads_visited;                /* while sorting */
    enum { TX_UNSORTED, TX_SORTING, TX_SORTED } mark;
    bool needed;
    uint32_t constant_depth; /* if it reads only constants, the longest chain of nodes behind it; else 0 */
};

typedef TX_LIST(tx_port_info) tx_onnx_ports;

/* A constant is never passed between segments: each lowers it again. */
static inline bool tx_onnx_is_constant(const tx_onnx_definition *definition)
{
    return definition->initializer || (definition->producer && definition->producer->constant_depth);
}

struct tx_onnx_graph {
    size_t id;                     /* its place in the model's `graphs`, once linked */
    TX_LIST(tx_onnx_node *) nodes; /* producers first, once linked */
    TX_LIST(tx_onnx_tensor *) initializers;
    tx_onnx_ports input_ports, output_ports; /* once linked, without inputs that have an initializer */
    tx_onnx_uses inputs, outputs;            /* one for each port, once linked */
    tx_names definitions;                    /* once linked */
};

struct tx_model {
    tx_arena arena;
    tx_file file; /* the model's own, unless it was loaded from memory */
    TX_LIST(tx_file *) data_files;
    const tx_model *original; /* if this is a copy, which borrows from it */
    tx_model_info info;
    TX_LIST(tx_property) properties;
    int64_t opset;
    tx_onnx_graph *graph;
    TX_LIST(const tx_onnx_graph *) graphs; /* that one, and then its subgraphs */
    tx_onnx_ports optional_inputs;
    TX_LIST(tx_onnx_node *) nodes; /* of all graphs, in the order of the file */
    TX_LIST(const char *) data_paths;
    TX_LIST(tx_tensor_info) tensors;
    size_t definition_count;
    tx_onnx_definition *random_state; /* a hidden input, if an operator may draw random numbers */
    bool has_host_steps;              /* loops or sequences, whose tensors the host may cut and join */
};

typedef struct {
    const char *op_type; /* as in a node that calls it */
    const char *overload;
    tx_bytes message;
    int64_t opset;
    tx_names defaults; /* the tx_bytes of each attribute */
} tx_onnx_function;

typedef struct {
    tx_wire wire;
    tx_model *model;
    const char *data_dir;                /* NULL if external data is refused */
    const char *path;                    /* of the model's own file, or NULL */
    TX_LIST(tx_onnx_function) functions; /* sorted */
    tx_names data_files;                 /* the tx_file at each location */
    uint64_t held_bytes;                 /* of the files that stay in memory */
    tx_names tensors;                    /* the first at each address or place */
    size_t file_bytes, calls, nodes, tensor_count, open_files;
    uint64_t expanded_bytes;
} tx_onnx_loader;

/* Turns a failed allocation into the loader's failure. Returns whether all is well so far. */
bool tx_onnx_loader_ok(tx_onnx_loader *loader);

/* A copy with a zero byte after it. Never NULL. */
const char *tx_onnx_copy_text(tx_onnx_loader *loader, tx_bytes text);

/* The same for a name, which must hold no zero byte itself. */
const char *tx_onnx_copy_name(tx_onnx_loader *loader, tx_bytes name);

/* Opens the model's own file, and holds it in memory until tx_onnx_settle_files. */
tx_status tx_onnx_open_own_file(tx_onnx_loader *loader);

/* An external data file, which the model owns. */
tx_status tx_onnx_open_data_file(tx_onnx_loader *loader, const char *location, tx_file **out);

/* Makes `size` bytes of a file the contents of a tensor. */
tx_status tx_onnx_place_tensor(tx_onnx_loader *loader, tx_onnx_tensor *tensor, tx_file *file, uint64_t offset,
                               size_t size);

/* Call this when everything has been parsed. */
void tx_onnx_settle_files(tx_model *model);

/* The element type with this number in ONNX; TX_UNDEFINED if it is not one of ours. */
tx_dtype tx_onnx_dtype(int64_t number);

/* Reads a TensorProto. NULL on failure. */
tx_onnx_tensor *tx_onnx_parse_tensor(tx_onnx_loader *loader, tx_bytes message);

/* Copies a tensor's elements as a caller would hold them, with a byte at least for each. */
tx_status tx_onnx_read_tensor(const tx_onnx_tensor *tensor, void *out, tx_error *err);

/* Reads a SparseTensorProto, which becomes dense. */
tx_onnx_tensor *tx_onnx_parse_sparse(tx_onnx_loader *loader, tx_bytes message);

/* Gives a finished tensor its id, and returns it. It may be NULL. */
tx_onnx_tensor *tx_onnx_number_tensor(tx_onnx_loader *loader, tx_onnx_tensor *tensor);

/* Reads a ModelProto. */
void tx_onnx_parse(tx_onnx_loader *loader, tx_bytes message);

/* Resolves names, sorts the nodes and marks those that are needed or constant. */
void tx_onnx_link(tx_onnx_loader *loader);

/* Marks the constant nodes of a linked graph again. */
void tx_onnx_mark_constants(const tx_onnx_graph *graph);

/* A model whose inputs can be required without touching the original, which must outlive it. Its ports have
 * the same cells, and its constants the same keys. */
tx_status tx_model_copy(const tx_model *original, tx_model **out, tx_error *err);

/* What a name stands for in a linked graph itself, or NULL. */
tx_onnx_definition *tx_onnx_find(const tx_onnx_graph *graph, const char *name);

/* Fails, naming the input, if `shape` contradicts what it declares. */
tx_status tx_onnx_check_port(const tx_port_info *port, const tx_shape *shape, tx_error *err);

/* Fills in the `tensors` of a linked model. */
void tx_onnx_list_tensors(tx_model *model);

#endif
