/* Writes a compiled model under a temporary name, and renames it once it is whole. */
#include "base/hash.h"
#include "base/text.h"
#include "onnx/compiled/compiled.h"
#include "onnx/model.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
    const char *path; /* as given */
    char target[TX_MAX_PATH], temporary[TX_MAX_PATH];
    int file;
    uint64_t written;
    tx_file_part part; /* that is being written */
    size_t filled;
    uint8_t block[TX_FILE_BLOCK];
    tx_text directory;
    tx_compiled replaced;
} writer;

static tx_status fail_writing(const writer *w, tx_error *err)
{
    return tx_fail(err, TX_IO, "cannot write '%s': %s", w->path, tx_os_reason(errno).text);
}

/* ---- The directory ---- */

static void add_word(tx_text *text, uint64_t word)
{
    char bytes[TX_COMPILED_WORD];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(word >> 8 * i);
    tx_text_append(text, bytes, sizeof bytes);
}

static void add_text(tx_text *text, const char *string)
{
    add_word(text, strlen(string));
    tx_text_append(text, string, strlen(string));
}

static void add_info(tx_text *text, const tx_compiled_info *info)
{
    add_text(text, info->device);
    add_text(text, info->driver);
    add_text(text, info->version);
    add_word(text, info->precision);
    add_word(text, info->storage);
    add_word(text, info->dim_count);
    for (size_t i = 0; i < info->dim_count; i++) {
        add_text(text, info->dims[i].name);
        add_word(text, (uint64_t)info->dims[i].min);
        add_word(text, (uint64_t)info->dims[i].max);
    }
}

/* ---- Parts ---- */

static tx_status flush(writer *w, tx_error *err)
{
    if (w->filled == 0)
        return TX_OK;
    w->part.checksum =
        tx_hash_word(w->part.checksum, tx_file_hash_block(w->part.size / TX_FILE_BLOCK, w->block, w->filled));
    w->part.size += w->filled;
    bool is_written = tx_os_write(w->file, w->block, w->filled);
    w->filled = 0;
    return is_written ? TX_OK : fail_writing(w, err);
}

/* Appends bytes from memory, or else from a file. Blocks of a file that nothing reads become zeros. */
static tx_status append(writer *w, const void *data, const tx_file *file, uint64_t offset, uint64_t size,
                        tx_error *err)
{
    for (uint64_t done = 0, taken; done < size; done += taken) {
        taken = size - done < TX_FILE_BLOCK - w->filled ? size - done : TX_FILE_BLOCK - w->filled;
        if (data)
            memcpy(w->block + w->filled, (const uint8_t *)data + done, (size_t)taken);
        else if (file->contents || tx_file_is_noted(file, offset + done))
            TX_TRY(tx_file_read(file, offset + done, (size_t)taken, w->block + w->filled, err));
        else
            memset(w->block + w->filled, 0, (size_t)taken);
        w->filled += (size_t)taken;
        if (w->filled == TX_FILE_BLOCK)
            TX_TRY(flush(w, err));
    }
    return TX_OK;
}

static tx_status end_part(writer *w, uint64_t *checksum, tx_error *err)
{
    TX_TRY(flush(w, err));
    add_word(&w->directory, w->written);
    add_word(&w->directory, w->part.size);
    add_word(&w->directory, *checksum = w->part.checksum);
    w->written += w->part.size;
    w->part = (tx_file_part){ 0 };
    return TX_OK;
}

/* Gives what tx_compiled_checksum will. */
static tx_status write_model(writer *w, const tx_model *model, uint64_t *checksum, tx_error *err)
{
    TX_TRY(append(w, model->bytes.at, &model->file, 0, model->bytes.at ? model->bytes.left : model->file.size,
                  err));
    TX_TRY(end_part(w, checksum, err));
    add_word(&w->directory, model->data_files.count);
    for (size_t i = 0; i < model->data_files.count; i++) {
        uint64_t own;
        add_text(&w->directory, model->data_locations.at[i]);
        TX_TRY(append(w, NULL, model->data_files.at[i], 0, model->data_files.at[i]->size, err));
        TX_TRY(end_part(w, &own, err));
        *checksum = tx_hash_word(*checksum, own);
    }
    return TX_OK;
}

static tx_status write_code(writer *w, const tx_compiled_code *code, tx_error *err)
{
    tx_text *directory = &w->directory;
    add_word(directory, code->key);
    add_info(directory, &code->info);
    add_word(directory, code->tuning.count);
    for (size_t i = 0; i < code->tuning.count; i++) {
        add_word(directory, code->tuning.at[i].problem);
        add_text(directory, code->tuning.at[i].schedule);
    }
    for (size_t i = 0; i < code->entries.count; i++)
        TX_TRY(append(w, code->entries.at[i].data, &code->file, code->entries.at[i].offset,
                      code->entries.at[i].size, err));
    TX_TRY(end_part(w, &(uint64_t){ 0 }, err));
    add_word(directory, code->entries.count);
    for (size_t i = 0; i < code->entries.count; i++) {
        add_word(directory, code->entries.at[i].key);
        add_word(directory, code->entries.at[i].size);
    }
    return TX_OK;
}

