/* Gives each node its operator, and halves those whose results have sizes that depend on data. */
#include "onnx/ops/flow.h"
#include "onnx/read/loader.h"

/* The host cannot evaluate a recurrence or count for a second half, so a later lowering may have to wait for
 * them. Random numbers are no constants. */
bool tx_node_is_flow(const tx_onnx_node *node)
{
    return node->info.on_host || node->lowers->lower == tx_lower_recurrent || tx_node_is_random(node);
}

static void add_second_half(tx_model *model, tx_onnx_graph *graph, tx_onnx_node *first,
                            const tx_operator *entry)
{
    tx_arena *arena = &model->arena;
    tx_onnx_node *second = tx_arena_copy(arena, first, sizeof *first);
    if (!second)
        return;
    second->lowers = entry;
    second->inputs = first->outputs = (tx_onnx_uses){ 0 };
    for (int i = 0; i < TX_HALFWAY_VALUES; i++) {
        tx_onnx_use halfway = { .name = tx_arena_format(arena, "%.100s (node %zu, halfway %d)", first->label,
                                                        model->nodes.count, i) };
        (void)TX_APPEND(arena, &first->outputs, halfway);
        (void)TX_APPEND(arena, &second->inputs, halfway);
    }
    for (size_t i = 0; i < first->inputs.count; i++)
        (void)TX_APPEND(arena, &second->inputs, first->inputs.at[i]);
    (void)TX_APPEND(arena, &graph->nodes, second);
}

void tx_onnx_add_node(tx_model *model, tx_onnx_graph *graph, tx_onnx_node *node, int64_t opset)
{
    node->lowers = tx_operator_find(node->info.op_type, opset);
    node->opset = opset;
    node->info.supported = node->lowers && opset >= node->lowers->since;
    (void)TX_APPEND(&model->arena, &graph->nodes, node);
    if (!node->lowers)
        return;
    const tx_operator *second = tx_second_half(node->lowers);
    node->info.on_host =
        second || node->lowers->lower == tx_lower_on_host || node->lowers->lower == tx_lower_if;
    model->has_host_steps |= node->lowers->lower == tx_lower_on_host;
    if (tx_node_is_random(node) && !model->random_state) {
        const tx_onnx_definition state = { .name = "random state", .id = model->definition_count++ };
        model->random_state = tx_arena_copy(&model->arena, &state, sizeof state);
    }
    for (size_t i = 0; second && i < node->attributes.count; i++)
        node->attributes.at[i].graph = NULL; /* it has no use for one, and both halves would link it */
    if (second)
        add_second_half(model, graph, node, second);
}
