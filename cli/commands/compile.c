/* texelrt compile: writes a model with its programs for this device. */
#include "commands/commands.h"
#include "commands/readiness.h"
#include "support/print.h"

#include <stdlib.h>
#include <string.h>

static bool read_ranges(const word_list *words, tx_dim_range *out)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *equals = strrchr(words->at[i], '=');
        (void)parse_range(equals + 1, &out[i]);
        char *name = strdup(words->at[i]);
        if (!name)
            return fail_memory();
        name[equals - words->at[i]] = '\0';
        out[i].name = name;
    }
    return true;
}

static bool print_result(const job *work)
{
    tx_model *written;
    tx_error err;
    if (!job_check(work, tx_model_load_compiled(work->opts->compiled, &written, &err), &err))
        return false;
    print_readiness(written);
    tx_model_destroy(written);
    return true;
}

bool command_compile(job *work)
{
    const options *opts = work->opts;
    if (!opts->compiled)
        return fail("compile needs -o FILE.texelrt");
    tx_dim_range *dims = calloc(opts->dims.count + 1, sizeof *dims);
    bool ok = (dims || fail_memory()) && read_ranges(&opts->dims, dims) && job_open(work, MISSING_LEFT_OUT);
    if (ok) {
        const tx_compile_options settings = { sizeof settings, dims, opts->dims.count, opts->tune_seconds };
        tx_error err;
        progress_begin(&work->meter, "compiling", true);
        tx_status status = tx_session_compile(work->session, &settings, opts->compiled, &err);
        progress_end(&work->meter);
        ok = job_check(work, status, &err) && print_result(work);
    }
    for (size_t i = 0; dims && i < opts->dims.count; i++)
        free((void *)dims[i].name);
    free(dims);
    return ok;
}
