/* Reading whole files. */
#include "support/files.h"
#include "support/print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool read_stream(FILE *stream, file_contents *out)
{
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        uint8_t *grown = capacity < SIZE_MAX / 2 ? realloc(out->bytes, capacity + 1) : NULL;
        if (!grown)
            return fail("%s: too large for this machine's memory", out->path);
        out->bytes = grown;
        out->size += fread(grown + out->size, 1, capacity - out->size, stream);
        grown[out->size] = 0;
        if (ferror(stream))
            return fail("cannot read %s: %s", out->path, strerror(errno));
        if (out->size < capacity)
            return true;
    }
}

bool read_file(const char *path, file_contents *out)
{
    *out = (file_contents){ .path = path };
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return fail("cannot read %s: %s", path, strerror(errno));
    bool ok = read_stream(stream, out);
    fclose(stream);
    return ok;
}

bool file_starts_with(const file_contents *file, const char *magic)
{
    return file->size >= strlen(magic) && memcmp(file->bytes, magic, strlen(magic)) == 0;
}
