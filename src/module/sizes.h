/* The numbers of a module that may differ from run to run.
 *
 * A table of sizes holds TX_MAX_SYMBOLS symbols, which the input guards read from the inputs, and then the
 * result of each formula. Floats lie in it as the bits of a tx_scalar. */
#ifndef TX_MODULE_SIZES_H
#define TX_MODULE_SIZES_H

#include "ir/expr/scalar.h"

typedef struct {
    int64_t constant;
    uint32_t entry; /* its place in the table, counted from 1; 0 if it is the constant */
} tx_size;

/* One operation of ir/expr. Its operands are constants, symbols or earlier formulas. */
typedef struct {
    tx_op op;
    tx_dtype type, operand_type;
    tx_size operands[3];
} tx_formula;

typedef struct {
    int64_t lo, hi;
    int64_t hint; /* its value for the inputs that the module was compiled with */
} tx_symbol_range;

typedef struct {
    TX_LIST(tx_symbol_range) symbols;
    TX_LIST(tx_formula) formulas;
} tx_size_rules;

static inline int64_t tx_size_of(tx_size size, const int64_t *sizes)
{
    return size.entry ? sizes[size.entry - 1] : size.constant;
}

/* A table for these symbols, or for the hints if that is NULL. It comes from malloc; NULL if that fails. */
int64_t *tx_sizes_create(const tx_size_rules *rules, const int64_t *symbols);

/* Fills in the rest of a table whose symbols are set. */
void tx_sizes_evaluate(const tx_size_rules *rules, int64_t *sizes);

bool tx_symbols_are_hints(const tx_size_rules *rules, const int64_t *symbols);

#endif
