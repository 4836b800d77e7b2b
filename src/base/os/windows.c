/* The operating system's interface on Windows: the process and its threads. */
#include "base/hash.h"
#include "base/os/windows_common.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

_Static_assert(sizeof(tx_lock) == sizeof(SRWLOCK) && sizeof(tx_condition) == sizeof(CONDITION_VARIABLE) &&
                   sizeof(tx_once) == sizeof(INIT_ONCE),
               "each is one pointer");

/* ---- Texts and errors ---- */

bool tx_os_note(bool succeeded)
{
    static const struct {
        DWORD code;
        int number;
    } known[] = { { ERROR_FILE_NOT_FOUND, ENOENT },
                  { ERROR_PATH_NOT_FOUND, ENOENT },
                  { ERROR_INVALID_NAME, EINVAL },
                  { ERROR_ACCESS_DENIED, EACCES },
                  { ERROR_SHARING_VIOLATION, EBUSY },
                  { ERROR_FILE_EXISTS, EEXIST },
                  { ERROR_DISK_FULL, ENOSPC },
                  { ERROR_WRITE_PROTECT, EROFS },
                  { ERROR_NOT_ENOUGH_MEMORY, ENOMEM },
                  { ERROR_INSUFFICIENT_BUFFER, ENAMETOOLONG },
                  { ERROR_NO_UNICODE_TRANSLATION, EILSEQ } };
    if (succeeded)
        return true;
    DWORD code = GetLastError();
    errno = EIO;
    for (size_t i = 0; i < TX_COUNT(known); i++)
        if (known[i].code == code)
            errno = known[i].number;
    return false;
}

bool tx_os_widen(const char *text, wchar_t out[TX_MAX_PATH])
{
    return tx_os_note(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, out, TX_MAX_PATH) > 0);
}

bool tx_os_narrow(const wchar_t *text, char out[TX_MAX_PATH])
{
    return tx_os_note(WideCharToMultiByte(CP_UTF8, 0, text, -1, out, TX_MAX_PATH, NULL, NULL) > 0);
}

tx_os_text tx_os_reason(int error_number)
{
    tx_os_text reason = { "unknown error" };
    (void)strerror_s(reason.text, sizeof reason.text, error_number);
    return reason;
}

/* ---- The process ---- */

double tx_seconds(void)
{
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return (double)count.QuadPart / (double)rate.QuadPart;
}

uint64_t tx_os_entropy(void)
{
    static atomic_uint calls;
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    const uint64_t circumstances[] = { now.dwHighDateTime, now.dwLowDateTime, GetCurrentProcessId(),
                                       (uintptr_t)&now, atomic_fetch_add(&calls, 1) };
    return tx_hash_bytes(0, circumstances, sizeof circumstances);
}

const char *tx_os_variable(const char *name)
{
    static _Thread_local char value[TX_MAX_PATH];
    wchar_t wide_name[TX_MAX_PATH], wide[TX_MAX_PATH];
    DWORD length = tx_os_widen(name, wide_name) ? GetEnvironmentVariableW(wide_name, wide, TX_MAX_PATH) : 0;
    return length && length < TX_MAX_PATH && tx_os_narrow(wide, value) ? value : NULL;
}

size_t tx_os_processors(void)
{
    DWORD count = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    return count ? count : 1;
}

tx_os_text tx_os_kernel_release(void)
{
    return (tx_os_text){ "Windows" };
}

bool tx_os_watch_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    (void)before, (void)in_parent, (void)in_child;
    return true;
}

/* The current folder is not searched. */
void *tx_os_library(const char *name)
{
    wchar_t wide[TX_MAX_PATH];
    return name && tx_os_widen(name, wide) ? LoadLibraryExW(wide, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
                                           : NULL;
}

void *tx_os_symbol(void *library, const char *name)
{
    return (void *)GetProcAddress(library, name);
}

/* ---- Threads ---- */

void tx_lock_take(tx_lock *lock)
{
    AcquireSRWLockExclusive((SRWLOCK *)lock);
}

void tx_lock_give(tx_lock *lock)
{
    ReleaseSRWLockExclusive((SRWLOCK *)lock);
}

void tx_condition_wait(tx_condition *condition, tx_lock *held)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)held, INFINITE, 0);
}

void tx_condition_wake_one(tx_condition *condition)
{
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

void tx_condition_wake_all(tx_condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

void tx_call_once(tx_once *once, void (*function)(void))
{
    BOOL is_first = FALSE;
    if (InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL) && is_first) {
        function();
        InitOnceComplete((INIT_ONCE *)once, 0, NULL);
    }
}

static DWORD WINAPI enter_thread(void *context)
{
    const tx_os_thread *thread = context;
    thread->run(thread->context);
    return 0;
}

bool tx_os_thread_start(tx_os_thread *thread, size_t stack_bytes)
{
    thread->handle =
        CreateThread(NULL, stack_bytes, enter_thread, thread, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle != NULL;
}

void tx_os_thread_join(tx_os_thread *thread)
{
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void tx_os_yield(void)
{
    SwitchToThread();
}
