/* What the files for Windows share. A descriptor is a handle, of which only 32 bits count. */
#ifndef TX_BASE_OS_WINDOWS_COMMON_H
#define TX_BASE_OS_WINDOWS_COMMON_H

#include "base/os/os.h"

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static inline HANDLE tx_os_handle(int file)
{
    return file == TX_OS_OWN_CHANNEL ? GetStdHandle(STD_INPUT_HANDLE) : LongToHandle(file);
}

/* Sets errno from the thread's last error unless `succeeded`, which it gives back. */
bool tx_os_note(bool succeeded);

bool tx_os_widen(const char *text, wchar_t out[TX_MAX_PATH]);
bool tx_os_narrow(const wchar_t *text, char out[TX_MAX_PATH]);

/* In the form that has no limit of 260 characters, if it needs that. */
bool tx_os_wide_path(const char *path, wchar_t out[TX_MAX_PATH]);

/* Others may read, write and delete the file meanwhile. Gives a descriptor, or -1. */
int tx_os_open_shared(const char *path, DWORD access, DWORD disposition, SECURITY_ATTRIBUTES *security);

#endif
