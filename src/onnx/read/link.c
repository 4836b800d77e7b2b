/* Resolves the names in a model, puts producers before their readers, and marks what the outputs need. */
#include "onnx/ops/flow.h"
#include "onnx/read/loader.h"

/* Constants are lowered on demand, by recursion. */
enum { MAX_CONSTANT_DEPTH = 64 };

typedef struct name_scope {
    tx_onnx_loader *loader;
    struct name_scope *outer;
    tx_onnx_graph *graph;
    tx_onnx_node *reader; /* the node whose names are being resolved; NULL for the graph's outputs */
} name_scope;

tx_onnx_definition *tx_onnx_find(const tx_onnx_graph *graph, const char *name)
{
    return tx_names_find(&graph->definitions, tx_bytes_of(name));
}

static tx_onnx_definition *define(name_scope *scope, tx_onnx_definition definition)
{
    tx_model *model = scope->loader->model;
    if (tx_onnx_find(scope->graph, definition.name)) {
        tx_wire_fail(&scope->loader->wire, TX_MALFORMED, "tensor '%s' is defined twice", definition.name);
        return NULL;
    }
    definition.id = model->definition_count++;
    tx_onnx_definition *made = TX_NEW(&model->arena, tx_onnx_definition, 1);
    if (made)
        *made = definition;
    tx_names_add(&model->arena, &scope->graph->definitions, tx_bytes_of(definition.name), made);
    return made;
}

static void offer_as_input(tx_model *model, tx_onnx_definition *definition, const tx_port_info *port)
{
    if (model->info.ir_version < TX_IR_WITH_DEFAULTS || definition->fallback)
        return;
    (void)TX_APPEND(&model->arena, &model->optional_inputs, *port);
    definition->fallback = definition->initializer;
    definition->as_optional = model->optional_inputs.count;
}

static void define_sources(name_scope *scope, tx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->initializers.count; i++) {
        const tx_onnx_tensor *tensor = graph->initializers.at[i];
        define(scope, (tx_onnx_definition){ .name = tensor->name, .initializer = tensor });
    }
    size_t kept = 0;
    for (size_t i = 0; i < graph->input_ports.count; i++) {
        tx_port_info port = graph->input_ports.at[i];
        tx_onnx_definition *earlier = tx_onnx_find(graph, port.name);
        if (earlier && earlier->initializer) {
            if (!scope->outer)
                offer_as_input(scope->loader->model, earlier, &port);
            continue;
        }
        tx_onnx_use input = { port.name, define(scope, (tx_onnx_definition){ .name = port.name }) };
        (void)TX_APPEND(&scope->loader->model->arena, &graph->inputs, input);
        graph->input_ports.at[kept++] = port;
    }
    graph->input_ports.count = kept;
}

static void define_results(name_scope *scope, tx_onnx_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        tx_onnx_use *output = &node->outputs.at[i];
        if (output->name[0])
            output->definition =
                define(scope, (tx_onnx_definition){ .name = output->name, .producer = node });
    }
}

/* A name from an outer graph counts as read by the node that holds the subgraph. */
static tx_onnx_definition *resolve(name_scope *scope, const char *name)
{
    for (; scope; scope = scope->outer) {
        tx_onnx_definition *definition = tx_onnx_find(scope->graph, name);
        if (!definition)
            continue;
        if (scope->reader) {
            (void)TX_APPEND(&scope->loader->model->arena, &scope->reader->reads, definition);
        } else {
            definition->needed = true;
            definition->last_read = SIZE_MAX;
        }
        return definition;
    }
    return NULL;
}

static void link_graph(tx_onnx_loader *loader, tx_onnx_graph *graph, name_scope *outer);

static void resolve_node(name_scope *scope, tx_onnx_node *node)
{
    scope->reader = node;
    for (size_t i = 0; i < node->inputs.count; i++) {
        tx_onnx_use *input = &node->inputs.at[i];
        if (!input->name[0])
            continue;
        input->definition = resolve(scope, input->name);
        if (!input->definition)
            tx_wire_fail(&scope->loader->wire, TX_MALFORMED, "node '%s' (%s): its input '%s' is not defined",
                         node->label, node->info.op_type, input->name);
    }
    for (size_t i = 0; i < node->attributes.count; i++)
        if (node->attributes.at[i].graph)
            link_graph(scope->loader, node->attributes.at[i].graph, scope);
    scope->reader = NULL;
}

static void resolve_outputs(name_scope *scope, tx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->output_ports.count; i++) {
        const char *name = graph->output_ports.at[i].name;
        tx_onnx_use output = { name, resolve(scope, name) };
        if (!output.definition)
            tx_wire_fail(&scope->loader->wire, TX_MALFORMED, "output '%s' is not defined", name);
        (void)TX_APPEND(&scope->loader->model->arena, &graph->outputs, output);
    }
}

