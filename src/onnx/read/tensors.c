/* The tensors inside a model's main graph, and making them outputs. */
#include "onnx/lowering/lowering.h"
#include "onnx/ops/flow.h"
#include "onnx/read/loader.h"

/* Where there are sequences, what the host makes or passes on may be one. */
static bool gives_tensors(const tx_model *model, const tx_onnx_node *node)
{
    if (!node->lowers || node->constant_depth || tx_second_half(node->lowers))
        return false;
    return !model->has_host_steps ||
           (node->lowers->lower != tx_lower_on_host && node->lowers->lower != tx_lower_if &&
            node->lowers->lower != tx_lower_identity);
}

void tx_onnx_list_tensors(tx_model *model)
{
    for (size_t i = 0; i < model->graph->nodes.count; i++) {
        const tx_onnx_node *node = model->graph->nodes.at[i];
        for (size_t k = 0; k < node->outputs.count; k++) {
            tx_onnx_definition *definition = node->outputs.at[k].definition;
            if (!definition || !definition->needed || !gives_tensors(model, node))
                continue;
            tx_tensor_info tensor = { definition->name, &node->info, node->label };
            definition->is_listed = true;
            (void)TX_APPEND(&model->arena, &model->tensors, tensor);
        }
    }
}

const tx_tensor_info *tx_model_tensor(const tx_model *model, size_t index)
{
    return model && index < model->tensors.count ? &model->tensors.at[index] : NULL;
}

tx_status tx_model_add_output(tx_model *model, const char *name, tx_error *err)
{
    if (!model || !name)
        return tx_fail(err, TX_MISUSE, "tx_model_add_output: an argument is NULL");
    tx_onnx_definition *definition = tx_onnx_find(model->graph, name);
    if (!definition || !definition->is_listed)
        return tx_fail(err, TX_MISUSE, "the model computes no tensor '%s' on the way to its outputs", name);
    if (definition->last_read == SIZE_MAX)
        return TX_OK;
    tx_onnx_graph *graph = model->graph;
    tx_onnx_use use = { definition->name, definition };
    tx_port_info port = { .name = definition->name };
    if (!TX_APPEND(&model->arena, &graph->outputs, use))
        return tx_fail_memory(err);
    if (!TX_APPEND(&model->arena, &graph->output_ports, port)) {
        graph->outputs.count--;
        return tx_fail_memory(err);
    }
    definition->last_read = SIZE_MAX;
    definition->is_watched = true;
    definition->as_output = graph->outputs.count;
    return TX_OK;
}
