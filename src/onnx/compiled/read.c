/* Reads the directory of a compiled model, which is untrusted like any file. */
#include "base/hash.h"
#include "onnx/compiled/compiled.h"
#include "onnx/model.h"

#include <inttypes.h>
#include <stdlib.h>

enum { HEAD_BYTES = 2 * TX_COMPILED_WORD, FOOT_BYTES = 2 * TX_COMPILED_WORD };

/* After a failure it gives zeros and empty texts. */
typedef struct {
    tx_bytes rest;
    tx_arena *arena;
    bool failed;
} reader;

static uint64_t read_word(reader *r)
{
    tx_bytes bytes = { 0 };
    r->failed = r->failed || !tx_bytes_take(&r->rest, TX_COMPILED_WORD, &bytes);
    uint64_t word = 0;
    for (size_t i = 0; i < bytes.left; i++)
        word |= (uint64_t)bytes.at[i] << 8 * i;
    return word;
}

static uint64_t read_at_most(reader *r, uint64_t most)
{
    uint64_t word = read_word(r);
    r->failed |= word > most;
    return r->failed ? 0 : word;
}

/* Each item of a list takes at least a word. */
static size_t read_count(reader *r)
{
    return (size_t)read_at_most(r, r->rest.left / TX_COMPILED_WORD);
}

static const char *read_text(reader *r)
{
    tx_bytes bytes = { 0 };
    uint64_t length = read_word(r);
    r->failed = r->failed || !tx_bytes_take(&r->rest, length, &bytes);
    const char *text = bytes.left ? tx_arena_copy(r->arena, bytes.at, bytes.left) : NULL;
    return text ? text : "";
}

static tx_file_part read_part(reader *r)
{
    tx_file_part part;
    part.start = read_word(r);
    part.size = read_word(r);
    part.checksum = read_word(r);
    return part;
}

static void read_info(reader *r, tx_compiled_info *info)
{
    info->device = read_text(r);
    info->driver = read_text(r);
    info->version = read_text(r);
    info->precision = (tx_precision)read_at_most(r, TX_PRECISION_F16);
    info->storage = (tx_storage)read_at_most(r, TX_STORAGE_IMAGE);
    info->dim_count = read_count(r);
    tx_dim_range *dims = TX_NEW(r->arena, tx_dim_range, info->dim_count);
    for (size_t i = 0; dims && i < info->dim_count; i++) {
        dims[i].name = read_text(r);
        dims[i].min = (int64_t)read_at_most(r, INT64_MAX);
        dims[i].max = (int64_t)read_at_most(r, INT64_MAX);
    }
    info->dims = dims;
}

static tx_compiled_code read_code(reader *r)
{
    tx_compiled_code code = { .key = read_word(r) };
    read_info(r, &code.info);
    for (size_t left = read_count(r); left && !r->failed; left--) {
        tx_compiled_tuning tuning = { .problem = read_word(r) };
        tuning.schedule = read_text(r);
        (void)TX_APPEND(r->arena, &code.tuning, tuning);
    }
    code.part = read_part(r);
    uint64_t offset = 0;
    for (size_t left = read_count(r); left && !r->failed; left--) {
        tx_compiled_entry entry = { .key = read_word(r), .offset = offset };
        offset += entry.size = read_at_most(r, code.part.size - offset);
        (void)TX_APPEND(r->arena, &code.entries, entry);
    }
    return code;
}

static bool read_directory(reader *r, tx_compiled *out)
{
    out->model = read_part(r);
    for (size_t left = read_count(r); left && !r->failed; left--) {
        tx_compiled_data data = { .location = read_text(r) };
        data.part = read_part(r);
        (void)TX_APPEND(r->arena, &out->data, data);
    }
    for (uint64_t left = read_at_most(r, TX_COMPILED_MOST_CODES); left && !r->failed; left--) {
        const tx_compiled_code code = read_code(r);
        (void)TX_APPEND(r->arena, &out->codes, code);
    }
    return !r->failed && r->rest.left == 0;
}

/* ---- The file ---- */

static tx_status read_bytes(tx_file *file, uint64_t offset, uint64_t size, reader *r, tx_error *err)
{
    uint8_t *bytes = size == (size_t)size ? TX_NEW(r->arena, uint8_t, (size_t)size) : NULL;
    if (!bytes)
        return tx_fail_memory(err);
    r->rest = (tx_bytes){ bytes, (size_t)size };
    TX_TRY(tx_file_note(file, offset, size, err));
    return tx_file_read(file, offset, (size_t)size, bytes, err);
}

