/* The options of every subcommand: one table gives the parser and the help. */
#include "job/options.h"
#include "support/suggest.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Values ---- */

/* Returns the end of the digits, or NULL. */
static const char *scan_integer(const char *text, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return isdigit((unsigned char)text[0]) && errno == 0 ? end : NULL;
}

/* Returns the end of a finite decimal number, or NULL. */
static const char *scan_real(const char *text, double *out)
{
    char *end;
    *out = strtod(text, &end);
    return end > text && end <= text + strspn(text, "0123456789+-.eE") && isfinite(*out) ? end : NULL;
}

static bool parse_count(const char *text, int64_t *out)
{
    const char *end = scan_integer(text, out);
    return end && !*end && *out > 0 && *out <= INT32_MAX;
}

bool parse_dims(const char *text, tx_shape *out)
{
    out->rank = 0;
    if (strcmp(text, "scalar") == 0)
        return true;
    while (out->rank < TX_MAX_RANK) {
        text = scan_integer(text, &out->dims[out->rank++]);
        if (!text || *text != 'x')
            return text && !*text;
        text++;
    }
    return false;
}

bool parse_range(const char *text, tx_dim_range *out)
{
    const char *end = scan_integer(text, &out->min);
    out->max = out->min;
    if (end && strncmp(end, "..", 2) == 0)
        end = scan_integer(end + 2, &out->max);
    return end && !*end && out->min <= out->max;
}

/* Three numbers, or one for all three. */
static bool parse_colours(const char *text, double out[3])
{
    const char *end = scan_real(text, &out[0]);
    out[1] = out[2] = out[0];
    if (end && !*end)
        return true;
    for (int i = 1; i < 3; i++)
        end = end && *end == ',' ? scan_real(end + 1, &out[i]) : NULL;
    return end && !*end;
}

/* The position of `word` among `choices`, which are separated by '|'; -1 if it is not there. */
static int find_choice(const char *word, const char *choices)
{
    for (int index = 0;; index++) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && strncmp(word, choices, length) == 0)
            return index;
        if (!choices[length])
            return -1;
        choices += length + 1;
    }
}

/* ---- Options ---- */

/* In the order of the library's enumerations. */
#define PRECISIONS "f32|f16"
#define STORAGES "auto|buffer|image"
#define STARTS "quick|full"
#define STAGES "source|graph|plan"

#define TARGETS                                                                                              \
    "adreno|mali|mali-mmul|intel|intel-xmx|intel-xe2|amd|amd-rdna2|amd-rdna3|amd-rdna4|amd-cdna|nvidia|"     \
    "nvidia-turing|"                                                                                         \
    "nvidia-ampere|minimal"
#define TEST_TARGETS                                                                                         \
    "nvidia-mma|nvidia-unchained|emulated-mma|emulated-wgmma|emulated-chains|emulated-mismapped"

/* Each of these stores a value, and returns false if it has the wrong form. */
typedef bool option_setter(options *opts, const char *value);

static bool append(word_list *list, const char *word)
{
    list->at[list->count++] = word;
    return true;
}

static bool set_input(options *opts, const char *value)
{
    return append(&opts->inputs, value);
}

static bool set_output(options *opts, const char *value)
{
    return append(&opts->outputs, value);
}

static bool set_shape(options *opts, const char *value)
{
    tx_shape shape;
    const char *equals = strrchr(value, '=');
    return parse_dims(equals ? equals + 1 : value, &shape) && append(&opts->shapes, value);
}

static bool set_dim(options *opts, const char *value)
{
    const char *equals = strrchr(value, '=');
    return equals && parse_range(equals + 1, &(tx_dim_range){ 0 }) && append(&opts->dims, value);
}

static bool set_compiled(options *opts, const char *value)
{
    opts->compiled = value;
    return true;
}

static bool set_start(options *opts, const char *value)
{
    opts->start = (tx_start)(TX_START_QUICK + find_choice(value, STARTS));
    return opts->start != TX_START_DEFAULT;
}

static bool set_top(options *opts, const char *value)
{
    return parse_count(value, &opts->top);
}

