/* Reading and writing whole files. */
#include "files.h"
#include "print.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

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

bool write_file(const char *path, const void *head, size_t head_size, const void *body, size_t body_size)
{
    /* A rename would put a file in the place of a device, a pipe or a symbolic link. */
    struct stat info;
    bool in_place = stat(path, &info) == 0 && !S_ISREG(info.st_mode);
    char resolved[PATH_MAX], temporary[PATH_MAX + 32];
    const char *target = realpath(path, resolved) ? resolved : path;
    snprintf(temporary, sizeof temporary, "%s.%ld.tmp", target, (long)getpid());

    FILE *stream = in_place ? fopen(path, "wb") : fopen(temporary, "wbx");
    if (!stream)
        return fail("cannot write %s: %s", path, strerror(errno));
    int cause = 0;
    if (fwrite(head, 1, head_size, stream) != head_size || fwrite(body, 1, body_size, stream) != body_size)
        cause = errno ? errno : EIO;
    if (fclose(stream) != 0 && !cause)
        cause = errno;
    if (!cause && !in_place && rename(temporary, target) != 0)
        cause = errno;
    if (cause && !in_place)
        remove(temporary);
    return !cause || fail("cannot write %s: %s", path, strerror(cause));
}
