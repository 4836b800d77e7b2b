/* Finding the operations that exporters spell out in small steps. Failures are left in the graph's status. */
#ifndef TX_COMPILER_PASSES_RECOGNISE_RECOGNISE_H
#define TX_COMPILER_PASSES_RECOGNISE_RECOGNISE_H

#include "ir/graph/graph.h"

/* These two take the graph as imported, in this order. Each turns the last node of a pattern into the whole
 * operation, and leaves the others for tx_graph_prune. */
void tx_recognise_norms(tx_graph *graph); /* layer and RMS normalisation, and softmax */

/* Product, maps, softmax, product. Only warpgroups have the room for heads above 128. */
void tx_recognise_attention(tx_graph *graph, bool has_warpgroups);

/* Rewrites GELU, by erf or by tanh, wherever it lies within one expression. */
void tx_recognise_activations(tx_graph *graph);

#endif
