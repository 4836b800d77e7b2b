/* The operating system's interface on Windows: files and folders. */
#include "base/os/windows_common.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

enum {
    MOST_BYTES_A_CALL = 1 << 30,
    LONGEST_PLAIN_PATH = 240,
    PREFIX_ROOM = 8,
    MOST_SECURITY_BYTES = 1 << 13
};

/* File times count these from the year 1601. */
static const int64_t tick_ns = 100, ticks_before_1970 = 116444736000000000;

bool tx_os_wide_path(const char *path, wchar_t out[TX_MAX_PATH])
{
    wchar_t full[TX_MAX_PATH];
    if (!tx_os_widen(path, out))
        return false;
    DWORD length = GetFullPathNameW(out, TX_MAX_PATH - PREFIX_ROOM, full, NULL);
    if (length <= LONGEST_PLAIN_PATH || length >= TX_MAX_PATH - PREFIX_ROOM || full[2] == L'?' ||
        full[2] == L'.')
        return true;
    bool is_share = full[0] == L'\\';
    return swprintf(out, TX_MAX_PATH, L"\\\\?\\%ls%ls", is_share ? L"UNC" : L"", full + is_share) > 0;
}

int tx_os_open_shared(const char *path, DWORD access, DWORD disposition, SECURITY_ATTRIBUTES *security)
{
    wchar_t wide[TX_MAX_PATH];
    if (!tx_os_wide_path(path, wide))
        return -1;
    HANDLE file = CreateFileW(
        wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, security, disposition,
        disposition == OPEN_EXISTING ? FILE_FLAG_BACKUP_SEMANTICS : FILE_ATTRIBUTE_NORMAL, NULL);
    return tx_os_note(file != INVALID_HANDLE_VALUE) ? HandleToLong(file) : -1;
}

/* ---- Reading ---- */

int tx_os_open(const char *path)
{
    return tx_os_open_shared(path, GENERIC_READ, OPEN_EXISTING, NULL);
}

void tx_os_close(int file)
{
    CloseHandle(tx_os_handle(file));
}

static tx_file_facts facts_of(DWORD attributes, DWORD size_high, DWORD size_low, FILETIME written)
{
    uint64_t ticks = (uint64_t)written.dwHighDateTime << 32 | written.dwLowDateTime;
    return (tx_file_facts){ (uint64_t)size_high << 32 | size_low,
                            (int64_t)((ticks - ticks_before_1970) * tick_ns),
                            !(attributes & FILE_ATTRIBUTE_DIRECTORY) };
}

bool tx_os_examine(int file, tx_file_facts *out)
{
    BY_HANDLE_FILE_INFORMATION info;
    *out = (tx_file_facts){ 0 };
    if (GetFileType(tx_os_handle(file)) != FILE_TYPE_DISK)
        return true;
    if (!tx_os_note(GetFileInformationByHandle(tx_os_handle(file), &info)))
        return false;
    *out = facts_of(info.dwFileAttributes, info.nFileSizeHigh, info.nFileSizeLow, info.ftLastWriteTime);
    return true;
}

static DWORD one_call(size_t size)
{
    return size < MOST_BYTES_A_CALL ? (DWORD)size : MOST_BYTES_A_CALL;
}

int64_t tx_os_read(int file, uint64_t offset, void *out, size_t size)
{
    size_t done = 0;
    for (DWORD count = 1; done < size && count; done += count) {
        OVERLAPPED place = { .Offset = (DWORD)(offset + done), .OffsetHigh = (DWORD)((offset + done) >> 32) };
        count = 0;
        if (!tx_os_note(
                ReadFile(tx_os_handle(file), (char *)out + done, one_call(size - done), &count, &place) ||
                GetLastError() == ERROR_HANDLE_EOF))
            return -1;
    }
    return (int64_t)done;
}

static bool name_of(int file, char out[TX_MAX_PATH])
{
    wchar_t wide[TX_MAX_PATH];
    DWORD length = GetFinalPathNameByHandleW(tx_os_handle(file), wide, TX_MAX_PATH, 0);
    if (length >= TX_MAX_PATH)
        SetLastError(ERROR_INSUFFICIENT_BUFFER);
    if (!tx_os_note(length && length < TX_MAX_PATH))
        return false;
    bool is_share = wcsncmp(wide, L"\\\\?\\UNC\\", PREFIX_ROOM) == 0;
    wchar_t *plain = wide + (is_share ? 6 : 4);
    if (is_share)
        *plain = L'\\';
    for (wchar_t *at = plain; (at = wcschr(at, L'\\'));)
        *at = L'/';
    return tx_os_narrow(plain, out);
}

bool tx_os_resolve(const char *path, char out[TX_MAX_PATH])
{
    int file = tx_os_open_shared(path, 0, OPEN_EXISTING, NULL);
    bool is_found = file >= 0 && name_of(file, out);
    if (file >= 0)
        tx_os_close(file);
    return is_found;
}

/* ---- Writing ---- */

void tx_os_touch(int file)
{
    HANDLE writable = ReOpenFile(tx_os_handle(file), FILE_WRITE_ATTRIBUTES,
                                 FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, 0);
    if (writable == INVALID_HANDLE_VALUE)
        return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(writable, NULL, NULL, &now);
    CloseHandle(writable);
}

int tx_os_create(const char *path)
{
    return tx_os_open_shared(path, GENERIC_WRITE, CREATE_NEW, NULL);
}

