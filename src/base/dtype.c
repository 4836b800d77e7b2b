/* Element types. */
#include "base/dtype.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    uint8_t size;
    bool is_float, is_signed;
} dtype_info;

static const dtype_info dtypes[] = {
    [TX_UNDEFINED] = { "undefined", 0, false, false }, [TX_FLOAT32] = { "float32", 4, true, false },
    [TX_UINT8] = { "uint8", 1, false, false },         [TX_INT8] = { "int8", 1, false, true },
    [TX_UINT16] = { "uint16", 2, false, false },       [TX_INT16] = { "int16", 2, false, true },
    [TX_INT32] = { "int32", 4, false, true },          [TX_INT64] = { "int64", 8, false, true },
    [TX_BOOL] = { "bool", 1, false, false },           [TX_FLOAT16] = { "float16", 2, true, false },
    [TX_FLOAT64] = { "float64", 8, true, false },      [TX_UINT32] = { "uint32", 4, false, false },
    [TX_UINT64] = { "uint64", 8, false, false },       [TX_BFLOAT16] = { "bfloat16", 2, true, false },
};

static const dtype_info *info(tx_dtype type)
{
    return &dtypes[(size_t)type < TX_COUNT(dtypes) && dtypes[type].name ? type : TX_UNDEFINED];
}

const char *tx_dtype_name(tx_dtype type)
{
    return info(type)->name;
}

size_t tx_dtype_size(tx_dtype type)
{
    return info(type)->size;
}

bool tx_dtype_is_float(tx_dtype type)
{
    return info(type)->is_float;
}

bool tx_dtype_is_signed(tx_dtype type)
{
    return info(type)->is_signed;
}

tx_dtype tx_dtype_computed(tx_dtype type)
{
    return type == TX_FLOAT16 || type == TX_BFLOAT16 ? TX_FLOAT32 : type;
}

tx_status tx_shape_bytes(const tx_shape *shape, size_t *bytes, tx_error *err)
{
    if (!shape || !bytes)
        return tx_fail(err, TX_MISUSE, "tx_shape_bytes: an argument is NULL");
    size_t total = tx_dtype_size(shape->type);
    if (total == 0)
        return tx_fail(err, TX_MISUSE, "element type %d is unknown", (int)shape->type);
    if (shape->rank > TX_MAX_RANK)
        return tx_fail(err, TX_MISUSE, "rank %" PRIu32 " is over the limit of %d", shape->rank, TX_MAX_RANK);
    bool empty = false;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        if (dim < 0)
            return tx_fail(err, TX_MISUSE, "dimension %" PRIu32 " is negative (%" PRId64 ")", axis, dim);
        empty |= dim == 0;
        if (dim > 0 && (__builtin_mul_overflow(total, dim, &total) || total > SIZE_MAX / 2))
            return tx_fail(err, TX_MISUSE, "the tensor's size overflows");
    }
    *bytes = empty ? 0 : total;
    return TX_OK;
}
