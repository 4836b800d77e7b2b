/* The steps that load a model. */
#ifndef TX_ONNX_READ_LOADER_H
#define TX_ONNX_READ_LOADER_H

#include "onnx/read/read.h"
#include "onnx/read/wire.h"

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

/* Reads a TensorProto. NULL on failure. */
tx_onnx_tensor *tx_onnx_parse_tensor(tx_onnx_loader *loader, tx_bytes message);

/* Reads a SparseTensorProto, which becomes dense. */
tx_onnx_tensor *tx_onnx_parse_sparse(tx_onnx_loader *loader, tx_bytes message);

/* Gives a finished tensor its id, and returns it. It may be NULL. */
tx_onnx_tensor *tx_onnx_number_tensor(tx_onnx_loader *loader, tx_onnx_tensor *tensor);

/* Reads a ModelProto. */
void tx_onnx_parse(tx_onnx_loader *loader, tx_bytes message);

/* Resolves names, sorts the nodes and marks those that are needed or constant. */
void tx_onnx_link(tx_onnx_loader *loader);

/* Fills in a model that borrows from another and is not linked yet. A failure shows in its arena. */
void tx_onnx_start_copy(tx_model *model, const tx_model *original);

/* Marks the constant nodes of a linked graph again. */
void tx_onnx_mark_constants(const tx_onnx_graph *graph);

/* Fills in the `tensors` of a linked model. */
void tx_onnx_list_tensors(tx_model *model);

/* Whether a node must run in its place, even if it reads only constants. */
bool tx_node_is_flow(const tx_onnx_node *node);

/* Finds a node's operator under `opset`, and appends it to its graph. One whose result has a size that
 * depends on data becomes two, so that a segment can end between them: the first counts, and the second
 * gathers. */
void tx_onnx_add_node(tx_model *model, tx_onnx_graph *graph, tx_onnx_node *node, int64_t opset);

#endif
