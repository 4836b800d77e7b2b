/* Where a path leads, however it is spelt and whether or not a file is there yet. */
#ifndef CLI_SUPPORT_PLACE_H
#define CLI_SUPPORT_PLACE_H

#include <stdbool.h>
#include <sys/stat.h>

typedef struct {
    char *folder;     /* from malloc; this and `name` are what is left after following symbolic links */
    const char *name; /* within the same allocation */
    bool exists;
    struct stat info; /* of the file if it exists, and otherwise of its folder */
    int descriptor;   /* N for /dev/fd/N and for links to it, such as /dev/stdout; otherwise -1 */
} place;

/* Returns 0 or an errno, and says nothing. Release `out` even after a failure. */
int place_find(const char *path, place *out);
void place_release(place *where);

/* Whether writing there makes a new regular file. Anything else is written as a stream. */
bool place_is_replaced(const place *where);

bool places_coincide(const place *a, const place *b);

static inline bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Writes FOLDER/NAME to `out`, which has PATH_MAX bytes. False, with errno set, if it is too long. */
bool join_path(char *out, const char *folder, const char *name);

#endif
