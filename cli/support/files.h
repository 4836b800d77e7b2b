/* Reading whole files. */
#ifndef CLI_SUPPORT_FILES_H
#define CLI_SUPPORT_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *path;
    uint8_t *bytes; /* from malloc, and followed by a zero byte */
    size_t size;
} file_contents;

/* Reads pipes too. The caller frees `out->bytes`, even after a failure. */
bool read_file(const char *path, file_contents *out);

bool file_starts_with(const file_contents *file, const char *magic);

#endif
