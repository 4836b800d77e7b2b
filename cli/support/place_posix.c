/* Places on POSIX systems. */
#include "support/place.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#define DESCRIPTORS "/proc/self/fd"
#else
#define DESCRIPTORS "/dev/fd"
#endif

enum { MOST_LINKS = 40 };

bool identify(const char *path, file_identity *out)
{
    struct stat info;
    if ((path ? stat(path, &info) : fstat(STDOUT_FILENO, &info)) != 0)
        return false;
    *out = (file_identity){ (uint64_t)info.st_dev, info.st_ino,
                            S_ISREG(info.st_mode)   ? IS_REGULAR
                            : S_ISBLK(info.st_mode) ? IS_DISK
                            : S_ISDIR(info.st_mode) ? IS_FOLDER
                            : S_ISCHR(info.st_mode) ? IS_CHARACTERS
                                                    : IS_PIPE };
    return true;
}

static bool split_path(const char *path, place *out)
{
    const char *slash = strrchr(path, '/');
    const char *lead = !slash ? "./" : slash == path ? "/." : "";
    size_t size = strlen(lead) + strlen(path) + 1;
    free(out->folder);
    if (!(out->folder = malloc(size)))
        return false;
    snprintf(out->folder, size, "%s%s", lead, path);
    char *name = out->folder + size - 1 - strlen(slash ? slash + 1 : path);
    name[-1] = '\0';
    out->name = name;
    return true;
}

static bool names_descriptor(const place *where)
{
    file_identity folder, descriptors;
    return where->exists && where->name[0] && !where->name[strspn(where->name, "0123456789")] &&
           identify(where->folder, &folder) && identify(DESCRIPTORS, &descriptors) &&
           same_file(&folder, &descriptors);
}

/* realpath would refuse a link to a file that is yet to be made, and would pass through a descriptor. */
static bool follow_links(const char *path, place *out)
{
    char next[PATH_BYTES], target[PATH_BYTES];
    for (int links = 0; links <= MOST_LINKS; links++) {
        if (!split_path(path, out))
            return false;
        if (names_descriptor(out)) {
            out->descriptor = (int)strtol(out->name, NULL, 10);
            return true;
        }
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0)
            return true;
        target[length] = '\0';
        if (target[0] == '/')
            memcpy(next, target, (size_t)length + 1);
        else if (!join_path(next, out->folder, target))
            return false;
        path = next;
    }
    errno = ELOOP;
    return false;
}

int place_find(const char *path, place *out)
{
    *out = (place){ .descriptor = -1 };
    out->exists = identify(path, &out->info);
    bool is_found = (out->exists || errno == ENOENT) && follow_links(path, out) &&
                    (out->exists || identify(out->folder, &out->info));
    return is_found ? 0 : errno;
}

int place_obstacle(const char *path, const place *where)
{
    if (where->exists && where->info.kind == IS_FOLDER)
        return EISDIR;
    if (where->descriptor >= 0)
        return (fcntl(where->descriptor, F_GETFL) & O_ACCMODE) == O_RDONLY ? EBADF : 0;
    if (where->exists && access(path, W_OK) != 0) /* a rename would ignore that a file is read-only */
        return errno;
    return place_is_replaced(where) && access(where->folder, W_OK | X_OK) != 0 ? errno : 0;
}

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

/* Some file systems ignore case, or how an accent is encoded. Only trying the names shows whether. */
static bool folder_confuses(const char *folder, const char *a, const char *b)
{
    char scratch[PATH_BYTES], first[PATH_BYTES], second[PATH_BYTES];
    if (!join_path(scratch, folder, ".texelrt-XXXXXX") || !mkdtemp(scratch))
        return false;
    bool confuses = false;
    if (join_path(first, scratch, a) && join_path(second, scratch, b) && mkdir(first, 0700) == 0) {
        confuses = access(second, F_OK) == 0;
        rmdir(first);
    }
    rmdir(scratch);
    return confuses;
}

bool places_coincide(const place *a, const place *b)
{
    if (a->exists != b->exists || !same_file(&a->info, &b->info))
        return false;
    if (a->exists || strcmp(a->name, b->name) == 0)
        return true;
    bool may_coincide = strcasecmp(a->name, b->name) == 0 || (!is_ascii(a->name) && !is_ascii(b->name));
    return may_coincide && folder_confuses(a->folder, a->name, b->name);
}
