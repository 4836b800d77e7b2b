/* The steps of writing one file of a set. Here false comes with errno set, and with nothing said. */
#ifndef CLI_SUPPORT_DRAFTS_H
#define CLI_SUPPORT_DRAFTS_H

#include "support/place.h"
#include "support/writing.h"

typedef struct {
    const file_to_write *file;
    place where;
    char draft[48]; /* its name in the same folder; empty while there is none */
} pending_file;

/* For a place that is not replaced. */
bool write_stream(const pending_file *pending);

/* The draft lets nobody in whom the old file kept out. */
bool write_draft(pending_file *pending);
bool rename_draft(pending_file *pending);

/* Between these two, a signal to stop fails the writing, and ends the process only afterwards. */
void hold_signals(void);
void deliver_signals(void);

#endif
