/* The meaning of narrow elements, and of codes packed into words. All of it is plain expressions, so nothing
 * after the front end knows these formats. */
#ifndef TX_ONNX_LOWERING_NARROW_H
#define TX_ONNX_LOWERING_NARROW_H

#include "ir/graph/graph.h"
#include "onnx/model.h"

typedef enum { TX_ROUND_UP, TX_ROUND_DOWN, TX_ROUND_NEAREST } tx_power_rounding;

typedef struct {
    bool saturate;              /* for the 8-bit floats */
    tx_power_rounding rounding; /* for float8_e8m0 */
} tx_encoding;

/* Whether the elements are fractions, be the type narrow or not. */
bool tx_holds_reals(tx_dtype type);

/* The number that an element of a narrow type stands for, as float32 or int8. The code may be of any integer
 * type. For other types, `element` itself. */
const tx_expr *tx_decode(tx_pool *pool, tx_dtype type, const tx_expr *element);

/* An element of `type` from any number: a narrow type's code, or else a cast. */
const tx_expr *tx_encode(tx_pool *pool, tx_dtype type, const tx_expr *number, tx_encoding how);

/* An element's bits as an unsigned integer, and back. */
const tx_expr *tx_element_bits(tx_pool *pool, tx_dtype type, const tx_expr *element);
const tx_expr *tx_element_from_bits(tx_pool *pool, tx_dtype type, const tx_expr *bits);

/* (x >> shift) & (2^width - 1), in the type of `x`. */
const tx_expr *tx_bits_of(tx_pool *pool, const tx_expr *x, int shift, int width);

/* Along `axis`, `words` is a stream of codes of `width` bits, low bits first. Gives the code whose number is
 * in `index`, as uint32, or as uint64 if it is wider. */
const tx_expr *tx_load_packed(tx_graph *graph, const tx_value *words, tx_dims index, uint32_t axis,
                              int width);

/* A tensor of the model as a constant. Elements of under a byte stay packed behind it. */
tx_value *tx_onnx_constant(tx_graph *graph, const tx_onnx_tensor *tensor);

/* value[index]. A constant that is unpacked or dequantized from bytes is computed from them, and not stored.
 */
const tx_expr *tx_load_in_place(tx_graph *graph, const tx_value *value, const tx_dims *index);

#endif
