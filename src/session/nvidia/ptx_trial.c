/* Runs a small kernel with the prelude's PTX. Only if that fails and its twin in plain OpenCL C works is the
 * PTX at fault, and not a lost device or a lack of memory. */
#include "session/nvidia/ptx_trial.h"

#include "compiler/codegen/print.h"
#include "session/trials/trial.h"

/* Its helpers need sm_80. */
static const char trial[] = "\nkernel void ptx_trial(global float *x)\n"
                            "{\n"
                            "    store_half2((global half *)x, (float2)(max_float(x[1], 0.0f), 1.0f));\n"
                            "}\n";

static tx_status try_target(tx_device *device, const tx_target *target, const char *prelude)
{
    tx_text source = { 0 };
    uint16_t halves[4] = { 0 };
    if (prelude)
        tx_text_add(&source, "%s", prelude);
    else
        tx_print_prelude(&source, target, TX_PRECISION_F32);
    tx_text_add(&source, "%s", trial);
    TX_TRY(tx_run_trial(device, &source, "ptx_trial", 1, halves, sizeof halves));
    return halves[1] ? TX_OK : TX_DEVICE;
}

bool tx_device_refuses_ptx(tx_device *device, const tx_target *target, const char *prelude)
{
    if (!tx_target_leaves_standard(target))
        return false;
    if (atomic_load(&device->given_up) & TX_FEATURE_DIALECT)
        return true;
    tx_target portable = *target;
    tx_target_make_portable(&portable);
    if (try_target(device, target, prelude) != TX_DEVICE || try_target(device, &portable, NULL) != TX_OK)
        return false;
    tx_device_give_up(device, TX_FEATURE_DIALECT);
    return true;
}
