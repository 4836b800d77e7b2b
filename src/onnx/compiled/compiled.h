/* A compiled model: one file with an ONNX model, its external data, and programs for some devices.
 * docs/compiled.md has the format. */
#ifndef TX_ONNX_COMPILED_COMPILED_H
#define TX_ONNX_COMPILED_COMPILED_H

#include "base/arena.h"
#include "base/file.h"

#define TX_COMPILED_EXTENSION ".texelrt"
#define TX_COMPILED_MAGIC "\x89TXRT\r\n\x1a"
enum { TX_COMPILED_VERSION = 1, TX_COMPILED_WORD = 8, TX_COMPILED_MOST_CODES = 256 };

/* What the cache would hold under this key. */
typedef struct {
    uint64_t key, offset, size;
    const void *data; /* NULL if it lies at `offset` in its code's file */
} tx_compiled_entry;

typedef struct {
    uint64_t problem;
    const char *schedule;
} tx_compiled_tuning;

/* For one device, driver, release and set of options. */
typedef struct {
    uint64_t key; /* stands for those */
    tx_compiled_info info;
    TX_LIST(tx_compiled_tuning) tuning;
    TX_LIST(tx_compiled_entry) entries;
    tx_file_part part;
    tx_file file;
} tx_compiled_code;

typedef struct {
    const char *location;
    tx_file_part part;
} tx_compiled_data;

/* The directory of a file. Zero may be closed. */
typedef struct tx_compiled {
    tx_arena arena;
    tx_file_part model;
    TX_LIST(tx_compiled_data) data;
    TX_LIST(tx_compiled_code) codes;
} tx_compiled;

bool tx_is_compiled_path(const char *path);

/* Reads the directory, and checks and opens each code. Close `out` even after a failure. */
tx_status tx_compiled_open(const char *path, tx_compiled *out, tx_error *err);
void tx_compiled_drop_codes(tx_compiled *compiled);
void tx_compiled_close(tx_compiled *compiled);

/* Stands for the model and its data. */
uint64_t tx_compiled_checksum(const tx_compiled *compiled);

/* NULL unless the model has code with this key. */
const tx_compiled_code *tx_compiled_find(const tx_model *model, uint64_t key);

/* The context of these is a code. The first is as tx_cache_load, and the second is a tx_choice_fn. */
void *tx_compiled_load(const void *context, uint64_t key, size_t *size);
const char *tx_compiled_choice(void *context, uint64_t problem);

/* Fails if the model could not be written to this path, as far as that can be told beforehand. */
tx_status tx_compiled_check_writing(const tx_model *model, const char *path, tx_error *err);

/* Writes the model and a code, in one step. Other codes come from the model, and from a file of the same
 * model that it replaces. */
tx_status tx_compiled_write(const tx_model *model, const tx_compiled_code *code, const char *path,
                            tx_error *err);

#endif
