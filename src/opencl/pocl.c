/* PoCL's manual describes the variable. */
#include "opencl/pocl.h"

#include "base/os/os.h"
#include "base/text.h"

bool tx_cl_compiles_at_launch(const tx_cl_device *device)
{
    return !device->info.is_gpu && tx_cl_name_contains(device->info.platform, "Portable Computing Language");
}

void tx_cl_ask_for_variant(const tx_cl_variant *variant)
{
    tx_text text = { 0 };
    for (uint32_t width = TX_CL_NARROW; width <= TX_CL_WIDE; width++)
        if (variant->widths & width)
            tx_text_add(&text, "%s%u-%u-%u-goffs0%s", text.length ? "," : "", (unsigned)variant->local[0],
                        (unsigned)variant->local[1], (unsigned)variant->local[2],
                        width == TX_CL_NARROW ? "-smallgrid" : "");
    tx_os_set_variable("POCL_BINARY_SPECIALIZE_WG", tx_text_string(&text));
    tx_text_release(&text);
}
