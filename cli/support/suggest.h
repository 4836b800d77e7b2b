/* Finding the name that a mistyped word was meant to be. */
#ifndef CLI_SUPPORT_SUGGEST_H
#define CLI_SUPPORT_SUGGEST_H

#include "support/print.h"

/* Starts as zero but for the first two fields. */
typedef struct {
    const char *typed;
    size_t length;
    const char *best; /* NULL while no name is near enough */
    size_t distance;
} suggestion;

void suggestion_consider(suggestion *nearest, const char *name);

/* "; did you mean 'NAME'?", or nothing. */
phrase suggestion_phrase(const suggestion *nearest);

#endif
