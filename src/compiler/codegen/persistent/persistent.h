/* Prints a persistent kernel, which runs many stages (module/persistent.h). */
#ifndef TX_COMPILER_CODEGEN_PERSISTENT_PERSISTENT_H
#define TX_COMPILER_CODEGEN_PERSISTENT_PERSISTENT_H

#include "compiler/codegen/print.h"
#include "module/persistent.h"

enum { TX_PERSISTENT_ARGUMENT_BYTES = (TX_PERSISTENT_BUFFERS + 2) * 8 };

/* Local memory that a persistent kernel needs for itself. */
enum { TX_PERSISTENT_LOCAL_BYTES = TX_PERSISTENT_TABLE_WORDS * 8 + 64 };

/* `bodies` are distinct and printed as stages; body k of the table is bodies[k]. A persistent kernel is a
 * program of its own. */
tx_status tx_print_persistent(tx_arena *arena, const tx_target *target, const tx_printed *bodies,
                              size_t count, uint32_t scratch_bytes, tx_printed *out, tx_error *err);

#endif
