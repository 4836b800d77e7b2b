/* Lowers a whole model on stand-ins for its inputs, and goes on past the nodes that fail.
 *
 * While all sizes are the model's own, any failure counts. Once a size or an element has been guessed, only
 * those count that follow from attributes and types. The results of a node that failed are guessed from what
 * the file declares, and a node that reads a value of unknown type is not tried. */
#include "onnx/import/rehearse.h"

#include "onnx/import/importer.h"
#include "onnx/import/schema.h"

#include <stdlib.h>

/* For an open axis other than the first. Most networks can halve it as often as they want. */
enum { GUESSED_SIZE = 64 };

/* A graph that has failed is made anew, at a cost in proportion to the model. */
enum { MOST_GRAPHS = 1024 };

typedef struct {
    tx_importer importer;
    tx_segment segment;
    tx_arena arena;
    size_t graphs;
    tx_shape *shapes; /* by definition; the type is undefined if it is unknown, or no tensor */
    bool is_guessing, has_doubles;

    tx_refusal_fn *refused;
    void *context;
    size_t last_refused;
    tx_status status; /* of the first refusal, or of a lack of memory */
    tx_error *err, cause;
} rehearsal;

static void refuse(rehearsal *r, const tx_onnx_node *node, tx_status status)
{
    if (r->status == TX_OK || status == TX_NO_MEMORY)
        r->status = tx_fail(r->err, status, "%s", r->cause.text);
    if (node && r->refused && status != TX_NO_MEMORY && r->last_refused != node->index)
        r->refused(r->context, r->last_refused = node->index, r->cause.text);
}

/* ---- Stand-ins ---- */

static tx_value *admit(void *context, const tx_onnx_definition *definition)
{
    rehearsal *r = context;
    const tx_shape *shape = &r->shapes[definition->id];
    if (shape->type == TX_UNDEFINED)
        return NULL;
    const tx_dims dims = tx_shape_dims(r->importer.graph->pool, shape);
    return tx_graph_input(r->importer.graph, definition->name, shape->type, &dims);
}

static const tx_expr *guess_element(void *context, const tx_value *input, int64_t position)
{
    (void)position;
    rehearsal *r = context;
    r->is_guessing = true;
    return tx_number(r->importer.graph->pool, tx_dtype_computed(input->type), 1);
}

/* `like` may be NULL. Its shape gives the dimensions where the file does not. */
static void guess_shape(rehearsal *r, const tx_onnx_definition *definition, const tx_onnx_definition *like)
{
    const tx_port_info *declared = definition->declared;
    tx_shape shape = declared && declared->shape.rank ? declared->shape
                     : like                           ? r->shapes[like->id]
                                                      : (tx_shape){ 0 };
    shape.type = declared ? declared->shape.type : TX_UNDEFINED;
    r->is_guessing |= !declared || declared->shape.rank == 0; /* a declared scalar takes any shape */
    for (uint32_t axis = 0; axis < shape.rank; axis++) {
        r->is_guessing |= shape.dims[axis] < 0;
        if (shape.dims[axis] < 0)
            shape.dims[axis] = axis ? GUESSED_SIZE : 1;
    }
    r->shapes[definition->id] = shape;
}

static void guess_results(rehearsal *r, const tx_onnx_node *node)
{
    const tx_onnx_definition *first = node->inputs.count ? node->inputs.at[0].definition : NULL;
    r->is_guessing = true;
    for (size_t i = 0; i < node->outputs.count; i++) {
        const tx_onnx_definition *definition = node->outputs.at[i].definition;
        if (!definition)
            continue;
        guess_shape(r, definition, first);
        r->importer.values[definition->id] = node->constant_depth ? admit(r, definition) : NULL;
    }
}

static void note_results(rehearsal *r, const tx_onnx_node *node)
{
    for (size_t i = 0; i < node->outputs.count; i++) {
        const tx_onnx_definition *definition = node->outputs.at[i].definition;
        const tx_value *value = definition ? r->importer.values[definition->id] : NULL;
        if (!value)
            continue;
        tx_shape *shape = &r->shapes[definition->id];
        *shape = (tx_shape){ .type = value->type, .rank = value->shape.rank };
        for (uint32_t axis = 0; axis < shape->rank; axis++)
            shape->dims[axis] = tx_hint(r->importer.graph->pool, value->shape.at[axis]);
    }
}

static bool renew_graph(rehearsal *r)
{
    tx_importer_close(&r->importer);
    tx_arena_release(&r->arena);
    tx_graph *graph = r->importer.graph = tx_graph_create(&r->arena);
    if (!graph || tx_importer_open(&r->importer, NULL) != TX_OK) {
        refuse(r, NULL, tx_fail_memory(&r->cause));
        return false;
    }
    graph->ask = guess_element;
    graph->ask_context = r;
    r->is_guessing |= r->graphs++ > 0;
    return true;
}

/* ---- Nodes ---- */

static bool knows_inputs(const rehearsal *r, const tx_onnx_node *node)
{
    for (size_t i = 0; i < node->reads.count; i++)
        if (!node->reads.at[i]->initializer && r->shapes[node->reads.at[i]->id].type == TX_UNDEFINED)
            return false;
    return true;
}

/* The host does arithmetic on sizes, which a short list may be once they are guessed. */
static bool is_double_on_device(const rehearsal *r, const tx_onnx_definition *definition)
{
    if (!definition || r->shapes[definition->id].type != TX_FLOAT64 || tx_onnx_is_constant(definition))
        return false;
    const tx_shape *shape = &r->shapes[definition->id];
    const tx_value *value = r->importer.values[definition->id];
    bool may_be_sizes = r->is_guessing && shape->rank <= 1 && shape->dims[0] <= TX_MAX_RANK;
    return !may_be_sizes && !(value && value->kind == TX_VALUE_CONSTANT);
}

