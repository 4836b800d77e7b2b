/* Walks a model's nodes, checks each against the operator table, and calls its lowering. */
#include "onnx/import.h"

#include "onnx/lowering.h"

/* Room for the optional inputs and outputs of any operator. */
enum { FEWEST_SLOTS = 8 };

struct tx_importer {
    const tx_model *model;
    tx_graph *graph;
    tx_value **values; /* by definition */
    tx_error *err;
};

static tx_status find_value(struct tx_importer *importer, const tx_onnx_definition *definition,
                            tx_value **out)
{
    tx_value **value = &importer->values[definition->id];
    const tx_onnx_tensor *tensor = definition->initializer;
    if (!*value && tensor) {
        if (tensor->unsupported)
            return tx_fail(importer->err, TX_UNSUPPORTED, "tensor '%s': %s", tensor->name,
                           tensor->unsupported);
        *value = tx_graph_constant(importer->graph, &tensor->shape, tensor->data);
        TX_TRY(tx_graph_status(importer->graph, importer->err));
        (*value)->name = tensor->name;
    }
    *out = *value;
    return TX_OK;
}

static tx_status keep_outputs(tx_lowering *l)
{
    for (size_t i = 0; i < l->output_count; i++) {
        if (!tx_wants_output(l, i))
            continue;
        const tx_onnx_definition *definition = l->node->outputs.at[i].definition;
        tx_value *value = l->out[i];
        if (!value)
            return tx_decline(l, "output %zu ('%s') is not supported", i, definition->name);
        TX_TRY(tx_check_rank(l, value->shape.rank));
        if (!value->name)
            value->name = definition->name;
        l->importer->values[definition->id] = value;
    }
    return TX_OK;
}

static tx_status lower_node(struct tx_importer *importer, const tx_onnx_node *node)
{
    tx_graph *graph = importer->graph;
    const tx_operator *entry = node->lowers;
    tx_lowering l = {
        .graph = graph,
        .pool = graph->pool,
        .opset = importer->model->opset,
        .variant = entry->variant,
        .in = TX_NEW(graph->arena, tx_value *, node->inputs.count + FEWEST_SLOTS),
        .out = TX_NEW(graph->arena, tx_value *, node->outputs.count + FEWEST_SLOTS),
        .input_count = node->inputs.count,
        .output_count = node->outputs.count,
        .node = node,
        .importer = importer,
        .err = importer->err,
    };
    if (!l.in || !l.out)
        return tx_fail_memory(l.err);
    for (size_t i = 0; i < l.input_count; i++)
        if (node->inputs.at[i].definition)
            TX_TRY(find_value(importer, node->inputs.at[i].definition, &l.in[i]));
    TX_TRY(tx_check_inputs(&l, entry->inputs));
    if (entry->most_outputs && l.output_count > (size_t)entry->most_outputs)
        return tx_refuse(&l, "it has %zu outputs, but gives at most %d", l.output_count, entry->most_outputs);

    graph->origin = node->label;
    tx_status status = entry->lower(&l);
    TX_TRY(tx_lowering_status(&l));
    return status == TX_OK ? keep_outputs(&l) : status;
}

static tx_status lower_nodes(struct tx_importer *importer, const tx_onnx_graph *source)
{
    for (size_t i = 0; i < source->nodes.count; i++) {
        const tx_onnx_node *node = source->nodes.at[i];
        tx_status status = node->needed ? lower_node(importer, node) : TX_OK;
        if (status != TX_OK)
            return tx_fail_within(importer->err, status, "node '%s' (%s)", node->label, node->info.op_type);
    }
    return TX_OK;
}

/* Only the branch taken is lowered, under a guard if the condition depends on a size. */
tx_status tx_lower_if(tx_lowering *l)
{
    const tx_expr *condition;
    TX_TRY(tx_host_scalar(l, 0, &condition));
    const char *name = tx_holds(l->pool, condition) ? "then_branch" : "else_branch";
    const tx_onnx_attribute *branch = tx_attribute(l, name);
    if (!branch || !branch->graph)
        return tx_refuse(l, "attribute %s must be a graph", name);
    if (branch->graph->inputs.count > 0 || branch->graph->outputs.count != l->output_count)
        return tx_refuse(l, "%s must have no inputs and %zu outputs", name, l->output_count);
    TX_TRY(lower_nodes(l->importer, branch->graph));
    for (size_t i = 0; i < l->output_count; i++)
        TX_TRY(find_value(l->importer, branch->graph->outputs.at[i].definition, &l->out[i]));
    return TX_OK;
}

static tx_status add_output(struct tx_importer *importer, const tx_onnx_use *output, tx_dtype declared)
{
    tx_value *value;
    TX_TRY(find_value(importer, output->definition, &value));
    if (declared != TX_UNDEFINED && declared != value->type)
        return tx_fail(importer->err, TX_MALFORMED, "it is declared as %s, but computed as %s",
                       tx_dtype_name(declared), tx_dtype_name(value->type));
    const tx_onnx_node *producer = output->definition->producer;
    importer->graph->origin = producer ? producer->label : output->name;
    tx_graph_output(importer->graph, output->name, value);
    return tx_graph_status(importer->graph, importer->err);
}

tx_status tx_model_import(const tx_model *model, tx_graph *graph, tx_error *err)
{
    const tx_onnx_graph *source = model->graph;
    TX_TRY(tx_graph_status(graph, err));
    TX_TRY(tx_model_check_operators(model, err));
    if (graph->inputs.count != source->inputs.count)
        return tx_fail(err, TX_MISUSE, "the model has %zu inputs, not %zu", source->inputs.count,
                       graph->inputs.count);
    struct tx_importer importer = { model, graph, TX_NEW(graph->arena, tx_value *, model->definition_count),
                                    err };
    if (!importer.values)
        return tx_fail_memory(err);
    for (size_t i = 0; i < source->inputs.count; i++)
        importer.values[source->inputs.at[i].definition->id] = graph->inputs.at[i];
    TX_TRY(lower_nodes(&importer, source));
    for (size_t i = 0; i < source->outputs.count; i++) {
        tx_status status =
            add_output(&importer, &source->outputs.at[i], source->output_ports.at[i].shape.type);
        if (status != TX_OK)
            return tx_fail_within(err, status, "output '%s'", source->outputs.at[i].name);
    }
    return TX_OK;
}
