/* texelrt run: one run, ending in files, top classes or a summary. */
#include "commands/classes.h"
#include "commands/commands.h"
#include "support/print.h"

#include <math.h>

enum { DEFAULT_TOP = 5, SHOWN_VALUES = 8 };

static void print_summary(const port *output)
{
    const array *value = &output->value;
    int digits = is_float_type(value->shape.type) ? 6 : 16;
    double least = INFINITY, most = -INFINITY, sum = 0;
    size_t numbers = 0;
    for (size_t i = 0; i < value->count; i++) {
        double element = array_get(value, i);
        if (isnan(element))
            continue;
        least = fmin(least, element);
        most = fmax(most, element);
        sum += element;
        numbers++;
    }
    print_text(stdout, output->info->name);
    printf(": %s %s", tx_dtype_name(value->shape.type), dims_phrase(&value->shape, "").text);
    if (numbers)
        printf(", min %.*g, max %.*g, mean %.6g", digits, least, digits, most, sum / (double)numbers);
    if (numbers < value->count)
        printf(", %zu NaN", value->count - numbers);
    fputs("\n  [", stdout);
    for (size_t i = 0; i < value->count && i < SHOWN_VALUES; i++)
        printf("%s%.*g", i ? ", " : "", digits, array_get(value, i));
    puts(value->count > SHOWN_VALUES ? ", ...]" : "]");
}

static bool report(const job *work, label_list *labels)
{
    const options *opts = work->opts;
    if (opts->top || opts->labels)
        return classes_print(&work->outputs, opts->top ? (size_t)opts->top : DEFAULT_TOP, labels);
    if (opts->outputs.count == 0)
        for (size_t i = 0; i < work->outputs.count; i++)
            print_summary(&work->outputs.at[i]);
    return true;
}

bool command_run(job *work)
{
    const options *opts = work->opts;
    label_list labels = { 0 };
    work->may_start_quickly = true;
    work->prints_nothing = opts->outputs.count && !opts->top && !opts->labels;
    bool ok = (!opts->labels || labels_read(opts->labels, &labels)) && job_start(work, MISSING_REFUSED) &&
              job_tune(work, opts->tune_seconds) && job_fetch_outputs(work) && job_write_outputs(work) &&
              report(work, &labels);
    labels_release(&labels);
    return ok;
}
