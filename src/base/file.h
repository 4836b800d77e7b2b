/* Views of untrusted bytes, and files that give the same bytes each time or fail. */
#ifndef TX_BASE_FILE_H
#define TX_BASE_FILE_H

#include "base/error.h"
#include "base/os/os.h"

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

/* A regular file that another program may write at any time. It is never mapped, since a mapping would show
 * the new bytes, or raise SIGBUS past a new end. Its owner notes the parts that it will want; from then on
 * any thread may read them, and each read is checked against the hashes taken then. Messages name the path.
 */
typedef struct {
    char *path;
    int descriptor;       /* -1 once it has been let go */
    uint64_t start, size; /* of the part that it stands for; offsets count from there */
    uint64_t whole_size;
    int64_t modified_ns;
    uint64_t *hashes;  /* of each block; 0 until it is noted */
    uint8_t *contents; /* all of it, while it is held in memory */
} tx_file;

typedef struct {
    const tx_file *file;
    uint64_t offset;
} tx_file_place;

/* Close `out` even after a failure. A file of all zeros has never been opened, and may be closed too. */
tx_status tx_file_open(const char *path, tx_file *out, tx_error *err);
void tx_file_close(tx_file *file);

/* Some bytes of a file that count as a file of their own, and their tx_file_checksum from the seed 0. */
typedef struct {
    uint64_t start, size, checksum;
} tx_file_part;

/* Notes all of it, and fails if it is not as it should be. */
tx_status tx_file_open_part(const char *path, tx_file_part part, tx_file *out, tx_error *err);
tx_status tx_file_fail_damaged(const tx_file *file, tx_error *err);

/* Reads it into `contents`, and frees those again. */
tx_status tx_file_hold(tx_file *file, tx_error *err);
void tx_file_drop(tx_file *file);

/* Gives up the descriptor. Unless the file is held, each later read opens its path. */
void tx_file_let_go(tx_file *file);

/* Remembers a part that lies within the file. Fails if the file has been written since it was opened. */
tx_status tx_file_note(tx_file *file, uint64_t offset, uint64_t size, tx_error *err);

/* Gives bytes as they were when they were noted, or fails. */
tx_status tx_file_read(const tx_file *file, uint64_t offset, size_t size, void *out, tx_error *err);

/* Whether the block that holds this byte can be read. */
bool tx_file_is_noted(const tx_file *file, uint64_t offset);

enum { TX_FILE_BLOCK = 1 << 15 };
uint64_t tx_file_hash_block(uint64_t number, const void *bytes, size_t size);

/* Stands for all that has been noted. Compiled models store it, so it never changes. */
uint64_t tx_file_checksum(uint64_t seed, const tx_file *file);

/* The absolute path with all links followed. */
tx_status tx_file_resolve(const char *path, char out[TX_MAX_PATH], tx_error *err);

#endif
