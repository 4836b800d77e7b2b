/* Prints the kernel IR as OpenCL C. */
#ifndef TX_COMPILER_CODEGEN_PRINT_H
#define TX_COMPILER_CODEGEN_PRINT_H

#include "compiler/codegen/code.h"

typedef struct {
    const char *name, *source;
    uint64_t hash;
    uint32_t symbols; /* a bit for each symbol that the kernel takes, after its parameters */
} tx_printed;

/* The strings go to the graph's arena. A buffer parameter becomes a pointer and a ulong byte offset. */
tx_status tx_print_kernel(const tx_code *code, tx_printed *out, tx_error *err);

/* The feature macros and scalar helpers that every kernel may use. */
void tx_print_prelude(tx_text *text, const tx_target *target, tx_precision precision);

#endif
