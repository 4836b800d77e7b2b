/* Whether a model can be compiled for a device. */
#include "onnx/import/rehearse.h"
#include "session/device.h"

tx_status tx_model_check(const tx_model *model, const tx_device *device, tx_refusal_fn *refused,
                         void *context, tx_error *err)
{
    if (!model)
        return tx_fail(err, TX_MISUSE, "tx_model_check: the model is NULL");
    return tx_model_rehearse(model, !device || device->target.fp64, refused, context, err);
}
