/* Views of untrusted bytes, and files that give the same bytes each time or fail. */
#include "base/file.h"

#include "base/hash.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 1 << 15 };

bool tx_bytes_take(tx_bytes *from, uint64_t count, tx_bytes *out)
{
    if (count > from->left)
        return false;
    *out = (tx_bytes){ from->at, (size_t)count };
    if (count) {
        from->at += count;
        from->left -= (size_t)count;
    }
    return true;
}

static tx_status fail_errno(const char *path, tx_error *err)
{
    if (errno == ENOMEM)
        return tx_fail(err, TX_NO_MEMORY, "cannot read '%s': out of host memory", path);
    return tx_fail(err, TX_IO, "cannot read '%s': %s", path, tx_os_reason(errno).text);
}

static tx_status fail_changed(const tx_file *file, tx_error *err)
{
    return tx_fail(err, TX_IO, "'%s' has changed since the model was opened; load the model again",
                   file->path);
}

tx_status tx_file_resolve(const char *path, char out[TX_MAX_PATH], tx_error *err)
{
    return tx_os_resolve(path, out) ? TX_OK : fail_errno(path, err);
}

/* ---- Opening ---- */

static size_t block_count(const tx_file *file)
{
    return (size_t)((file->size + BLOCK_BYTES - 1) / BLOCK_BYTES);
}

tx_status tx_file_open(const char *path, tx_file *out, tx_error *err)
{
    size_t length = strlen(path) + 1;
    *out = (tx_file){ .path = malloc(length), .descriptor = -1 };
    if (!out->path)
        return tx_fail_memory(err);
    memcpy(out->path, path, length);
    out->descriptor = tx_os_open(path);
    tx_file_facts facts;
    if (out->descriptor < 0 || !tx_os_examine(out->descriptor, &facts))
        return fail_errno(path, err);
    if (!facts.is_regular)
        return tx_fail(err, TX_IO, "cannot read '%s': not a regular file", path);
    if (facts.size / BLOCK_BYTES > SIZE_MAX / 2)
        return tx_fail(err, TX_IO, "cannot read '%s': too large for this process", path);
    out->size = facts.size;
    out->modified_ns = facts.modified_ns;
    out->hashes = calloc(block_count(out) + 1, sizeof *out->hashes);
    return out->hashes ? TX_OK : tx_fail_memory(err);
}

void tx_file_let_go(tx_file *file)
{
    if (file->path && file->descriptor >= 0)
        tx_os_close(file->descriptor);
    file->descriptor = -1;
}

void tx_file_drop(tx_file *file)
{
    free(file->contents);
    file->contents = NULL;
}

void tx_file_close(tx_file *file)
{
    tx_file_let_go(file);
    tx_file_drop(file);
    free(file->hashes);
    free(file->path);
    *file = (tx_file){ 0 };
}

/* ---- Reading ---- */

/* One operation on a file that is not held. */
typedef struct {
    const tx_file *file;
    int descriptor;
    uint8_t *block;
} reader;

static tx_status start_reading(const tx_file *file, reader *out, tx_error *err)
{
    *out = (reader){ file, file->descriptor, malloc(BLOCK_BYTES) };
    if (!out->block)
        return tx_fail_memory(err);
    if (out->descriptor < 0)
        out->descriptor = tx_os_open(file->path);
    return out->descriptor < 0 ? fail_errno(file->path, err) : TX_OK;
}

static void stop_reading(const reader *r)
{
    if (r->descriptor != r->file->descriptor)
        tx_os_close(r->descriptor);
    free(r->block);
}

static tx_status read_exactly(const reader *r, uint64_t offset, size_t size, uint8_t *out, tx_error *err)
{
    int64_t count = tx_os_read(r->descriptor, offset, out, size);
    if (count < 0)
        return fail_errno(r->file->path, err);
    return (uint64_t)count == size ? TX_OK : fail_changed(r->file, err);
}

