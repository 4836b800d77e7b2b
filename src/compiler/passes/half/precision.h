/* The steps by which precision.c decides what stays float under half precision. */
#ifndef TX_COMPILER_PASSES_PRECISION_H
#define TX_COMPILER_PASSES_PRECISION_H

#include "compiler/passes/half/bounds.h"

/* Gives each product with constant weights its `columns`, which the later steps read. */
void tx_measure_weights(tx_graph *graph);

/* Marks the tensors and products whose readers would show the rounding of a half. */
void tx_find_digits(tx_bounder *bounder);

/* Marks the tensors that will be too small for halves, and adds checks of the inputs that may make others so.
 * The bounder is of no use afterwards. */
void tx_find_underflow(tx_bounder *bounder);

/* Once the tensors have their types, scales the weights or leaves them float. */
void tx_fit_weights(tx_graph *graph);

/* Scales the tiny and huge columns of one product whose weights have changed since. */
void tx_scale_columns(tx_graph *graph, tx_node *product);

#endif
