/* texelrt emit: one stage of the compiler's work, as text. */
#include "commands/commands.h"
#include "support/print.h"

#include <stdlib.h>
#include <string.h>

static bool gather(job *work)
{
    const options *opts = work->opts;
    if (opts->tune_seconds > 0)
        return job_start(work, MISSING_MADE_UP) && job_tune(work, opts->tune_seconds);
    bool needs_device = opts->device.select || !opts->device.target;
    return job_load(work) && inputs_load(&work->inputs, &opts->pictures, MISSING_SHAPE_ONLY) &&
           (!needs_device || job_open_device(work));
}

/* The graph and the plan quote names from the model. */
static void print_lines(char *text)
{
    while (*text) {
        char *end = text + strcspn(text, "\n\t");
        char separator = *end;
        *end = 0;
        print_text(stdout, text);
        putchar(separator ? separator : '\n');
        text = separator ? end + 1 : end;
    }
}

bool command_emit(job *work)
{
    const options *opts = work->opts;
    if (!gather(work))
        return false;
    tx_shape *shapes = calloc(work->inputs.count + 1, sizeof *shapes);
    if (!shapes)
        return fail_memory();
    for (size_t i = 0; i < work->inputs.count; i++)
        shapes[i] = work->inputs.at[i].value.shape;
    tx_emit_options settings = { .size = sizeof settings,
                                 .stage = opts->stage,
                                 .precision = opts->precision,
                                 .storage = opts->storage,
                                 .device = work->device,
                                 .target = opts->device.target,
                                 .portable = opts->device.portable,
                                 .anonymous = opts->device.anonymous };
    char *text = NULL;
    tx_error err;
    bool ok = job_check(work, tx_emit(work->model, shapes, work->inputs.count, &settings, &text, &err), &err);
    if (ok)
        print_lines(text);
    tx_free(text);
    free(shapes);
    return ok;
}
