/* A growing string that remembers failure. */
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool reserve(tx_text *text, size_t extra)
{
    if (text->failed)
        return false;
    if (extra < text->capacity - text->length)
        return true;
    size_t capacity = 2 * (text->length + extra) + 256;
    char *data = extra < SIZE_MAX / 4 ? realloc(text->data, capacity) : NULL;
    if (!data) {
        text->failed = true;
        return false;
    }
    text->data = data;
    text->capacity = capacity;
    return true;
}

void tx_text_add_list(tx_text *text, const char *format, va_list args)
{
    size_t wanted = 128;
    while (reserve(text, wanted)) {
        va_list copy;
        va_copy(copy, args);
        size_t room = text->capacity - text->length;
        int length = vsnprintf(text->data + text->length, room, format, copy);
        va_end(copy);
        if (length >= 0 && (size_t)length < room) {
            text->length += (size_t)length;
            return;
        }
        text->data[text->length] = 0;
        wanted = length < 0 ? SIZE_MAX : (size_t)length;
    }
}

void tx_text_add(tx_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    tx_text_add_list(text, format, args);
    va_end(args);
}

void tx_text_append(tx_text *text, const char *bytes, size_t length)
{
    if (!reserve(text, length))
        return;
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = 0;
}

const char *tx_text_string(const tx_text *text)
{
    return text->data ? text->data : "";
}

void tx_text_release(tx_text *text)
{
    free(text->data);
    *text = (tx_text){ 0 };
}
