/* Matching NAME=VALUE arguments to a model's inputs and outputs. Names and paths may both contain '=', so
 * the split is found by trying the model's names. */
#include "job/ports.h"
#include "support/place.h"
#include "support/suggest.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef const tx_port_info *port_getter(const tx_model *model, size_t index);

static int compare_ports(const void *left, const void *right)
{
    const port *a = *(port *const *)left, *b = *(port *const *)right;
    int order = strcmp(a->info->name, b->info->name);
    return order ? order : (a > b) - (a < b);
}

static bool list_ports(const tx_model *model, port_getter *get, const char *kind, port_list *out)
{
    size_t count = 0;
    while (get(model, count))
        count++;
    *out = (port_list){ .kind = kind,
                        .at = calloc(count + 1, sizeof(port)),
                        .by_name = (port **)calloc(count + 1, sizeof(port *)) };
    if (!out->at || !out->by_name)
        return fail_memory();
    for (; out->count < count; out->count++) {
        out->at[out->count].info = get(model, out->count);
        out->at[out->count].declared = get(model, out->count)->shape;
        out->by_name[out->count] = &out->at[out->count];
    }
    qsort((void *)out->by_name, count, sizeof(port *), compare_ports);
    return true;
}

/* The first port whose name is the first `length` bytes of `word`. */
static port *find_port(const port_list *ports, const char *word, size_t length)
{
    size_t low = 0;
    for (size_t high = ports->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (strncmp(ports->by_name[middle]->info->name, word, length) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    port *found = ports->by_name[low];
    return found && !strncmp(found->info->name, word, length) && !found->info->name[length] ? found : NULL;
}

/* The port with the longest name that, with '=', starts `word`. */
static port *find_named(const port_list *ports, const char *word)
{
    port *found = NULL;
    for (size_t length = strlen(word); !found && length-- > 0;)
        found = word[length] == '=' ? find_port(ports, word, length) : NULL;
    return found;
}

/* Whether each '=' in `word` is part of a file or folder that exists, rather than the end of a wrong name. */
static bool has_no_name(const char *word)
{
    const char *equals = strrchr(word, '=');
    if (!equals)
        return true;
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%.*s", (int)(equals - word + (ptrdiff_t)strcspn(equals, "/")), word);
    return access(path, F_OK) == 0;
}

static void say_unmatched(const port_list *ports, const char *option, const char *word)
{
    char names[1024] = "none";
    size_t used = 0;
    suggestion nearest = { .typed = word, .length = strcspn(word, "=") };
    for (size_t i = 0; i < ports->count; i++)
        suggestion_consider(&nearest, ports->at[i].info->name);
    for (size_t i = 0; i < ports->count && strcmp(option, "--shape") == 0; i++)
        for (uint32_t axis = 0; axis < ports->at[i].declared.rank; axis++)
            if (ports->at[i].info->dim_names[axis])
                suggestion_consider(&nearest, ports->at[i].info->dim_names[axis]);
    for (size_t i = 0; i < ports->count && used < sizeof names; i++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s'%s'", i ? ", " : "",
                                 ports->at[i].info->name);
    if (has_no_name(word))
        say("%s %s: put NAME= in front to say which %s; the model has %s", option, word, ports->kind, names);
    else
        say("%s %s: no %s has that name; the model has %s%s", option, word, ports->kind, names,
            suggestion_phrase(&nearest).text);
}

/* Takes NAME=SIZE for an open dimension of any inputs. Gives whether there is one, and else leaves `ok`
 * alone. */
static bool size_dimension(const port_list *ports, const char *word, bool *ok)
{
    const char *equals = strrchr(word, '=');
    bool is_known = false;
    for (size_t i = 0; equals && i < ports->count; i++) {
        port *input = &ports->at[i];
        for (uint32_t axis = 0; axis < input->declared.rank && *ok; axis++) {
            const char *name = input->info->dim_names[axis];
            if (!name || strlen(name) != (size_t)(equals - word) || strncmp(name, word, strlen(name)) != 0)
                continue;
            tx_shape size;
            is_known = input->has_named_size = true;
            if (!parse_dims(equals + 1, &size) || size.rank != 1)
                *ok = fail("--shape %s: dimension '%s' takes one size", word, name);
            else if (input->declared.dims[axis] >= 0)
                *ok = fail("--shape is given twice for dimension '%s'", name);
            else
                input->declared.dims[axis] = size.dims[0];
        }
    }
    return is_known;
}

/* With `has_sole`, a word without a name is for the first port. */
static bool assign(const port_list *ports, bool has_sole, const word_list *words, const char *option)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->at[i];
        port *named = find_named(ports, word);
        bool ok = true, is_shape = strcmp(option, "--shape") == 0;
        if (!named && is_shape && size_dimension(ports, word, &ok)) {
            if (!ok)
                return false;
            continue;
        }
        if (!named && (!has_sole || !has_no_name(word))) {
            say_unmatched(ports, option, word);
            return false;
        }
        port *chosen = named ? named : &ports->at[0];
        const char **slot = is_shape ? &chosen->dims : &chosen->file;
        if (*slot)
            return fail("%s is given twice for %s '%s'", option, ports->kind, chosen->info->name);
        *slot = named ? word + strlen(named->info->name) + 1 : word;
        if (!**slot)
            return fail("%s %s: the file name is missing", option, word);
    }
    return true;
}

static bool require_named(tx_model *model, const port_list *optional, const word_list *words)
{
    for (size_t i = 0; i < words->count; i++) {
        const port *named = find_named(optional, words->at[i]);
        tx_error err;
        if (named && tx_model_require_input(model, named->info->name, &err) != TX_OK)
            return fail("%s", err.text);
    }
    return true;
}

static bool override_defaults(tx_model *model, const options *opts)
{
    port_list optional;
    bool ok = list_ports(model, tx_model_optional_input, "input", &optional) &&
              require_named(model, &optional, &opts->inputs) &&
              require_named(model, &optional, &opts->shapes);
    ports_release(&optional);
    return ok;
}

bool ports_of_inputs(tx_model *model, const options *opts, port_list *out)
{
    bool has_sole = tx_model_input(model, 0) && !tx_model_input(model, 1);
    return override_defaults(model, opts) && list_ports(model, tx_model_input, "input", out) &&
           assign(out, has_sole, &opts->inputs, "-i") && assign(out, has_sole, &opts->shapes, "--shape");
}

bool ports_of_outputs(const tx_model *model, const options *opts, port_list *out)
{
    return list_ports(model, tx_model_output, "output", out) &&
           assign(out, out->count == 1, &opts->outputs, "-o");
}

void ports_release(port_list *ports)
{
    for (size_t i = 0; i < ports->count; i++)
        array_release(&ports->at[i].value);
    free(ports->at);
    free((void *)ports->by_name);
    *ports = (port_list){ 0 };
}
