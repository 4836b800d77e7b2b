/* 64-bit hashes that are the same in every process. */
#include "base/hash.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t tx_hash_bytes(uint64_t seed, const void *data, size_t size)
{
    return XXH64(data, size, seed);
}

uint64_t tx_hash_string(uint64_t seed, const char *text)
{
    return tx_hash_bytes(seed, text, strlen(text));
}