/* The newest comes last. Of two with one key, that of the file being replaced is the later. */
static tx_status write_codes(writer *w, const tx_model *model, uint64_t checksum,
                             const tx_compiled_code *newest, tx_error *err)
{
    bool is_same = tx_compiled_open(w->target, &w->replaced, NULL) == TX_OK &&
                   tx_compiled_checksum(&w->replaced) == checksum;
    const tx_compiled *sources[] = { is_same ? &w->replaced : NULL, model->compiled };
    TX_LIST(const tx_compiled_code *) kept = { 0 };
    for (size_t s = 0; s < TX_COUNT(sources); s++) {
        for (size_t i = 0; sources[s] && i < sources[s]->codes.count; i++) {
            const tx_compiled_code *code = &sources[s]->codes.at[i];
            bool is_outdated = code->key == newest->key;
            for (size_t k = 0; k < kept.count; k++)
                is_outdated |= kept.at[k]->key == code->key;
            if (!is_outdated && !TX_APPEND(&w->replaced.arena, &kept, code))
                return tx_fail_memory(err);
        }
    }
    if (kept.count >= TX_COMPILED_MOST_CODES)
        return tx_fail(err, TX_UNSUPPORTED, "cannot write '%s': it would hold code for over %d devices",
                       w->path, TX_COMPILED_MOST_CODES);
    add_word(&w->directory, kept.count + 1);
    for (size_t i = 0; i < kept.count; i++)
        TX_TRY(write_code(w, kept.at[i], err));
    return write_code(w, newest, err);
}

/* ---- The file ---- */

static tx_status write_text(writer *w, tx_text *text, tx_error *err)
{
    tx_status status = text->failed                                     ? tx_fail_memory(err)
                       : tx_os_write(w->file, text->data, text->length) ? TX_OK
                                                                        : fail_writing(w, err);
    w->written += text->length;
    tx_text_release(text);
    return status;
}

static tx_status write_all(writer *w, const tx_model *model, const tx_compiled_code *code, tx_error *err)
{
    tx_text head = { 0 };
    tx_text_append(&head, TX_COMPILED_MAGIC, TX_COMPILED_WORD);
    add_word(&head, TX_COMPILED_VERSION);
    TX_TRY(write_text(w, &head, err));
    uint64_t checksum;
    TX_TRY(write_model(w, model, &checksum, err));
    TX_TRY(write_codes(w, model, checksum, code, err));
    checksum = tx_hash_bytes(0, w->directory.data, w->directory.length);
    add_word(&w->directory, w->directory.length);
    add_word(&w->directory, checksum);
    return write_text(w, &w->directory, err);
}

/* A link is written through. */
static tx_status create(writer *w, const tx_model *model, tx_error *err)
{
    if (!model->bytes.at && !model->file.path)
        return tx_fail(err, TX_UNSUPPORTED, "only a model that was loaded from ONNX can be written");
    if (!tx_is_compiled_path(w->path))
        return tx_fail(err, TX_MISUSE,
                       "cannot write '%s': a compiled model's name ends in " TX_COMPILED_EXTENSION, w->path);
    char own[TX_MAX_PATH];
    if (!tx_os_resolve(w->path, w->target))
        (void)snprintf(w->target, sizeof w->target, "%s", w->path);
    for (size_t i = 0; !model->compiled && i <= model->data_files.count; i++) {
        const char *read = i ? model->data_files.at[i - 1]->path : model->file.path;
        if (read && tx_os_resolve(read, own) && strcmp(own, w->target) == 0)
            return tx_fail(err, TX_MISUSE, "cannot write '%s': it is the model's own '%s'", w->path, read);
    }
    errno = ENAMETOOLONG;
    if (snprintf(w->temporary, sizeof w->temporary, "%s.%" PRIx64, w->target, tx_os_entropy()) <
        (int)sizeof w->temporary)
        w->file = tx_os_create_like(w->temporary, w->target);
    return w->file < 0 ? fail_writing(w, err) : TX_OK;
}

/* Without a code it only makes the temporary file, and removes it. */
tx_status tx_compiled_write(const tx_model *model, const tx_compiled_code *code, const char *path,
                            tx_error *err)
{
    writer *w = calloc(1, sizeof *w);
    if (!w)
        return tx_fail_memory(err);
    w->path = path;
    w->file = -1;
    tx_status status = create(w, model, err);
    if (status == TX_OK) {
        status = code ? write_all(w, model, code, err) : TX_OK;
        bool is_sealed = tx_os_seal(w->file);
        if (status == TX_OK && code && (!is_sealed || !tx_os_rename(w->temporary, w->target)))
            status = fail_writing(w, err);
        if (status != TX_OK || !code)
            tx_os_remove(w->temporary);
    }
    tx_text_release(&w->directory);
    tx_compiled_close(&w->replaced);
    free(w);
    return status;
}

tx_status tx_compiled_check_writing(const tx_model *model, const char *path, tx_error *err)
{
    return tx_compiled_write(model, NULL, path, err);
}
