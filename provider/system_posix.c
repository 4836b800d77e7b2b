/* The provider's needs on POSIX systems. */
#undef _XOPEN_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for dladdr */
#include "system.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

void lock_take(lock *l)
{
    pthread_mutex_lock(l);
}

void lock_give(lock *l)
{
    pthread_mutex_unlock(l);
}

void system_stay_loaded(void)
{
    Dl_info self;
    if (dladdr(&ort, &self))
        (void)dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

void system_path_text(const ORTCHAR_T *path, char out[MAX_PATH_BYTES])
{
    if (snprintf(out, MAX_PATH_BYTES, "%s", path) >= MAX_PATH_BYTES)
        *out = '\0';
}

FILE *system_open(const char *path, const char *mode)
{
    return fopen(path, mode);
}

/* /tmp is often in memory. */
bool system_make_temporary_folder(char out[MAX_PATH_BYTES])
{
    const char *parent = getenv("TMPDIR");
    if (system_join(parent && *parent ? parent : "/var/tmp", "texelrt-XXXXXX", out) && mkdtemp(out))
        return true;
    *out = '\0';
    return false;
}

void system_remove_temporary(const char *folder, const char *name)
{
    char path[MAX_PATH_BYTES];
    if (system_join(folder, name, path))
        (void)unlink(path);
    (void)rmdir(folder);
}
