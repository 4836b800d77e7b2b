/* The check, before any work, of the files that a command is going to write. */
#include "job/destinations.h"
#include "support/place.h"
#include "support/print.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const char *option; /* that asks for it */
    char *path;
    place where;
} destination;

typedef struct {
    destination *at;
    size_t count;
} destination_list;

/* ---- Listing them ---- */

/* Does nothing without a path. */
static bool add(destination_list *list, const char *option, const char *path)
{
    if (!path)
        return true;
    destination *grown = realloc(list->at, (list->count + 1) * sizeof *grown);
    if (!grown)
        return fail_memory();
    list->at = grown;
    destination *added = &grown[list->count++];
    *added = (destination){ .option = option, .path = strdup(path) };
    int cause = added->path ? place_find(path, &added->where) : ENOMEM;
    cause = cause ? cause : place_obstacle(path, &added->where);
    return !cause || fail("cannot write %s: %s", path, strerror(cause));
}

/* Adds the dump's file whose name is `name` but for case, if there could be one and it is not listed yet. */
static bool add_dumped(destination_list *list, const char *folder, const char *name)
{
    if (strncasecmp(name, DUMP_PREFIX, strlen(DUMP_PREFIX)) != 0)
        return true;
    const char *number = name + strlen(DUMP_PREFIX);
    size_t digits = strspn(number, "0123456789");
    char path[PATH_BYTES];
    if (!digits || strcasecmp(number + digits, DUMP_SUFFIX) != 0 ||
        snprintf(path, sizeof path, "%s/" DUMP_PREFIX "%.*s" DUMP_SUFFIX, folder, (int)digits, number) >=
            (int)sizeof path)
        return true;
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->at[i].option, "--dump") == 0 && strcmp(list->at[i].path, path) == 0)
            return true;
    return add(list, "--dump", path);
}

/* How many programs there will be is not known yet, so this takes each name that could be in the way. */
static bool add_dump(destination_list *list, const char *folder)
{
    DIR *listing = folder ? opendir(folder) : NULL;
    if (!listing)
        return true;
    bool ok = true;
    for (size_t i = 0, named = list->count; i < named && ok; i++)
        ok = add_dumped(list, folder, list->at[i].where.name);
    for (const struct dirent *entry; ok && (entry = readdir(listing));)
        ok = add_dumped(list, folder, entry->d_name);
    closedir(listing);
    return ok;
}

static bool list_destinations(const job *work, destination_list *list)
{
    for (size_t i = 0; i < work->outputs.count; i++)
        if (!add(list, "-o", work->outputs.at[i].file))
            return false;
    return add(list, "--trace", work->opts->trace) && add(list, "--html", work->opts->html) &&
           add_dump(list, work->opts->dump);
}

/* ---- Comparing them ---- */

static bool is_standard_output(const file_identity *file)
{
    file_identity output;
    return identify(NULL, &output) && same_file(file, &output);
}

/* Does nothing without a path, or for a pipe or a terminal, which hold nothing that could be lost. */
static bool spares(const destination_list *list, const char *what, const char *path)
{
    file_identity info;
    if (!path || !identify(path, &info) || (info.kind != IS_REGULAR && info.kind != IS_DISK))
        return true;
    for (size_t i = 0; i < list->count; i++) {
        const destination *to = &list->at[i];
        if (to->where.exists && same_file(&to->where.info, &info))
            return fail("%s would write %s, which is %s %s", to->option, to->path, what, path);
    }
    return !is_standard_output(&info) || fail("standard output goes to %s %s", what, path);
}

static bool spares_what_is_read(const destination_list *list, const job *work)
{
    bool ok = spares(list, "the model", work->opts->model) && spares(list, "the labels", work->opts->labels);
    for (size_t i = 0; ok && tx_model_data_file(work->model, i); i++)
        ok = spares(list, "the external data", tx_model_data_file(work->model, i));
    for (size_t i = 0; i < work->inputs.count && ok; i++)
        ok = spares(list, "the input", work->inputs.at[i].file);
    return ok;
}

static bool are_distinct(const destination_list *list, bool prints)
{
    for (size_t i = 0; i < list->count; i++) {
        const destination *to = &list->at[i];
        if (to->where.exists && to->where.info.kind == IS_CHARACTERS)
            continue;
        if (prints && to->where.exists && place_is_replaced(&to->where) &&
            is_standard_output(&to->where.info))
            return fail("%s would write %s, where standard output goes too", to->option, to->path);
        for (const destination *earlier = list->at; earlier != to; earlier++)
            if (places_coincide(&earlier->where, &to->where))
                return fail("%s %s and %s %s would write the same file", earlier->option, earlier->path,
                            to->option, to->path);
    }
    return true;
}

bool destinations_check(const job *work)
{
    destination_list list = { 0 };
    bool ok = list_destinations(work, &list) && spares_what_is_read(&list, work) &&
              are_distinct(&list, !work->prints_nothing);
    for (size_t i = 0; i < list.count; i++) {
        free(list.at[i].path);
        place_release(&list.at[i].where);
    }
    free(list.at);
    return ok;
}
