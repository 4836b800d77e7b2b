/* EPContext nodes, which hold a compiled model or the name of its file. */
#ifndef PROVIDER_CONTEXT_H
#define PROVIDER_CONTEXT_H

#include "kernel.h"

bool context_is_own(reader *r, const OrtNode *node);

/* Keeps the machine code only if the options trust it. */
void context_load(reader *r, const provider *p, const OrtGraph *graph, const OrtNode *node, exported *out);

/* Unless the kernel `is_alone` in its model, it passes over the ranges of dimensions that it lacks. */
void context_write(reader *r, provider *p, const OrtGraph *graph, const OrtNode *fused, kernel *k,
                   bool is_alone, OrtNode **out);

#endif
