/* Weights that stay quantized on the device. */
#ifndef TX_COMPILER_KERNELS_QUANTIZED_H
#define TX_COMPILER_KERNELS_QUANTIZED_H

#include "compiler/kernels/axes.h"

/* Weights that are (code - zero) * scale. The expressions are over the node's axes, and load from tables. */
typedef struct {
    const tx_value *words; /* uint32, with codes along the last axis, lowest first */
    uint32_t bits;         /* of a code */
    int64_t block; /* the zero point and the scale stay the same for so many steps along the last axis */
    const tx_expr *code, *zero, *scale;
} tx_codes;

/* The same form over the model's own tensors. The code is an int32, or NULL if the weights have no such form.
 */
typedef struct {
    const tx_expr *code, *zero, *scale;
} tx_affine;

tx_affine tx_find_affine(tx_graph *graph, const tx_expr *weights);

/* Whether constant weights have that form. */
bool tx_has_codes(tx_graph *graph, const tx_expr *weights);

/* Packs the constant `weights` along the axes of `order`, if they have that form with codes of at most eight
 * bits. They are then finite, but not zero, in the padding of the last axis. False if they have not, or if
 * that would save little over a table of `type`. */
bool tx_pack_codes(tx_graph *graph, const tx_node *node, const tx_expr *weights, const tx_axes *order,
                   tx_dtype type, tx_codes *out);

/* The same answer without making a table. It gives only `bits` and `block`. */
bool tx_measure_codes(tx_graph *graph, const tx_node *node, const tx_expr *weights, const tx_axes *order,
                      tx_dtype type, tx_codes *out);

#endif
