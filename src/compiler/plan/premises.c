/* What a plan supposes of the tensors that come into its segment: their shapes, and those elements that a
 * lowering has asked for. Numbers that have been seen to vary become symbols. */
#include "base/dtype.h"
#include "compiler/passes/passes.h"
#include "compiler/plan/plan.h"

#include <string.h>

/* Sizes 0 and 1 stay constants, since they change what operators mean. */
enum { SMALLEST_SYMBOL = 2, LARGEST_SYMBOL = 1 << 30 };

/* A symbol's range bounds indices, and lets kernels be chosen again when a size has changed much. The first
 * range ends at `top`, and each further one is `ratio` times as long. */
typedef struct {
    int64_t top, ratio;
} ranges;

/* A heavy axis has many elements for each index, as a batch of pictures has. Wide ranges are for numbers that
 * no warm-up foresees: those read from data, and the length of a cache, which passes through every size. */
static const ranges light_ranges = { 32, 2 }, heavy_ranges = { 4, 2 }, wide_ranges = { 64, 8 };
enum { HEAVY_ELEMENTS = 128 };

typedef struct {
    tx_plan *plan;
    const tx_plan_request *request;
    const tx_expr *symbols[TX_MAX_SYMBOLS];
    uint32_t symbol_count;
    tx_status status; /* of the first element that could not be read */
    tx_error error;
} inquiry;

/* Equal sizes share a symbol: they usually are the same thing, and the plan is refused for inputs where they
 * differ. */
static const tx_expr *size_for(inquiry *q, int64_t size, bool varies, ranges kind)
{
    tx_pool *pool = q->plan->graph->pool;
    if (!varies || q->request->is_exact || size < SMALLEST_SYMBOL || size > LARGEST_SYMBOL)
        return tx_int(pool, size);
    for (uint32_t i = 0; i < q->symbol_count; i++)
        if (q->plan->hints[i] == size)
            return q->symbols[i];
    if (q->symbol_count == TX_MAX_SYMBOLS)
        return tx_int(pool, size);
    int64_t lo = SMALLEST_SYMBOL, hi = kind.top;
    for (; hi < size; hi *= kind.ratio)
        lo = hi + 1;
    q->plan->hints[q->symbol_count] = size;
    return q->symbols[q->symbol_count++] = tx_symbol(pool, size, lo, hi);
}

/* An integer is kept as an int64: a constant, a symbol, or the negative of a symbol. */
static const tx_expr *number_for(inquiry *q, tx_dtype type, tx_element element)
{
    tx_pool *pool = q->plan->graph->pool;
    if (tx_dtype_is_float(type))
        return tx_const(pool, tx_dtype_computed(type), element.value);
    if (element.value.i < 0 && element.value.i >= -LARGEST_SYMBOL)
        return tx_unary(pool, TX_OP_NEG, size_for(q, -element.value.i, element.varies, wide_ranges));
    return size_for(q, element.value.i, element.varies, wide_ranges);
}

static const tx_expr *read_element(inquiry *q, const tx_premise *shape, int64_t position)
{
    const tx_surroundings *around = &q->request->surroundings;
    tx_element element;
    if (q->status != TX_OK)
        return NULL;
    q->status = around->element(around->context, shape->slot, position, &element, &q->error);
    if (q->status != TX_OK) {
        tx_error_prefix(&q->error, "tensor '%s'", shape->like->name);
        return NULL;
    }
    tx_dtype type = shape->like->type;
    tx_premise premise = { shape->slot, shape->like, position, number_for(q, type, element) };
    (void)TX_APPEND(&q->plan->arena, &q->plan->premises, premise);
    q->plan->reads_contents = true;
    return tx_cast(q->plan->graph->pool, tx_dtype_computed(type), premise.element);
}

static const tx_expr *ask(void *context, const tx_value *input, int64_t position)
{
    inquiry *q = context;
    for (size_t i = 0; i < q->plan->premises.count; i++) {
        const tx_premise *known = &q->plan->premises.at[i];
        if (known->like == input && known->element && known->position == position)
            return tx_cast(q->plan->graph->pool, tx_dtype_computed(input->type), known->element);
    }
    if (q->plan->arena.failed)
        return NULL;
    return read_element(q, &(tx_premise){ .slot = q->plan->segment.inputs.at[input->port], .like = input },
                        position);
}

/* Sizes are read at once, so that the arithmetic on them folds as it would within one segment. */
static tx_value *admit_sizes(inquiry *q, const tx_premise *shape, tx_value *input)
{
    tx_graph *graph = q->plan->graph;
    size_t count = (size_t)tx_hint(graph->pool, tx_dims_product(graph->pool, &input->shape));
    const tx_expr **elements = TX_NEW(graph->arena, const tx_expr *, count);
    for (size_t i = 0; elements && i < count; i++) {
        elements[i] = read_element(q, shape, (int64_t)i);
        if (!elements[i])
            return input;
    }
    return elements ? tx_graph_elements(graph, input->type, &input->shape, elements) : input;
}

