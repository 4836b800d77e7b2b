/* The disk cache: a file for each entry, written under a temporary name and then renamed. */
#include "opencl/cache.h"

#include "base/arena.h"
#include "base/clock.h"
#include "base/hash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool entry_path(const tx_cache *cache, uint64_t key, const char *tail, char path[PATH_MAX])
{
    if (!cache->folder)
        return false;
    int length = snprintf(path, PATH_MAX, "%s/%016" PRIx64 SUFFIX "%s", cache->folder, key, tail);
    return length > 0 && length < PATH_MAX;
}

static bool read_all(int file, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(file, (char *)data + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

static bool write_all(int file, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)data + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

static void *read_entry(const tx_cache *cache, int file, uint64_t key, size_t *size)
{
    struct stat info;
    entry_header header;
    if (fstat(file, &info) != 0 || !S_ISREG(info.st_mode) || !read_all(file, &header, sizeof header) ||
        header.size != (uint64_t)info.st_size - sizeof header || header.size > cache->max_bytes)
        return NULL;
    *size = (size_t)header.size;
    char *data = malloc(*size + 1);
    if (data && read_all(file, data, *size)) {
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
    char path[PATH_MAX];
    int file = entry_path(cache, key, "", path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (file < 0)
        return NULL;
    void *data = read_entry(cache, file, key, size);
    if (data)
        (void)futimens(file, NULL); /* marks it as used */
    close(file);
    return data;
}

typedef struct {
    const char *name;
    uint64_t bytes;
    struct timespec used;
} listed_file;

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const listed_file *)left)->used, *b = &((const listed_file *)right)->used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec > b->tv_sec ? -1 : 1;
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

/* An entry, or a temporary that a killed writer left. Other files in the folder are never touched. */
static bool is_our_file(const char *name)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static void trim(const tx_cache *cache)
{
    DIR *folder = opendir(cache->folder);
    if (!folder)
        return;
    int descriptor = dirfd(folder);
    tx_arena arena = { 0 };
    TX_LIST(listed_file) files = { 0 };
    for (const struct dirent *entry; descriptor >= 0 && (entry = readdir(folder));) {
        struct stat info;
        if (!is_our_file(entry->d_name) ||
            fstatat(descriptor, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        listed_file file = { tx_arena_format(&arena, "%s", entry->d_name),
                             ((uint64_t)info.st_size / DISK_BLOCK + 1) * DISK_BLOCK, info.st_mtim };
        if (!TX_APPEND(&arena, &files, file))
            break;
    }
    if (files.count)
        qsort(files.at, files.count, sizeof *files.at, newest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < files.count; i++) {
        total += files.at[i].bytes;
        if (total > cache->max_bytes)
            (void)unlinkat(descriptor, files.at[i].name, 0);
    }
    tx_arena_release(&arena);
    closedir(folder);
}

/* Makes each folder on the way to a file. */
static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0755);
        *slash = '/';
    }
}

void tx_cache_store(const tx_cache *cache, uint64_t key, const void *data, size_t size)
{
    static atomic_uint writes;
    char tail[64], temporary[PATH_MAX], path[PATH_MAX];
    /* The time is there because in a container every start has the same process number, and a writer that
     * was killed has left its name behind. */
    (void)snprintf(tail, sizeof tail, ".%ld-%u-%" PRIx64, (long)getpid(), atomic_fetch_add(&writes, 1),
                   (uint64_t)(tx_seconds() * 1e9));
    if (size > cache->max_bytes / 2 || !entry_path(cache, key, "", path) ||
        !entry_path(cache, key, tail, temporary))
        return;
    make_parents(path);
    int file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0)
        return;
    entry_header header = header_for(key, data, size);
    bool written = write_all(file, &header, sizeof header) && write_all(file, data, size);
    if (close(file) != 0 || !written || rename(temporary, path) != 0)
        (void)unlink(temporary);
    trim(cache);
}
