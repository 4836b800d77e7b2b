/* Where a path leads, however it is spelt and whether or not a file is there yet. */
#ifndef CLI_SUPPORT_PLACE_H
#define CLI_SUPPORT_PLACE_H

#include <stdbool.h>
#include <stdint.h>

enum { PATH_BYTES = 4096 };

typedef struct {
    uint64_t volume, number;
    enum {
        IS_REGULAR,
        IS_DISK,
        IS_FOLDER,
        IS_PIPE,
        IS_CHARACTERS /* such as a terminal or /dev/null */
    } kind;
} file_identity;

/* False, with errno set, if there is none. The path NULL stands for standard output. */
bool identify(const char *path, file_identity *out);

static inline bool same_file(const file_identity *a, const file_identity *b)
{
    return a->volume == b->volume && a->number == b->number;
}

typedef struct {
    char *folder;     /* from malloc; this and `name` are what is left after following symbolic links */
    const char *name; /* within the same allocation */
    bool exists;
    file_identity info; /* of the file if it exists, and otherwise of its folder */
    int descriptor;     /* N for /dev/fd/N and for links to it, such as /dev/stdout; otherwise -1 */
} place;

/* Returns 0 or an errno, and says nothing. Release `out` even after a failure. */
int place_find(const char *path, place *out);
void place_release(place *where);

/* Whether writing there makes a new regular file. Anything else is written as a stream. */
static inline bool place_is_replaced(const place *where)
{
    return !where->exists || (where->info.kind == IS_REGULAR && where->descriptor < 0);
}

/* 0, or the errno that writing there would meet. */
int place_obstacle(const char *path, const place *where);

bool places_coincide(const place *a, const place *b);

/* Writes FOLDER/NAME to `out`, which has PATH_BYTES. False, with errno set, if it is too long. */
bool join_path(char *out, const char *folder, const char *name);

#endif
