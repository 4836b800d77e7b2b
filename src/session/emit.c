/* Compiles a model without running it, and gives one stage as text. */
#include "compiler/plan/compile.h"
#include "onnx/import/import.h"
#include "opencl/loader.h"
#include "session/device.h"
#include "session/options.h"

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

static tx_status choose_target(tx_compile_request *request, const tx_emit_options *options, tx_error *err)
{
    if (options->device) {
        TX_TRY(tx_cl_check_process("compile for the device", err));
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

static tx_status print_stage(const tx_module *module, const tx_plan *plan, tx_stage stage, char **out,
                             tx_error *err)
{
    tx_text text = { 0 };
    if (stage == TX_STAGE_GRAPH)
        tx_plan_print_graph(&text, plan);
    else if (stage == TX_STAGE_PLAN)
        tx_plan_print(&text, plan);
    else
        tx_module_print_source(&text, module);
    if (!module->is_last)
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

    tx_given_shapes given = { model, inputs };
    tx_compile_request request = { .model = model,
                                   .cells = tx_view_of_shapes(&given),
                                   .precision = chosen.precision,
                                   .storage = chosen.storage };
    TX_TRY(choose_target(&request, &chosen, err));
    tx_module *module;
    tx_plan *plan;
    TX_TRY(tx_compile(&request, &module, &plan, err));
    tx_status status = print_stage(module, plan, chosen.stage, text, err);
    tx_module_destroy(module);
    tx_plan_destroy(plan);
    return status;
}

void tx_free(void *memory)
{
    free(memory);
}
