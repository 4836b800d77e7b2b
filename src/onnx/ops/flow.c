/* Reads the attributes of the nodes that the host performs. Only the importer can lower them. */
#include "onnx/ops/flow.h"

#include "onnx/lowering/lowering.h"

static tx_status find_body(tx_lowering *l, const char *name, size_t inputs, size_t outputs,
                           const tx_onnx_graph **out)
{
    const tx_onnx_attribute *attribute = tx_attribute(l, name);
    if (!attribute || !attribute->graph)
        return tx_refuse_always(l, "attribute %s must be a graph", name);
    *out = attribute->graph;
    if ((*out)->inputs.count != inputs || (*out)->outputs.count != outputs)
        return tx_refuse_always(l, "%s must have %zu inputs and %zu outputs", name, inputs, outputs);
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
        return tx_refuse_always(l, "it carries %zu values, but has %zu outputs", carried, l->output_count);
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
        return tx_refuse_always(l, "attributes %s and %s must list %zu numbers", axes_name, directions_name,
                                count);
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
        return tx_refuse_always(l, "num_scan_inputs=%zu is more than it has", scanned);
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

tx_status tx_lower_on_host(tx_lowering *l)
{
    return l->services->stop_for_host(l, (tx_host_operation)l->variant);
}

tx_status tx_lower_if(tx_lowering *l)
{
    return l->services->take_branch(l);
}