static bool set_labels(options *opts, const char *value)
{
    opts->labels = value;
    return true;
}

static bool set_dump(options *opts, const char *value)
{
    opts->dump = value;
    return true;
}

static bool set_trace(options *opts, const char *value)
{
    opts->trace = value;
    return true;
}

static bool set_html(options *opts, const char *value)
{
    opts->html = value;
    return true;
}

static bool set_runs(options *opts, const char *value)
{
    return parse_count(value, &opts->runs);
}

static bool set_tune(options *opts, const char *value)
{
    const char *end = scan_real(value, &opts->tune_seconds);
    return end && !*end && opts->tune_seconds >= 0;
}

static bool set_seconds(options *opts, const char *value)
{
    return set_tune(opts, value) && opts->tune_seconds > 0;
}

static bool set_tolerance(options *opts, const char *value)
{
    const char *end = scan_real(value, &opts->tolerance);
    return end && !*end && opts->tolerance > 0;
}

static bool set_stage(options *opts, const char *value)
{
    int choice = find_choice(value, STAGES);
    opts->stage = choice < 0 ? TX_STAGE_SOURCE : (tx_stage)choice;
    return choice >= 0;
}

static bool set_precision(options *opts, const char *value)
{
    int choice = find_choice(value, PRECISIONS);
    opts->has_precision = true;
    opts->precision = choice < 0 ? TX_PRECISION_F32 : (tx_precision)choice;
    return choice >= 0;
}

static bool set_storage(options *opts, const char *value)
{
    int choice = find_choice(value, STORAGES);
    opts->storage = choice < 0 ? TX_STORAGE_AUTO : (tx_storage)choice;
    return choice >= 0;
}

static bool set_target(options *opts, const char *value)
{
    opts->device.target = value;
    return find_choice(value, TARGETS "|" TEST_TARGETS) >= 0;
}

static bool set_device(options *opts, const char *value)
{
    opts->device.select = value;
    return true;
}

static bool set_cache(options *opts, const char *value)
{
    opts->device.no_cache = strcmp(value, "off") == 0;
    opts->device.cache_dir = opts->device.no_cache ? NULL : value;
    return true;
}

static bool set_resize(options *opts, const char *value)
{
    tx_shape size = { 0 };
    if (!parse_dims(value, &size) || size.rank < 1 || size.rank > 2 || !size.dims[0] ||
        !size.dims[size.rank - 1])
        return false;
    opts->pictures.shorter_side = size.rank == 1 ? size.dims[0] : 0;
    opts->pictures.height = size.rank == 2 ? size.dims[0] : 0;
    opts->pictures.width = size.dims[1];
    return true;
}

static bool set_mean(options *opts, const char *value)
{
    opts->pictures.has_mean = true;
    return parse_colours(value, opts->pictures.mean);
}

static bool set_std(options *opts, const char *value)
{
    double *std = opts->pictures.std;
    opts->pictures.has_std = true;
    return parse_colours(value, std) && std[0] > 0 && std[1] > 0 && std[2] > 0;
}

static bool set_normalize(options *opts, const char *value)
{
    return strcmp(value, "imagenet") == 0 && set_mean(opts, "0.485,0.456,0.406") &&
           set_std(opts, "0.229,0.224,0.225");
}

typedef struct {
    unsigned group;
    const char *name, *help;
    const char *form;     /* of the value, for the help; NULL for a flag */
    const char *expected; /* for the message about a bad value, where `form` says too little */
    option_setter *set;
    size_t flag; /* the offset of a flag's bool in `options` */
} option_spec;

#define FLAG(field) NULL, NULL, NULL, offsetof(options, field)
#define VALUE(form, expected, set) form, expected, set, 0

