/* Views of untrusted bytes, and files mapped for reading. */
#ifndef TX_BASE_FILE_H
#define TX_BASE_FILE_H

#include "base/error.h"

#include <string.h>

typedef struct {
    const uint8_t *at;
    size_t left;
} tx_bytes;

static inline tx_bytes tx_bytes_of(const char *text)
{
    return (tx_bytes){ (const uint8_t *)text, strlen(text) };
}

static inline bool tx_same_bytes(tx_bytes a, tx_bytes b)
{
    return a.left == b.left && (a.left == 0 || memcmp(a.at, b.at, a.left) == 0);
}

/* Moves the first `count` bytes of `from` to `out`. False if there are fewer. */
bool tx_bytes_take(tx_bytes *from, uint64_t count, tx_bytes *out);

/* Maps a regular file, which may be empty. The message names the path. */
tx_status tx_file_map(const char *path, tx_bytes *out, tx_error *err);
void tx_file_unmap(tx_bytes *mapped);

/* The absolute path with all links followed. `out` has PATH_MAX bytes. */
tx_status tx_file_resolve(const char *path, char *out, tx_error *err);

#endif
