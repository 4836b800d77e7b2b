/* Memory that is released all at once. */
#ifndef TX_BASE_ARENA_H
#define TX_BASE_ARENA_H

#include "base/error.h"

/* Zero is an empty arena. */
typedef struct {
    struct tx_arena_chunk *chunks;
    size_t used, capacity; /* of the newest chunk */
    size_t total;          /* of all chunks */
    bool failed;           /* some allocation returned NULL */
} tx_arena;

/* Zeroed and aligned for any type. NULL on overflow or no memory, but not for a count of zero. */
void *tx_arena_array(tx_arena *arena, size_t count, size_t size);
#define TX_NEW(arena, type, count) ((type *)tx_arena_array(arena, count, sizeof(type)))

/* A copy followed by a zero byte. */
void *tx_arena_copy(tx_arena *arena, const void *data, size_t size);

/* Never NULL: on failure the text is empty and `failed` is set. */
const char *tx_arena_format(tx_arena *arena, const char *format, ...) TX_PRINTF(2);

void tx_arena_release(tx_arena *arena);

/* A growing array in an arena. Zero is an empty list. Growth moves the items. */
#define TX_LIST(type)                                                                                        \
    struct {                                                                                                 \
        type *at;                                                                                            \
        size_t count, capacity;                                                                              \
    }

/* Evaluates to false, with the list unchanged, if there is no memory. */
#define TX_APPEND(arena, list, item)                                                                         \
    (tx_arena_grow(arena, &(list)->at, (list)->count, &(list)->capacity, sizeof *(list)->at) &&              \
     ((list)->at[(list)->count] = (item), (list)->count++, true))

/* Makes room for one more item; `items` is the address of the array's pointer. */
bool tx_arena_grow(tx_arena *arena, void *items, size_t count, size_t *capacity, size_t size);

#endif
