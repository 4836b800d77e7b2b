/* The provider's needs on Windows. */
#include "system.h"

#define WIN32_LEAN_AND_MEAN
#include <stdatomic.h>
#include <windows.h>

static bool widen(const char *text, wchar_t out[MAX_PATH_BYTES])
{
    return MultiByteToWideChar(CP_UTF8, 0, text, -1, out, MAX_PATH_BYTES) > 0;
}

void lock_take(lock *l)
{
    AcquireSRWLockExclusive((SRWLOCK *)l);
}

void lock_give(lock *l)
{
    ReleaseSRWLockExclusive((SRWLOCK *)l);
}

void system_stay_loaded(void)
{
    HMODULE self;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const wchar_t *)&ort, &self);
}

void system_path_text(const ORTCHAR_T *path, char out[MAX_PATH_BYTES])
{
    if (WideCharToMultiByte(CP_UTF8, 0, path, -1, out, MAX_PATH_BYTES, NULL, NULL) == 0)
        *out = '\0';
}

FILE *system_open(const char *path, const char *mode)
{
    wchar_t wide[MAX_PATH_BYTES], wide_mode[MAX_PATH_BYTES];
    return widen(path, wide) && widen(mode, wide_mode) ? _wfopen(wide, wide_mode) : NULL;
}

bool system_make_temporary_folder(char out[MAX_PATH_BYTES])
{
    static atomic_uint made;
    wchar_t wide[MAX_PATH_BYTES];
    char parent[MAX_PATH_BYTES] = "";
    if (GetTempPathW(MAX_PATH_BYTES, wide))
        system_path_text(wide, parent);
    if (*parent &&
        snprintf(out, MAX_PATH_BYTES, "%stexelrt-%lx-%llx-%x", parent, GetCurrentProcessId(),
                 GetTickCount64(), atomic_fetch_add(&made, 1)) < MAX_PATH_BYTES &&
        widen(out, wide) && CreateDirectoryW(wide, NULL))
        return true;
    *out = '\0';
    return false;
}

void system_remove_temporary(const char *folder, const char *name)
{
    char path[MAX_PATH_BYTES];
    wchar_t wide[MAX_PATH_BYTES];
    if (system_join(folder, name, path) && widen(path, wide))
        DeleteFileW(wide);
    if (widen(folder, wide))
        RemoveDirectoryW(wide);
}
