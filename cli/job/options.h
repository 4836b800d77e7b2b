/* The options of every subcommand. */
#ifndef CLI_JOB_OPTIONS_H
#define CLI_JOB_OPTIONS_H

#include "formats/preprocess.h"

/* A subcommand names the groups of options that it takes. */
enum {
    TAKES_MODEL = 1 << 0, /* the one argument that is not an option */
    TAKES_INPUTS = 1 << 1,
    TAKES_OUTPUTS = 1 << 2,
    TAKES_CLASSES = 1 << 3,
    TAKES_JSON = 1 << 4,
    TAKES_RUNS = 1 << 5,
    TAKES_SECONDS = 1 << 6,
    TAKES_STAGE = 1 << 7,
    TAKES_PICTURES = 1 << 8,
    TAKES_COMMON = 1 << 9,
    TAKES_REPORTS = 1 << 10,
    TAKES_CHECK = 1 << 11,
    TAKES_TOLERANCE = 1 << 12,
    TAKES_RANGES = 1 << 13
};

typedef struct {
    const char **at;
    size_t count;
} word_list;

/* Zero is the default. Strings are the program's arguments. */
typedef struct {
    const char *model, *labels, *dump, *trace, *html, *compiled;
    word_list inputs, outputs, shapes, dims; /* as typed: only the model can tell where a name ends */
    tx_device_options device;
    tx_precision precision;
    bool has_precision;
    tx_storage storage;
    tx_start start;
    tx_stage stage;
    preprocessing pictures;
    double tune_seconds, tolerance;
    int64_t top, runs;
    bool json, launches, check, verbose, help;
} options;

/* Parses the arguments after the subcommand's name. Release `out` even after a failure. */
bool options_parse(int count, char **words, const char *command, unsigned groups, options *out);
void options_release(options *opts);

/* Lists the options in `groups` on stdout, under `title`, if there are any. */
void options_describe(const char *title, unsigned groups);

/* Reads "1x3x224x224" or "scalar" into the rank and dimensions. Says nothing on failure. */
bool parse_dims(const char *text, tx_shape *out);

/* Reads "1..32", or "8" for both ends. Says nothing on failure. */
bool parse_range(const char *text, tx_dim_range *out);

#endif
