/* Checks the inputs of a node against the letters of its operator. */
#include "onnx/lowering/lowering.h"
#include "onnx/lowering/narrow.h"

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
            return tx_refuse_always(l, "it has %zu inputs, but takes at most %zu", l->input_count, i);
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
            return tx_refuse_always(l, "input '%s' must be %s, not %s", tx_input_name(l, i), wanted,
                                    tx_dtype_name(type));
    }
    return TX_OK;
}
