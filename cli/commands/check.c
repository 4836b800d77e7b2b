/* texelrt check: the chosen options against plain f32. The model first runs as it is, since making its inner
 * tensors outputs changes what is fused. Then it runs with all of them, to find where the two part. */
#include "commands/commands.h"
#include "support/print.h"

#include <math.h>

enum { MOST_NAME_WIDTH = 64 };

typedef struct {
    job *chosen;
    job plain; /* borrows the model and the inputs */
    double tolerance;
    int name_width;
} comparison;

/* The norm of the difference over the norm of `want`. Infinite unless shapes, NaNs and infinities agree. */
static double relative_error(const array *got, const array *want)
{
    if (got->count != want->count)
        return INFINITY;
    double wrong = 0, whole = 0;
    for (size_t i = 0; i < want->count; i++) {
        double a = array_get(got, i), b = array_get(want, i);
        if (isfinite(a) && isfinite(b)) {
            wrong += (a - b) * (a - b);
            whole += b * b;
        } else if (a != b && !(isnan(a) && isnan(b))) {
            return INFINITY;
        }
    }
    return sqrt(wrong / (whole > 0 ? whole : 1));
}

static bool departs(const comparison *c, double error)
{
    return !(error <= c->tolerance);
}

/* Prints one row. */
static bool compare(comparison *c, const char *name, const char *op_type, double *error)
{
    tx_port_info info = { .name = name };
    port got = { .info = &info }, want = got;
    bool ok = job_fetch_output(c->chosen, &got) && job_fetch_output(&c->plain, &want);
    if (ok) {
        *error = relative_error(&got.value, &want.value);
        printf("%c %-9.2e ", departs(c, *error) ? '!' : ' ', *error);
        print_padded(name, c->name_width);
        printf("  %s %s  ", tx_dtype_name(want.value.shape.type), dims_phrase(&want.value.shape, "").text);
        print_text(stdout, op_type);
        putchar('\n');
    }
    array_release(&got.value);
    array_release(&want.value);
    return ok;
}

static void widen_column(comparison *c, const char *name)
{
    int width = text_width(name);
    if (width > c->name_width)
        c->name_width = width < MOST_NAME_WIDTH ? width : MOST_NAME_WIDTH;
}

/* Makes the random operators of both sides draw the same numbers. */
static bool run_alike(comparison *c)
{
    tx_error err;
    return job_check(c->chosen, tx_session_seed(c->chosen->session, 0, &err), &err) && job_run(c->chosen) &&
           job_check(&c->plain, tx_session_seed(c->plain.session, 0, &err), &err) && job_run(&c->plain);
}

static bool compare_outputs(comparison *c, size_t *departed)
{
    const port_list *outputs = &c->chosen->outputs;
    for (size_t i = 0; i < outputs->count; i++)
        widen_column(c, outputs->at[i].info->name);
    puts("Outputs, by relative error against plain f32:");
    for (size_t i = 0; i < outputs->count; i++) {
        double error;
        if (!compare(c, outputs->at[i].info->name, "", &error))
            return false;
        *departed += departs(c, error);
    }
    return true;
}

static bool run_with_every_tensor(comparison *c)
{
    job *work = c->chosen;
    job_close_session(work);
    job_close_session(&c->plain);
    const tx_tensor_info *tensor;
    for (size_t i = 0; (tensor = tx_model_tensor(work->model, i)); i++) {
        tx_error err;
        if (!job_check(work, tx_model_add_output(work->model, tensor->name, &err), &err))
            return false;
        widen_column(c, tensor->name);
    }
    return job_open_session(work) && job_open_session(&c->plain) && run_alike(c);
}

static bool compare_tensors(comparison *c, const tx_tensor_info **first)
{
    puts("\nTensors, in the order of computing:");
    const tx_tensor_info *tensor;
    for (size_t i = 0; (tensor = tx_model_tensor(c->chosen->model, i)); i++) {
        double error;
        if (!compare(c, tensor->name, tensor->node->op_type, &error))
            return false;
        if (!*first && departs(c, error))
            *first = tensor;
    }
    return true;
}

static void print_verdict(const comparison *c, const tx_tensor_info *first, size_t departed)
{
    if (first) {
        printf("\nThe first to depart by more than %g is node '", c->tolerance);
        print_text(stdout, first->node_label);
        fputs("' (", stdout);
        print_text(stdout, first->node->op_type);
        fputs("), in tensor '", stdout);
        print_text(stdout, first->name);
        puts(departed ? "'." : "'. The outputs agree all the same.");
    } else if (departed) {
        puts("\nNo tensor departs once all are stored, so the cause is in nodes that were fused.");
    } else {
        printf("\nEverything agrees within %g.\n", c->tolerance);
    }
}

bool command_check(job *work)
{
    const options *opts = work->opts;
    if (!job_start(work, MISSING_MADE_UP) || !job_tune(work, opts->tune_seconds))
        return false;
    options plain = { .model = opts->model, .device = opts->device, .storage = TX_STORAGE_BUFFER };
    char index[16];
    snprintf(index, sizeof index, "%u", (unsigned)tx_device_get_info(work->device)->index);
    plain.device.select = index;
    plain.device.target = "minimal";
    plain.device.portable = true;
    double usual = opts->precision == TX_PRECISION_F16 ? 1e-2 : 1e-4;
    comparison c = { .chosen = work,
                     .plain = { .opts = &plain, .model = work->model, .inputs = work->inputs },
                     .tolerance = opts->tolerance > 0 ? opts->tolerance : usual };

    size_t departed = 0;
    const tx_tensor_info *first = NULL;
    bool ok = job_open_device(&c.plain) && job_open_session(&c.plain) && run_alike(&c) &&
              compare_outputs(&c, &departed) && run_with_every_tensor(&c) && compare_tensors(&c, &first);
    job_close_session(&c.plain);
    tx_device_close(c.plain.device);
    if (!ok)
        return false;
    print_verdict(&c, first, departed);
    return departed == 0 ||
           fail("%s: %zu of %zu outputs depart from plain f32", opts->model, departed, work->outputs.count);
}
