/* Reading the caller's option structs, and reporting progress back. */
#ifndef TX_RUNTIME_OPTIONS_H
#define TX_RUNTIME_OPTIONS_H

#include "base/arena.h"

/* Copies a struct that starts with its `size`, and may be NULL. Fields that the caller lacks become zero. A
 * longer struct is refused only if it sets a field that this version lacks. */
tx_status tx_options_read(void *out, size_t size, const void *given, tx_error *err);

tx_status tx_options_check_modes(tx_precision precision, tx_storage storage, tx_error *err);

typedef struct {
    tx_progress_fn *call; /* may be NULL */
    void *context;
} tx_progress;

/* Makes it leave out the calls that come sooner than `seconds` after the last. */
tx_status tx_progress_throttle(tx_progress *progress, double seconds, tx_arena *arena, tx_error *err);

/* TX_CANCELLED if the caller asks to stop. */
tx_status tx_report(const tx_progress *progress, const char *stage, size_t done, size_t total, tx_error *err);

#endif
