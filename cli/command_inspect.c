/* texelrt inspect: what a model takes, gives and is made of. Needs no device. */
#include "commands.h"
#include "print.h"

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

static bool take_census(const tx_model *model, census *out)
{
    size_t nodes = 0, distinct = 0, unsupported = 0;
    for (; tx_model_node(model, nodes); nodes++)
        unsupported += !tx_model_node(model, nodes)->supported;
    operator_use *uses = calloc(nodes + 1, sizeof *uses);
    if (!uses)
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
    *out = (census){ uses, distinct, nodes, unsupported };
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

static void print_ports(const port_list *ports)
{
    int width = 0;
    for (size_t i = 0; i < ports->count; i++)
        if (text_width(ports->at[i].info->name) > width)
            width = text_width(ports->at[i].info->name);
    printf("\n%ss\n", ports->kind);
    for (size_t i = 0; i < ports->count; i++) {
        const tx_port_info *info = ports->at[i].info;
        fputs("  ", stdout);
        print_padded(info->name, width);
        printf("  %s ", tx_dtype_name(info->shape.type));
        print_dims(info, false);
        putchar('\n');
    }
}

typedef bool node_test(const tx_node_info *node);

static bool is_unsupported(const tx_node_info *node)
{
    return !node->supported;
}

static bool is_on_host(const tx_node_info *node)
{
    return node->on_host;
}

static void print_nodes(const tx_model *model, const char *heading, node_test *is_listed)
{
    for (size_t i = 0, listed = 0; tx_model_node(model, i); i++) {
        const tx_node_info *node = tx_model_node(model, i);
        if (!is_listed(node))
            continue;
        if (!listed++)
            printf("\n%s\n", heading);
        printf("  node %zu: ", i);
        print_text(stdout, node->op_type);
        fputs(*node->name ? " '" : "", stdout);
        print_text(stdout, node->name);
        puts(*node->name ? "'" : "");
    }
}

static void print_report(const job *work, const census *found)
{
    printf("opset %" PRId64 ", %zu nodes, %zu unsupported\n", tx_model_opset(work->model), found->node_count,
           found->unsupported_count);
    print_ports(&work->inputs);
    print_ports(&work->outputs);
    puts("\noperators");
    for (size_t i = 0; i < found->operator_count; i++) {
        printf("%6zu  ", found->operators[i].count);
        print_text(stdout, found->operators[i].name);
        putchar('\n');
    }
    print_nodes(work->model, "nodes that the host steers, or whose sizes it reads back", is_on_host);
    print_nodes(work->model, "unsupported nodes", is_unsupported);
}

static void print_ports_json(const port_list *ports)
{
    printf("  \"%ss\": [", ports->kind);
    for (size_t i = 0; i < ports->count; i++) {
        const tx_port_info *info = ports->at[i].info;
        printf("%s\n    {\"name\": ", i ? "," : "");
        print_json_string(stdout, info->name);
        printf(", \"type\": \"%s\", \"shape\": ", tx_dtype_name(info->shape.type));
        print_dims(info, true);
        putchar('}');
    }
    puts("\n  ],");
}

static void print_nodes_json(const tx_model *model, const char *key, node_test *is_listed)
{
    printf("  \"%s\": [", key);
    size_t listed = 0;
    for (size_t i = 0; tx_model_node(model, i); i++) {
        const tx_node_info *node = tx_model_node(model, i);
        if (!is_listed(node))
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
    print_ports_json(&work->inputs);
    print_ports_json(&work->outputs);
    fputs("  \"operators\": {", stdout);
    for (size_t i = 0; i < found->operator_count; i++) {
        fputs(i ? ", " : "", stdout);
        print_json_string(stdout, found->operators[i].name);
        printf(": %zu", found->operators[i].count);
    }
    puts("},");
    print_nodes_json(work->model, "on_host", is_on_host);
    puts(",");
    print_nodes_json(work->model, "unsupported", is_unsupported);
    puts("\n}");
}

bool command_inspect(job *work)
{
    census found;
    if (!job_load(work) || !take_census(work->model, &found))
        return false;
    (work->opts->json ? print_report_json : print_report)(work, &found);
    free(found.operators);
    return true;
}
