/* The bytecode of interpret.cl. Each register is a vector along one axis of the node: floats in one file, and
 * integers and bools as int64 in another.
 *
 * An instruction is two words. The first has a byte each for the code, the result's register and two
 * operands. The second is an immediate, which stands for an operand that is TX_OPERAND_IMMEDIATE. */
#ifndef TX_COMPILER_GENERAL_BYTECODE_H
#define TX_COMPILER_GENERAL_BYTECODE_H

#include "compiler/general/table.h"

enum { TX_BYTECODE_REGISTERS = 24, TX_OPERAND_NONE = 254, TX_OPERAND_IMMEDIATE = 255 };

/* clang-format off */
/* Floats to a float. A choice has its condition's register as the immediate. A carried sum adds its first
 * operand to its result, and keeps what was rounded away in its second. */
#define TX_FLOAT_CODES(X) \
    X(F_MOVE) X(F_ADD) X(F_SUB) X(F_MUL) X(F_DIV) X(F_MIN) X(F_MAX) X(F_NEG) X(F_ABS) X(F_SQRT) X(F_EXP) \
    X(F_SIGMOID) X(F_TANH) X(F_GELU) X(F_SELECT) X(F_CARRIED_SUM)

/* Likewise, but a lane at a time, which keeps the kernel short. */
#define TX_RARE_CODES(X) \
    X(FLOOR, floor(x)) X(CEIL, ceil(x)) X(ROUND, rint(x)) X(REM, fmod(x, z)) X(POW, pow(x, z)) \
    X(EXPM1, expm1(x)) X(LOG, log(x)) X(LOG1P, log1p(x)) X(SIN, sine) X(COS, cosine) X(TAN, sine / cosine) \
    X(ASIN, asin(x)) X(ACOS, acos(x)) X(ATAN, atan(x)) X(SINH, sinh(x)) X(COSH, cosh(x)) X(ASINH, asinh(x)) \
    X(ACOSH, acosh(x)) X(ATANH, atanh(x)) X(ERF, erf(x)) X(GELU_TANH, gelu_tanh_float(x)) \
    X(ROUND_HALF, round_half(x)) X(ROUND_BFLOAT, round_bfloat(x))

/* Floats to an integer. */
#define TX_TEST_CODES(X) X(F_EQUAL) X(F_LESS) X(F_LESS_EQUAL) X(F_IS_NAN) X(TO_BITS) X(TO_LONG) X(TO_ULONG)

/* Of integers. The last three give floats. A wrap keeps all but so many high bits, and extends the sign. */
#define TX_INTEGER_CODES(X) \
    X(MOVE) X(ADD) X(SUB) X(MUL) X(MIN) X(MAX) X(ABS) X(AND) X(OR) X(XOR) X(EQUAL) X(LESS) X(LESS_EQUAL) \
    X(SELECT) X(SHIFT_LEFT) X(SHIFT_RIGHT) X(SHIFT_UNSIGNED) X(WRAP) X(WRAP_UNSIGNED) X(SET_HIGH) X(SMALL_DIV) \
    X(SMALL_MOD) X(DIV) X(REMAINDER) X(FLOOR_DIV) X(MOD) X(DIV_UNSIGNED) X(MOD_UNSIGNED) X(POWER) \
    X(FROM_BITS) X(FROM_LONG) X(FROM_ULONG)

/* An index or a loop has the place of its axis as the first operand, and a loop has its extent as the immediate
 * and a further word to jump by. An access has registers for a part of its address and for its condition, or
 * none. Its immediate has a byte each for the tensor, the element's code and the number of terms. The address
 * has two words, its start and its step between lanes, and then each term has an axis's place and a factor. */
#define TX_OTHER_CODES(X) X(LOAD) X(STORE) X(INDEX) X(LOOP) X(REPEAT) X(RAISE) X(END)

#define TX_ELEMENT_CODES(X) \
    X(FLOAT) X(HALF) X(BFLOAT) X(BOOL) X(UCHAR) X(CHAR) X(USHORT) X(SHORT) X(UINT) X(INT) X(LONG)
/* clang-format on */

/* False if the node has too many tensors or values at once, or an operation that the interpreter lacks. */
bool tx_plan_bytecode(tx_graph *graph, const tx_target *target, const tx_node *node, tx_general_launch *out);

#endif
