/* Takes bytes as a file in the disk cache, and as the contents of a sound entry. The cache is the folder that
 * TMPDIR names. */
#include "fuzz.h"
#include "opencl/cache.h"

#include <limits.h>
#include <string.h>

enum { KEY = 1, HEADER_BYTES = 40 };

static void write_entry(const char *path, const char *mode, const uint8_t *data, size_t size)
{
    FILE *file = fopen(path, mode);
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}

/* Whether there is an entry. If so it must be these bytes. */
static bool loads(const tx_cache *cache, const uint8_t *data, size_t size)
{
    size_t loaded_size;
    char *loaded = tx_cache_load(cache, KEY, &loaded_size);
    if (!loaded)
        return false;
    REQUIRE(loaded_size == size && memcmp(loaded, data, size) == 0 && loaded[size] == '\0');
    free(loaded);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    tx_cache cache = { .folder = getenv("TMPDIR"), .max_bytes = 1 << 20 };
    char path[PATH_MAX];
    REQUIRE(cache.folder && snprintf(path, sizeof path, "%s/%016x.txcache", cache.folder, KEY) < PATH_MAX);

    size_t header = size < HEADER_BYTES ? size : HEADER_BYTES;
    write_entry(path, "wb", data, size);
    (void)loads(&cache, data + header, size - header);

    tx_cache_store(&cache, KEY, data, size);
    REQUIRE(loads(&cache, data, size));
    write_entry(path, "r+b", data, size / 2); /* damage gives a miss, never other bytes */
    (void)loads(&cache, data, size);
    return 0;
}
