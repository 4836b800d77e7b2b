/* The subcommands. Each gets a fresh job, which the caller releases. */
#ifndef CLI_COMMANDS_COMMANDS_H
#define CLI_COMMANDS_COMMANDS_H

#include "job/job.h"

typedef bool command_fn(job *work);

command_fn command_devices, command_inspect, command_run, command_bench, command_tune, command_profile,
    command_emit, command_compile, command_check;

#endif
