/* Rewrites the PTX text that NVIDIA's driver gives as a program's binary. */
#include "opencl/nvidia/ptx.h"

#include "base/integer.h"

#include <stdlib.h>
#include <string.h>

static const char paste_word[] = "paste ", function_word[] = ".func ", directive_word[] = "directive ",
                  entry_word[] = ".entry ";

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

/* A function that returns nothing. */
typedef struct {
    const char *name, *body, *end;
    size_t length; /* of the name */
} function;

/* Finds the first definition at or after `from`. */
static bool next_function(const char *from, function *out)
{
    while ((from = strstr(from, function_word))) {
        from += strlen(function_word);
        out->name = from + strspn(from, " ");
        out->length = strcspn(out->name, "(");
        out->body = from + strcspn(from, "{;");
        if (*out->body == '{' && (out->end = end_of_block(out->body)))
            return true;
    }
    return false;
}

static bool names(const char *paste, const function *f)
{
    const char *name = paste + strlen(paste_word);
    return strncmp(name, f->name, f->length) == 0 && name[f->length] == ';';
}

/* Registers and labels belong to their block, so a body needs no renaming. */
static bool append_pasting(tx_text *out, const char *ptx, const char *from, const char *to)
{
    for (const char *paste; (paste = strstr(from, paste_word)) && paste < to;) {
        function f = { .end = ptx };
        do
            if (!next_function(f.end, &f))
                return false;
        while (!names(paste, &f));
        tx_text_append(out, from, (size_t)(paste - from));
        append_replacing(out, f.body, f.end, "ret;", "bra pasted;");
        tx_text_add(out, "\npasted:");
        from = paste + strlen(paste_word) + f.length + 1;
    }
    tx_text_append(out, from, (size_t)(to - from));
    return true;
}

static bool paste_functions(tx_text *out, const char *ptx)
{
    const char *rest = ptx;
    for (function f = { .end = ptx }; next_function(f.end, &f);) {
        const char *paste = strstr(ptx, paste_word);
        while (paste && !names(paste, &f))
            paste = strstr(paste + 1, paste_word);
        if (!paste)
            continue;
        if (!append_pasting(out, ptx, rest, f.body))
            return false;
        tx_text_add(out, "{ ret; }");
        rest = f.end;
    }
    return append_pasting(out, ptx, rest, rest + strlen(rest));
}

/* A kernel's body may hold a directive, which belongs before it. Copies of that are dropped. */
static void hoist_directives(tx_text *out, const char *ptx)
{
    for (const char *found; (found = strstr(ptx, directive_word));) {
        const char *body = found, *directive = found + strlen(directive_word),
                   *end = directive + strcspn(directive, ";");
        for (const char *entry = ptx; (entry = strstr(entry, entry_word)) && entry < found; entry++)
            body = entry + tx_min((int64_t)strcspn(entry, "{"), found - entry);
        tx_text_append(out, ptx, (size_t)(body - ptx));
        if (body < found)
            tx_text_add(out, "%.*s\n", (int)(end - directive), directive);
        tx_text_append(out, body, (size_t)(found - body));
        ptx = end + (*end != 0);
    }
    tx_text_append(out, ptx, strlen(ptx));
}

bool tx_cl_uncover_ptx(tx_text *out, const char *ptx, const char *marker)
{
    tx_text uncovered = { 0 }, pasted = { 0 };
    bool is_valid = retarget(&uncovered, ptx, marker) &&
                    (uncovered.failed || paste_functions(&pasted, tx_text_string(&uncovered)));
    if (is_valid)
        hoist_directives(out, tx_text_string(&pasted));
    out->failed |= uncovered.failed || pasted.failed;
    tx_text_release(&uncovered);
    tx_text_release(&pasted);
    return is_valid || out->failed;
}
