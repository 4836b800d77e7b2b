/* A model, a device and a session, with the steps that the subcommands share. */
#include "job/job.h"
#include "formats/npy.h"
#include "job/destinations.h"
#include "support/print.h"
#include "support/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool job_check(const job *work, tx_status status, const tx_error *err)
{
    const char *path = work->opts->model;
    if (status == TX_OK)
        return true;
    if (status == TX_CANCELLED)
        return fail("interrupted");
    return strstr(err->text, path) ? fail("%s", err->text) : fail("%s: %s", path, err->text);
}

static bool make_dump_folder(const options *opts)
{
    return !opts->dump || make_folder(opts->dump) ||
           fail("cannot create %s: %s", opts->dump, strerror(errno));
}

bool job_load(job *work)
{
    const options *opts = work->opts;
    /* Such files may be in the dump's folder, which must then be there for the check. */
    bool names_files = opts->outputs.count || opts->trace || opts->html;
    tx_error err;
    return job_check(work, tx_model_load_file(opts->model, &work->model, &err), &err) &&
           ports_of_inputs(work->model, opts, &work->inputs) &&
           ports_of_outputs(work->model, opts, &work->outputs) && (!names_files || make_dump_folder(opts)) &&
           destinations_check(work);
}

/* A tx_source_fn that changes nothing. A file that cannot be written is reported, and the work goes on. */
static char *dump_source(void *context, const char *source)
{
    job *work = context;
    char path[4096];
    if (snprintf(path, sizeof path, "%s/" DUMP_PREFIX "%zu" DUMP_SUFFIX, work->opts->dump,
                 work->programs_dumped++) < (int)sizeof path)
        (void)write_files(&(file_to_write){ .path = path, .body = source, .body_size = strlen(source) }, 1);
    return NULL;
}

bool job_open_device(job *work)
{
    tx_device_options settings = work->opts->device;
    if (work->opts->dump) {
        if (!make_dump_folder(work->opts))
            return false;
        settings.rewrite_source = dump_source;
        settings.rewrite_context = work;
    }
    tx_error err;
    double start = now_ms();
    if (tx_device_open(&settings, &work->device, &err) != TX_OK)
        return fail("%s", err.text);
    work->context_ms = now_ms() - start;
    const tx_device_info *info = tx_device_get_info(work->device);
    const char *named = getenv("TEXELRT_DEVICE");
    if (!info->is_gpu && !work->opts->device.select && !(named && *named))
        say("no GPU found; using the CPU device %s", info->name);
    return true;
}

static bool create_session(job *work)
{
    tx_session_options settings = { .size = sizeof settings,
                                    .precision = work->opts->precision,
                                    .has_precision = 1,
                                    .storage = work->opts->storage,
                                    .start = work->may_start_quickly && work->opts->tune_seconds == 0
                                                 ? work->opts->start
                                                 : TX_START_FULL,
                                    .progress = progress_report,
                                    .progress_context = &work->meter };
    tx_error err;
    work->meter.verbose = work->opts->verbose;
    return job_check(work, tx_session_create(work->device, work->model, &settings, &work->session, &err),
                     &err);
}

static bool send_inputs(job *work)
{
    tx_error err;
    tx_status status = TX_OK;
    for (size_t i = 0; i < work->inputs.count && status == TX_OK; i++) {
        const port *input = &work->inputs.at[i];
        if (input->value.shape.type != TX_UNDEFINED)
            status = tx_session_set_input(work->session, input->info->name, &input->value.shape,
                                          input->value.data, input->value.size, &err);
    }
    return job_check(work, status, &err);
}

/* Some drivers finish compiling only when a kernel is first launched, so the run counts as compiling. */
static bool compile_and_run(job *work)
{
    tx_error err;
    progress_begin(&work->meter, "compiling", false);
    tx_status status = tx_session_run(work->session, &err);
    progress_end(&work->meter);
    return job_check(work, status, &err);
}

bool job_run_final(job *work)
{
    tx_error err;
    progress_begin(&work->meter, "compiling", false);
    tx_status status = tx_session_prepare(work->session, &err);
    progress_end(&work->meter);
    return job_check(work, status, &err) && compile_and_run(work);
}

bool job_open(job *work, missing_inputs missing)
{
    return job_load(work) && job_open_device(work) && create_session(work) &&
           inputs_load(&work->inputs, &work->opts->pictures, missing) && send_inputs(work);
}

bool job_start(job *work, missing_inputs missing)
{
    return job_open(work, missing) && compile_and_run(work);
}

bool job_open_session(job *work)
{
    return create_session(work) && send_inputs(work) && compile_and_run(work);
}

void job_close_session(job *work)
{
    tx_session_destroy(work->session);
    work->session = NULL;
}

bool job_tune(job *work, double seconds)
{
    if (seconds == 0)
        return true;
    tx_error err;
    progress_begin(&work->meter, "tuning", true);
    tx_status status = tx_session_tune(work->session, seconds, &err);
    progress_end(&work->meter);
    return job_check(work, status, &err) && compile_and_run(work);
}

static bool same_shape(const tx_shape *a, const tx_shape *b)
{
    return a->type == b->type && a->rank == b->rank && !memcmp(a->dims, b->dims, a->rank * sizeof a->dims[0]);
}

bool job_fetch_output(job *work, port *output)
{
    const char *name = output->info->name;
    array *value = &output->value;
    tx_shape shape;
    tx_error err;
    if (!job_check(work, tx_session_output_shape(work->session, name, &shape, &err), &err))
        return false;
    if (!value->data || !same_shape(&shape, &value->shape)) {
        array_release(value);
        if (!array_create(&shape, name, value))
            return false;
    }
    return job_check(work, tx_session_get_output(work->session, name, value->data, value->size, &err), &err);
}

bool job_fetch_outputs(job *work)
{
    for (size_t i = 0; i < work->outputs.count; i++)
        if (!job_fetch_output(work, &work->outputs.at[i]))
            return false;
    return true;
}

bool job_write_outputs(job *work)
{
    size_t count = 0, most = work->opts->outputs.count + 1;
    npy_header *headers = calloc(most, sizeof *headers);
    file_to_write *files = calloc(most, sizeof *files);
    bool ok = (headers && files) || fail_memory();
    for (size_t i = 0; i < work->outputs.count && ok; i++) {
        port *output = &work->outputs.at[i];
        if (!output->file)
            continue;
        ok = npy_encode(output->file, &output->value, &headers[count], &files[count]);
        count++;
    }
    ok = ok && write_files(files, count);
    free(headers);
    free(files);
    return ok;
}

bool job_run(void *context)
{
    job *work = context;
    tx_error err;
    return job_check(work, tx_session_run(work->session, &err), &err);
}

bool job_run_with_copies(void *context)
{
    return send_inputs(context) && job_run(context) && job_fetch_outputs(context);
}

void job_release(job *work)
{
    ports_release(&work->inputs);
    ports_release(&work->outputs);
    tx_session_destroy(work->session);
    tx_device_close(work->device);
    tx_model_destroy(work->model);
}
