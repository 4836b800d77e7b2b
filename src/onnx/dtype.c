/* ONNX's numbers for element types. */
#include "onnx/model.h"

tx_dtype tx_onnx_dtype(int64_t number)
{
    return number > 0 && number <= UINT8_MAX && tx_dtype_size((tx_dtype)number) ? (tx_dtype)number
                                                                                : TX_UNDEFINED;
}
