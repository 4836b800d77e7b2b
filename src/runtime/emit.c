/* Compiles a model without running it, and gives one stage as text. */
#include "compiler/plan/plan.h"
#include "runtime/device.h"
#include "runtime/options.h"

#include <stdlib.h>

static tx_status check_inputs(const tx_model *model, const tx_shape *inputs, size_t count, tx_error *err)
{
    if (count != tx_model_input_count(model))
        return tx_fail(err, TX_MISUSE, "the model has %zu inputs, but %zu shapes were given",
                       tx_model_input_count(model), count);
    for (size_t i = 0; i < count; i++) {
        size_t bytes;
        if (tx_shape_bytes(&inputs[i], &bytes, err) != TX_OK)
            return tx_fail_within(err, TX_MISUSE, "input '%s'", tx_model_input(model, i)->name);
        TX_TRY(tx_model_check_input(model, i, &inputs[i], err));
    }
    return TX_OK;
}

static tx_status choose_target(tx_plan_request *request, const tx_emit_options *options, tx_error *err)
{
    if (options->device) {
        request->target = tx_device_target(options->device);
        request->choice = tx_device_choice;
        request->choice_context = (void *)options->device; /* it has a lock of its own */
        return TX_OK;
    }
    if (!options->target)
        return tx_fail(err, TX_MISUSE, "tx_emit needs a device or a target");
    TX_TRY(tx_target_profile(options->target, &request->target, err));
    if (options->portable)
        tx_target_make_portable(&request->target);
    request->target.anonymous = options->anonymous;
    return TX_OK;
}

typedef struct {
    const tx_model *model;
    const tx_shape *shapes;
} given_inputs;

/* Inputs are defined one after another, except for those that were optional, which are listed last. */
static tx_outline outline_input(void *context, size_t slot)
{
    const given_inputs *given = context;
    if (given->model->random_state && slot == given->model->random_state->id)
        return (tx_outline){ .shape = tx_random_state_shape() };
    const tx_onnx_uses *inputs = &given->model->graph->inputs;
    for (size_t i = inputs->count; i-- > 0 && inputs->at[i].definition->fallback;)
        if (inputs->at[i].definition->id == slot)
            return (tx_outline){ .shape = given->shapes[i] };
    return (tx_outline){ .shape = given->shapes[slot - inputs->at[0].definition->id] };
}

static tx_status refuse_element(void *context, size_t slot, int64_t position, tx_element *out, tx_error *err)
{
    (void)context, (void)slot, (void)position, (void)out;
    return tx_fail(err, TX_UNSUPPORTED, "the kernels depend on its contents, which only a session has");
}

static tx_status print_stage(const tx_plan *plan, tx_stage stage, char **out, tx_error *err)
{
    tx_text text = { 0 };
    if (stage == TX_STAGE_GRAPH)
        tx_graph_print(&text, plan->graph);
    else if (stage == TX_STAGE_PLAN)
        tx_plan_print(&text, plan);
    else
        tx_plan_print_source(&text, plan);
    if (plan->segment.end < plan->segment.source->nodes.count)
        tx_text_add(&text, "\n/* This is the first segment. The others depend on what it computes. */\n");
    if (text.failed)
        tx_text_release(&text);
    else
        *out = text.data ? text.data : calloc(1, 1);
    return *out ? TX_OK : tx_fail_memory(err);
}

tx_status tx_emit(const tx_model *model, const tx_shape *inputs, size_t input_count,
                  const tx_emit_options *options, char **text, tx_error *err)
{
    if (text)
        *text = NULL;
    if (!model || !text || (!inputs && input_count))
        return tx_fail(err, TX_MISUSE, "tx_emit: the model, the shapes or `text` is NULL");
    tx_emit_options chosen;
    TX_TRY(tx_options_read(&chosen, sizeof chosen, options, err));
    TX_TRY(tx_options_check_modes(chosen.precision, chosen.storage, err));
    if ((unsigned)chosen.stage > TX_STAGE_PLAN)
        return tx_fail(err, TX_MISUSE, "stage %d is unknown", (int)chosen.stage);
    TX_TRY(tx_model_check_operators(model, err));
    TX_TRY(check_inputs(model, inputs, input_count, err));

    given_inputs given = { model, inputs };
    tx_plan_request request = { .model = model,
                                .source = model->graph,
                                .surroundings = { outline_input, refuse_element, &given, NULL },
                                .precision = chosen.precision,
                                .storage = chosen.storage };
    TX_TRY(choose_target(&request, &chosen, err));
    tx_plan *plan;
    TX_TRY(tx_plan_create(&request, &plan, err));
    tx_status status = print_stage(plan, chosen.stage, text, err);
    tx_plan_destroy(plan);
    return status;
}

void tx_free(void *memory)
{
    free(memory);
}
