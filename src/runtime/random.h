/* The state from which random operators draw (onnx/lower_random.c). It is a hidden input of the model, so new
 * numbers need no new kernel. */
#ifndef TX_RUNTIME_RANDOM_H
#define TX_RUNTIME_RANDOM_H

#include "runtime/slots.h"

typedef struct {
    tx_slot *slot;     /* NULL if the model has no random operator */
    uint64_t entropy;  /* differs between sessions, unless the caller gives it */
    uint64_t runs;     /* that have ended well, so one that is repeated draws the same again */
    uint64_t segments; /* so far in this run, so that each trip of a loop draws anew */
} tx_random;

tx_status tx_random_start(tx_random *random, tx_slots *slots, const tx_model *model, tx_error *err);

/* Queues the state for a segment, if that reads it. */
tx_status tx_random_supply(const tx_random *random, tx_slots *slots, const tx_segment *segment,
                           tx_error *err);

#endif
