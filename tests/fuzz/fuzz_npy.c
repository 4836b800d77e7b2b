/* Takes bytes as a .npy file, and converts the array as an input would be. */
#include "formats/npy.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    file_contents file = { "input.npy", (uint8_t *)data, size };
    array values = { 0 };
    if (file_starts_with(&file, NPY_MAGIC) && npy_decode(&file, &values)) {
        REQUIRE(values.size < size && values.size == values.count * tx_dtype_size(values.shape.type));
        tx_dtype wanted = (tx_dtype)(data[size - 1] % (TX_FLOAT6_E3M2 + 1));
        if (tx_dtype_size(wanted) && array_convert(&values, wanted, file.path))
            REQUIRE(values.shape.type == wanted && values.size == values.count * tx_dtype_size(wanted));
    }
    array_release(&values);
    return 0;
}
