/* What each operation does to plain numbers. Constant folding and the host evaluator both compute with this.
 */
#ifndef TX_IR_EXPR_SCALAR_H
#define TX_IR_EXPR_SCALAR_H

#include "ir/expr/expr.h"

/* `value` wrapped or rounded to a type. */
tx_scalar tx_scalar_narrow(tx_dtype type, tx_scalar value);

/* TX_OP_CAST. */
tx_scalar tx_scalar_convert(tx_dtype to, tx_dtype from, tx_scalar value);

/* An operation from TX_OP_ADD on, whose operands have `type`. One that has a single operand ignores `b`. */
tx_scalar tx_scalar_apply(tx_op op, tx_dtype type, tx_scalar a, tx_scalar b);

/* `e` itself, given the values of its operands. Leaves other than constants, and accesses, give 0. */
tx_scalar tx_scalar_step(const tx_expr *e, const tx_scalar *operands);

/* The least and the greatest value of a type; infinities for floats. */
tx_scalar tx_scalar_lowest(tx_dtype type);
tx_scalar tx_scalar_highest(tx_dtype type);

/* An element in memory, which may be unaligned. */
tx_scalar tx_scalar_read(tx_dtype type, const void *data, int64_t position);
void tx_scalar_write(tx_dtype type, void *data, int64_t position, tx_scalar value);

#endif
