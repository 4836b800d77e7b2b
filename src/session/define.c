/* Takes a custom operator's definition from the caller. */
#include "onnx/import/custom.h"
#include "session/options.h"

tx_status tx_model_define_operator(tx_model *model, const tx_custom_operator *op, tx_error *err)
{
    tx_custom_operator whole;
    TX_TRY(tx_options_read(&whole, sizeof whole, op, err));
    if (!model || !whole.op_type || !whole.shape || !whole.source)
        return tx_fail(err, TX_MISUSE,
                       "tx_model_define_operator: the model, name, shape function or source is NULL");
    return tx_model_add_definition(model, &whole, err);
}
