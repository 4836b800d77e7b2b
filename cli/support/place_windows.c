/* Places on Windows. */
#include "support/place.h"
#include "support/system.h"

#define WIN32_LEAN_AND_MEAN
#include <errno.h>
#include <io.h>
#include <string.h>
#include <windows.h>

static HANDLE open_to_ask(const char *path)
{
    HANDLE file = CreateFileA(path, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                              OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    if (file == INVALID_HANDLE_VALUE)
        errno = errno_of_last_error();
    return file;
}

bool identify(const char *path, file_identity *out)
{
    HANDLE file = path ? open_to_ask(path) : GetStdHandle(STD_OUTPUT_HANDLE);
    if (file == INVALID_HANDLE_VALUE)
        return false;
    BY_HANDLE_FILE_INFORMATION info;
    if (GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, &info))
        *out = (file_identity){ info.dwVolumeSerialNumber,
                                (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow,
                                info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? IS_FOLDER : IS_REGULAR };
    else /* pipes have no numbers to tell them apart by */
        *out = (file_identity){ .kind = IS_CHARACTERS };
    if (path)
        CloseHandle(file);
    return true;
}

/* A link to a file that exists is followed. */
static bool find_full_path(const char *path, bool is_regular, char out[PATH_BYTES])
{
    HANDLE file = is_regular ? open_to_ask(path) : INVALID_HANDLE_VALUE;
    DWORD length = file != INVALID_HANDLE_VALUE ? GetFinalPathNameByHandleA(file, out, PATH_BYTES, 0)
                                                : GetFullPathNameA(path, PATH_BYTES, out, NULL);
    if (file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
    if (length > 5 && length < PATH_BYTES &&
        strncmp(out, "\\\\?\\", 4) == 0) { /* after which '/' would not separate */
        bool is_share = out[5] != ':';
        memmove(out, out + (is_share ? 6 : 4), length - (is_share ? 5 : 3));
        if (is_share)
            *out = '\\';
    }
    return length && length < PATH_BYTES;
}

int place_find(const char *path, place *out)
{
    *out = (place){ .descriptor = -1 };
    out->exists = identify(path, &out->info);
    if (!out->exists && errno != ENOENT)
        return errno;
    char full[PATH_BYTES], folder[PATH_BYTES];
    if (!find_full_path(path, out->exists && out->info.kind == IS_REGULAR, full) || !strchr(full, '\\'))
        return ENAMETOOLONG;
    out->folder = _strdup(full);
    char *end = out->folder ? strrchr(out->folder, '\\') : NULL;
    if (!end)
        return ENOMEM;
    *end = '\0';
    out->name = end + 1;
    return out->exists || (join_path(folder, out->folder, "") && identify(folder, &out->info)) ? 0 : errno;
}

int place_obstacle(const char *path, const place *where)
{
    if (where->exists && where->info.kind == IS_FOLDER)
        return EISDIR;
    return where->exists && where->info.kind == IS_REGULAR && _access(path, W_OK) != 0 ? errno : 0;
}

bool places_coincide(const place *a, const place *b)
{
    if (a->exists != b->exists || !same_file(&a->info, &b->info))
        return false;
    wchar_t first[PATH_BYTES], second[PATH_BYTES];
    return a->exists || (MultiByteToWideChar(CP_ACP, 0, a->name, -1, first, PATH_BYTES) &&
                         MultiByteToWideChar(CP_ACP, 0, b->name, -1, second, PATH_BYTES) &&
                         CompareStringOrdinal(first, -1, second, -1, TRUE) == CSTR_EQUAL);
}
