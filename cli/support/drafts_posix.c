/* Drafts and streams on POSIX systems. */
#include "support/drafts.h"
#include "support/print.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/xattr.h>
#define ACCESS_LIST "system.posix_acl_access"
#endif

enum { MOST_ATTRIBUTE_BYTES = 1 << 16, MOST_BYTES_A_WRITE = 1 << 26 };

/* ---- Signals ---- */

static const int stopping_signals[] = { SIGINT, SIGTERM, SIGHUP };
static struct sigaction previous[COUNT(stopping_signals)];
static atomic_int held_signal;

static void hold_signal(int number)
{
    held_signal = number;
}

/* Blocking them would not do, since a driver's threads would still take them. */
void hold_signals(void)
{
    struct sigaction action = { .sa_handler = hold_signal, .sa_flags = SA_RESTART };
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT(stopping_signals); i++) {
        sigaction(stopping_signals[i], NULL, &previous[i]);
        if (previous[i].sa_handler != SIG_IGN)
            sigaction(stopping_signals[i], &action, NULL);
    }
}

void deliver_signals(void)
{
    for (size_t i = 0; i < COUNT(stopping_signals); i++)
        sigaction(stopping_signals[i], &previous[i], NULL);
    int number = atomic_exchange(&held_signal, 0);
    if (number)
        raise(number);
}

/* ---- Files ---- */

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

bool write_stream(const pending_file *pending)
{
    fflush(stdout);
    /* Opening /dev/stdout anew would lose the position in a file that the shell appends to. */
    int descriptor = pending->where.descriptor >= 0 ? dup(pending->where.descriptor)
                                                    : open(pending->file->path, O_WRONLY | O_NOCTTY);
    return descriptor >= 0 && close_after(descriptor, write_contents(descriptor, pending->file));
}

/* Copies a list of access rights, on a system where they are attributes. `has_list` tells whether there was
 * one. */
static bool inherit_list(int draft, const char *path, bool keeps_group, bool *has_list)
{
#ifdef ACCESS_LIST
    static char list[MOST_ATTRIBUTE_BYTES];
    ssize_t size = getxattr(path, ACCESS_LIST, list, sizeof list);
    *has_list = size > 0;
    if (*has_list)
        return keeps_group && fsetxattr(draft, ACCESS_LIST, list, (size_t)size, 0) == 0;
    /* The list that came from the folder would take effect. */
    return fremovexattr(draft, ACCESS_LIST) == 0 || errno == ENODATA || errno == ENOTSUP;
#else
    (void)draft, (void)path, (void)keeps_group;
    *has_list = false;
    return true;
#endif
}

/* Lets nobody in whom the old file kept out. The draft starts private, and stays so where a file system
 * refuses a step. */
static void inherit_access(int draft, const char *path)
{
    struct stat old;
    if (stat(path, &old) != 0)
        return;
    bool keeps_group = fchown(draft, old.st_uid, old.st_gid) == 0 || fchown(draft, -1, old.st_gid) == 0,
         has_list;
    mode_t mode = old.st_mode & 0777, common = mode & mode >> 3 & S_IRWXO;
    if (!inherit_list(draft, path, keeps_group, &has_list))
        mode &= S_IRWXU;
    else if (!has_list && !keeps_group)
        mode = (mode & S_IRWXU) | common << 3 | common;
    (void)fchmod(draft, mode);
}

static int create_draft(pending_file *pending)
{
    static unsigned drafts;
    char path[PATH_BYTES];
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

bool write_draft(pending_file *pending)
{
    int draft = create_draft(pending);
    if (draft < 0)
        return false;
    bool ok = write_contents(draft, pending->file);
    if (ok && pending->where.exists) {
        inherit_access(draft, pending->file->path);
        ok = fsync(draft) == 0; /* or a power cut could take both the old contents and the new */
    }
    return close_after(draft, ok);
}

bool rename_draft(pending_file *pending)
{
    char from[PATH_BYTES], to[PATH_BYTES];
    if (!join_path(from, pending->where.folder, pending->draft) ||
        !join_path(to, pending->where.folder, pending->where.name) || rename(from, to) != 0)
        return false;
    pending->draft[0] = '\0';
    return true;
}
