/* A folder of checksummed entries, each named by a key. Nothing here can fail: an entry that is missing,
 * damaged or of another version is a miss, and one that cannot be written is dropped. Any number of threads
 * and processes may share the folder. */
#ifndef TX_OPENCL_CACHE_H
#define TX_OPENCL_CACHE_H

#include "base/error.h"

typedef struct {
    const char *folder; /* made when first written; NULL: there is no cache */
    uint64_t max_bytes; /* beyond this, the entries longest unused are removed */

    /* Entries that come before the folder's, and are never written. It may be NULL. */
    void *(*load_first)(const void *context, uint64_t key, size_t *size);
    const void *context;
} tx_cache;

/* The entry followed by a zero byte, from malloc; NULL on a miss. */
void *tx_cache_load(const tx_cache *cache, uint64_t key, size_t *size);

void tx_cache_store(const tx_cache *cache, uint64_t key, const void *data, size_t size);

/* The folder's file for tx_os_try_lock, or -1. */
int tx_cache_open_locks(const tx_cache *cache);

#endif
