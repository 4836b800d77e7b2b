/* A device that calls itself NVIDIA's, and whose driver may refuse PTX. */
#include "session/device.h"
#include "stress.h"

#include <stdio.h>

/* Settings: platform, driver, refuses (see ptx_refusal). */
void refuse_ptx(void)
{
    layer.nvidia_platform = setting("platform");
    layer.driver_version = setting("driver");
    layer.ptx_refusal = (ptx_refusal)number("refuses", PTX_WORKS);
    rig r = { 0 };
    MUST(rig_open(&r, &err));
    atomic_store(&r.device->proven,
                 ~0U); /* the layer has no twins for the shuffles and products of the families' trial */
    const tx_device_info *info = tx_device_get_info(r.device);
    printf("at_open=%d ", info->tensor_cores);

    /* A second session holds a plan with PTX, if the device lets it get so far. */
    rig early = { .model = r.model, .device = r.device };
    const example *e = subject.examples;
    MUST(rig_open(&early, &err));
    if (layer.ptx_refusal == PTX_FAILS_TO_LAUNCH) {
        MUST(rig_bind(&early, e, &err));
        MUST(tx_session_prepare(early.session, &err));
    }
    for (size_t i = 0; i < subject.example_count; i++)
        MUST(rig_run(&r, &subject.examples[i], &err));
    printf("after=%d refusals=%ld trials=%ld\n", info->tensor_cores, layer.refusals, layer.ptx_trials);
    MUST(rig_bind(&early, e, &err));
    MUST(rig_enqueue(&early, e, &err));
    rig_end_session(&early);
    rig_close(&r);
}