static const option_spec specs[] = {
    { TAKES_INPUTS, "-i", "an input: .npy, ONNX .pb, PNG or JPEG; a sole input needs no NAME=",
      VALUE("NAME=FILE", NULL, set_input) },
    { TAKES_OUTPUTS, "-o",
      "write an output; a sole output needs no NAME=", VALUE("NAME=FILE.npy", NULL, set_output) },
    { TAKES_RANGES, "-o", "the file to write", VALUE("FILE.texelrt", NULL, set_compiled) },
    { TAKES_RANGES, "--dim", "the sizes of an open dimension; NAME is its name, or INPUT:AXIS",
      VALUE("NAME=MIN..MAX", "a name and a rising range, such as batch=1..32", set_dim) },
    { TAKES_CLASSES, "--top", "print the K most likely classes",
      VALUE("K", "a whole number above 0", set_top) },
    { TAKES_CLASSES, "--labels", "class names, one a line; implies --top 5",
      VALUE("FILE", NULL, set_labels) },
    { TAKES_RUNS, "--runs", "time N runs, instead of as many as fit in a second",
      VALUE("N", "a whole number above 0", set_runs) },
    { TAKES_SECONDS, "--seconds", "the time to spend (default 30)",
      VALUE("S", "a number of seconds above 0", set_seconds) },
    { TAKES_TOLERANCE, "--tolerance", "the relative error allowed (default 1e-4, or 1e-2 with f16)",
      VALUE("E", "a number above 0", set_tolerance) },
    { TAKES_STAGE, "--stage", "what to print (default source)", VALUE(STAGES, NULL, set_stage) },
    { TAKES_REPORTS, "--launches", "a row for each launch in order, instead of for each kernel",
      FLAG(launches) },
    { TAKES_REPORTS, "--trace", "write a timeline for Perfetto", VALUE("FILE", NULL, set_trace) },
    { TAKES_REPORTS, "--html", "write a page with a timeline, a roofline plot and the kernels' source",
      VALUE("FILE", NULL, set_html) },
    { TAKES_CHECK, "--check", "test and time one device, which --device chooses, for a bug report",
      FLAG(check) },
    { TAKES_JSON, "--json", "print JSON", FLAG(json) },

    { TAKES_PICTURES, "--resize", "scale the shorter side to N, or both to HxW, before the centre crop",
      VALUE("N|HxW", "a size such as 256 or 480x640", set_resize) },
    { TAKES_PICTURES, "--mean", "subtract this from values that run from 0 to 1",
      VALUE("R,G,B", "one number, or three as R,G,B", set_mean) },
    { TAKES_PICTURES, "--std", "then divide by this",
      VALUE("R,G,B", "one number above 0, or three as R,G,B", set_std) },
    { TAKES_PICTURES, "--normalize", "ImageNet's mean and std", VALUE("imagenet", NULL, set_normalize) },
    { TAKES_PICTURES, "--bgr", "order the channels blue, green, red", FLAG(pictures.bgr) },

    { TAKES_COMMON, "--device", "a device's index or part of its name (default: the best GPU)",
      VALUE("INDEX|TEXT", NULL, set_device) },
    { TAKES_COMMON, "--precision", "f16 stores halves and sums in float (default f32)",
      VALUE(PRECISIONS, NULL, set_precision) },
    { TAKES_COMMON, "--start", "full waits for the final kernels before the first run (default quick)",
      VALUE(STARTS, NULL, set_start) },
    { TAKES_COMMON, "--storage", "where tensors live (default auto)", VALUE(STORAGES, NULL, set_storage) },
    { TAKES_COMMON, "--portable", "use nothing but standard OpenCL", FLAG(device.portable) },
    { TAKES_COMMON, "--target", "compile as for a kind of device, such as mali, intel-xmx or minimal",
      VALUE("PROFILE", TARGETS, set_target) },
    { TAKES_COMMON, "--shape", "an input's open dimensions, or the size of one by its name",
      VALUE("NAME=1x3x224x224", "NAME= and up to 8 dimensions, such as x=1x3x224x224", set_shape) },
    { TAKES_COMMON, "--cache", "where programs and tuning are kept (default ~/.cache/texelrt)",
      VALUE("DIR|off", NULL, set_cache) },
    { TAKES_COMMON, "--tune", "tune for this long first", VALUE("SECONDS", "a number of seconds", set_tune) },
    { TAKES_COMMON, "--dump", "write the source of each program to this folder",
      VALUE("DIR", NULL, set_dump) },
    { TAKES_COMMON, "--anonymous", "give kernels meaningless names", FLAG(device.anonymous) },
    { TAKES_COMMON, "--verbose", "print each step of compiling and tuning on stderr", FLAG(verbose) },
    { TAKES_COMMON, "--help", "print this text", FLAG(help) },
};

