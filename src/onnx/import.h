/* Lowers a loaded ONNX model onto the graph's primitives. */
#ifndef TX_ONNX_IMPORT_H
#define TX_ONNX_IMPORT_H

#include "graph/graph.h"

size_t tx_model_input_count(const tx_model *model);
size_t tx_model_output_count(const tx_model *model);

/* Fails, naming the first node, if any operator is unknown. */
tx_status tx_model_check_operators(const tx_model *model, tx_error *err);

/* Fails with TX_MISUSE, naming the input, if `shape` contradicts its declared type, rank or fixed dimensions.
 */
tx_status tx_model_check_input(const tx_model *model, size_t index, const tx_shape *shape, tx_error *err);

/* `graph` already has one input for each of the model's, in order; their dimensions may be symbolic. Adds the
 * nodes and the outputs. Only reads the model. A failure names the node. */
tx_status tx_model_import(const tx_model *model, tx_graph *graph, tx_error *err);

#endif
