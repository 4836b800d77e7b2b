/* ONNX Runtime keeps a provider's options among the session's, under the provider's name in small letters. */
#include "options.h"

#include <string.h>

static const char prefix[] = "ep.texelrtexecutionprovider.";

static OrtStatus *choose(const char *key, const char *value, const char *first, const char *second,
                         bool *is_second)
{
    *is_second = strcmp(value, second) == 0;
    if (*is_second || strcmp(value, first) == 0)
        return NULL;
    return ort_fail(ORT_INVALID_ARGUMENT, "the option %s is '%.40s', but must be %s or %s", key, value, first,
                    second);
}

static OrtStatus *set(options *o, const char *key, const char *value)
{
    bool is_second;
    if (strcmp(key, "device") == 0) {
        o->device = value;
    } else if (strcmp(key, "cache") == 0) {
        o->cache = value;
    } else if (strcmp(key, "dims") == 0) {
        o->dims = value;
    } else if (strcmp(key, "precision") == 0) {
        TRY(choose(key, value, "f32", "f16", &is_second));
        o->session.precision = is_second ? TX_PRECISION_F16 : TX_PRECISION_F32;
        o->session.has_precision = 1;
    } else if (strcmp(key, "start") == 0) {
        TRY(choose(key, value, "quick", "full", &is_second));
        o->session.start = is_second ? TX_START_FULL : TX_START_QUICK;
    } else if (strcmp(key, "progress") == 0) {
        TRY(choose(key, value, "0", "1", &o->shows_progress));
    } else if (strcmp(key, "trust_compiled") == 0) {
        TRY(choose(key, value, "0", "1", &o->trusts_compiled));
    } else {
        return ort_fail(ORT_INVALID_ARGUMENT,
                        "there is no option '%.40s', only device, precision, cache, start, progress, dims "
                        "and trust_compiled",
                        key);
    }
    return NULL;
}

static bool is_on(const options *o, const char *key)
{
    const char *value = ort.GetKeyValue(o->entries, key);
    return value && strcmp(value, "1") == 0;
}

OrtStatus *options_read(const OrtSessionOptions *given, options *out)
{
    *out = (options){ .session.size = sizeof out->session };
    TRY(ort.GetSessionOptionsConfigEntries(given, &out->entries));
    const char *const *keys, *const *values;
    size_t count = 0;
    ort.GetKeyValuePairs(out->entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++)
        if (strncmp(keys[i], prefix, strlen(prefix)) == 0)
            TRY(set(out, keys[i] + strlen(prefix), values[i]));
    out->writes_context = is_on(out, "ep.context_enable");
    out->embeds_context = is_on(out, "ep.context_embed_mode");
    out->context_path = ort.GetKeyValue(out->entries, "ep.context_file_path");
    return NULL;
}

void options_release(options *o)
{
    if (o->entries)
        ort.ReleaseKeyValuePairs(o->entries);
}
