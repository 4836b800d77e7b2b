/* Prints a persistent kernel, which runs many stages (module/persistent.h). */
#ifndef TX_COMPILER_CODEGEN_PERSISTENT_CHAIN_H
#define TX_COMPILER_CODEGEN_PERSISTENT_CHAIN_H

#include "compiler/codegen/print.h"
#include "module/persistent.h"

enum { TX_CHAIN_ARGUMENT_BYTES = (TX_CHAIN_BUFFERS + 2) * 8 };

/* Local memory that a chain needs for itself. */
enum { TX_CHAIN_LOCAL_BYTES = TX_CHAIN_TABLE_WORDS * 8 + 64 };

/* `bodies` are distinct and printed as links; body k of the table is bodies[k]. A chain is a program of its
 * own. */
tx_status tx_print_chain(tx_arena *arena, const tx_target *target, const tx_printed *bodies, size_t count,
                         uint32_t scratch_bytes, tx_printed *out, tx_error *err);

#endif
