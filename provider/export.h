/* Writes one of ONNX Runtime's graphs as an ONNX model, for the library to load. */
#ifndef PROVIDER_EXPORT_H
#define PROVIDER_EXPORT_H

#include "reader.h"
#include "system.h"
#include "wire.h"

/* Zero may be released. */
typedef struct {
    tx_model *model;
    wire onnx;                   /* the model borrows it */
    char folder[MAX_PATH_BYTES]; /* temporary, with its large weights; or empty */
} exported;

/* A model that is only for tx_model_check: its large weights are zeros. `owners` gets, for each of its nodes,
 * the place among `nodes` of the one that it is or lies in, or SIZE_MAX. It has no model if it has no output.
 */
void export_outline(reader *r, const OrtGraph *graph, node_list nodes, exported *out, const size_t **owners);

/* A model with the inputs and the outputs of the fused node, in their order. */
void export_fused(reader *r, const OrtGraph *graph, const OrtNode *fused, exported *out);

void exported_release(exported *e);

#endif
