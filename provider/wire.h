/* Writes Protocol Buffers. */
#ifndef PROVIDER_WIRE_H
#define PROVIDER_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero is empty. After a failure it takes nothing more. Free `bytes`. */
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
    bool has_failed;
} wire;

void wire_int(wire *w, uint32_t field, int64_t value);
void wire_bytes(wire *w, uint32_t field, const void *data, size_t size);
void wire_text(wire *w, uint32_t field, const char *text);

/* Starts a message within a message. Give the result to wire_end. */
size_t wire_begin(wire *w, uint32_t field);
void wire_end(wire *w, size_t start);

#endif
