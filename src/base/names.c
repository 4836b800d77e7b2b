/* A hash table from names to things, which is never more than half full. */
#include "base/names.h"

#include "base/hash.h"

typedef struct tx_named {
    tx_bytes name;
    void *thing;
} named;

static named *place_of(const tx_names *names, tx_bytes name)
{
    size_t mask = names->capacity - 1, at = (size_t)tx_hash_bytes(0, name.at, name.left) & mask;
    while (names->at[at].thing && !tx_same_bytes(names->at[at].name, name))
        at = (at + 1) & mask;
    return &names->at[at];
}

void *tx_names_find(const tx_names *names, tx_bytes name)
{
    return names->count ? place_of(names, name)->thing : NULL;
}

static bool make_room(tx_arena *arena, tx_names *names)
{
    if (2 * names->count < names->capacity)
        return true;
    tx_names larger = { .count = names->count, .capacity = names->capacity ? 2 * names->capacity : 4 };
    larger.at = TX_NEW(arena, named, larger.capacity);
    if (!larger.at)
        return false;
    for (size_t i = 0; i < names->capacity; i++)
        if (names->at[i].thing)
            *place_of(&larger, names->at[i].name) = names->at[i];
    *names = larger;
    return true;
}

void tx_names_add(tx_arena *arena, tx_names *names, tx_bytes name, void *thing)
{
    named *place = thing && make_room(arena, names) ? place_of(names, name) : NULL;
    if (place && !place->thing) {
        *place = (named){ name, thing };
        names->count++;
    }
}
