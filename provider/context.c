/* The library reads and writes compiled models as files, so one that is embedded passes through a temporary
 * one. */
#include "context.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const char temporary_name[] = "embedded.texelrt";

bool context_is_own(reader *r, const OrtNode *node)
{
    return strcmp(node_text(r, node, ort.Node_GetOperatorType), "EPContext") == 0 &&
           strcmp(find_attribute(r, node, "source", ORT_OP_ATTR_STRING).data, PROVIDER_NAME) == 0;
}

static size_t folder_length(const char *path)
{
    size_t length = strlen(path);
    while (length && !strchr(PATH_SEPARATORS, path[length - 1]))
        length--;
    return length;
}

static OrtStatus *name_temporary(char folder[MAX_PATH_BYTES], char path[MAX_PATH_BYTES])
{
    if (system_make_temporary_folder(folder) && system_join(folder, temporary_name, path))
        return NULL;
    return ort_fail(ORT_FAIL, "cannot make a temporary folder for an embedded model: %s", strerror(errno));
}

/* ---- Loading ---- */

static OrtStatus *write_file(const char *path, attribute contents)
{
    FILE *file = system_open(path, "wb");
    bool is_written = file && fwrite(contents.data, 1, contents.size, file) == contents.size;
    if (file && fclose(file) == 0 && is_written)
        return NULL;
    return ort_fail(ORT_FAIL, "cannot write '%s': %s", path, strerror(errno));
}

static OrtStatus *find_file(const char *model, const char *name, char path[MAX_PATH_BYTES])
{
    bool leaves = !*name || strchr("/\\", *name) || strchr(name, ':');
    for (const char *part = name; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        leaves |= length == 2 && strncmp(part, "..", 2) == 0;
        part += length;
    }
    if (leaves)
        return ort_fail(ORT_INVALID_GRAPH,
                        "the compiled model '%.200s' must be a relative path inside the model's folder",
                        name);
    if (!*model)
        return ort_fail(ORT_INVALID_ARGUMENT,
                        "a model from memory needs ep.context_file_path to find '%.200s'", name);
    if (snprintf(path, MAX_PATH_BYTES, "%.*s%s", (int)folder_length(model), model, name) >= MAX_PATH_BYTES)
        return ort_fail(ORT_INVALID_GRAPH, "the path of '%.200s' is too long", name);
    return NULL;
}

void context_load(reader *r, const provider *p, const OrtGraph *graph, const OrtNode *node, exported *out)
{
    const attribute mode = find_attribute(r, node, "embed_mode", ORT_OP_ATTR_INT);
    const attribute contents = find_attribute(r, node, "ep_cache_context", ORT_OP_ATTR_STRING);
    const char *model = graph_model_path(r, graph);
    char path[MAX_PATH_BYTES], folder[MAX_PATH_BYTES] = "";
    if (mode.size && *(const int64_t *)mode.data == 0)
        (void)reader_ok(r, find_file(*model || !p->opts.context_path ? model : p->opts.context_path,
                                     contents.data, path));
    else if (reader_ok(r, name_temporary(folder, path)))
        (void)reader_ok(r, write_file(path, contents));
    tx_error err;
    if (!r->status && tx_model_load_compiled(path, &out->model, &err) != TX_OK)
        (void)reader_ok(r, ort_fail(ORT_INVALID_GRAPH, "%s", err.text));
    if (*folder)
        system_remove_temporary(folder, temporary_name);
    if (!p->opts.trusts_compiled)
        tx_model_drop_code(out->model);
}

/* ---- Writing ---- */

static bool has_dimension(const tx_model *model, const char *name)
{
    const tx_port_info *input;
    for (size_t i = 0; (input = tx_model_input(model, i)); i++) {
        size_t length = strlen(input->name);
        if (strncmp(name, input->name, length) == 0 && name[length] == ':')
            return true;
        for (uint32_t axis = 0; axis < input->shape.rank; axis++)
            if (input->dim_names[axis] && strcmp(input->dim_names[axis], name) == 0)
                return true;
    }
    return false;
}

/* NAME=MIN..MAX or NAME=N. It ends the name in place. */
static bool parse_range(char *text, tx_dim_range *out)
{
    char *equals = strrchr(text, '='), *end;
    if (!equals)
        return false;
    *equals = '\0';
    out->name = text + strspn(text, " ");
    out->min = out->max = strtoll(equals + 1, &end, 10);
    const char *last = equals + 1;
    if (end > last && strncmp(end, "..", 2) == 0)
        out->max = strtoll(last = end + 2, &end, 10);
    return end > last && !*end;
}

