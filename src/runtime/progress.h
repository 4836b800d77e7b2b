/* Reporting progress to the caller, who may cancel. */
#ifndef TX_RUNTIME_PROGRESS_H
#define TX_RUNTIME_PROGRESS_H

#include "base/arena.h"

typedef struct {
    tx_progress_fn *call; /* may be NULL */
    void *context;
} tx_progress;

/* Makes it leave out the calls that come sooner than `seconds` after the last. */
tx_status tx_progress_throttle(tx_progress *progress, double seconds, tx_arena *arena, tx_error *err);

/* TX_CANCELLED if the caller asks to stop. */
tx_status tx_report(const tx_progress *progress, const char *stage, size_t done, size_t total, tx_error *err);

#endif
