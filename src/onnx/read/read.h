/* What the rest of the library asks of a loaded model. */
#ifndef TX_ONNX_READ_READ_H
#define TX_ONNX_READ_READ_H

#include "onnx/model.h"

size_t tx_model_input_count(const tx_model *model);

size_t tx_model_output_count(const tx_model *model);

/* Fails, naming the first node, if any operator is unknown. */
tx_status tx_node_check_operator(const tx_onnx_node *node, tx_error *err);
tx_status tx_model_check_operators(const tx_model *model, tx_error *err);

/* Fails with TX_MISUSE, naming the input, if `shape` contradicts its declared type, rank or fixed dimensions.
 */
tx_status tx_model_check_input(const tx_model *model, size_t index, const tx_shape *shape, tx_error *err);

/* Copies a tensor's elements as a caller would hold them, with a byte at least for each. */
tx_status tx_onnx_read_tensor(const tx_onnx_tensor *tensor, void *out, tx_error *err);

/* A model whose inputs can be required without touching the original, which must outlive it. Its ports have
 * the same cells, and its constants the same keys. */
tx_status tx_model_copy(const tx_model *original, tx_model **out, tx_error *err);

/* What a name stands for in a linked graph itself, or NULL. */
tx_onnx_definition *tx_onnx_find(const tx_onnx_graph *graph, const char *name);

/* Fails, naming the input, if `shape` contradicts what it declares. */
tx_status tx_onnx_check_port(const tx_port_info *port, const tx_shape *shape, tx_error *err);

#endif