static tx_compile_options read_ranges(reader *r, const char *given, const tx_model *only_for)
{
    size_t length = given ? strlen(given) : 0;
    char *text = reader_allocate(r, length + 2, 1);
    tx_dim_range *ranges = reader_allocate(r, length + 1, sizeof *ranges);
    tx_compile_options settings = { .size = sizeof settings, .dims = ranges };
    if (!given || !text || !ranges)
        return settings;
    memcpy(text, given, length + 1);
    for (char *next; *text && !r->status; text = next) {
        next = text + strcspn(text, ",");
        *next++ = '\0';
        if (!parse_range(text, &ranges[settings.dim_count]))
            (void)reader_ok(
                r, ort_fail(ORT_INVALID_ARGUMENT,
                            "the option dims is '%.200s', but must be like batch=1..32,length=128", given));
        else if (!only_for || has_dimension(only_for, ranges[settings.dim_count].name))
            settings.dim_count++;
    }
    return settings;
}

/* Beside the EPContext model, and named after it. */
static OrtStatus *name_file(const provider *p, const char *model, char path[MAX_PATH_BYTES])
{
    const char *given = p->opts.context_path, *like = given && *given ? given : model;
    if (!*like)
        return ort_fail(ORT_INVALID_ARGUMENT,
                        "a model from memory needs ep.context_file_path, or ep.context_embed_mode");
    const char *dot = strrchr(like + folder_length(like), '.');
    if (snprintf(path, MAX_PATH_BYTES, "%.*s%s_%zu.texelrt", (int)(dot ? (size_t)(dot - like) : strlen(like)),
                 like, like == model ? "_ctx" : "", p->contexts_written) >= MAX_PATH_BYTES)
        return ort_fail(ORT_INVALID_ARGUMENT, "the path '%.200s' is too long", like);
    return NULL;
}

static attribute read_file(reader *r, const char *path)
{
    FILE *file = system_open(path, "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    void *data = size > 0 && size < INT_MAX ? reader_allocate(r, (size_t)size, 1) : NULL;
    if (!data || fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, (size_t)size, file) != (size_t)size)
        (void)reader_ok(r, ort_fail(ORT_FAIL, "cannot embed the compiled model, which must be under 2 GiB"));
    if (file)
        (void)fclose(file);
    return (attribute){ "ep_cache_context", ORT_OP_ATTR_STRING, data, r->status ? 0 : (size_t)size };
}

static attribute text_attribute(const char *name, const char *text)
{
    return (attribute){ name, ORT_OP_ATTR_STRING, text, strlen(text) };
}

static const char **names_of(reader *r, value_list values)
{
    const char **names = reader_allocate(r, values.count, sizeof(void *));
    for (size_t i = 0; names && i < values.count; i++)
        names[i] = value_name(r, values.at[i]);
    return names;
}

/* ONNX Runtime finds the node by the fused one's name. */
static void make_node(reader *r, const provider *p, const OrtNode *fused, attribute contents, OrtNode **out)
{
    const int64_t mode = p->opts.embeds_context;
    const char *name = node_text(r, fused, ort.Node_GetName);
    const attribute wanted[] = { contents,
                                 { "embed_mode", ORT_OP_ATTR_INT, &mode, 1 },
                                 text_attribute("source", PROVIDER_NAME),
                                 text_attribute("partition_name", name),
                                 text_attribute("ep_sdk_version", tx_version()) };
    enum { COUNT = sizeof wanted / sizeof *wanted };
    OrtOpAttr *made[COUNT] = { 0 };
    for (size_t i = 0; i < COUNT && !r->status; i++)
        (void)reader_ok(r, ort.CreateOpAttr(wanted[i].name, wanted[i].data, (int)wanted[i].size,
                                            wanted[i].type, &made[i]));
    const value_list inputs = node_inputs(r, fused), outputs = node_outputs(r, fused);
    const char **input_names = names_of(r, inputs), **output_names = names_of(r, outputs);
    if (!r->status)
        (void)reader_ok(r, ort.CreateNode("EPContext", "com.microsoft", name, input_names, inputs.count,
                                          output_names, outputs.count, made, COUNT, out));
    for (size_t i = 0; i < COUNT; i++) /* it has set those that it took to NULL */
        if (made[i])
            ort.ReleaseOpAttr(made[i]);
}

void context_write(reader *r, provider *p, const OrtGraph *graph, const OrtNode *fused, kernel *k,
                   bool is_alone, OrtNode **out)
{
    if (!ort.CreateNode || !out) {
        (void)reader_ok(r, ort_fail(ORT_FAIL, "this build of ONNX Runtime cannot write an EPContext model"));
        return;
    }
    const tx_compile_options settings = read_ranges(r, p->opts.dims, is_alone ? NULL : k->source.model);
    char path[MAX_PATH_BYTES], folder[MAX_PATH_BYTES] = "";
    tx_error err;
    if (reader_ok(r, p->opts.embeds_context ? name_temporary(folder, path)
                                            : name_file(p, graph_model_path(r, graph), path)))
        (void)reader_ok(r, ort_status_of(tx_session_compile(k->session, &settings, path, &err), &err));
    tx_meter_clear(&k->meter);
    p->contexts_written++;
    if (!r->status)
        make_node(r, p, fused,
                  *folder ? read_file(r, path)
                          : text_attribute("ep_cache_context", path + folder_length(path)),
                  out);
    if (*folder)
        system_remove_temporary(folder, temporary_name);
}
