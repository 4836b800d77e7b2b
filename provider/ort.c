/* Finds the entries of ONNX Runtime's tables, and turns failures into its statuses. */
#include "ort.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct ort_functions ort;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it pastes a type together */
#define LOAD(place, result, name, parameters) ort.name = (result(*) parameters)table[place];

/* ONNX Runtime prints a complaint if it is asked for a version that it lacks. */
static long newest_version(void)
{
    const char *text = ort.GetVersionString(), *dot = strchr(text, '.');
    return dot && strtol(text, NULL, 10) == 1 ? strtol(dot + 1, NULL, 10) : ORT_VERSION + 1;
}

OrtStatus *ort_load(const OrtApiBase *base)
{
    ort_function *const *table = (ort_function *const *)base;
    ORT_BASE_ENTRIES(LOAD)
    long newest = newest_version();
    table = (ort_function *const *)ort.GetApi(newest < ORT_VERSION ? 1 : ORT_VERSION);
    if (newest < ORT_VERSION ||
        strcmp(ort.GetVersionString(), "1.23.0") == 0) { /* that cannot copy between nodes */
        ort.CreateStatus = (OrtStatus * (*)(OrtErrorCode, const char *)) table[0];
        return ort_fail(ORT_FAIL, "the provider needs ONNX Runtime 1.23.1 or later, not %s",
                        ort.GetVersionString());
    }
    ORT_API_ENTRIES(LOAD)
    table = (ort_function *const *)ort.GetEpApi();
    ORT_EP_API_ENTRIES(LOAD)
    ort.is_version_23 = newest == ORT_VERSION;
    if (!ort.is_version_23) {
        ORT_EP_API_24_ENTRIES(LOAD)
    }
    table = (ort_function *const *)ort.GetModelEditorApi();
    if (table) {
        ORT_EDITOR_ENTRIES(LOAD)
    }
    return NULL;
}

OrtStatus *ort_fail(OrtErrorCode code, const char *format, ...)
{
    char text[1024] = "texelrt: ";
    size_t used = strlen(text);
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text + used, sizeof text - used, format, args);
    va_end(args);
    return ort.CreateStatus(code, text);
}

OrtStatus *ort_fail_memory(void)
{
    return ort_fail(ORT_FAIL, "out of memory");
}

/* After ORT_EP_FAIL, ONNX Runtime's Python package tries again on the CPU. */
OrtStatus *ort_status_of(tx_status status, const tx_error *err)
{
    switch (status) {
    case TX_OK:
        return NULL;
    case TX_MISUSE:
    case TX_MALFORMED: /* a model that has been claimed is at fault only together with its inputs */
        return ort_fail(ORT_INVALID_ARGUMENT, "%s", err->text);
    case TX_UNSUPPORTED:
    case TX_DEVICE:
    case TX_NO_MEMORY:
        return ort_fail(ORT_EP_FAIL, "%s", err->text);
    default:
        return ort_fail(ORT_FAIL, "%s", err->text);
    }
}

bool ort_succeeds(OrtStatus *status)
{
    if (status)
        ort.ReleaseStatus(status);
    return !status;
}

void ort_log(const OrtLogger *logger, OrtLoggingLevel level, const char *message)
{
    static const ORTCHAR_T no_file[1];
    (void)ort_succeeds(ort.Logger_LogMessage(logger, level, message, no_file, 0, "texelrt"));
}
