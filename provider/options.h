/* The provider's options, from those of an ONNX Runtime session. docs/provider.md lists them. */
#ifndef PROVIDER_OPTIONS_H
#define PROVIDER_OPTIONS_H

#include "ort.h"

/* Zero may be released. A text is NULL if it is not given. */
typedef struct {
    OrtKeyValuePairs *entries; /* owns the texts */
    const char *device, *cache, *dims;
    tx_session_options session;
    bool shows_progress, trusts_compiled;

    /* ONNX Runtime's own, for EPContext models. */
    bool writes_context, embeds_context;
    const char *context_path;
} options;

OrtStatus *options_read(const OrtSessionOptions *given, options *out);
void options_release(options *o);

#endif
