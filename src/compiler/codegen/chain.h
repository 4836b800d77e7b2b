/* Chains: one kernel that runs many stages, and the layout of the buffer that tells it which.
 *
 * The kernel takes that buffer, the number of words in its table, TX_CHAIN_BUFFERS other buffers or
 * NULLs, and the status word. */
#ifndef TX_COMPILER_CODEGEN_CHAIN_H
#define TX_COMPILER_CODEGEN_CHAIN_H

#include "compiler/codegen/print.h"

/* STATE_* count uints in the buffer. The counters are zero between launches and have a cache line each. Stamp
 * k is the time at which stage k's wait ended, in nanoseconds; one more marks the end. Stages leave their
 * first fault at STATUS and mark LEFT, and the last group to leave passes it on.
 *
 * The table has ulong words. Above WORD_BITS, a word may hold the number of a buffer, from 1, whose address
 * is then added. Word 0 is the number of tickets and, in its high half, the first ticket of the last wave.
 * Each stage then has, counted by STAGE_*:
 *
 *     END         the first ticket after its own; in the high half, the number of its words
 *     TILES       its tiles; in the high half, its body
 *     WARM        the address of constants that a later stage needs, to bring into the cache
 *     WARM_LINES  their length; in the high half, the first ticket of its wave
 *     ARGUMENTS   an address for each of its parameters, or a site for the status word, then its symbols */
#define TX_CHAIN_LAYOUT(X)                                                                                   \
    X(STATE_TICKETS, 0)                                                                                      \
    X(STATE_DONE, 64)                                                                                        \
    X(STATE_LEFT, 96)                                                                                        \
    X(STATE_EXPIRED, 128)                                                                                    \
    X(STATE_STATUS, 130)                                                                                     \
    X(STATE_STAMPS, 160)                                                                                     \
    X(STATE_TABLE, 512)                                                                                      \
    X(TABLE_WORDS, 1536)                                                                                     \
    X(WORD_BITS, 60)                                                                                         \
    X(LINE_BYTES, 128)                                                                                       \
    X(STAGE_END, 0)                                                                                          \
    X(STAGE_TILES, 1)                                                                                        \
    X(STAGE_WARM, 2)                                                                                         \
    X(STAGE_WARM_LINES, 3)                                                                                   \
    X(STAGE_ARGUMENTS, 4)

#define TX_AS_CHAIN_CONSTANT(name, value) TX_CHAIN_##name = (value),
enum { TX_CHAIN_LAYOUT(TX_AS_CHAIN_CONSTANT) TX_CHAIN_BUFFERS = 12 };

enum { TX_CHAIN_ARGUMENT_BYTES = (TX_CHAIN_BUFFERS + 2) * 8 };

/* Local memory that a chain needs for itself. */
enum { TX_CHAIN_LOCAL_BYTES = TX_CHAIN_TABLE_WORDS * 8 + 64 };

/* `bodies` are distinct and printed as links; body k of the table is bodies[k]. A chain is a program of its
 * own. */
tx_status tx_print_chain(tx_arena *arena, const tx_target *target, const tx_printed *bodies, size_t count,
                         uint32_t scratch_bytes, tx_printed *out, tx_error *err);

#endif
