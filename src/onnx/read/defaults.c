/* Inputs that have a default. Each is a constant until it is required, which changes what else is constant,
 * so a session that overrides one does that to a copy of the model. */
#include "onnx/read/loader.h"

#include <stdlib.h>

const tx_port_info *tx_model_optional_input(const tx_model *model, size_t index)
{
    return model && index < model->optional_inputs.count ? &model->optional_inputs.at[index] : NULL;
}

tx_status tx_model_require_input(tx_model *model, const char *name, tx_error *err)
{
    if (!model || !name)
        return tx_fail(err, TX_MISUSE, "tx_model_require_input: an argument is NULL");
    tx_onnx_graph *graph = model->graph;
    tx_onnx_definition *definition = tx_onnx_find(graph, name);
    if (definition && definition->as_input)
        return TX_OK;
    if (!definition || !definition->fallback)
        return tx_fail(err, TX_MISUSE, "the model has no input '%.100s'", name);
    tx_onnx_use use = { definition->name, definition };
    if (!TX_APPEND(&model->arena, &graph->inputs, use))
        return tx_fail_memory(err);
    if (!TX_APPEND(&model->arena, &graph->input_ports,
                   model->optional_inputs.at[definition->as_optional - 1])) {
        graph->inputs.count--;
        return tx_fail_memory(err);
    }
    definition->as_input = graph->inputs.count;
    definition->initializer = NULL;
    tx_onnx_mark_constants(graph);
    return TX_OK;
}

/* ---- Copies ---- */

/* Gives a list items of its own. A failure shows in the arena. */
#define DETACH(arena, list)                                                                                  \
    ((list)->at = tx_arena_copy(arena, (const void *)(list)->at, (list)->count * sizeof *(list)->at),        \
     (list)->capacity = (list)->count = (list)->at ? (list)->count : 0)

static tx_onnx_graph *copy_graph(tx_arena *arena, const tx_onnx_graph *from);

static tx_onnx_node *copy_node(tx_arena *arena, const tx_onnx_node *from)
{
    tx_onnx_node *node = TX_NEW(arena, tx_onnx_node, 1);
    if (!node)
        return NULL;
    *node = (tx_onnx_node){ .info = from->info,
                            .label = from->label,
                            .lowers = from->lowers,
                            .opset = from->opset,
                            .inputs = from->inputs,
                            .outputs = from->outputs,
                            .attributes = from->attributes };
    DETACH(arena, &node->inputs);
    DETACH(arena, &node->outputs);
    DETACH(arena, &node->attributes);
    for (size_t i = 0; i < node->attributes.count; i++)
        if (node->attributes.at[i].graph)
            node->attributes.at[i].graph = copy_graph(arena, node->attributes.at[i].graph);
    return node;
}

/* The copy is not linked. */
static tx_onnx_graph *copy_graph(tx_arena *arena, const tx_onnx_graph *from)
{
    tx_onnx_graph *graph = TX_NEW(arena, tx_onnx_graph, 1);
    if (!graph)
        return NULL;
    graph->initializers = from->initializers;
    graph->output_ports = from->output_ports;
    for (size_t i = 0; i < from->inputs.count; i++)
        if (!from->inputs.at[i].definition->fallback)
            (void)TX_APPEND(arena, &graph->input_ports, from->input_ports.at[i]);
    for (size_t i = 0; i < from->nodes.count; i++)
        (void)TX_APPEND(arena, &graph->nodes, copy_node(arena, from->nodes.at[i]));
    return graph;
}

/* What was done to the original after loading. */
static tx_status repeat_changes(tx_model *model, const tx_onnx_graph *from, tx_error *err)
{
    for (size_t i = 0; i < from->outputs.count; i++)
        model->graph->outputs.at[i].definition->is_watched = from->outputs.at[i].definition->is_watched;
    for (size_t i = 0; i < from->inputs.count; i++)
        TX_TRY(tx_model_require_input(model, from->inputs.at[i].name, err));
    return TX_OK;
}

void tx_onnx_start_copy(tx_model *model, const tx_model *original)
{
    *model = (tx_model){ .original = original,
                         .info = original->info,
                         .opset = original->opset,
                         .definition_count = original->random_state != NULL,
                         .random_state = original->random_state,
                         .has_host_steps = original->has_host_steps };
    model->graph = copy_graph(&model->arena, original->graph);
    for (size_t i = 0; model->graph && i < original->optional_inputs.count; i++)
        (void)TX_APPEND(&model->arena, &model->graph->input_ports, original->optional_inputs.at[i]);
}

static tx_status fill_copy(tx_model *model, const tx_model *original, tx_error *err)
{
    tx_onnx_start_copy(model, original);
    tx_onnx_loader loader = { .wire = { .err = err }, .model = model };
    if (tx_onnx_loader_ok(&loader))
        tx_onnx_link(&loader);
    return tx_onnx_loader_ok(&loader) ? repeat_changes(model, original->graph, err) : loader.wire.status;
}

tx_status tx_model_copy(const tx_model *original, tx_model **out, tx_error *err)
{
    tx_model *model = malloc(sizeof *model);
    tx_status status = model ? fill_copy(model, original, err) : tx_fail_memory(err);
    if (status == TX_OK)
        *out = model;
    else
        tx_model_destroy(model);
    return status;
}
