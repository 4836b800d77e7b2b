/* Memory that is released all at once. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef TX_SEPARATE_ALLOCATIONS /* so that a sanitizer sees where each ends */
enum { CHUNK_BYTES = 0, ALIGNMENT = 1 };
#else
enum { CHUNK_BYTES = 64 * 1024, ALIGNMENT = alignof(max_align_t) };
#endif

struct tx_arena_chunk {
    struct tx_arena_chunk *next;
    max_align_t data[];
};

static void *add_chunk(tx_arena *arena, size_t bytes)
{
    bool dedicated = bytes > CHUNK_BYTES / 4;
    size_t capacity = dedicated ? bytes : CHUNK_BYTES;
    struct tx_arena_chunk *chunk = calloc(1, sizeof *chunk + capacity);
    if (!chunk) {
        arena->failed = true;
        return NULL;
    }
    arena->total += capacity;
    if (dedicated && arena->chunks) { /* the newest chunk keeps serving small requests */
        chunk->next = arena->chunks->next;
        arena->chunks->next = chunk;
    } else {
        chunk->next = arena->chunks;
        arena->chunks = chunk;
        arena->used = bytes;
        arena->capacity = capacity;
    }
    return chunk->data;
}

void *tx_arena_array(tx_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) {
        arena->failed = true;
        return NULL;
    }
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->chunks || bytes > arena->capacity - arena->used)
        return add_chunk(arena, bytes);
    void *memory = (char *)arena->chunks->data + arena->used;
    arena->used += bytes;
    return memory;
}

void *tx_arena_copy(tx_arena *arena, const void *data, size_t size)
{
    void *copy = tx_arena_array(arena, size < SIZE_MAX ? size + 1 : size, 1);
    if (copy && size)
        memcpy(copy, data, size);
    return copy;
}

const char *tx_arena_format(tx_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    char *text = tx_arena_array(arena, length < 0 ? SIZE_MAX : (size_t)length + 1, 1);
    if (!text)
        return "";
    va_start(args, format);
    (void)vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

bool tx_arena_grow(tx_arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return true;
    size_t larger = count ? 2 * count : 4;
    void *old, *moved = tx_arena_array(arena, larger, size);
    if (!moved)
        return false;
    memcpy(&old, items, sizeof old);
    if (count)
        memcpy(moved, old, count * size);
    memcpy(items, &moved, sizeof moved);
    *capacity = larger;
    return true;
}

void tx_arena_release(tx_arena *arena)
{
    while (arena->chunks) {
        struct tx_arena_chunk *next = arena->chunks->next;
        free(arena->chunks);
        arena->chunks = next;
    }
    *arena = (tx_arena){ 0 };
}
