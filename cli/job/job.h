/* A model, a device and a session, with the steps that the subcommands share. */
#ifndef CLI_JOB_JOB_H
#define CLI_JOB_JOB_H

#include "job/inputs.h"
#include "support/progress.h"
#include "support/timing.h"

/* Starts as zero but for `opts` and the last two fields. */
typedef struct {
    const options *opts;
    tx_model *model;
    tx_device *device;
    tx_session *session;
    port_list inputs, outputs;
    progress meter;
    double context_ms; /* finding and opening the device */
    size_t programs_dumped;
    bool may_start_quickly;
    bool prints_nothing; /* on standard output, which may then be a file that it writes */
} job;

/* Loads the model, matches the options to its inputs and outputs, and checks the files to be written. */
bool job_load(job *work);
bool job_open_device(job *work);

/* Both of those, then a session that has its inputs. */
bool job_open(job *work, missing_inputs missing);

/* job_open, and one run. */
bool job_start(job *work, missing_inputs missing);

/* Waits for the final kernels, and runs them once. */
bool job_run_final(job *work);

/* A further session, for the inputs already loaded, that has run once. */
bool job_open_session(job *work);
void job_close_session(job *work);

/* Does nothing for 0 seconds. Otherwise it ends with a run of the tuned kernels. */
bool job_tune(job *work, double seconds);

/* Copies one output of the last run into its port, or all of `outputs`. */
bool job_fetch_output(job *work, port *output);
bool job_fetch_outputs(job *work);

/* Writes the fetched outputs that were given a file. */
bool job_write_outputs(job *work);

/* Steps for time_steps, with the job as context: a run, and one between copies of all inputs and outputs. */
timed_step job_run, job_run_with_copies;

/* Turns the result of a library call into a message that names the model's file. */
bool job_check(const job *work, tx_status status, const tx_error *err);

void job_release(job *work);

#endif
