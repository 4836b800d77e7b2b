/* What the host does between two segments: control flow, and the operators on sequences and optionals. */
#ifndef TX_MODULE_HOST_STEP_H
#define TX_MODULE_HOST_STEP_H

#include "base/arena.h"

typedef enum {
    TX_HOST_NONE,
    TX_HOST_IF,
    TX_HOST_LOOP,
    TX_HOST_SCAN,
    TX_HOST_MAP,
    TX_HOST_PASS, /* Identity and Optional */
    TX_HOST_GET,
    TX_HOST_HAS,
    TX_HOST_CONSTRUCT,
    TX_HOST_INSERT,
    TX_HOST_ERASE,
    TX_HOST_AT,
    TX_HOST_LENGTH,
    TX_HOST_SPLIT,
    TX_HOST_CONCAT
} tx_host_operation;

/* An input or an output of a step or of its subgraph. */
typedef struct {
    uint32_t cell; /* TX_NO_CELL if it is left out */
    const char *name;
} tx_cell_name;
typedef TX_LIST(tx_cell_name) tx_cell_names;

/* What a subgraph says of one of its inputs or outputs. */
typedef struct {
    tx_shape shape; /* a dimension that it leaves open is negative */
    bool has_shape;
} tx_declaration;

/* The host fills the cells of its inputs, runs its segments, and takes the cells of its outputs. */
typedef struct {
    uint32_t graph; /* its number in the model */
    tx_cell_names inputs, outputs;
    const tx_declaration *declared_inputs, *declared_outputs;
} tx_subgraph;

/* How a Scan walks one of its inputs or outputs. */
typedef struct {
    int64_t axis;
    bool is_reversed;
} tx_scan_order;

/* The numbers of its inputs and outputs suit the operation. */
typedef struct {
    tx_host_operation operation;
    const char *label, *op_type; /* of its node */
    tx_cell_names inputs, outputs;
    const tx_subgraph *body, *otherwise; /* NULL where it has none */
    int64_t axis;
    bool has_own_axis; /* each part of a split or a concatenation is one index of `axis`, and lacks it */

    size_t carried;                      /* values that a Loop or a Scan hands to its next iteration */
    const tx_scan_order *reads, *writes; /* for the other inputs and outputs of a Scan's body */
    bool is_batched;                     /* the Scan of opset 8 */
} tx_host_step;

#endif
