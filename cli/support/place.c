/* Where a path leads, however it is spelt and whether or not a file is there yet. */
#include "support/place.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

bool join_path(char *out, const char *folder, const char *name)
{
    if (snprintf(out, PATH_MAX, "%s/%s", folder, name) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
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
    struct stat folder, descriptors;
    return where->exists && where->name[0] && !where->name[strspn(where->name, "0123456789")] &&
           stat(where->folder, &folder) == 0 && stat("/proc/self/fd", &descriptors) == 0 &&
           same_file(&folder, &descriptors);
}

/* realpath would refuse a link to a file that is yet to be made, and would pass through a descriptor. */
static bool follow_links(const char *path, place *out)
{
    char next[PATH_MAX], target[PATH_MAX];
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
    out->exists = stat(path, &out->info) == 0;
    bool is_found = (out->exists || errno == ENOENT) && follow_links(path, out) &&
                    (out->exists || stat(out->folder, &out->info) == 0);
    return is_found ? 0 : errno;
}

void place_release(place *where)
{
    free(where->folder);
    where->folder = NULL;
}

bool place_is_replaced(const place *where)
{
    return !where->exists || (S_ISREG(where->info.st_mode) && where->descriptor < 0);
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
    char scratch[PATH_MAX], first[PATH_MAX], second[PATH_MAX];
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