/* ---- Parsing ---- */

static const option_spec *find_spec(const char *word, size_t length, unsigned groups)
{
    for (size_t i = 0; i < COUNT(specs); i++)
        if (specs[i].group & groups && strlen(specs[i].name) == length &&
            !memcmp(specs[i].name, word, length))
            return &specs[i];
    return NULL;
}

static bool refuse_option(const char *word, size_t length, const char *command, unsigned groups)
{
    suggestion nearest = { .typed = word, .length = length };
    for (size_t i = 0; i < COUNT(specs); i++)
        if (specs[i].group & groups)
            suggestion_consider(&nearest, specs[i].name);
    return fail("%s has no option %.*s%s", command, (int)length, word, suggestion_phrase(&nearest).text);
}

/* Takes the option at words[*at], and moves `*at` to its value if that is a word of its own. */
static bool parse_option(int count, char **words, int *at, const char *command, unsigned groups, options *out)
{
    const char *word = strcmp(words[*at], "-h") == 0 ? "--help" : words[*at];
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : NULL;
    const option_spec *spec = find_spec(word, length, groups);
    if (!spec)
        return refuse_option(word, length, command, groups);
    if (!spec->form) {
        *(bool *)((char *)out + spec->flag) = true;
        return !value || fail("%s takes no value", spec->name);
    }
    if (!value && *at + 1 < count && strncmp(words[*at + 1], "--", 2) != 0)
        value = words[++*at];
    const char *expected = spec->expected ? spec->expected : spec->form;
    if (!value || !*value)
        return fail("%s needs a value: %s", spec->name, expected);
    return spec->set(out, value) || fail("%s takes %s, not '%s'", spec->name, expected, value);
}

bool options_parse(int count, char **words, const char *command, unsigned groups, options *out)
{
    *out = (options){ .device.size = sizeof out->device };
    word_list *lists[] = { &out->inputs, &out->outputs, &out->shapes, &out->dims };
    for (size_t i = 0; i < COUNT(lists); i++) {
        lists[i]->at = (const char **)calloc((size_t)count + 1, sizeof(const char *));
        if (!lists[i]->at)
            return fail_memory();
    }
    bool options_ended = false;
    for (int at = 0; at < count && !out->help; at++) {
        if (!options_ended && strcmp(words[at], "--") == 0) {
            options_ended = true;
        } else if (!options_ended && words[at][0] == '-') {
            if (!parse_option(count, words, &at, command, groups, out))
                return false;
        } else if (groups & TAKES_MODEL && !out->model) {
            out->model = words[at];
        } else {
            return fail("unexpected argument '%s'%s", words[at],
                        groups & TAKES_INPUTS ? "; an input file goes after -i" : "");
        }
    }
    tx_error err;
    if (!out->help && !out->has_precision && tx_default_precision(&out->precision, &err) != TX_OK)
        return fail("%s", err.text);
    return out->help || out->model || !(groups & TAKES_MODEL) || fail("%s needs a MODEL file", command);
}

void options_release(options *opts)
{
    free((void *)opts->inputs.at);
    free((void *)opts->outputs.at);
    free((void *)opts->shapes.at);
    free((void *)opts->dims.at);
}

void options_describe(const char *title, unsigned groups)
{
    bool titled = false;
    for (size_t i = 0; i < COUNT(specs); i++) {
        if (!(specs[i].group & groups))
            continue;
        if (!titled)
            printf("\n%s:\n", title);
        titled = true;
        char usage[64];
        snprintf(usage, sizeof usage, "%s %s", specs[i].name, specs[i].form ? specs[i].form : "");
        printf("  %-28s %s\n", usage, specs[i].help);
    }
}
