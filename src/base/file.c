/* Views of untrusted bytes, and files that give the same bytes each time or fail. */
#include "base/file.h"

#include "base/hash.h"
#include "base/integer.h"
#include "base/tasks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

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
    return (size_t)((file->size + TX_FILE_BLOCK - 1) / TX_FILE_BLOCK);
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
    if (facts.size / TX_FILE_BLOCK > SIZE_MAX / 2)
        return tx_fail(err, TX_IO, "cannot read '%s': too large for this process", path);
    out->size = out->whole_size = facts.size;
    out->modified_ns = facts.modified_ns;
    out->hashes = calloc(block_count(out) + 1, sizeof *out->hashes);
    return out->hashes ? TX_OK : tx_fail_memory(err);
}

tx_status tx_file_fail_damaged(const tx_file *file, tx_error *err)
{
    return tx_fail(err, TX_MALFORMED, "cannot load '%s': it is damaged or cut short", file->path);
}

tx_status tx_file_open_part(const char *path, tx_file_part part, tx_file *out, tx_error *err)
{
    TX_TRY(tx_file_open(path, out, err));
    if (part.start > out->size || part.size > out->size - part.start)
        return tx_file_fail_damaged(out, err);
    out->start = part.start;
    out->size = part.size;
    TX_TRY(tx_file_note(out, 0, part.size, err));
    return tx_file_checksum(0, out) == part.checksum ? TX_OK : tx_file_fail_damaged(out, err);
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
    *out = (reader){ file, file->descriptor, malloc(TX_FILE_BLOCK) };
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
    int64_t count = tx_os_read(r->descriptor, r->file->start + offset, out, size);
    if (count < 0)
        return fail_errno(r->file->path, err);
    return (uint64_t)count == size ? TX_OK : fail_changed(r->file, err);
}

/* Work on the blocks from `first` up to `end`. Large files are bound by copying and hashing, so threads share
 * it. */
typedef struct share {
    tx_status (*run)(const struct share *own, tx_error *err);
    const reader *r;
    uint64_t first, end;
    uint8_t *out; /* for the first block; may be NULL */
    tx_task task;
    tx_status status;
    tx_error error;
} share;

static void run_share(void *context)
{
    share *own = context;
    own->status = own->run(own, &own->error);
}

static tx_status run_in_shares(const share *whole, tx_error *err)
{
    enum { MOST_SHARES = 6, FEWEST_BLOCKS = 24 };
    uint64_t blocks = whole->end - whole->first, count = blocks / FEWEST_BLOCKS;
    if (count < 2)
        return whole->run(whole, err);
    count = (uint64_t)tx_min(tx_min((int64_t)count, MOST_SHARES), (int64_t)tx_os_processors());
    share shares[MOST_SHARES];
    for (uint64_t i = 0; i < count; i++) {
        uint64_t skipped = blocks * i / count;
        shares[i] = (share){ .run = whole->run,
                             .r = whole->r,
                             .first = whole->first + skipped,
                             .end = whole->first + blocks * (i + 1) / count,
                             .out = whole->out ? whole->out + skipped * TX_FILE_BLOCK : NULL };
        if (i + 1 < count)
            tx_task_start(&shares[i].task, run_share, &shares[i]);
        else
            run_share(&shares[i]);
    }
    tx_status status = TX_OK;
    for (uint64_t i = 0; i < count; i++) {
        tx_task_finish(&shares[i].task);
        if (status == TX_OK && shares[i].status != TX_OK)
            status = tx_fail(err, shares[i].status, "%s", shares[i].error.text);
    }
    return status;
}

static tx_status copy_blocks(const share *own, tx_error *err)
{
    uint64_t start = own->first * TX_FILE_BLOCK, end = own->end * TX_FILE_BLOCK, size = own->r->file->size;
    return read_exactly(own->r, start, (size_t)((end < size ? end : size) - start), own->out, err);
}

/* Until there are hashes, only the file's size and time can tell. */
static tx_status check_unwritten(const reader *r, tx_error *err)
{
    const tx_file *file = r->file;
    tx_file_facts facts;
    if (!tx_os_examine(r->descriptor, &facts))
        return fail_errno(file->path, err);
    bool is_same = facts.size == file->whole_size && facts.modified_ns == file->modified_ns;
    return is_same ? TX_OK : fail_changed(file, err);
}

