/* A temporary folder of plain files, for tests of the cache. */
#ifndef TX_TESTS_SCRATCH_FOLDER_H
#define TX_TESTS_SCRATCH_FOLDER_H

#include "base/os/os.h"

#include <dirent.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum { SCRATCH_PATH = 1024 };

typedef struct {
    char path[SCRATCH_PATH / 2];
} scratch_folder;

static inline bool scratch_create(scratch_folder *folder)
{
    char path[TX_MAX_PATH];
    return tx_os_make_temporary_folder(path) &&
           snprintf(folder->path, sizeof folder->path, "%s", path) < (int)sizeof folder->path;
}

/* Counts the files, and gives the path of one of them, if `path` is not NULL. */
static inline size_t scratch_files(const scratch_folder *folder, char *path)
{
    size_t count = 0;
    DIR *listing = opendir(folder->path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        count += entry->d_name[0] != '.';
        if (path && entry->d_name[0] != '.')
            (void)snprintf(path, SCRATCH_PATH, "%s/%s", folder->path, entry->d_name);
    }
    if (listing)
        closedir(listing);
    return count;
}

static inline void scratch_remove(const scratch_folder *folder)
{
    tx_os_remove_folder(folder->path);
}

#endif
