/* texelrt inspect: what a model takes, gives and is made of. Needs no device. */
#include "commands/commands.h"
#include "commands/readiness.h"
#include "support/print.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    size_t count;
} operator_use;

typedef struct {
    operator_use *operators; /* the most used first */
    size_t operator_count, node_count, unsupported_count;
    char **reasons; /* why each node is unsupported, or NULL */
    bool lacks_memory;
} census;

static int by_name(const void *left, const void *right)
{
    return strcmp(((const operator_use *)left)->name, ((const operator_use *)right)->name);
}

static int by_falling_count(const void *left, const void *right)
{
    const operator_use *a = left, *b = right;
    return a->count == b->count ? by_name(a, b) : a->count > b->count ? -1 : 1;
}

static void note_refusal(void *context, size_t node, const char *reason)
{
    census *found = context;
    if (found->reasons[node])
        return;
    found->reasons[node] = strdup(reason);
    found->lacks_memory |= !found->reasons[node];
    found->unsupported_count++;
}

static bool take_census(const tx_model *model, census *out)
{
    size_t nodes = 0, distinct = 0;
    while (tx_model_node(model, nodes))
        nodes++;
    operator_use *uses = calloc(nodes + 1, sizeof *uses);
    *out = (census){ uses, .node_count = nodes, .reasons = (char **)calloc(nodes + 1, sizeof(char *)) };
    if (!uses || !out->reasons || tx_model_check(model, NULL, note_refusal, out, NULL) == TX_NO_MEMORY ||
        out->lacks_memory)
        return fail_memory();
    for (size_t i = 0; i < nodes; i++)
        uses[i] = (operator_use){ tx_model_node(model, i)->op_type, 1 };
    qsort(uses, nodes, sizeof *uses, by_name);
    for (size_t i = 0; i < nodes; i++) {
        if (distinct && by_name(&uses[distinct - 1], &uses[i]) == 0)
            uses[distinct - 1].count++;
        else
            uses[distinct++] = uses[i];
    }
    qsort(uses, distinct, sizeof *uses, by_falling_count);
    out->operator_count = distinct;
    return true;
}

/* An open dimension is its name, if it has one. */
static void print_dims(const tx_port_info *info, bool json)
{
    if (!info->has_shape) {
        fputs(json ? "null" : "any shape", stdout);
        return;
    }
    putchar('[');
    for (uint32_t i = 0; i < info->shape.rank; i++) {
        fputs(i ? ", " : "", stdout);
        if (info->shape.dims[i] >= 0)
            printf("%" PRId64, info->shape.dims[i]);
        else if (!info->dim_names[i])
            fputs(json ? "null" : "?", stdout);
        else if (json)
            print_json_string(stdout, info->dim_names[i]);
        else
            print_text(stdout, info->dim_names[i]);
    }
    putchar(']');
}

typedef const tx_port_info *port_getter(const tx_model *model, size_t index);

static void print_ports(const tx_model *model, const char *heading, port_getter *get)
{
    int width = 0;
    for (size_t i = 0; get(model, i); i++)
        if (text_width(get(model, i)->name) > width)
            width = text_width(get(model, i)->name);
    printf("\n%s\n", heading);
    for (size_t i = 0; get(model, i); i++) {
        const tx_port_info *info = get(model, i);
        fputs("  ", stdout);
        print_padded(info->name, width);
        printf("  %s ", tx_dtype_name(info->shape.type));
        print_dims(info, false);
        putchar('\n');
    }
}

enum { TEXT_FIELDS = 6 };

static tx_property text_field(const tx_model_info *info, size_t index)
{
    const tx_property fields[TEXT_FIELDS] = {
        { .key = "producer_name", .value = info->producer_name },
        { .key = "producer_version", .value = info->producer_version },
        { .key = "domain", .value = info->domain },
        { .key = "description", .value = info->description },
        { .key = "graph_name", .value = info->graph_name },
        { .key = "graph_description", .value = info->graph_description },
    };
    return fields[index];
}

/* Every file has an IR version and a name for its graph. */
static bool has_metadata(const tx_model *model)
{
    const tx_model_info *info = tx_model_get_info(model);
    return tx_model_property(model, 0) || info->has_version || *info->producer_name ||
           *info->producer_version || *info->domain || *info->description || *info->graph_description;
}

static void print_property(tx_property property)
{
    fputs("  ", stdout);
    print_text(stdout, property.key);
    fputs(": ", stdout);
    print_text(stdout, property.value);
    putchar('\n');
}

static void print_metadata(const tx_model *model)
{
    const tx_model_info *info = tx_model_get_info(model);
    printf("\nmetadata\n  ir_version: %" PRId64 "\n", info->ir_version);
    if (info->has_version)
        printf("  version: %" PRId64 "\n", info->version);
    for (size_t i = 0; i < TEXT_FIELDS; i++)
        if (*text_field(info, i).value)
            print_property(text_field(info, i));
    if (tx_model_property(model, 0))
        puts("\nproperties");
    for (size_t i = 0; tx_model_property(model, i); i++)
        print_property(*tx_model_property(model, i));
}

/* With `reasons` the unsupported nodes are listed, and without them those on the host. */
static bool is_listed(const tx_model *model, char *const *reasons, size_t node)
{
    return reasons ? reasons[node] != NULL : tx_model_node(model, node)->on_host;
}

