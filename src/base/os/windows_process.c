/* Other processes on Windows: starting one, talking to it through a named pipe, and locks between them. */
#include "base/os/windows_common.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { PIPE_BYTES = 1 << 16, POLL_MS = 2 };

static bool is_beside(HMODULE module, const char *folder, const char *name, char out[TX_MAX_PATH])
{
    wchar_t wide[TX_MAX_PATH];
    char file[TX_MAX_PATH], path[TX_MAX_PATH];
    const char *end = GetModuleFileNameW(module, wide, TX_MAX_PATH) && tx_os_narrow(wide, file)
                          ? strrchr(file, '\\')
                          : NULL;
    return end &&
           snprintf(path, sizeof path, "%.*s\\%s%s.exe", (int)(end - file), file, folder, name) <
               TX_MAX_PATH &&
           tx_os_resolve(path, out);
}

/* The current folder is not searched, as Windows would. */
void tx_os_find_program(const char *name, char out[TX_MAX_PATH])
{
    static const wchar_t here;
    HMODULE library = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       &here, &library);
    if (is_beside(library, "", name, out) || is_beside(library, "..\\bin\\", name, out) ||
        is_beside(NULL, "", name, out))
        return;
    wchar_t wide[TX_MAX_PATH], found[TX_MAX_PATH];
    const wchar_t *folders = _wgetenv(L"PATH");
    DWORD length = folders && tx_os_widen(name, wide)
                       ? SearchPathW(folders, wide, L".exe", TX_MAX_PATH, found, NULL)
                       : 0;
    if (!length || length >= TX_MAX_PATH || !tx_os_narrow(found, out))
        *out = '\0';
}

/* The channel is all that it inherits. */
static bool spawn(const char *path, HANDLE channel)
{
    wchar_t program[TX_MAX_PATH];
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    STARTUPINFOEXW start = { { .cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES, .hStdInput = channel },
                             malloc(size) };
    PROCESS_INFORMATION child;
    bool has_list =
        start.lpAttributeList && InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &size);
    bool started = has_list && tx_os_wide_path(path, program) &&
                   UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                             (void *)&channel, sizeof channel, NULL, NULL) &&
                   CreateProcessW(program, NULL, NULL, NULL, TRUE,
                                  EXTENDED_STARTUPINFO_PRESENT | DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP,
                                  NULL, NULL, &start.StartupInfo, &child);
    if (has_list)
        DeleteProcThreadAttributeList(start.lpAttributeList);
    free(start.lpAttributeList);
    if (started) {
        CloseHandle(child.hProcess);
        CloseHandle(child.hThread);
    }
    return started;
}

/* The pipe has one instance, so nobody else can have connected if this process could. */
int tx_os_start_program(const char *path)
{
    char name[64];
    (void)snprintf(name, sizeof name, "\\\\.\\pipe\\texelrt-%" PRIx64, tx_os_entropy());
    HANDLE own = CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE,
                                  PIPE_REJECT_REMOTE_CLIENTS, 1, PIPE_BYTES, PIPE_BYTES, 0, NULL);
    if (own == INVALID_HANDLE_VALUE)
        return -1;
    SECURITY_ATTRIBUTES inherited = { sizeof inherited, NULL, TRUE };
    HANDLE other = CreateFileA(name, GENERIC_READ | GENERIC_WRITE, 0, &inherited, OPEN_EXISTING, 0, NULL);
    bool started = other != INVALID_HANDLE_VALUE && spawn(path, other);
    if (other != INVALID_HANDLE_VALUE)
        CloseHandle(other);
    if (!started)
        CloseHandle(own);
    return started ? HandleToLong(own) : -1;
}

/* A driver's crash is not to open a window. */
bool tx_os_detach(void)
{
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    return GetFileType(tx_os_handle(TX_OS_OWN_CHANNEL)) == FILE_TYPE_PIPE && !GetStdHandle(STD_OUTPUT_HANDLE);
}

void tx_os_lower_priority(void)
{
    SetPriorityClass(GetCurrentProcess(), BELOW_NORMAL_PRIORITY_CLASS);
}

bool tx_os_call_apart(void (*function)(void *context), void *context)
{
    (void)function, (void)context;
    return false;
}

void tx_os_set_variable(const char *name, const char *value)
{
    wchar_t wide_name[TX_MAX_PATH], wide[TX_MAX_PATH];
    if (tx_os_widen(name, wide_name) && tx_os_widen(value, wide))
        (void)_wputenv_s(wide_name, wide);
}

/* ---- Channels ---- */

bool tx_os_send(int channel, const void *data, size_t size)
{
    return tx_os_write(channel, data, size);
}

bool tx_os_receive(int channel, void *out, size_t size)
{
    DWORD count = 0;
    for (size_t done = 0; done < size; done += count)
        if (!ReadFile(tx_os_handle(channel), (char *)out + done,
                      size - done < PIPE_BYTES ? (DWORD)(size - done) : PIPE_BYTES, &count, NULL))
            return false;
    return true;
}

bool tx_os_await(int channel, double seconds)
{
    for (double end = tx_seconds() + seconds;; Sleep(POLL_MS)) {
        DWORD available = 0;
        if (!PeekNamedPipe(tx_os_handle(channel), NULL, 0, NULL, &available, NULL) || available)
            return true;
        if (tx_seconds() >= end)
            return false;
    }
}

void tx_os_sleep(double seconds)
{
    Sleep((DWORD)(seconds * 1e3));
}

/* ---- Locks ---- */

int tx_os_open_locks(const char *path)
{
    return tx_os_open_shared(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS, NULL);
}

static OVERLAPPED place_of(uint64_t number)
{
    return (OVERLAPPED){ .Offset = (DWORD)(number % INT64_MAX),
                         .OffsetHigh = (DWORD)(number % INT64_MAX >> 32) };
}

bool tx_os_try_lock(int file, uint64_t number)
{
    OVERLAPPED place = place_of(number);
    return LockFileEx(tx_os_handle(file), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0,
                      &place) ||
           GetLastError() != ERROR_LOCK_VIOLATION;
}

void tx_os_unlock(int file, uint64_t number)
{
    OVERLAPPED place = place_of(number);
    UnlockFileEx(tx_os_handle(file), 0, 1, 0, &place);
}

bool tx_os_is_deleted(int file)
{
    FILE_STANDARD_INFO info;
    return GetFileInformationByHandleEx(tx_os_handle(file), FileStandardInfo, &info, sizeof info) &&
           (info.DeletePending || info.NumberOfLinks == 0);
}
