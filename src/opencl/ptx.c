/* Rewrites the PTX text that NVIDIA's driver gives as a program's binary. */
#include "opencl/ptx.h"

#include <stdlib.h>
#include <string.h>

static const char paste_word[] = "paste ", entry_word[] = ".entry ";

/* Appends the text from `from` to `to`, with `with` for each `word`. */
static void append_replacing(tx_text *out, const char *from, const char *to, const char *word,
                             const char *with)
{
    size_t length = strlen(word);
    for (const char *at = from; (size_t)(to - at) >= length; at++)
        if (*at == *word && strncmp(at, word, length) == 0) {
            tx_text_append(out, from, (size_t)(at - from));
            tx_text_add(out, "%s", with);
            from = at + length;
            at = from - 1;
        }
    tx_text_append(out, from, (size_t)(to - from));
}

static bool retarget(tx_text *out, const char *ptx, const char *marker)
{
    static const char version_word[] = ".version ", target_word[] = ".target sm_90";
    const char *version = strstr(ptx, version_word);
    if (!version)
        return false;
    version += strlen(version_word);
    const char *version_end = version + strspn(version, "0123456789."),
               *rest = strstr(version_end, target_word);
    if (!rest)
        return false;
    rest += strlen(target_word);

    if (strtol(version, NULL, 10) < 8) { /* sm_90a came with PTX 8.0 */
        tx_text_append(out, ptx, (size_t)(version - ptx));
        tx_text_add(out, "8.0");
        ptx = version_end;
    }
    tx_text_append(out, ptx, (size_t)(rest - ptx));
    if (*rest != 'a')
        tx_text_add(out, "a");
    append_replacing(out, rest, rest + strlen(rest), marker, "");
    return true;
}

/* Just past the brace that closes the first one at or after `from`; NULL if there is none. */
static const char *end_of_block(const char *from)
{
    for (int depth = 0; *from; from++) {
        depth += (*from == '{') - (*from == '}');
        if (*from == '}' && depth == 0)
            return from + 1;
    }
    return NULL;
}

/* The first `word` that is followed by the name and then by `end`, or NULL. */
static const char *find_named(const char *text, const char *word, const char *name, size_t length, char end)
{
    for (const char *at = text; (at = strstr(at, word)); at++)
        if (strncmp(at + strlen(word), name, length) == 0 && at[strlen(word) + length] == end)
            return at;
    return NULL;
}

/* Registers and labels belong to their block, so a body needs no renaming. */
static bool append_pasting(tx_text *out, const char *ptx, const char *from, const char *to)
{
    for (const char *at; (at = strstr(from, paste_word)) && at < to;) {
        const char *name = at + strlen(paste_word);
        size_t length = strcspn(name, ";");
        const char *entry = find_named(ptx, entry_word, name, length, '(');
        const char *end = entry ? end_of_block(entry) : NULL;
        if (!end || end > at)
            return false;
        tx_text_append(out, from, (size_t)(at - from));
        append_replacing(out, strchr(entry, '{'), end, "ret;", "bra pasted;");
        tx_text_add(out, "\npasted:");
        from = name + length + 1;
    }
    tx_text_append(out, from, (size_t)(to - from));
    return true;
}

static bool paste_kernels(tx_text *out, const char *ptx)
{
    const char *rest = ptx;
    for (const char *entry = ptx; (entry = strstr(entry, entry_word));) {
        const char *name = entry + strlen(entry_word), *line = entry;
        if (!(entry = end_of_block(entry)))
            return false;
        if (!find_named(entry, paste_word, name, strcspn(name, "("), ';'))
            continue;
        while (line > rest && line[-1] != '\n')
            line--;
        if (!append_pasting(out, ptx, rest, line))
            return false;
        rest = entry;
    }
    return append_pasting(out, ptx, rest, rest + strlen(rest));
}

bool tx_cl_uncover_ptx(tx_text *out, const char *ptx, const char *marker)
{
    tx_text uncovered = { 0 };
    bool is_valid = retarget(&uncovered, ptx, marker) &&
                    (uncovered.failed || paste_kernels(out, tx_text_string(&uncovered)));
    out->failed |= uncovered.failed;
    tx_text_release(&uncovered);
    return is_valid || out->failed;
}
