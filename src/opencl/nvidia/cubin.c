/* An entry of the driver's cache holds its key, which is the PTX and some options, and then the cubin. That
 * is not documented, so whoever takes one must try it. */
#include "opencl/nvidia/cubin.h"

#include "base/file.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_ENTRY_BYTES = 1 << 30 };

bool tx_cl_gives_ptx(const tx_cl_device *device)
{
    return device->target.vendor == TX_VENDOR_NVIDIA && tx_cl_name_contains(device->info.platform, "nvidia");
}

bool tx_cl_is_ptx(const char *binary)
{
    return strstr(binary, "\n.target sm_") != NULL;
}

void tx_cl_divert_driver_cache(const char *folder)
{
    tx_os_set_variable("CUDA_CACHE_PATH", folder);
    tx_os_set_variable("CUDA_CACHE_DISABLE", "0");
    tx_os_set_variable("CUDA_CACHE_MAXSIZE", "1073741824");
}

/* Moves the start of `text` to the first occurrence of `part`. */
static bool skip_to(tx_bytes *text, tx_bytes part)
{
    for (; text->left >= part.left; text->at++, text->left--)
        if (memcmp(text->at, part.at, part.left) == 0)
            return true;
    return false;
}

typedef struct {
    const char *folder;
    tx_bytes ptx;
    char *cubin;
    size_t size;
} search;

static void search_file(search *s, const char *path)
{
    tx_file file;
    if (tx_file_open(path, &file, NULL) == TX_OK && file.size < MOST_ENTRY_BYTES &&
        tx_file_hold(&file, NULL) == TX_OK) {
        tx_bytes rest = { file.contents, (size_t)file.size }, ptx;
        if (skip_to(&rest, s->ptx) && tx_bytes_take(&rest, s->ptx.left, &ptx) &&
            skip_to(&rest, tx_bytes_of("\177ELF")) && (s->cubin = calloc(rest.left + 1, 1)))
            memcpy(s->cubin, rest.at, s->size = rest.left);
    }
    tx_file_close(&file);
}

static bool visit(void *context, const char *name, const tx_file_facts *facts)
{
    search *s = context;
    const char *folder = s->folder;
    char path[TX_MAX_PATH];
    if (*name == '.' || snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return true;
    s->folder = path;
    if (!facts->is_regular)
        tx_os_list(path, visit, s);
    else if (facts->size > s->ptx.left)
        search_file(s, path);
    s->folder = folder;
    return !s->cubin;
}

/* The comment at the head of the text, and what follows its last brace, do not matter. */
char *tx_cl_find_cubin(const char *folder, const char *ptx, size_t *size)
{
    const char *start = strstr(ptx, "\n.target sm_"), *end = strrchr(ptx, '}');
    if (!start || !end || end < start)
        return NULL;
    search s = { .folder = folder, .ptx = { (const uint8_t *)start, (size_t)(end - start) } };
    tx_os_list(folder, visit, &s);
    *size = s.size;
    return s.cubin;
}
