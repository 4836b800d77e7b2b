/* Finds the nodes of a model that cannot be compiled, before its inputs are known. */
#ifndef TX_ONNX_IMPORT_REHEARSE_H
#define TX_ONNX_IMPORT_REHEARSE_H

#include "onnx/model.h"

/* As tx_model_check. */
tx_status tx_model_rehearse(const tx_model *model, bool has_doubles, tx_refusal_fn *refused, void *context,
                            tx_error *err);

#endif
