/* A launch made ready for the queue. */
#include "runtime/step.h"

#include "opencl/program.h"

#include <stdlib.h>
#include <string.h>

tx_status tx_step_create(tx_step *step, const tx_cl_context *context, const tx_program *program,
                         const tx_module *module, const tx_launch *launch, tx_error *err)
{
    const tx_kernel *kernel = &module->kernels.at[launch->kernel];
    *step = (tx_step){ .range.local = launch->group_size };
    if (!program->handle)
        return tx_fail(err, TX_DEVICE, "%s", program->failure.text);
    TX_TRY(tx_cl_kernel_create(context, program->handle, kernel->name, &step->range.local,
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
                       const tx_place *places, const int64_t *sizes, tx_error *err)
{
    int64_t work_items = tx_size_of(launch->work_items, sizes);
    step->range.global = (size_t)work_items;
    step->range.most = (size_t)launch->most_work_items;
    step->range.box = (tx_grid){ .rank = launch->box.rank };
    for (uint32_t side = 0; side < launch->box.rank; side++) {
        step->range.box.global[side] = (size_t)tx_size_of(launch->box.global[side], sizes);
        step->range.box.local[side] = launch->box.local[side];
    }
    if (tx_size_of(launch->tiles, sizes) > INT32_MAX || (int64_t)step->range.global != work_items)
        return tx_fail(err, TX_UNSUPPORTED, "the number of work-items overflows");
    argument_cursor cursor = { step, context, 0 };
    for (uint32_t i = 0; i < launch->binding_count; i++) {
        const tx_place *place = &places[launch->bindings[i].buffer];
        TX_TRY(set_next(&cursor, place->memory.serial, (const void *)&place->memory.handle, sizeof(cl_mem),
                        err));
        if (place->memory.width == 0)
            TX_TRY(set_next(&cursor, place->offset, &place->offset, sizeof place->offset, err));
    }
    for (uint32_t i = 0; i < TX_MAX_SYMBOLS; i++) {
        if (launch->symbols >> i & 1U) {
            int32_t symbol = (int32_t)sizes[i];
            TX_TRY(set_next(&cursor, (uint32_t)symbol, &symbol, sizeof symbol, err));
        }
    }
    return TX_OK;
}

void tx_step_release(tx_step *step, const tx_cl_context *context)
{
    tx_cl_kernel_release(context, step->range.kernel);
    tx_cl_memory_release(context, &step->table);
    free(step->arguments);
    *step = (tx_step){ 0 };
}