/* Depth first, with a stack of our own because chains can be long. Nodes already in order stay so. */
static void sort_nodes(tx_onnx_loader *loader, tx_onnx_graph *graph)
{
    tx_onnx_node **sorted = TX_NEW(&loader->model->arena, tx_onnx_node *, graph->nodes.count);
    tx_onnx_node **stack = TX_NEW(&loader->model->arena, tx_onnx_node *, graph->nodes.count);
    if (!sorted || !stack)
        return;
    size_t done = 0, depth = 0;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.at[i]->mark == TX_UNSORTED)
            stack[depth++] = graph->nodes.at[i];
        while (depth > 0) {
            tx_onnx_node *node = stack[depth - 1];
            node->mark = TX_SORTING;
            if (node->reads_visited == node->reads.count) {
                node->mark = TX_SORTED;
                sorted[done++] = stack[--depth];
                continue;
            }
            const tx_onnx_definition *read = node->reads.at[node->reads_visited++];
            if (!read->producer || read->producer->mark == TX_SORTED)
                continue;
            if (read->producer->mark == TX_SORTING) {
                tx_wire_fail(&loader->wire, TX_MALFORMED, "node '%s' (%s): its input '%s' is part of a cycle",
                             node->label, node->info.op_type, read->name);
                return;
            }
            stack[depth++] = read->producer;
        }
    }
    graph->nodes.at = sorted;
    graph->nodes.capacity = done;
}

static void mark_needed(tx_onnx_graph *graph)
{
    for (size_t i = graph->nodes.count; i-- > 0;) {
        tx_onnx_node *node = graph->nodes.at[i];
        for (size_t k = 0; k < node->outputs.count; k++)
            node->needed |= node->outputs.at[k].definition && node->outputs.at[k].definition->needed;
        for (size_t k = 0; node->needed && k < node->reads.count; k++) {
            tx_onnx_definition *read = node->reads.at[k];
            read->last_read = read->needed ? read->last_read : i;
            read->needed = true;
        }
    }
}

static uint32_t constant_depth(const tx_onnx_node *node)
{
    if (!node->lowers || tx_node_is_flow(node))
        return 0;
    uint32_t depth = 1;
    for (size_t i = 0; i < node->inputs.count; i++) {
        const tx_onnx_definition *input = node->inputs.at[i].definition;
        if (input && !tx_onnx_is_constant(input))
            return 0;
        if (input && input->producer && input->producer->constant_depth >= depth)
            depth = input->producer->constant_depth + 1;
    }
    return depth <= MAX_CONSTANT_DEPTH ? depth : 0;
}

void tx_onnx_mark_constants(const tx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        tx_onnx_node *node = graph->nodes.at[i];
        node->constant_depth = constant_depth(node);
        for (size_t k = 0; k < node->attributes.count; k++)
            if (node->attributes.at[k].graph)
                tx_onnx_mark_constants(node->attributes.at[k].graph);
    }
}

static void declare(const tx_onnx_graph *graph, const tx_onnx_ports *ports)
{
    for (size_t i = 0; i < ports->count; i++) {
        tx_onnx_definition *definition = tx_onnx_find(graph, ports->at[i].name);
        if (definition && !definition->declared)
            definition->declared = &ports->at[i];
    }
}

static void link_graph(tx_onnx_loader *loader, tx_onnx_graph *graph, name_scope *outer)
{
    name_scope scope = { loader, outer, graph, NULL };
    graph->id = loader->model->graphs.count;
    (void)TX_APPEND(&loader->model->arena, &loader->model->graphs, graph);
    define_sources(&scope, graph);
    for (size_t i = 0; i < graph->nodes.count; i++)
        define_results(&scope, graph->nodes.at[i]);
    declare(graph, &graph->input_ports);
    declare(graph, &graph->inner_ports);
    declare(graph, &graph->output_ports);
    for (size_t i = 0; i < graph->nodes.count && tx_onnx_loader_ok(loader); i++)
        resolve_node(&scope, graph->nodes.at[i]);
    if (tx_onnx_loader_ok(loader))
        resolve_outputs(&scope, graph);
    if (tx_onnx_loader_ok(loader))
        sort_nodes(loader, graph);
    mark_needed(graph);
}

static void number_ports(const tx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        graph->inputs.at[i].definition->as_input = i + 1;
    for (size_t i = graph->outputs.count; i > 0; i--)
        graph->outputs.at[i - 1].definition->as_output = i;
}

void tx_onnx_link(tx_onnx_loader *loader)
{
    if (loader->model->graph->output_ports.count == 0)
        tx_wire_fail(&loader->wire, TX_MALFORMED, "the graph has no outputs");
    else
        link_graph(loader, loader->model->graph, NULL);
    if (!tx_onnx_loader_ok(loader))
        return;
    tx_onnx_mark_constants(loader->model->graph);
    number_ports(loader->model->graph);
}
