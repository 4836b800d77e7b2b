/* Emits calls of the helpers in prelude/bytes.cl. */
#include "compiler/codegen/words.h"

#include <string.h>

const tx_expr *tx_call_byte_helper(tx_code *code, const char *name, tx_dtype type,
                                   const tx_expr *const *arguments, uint32_t count)
{
    tx_statement statement = {
        .kind = TX_STATEMENT_BYTES, .target = tx_code_register(code, type), .lanes = count, .text = name
    };
    memcpy((void *)statement.values, (const void *)arguments, count * sizeof(const tx_expr *));
    tx_code_add(code, &statement);
    return statement.target;
}

/* Where all four bytes are padding or none is, one choice serves them. */
const tx_expr *tx_join_bytes(tx_code *code, const tx_expr *const *bytes)
{
    const tx_expr *sides[2][TX_WORD_BYTES];
    for (int i = 0; i < TX_WORD_BYTES; i++) {
        if (bytes[i]->op != TX_OP_SELECT || bytes[i]->args[0] != bytes[0]->args[0])
            return tx_call_byte_helper(code, "join_bytes", TX_UINT32, bytes, TX_WORD_BYTES);
        sides[0][i] = bytes[i]->args[1];
        sides[1][i] = bytes[i]->args[2];
    }
    const tx_expr *first = tx_join_bytes(code, sides[0]), *second = tx_join_bytes(code, sides[1]);
    return tx_code_let(code, tx_select(code->pool, bytes[0]->args[0], first, second));
}