static tx_value *admit(void *context, const tx_onnx_definition *definition)
{
    inquiry *q = context;
    tx_plan *plan = q->plan;
    const tx_surroundings *around = &q->request->surroundings;
    tx_outline outline = around->outline(around->context, definition->id);
    if (outline.shape.type == TX_UNDEFINED)
        return NULL;
    tx_dims dims = { .rank = outline.shape.rank };
    double elements = 1;
    for (uint32_t axis = 0; axis < dims.rank; axis++)
        elements *= (double)outline.shape.dims[axis];
    for (uint32_t axis = 0; axis < dims.rank; axis++) {
        int64_t size = outline.shape.dims[axis];
        ranges kind = elements >= HEAVY_ELEMENTS * (double)size ? heavy_ranges : light_ranges;
        dims.at[axis] = size_for(q, size, !outline.is_sizes && outline.varying >> axis & 1,
                                 q->request->has_growth || q->request->first > 0 ? wide_ranges : kind);
    }
    tx_value *input = tx_graph_input(plan->graph, definition->name, outline.shape.type, &dims);
    tx_premise premise = { .slot = definition->id, .like = input };
    (void)TX_APPEND(&plan->arena, &plan->segment.inputs, definition->id);
    (void)TX_APPEND(&plan->arena, &plan->premises, premise);
    return outline.is_sizes ? admit_sizes(q, &premise, input) : input;
}

/* The form of the segment's input or output of that number, inputs first. A model's outputs have the last
 * slots. Any other output gets new memory, whatever its slot now holds. */
static tx_form form_of(const tx_plan *plan, const tx_surroundings *around, size_t number)
{
    const tx_segment *segment = &plan->segment;
    bool is_input = number < segment->inputs.count;
    size_t slot = is_input ? segment->inputs.at[number] : segment->outputs.at[number - segment->inputs.count];
    return around->form && (is_input || slot >= plan->first_output_slot) ? around->form(around->context, slot)
                                                                         : (tx_form){ 0 };
}

static uint64_t hash_forms(const tx_plan *plan, const tx_surroundings *around)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < plan->segment.inputs.count + plan->segment.outputs.count; i++) {
        tx_form form = form_of(plan, around, i);
        hash = form.stored ? tx_form_hash(hash + i, &form) : hash;
    }
    return hash;
}

static tx_status take_forms(tx_plan *plan, const tx_surroundings *around, tx_error *err)
{
    const tx_graph *graph = plan->graph;
    for (size_t i = 0; i < graph->inputs.count + graph->outputs.count; i++) {
        bool is_input = i < graph->inputs.count;
        tx_value *port = is_input ? graph->inputs.at[i] : graph->outputs.at[i - graph->inputs.count];
        tx_form form = form_of(plan, around, i);
        if (!tx_take_form(port, &form))
            return tx_fail(err, TX_MISUSE, "output '%s' is %s of rank %u, unlike the tensor bound to it",
                           port->name, tx_dtype_name(port->type), (unsigned)port->shape.rank);
    }
    plan->forms = hash_forms(plan, around);
    return TX_OK;
}

tx_status tx_plan_import(tx_plan *plan, const tx_plan_request *request, tx_error *err)
{
    inquiry q = { .plan = plan, .request = request };
    plan->segment = (tx_segment){ .source = request->source, .first = request->first };
    plan->graph->ask = ask;
    plan->graph->ask_context = &q;
    tx_status status = tx_model_import(request->model, &plan->segment, plan->graph, admit, &q, err);
    plan->graph->ask = NULL;
    plan->graph->ask_context = NULL;
    if (q.status != TX_OK)
        return tx_fail(err, q.status, "%s", q.error.text);
    TX_TRY(status);
    plan->first_output_slot = request->model->definition_count;
    return take_forms(plan, &request->surroundings, err);
}

/* ---- Checking the premises against other tensors ---- */

/* A symbol takes the first number that it meets. */
static bool matches(const tx_expr *expected, int64_t number, int64_t *symbols)
{
    if (expected->op == TX_OP_CONST)
        return expected->value.i == number;
    if (number < expected->lo || number > expected->hi)
        return false;
    const tx_expr *symbol = expected;
    while (symbol->op != TX_OP_SYMBOL)
        symbol = symbol->args[!(symbol->args[0]->has & TX_HAS_SYMBOL)];
    if (symbols[symbol->value.i] == 0)
        symbols[symbol->value.i] = number < 0 ? -number : number;
    return tx_evaluate(expected, symbols).i == number;
}

static bool shape_holds(const tx_premise *premise, const tx_surroundings *around, int64_t *symbols)
{
    tx_shape shape = around->outline(around->context, premise->slot).shape;
    bool holds = shape.type == premise->like->type && shape.rank == premise->like->shape.rank;
    for (uint32_t axis = 0; holds && axis < shape.rank; axis++)
        holds = matches(premise->like->shape.at[axis], shape.dims[axis], symbols);
    return holds;
}

static bool element_holds(const tx_premise *premise, const tx_surroundings *around, int64_t *symbols)
{
    tx_element element;
    if (around->element(around->context, premise->slot, premise->position, &element, NULL) != TX_OK)
        return false;
    if (tx_dtype_is_float(premise->like->type)) /* by its bits, so that a NaN equals itself */
        return element.value.i == premise->element->value.i;
    return matches(premise->element, element.value.i, symbols);
}

bool tx_plan_accepts(const tx_plan *plan, const tx_surroundings *surroundings,
                     int64_t symbols[TX_MAX_SYMBOLS])
{
    memset(symbols, 0, TX_MAX_SYMBOLS * sizeof *symbols);
    for (size_t i = 0; i < plan->premises.count; i++) {
        const tx_premise *premise = &plan->premises.at[i];
        if (!(premise->element ? element_holds : shape_holds)(premise, surroundings, symbols))
            return false;
    }
    return plan->forms == hash_forms(plan, surroundings) && tx_guards_hold(plan->graph->pool, symbols);
}
