/* Prints the expressions of one function. Shared values and memory reads get names; the rest is written in
 * place. */
#ifndef TX_COMPILER_CODEGEN_PRINTER_H
#define TX_COMPILER_CODEGEN_PRINTER_H

#include "compiler/codegen/code.h"

enum { TX_MAX_NESTING = 16, TX_MOST_CURSORS = 12 };

/* Helpers that are not in the prelude. Each is a bit. */
enum {
    TX_USES_DOUBLES = 1,
    TX_USES_HALVES = 2,
    TX_USES_STRETCH = 4,
    TX_USES_STREAMING = 8,
    TX_USES_SUBGROUPS = 16,
    TX_USES_BYTES = 32,
    TX_USES_ROUNDED_BYTES = 64
};

/* See cursors.h. */
typedef struct {
    int parameter; /* into which it points; negative for a coordinate */
    const tx_expr *at, *stride;
    const char *name;
} tx_cursor;

typedef struct {
    const tx_code *code;
    const tx_function *function; /* NULL for a macro, where nothing gets a name */
    tx_text *text;
    uint32_t symbols, helpers; /* those printed so far */

    struct tx_temporary *temporaries; /* a hash table by expression */
    size_t temporary_count, temporary_capacity;
    uint32_t next_name, epoch;
    uint32_t depth, scopes[TX_MAX_NESTING], next_scope;

    tx_cursor cursors[TX_MOST_CURSORS]; /* of the loop being printed */
    uint32_t cursor_count;
    size_t cursors_end; /* the place of that loop's END */
} tx_printer;

/* Counts the uses of `e` and what it contains. Do so for a whole function before printing any of it. */
void tx_printer_count(tx_printer *printer, const tx_expr *e);

/* Prints declarations for what `e` needs, and returns its own text, which lasts as long as the code's arena.
 */
const char *tx_printer_value(tx_printer *printer, const tx_expr *e);

/* The same, safe as an operand of + or ?:. */
const char *tx_printer_operand(tx_printer *printer, const tx_expr *e);

/* The same as a native half, for a float that holds one. */
const char *tx_printer_half(tx_printer *printer, const tx_expr *e);

/* If `e` is a float rounded to a byte, and the dialect has instructions for that, gives the float. */
const tx_expr *tx_rounded_to_byte(const tx_printer *printer, const tx_expr *e);

void tx_printer_line(tx_printer *printer, const char *format, ...) TX_PRINTF(2);
void tx_printer_open_scope(tx_printer *printer);
void tx_printer_close_scope(tx_printer *printer);

/* Forgets the names of values that depend on registers, since one may have changed. */
void tx_printer_forget_registers(tx_printer *printer);

/* An int64 whose range allows it is an int. */
const char *tx_c_type(const tx_expr *e);

/* Whether an access to a buffer must go through vloadn or vstoren, as a vector pointer would be misaligned.
 */
bool tx_is_loose_access(const tx_value *value, uint32_t lanes);

/* The address space of a buffer. */
static inline const char *tx_c_space(const tx_value *value)
{
    return value->is_local ? "local" : "global";
}

/* The type of an element in memory. */
const char *tx_c_element_type(tx_dtype type);

#endif
