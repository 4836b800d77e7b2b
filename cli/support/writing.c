/* Writing a set of files. Each regular file is drafted beside its place, and the drafts are renamed only once
 * all are whole. */
#include "support/drafts.h"
#include "support/print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool fail_write(const pending_file *pending, int cause)
{
    return fail("cannot write %s: %s", pending->file->path, strerror(cause));
}

static bool replace_files(pending_file *files, size_t count)
{
    hold_signals();
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++)
        ok = !place_is_replaced(&files[i].where) || write_draft(&files[i]) || fail_write(&files[i], errno);
    for (size_t i = 0; i < count && ok; i++)
        ok = !files[i].draft[0] || rename_draft(&files[i]) || fail_write(&files[i], errno);
    for (size_t i = 0; i < count; i++) {
        char path[PATH_BYTES];
        if (files[i].draft[0] && join_path(path, files[i].where.folder, files[i].draft))
            (void)remove(path);
    }
    deliver_signals();
    return ok;
}

bool write_files(const file_to_write *files, size_t count)
{
    pending_file *pending = calloc(count + 1, sizeof *pending);
    if (!pending)
        return fail_memory();
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++) {
        pending[i].file = &files[i];
        int cause = place_find(files[i].path, &pending[i].where);
        ok = !cause || fail_write(&pending[i], cause);
    }
    for (size_t i = 0; i < count && ok; i++)
        ok = place_is_replaced(&pending[i].where) || write_stream(&pending[i]) ||
             fail_write(&pending[i], errno);
    ok = ok && replace_files(pending, count);
    for (size_t i = 0; i < count; i++)
        place_release(&pending[i].where);
    free(pending);
    return ok;
}