/* Until there are hashes, only the file's size and time can tell. */
static tx_status check_unwritten(const reader *r, tx_error *err)
{
    const tx_file *file = r->file;
    tx_file_facts facts;
    if (!tx_os_examine(r->descriptor, &facts))
        return fail_errno(file->path, err);
    bool is_same = facts.size == file->size && facts.modified_ns == file->modified_ns;
    return is_same ? TX_OK : fail_changed(file, err);
}

tx_status tx_file_hold(tx_file *file, tx_error *err)
{
    file->contents = file->size < SIZE_MAX / 2 ? malloc((size_t)file->size + 1) : NULL;
    if (!file->contents)
        return tx_fail(err, TX_NO_MEMORY, "cannot read '%s': out of host memory", file->path);
    const reader r = { .file = file, .descriptor = file->descriptor };
    TX_TRY(read_exactly(&r, 0, (size_t)file->size, file->contents, err));
    return check_unwritten(&r, err);
}

static size_t block_size(const tx_file *file, uint64_t block)
{
    uint64_t left = file->size - block * BLOCK_BYTES;
    return left < BLOCK_BYTES ? (size_t)left : BLOCK_BYTES;
}

static uint64_t hash_block(const tx_file *file, uint64_t block, const uint8_t *bytes)
{
    return tx_hash_bytes(block, bytes, block_size(file, block)) | 1;
}

static tx_status note_blocks(tx_file *file, const reader *r, uint64_t first, uint64_t last, tx_error *err)
{
    for (uint64_t block = first; block <= last; block++) {
        if (file->hashes[block])
            continue;
        TX_TRY(read_exactly(r, block * BLOCK_BYTES, block_size(file, block), r->block, err));
        file->hashes[block] = hash_block(file, block, r->block);
    }
    return check_unwritten(r, err);
}

tx_status tx_file_note(tx_file *file, uint64_t offset, uint64_t size, tx_error *err)
{
    if (size == 0)
        return TX_OK;
    uint64_t first = offset / BLOCK_BYTES, last = (offset + size - 1) / BLOCK_BYTES;
    if (file->contents) {
        for (uint64_t block = first; block <= last; block++)
            if (!file->hashes[block])
                file->hashes[block] = hash_block(file, block, file->contents + block * BLOCK_BYTES);
        return TX_OK;
    }
    reader r;
    tx_status status = start_reading(file, &r, err);
    if (status == TX_OK)
        status = note_blocks(file, &r, first, last, err);
    stop_reading(&r);
    return status;
}

/* Whole blocks go straight to `out`. */
static tx_status read_blocks(const reader *r, uint64_t offset, size_t size, uint8_t *out, tx_error *err)
{
    for (size_t done = 0, taken; done < size; done += taken) {
        uint64_t block = (offset + done) / BLOCK_BYTES;
        size_t length = block_size(r->file, block), skipped = (size_t)((offset + done) % BLOCK_BYTES);
        taken = length - skipped < size - done ? length - skipped : size - done;
        uint8_t *into = taken == length ? out + done : r->block;
        TX_TRY(read_exactly(r, block * BLOCK_BYTES, length, into, err));
        if (hash_block(r->file, block, into) != r->file->hashes[block])
            return fail_changed(r->file, err);
        if (taken != length)
            memcpy(out + done, into + skipped, taken);
    }
    return TX_OK;
}

tx_status tx_file_read(const tx_file *file, uint64_t offset, size_t size, void *out, tx_error *err)
{
    if (size == 0)
        return TX_OK;
    if (file->contents) {
        memcpy(out, file->contents + offset, size);
        return TX_OK;
    }
    reader r;
    tx_status status = start_reading(file, &r, err);
    if (status == TX_OK)
        status = read_blocks(&r, offset, size, out, err);
    stop_reading(&r);
    return status;
}

uint64_t tx_file_checksum(uint64_t seed, const tx_file *file)
{
    for (size_t block = 0; block < block_count(file); block++)
        if (file->hashes[block])
            seed = tx_hash_word(seed, file->hashes[block]);
    return seed;
}
