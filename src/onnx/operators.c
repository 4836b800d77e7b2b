/* Looks operators up in their tables, and checks inputs against them. */
#include "onnx/operators.h"

#include "onnx/narrow.h"
#include "onnx/statistic.h"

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

/* What `type` should have been to fit a letter of the operator table, or NULL if it fits. */
static const char *misfit(char letter, tx_dtype type)
{
    bool is_number = type != TX_BOOL && !tx_dtype_is_narrow(type);
    switch (tx_to_lower(letter)) {
    case 'n':
        return is_number ? NULL : "a number";
    case 'r':
        return tx_holds_reals(type) ? NULL : "a float";
    case 'f':
        return tx_dtype_is_float(type) ? NULL : "a float";
    case 'z':
        return is_number && !tx_dtype_is_float(type) ? NULL : "an integer";
    case 'b':
        return type == TX_BOOL ? NULL : "bool";
    default:
        return NULL;
    }
}

tx_status tx_check_inputs(tx_lowering *l, const char *letters)
{
    bool optional = false;
    tx_dtype shared = TX_UNDEFINED;
    for (size_t i = 0; i < l->input_count || (*letters && *letters != '+'); i++) {
        if (*letters == '|') {
            optional = true;
            letters++;
        }
        if (*letters == '\0')
            return tx_refuse(l, "it has %zu inputs, but takes at most %zu", l->input_count, i);
        char letter = *(*letters == '+' ? letters - 1 : letters++);
        if (optional && (i >= l->input_count || !l->in[i]))
            continue;
        TX_TRY(tx_require_input(l, i));
        tx_dtype type = l->in[i]->type;
        const char *wanted = misfit(letter, type);
        if (tx_is_lower(letter) && shared == TX_UNDEFINED)
            shared = type;
        if (!wanted && tx_is_lower(letter) && type != shared)
            wanted = tx_dtype_name(shared);
        if (wanted)
            return tx_refuse(l, "input '%s' must be %s, not %s", tx_input_name(l, i), wanted,
                             tx_dtype_name(type));
    }
    return TX_OK;
}
