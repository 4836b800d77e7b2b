/* Operators that the caller defines. */
#ifndef TX_ONNX_IMPORT_CUSTOM_H
#define TX_ONNX_IMPORT_CUSTOM_H

#include "onnx/model.h"

/* tx_model_define_operator, for a whole struct whose name, shape function and source are there. */
tx_status tx_model_add_definition(tx_model *model, const tx_custom_operator *op, tx_error *err);

bool tx_node_is_custom(const tx_onnx_node *node);

#endif
