/* Lowers a loaded ONNX model onto the graph's primitives, a segment at a time.
 *
 * A segment is a run of the nodes of one ONNX graph. It ends before a node that the host must perform, or
 * whose lowering needs a value that the device has yet to compute. Most models are one segment.
 *
 * Segments pass values through cells (module/cells.h), which have the numbers of the definitions. */
#ifndef TX_ONNX_IMPORT_IMPORT_H
#define TX_ONNX_IMPORT_IMPORT_H

#include "ir/graph/graph.h"
#include "onnx/ops/flow.h"
#include "onnx/read/read.h"

/* A result that costs no launch: either the contents of another cell, or numbers that the host can compute.
 */
typedef struct {
    size_t cell, same_as;
    const tx_value *value;
    const tx_expr *const *elements; /* NULL for the first kind */
    size_t count;
} tx_handover;

typedef struct {
    const tx_onnx_graph *source;
    size_t first, end;
    tx_host_node step; /* for the node at `end`, unless the next segment starts with that node */
    TX_LIST(size_t) inputs, outputs; /* the cell of each of the graph's */
    TX_LIST(tx_handover) handovers;
} tx_segment;

/* Gives the value of a definition from outside the segment, or NULL if that is no tensor. If it adds an input
 * to the graph, it notes that in the segment. */
typedef tx_value *tx_admit_fn(void *context, const tx_onnx_definition *definition);

/* Lowers nodes from `first` of `source` on, and fills in the rest of the segment. Only reads the model, whose
 * operators must all be known. A failure names the node. */
tx_status tx_model_import(const tx_model *model, tx_segment *segment, tx_graph *graph, tx_admit_fn *admit,
                          void *context, tx_error *err);

#endif
