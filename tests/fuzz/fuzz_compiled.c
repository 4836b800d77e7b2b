/* Takes bytes as a compiled model, in the folder that TMPDIR names. It tries them again with the directory's
 * checksum made right, or nothing would get past that. */
#include "base/hash.h"
#include "fuzz.h"
#include "onnx/compiled/compiled.h"
#include "onnx/compiled/ranges.h"
#include "onnx/model.h"

#include <limits.h>

static void read_code(const tx_model *model, const tx_compiled_code *code)
{
    tx_arena arena = { 0 };
    tx_input_ranges ranges;
    (void)tx_resolve_ranges(model, code->info.dims, code->info.dim_count, &arena, &ranges, NULL);
    tx_arena_release(&arena);
    for (size_t i = 0; i < code->entries.count; i++) {
        void *entry = tx_compiled_load(code, code->entries.at[i].key, &(size_t){ 0 });
        REQUIRE(entry != NULL);
        free(entry);
    }
}

static void load(const uint8_t *data, size_t size)
{
    char path[PATH_MAX];
    REQUIRE(getenv("TMPDIR") &&
            snprintf(path, sizeof path, "%s/fuzzed.texelrt", getenv("TMPDIR")) < PATH_MAX);
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
    tx_model *model;
    tx_error err = { "" };
    tx_status status = tx_model_load_file(path, &model, &err);
    REQUIRE(status == TX_OK ? model != NULL : !model && err.text[0] && !strpbrk(err.text, "\n\x1b"));
    for (size_t i = 0; tx_model_compiled(model, i); i++)
        read_code(model, &model->compiled->codes.at[i]);
    tx_model_destroy(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    load(data, size);
    uint64_t foot[2]; /* the directory's size and checksum, on a little-endian host */
    if (size < sizeof foot)
        return 0;
    size_t end = size - sizeof foot;
    memcpy(foot, data + end, sizeof foot);
    uint8_t *mended = foot[0] <= end ? malloc(size) : NULL;
    if (mended) {
        foot[1] = tx_hash_bytes(0, data + end - foot[0], (size_t)foot[0]);
        memcpy(mended, data, end);
        memcpy(mended + end, foot, sizeof foot);
        load(mended, size);
    }
    free(mended);
    return 0;
}
