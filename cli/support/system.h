/* The small things that the command does differently on each operating system. */
#ifndef CLI_SUPPORT_SYSTEM_H
#define CLI_SUPPORT_SYSTEM_H

#include <stdbool.h>
#include <stdio.h>

/* Before anything else. */
void prepare_process(void);

typedef struct {
    char system[256], release[256], machine[256];
} host_names;
host_names name_host(void);

/* False, with errno set, unless it is there afterwards. */
bool make_folder(const char *path);

/* Of the terminal that stderr goes to; 0 if that is unknown. */
int terminal_columns(void);

/* The handler gets the first Ctrl-C, and a second one ends the process. Calls of the two do not nest. */
bool catch_interrupt(void (*handler)(int));
void release_interrupt(void);

/* A stream whose contents, once it is closed, are in `*text`, for the caller to free. */
FILE *open_capture(char **text, size_t *size);
bool close_capture(FILE *stream, char **text, size_t *size);

#ifdef _WIN32
int errno_of_last_error(void);
#endif

#endif