static tx_status check_head(tx_file *file, reader *r, tx_error *err)
{
    tx_bytes magic;
    TX_TRY(read_bytes(file, 0, file->size < HEAD_BYTES ? file->size : HEAD_BYTES, r, err));
    if (!tx_bytes_take(&r->rest, TX_COMPILED_WORD, &magic) ||
        !tx_same_bytes(magic, tx_bytes_of(TX_COMPILED_MAGIC)))
        return tx_fail(
            err, TX_MALFORMED,
            "cannot load '%s': it is not a compiled model; `texelrt compile` makes one of an ONNX file",
            file->path);
    uint64_t version = read_word(r);
    if (version > TX_COMPILED_VERSION)
        return tx_fail(err, TX_UNSUPPORTED,
                       "cannot load '%s': its format is version %" PRIu64
                       ", and the newest known is %d; it is damaged, or needs a later texelrt",
                       file->path, version, TX_COMPILED_VERSION);
    return version && file->size >= HEAD_BYTES + FOOT_BYTES ? TX_OK : tx_file_fail_damaged(file, err);
}

static tx_status find_directory(tx_file *file, tx_compiled *out, tx_error *err)
{
    reader r = { .arena = &out->arena };
    TX_TRY(check_head(file, &r, err));
    TX_TRY(read_bytes(file, file->size - FOOT_BYTES, FOOT_BYTES, &r, err));
    uint64_t size = read_at_most(&r, file->size - HEAD_BYTES - FOOT_BYTES), checksum = read_word(&r);
    TX_TRY(read_bytes(file, file->size - FOOT_BYTES - size, size, &r, err));
    bool is_whole = tx_hash_bytes(0, r.rest.at, r.rest.left) == checksum && read_directory(&r, out);
    return out->arena.failed ? tx_fail_memory(err) : is_whole ? TX_OK : tx_file_fail_damaged(file, err);
}

tx_status tx_compiled_open(const char *path, tx_compiled *out, tx_error *err)
{
    *out = (tx_compiled){ 0 };
    tx_file file;
    tx_status status = tx_file_open(path, &file, err);
    if (status == TX_OK)
        status = find_directory(&file, out, err);
    tx_file_close(&file);
    for (size_t i = 0; i < out->codes.count && status == TX_OK; i++)
        status = tx_file_open_part(path, out->codes.at[i].part, &out->codes.at[i].file, err);
    return status;
}

void tx_compiled_drop_codes(tx_compiled *compiled)
{
    for (size_t i = 0; i < compiled->codes.count; i++)
        tx_file_close(&compiled->codes.at[i].file);
    compiled->codes.count = 0;
}

void tx_compiled_close(tx_compiled *compiled)
{
    tx_compiled_drop_codes(compiled);
    tx_arena_release(&compiled->arena);
}

/* ---- Questions ---- */

bool tx_is_compiled_path(const char *path)
{
    size_t length = strlen(path), ending = strlen(TX_COMPILED_EXTENSION);
    return length >= ending && strcmp(path + length - ending, TX_COMPILED_EXTENSION) == 0;
}

uint64_t tx_compiled_checksum(const tx_compiled *compiled)
{
    uint64_t checksum = compiled->model.checksum;
    for (size_t i = 0; i < compiled->data.count; i++)
        checksum = tx_hash_word(checksum, compiled->data.at[i].part.checksum);
    return checksum;
}

const tx_compiled_info *tx_model_compiled(const tx_model *model, size_t index)
{
    return model && model->compiled && index < model->compiled->codes.count
               ? &model->compiled->codes.at[index].info
               : NULL;
}

const tx_compiled_code *tx_compiled_find(const tx_model *model, uint64_t key)
{
    for (size_t i = 0; tx_model_compiled(model, i); i++)
        if (model->compiled->codes.at[i].key == key)
            return &model->compiled->codes.at[i];
    return NULL;
}

void *tx_compiled_load(const void *context, uint64_t key, size_t *size)
{
    const tx_compiled_code *code = context;
    for (size_t i = 0; i < code->entries.count; i++) {
        const tx_compiled_entry *entry = &code->entries.at[i];
        if (entry->key != key)
            continue;
        *size = (size_t)entry->size;
        void *data = calloc(*size + 1, 1);
        if (data && tx_file_read(&code->file, entry->offset, *size, data, NULL) == TX_OK)
            return data;
        free(data);
    }
    return NULL;
}

const char *tx_compiled_choice(void *context, uint64_t problem)
{
    const tx_compiled_code *code = context;
    for (size_t i = 0; i < code->tuning.count; i++)
        if (code->tuning.at[i].problem == problem)
            return code->tuning.at[i].schedule;
    return NULL;
}
