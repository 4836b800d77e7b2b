/* The check, before any work, of the files that a command is going to write. */
#ifndef CLI_JOB_DESTINATIONS_H
#define CLI_JOB_DESTINATIONS_H

#include "job/job.h"

/* --dump numbers its files between these. */
#define DUMP_PREFIX "program"
#define DUMP_SUFFIX ".cl"

/* Fails if one cannot be written, is a file that the command reads, or is named twice. */
bool destinations_check(const job *work);

#endif
