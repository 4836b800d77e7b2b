/* A model's files: its own, and those of external data, which must not lie outside its folder.
 * Small files and small tensors stay in memory. The rest is read again whenever it is packed for a device. */
#include "onnx/compiled/compiled.h"
#include "onnx/read/loader.h"

#include <inttypes.h>
#include <string.h>

enum {
    MOST_HELD_BYTES = 16 << 20, /* of the files that stay in memory, together */
    SMALL_TENSOR_BYTES = 1024,
    MOST_OPEN_FILES = 64 /* some writers make a file for each tensor, and a process may open about 1,000 */
};

/* ---- The model's own file ---- */

static bool stays_in_memory(const tx_model *model, const tx_file *file)
{
    return file->contents && (file != &model->file || file->size <= MOST_HELD_BYTES);
}

tx_status tx_onnx_open_own_file(tx_onnx_loader *loader)
{
    tx_file *file = &loader->model->file;
    tx_error *err = loader->wire.err;
    const tx_compiled *compiled = loader->model->compiled;
    TX_TRY(compiled ? tx_file_open_part(loader->path, compiled->model, file, err)
                    : tx_file_open(loader->path, file, err));
    if (file->size > INT32_MAX)
        return tx_fail(
            err, TX_MALFORMED,
            "cannot load '%s': an ONNX file is under 2 GiB, with any more weights in external data",
            loader->path);
    TX_TRY(tx_file_hold(file, err));
    if (!stays_in_memory(loader->model, file))
        return tx_file_note(file, 0, file->size, err);
    loader->held_bytes = file->size;
    tx_file_let_go(file);
    return TX_OK;
}

tx_status tx_model_read_file(const tx_model *model, void *bytes, size_t size, tx_error *err)
{
    if (!model || !bytes)
        return tx_fail(err, TX_MISUSE, "tx_model_read_file: an argument is NULL");
    if (!model->file.path)
        return tx_fail(err, TX_MISUSE, "the model was not loaded from a file");
    if (size != model->file.size)
        return tx_fail(err, TX_MISUSE, "the file has %" PRIu64 " bytes, but the buffer has %zu",
                       model->file.size, size);
    return tx_file_read(&model->file, 0, size, bytes, err);
}

/* ---- External data ---- */

static bool is_plain_path(const char *location)
{
    if (strchr(TX_PATH_SEPARATORS, location[0]))
        return false;
    for (const char *part = location; *part; part += strspn(part, TX_PATH_SEPARATORS)) {
        size_t length = strcspn(part, TX_PATH_SEPARATORS);
        if (length == 2 && part[0] == '.' && part[1] == '.')
            return false;
        part += length;
    }
    return true;
}

/* The rest of `path` after the first `length` bytes of `folder` and a slash; NULL if it starts otherwise. */
static const char *below(const char *path, const char *folder, size_t length)
{
    return strncmp(path, folder, length) == 0 && path[length] == '/' ? path + length + 1 : NULL;
}

/* With links followed, a file must be under the model's folder, or right beside the model's own file. The
 * second is how Hugging Face's cache is laid out: every file is a link into one folder of blobs. */
static tx_status check_place(const tx_onnx_loader *loader, const char *location, const char *target)
{
    char own[TX_MAX_PATH];
    tx_error *err = loader->wire.err;
    TX_TRY(tx_file_resolve(loader->data_dir, own, err));
    if (strcmp(own, "/") == 0 || below(target, own, strlen(own)))
        return TX_OK;
    if (loader->path) {
        TX_TRY(tx_file_resolve(loader->path, own, err));
        const char *name = below(target, own, (size_t)(strrchr(own, '/') - own));
        if (name && !strchr(name, '/'))
            return TX_OK;
    }
    return tx_fail(err, TX_MALFORMED, "'%s' is a link that leads out of the model's folder", location);
}

