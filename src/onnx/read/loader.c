/* What all steps of loading a model share. */
#include "onnx/read/loader.h"

#include <string.h>

bool tx_onnx_loader_ok(tx_onnx_loader *loader)
{
    if (loader->wire.status == TX_OK && loader->model->arena.failed)
        loader->wire.status = tx_fail_memory(loader->wire.err);
    return loader->wire.status == TX_OK;
}

const char *tx_onnx_copy_text(tx_onnx_loader *loader, tx_bytes text)
{
    const char *copy = tx_arena_copy(&loader->model->arena, text.at, text.left);
    return copy ? copy : "";
}

const char *tx_onnx_copy_name(tx_onnx_loader *loader, tx_bytes name)
{
    const char *copy = tx_onnx_copy_text(loader, name);
    if (tx_onnx_loader_ok(loader) && strlen(copy) != name.left)
        tx_wire_fail(&loader->wire, TX_MALFORMED, "the name that starts '%.100s' holds a zero byte", copy);
    return copy;
}
