/* Drafts and streams on Windows. The command's manifest makes its narrow paths UTF-8. */
#include "support/drafts.h"
#include "support/system.h"

#define WIN32_LEAN_AND_MEAN
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <windows.h>

enum { MOST_BYTES_A_WRITE = 1 << 26, MOST_SECURITY_BYTES = 1 << 16 };

static void (*previous)(int);
static atomic_bool is_interrupted;

static void hold_signal(int number)
{
    (void)number;
    is_interrupted = true;
}

void hold_signals(void)
{
    previous = signal(SIGINT, hold_signal);
}

void deliver_signals(void)
{
    signal(SIGINT, previous);
    if (atomic_exchange(&is_interrupted, false))
        raise(SIGINT);
}

static bool note(bool succeeded)
{
    if (!succeeded)
        errno = is_interrupted ? EINTR : errno_of_last_error();
    return succeeded;
}

static bool write_all(HANDLE to, const char *bytes, size_t size)
{
    for (DWORD written = 0; size; bytes += written, size -= written)
        if (is_interrupted ||
            !WriteFile(to, bytes, size < MOST_BYTES_A_WRITE ? (DWORD)size : MOST_BYTES_A_WRITE, &written,
                       NULL))
            return false;
    return true;
}

static bool write_and_close(HANDLE to, const file_to_write *file, bool must_last)
{
    bool ok = note(write_all(to, file->head, file->head_size) && write_all(to, file->body, file->body_size) &&
                   (!must_last || FlushFileBuffers(to)));
    CloseHandle(to);
    return ok;
}

bool write_stream(const pending_file *pending)
{
    fflush(stdout);
    HANDLE to = CreateFileA(pending->file->path, GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_WRITE, NULL,
                            OPEN_EXISTING, 0, NULL);
    return note(to != INVALID_HANDLE_VALUE) && write_and_close(to, pending->file, false);
}

bool write_draft(pending_file *pending)
{
    static unsigned drafts;
    static _Alignas(void *) char descriptor[MOST_SECURITY_BYTES];
    SECURITY_ATTRIBUTES security = { sizeof security, descriptor, FALSE };
    DWORD needed;
    bool has_list = pending->where.exists && GetFileSecurityA(pending->file->path, DACL_SECURITY_INFORMATION,
                                                              descriptor, sizeof descriptor, &needed);
    if (!note(has_list || !pending->where.exists || GetLastError() == ERROR_NOT_SUPPORTED))
        return false;
    char path[PATH_BYTES];
    snprintf(pending->draft, sizeof pending->draft, ".texelrt-%lu-%llu-%u", GetCurrentProcessId(),
             GetTickCount64(), drafts++);
    if (!join_path(path, pending->where.folder, pending->draft))
        return false;
    HANDLE draft = CreateFileA(path, GENERIC_WRITE, 0, has_list ? &security : NULL, CREATE_NEW,
                               FILE_ATTRIBUTE_NORMAL, NULL);
    if (note(draft != INVALID_HANDLE_VALUE))
        return write_and_close(draft, pending->file, pending->where.exists);
    pending->draft[0] = '\0';
    return false;
}

bool rename_draft(pending_file *pending)
{
    char from[PATH_BYTES], to[PATH_BYTES];
    if (!join_path(from, pending->where.folder, pending->draft) ||
        !join_path(to, pending->where.folder, pending->where.name) ||
        !note(MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING)))
        return false;
    pending->draft[0] = '\0';
    return true;
}
