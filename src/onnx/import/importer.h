/* The state of a walk that lowers nodes. */
#ifndef TX_ONNX_IMPORT_IMPORTER_H
#define TX_ONNX_IMPORT_IMPORTER_H

#include "onnx/import/import.h"

/* Start it with the fields up to `err`. */
typedef struct tx_importer {
    const tx_model *model;
    tx_segment *segment;
    tx_graph *graph;
    tx_admit_fn *admit;
    void *context;
    tx_error *err;

    const tx_import_services *services;
    tx_value **values; /* by definition */
    bool has_stopped;  /* the failure being returned only means that the segment ends here */
    bool is_ruled_out; /* it follows from attributes and types alone */
} tx_importer;

tx_status tx_importer_open(tx_importer *importer, tx_error *err);
void tx_importer_close(tx_importer *importer);

/* Lowers a node whose operator is known, into `values`. A failure names it. */
tx_status tx_import_node(tx_importer *importer, const tx_onnx_node *node);

#endif
