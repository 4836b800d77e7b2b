/* Takes bytes as an ONNX model through to a plan and its source, and as an ONNX tensor. */
#include "../../include/texelrt.h"
#include "fuzz.h"

#include <string.h>

enum { MOST_INPUTS = 32, OPEN_SIZE = 3, MOST_TENSOR_BYTES = 1 << 20 };

static void decode_tensor(const uint8_t *data, size_t size)
{
    tx_shape shape;
    size_t bytes;
    if (tx_decode_tensor_proto(data, size, &shape, NULL, 0, NULL) != TX_OK)
        return;
    REQUIRE(tx_shape_bytes(&shape, &bytes, NULL) == TX_OK && bytes <= MOST_TENSOR_BYTES);
    void *elements = malloc(bytes);
    REQUIRE(tx_decode_tensor_proto(data, size, &shape, elements, bytes, NULL) == TX_OK);
    free(elements);
}

/* The file's size picks the options, so that they vary with it and a saved input fails again. */
static tx_status compile(const tx_model *model, size_t variant, tx_error *err)
{
    static const char *const targets[] = { "nvidia", "adreno", "mali", "intel", "minimal" };
    tx_shape shapes[MOST_INPUTS];
    size_t count = 0;
    for (const tx_port_info *port; count < MOST_INPUTS && (port = tx_model_input(model, count)); count++) {
        shapes[count] = port->shape;
        for (uint32_t axis = 0; axis < port->shape.rank; axis++)
            if (port->shape.dims[axis] < 0)
                shapes[count].dims[axis] = OPEN_SIZE;
    }
    tx_emit_options options = { .size = sizeof options,
                                .target = targets[variant % 5],
                                .precision = (tx_precision)(variant % 2),
                                .stage = (tx_stage)(variant % 3) };
    char *text;
    tx_status status = tx_emit(model, shapes, count, &options, &text, err);
    REQUIRE((status == TX_OK) == (text != NULL));
    tx_free(text);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    decode_tensor(data, size);
    tx_model *model;
    tx_error err = { "" };
    tx_status status = tx_model_load_memory(data, size, NULL, &model, &err);
    if (status == TX_OK)
        status = compile(model, size, &err);
    REQUIRE(status == TX_OK || (err.text[0] && !strpbrk(err.text, "\n\x1b")));
    tx_model_destroy(model);
    return 0;
}
