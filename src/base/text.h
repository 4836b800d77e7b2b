/* A growing string that remembers failure, so that writers need not check each call. */
#ifndef TX_BASE_TEXT_H
#define TX_BASE_TEXT_H

#include "base/error.h"

#include <stdarg.h>

/* Zero is an empty text. `data` is from malloc. */
typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} tx_text;

void tx_text_add(tx_text *text, const char *format, ...) TX_PRINTF(2);
void tx_text_add_list(tx_text *text, const char *format, va_list args);
void tx_text_append(tx_text *text, const char *bytes, size_t length);

/* Never NULL. */
const char *tx_text_string(const tx_text *text);
void tx_text_release(tx_text *text);

/* These ignore the caller's locale, unlike those of ctype.h. */
static inline bool tx_is_lower(char c)
{
    return c >= 'a' && c <= 'z';
}

static inline char tx_to_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

#endif
