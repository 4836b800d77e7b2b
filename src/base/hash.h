/* 64-bit hashes that are the same in every process. */
#ifndef TX_BASE_HASH_H
#define TX_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t tx_hash_bytes(uint64_t seed, const void *data, size_t size);
uint64_t tx_hash_string(uint64_t seed, const char *text);

static inline uint64_t tx_hash_word(uint64_t seed, uint64_t word)
{
    uint64_t h = ((seed << 23 | seed >> 41) + 0x9e3779b97f4a7c15U) * 0xd6e8feb86659fd93U ^ word;
    h = (h ^ h >> 32) * 0xd6e8feb86659fd93U;
    return h ^ h >> 29;
}

#endif
