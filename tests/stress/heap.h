/* Stands between the library and the host's allocator, by the linker's --wrap. */
#ifndef TX_STRESS_HEAP_H
#define TX_STRESS_HEAP_H

#include "fault.h"

#include <stddef.h>

/* Covers malloc and its kin, each request to an arena, and the start of a thread. */
extern fault heap_fault;
extern atomic_long heap_bytes;

/* These neither fail on purpose nor count. */
void *__real_malloc(size_t size);
void __real_free(void *memory);

#endif
