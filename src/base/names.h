/* A hash table from names to things. */
#ifndef TX_BASE_NAMES_H
#define TX_BASE_NAMES_H

#include "base/arena.h"
#include "base/file.h"

/* Zero is an empty table. */
typedef struct {
    struct tx_named *at;
    size_t count, capacity;
} tx_names;

/* NULL if the name is not there. */
void *tx_names_find(const tx_names *names, tx_bytes name);

/* The name must outlive the table. One that is already there keeps its thing. A NULL thing is ignored, and a
 * lack of memory shows in the arena. */
void tx_names_add(tx_arena *arena, tx_names *names, tx_bytes name, void *thing);

#endif
