/* Finding the name that a mistyped word was meant to be. */
#include "support/suggest.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST = 64, SHORTEST_PREFIX = 4 };

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool alike(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The fewest insertions, deletions, replacements and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t table[LONGEST + 1][LONGEST + 1] = { { 0 } };
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t k = 0; k <= b_length; k++) {
            size_t edits = i + k;
            if (i && k)
                edits = least(least(table[i - 1][k], table[i][k - 1]) + 1,
                              table[i - 1][k - 1] + !alike(a[i - 1], b[k - 1]));
            if (i > 1 && k > 1 && alike(a[i - 1], b[k - 2]) && alike(a[i - 2], b[k - 1]))
                edits = least(edits, table[i - 2][k - 2] + 1);
            table[i][k] = edits;
        }
    }
    return table[a_length][b_length];
}

void suggestion_consider(suggestion *nearest, const char *name)
{
    size_t length = strlen(name);
    if (length > LONGEST || nearest->length > LONGEST)
        return;
    size_t distance = edit_distance(nearest->typed, nearest->length, name, length);
    bool is_prefix =
        nearest->length >= SHORTEST_PREFIX && strncmp(nearest->typed, name, nearest->length) == 0;
    bool is_near = is_prefix || distance <= (length - strspn(name, "-")) / 3;
    if (is_near && (!nearest->best || distance < nearest->distance)) {
        nearest->best = name;
        nearest->distance = distance;
    }
}

phrase suggestion_phrase(const suggestion *nearest)
{
    phrase out = { "" };
    if (nearest->best)
        snprintf(out.text, sizeof out.text, "; did you mean '%s'?", nearest->best);
    return out;
}
