/* Failing with a reason. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Names from a model end up in messages, and messages on terminals. */
static void mask_controls(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7f)
            *text = '?';
}

void tx_error_set(tx_error *err, const char *format, ...)
{
    if (!err)
        return;
    va_list args;
    va_start(args, format);
    (void)vsnprintf(err->text, sizeof err->text, format, args);
    va_end(args);
    mask_controls(err->text);
}

void tx_error_prefix(tx_error *err, const char *format, ...)
{
    if (!err)
        return;
    char context[sizeof err->text / 2]; /* a long name must leave room for the cause */
    va_list args;
    va_start(args, format);
    (void)vsnprintf(context, sizeof context, format, args);
    va_end(args);
    tx_error cause = *err;
    tx_error_set(err, "%s: %s", context, cause.text);
}