static tx_status open_beside(tx_onnx_loader *loader, const char *location, tx_file *file)
{
    tx_model *model = loader->model;
    tx_error *err = loader->wire.err;
    const char *path = tx_arena_format(&model->arena, "%s/%s", loader->data_dir, location);
    if (model->arena.failed || !TX_APPEND(&model->arena, &model->data_paths, path))
        return tx_fail_memory(err);
    char target[TX_MAX_PATH];
    TX_TRY(tx_file_resolve(path, target, err));
    TX_TRY(check_place(loader, location, target));
    return tx_file_open(target, file, err);
}

static tx_status open_within(const tx_onnx_loader *loader, const char *location, tx_file *file)
{
    const tx_compiled *compiled = loader->model->compiled;
    for (size_t i = 0; i < compiled->data.count; i++)
        if (strcmp(compiled->data.at[i].location, location) == 0)
            return tx_file_open_part(loader->path, compiled->data.at[i].part, file, loader->wire.err);
    return tx_fail(loader->wire.err, TX_MALFORMED, "the compiled model lacks '%s'", location);
}

static tx_status open_new_file(tx_onnx_loader *loader, const char *location, tx_file **out)
{
    tx_model *model = loader->model;
    tx_error *err = loader->wire.err;
    tx_file *file = *out = TX_NEW(&model->arena, tx_file, 1);
    tx_names_add(&model->arena, &loader->data_files, tx_bytes_of(location), file);
    if (model->arena.failed || !TX_APPEND(&model->arena, &model->data_files, file) ||
        !TX_APPEND(&model->arena, &model->data_locations, location))
        return tx_fail_memory(err);
    TX_TRY(model->compiled ? open_within(loader, location, file) : open_beside(loader, location, file));
    if (file->size <= MOST_HELD_BYTES - loader->held_bytes) {
        TX_TRY(tx_file_hold(file, err));
        loader->held_bytes += file->size;
    }
    if (file->contents || loader->open_files == MOST_OPEN_FILES)
        tx_file_let_go(file);
    else
        loader->open_files++;
    return TX_OK;
}

tx_status tx_onnx_open_data_file(tx_onnx_loader *loader, const char *location, tx_file **out)
{
    tx_error *err = loader->wire.err;
    *out = tx_names_find(&loader->data_files, tx_bytes_of(location));
    if (*out)
        return TX_OK;
    if (!is_plain_path(location))
        return tx_fail(err, TX_MALFORMED,
                       "external data '%s' must be a relative path inside the model's folder", location);
    if (!loader->data_dir)
        return tx_fail(err, TX_MISUSE, "external data '%s' needs a folder to look in, and none was given",
                       location);
    tx_status status = open_new_file(loader, location, out);
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "external data");
}

const char *tx_model_data_file(const tx_model *model, size_t index)
{
    return model && index < model->data_paths.count ? model->data_paths.at[index] : NULL;
}

/* ---- Tensors ---- */

tx_status tx_onnx_place_tensor(tx_onnx_loader *loader, tx_onnx_tensor *tensor, tx_file *file, uint64_t offset,
                               size_t size)
{
    tx_error *err = loader->wire.err;
    tensor->place = (tx_file_place){ file, offset };
    TX_TRY(tx_file_note(file, offset, size, err));
    if (stays_in_memory(loader->model, file)) {
        tensor->data = file->contents + offset;
    } else if (size <= SMALL_TENSOR_BYTES) {
        uint8_t *copy = TX_NEW(&loader->model->arena, uint8_t, size + 1);
        tensor->data = copy;
        return copy ? tx_file_read(file, offset, size, copy, err) : tx_fail_memory(err);
    }
    return TX_OK;
}

void tx_onnx_settle_files(tx_model *model)
{
    model->info.file_size = model->file.size;
    for (size_t i = 0; i < model->data_files.count; i++)
        model->info.data_checksum = tx_file_checksum(model->info.data_checksum, model->data_files.at[i]);
    if (model->compiled)
        model->info.data_checksum = tx_compiled_checksum(model->compiled);
    if (!stays_in_memory(model, &model->file))
        tx_file_drop(&model->file);
}
