/* Finds the files of external data, and keeps a model from reading any outside its own folder. */
#include "onnx/model.h"

#include <limits.h>
#include <string.h>

static bool is_plain_path(const char *location)
{
    if (location[0] == '\0' || location[0] == '/')
        return false;
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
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
    char own[PATH_MAX];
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

static tx_status map_new_file(tx_onnx_loader *loader, const char *location, tx_bytes *out)
{
    tx_model *model = loader->model;
    tx_error *err = loader->wire.err;
    const char *path = tx_arena_format(&model->arena, "%s/%s", loader->data_dir, location);
    tx_bytes *file = TX_NEW(&model->arena, tx_bytes, 1);
    tx_names_add(&model->arena, &loader->data_files, tx_bytes_of(location), file);
    if (model->arena.failed || !TX_APPEND(&model->arena, &model->data_files, *file))
        return tx_fail_memory(err);
    if (!TX_APPEND(&model->arena, &model->data_paths, path))
        return tx_fail_memory(err);
    char target[PATH_MAX];
    TX_TRY(tx_file_resolve(path, target, err));
    TX_TRY(check_place(loader, location, target));
    TX_TRY(tx_file_map(target, out, err));
    model->data_files.at[model->data_files.count - 1] = *file = *out;
    return TX_OK;
}

tx_status tx_onnx_map_data_file(tx_onnx_loader *loader, const char *location, tx_bytes *out)
{
    tx_error *err = loader->wire.err;
    const tx_bytes *known = tx_names_find(&loader->data_files, tx_bytes_of(location));
    if (known) {
        *out = *known;
        return TX_OK;
    }
    if (!is_plain_path(location))
        return tx_fail(err, TX_MALFORMED,
                       "external data '%s' must be a relative path inside the model's folder", location);
    if (!loader->data_dir)
        return tx_fail(err, TX_MISUSE, "external data '%s' needs a folder to look in, and none was given",
                       location);
    tx_status status = map_new_file(loader, location, out);
    return status == TX_OK ? TX_OK : tx_fail_within(err, status, "external data");
}

const char *tx_model_data_file(const tx_model *model, size_t index)
{
    return model && index < model->data_paths.count ? model->data_paths.at[index] : NULL;
}
