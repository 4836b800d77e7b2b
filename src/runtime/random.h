/* The state from which random operators draw (onnx/ops/random.c). It is a hidden input of the model, so new
 * numbers need no new kernel. */
#ifndef TX_RUNTIME_RANDOM_H
#define TX_RUNTIME_RANDOM_H

#include "runtime/memory/cells.h"

typedef struct {
    tx_cell *cell;     /* NULL if the model has no random operator */
    uint64_t entropy;  /* differs between sessions, unless the caller gives it */
    uint64_t runs;     /* that have ended well, so one that is repeated draws the same again */
    uint64_t segments; /* so far in this run, so that each trip of a loop draws anew */
} tx_random;

tx_status tx_random_start(tx_random *random, tx_cells *cells, size_t cell, tx_error *err);
void tx_random_seed(tx_random *random, uint64_t seed);

/* Queues the state for a segment, if that reads it. */
tx_status tx_random_supply(const tx_random *random, tx_cells *cells, const tx_module *module, tx_error *err);

#endif
