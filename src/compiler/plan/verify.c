/* Checks a finished plan. A failure here is a fault of the compiler, not of the model. */
#include "compiler/plan/plan.h"

#include <stdlib.h>

static const char *check_binding(const tx_block *block, bool is_written, size_t position, size_t level,
                                 bool *was_written)
{
    if (block->kind == TX_BUFFER_INPUT || block->kind == TX_BUFFER_WEIGHT || block->kind == TX_BUFFER_TABLE ||
        block->kind == TX_BUFFER_NONE)
        return is_written ? "writes an input or a constant" : NULL;
    if (position < block->first || position > block->last)
        return "uses memory outside its lifetime";
    if (is_written == *was_written)
        return is_written ? "writes a tensor a second time" : "reads a tensor before it is written";
    if (!is_written && block->first >= level)
        return "reads a tensor that its own level writes";
    *was_written = true;
    return NULL;
}

static tx_status check_launches(const tx_plan *plan, bool *written, tx_error *err)
{
    for (size_t i = 0; i < plan->launches.count; i++) {
        const tx_planned_launch *launch = &plan->launches.at[i];
        const char *fault = launch->group_size > plan->target.max_group_size ? "has too large a group" : NULL;
        for (uint32_t k = 0; k < launch->binding_count && !fault; k++) {
            tx_binding binding = launch->bindings[k];
            fault = check_binding(&plan->blocks.at[binding.buffer], binding.is_written, i, i - launch->place,
                                  &written[binding.buffer]);
        }
        if (fault)
            return tx_fail(err, TX_UNSUPPORTED, "internal error: launch %zu (%s) %s", i, launch->kernel.name,
                           fault);
    }
    for (size_t i = 0; i < plan->blocks.count; i++) {
        const tx_block *block = &plan->blocks.at[i];
        if (block->kind == TX_BUFFER_OUTPUT && !written[i] && !block->value->is_cut &&
            !tx_is_int(block->bytes, 0))
            return tx_fail(err, TX_UNSUPPORTED, "internal error: output %d is never written",
                           block->value->port);
    }
    return TX_OK;
}

tx_status tx_plan_verify(const tx_plan *plan, tx_error *err)
{
    bool *written = calloc(plan->blocks.count + 1, sizeof *written);
    if (!written)
        return tx_fail_memory(err);
    tx_status status = check_launches(plan, written, err);
    free(written);
    return status;
}