static void check_doubles(rehearsal *r, const tx_onnx_node *node)
{
    bool needs_them = false;
    for (size_t i = 0; i < node->inputs.count; i++)
        needs_them |= is_double_on_device(r, node->inputs.at[i].definition);
    for (size_t i = 0; i < node->outputs.count; i++)
        needs_them |= is_double_on_device(r, node->outputs.at[i].definition);
    if (needs_them)
        refuse(r, node,
               tx_fail(&r->cause, TX_UNSUPPORTED, "node '%s' (%s): it needs float64, which this device lacks",
                       node->label, node->info.op_type));
}

static tx_status lower(rehearsal *r, const tx_onnx_node *node)
{
    r->importer.has_stopped = r->importer.is_ruled_out = false;
    r->segment.step.operation = TX_HOST_NONE;
    return tx_import_node(&r->importer, node);
}

static bool try_node(rehearsal *r, const tx_onnx_node *node)
{
    tx_importer *importer = &r->importer;
    tx_status status = lower(r, node);
    if (importer->has_stopped && r->segment.step.operation == TX_HOST_NONE) { /* a segment would start here */
        for (size_t i = 0; i < node->reads.count; i++) {
            const tx_value *value = importer->values[node->reads.at[i]->id];
            if (value && value->kind != TX_VALUE_CONSTANT && !tx_onnx_is_constant(node->reads.at[i]))
                importer->values[node->reads.at[i]->id] = NULL;
        }
        r->is_guessing = true;
        status = lower(r, node);
    }
    bool is_certain = importer->is_ruled_out || !r->is_guessing || status == TX_NO_MEMORY;
    if (status != TX_OK && !importer->has_stopped && is_certain)
        refuse(r, node, status);
    return status == TX_OK;
}

static void walk(rehearsal *r, const tx_onnx_graph *graph);

/* Which branch is taken, and with what sizes a body runs, only a run can tell. */
static void walk_subgraphs(rehearsal *r, const tx_onnx_node *node)
{
    for (size_t i = 0; i < node->attributes.count; i++) {
        if (node->attributes.at[i].graph) {
            r->is_guessing = true;
            walk(r, node->attributes.at[i].graph);
        }
    }
}

static void visit(rehearsal *r, const tx_onnx_node *node)
{
    bool is_known =
        tx_node_check_operator(node, NULL) == TX_OK && tx_node_check_attributes(node, NULL) == TX_OK;
    bool is_steered = is_known && node->info.on_host;
    if (is_steered)
        walk_subgraphs(r, node);
    if (!r->importer.values)
        return;
    bool is_tried = is_known && node->lowers->lower != tx_lower_if && knows_inputs(r, node);
    bool is_lowered = is_tried && try_node(r, node);
    if (is_lowered)
        note_results(r, node);
    if (tx_graph_status(r->importer.graph, NULL) != TX_OK && !renew_graph(r))
        return;
    if (!is_lowered)
        guess_results(r, node);
    if (is_known && !r->has_doubles && node->lowers->lower != tx_lower_on_host && !node->constant_depth)
        check_doubles(r, node);
}

static void walk(rehearsal *r, const tx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        guess_shape(r, graph->inputs.at[i].definition, NULL);
    for (size_t i = 0; i < graph->initializers.count; i++)
        r->shapes[tx_onnx_find(graph, graph->initializers.at[i]->name)->id] =
            graph->initializers.at[i]->shape;
    for (size_t i = 0; i < graph->nodes.count && r->importer.values && r->graphs < MOST_GRAPHS; i++)
        if (graph->nodes.at[i]->needed)
            visit(r, graph->nodes.at[i]);
}

static void check_names(rehearsal *r, const tx_model *model)
{
    for (size_t i = 0; i < model->nodes.count; i++) {
        const tx_onnx_node *node = model->nodes.at[i];
        tx_status status = tx_node_check_operator(node, &r->cause);
        status = status == TX_OK ? tx_node_check_attributes(node, &r->cause) : status;
        if (status != TX_OK)
            refuse(r, node, status);
    }
}

static void check_inputs(rehearsal *r, const tx_onnx_ports *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->at[i].shape.type == TX_UNDEFINED)
            refuse(r, NULL, tx_onnx_check_port(&ports->at[i], &ports->at[i].shape, &r->cause));
}

tx_status tx_model_rehearse(const tx_model *model, bool has_doubles, tx_refusal_fn *refused, void *context,
                            tx_error *err)
{
    rehearsal r = { .shapes = calloc(model->definition_count, sizeof(tx_shape)),
                    .is_guessing = model->optional_inputs.count > 0,
                    .has_doubles = has_doubles,
                    .refused = refused,
                    .context = context,
                    .last_refused = SIZE_MAX,
                    .err = err };
    if (!r.shapes)
        return tx_fail_memory(err);
    r.importer = (tx_importer){
        .model = model, .segment = &r.segment, .admit = admit, .context = &r, .err = &r.cause
    };
    if (model->random_state)
        r.shapes[model->random_state->id] = tx_random_state_shape();
    check_names(&r, model);
    check_inputs(&r, &model->graph->input_ports);
    if (renew_graph(&r))
        walk(&r, model->graph);
    tx_importer_close(&r.importer);
    tx_arena_release(&r.arena);
    free(r.shapes);
    return r.status;
}
