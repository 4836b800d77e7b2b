/* Failing with a reason. */
#ifndef TX_BASE_ERROR_H
#define TX_BASE_ERROR_H

#include "texelrt.h"

#define TX_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))
#define TX_COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define TX_TRY(call)                                                                                         \
    do {                                                                                                     \
        tx_status tx_rc_ = (call);                                                                           \
        if (tx_rc_ != TX_OK)                                                                                 \
            return tx_rc_;                                                                                   \
    } while (0)

/* Writes the reason to `err`, which may be NULL. Control characters become '?'. */
void tx_error_set(tx_error *err, const char *format, ...) TX_PRINTF(2);

/* Puts "CONTEXT: " before the reason already there. */
void tx_error_prefix(tx_error *err, const char *format, ...) TX_PRINTF(2);

/* These evaluate to `code`. They are macros so that static analysis can see that. */
#define tx_fail(err, code, ...) (tx_error_set(err, __VA_ARGS__), (code))
#define tx_fail_within(err, code, ...) (tx_error_prefix(err, __VA_ARGS__), (code))
#define tx_fail_memory(err) tx_fail(err, TX_NO_MEMORY, "out of host memory")

#endif