int tx_os_create_like(const char *path, const char *like)
{
    wchar_t wide[TX_MAX_PATH];
    DWORD old = tx_os_wide_path(like, wide) ? GetFileAttributesW(wide) : INVALID_FILE_ATTRIBUTES, needed;
    if (old == INVALID_FILE_ATTRIBUTES)
        return tx_os_create(path);
    errno = old & FILE_ATTRIBUTE_DIRECTORY ? EISDIR : EACCES;
    if (old & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_READONLY))
        return -1;
    _Alignas(void *) char descriptor[MOST_SECURITY_BYTES];
    SECURITY_ATTRIBUTES security = { sizeof security, descriptor, FALSE };
    bool has_list = GetFileSecurityW(wide, DACL_SECURITY_INFORMATION, descriptor, sizeof descriptor, &needed);
    if (!tx_os_note(has_list || GetLastError() == ERROR_NOT_SUPPORTED))
        return -1;
    return tx_os_open_shared(path, GENERIC_WRITE, CREATE_NEW, has_list ? &security : NULL);
}

bool tx_os_write(int file, const void *data, size_t size)
{
    DWORD count = 0;
    for (size_t done = 0; done < size; done += count)
        if (!tx_os_note(WriteFile(tx_os_handle(file), (const char *)data + done, one_call(size - done),
                                  &count, NULL) &&
                        count))
            return false;
    return true;
}

bool tx_os_seal(int file)
{
    return tx_os_note(CloseHandle(tx_os_handle(file)));
}

/* A file that is open cannot be replaced, but it can be moved out of the way. */
bool tx_os_rename(const char *from, const char *to)
{
    wchar_t source[TX_MAX_PATH], target[TX_MAX_PATH], aside[TX_MAX_PATH];
    if (!tx_os_wide_path(from, source) || !tx_os_wide_path(to, target))
        return false;
    if (MoveFileExW(source, target, MOVEFILE_REPLACE_EXISTING))
        return true;
    if (!tx_os_note(swprintf(aside, TX_MAX_PATH, L"%ls.old", source) > 0 && MoveFileExW(target, aside, 0)))
        return false;
    bool is_moved = tx_os_note(MoveFileExW(source, target, 0));
    if (is_moved || !MoveFileExW(aside, target, 0))
        DeleteFileW(aside);
    return is_moved;
}

void tx_os_remove(const char *path)
{
    wchar_t wide[TX_MAX_PATH];
    if (tx_os_wide_path(path, wide))
        DeleteFileW(wide);
}

/* ---- Folders ---- */

static bool make_folder(const char *path)
{
    wchar_t wide[TX_MAX_PATH];
    return tx_os_wide_path(path, wide) && tx_os_note(CreateDirectoryW(wide, NULL));
}

void tx_os_make_parents(const char *path)
{
    char folder[TX_MAX_PATH];
    for (const char *end = path; *path && (end = strpbrk(end + 1, TX_PATH_SEPARATORS));) {
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(end - path), path);
        (void)make_folder(folder);
    }
}

/* The folder for temporary files is the user's own. */
bool tx_os_make_temporary_folder(char out[TX_MAX_PATH])
{
    wchar_t wide[TX_MAX_PATH];
    char parent[TX_MAX_PATH];
    return tx_os_note(GetTempPathW(TX_MAX_PATH, wide)) && tx_os_narrow(wide, parent) &&
           snprintf(out, TX_MAX_PATH, "%stexelrt-%" PRIx64, parent, tx_os_entropy()) < TX_MAX_PATH &&
           make_folder(out);
}

void tx_os_list(const char *folder,
                bool (*visit)(void *context, const char *name, const tx_file_facts *facts), void *context)
{
    char name[TX_MAX_PATH];
    wchar_t pattern[TX_MAX_PATH];
    WIN32_FIND_DATAW entry;
    if (snprintf(name, sizeof name, "%s/*", folder) >= TX_MAX_PATH || !tx_os_wide_path(name, pattern))
        return;
    HANDLE search = FindFirstFileW(pattern, &entry);
    if (search == INVALID_HANDLE_VALUE)
        return;
    for (bool goes_on = true; goes_on; goes_on = goes_on && FindNextFileW(search, &entry)) {
        DWORD attributes = entry.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT ? 0 : entry.dwFileAttributes;
        const tx_file_facts facts =
            facts_of(attributes, entry.nFileSizeHigh, entry.nFileSizeLow, entry.ftLastWriteTime);
        goes_on = !tx_os_narrow(entry.cFileName, name) || visit(context, name, &facts);
    }
    FindClose(search);
}

static bool remove_entry(void *context, const char *name, const tx_file_facts *facts)
{
    char path[TX_MAX_PATH];
    if (name[strspn(name, ".")] &&
        snprintf(path, sizeof path, "%s/%s", (const char *)context, name) < TX_MAX_PATH)
        (facts->is_regular ? tx_os_remove : tx_os_remove_folder)(path);
    return true;
}

void tx_os_remove_folder(const char *folder)
{
    wchar_t wide[TX_MAX_PATH];
    tx_os_list(folder, remove_entry, (void *)folder);
    if (tx_os_wide_path(folder, wide))
        RemoveDirectoryW(wide);
}

const char *tx_os_cache_home(tx_arena *arena)
{
    const char *home = tx_os_variable("LOCALAPPDATA");
    return home ? tx_arena_format(arena, "%s", home) : NULL;
}
