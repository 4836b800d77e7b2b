/* Words of four bytes in the kernel IR. */
#ifndef TX_COMPILER_CODEGEN_WORDS_H
#define TX_COMPILER_CODEGEN_WORDS_H

#include "compiler/codegen/code.h"

/* A register that holds what a helper of prelude/bytes.cl gives. */
const tx_expr *tx_call_byte_helper(tx_code *code, const char *name, tx_dtype type,
                                   const tx_expr *const *arguments, uint32_t count);

/* A uint32 register of the low bytes of four integers, lowest first. */
const tx_expr *tx_join_bytes(tx_code *code, const tx_expr *const *bytes);

#endif
