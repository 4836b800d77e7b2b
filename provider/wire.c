/* A message's length is filled in at its end, in a varint of fixed width, so that weights are copied once. */
#include "wire.h"

#include <stdlib.h>
#include <string.h>

enum { VARINT = 0, DELIMITED = 2, LENGTH_BYTES = 5 };

static void append(wire *w, const void *data, size_t size)
{
    if (w->has_failed || size == 0)
        return;
    if (size > w->capacity - w->size) {
        size_t capacity = w->size + size + w->size / 2 + 1024;
        uint8_t *grown = realloc(w->bytes, capacity);
        w->has_failed = !grown;
        if (!grown)
            return;
        w->bytes = grown;
        w->capacity = capacity;
    }
    memcpy(w->bytes + w->size, data, size);
    w->size += size;
}

static void append_varint(wire *w, uint64_t value)
{
    do {
        const uint8_t byte = (uint8_t)((value & 127) | (value > 127 ? 128 : 0));
        append(w, &byte, 1);
        value >>= 7;
    } while (value);
}

void wire_int(wire *w, uint32_t field, int64_t value)
{
    append_varint(w, field << 3 | VARINT);
    append_varint(w, (uint64_t)value);
}

void wire_bytes(wire *w, uint32_t field, const void *data, size_t size)
{
    append_varint(w, field << 3 | DELIMITED);
    append_varint(w, size);
    append(w, data, size);
}

void wire_text(wire *w, uint32_t field, const char *text)
{
    wire_bytes(w, field, text, strlen(text));
}

size_t wire_begin(wire *w, uint32_t field)
{
    static const uint8_t room[LENGTH_BYTES];
    append_varint(w, field << 3 | DELIMITED);
    append(w, room, sizeof room);
    return w->size;
}

void wire_end(wire *w, size_t start)
{
    uint64_t length = w->size - start;
    w->has_failed |= length >> 7 * LENGTH_BYTES != 0;
    for (size_t i = 0; i < LENGTH_BYTES && !w->has_failed; i++)
        w->bytes[start - LENGTH_BYTES + i] =
            (uint8_t)((length >> 7 * i & 127) | (i + 1 < LENGTH_BYTES ? 128 : 0));
}
