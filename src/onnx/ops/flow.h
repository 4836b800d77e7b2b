/* The operators that one plan cannot hold: those that the host performs, and those whose results have sizes
 * that depend on data. */
#ifndef TX_ONNX_OPS_FLOW_H
#define TX_ONNX_OPS_FLOW_H

#include "module/cells.h"
#include "onnx/model.h"
#include "onnx/ops/table/operators.h"

/* A node for the host, with its attributes read and the numbers of its inputs and outputs checked. */
typedef struct {
    tx_host_operation operation;
    const tx_onnx_node *node;
    const tx_onnx_graph *body, *otherwise;
    int64_t axis;
    bool has_own_axis; /* each part of a split or a concatenation is one index of `axis`, and lacks that axis
                        */

    size_t carried; /* values that a Loop or a Scan hands from one iteration to the next */
    const tx_scan_order *reads, *writes;
    bool is_batched; /* the Scan of opset 8 */
} tx_host_node;

/* Whether a node may read the model's `random_state` (ops/random.c). */
bool tx_node_is_random(const tx_onnx_node *node);

/* The outputs of a first half, which the second takes before the inputs of the first. */
enum { TX_HALFWAY_VALUES = 3 };

/* NULL if the operator has none (ops/select.c). */
const tx_operator *tx_second_half(const tx_operator *first);

/* Fills `step` for the node being lowered. */
tx_status tx_describe_host_step(tx_lowering *l, tx_host_operation operation, tx_host_node *step);

#endif
