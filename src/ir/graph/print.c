/* A graph as text: its inputs, its constants, its nodes and its outputs. */
#include "ir/graph/internal.h"

#include <stdlib.h>

static void print_name(tx_text *text, const char *name)
{
    for (; *name; name++) /* names come from the model, and dumps go to terminals */
        tx_text_append(text, (unsigned char)*name < ' ' || *name == 0x7f ? "?" : name, 1);
}

static void print_value(tx_text *text, const char *role, const tx_value *value)
{
    tx_text_add(text, "%s t%u: %s", role, (unsigned)value->id, tx_dtype_name(value->type));
    tx_dims_print(text, &value->shape);
    if (value->stored != value->type)
        tx_text_add(text, " stored as %s", tx_dtype_name(value->stored));
    tx_text_add(text, " ");
    tx_layout_print(text, &value->layout, value->shape.rank);
    if (value->name) {
        tx_text_add(text, " '");
        print_name(text, value->name);
        tx_text_add(text, "'");
    }
    tx_text_add(text, "\n");
}

static void print_kind(tx_text *text, const tx_node *node)
{
    static const char *const kinds[] = { "map",       "reduce", "contract", "norm",
                                         "attention", "recur",  "suppress", "custom" };
    static const char *const reductions[] = {
        "sum", "product", "min", "max", "first_arg_min", "last_arg_min", "first_arg_max", "last_arg_max"
    };
    static const char *const norms[] = { "softmax", "log_softmax", "layer", "rms" };
    const tx_attention *a = &node->attention;
    tx_text_add(text, "%s", node->check ? "check" : kinds[node->kind]);
    if (node->kind == TX_NODE_REDUCE)
        tx_text_add(text, " %s", reductions[node->reduce]);
    bool has_norm = node->kind == TX_NODE_NORM || node->is_normalised;
    if (has_norm)
        tx_text_add(text, " %s", norms[node->norm]);
    if (has_norm && node->norm >= TX_NORM_LAYER)
        tx_text_add(text, " epsilon=%g", node->epsilon);
    if (node->partner)
        tx_text_add(text, " pairs=i%u", (unsigned)node->paired_axis);
    if (node->kind == TX_NODE_ATTENTION)
        tx_text_add(text, " query=i%d column=i%d key=i%d depth=i%d%s", a->query, a->column, a->key, a->depth,
                    a->zero_masked_rows ? " zero_masked_rows" : "");
}

static void print_heading(tx_text *text, const tx_node *node)
{
    print_kind(text, node);
    tx_text_add(text, " ");
    tx_dims_print(text, &node->axes);
    tx_text_add(text, "%s", node->inner ? " over" : "");
    for (uint32_t axis = 0; axis < node->axes.rank; axis++)
        if (node->inner >> axis & 1)
            tx_text_add(text, " i%u", (unsigned)axis);
    for (size_t i = 0; i < node->origins.count; i++) {
        tx_text_add(text, "%s", i ? ", " : "  # ");
        print_name(text, node->origins.at[i]);
    }
    tx_text_add(text, "\n");
}

static void print_node(tx_text *text, const tx_node *node)
{
    static const char *const plain[] = { "a", "b", "c", "d" }, *const attention[] = {
        "q", "k", "v", "score", "first key", "last key", "is solid"
    };
    print_heading(text, node);
    for (uint32_t i = 0; i < TX_MAX_OPERANDS && node->operands[i]; i++) {
        tx_text_add(text, "    %s = ", (node->kind == TX_NODE_ATTENTION ? attention : plain)[i]);
        tx_expr_print(text, node->operands[i]);
        tx_text_add(text, "\n");
    }
    for (uint32_t i = 0; i < node->store_count; i++) {
        const tx_store *store = &node->stores[i];
        tx_text_add(text, "    t%u", (unsigned)store->value->id);
        tx_dims_print(text, &store->index);
        tx_text_add(text, " = ");
        tx_expr_print(text, store->expr);
        tx_text_add(text, "\n");
        print_value(text, "    gives", store->value);
    }
}

static void mark_loaded(void *context, const tx_expr *load)
{
    ((bool *)context)[load->value.i] = true;
}

static void print_constants(tx_text *text, const tx_graph *graph)
{
    bool *loaded = calloc(graph->values.count, sizeof *loaded);
    if (!loaded) {
        text->failed = true;
        return;
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.at[i])
            tx_node_visit_loads(graph, graph->nodes.at[i], mark_loaded, loaded);
    for (size_t i = 0; i < graph->values.count; i++)
        if (loaded[i] && graph->values.at[i]->kind == TX_VALUE_CONSTANT)
            print_value(text, "constant", graph->values.at[i]);
    free(loaded);
}

void tx_graph_print(tx_text *text, const tx_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        print_value(text, "input", graph->inputs.at[i]);
    print_constants(text, graph);
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.at[i])
            print_node(text, graph->nodes.at[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        print_value(text, "output", graph->outputs.at[i]);
}
