/* Looks operators up in their tables, and checks inputs against them. */
#include "onnx/ops/table/operators.h"

#include "onnx/lowering/narrow.h"
#include "onnx/ops/statistic.h"

#define AS_ROW(name, since, inputs, outputs, lower, variant)                                                 \
    { #name, inputs, tx_lower_##lower, since, outputs, variant },
#define AS_MICROSOFT_ROW(name, since, inputs, outputs, lower, variant)                                       \
    { "com.microsoft." #name, inputs, tx_lower_##lower, since, outputs, variant },
#define AS_PREVIEW_ROW(name, since, inputs, outputs, lower, variant)                                         \
    { "ai.onnx.preview." #name, inputs, tx_lower_##lower, since, outputs, variant },

/* The rows of one operator go from its latest form to its earliest. */
static const tx_operator standard[] = { TX_OPERATORS(AS_ROW) TX_FLOW_OPERATORS(AS_ROW)
                                            TX_EARLY_OPERATORS(AS_ROW) TX_PREVIEW_OPERATORS(AS_PREVIEW_ROW) };
static const tx_operator others[] = { TX_NONSTANDARD_OPERATORS(AS_ROW)
                                          TX_MICROSOFT_OPERATORS(AS_MICROSOFT_ROW) };

static const tx_operator *find_row(const tx_operator *rows, size_t count, const char *name, int64_t opset)
{
    const tx_operator *found = NULL;
    for (size_t i = 0; i < count && !(found && found->since <= opset); i++)
        if (rows[i].name[0] == name[0] && strcmp(rows[i].name, name) == 0)
            found = &rows[i];
    return found;
}

const tx_operator *tx_operator_find(const char *name, int64_t opset)
{
    const tx_operator *found = find_row(standard, TX_COUNT(standard), name, opset);
    return found ? found : find_row(others, TX_COUNT(others), name, opset);
}

bool tx_operator_is_standard(const char *name)
{
    return find_row(standard, TX_COUNT(standard), name, TX_NEWEST_OPSET) != NULL;
}

const char *tx_operator_refusal(const char *name)
{
    static const char strings[] = "operators on strings are not supported";
    static const struct {
        const char *prefix, *reason;
    } families[] = {
        { "String", strings },
        { "RegexFullMatch", strings },

        { "ImageDecoder", "decoding pictures inside a model is not supported; pass the pixels" },
        { "ai.onnx.preview.training.", "training operators are not supported" },
        { "ai.onnx.ml.", "the operators of classical machine learning are not supported" },
    };
    for (size_t i = 0; i < TX_COUNT(families); i++)
        if (strncmp(name, families[i].prefix, strlen(families[i].prefix)) == 0)
            return families[i].reason;
    return "the operator is not supported";
}
