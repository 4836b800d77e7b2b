/* Checks the names of nodes' attributes against those that their operators define. */
#ifndef TX_ONNX_IMPORT_SCHEMA_H
#define TX_ONNX_IMPORT_SCHEMA_H

#include "onnx/model.h"

/* Fails, naming the first node, if one has an attribute that its operator lacks in that opset. As in ONNX's
 * checker, a name that starts with two underscores is free for any use. Custom operators are not checked. */
tx_status tx_node_check_attributes(const tx_onnx_node *node, tx_error *err);
tx_status tx_model_check_attributes(const tx_model *model, tx_error *err);

#endif
