/* Halves the nodes whose results have sizes that depend on data, and reads the attributes of those that the
 * host performs. */
#include "onnx/flow.h"

#include "onnx/lowering.h"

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

static tx_status find_body(tx_lowering *l, const char *name, size_t inputs, size_t outputs,
                           const tx_onnx_graph **out)
{
    const tx_onnx_attribute *attribute = tx_attribute(l, name);
    if (!attribute || !attribute->graph)
        return tx_refuse(l, "attribute %s must be a graph", name);
    *out = attribute->graph;
    if ((*out)->inputs.count != inputs || (*out)->outputs.count != outputs)
        return tx_refuse(l, "%s must have %zu inputs and %zu outputs", name, inputs, outputs);
    return TX_OK;
}

static tx_status require_inputs_from(tx_lowering *l, size_t first)
{
    for (size_t i = first; i < l->input_count; i++)
        TX_TRY(tx_require_input(l, i));
    return TX_OK;
}

static tx_status check_carried(tx_lowering *l, size_t carried)
{
    if (l->output_count < carried)
        return tx_refuse(l, "it carries %zu values, but has %zu outputs", carried, l->output_count);
    return TX_OK;
}

static tx_status describe_loop(tx_lowering *l, tx_host_node *step)
{
    step->carried = l->input_count > 2 ? l->input_count - 2 : 0;
    TX_TRY(require_inputs_from(l, 2));
    TX_TRY(check_carried(l, step->carried));
    return find_body(l, "body", step->carried + 2, l->output_count + 1, &step->body);
}

static tx_status read_orders(tx_lowering *l, const char *axes_name, const char *directions_name, size_t count,
                             const tx_scan_order **out)
{
    tx_numbers axes, directions;
    TX_TRY(tx_attribute_ints(l, axes_name, &axes));
    TX_TRY(tx_attribute_ints(l, directions_name, &directions));
    if ((axes.given && axes.count != count) || (directions.given && directions.count != count))
        return tx_refuse(l, "attributes %s and %s must list %zu numbers", axes_name, directions_name, count);
    tx_scan_order *orders = TX_NEW(l->graph->arena, tx_scan_order, count);
    for (size_t i = 0; orders && i < count; i++)
        orders[i] = (tx_scan_order){ axes.given ? axes.at[i]->value.i : 0,
                                     directions.given && directions.at[i]->value.i != 0 };
    *out = orders;
    return tx_lowering_status(l);
}

static tx_status describe_scan(tx_lowering *l, tx_host_node *step)
{
    step->is_batched = l->opset < 9;
    size_t scanned = (size_t)tx_attribute_count(l, "num_scan_inputs", 0);
    if (l->input_count < scanned + step->is_batched)
        return tx_refuse(l, "num_scan_inputs=%zu is more than it has", scanned);
    step->carried = l->input_count - step->is_batched - scanned;
    TX_TRY(require_inputs_from(l, step->is_batched));
    TX_TRY(check_carried(l, step->carried));
    TX_TRY(read_orders(l, "scan_input_axes", step->is_batched ? "directions" : "scan_input_directions",
                       scanned, &step->reads));
    TX_TRY(read_orders(l, "scan_output_axes", "scan_output_directions", l->output_count - step->carried,
                       &step->writes));
    return find_body(l, "body", step->carried + scanned, l->output_count, &step->body);
}

tx_status tx_describe_host_step(tx_lowering *l, tx_host_operation operation, tx_host_node *step)
{
    *step = (tx_host_node){ .operation = operation, .node = l->node };
    switch (operation) {
    case TX_HOST_IF:
        TX_TRY(find_body(l, "then_branch", 0, l->output_count, &step->body));
        return find_body(l, "else_branch", 0, l->output_count, &step->otherwise);
    case TX_HOST_LOOP:
        return describe_loop(l, step);
    case TX_HOST_SCAN:
        return describe_scan(l, step);
    case TX_HOST_MAP:
        return find_body(l, "body", l->input_count, l->output_count, &step->body);
    case TX_HOST_SPLIT:
        step->has_own_axis = !l->in[1] && !tx_attribute_int(l, "keepdims", 1);
        break;
    case TX_HOST_CONCAT:
        TX_TRY(tx_require_attribute(l, "axis"));
        step->has_own_axis = tx_attribute_int(l, "new_axis", 0) != 0;
        break;
    default:
        break;
    }
    step->axis = tx_attribute_int(l, "axis", 0);
    return tx_lowering_status(l);
}
