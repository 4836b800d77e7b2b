/* Cursors: the addresses and coordinates of an innermost loop, computed before it and stepped at its end.
 * Phones' compilers do little of that themselves. */
#ifndef TX_COMPILER_CODEGEN_CURSORS_H
#define TX_COMPILER_CODEGEN_CURSORS_H

#include "compiler/codegen/printer.h"

/* Before the FOR at this place among the function's statements: declares its cursors, if it holds no loop. */
void tx_cursors_open(tx_printer *printer, size_t loop);

/* Before any END: steps the cursors, if it is their loop's. */
void tx_cursors_close(tx_printer *printer, size_t end);

/* A READ's pointer, or one coordinate of its image, from a cursor. NULL if none serves. */
const char *tx_cursor_text(tx_printer *printer, const tx_expr *read, uint32_t coordinate);

#endif
