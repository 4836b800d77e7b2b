/* Counts the library's host memory, and fails its requests. */
#include "heap.h"

#include "base/arena.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

fault heap_fault;
atomic_long heap_bytes;

__typeof__(calloc) __real_calloc;
__typeof__(realloc) __real_realloc;
__typeof__(pthread_create) __real_pthread_create;
__typeof__(tx_arena_array) __real_tx_arena_array;
__typeof__(tx_arena_copy) __real_tx_arena_copy;
__typeof__(tx_arena_grow) __real_tx_arena_grow;

static void *counted(void *memory)
{
    tally(&heap_bytes, (long)malloc_usable_size(memory));
    return memory;
}

void *__wrap_malloc(size_t size)
{
    void *memory = fault_strikes(&heap_fault, "malloc") ? NULL : counted(__real_malloc(size));
    return memory ? memset(memory, 0xff, size) : NULL;
}

void *__wrap_calloc(size_t count, size_t size)
{
    return fault_strikes(&heap_fault, "calloc") ? NULL : counted(__real_calloc(count, size));
}

void *__wrap_realloc(void *memory, size_t size)
{
    long before = (long)malloc_usable_size(memory);
    void *moved = fault_strikes(&heap_fault, "realloc") ? NULL : counted(__real_realloc(memory, size));
    tally(&heap_bytes, moved ? -before : 0);
    return moved;
}

/* What is freed is spoilt, so that a later use of it shows. */
void __wrap_free(void *memory)
{
    size_t size = malloc_usable_size(memory);
    tally(&heap_bytes, -(long)size);
    __real_free(memory ? memset(memory, 0xdd, size) : NULL);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                          void *argument)
{
    return fault_strikes(&heap_fault, "pthread_create")
               ? EAGAIN
               : __real_pthread_create(thread, attributes, start, argument);
}

/* Any request may be the one that needs a new chunk. */
static bool arena_fails(tx_arena *arena)
{
    bool fails = fault_strikes(&heap_fault, "an arena");
    arena->failed |= fails;
    return fails;
}

void *__wrap_tx_arena_array(tx_arena *arena, size_t count, size_t size)
{
    return arena_fails(arena) ? NULL : __real_tx_arena_array(arena, count, size);
}

void *__wrap_tx_arena_copy(tx_arena *arena, const void *data, size_t size)
{
    return arena_fails(arena) ? NULL : __real_tx_arena_copy(arena, data, size);
}

bool __wrap_tx_arena_grow(tx_arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    return count < *capacity ||
           (!arena_fails(arena) && __real_tx_arena_grow(arena, items, count, capacity, size));
}

const char *__wrap_tx_arena_format(tx_arena *arena, const char *format, ...)
{
    va_list measured, printed;
    va_start(measured, format);
    va_copy(printed, measured);
    size_t size = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
    char *text = __wrap_tx_arena_array(arena, size, 1);
    if (text)
        (void)vsnprintf(text, size, format, printed);
    va_end(printed);
    va_end(measured);
    return text ? text : "";
}
