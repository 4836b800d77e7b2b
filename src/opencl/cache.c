/* The disk cache: a file for each entry, written under a temporary name and then renamed. */
#include "opencl/cache.h"

#include "base/hash.h"
#include "base/os/os.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUFFIX ".txcache"
enum { FORMAT_VERSION = 1, KEY_DIGITS = 16, DISK_BLOCK = 4096 };

typedef struct {
    char magic[8];
    uint64_t version, key, size, checksum;
} entry_header;

static entry_header header_for(uint64_t key, const void *data, size_t size)
{
    return (entry_header){ "texelrt", FORMAT_VERSION, key, size, tx_hash_bytes(key, data, size) };
}

static bool entry_path(const tx_cache *cache, uint64_t key, const char *ending, char path[TX_MAX_PATH])
{
    if (!cache->folder)
        return false;
    int length = snprintf(path, TX_MAX_PATH, "%s/%016" PRIx64 SUFFIX "%s", cache->folder, key, ending);
    return length > 0 && length < TX_MAX_PATH;
}

static void *read_entry(const tx_cache *cache, int file, uint64_t key, size_t *size)
{
    tx_file_facts facts;
    entry_header header;
    if (!tx_os_examine(file, &facts) || !facts.is_regular ||
        tx_os_read(file, 0, &header, sizeof header) != sizeof header ||
        header.size != facts.size - sizeof header || header.size > cache->max_bytes)
        return NULL;
    *size = (size_t)header.size;
    char *data = malloc(*size + 1);
    if (data && tx_os_read(file, sizeof header, data, *size) == (int64_t)*size) {
        entry_header expected = header_for(key, data, *size);
        data[*size] = '\0';
        if (memcmp(&header, &expected, sizeof header) == 0)
            return data;
    }
    free(data);
    return NULL;
}

void *tx_cache_load(const tx_cache *cache, uint64_t key, size_t *size)
{
    void *first = cache->load_first ? cache->load_first(cache->context, key, size) : NULL;
    if (first)
        return first;
    char path[TX_MAX_PATH];
    int file = entry_path(cache, key, "", path) ? tx_os_open(path) : -1;
    if (file < 0)
        return NULL;
    void *data = read_entry(cache, file, key, size);
    if (data)
        tx_os_touch(file); /* marks it as used */
    tx_os_close(file);
    return data;
}

int tx_cache_open_locks(const tx_cache *cache)
{
    char path[TX_MAX_PATH];
    if (!cache->folder || snprintf(path, sizeof path, "%s/texelrt.lock", cache->folder) >= (int)sizeof path)
        return -1;
    tx_os_make_parents(path);
    return tx_os_open_locks(path);
}

typedef struct {
    const char *path;
    uint64_t bytes;
    int64_t used;
} listed_file;

typedef struct {
    const char *folder;
    tx_arena arena;
    TX_LIST(listed_file) files;
} listing;

static int newest_first(const void *left, const void *right)
{
    int64_t a = ((const listed_file *)left)->used, b = ((const listed_file *)right)->used;
    return (a < b) - (a > b);
}

/* An entry, or a temporary that a killed writer left. Other files in the folder are never touched. */
static bool is_our_file(const char *name)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static bool list_file(void *context, const char *name, const tx_file_facts *facts)
{
    listing *l = context;
    if (!is_our_file(name))
        return true;
    listed_file file = { tx_arena_format(&l->arena, "%s/%s", l->folder, name),
                         (facts->size / DISK_BLOCK + 1) * DISK_BLOCK, facts->modified_ns };
    return !l->arena.failed && TX_APPEND(&l->arena, &l->files, file);
}

static void trim(const tx_cache *cache)
{
    listing l = { .folder = cache->folder };
    tx_os_list(cache->folder, list_file, &l);
    if (l.files.count)
        qsort(l.files.at, l.files.count, sizeof *l.files.at, newest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < l.files.count; i++) {
        total += l.files.at[i].bytes;
        if (total > cache->max_bytes)
            tx_os_remove(l.files.at[i].path);
    }
    tx_arena_release(&l.arena);
}

void tx_cache_store(const tx_cache *cache, uint64_t key, const void *data, size_t size)
{
    char ending[32], temporary[TX_MAX_PATH], path[TX_MAX_PATH];
    (void)snprintf(ending, sizeof ending, ".%" PRIx64, tx_os_entropy());
    if (size > cache->max_bytes / 2 || !entry_path(cache, key, "", path) ||
        !entry_path(cache, key, ending, temporary))
        return;
    tx_os_make_parents(path);
    int file = tx_os_create(temporary);
    if (file < 0)
        return;
    entry_header header = header_for(key, data, size);
    bool written = tx_os_write(file, &header, sizeof header) && tx_os_write(file, data, size);
    if (!tx_os_seal(file) || !written || !tx_os_rename(temporary, path))
        tx_os_remove(temporary);
    trim(cache);
}
