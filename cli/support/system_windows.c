/* The command's small needs on Windows. */
#include "support/system.h"

#define WIN32_LEAN_AND_MEAN
#include <direct.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <windows.h>

static UINT previous_code_page;
static void (*previous_handler)(int);

static void restore_code_page(void)
{
    SetConsoleOutputCP(previous_code_page);
}

void prepare_process(void)
{
    previous_code_page = GetConsoleOutputCP();
    if (previous_code_page && atexit(restore_code_page) == 0)
        SetConsoleOutputCP(CP_UTF8);
}

host_names name_host(void)
{
    SYSTEM_INFO host;
    GetNativeSystemInfo(&host);
    return host.wProcessorArchitecture == PROCESSOR_ARCHITECTURE_AMD64
               ? (host_names){ "Windows", "NT", "x86_64" }
               : (host_names){ "Windows", "NT", "other" };
}

bool make_folder(const char *path)
{
    return _mkdir(path) == 0 || errno == EEXIST;
}

int terminal_columns(void)
{
    CONSOLE_SCREEN_BUFFER_INFO info;
    return GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &info) ? info.dwSize.X : 0;
}

bool catch_interrupt(void (*handler)(int))
{
    previous_handler = signal(SIGINT, handler);
    return previous_handler != SIG_ERR;
}

void release_interrupt(void)
{
    signal(SIGINT, previous_handler);
}

FILE *open_capture(char **text, size_t *size)
{
    *text = NULL;
    *size = 0;
    return tmpfile();
}

bool close_capture(FILE *stream, char **text, size_t *size)
{
    long length = ftell(stream);
    *size = length > 0 ? (size_t)length : 0;
    *text = length >= 0 && fseek(stream, 0, SEEK_SET) == 0 ? malloc(*size + 1) : NULL;
    bool is_read = *text && fread(*text, 1, *size, stream) == *size;
    return fclose(stream) == 0 && is_read;
}

int errno_of_last_error(void)
{
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
        return EACCES;
    case ERROR_SHARING_VIOLATION:
        return EBUSY;
    case ERROR_DISK_FULL:
        return ENOSPC;
    case ERROR_INVALID_NAME:
        return EINVAL;
    default:
        return EIO;
    }
}
