/* Showing long work on stderr, and stopping it on Ctrl-C. */
#ifndef CLI_SUPPORT_PROGRESS_H
#define CLI_SUPPORT_PROGRESS_H

#include "texelrt.h"

#include <pthread.h>

/* Zero, with `verbose` set as wanted, is ready for use. */
typedef struct {
    bool verbose; /* a line for each report, terminal or not */
    bool ticking, catching;
    pthread_t ticker;
    pthread_mutex_t lock; /* while ticking, over the fields below */
    pthread_cond_t wake;
    bool finished;
    char stage[256];
} progress;

/* Brackets a library call; print nothing in between. On a terminal, work that lasts half a second gets a
 * line, which is rewritten in place and wiped at the end. If `cancellable`, the first Ctrl-C makes
 * progress_report return false, and only a second one ends the process. */
void progress_begin(progress *meter, const char *stage, bool cancellable);
void progress_end(progress *meter);

/* For tx_session_options, with the `progress` as its context. */
tx_progress_fn progress_report;

#endif