tx_status tx_file_hold(tx_file *file, tx_error *err)
{
    file->contents = file->size < SIZE_MAX / 2 ? malloc((size_t)file->size + 1) : NULL;
    if (!file->contents)
        return tx_fail(err, TX_NO_MEMORY, "cannot read '%s': out of host memory", file->path);
    const reader r = { .file = file, .descriptor = file->descriptor };
    TX_TRY(run_in_shares(
        &(share){ .run = copy_blocks, .r = &r, .end = block_count(file), .out = file->contents }, err));
    return check_unwritten(&r, err);
}

static size_t block_size(const tx_file *file, uint64_t block)
{
    uint64_t left = file->size - block * TX_FILE_BLOCK;
    return left < TX_FILE_BLOCK ? (size_t)left : TX_FILE_BLOCK;
}

uint64_t tx_file_hash_block(uint64_t number, const void *bytes, size_t size)
{
    return tx_hash_bytes(number, bytes, size) | 1;
}

bool tx_file_is_noted(const tx_file *file, uint64_t offset)
{
    return file->hashes[offset / TX_FILE_BLOCK] != 0;
}

static uint64_t hash_block(const tx_file *file, uint64_t block, const uint8_t *bytes)
{
    return tx_file_hash_block(block, bytes, block_size(file, block));
}

static tx_status note_blocks(const share *own, tx_error *err)
{
    const tx_file *file = own->r->file;
    uint8_t *copy = file->contents ? NULL : malloc(TX_FILE_BLOCK);
    tx_status status = file->contents || copy ? TX_OK : tx_fail_memory(err);
    for (uint64_t block = own->first; block < own->end && status == TX_OK; block++) {
        if (file->hashes[block])
            continue;
        if (copy)
            status = read_exactly(own->r, block * TX_FILE_BLOCK, block_size(file, block), copy, err);
        if (status == TX_OK)
            file->hashes[block] =
                hash_block(file, block, copy ? copy : file->contents + block * TX_FILE_BLOCK);
    }
    free(copy);
    return status;
}

tx_status tx_file_note(tx_file *file, uint64_t offset, uint64_t size, tx_error *err)
{
    reader r = { .file = file };
    share whole = { .run = note_blocks,
                    .r = &r,
                    .first = offset / TX_FILE_BLOCK,
                    .end = (offset + size - 1) / TX_FILE_BLOCK + 1 };
    while (size && whole.first < whole.end && file->hashes[whole.first])
        whole.first++;
    if (size == 0 || whole.first == whole.end)
        return TX_OK;
    if (file->contents)
        return run_in_shares(&whole, err);
    tx_status status = start_reading(file, &r, err);
    if (status == TX_OK)
        status = run_in_shares(&whole, err);
    if (status == TX_OK)
        status = check_unwritten(&r, err);
    stop_reading(&r);
    return status;
}

static tx_status copy_and_check(const share *own, tx_error *err)
{
    const tx_file *file = own->r->file;
    TX_TRY(copy_blocks(own, err));
    for (uint64_t block = own->first; block < own->end; block++)
        if (hash_block(file, block, own->out + (block - own->first) * TX_FILE_BLOCK) != file->hashes[block])
            return fail_changed(file, err);
    return TX_OK;
}

/* Whole blocks go straight to `out`. */
static tx_status read_blocks(const reader *r, uint64_t offset, size_t size, uint8_t *out, tx_error *err)
{
    for (size_t done = 0, taken; done < size; done += taken) {
        uint64_t block = (offset + done) / TX_FILE_BLOCK;
        size_t skipped = (size_t)((offset + done) % TX_FILE_BLOCK),
               whole = skipped ? 0 : (size - done) / TX_FILE_BLOCK;
        taken = whole                                   ? whole * TX_FILE_BLOCK
                : TX_FILE_BLOCK - skipped < size - done ? TX_FILE_BLOCK - skipped
                                                        : size - done;
        TX_TRY(run_in_shares(&(share){ .run = copy_and_check,
                                       .r = r,
                                       .first = block,
                                       .end = block + (whole ? whole : 1),
                                       .out = whole ? out + done : r->block },
                             err));
        if (!whole)
            memcpy(out + done, r->block + skipped, taken);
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