static void print_nodes(const tx_model *model, const char *heading, char *const *reasons)
{
    for (size_t i = 0, listed = 0; tx_model_node(model, i); i++) {
        const tx_node_info *node = tx_model_node(model, i);
        if (!is_listed(model, reasons, i))
            continue;
        if (!listed++)
            printf("\n%s\n", heading);
        printf("  node %zu: ", i);
        print_text(stdout, node->op_type);
        fputs(*node->name ? " '" : "", stdout);
        print_text(stdout, node->name);
        puts(*node->name ? "'" : "");
        if (reasons && node->supported) {
            fputs("    ", stdout);
            print_text(stdout, reasons[i]);
            putchar('\n');
        }
    }
}

static void print_report(const job *work, const census *found)
{
    printf("opset %" PRId64 ", %zu nodes, %zu unsupported\n", tx_model_opset(work->model), found->node_count,
           found->unsupported_count);
    print_readiness(work->model);
    print_ports(work->model, "inputs", tx_model_input);
    if (tx_model_optional_input(work->model, 0))
        print_ports(work->model, "optional inputs", tx_model_optional_input);
    print_ports(work->model, "outputs", tx_model_output);
    if (has_metadata(work->model))
        print_metadata(work->model);
    puts("\noperators");
    for (size_t i = 0; i < found->operator_count; i++) {
        printf("%6zu  ", found->operators[i].count);
        print_text(stdout, found->operators[i].name);
        putchar('\n');
    }
    print_nodes(work->model, "nodes that the host steers, or whose sizes it reads back", NULL);
    print_nodes(work->model, "unsupported nodes", found->reasons);
}

static void print_ports_json(const tx_model *model, const char *key, port_getter *get)
{
    printf("  \"%s\": [", key);
    for (size_t i = 0; get(model, i); i++) {
        const tx_port_info *info = get(model, i);
        printf("%s\n    {\"name\": ", i ? "," : "");
        print_json_string(stdout, info->name);
        printf(", \"type\": \"%s\", \"shape\": ", tx_dtype_name(info->shape.type));
        print_dims(info, true);
        putchar('}');
    }
    puts("\n  ],");
}

static void print_property_json(const char *before, tx_property property)
{
    fputs(before, stdout);
    print_json_string(stdout, property.key);
    fputs(": ", stdout);
    print_json_string(stdout, property.value);
}

static void print_metadata_json(const tx_model *model)
{
    const tx_model_info *info = tx_model_get_info(model);
    printf("  \"metadata\": {\n    \"ir_version\": %" PRId64 ",\n    \"version\": ", info->ir_version);
    if (info->has_version)
        printf("%" PRId64, info->version);
    else
        fputs("null", stdout);
    for (size_t i = 0; i < TEXT_FIELDS; i++)
        print_property_json(",\n    ", text_field(info, i));
    fputs(",\n    \"properties\": {", stdout);
    for (size_t i = 0; tx_model_property(model, i); i++)
        print_property_json(i ? ", " : "", *tx_model_property(model, i));
    puts("}\n  },");
}

static void print_nodes_json(const tx_model *model, const char *key, char *const *reasons)
{
    printf("  \"%s\": [", key);
    size_t listed = 0;
    for (size_t i = 0; tx_model_node(model, i); i++) {
        const tx_node_info *node = tx_model_node(model, i);
        if (!is_listed(model, reasons, i))
            continue;
        printf("%s\n    {\"index\": %zu, \"name\": ", listed++ ? "," : "", i);
        print_json_string(stdout, node->name);
        fputs(", \"op_type\": ", stdout);
        print_json_string(stdout, node->op_type);
        putchar('}');
    }
    fputs(listed ? "\n  ]" : "]", stdout);
}

static void print_report_json(const job *work, const census *found)
{
    printf("{\n  \"opset\": %" PRId64 ",\n  \"nodes\": %zu,\n", tx_model_opset(work->model),
           found->node_count);
    fputs("  \"ready_for\": ", stdout);
    print_readiness_json(work->model);
    puts(",");
    print_ports_json(work->model, "inputs", tx_model_input);
    if (tx_model_optional_input(work->model, 0))
        print_ports_json(work->model, "optional_inputs", tx_model_optional_input);
    print_ports_json(work->model, "outputs", tx_model_output);
    if (has_metadata(work->model))
        print_metadata_json(work->model);
    fputs("  \"operators\": {", stdout);
    for (size_t i = 0; i < found->operator_count; i++) {
        fputs(i ? ", " : "", stdout);
        print_json_string(stdout, found->operators[i].name);
        printf(": %zu", found->operators[i].count);
    }
    puts("},");
    print_nodes_json(work->model, "on_host", NULL);
    puts(",");
    print_nodes_json(work->model, "unsupported", found->reasons);
    puts("\n}");
}

bool command_inspect(job *work)
{
    census found = { 0 };
    bool ok = job_load(work) && take_census(work->model, &found);
    if (ok)
        (work->opts->json ? print_report_json : print_report)(work, &found);
    for (size_t i = 0; found.reasons && i < found.node_count; i++)
        free(found.reasons[i]);
    free((void *)found.reasons);
    free(found.operators);
    return ok;
}
