/* Searching, sorting and running totals, built from maps and reductions. They need no atomics, so their
 * results repeat bit for bit, and they fold when their operands are constant. Positions are int32. */
#ifndef TX_ONNX_LOWERING_ORDERING_H
#define TX_ONNX_LOWERING_ORDERING_H

#include "onnx/lowering/lowering.h"

/* An element of a matrix; 0, with no access, unless `valid`. */
const tx_expr *tx_load_cell(tx_lowering *l, const tx_value *matrix, const tx_expr *row, const tx_expr *column,
                            const tx_expr *valid);

/* A stored position, as an index below `extent`. */
const tx_expr *tx_as_index(tx_lowering *l, const tx_expr *position, const tx_expr *extent);

/* The same elements as a matrix with one axis of `x` as its columns, and the other axes as its rows. */
tx_status tx_put_rows(tx_lowering *l, const tx_value *x, uint32_t axis, tx_value **out);

/* The row of that matrix that holds x[index]. */
const tx_expr *tx_row_of(tx_lowering *l, const tx_dims *shape, const tx_dims *index, uint32_t axis);

/* How many keys of a row, which must not fall, are at most `key`. */
const tx_expr *tx_count_up_to(tx_lowering *l, const tx_value *keys, const tx_expr *row, const tx_expr *key);

/* For each row of a matrix, the positions of its first `count` keys in order. Equal keys keep their order,
 * and NaN is the largest. `count` is at most the length of a row. */
tx_status tx_put_order(tx_lowering *l, const tx_value *keys, const tx_expr *count, bool falling,
                       tx_value **out);

/* For `x` of [rows, n, width], each element combined with those before it along n. If `keys` of [rows, n] is
 * not NULL, only with those in its own run of equal keys. `kind` is no ARG kind. */
tx_status tx_put_running(tx_lowering *l, tx_value *x, const tx_value *keys, tx_reduce_kind kind,
                         tx_value **out);

/* What a reduction of that kind gives over no elements. */
const tx_expr *tx_neutral(tx_lowering *l, tx_reduce_kind kind, tx_dtype type);

#endif
