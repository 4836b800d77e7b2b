/* The provider of one ONNX Runtime session. */
#ifndef PROVIDER_PROVIDER_H
#define PROVIDER_PROVIDER_H

#include "options.h"

typedef struct {
    OrtEp base;
    const OrtLogger *logger;
    options opts;
    tx_device *device;
    bool has_compiled;
    size_t contexts_written;
} provider;

/* `index` is the device's, unless the options name another. */
OrtStatus *provider_create(const char *index, const OrtSessionOptions *given, const OrtLogger *logger,
                           OrtEp **out);
void provider_release(OrtEp *base);

#endif
