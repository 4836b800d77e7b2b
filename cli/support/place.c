/* What places are alike in on every system. */
#include "support/place.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

bool join_path(char *out, const char *folder, const char *name)
{
    if (snprintf(out, PATH_BYTES, "%s/%s", folder, name) < PATH_BYTES)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

void place_release(place *where)
{
    free(where->folder);
    where->folder = NULL;
}
