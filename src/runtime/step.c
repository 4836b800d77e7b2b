/* A launch made ready for the queue. */
#include "runtime/step.h"

#include "opencl/program.h"

#include <stdlib.h>
#include <string.h>

tx_status tx_step_create(tx_step *step, const tx_programs *programs, const tx_launch *launch, tx_error *err)
{
    *step = (tx_step){ .range.local = launch->group_size };
    const tx_program *program = tx_programs_find(programs, &launch->kernel);
    if (!program->handle)
        return tx_fail(err, TX_DEVICE, "%s", program->failure.text);
    const tx_cl_context *context = &programs->device->context;
    TX_TRY(tx_cl_kernel_create(context, program->handle, launch->kernel.name, &step->range.local,
                               &step->range.kernel, err));
    size_t bytes = (2 * (size_t)launch->binding_count + TX_MAX_SYMBOLS) * sizeof *step->arguments;
    step->arguments = malloc(bytes);
    if (!step->arguments) {
        tx_step_release(step, context);
        return tx_fail_memory(err);
    }
    memset(step->arguments, 0xff, bytes); /* no serial, offset or symbol has this value */
    return TX_OK;
}

typedef struct {
    tx_step *step;
    const tx_cl_context *context;
    uint32_t next;
} argument_cursor;

static tx_status set_next(argument_cursor *cursor, uint64_t identity, const void *value, size_t size,
                          tx_error *err)
{
    uint32_t index = cursor->next++;
    if (cursor->step->arguments[index] != identity)
        TX_TRY(tx_cl_kernel_set(cursor->context, cursor->step->range.kernel, index, value, size, err));
    cursor->step->arguments[index] = identity;
    return TX_OK;
}

tx_status tx_step_bind(tx_step *step, const tx_cl_context *context, const tx_launch *launch,
                       const tx_place *places, const int64_t *symbols, tx_error *err)
{
    int64_t work_items = tx_evaluate(launch->work_items, symbols).i;
    step->range.global = (size_t)work_items;
    step->range.box = tx_box_grid(&launch->box, symbols);
    if (tx_evaluate(launch->tiles, symbols).i > INT32_MAX || (int64_t)step->range.global != work_items)
        return tx_fail(err, TX_UNSUPPORTED, "the number of work-items overflows");
    argument_cursor cursor = { step, context, 0 };
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const tx_place *place = &places[launch->bindings[i].block];
        TX_TRY(set_next(&cursor, place->memory.serial, (const void *)&place->memory.handle, sizeof(cl_mem),
                        err));
        if (place->memory.width == 0)
            TX_TRY(set_next(&cursor, place->offset, &place->offset, sizeof place->offset, err));
    }
    for (uint32_t i = 0; i < TX_MAX_SYMBOLS; i++) {
        if (launch->symbols >> i & 1U) {
            int32_t symbol = (int32_t)symbols[i];
            TX_TRY(set_next(&cursor, (uint32_t)symbol, &symbol, sizeof symbol, err));
        }
    }
    return TX_OK;
}

void tx_step_release(tx_step *step, const tx_cl_context *context)
{
    tx_cl_kernel_release(context, step->range.kernel);
    tx_cl_memory_release(context, &step->chain);
    free(step->arguments);
    *step = (tx_step){ 0 };
}
