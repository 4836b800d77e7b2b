/* Writing a set of files, so that a failure or a signal leaves the old ones as they were. */
#ifndef CLI_SUPPORT_WRITING_H
#define CLI_SUPPORT_WRITING_H

#include <stdbool.h>
#include <stddef.h>

/* The file gets `head` and then `body`. */
typedef struct {
    const char *path;
    const void *head, *body;
    size_t head_size, body_size;
} file_to_write;

/* Symbolic links are written through, and a file that is replaced keeps its owner and permissions. Pipes,
 * devices and open descriptors are written first, in order, and that cannot be undone. */
bool write_files(const file_to_write *files, size_t count);

#endif
