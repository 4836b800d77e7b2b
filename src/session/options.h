/* Reading the caller's option structs. */
#ifndef TX_SESSION_OPTIONS_H
#define TX_SESSION_OPTIONS_H

#include "base/error.h"

/* Copies a struct that starts with its `size`, and may be NULL. Fields that the caller lacks become zero. A
 * longer struct is refused only if it sets a field that this version lacks. */
tx_status tx_options_read(void *out, size_t size, const void *given, tx_error *err);

tx_status tx_options_check_modes(tx_precision precision, tx_storage storage, tx_error *err);

/* Gives quick or full: as `given`, else as TEXELRT_START says, else quick. */
tx_status tx_options_choose_start(tx_start given, tx_start *out, tx_error *err);

#endif
