/* Writing a set of files. Each regular file is drafted beside its place, and the drafts are renamed only once
 * all are whole. */
#include "support/writing.h"
#include "support/place.h"
#include "support/print.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ACCESS_LIST "system.posix_acl_access"

enum { MOST_ATTRIBUTE_BYTES = 1 << 16, MOST_BYTES_A_WRITE = 1 << 26 };

typedef struct {
    const file_to_write *file;
    place where;
    char draft[48]; /* its name in the same folder; empty while there is none */
} pending_file;

/* ---- Signals ---- */

static const int stopping_signals[] = { SIGINT, SIGTERM, SIGHUP };
static atomic_int held_signal;

static void hold_signal(int number)
{
    held_signal = number;
}

/* Blocking them would not do, since a driver's threads would still take them. */
static void hold_signals(struct sigaction *previous)
{
    struct sigaction action = { .sa_handler = hold_signal, .sa_flags = SA_RESTART };
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT(stopping_signals); i++) {
        sigaction(stopping_signals[i], NULL, &previous[i]);
        if (previous[i].sa_handler != SIG_IGN)
            sigaction(stopping_signals[i], &action, NULL);
    }
}

static void deliver_signals(const struct sigaction *previous)
{
    for (size_t i = 0; i < COUNT(stopping_signals); i++)
        sigaction(stopping_signals[i], &previous[i], NULL);
    int number = atomic_exchange(&held_signal, 0);
    if (number)
        raise(number);
}

/* ---- One file. Here false comes with errno set, and with nothing said. ---- */

static bool write_all(int descriptor, const char *bytes, size_t size)
{
    while (size && !held_signal) {
        ssize_t written = write(descriptor, bytes, size < MOST_BYTES_A_WRITE ? size : MOST_BYTES_A_WRITE);
        if (written >= 0)
            bytes += written, size -= (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){ .fd = descriptor, .events = POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    errno = EINTR;
    return !held_signal;
}

static bool write_contents(int descriptor, const file_to_write *file)
{
    return write_all(descriptor, file->head, file->head_size) &&
           write_all(descriptor, file->body, file->body_size);
}

static bool close_after(int descriptor, bool ok)
{
    int cause = errno;
    bool is_closed = close(descriptor) == 0;
    errno = ok ? errno : cause;
    return ok && is_closed;
}

static bool write_stream(const pending_file *pending)
{
    fflush(stdout);
    /* Opening /dev/stdout anew would lose the position in a file that the shell appends to. */
    int descriptor = pending->where.descriptor >= 0 ? dup(pending->where.descriptor)
                                                    : open(pending->file->path, O_WRONLY | O_NOCTTY);
    return descriptor >= 0 && close_after(descriptor, write_contents(descriptor, pending->file));
}

/* Lets nobody in whom the old file kept out. The draft starts private, and stays so where a file system
 * refuses a step. */
static void inherit_access(int draft, const char *path, const struct stat *old)
{
    bool keeps_group = fchown(draft, old->st_uid, old->st_gid) == 0 || fchown(draft, -1, old->st_gid) == 0;
    mode_t mode = old->st_mode & 0777, common = mode & mode >> 3 & S_IRWXO;
    static char list[MOST_ATTRIBUTE_BYTES];
    ssize_t size = getxattr(path, ACCESS_LIST, list, sizeof list);
    if (size > 0) {
        if (!keeps_group || fsetxattr(draft, ACCESS_LIST, list, (size_t)size, 0) != 0)
            mode &= S_IRWXU;
    } else if (fremovexattr(draft, ACCESS_LIST) != 0 && errno != ENODATA && errno != ENOTSUP) {
        mode &= S_IRWXU; /* the list that came from the folder would take effect */
    } else if (!keeps_group) {
        mode = (mode & S_IRWXU) | common << 3 | common;
    }
    (void)fchmod(draft, mode);
}

static int create_draft(pending_file *pending)
{
    static unsigned drafts;
    char path[PATH_MAX];
    int draft = -1;
    do {
        snprintf(pending->draft, sizeof pending->draft, ".texelrt-%ld-%u", (long)getpid(), drafts++);
        if (join_path(path, pending->where.folder, pending->draft))
            draft = open(path, O_WRONLY | O_CREAT | O_EXCL, pending->where.exists ? 0600 : 0666);
    } while (draft < 0 && errno == EEXIST);
    if (draft < 0)
        pending->draft[0] = '\0';
    return draft;
}

static bool write_draft(pending_file *pending)
{
    int draft = create_draft(pending);
    if (draft < 0)
        return false;
    bool ok = write_contents(draft, pending->file);
    if (ok && pending->where.exists) {
        inherit_access(draft, pending->file->path, &pending->where.info);
        ok = fsync(draft) == 0; /* or a power cut could take both the old contents and the new */
    }
    return close_after(draft, ok);
}

static bool rename_draft(pending_file *pending)
{
    char from[PATH_MAX], to[PATH_MAX];
    if (!join_path(from, pending->where.folder, pending->draft) ||
        !join_path(to, pending->where.folder, pending->where.name) || rename(from, to) != 0)
        return false;
    pending->draft[0] = '\0';
    return true;
}

/* ---- The set ---- */

static bool fail_write(const pending_file *pending, int cause)
{
    return fail("cannot write %s: %s", pending->file->path, strerror(cause));
}

static bool replace_files(pending_file *files, size_t count)
{
    struct sigaction previous[COUNT(stopping_signals)];
    hold_signals(previous);
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++)
        ok = !place_is_replaced(&files[i].where) || write_draft(&files[i]) || fail_write(&files[i], errno);
    for (size_t i = 0; i < count && ok; i++)
        ok = !files[i].draft[0] || rename_draft(&files[i]) || fail_write(&files[i], errno);
    for (size_t i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (files[i].draft[0] && join_path(path, files[i].where.folder, files[i].draft))
            unlink(path);
    }
    deliver_signals(previous);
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
