/* What the provider asks of the operating system. Paths are UTF-8. */
#ifndef PROVIDER_SYSTEM_H
#define PROVIDER_SYSTEM_H

#include "ort.h"

#include <stdio.h>

enum { MAX_PATH_BYTES = 4096 };

/* It needs no release. */
#ifdef _WIN32
typedef struct {
    void *state;
} lock;
#define LOCK_INIT                                                                                            \
    {                                                                                                        \
        0                                                                                                    \
    }
#define PATH_SEPARATORS "/\\"
#else
#include <pthread.h>
typedef pthread_mutex_t lock;
#define LOCK_INIT PTHREAD_MUTEX_INITIALIZER
#define PATH_SEPARATORS "/"
#endif

void lock_take(lock *l);
void lock_give(lock *l);

/* Keeps this library loaded until the process ends, as its threads and the driver's outlive its sessions. */
void system_stay_loaded(void);

/* Empty if it is too long. */
void system_path_text(const ORTCHAR_T *path, char out[MAX_PATH_BYTES]);
FILE *system_open(const char *path, const char *mode);

static inline bool system_join(const char *folder, const char *name, char out[MAX_PATH_BYTES])
{
    return snprintf(out, MAX_PATH_BYTES, "%s/%s", folder, name) < MAX_PATH_BYTES;
}

/* A new folder of this user's, on a disk if it can be. `out` is empty after a failure. */
bool system_make_temporary_folder(char out[MAX_PATH_BYTES]);

/* Removes such a folder and its one file. */
void system_remove_temporary(const char *folder, const char *name);

#endif
