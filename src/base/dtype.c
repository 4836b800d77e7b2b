/* Element types. */
#include "base/dtype.h"

#include <inttypes.h>

typedef struct {
    const char *name;
    uint8_t size;
    bool is_float, is_signed;
    uint8_t narrow_bits;
} dtype_info;

static const dtype_info dtypes[] = {
    [TX_UNDEFINED] = { "undefined", 0, false, false, 0 },
    [TX_FLOAT32] = { "float32", 4, true, false, 0 },
    [TX_UINT8] = { "uint8", 1, false, false, 0 },
    [TX_INT8] = { "int8", 1, false, true, 0 },
    [TX_UINT16] = { "uint16", 2, false, false, 0 },
    [TX_INT16] = { "int16", 2, false, true, 0 },
    [TX_INT32] = { "int32", 4, false, true, 0 },
    [TX_INT64] = { "int64", 8, false, true, 0 },
    [TX_BOOL] = { "bool", 1, false, false, 0 },
    [TX_FLOAT16] = { "float16", 2, true, false, 0 },
    [TX_FLOAT64] = { "float64", 8, true, false, 0 },
    [TX_UINT32] = { "uint32", 4, false, false, 0 },
    [TX_UINT64] = { "uint64", 8, false, false, 0 },
    [TX_BFLOAT16] = { "bfloat16", 2, true, false, 0 },
    [TX_FLOAT8_E4M3FN] = { "float8_e4m3fn", 1, false, false, 8 },
    [TX_FLOAT8_E4M3FNUZ] = { "float8_e4m3fnuz", 1, false, false, 8 },
    [TX_FLOAT8_E5M2] = { "float8_e5m2", 1, false, false, 8 },
    [TX_FLOAT8_E5M2FNUZ] = { "float8_e5m2fnuz", 1, false, false, 8 },
    [TX_UINT4] = { "uint4", 1, false, false, 4 },
    [TX_INT4] = { "int4", 1, false, false, 4 },
    [TX_FLOAT4_E2M1] = { "float4_e2m1", 1, false, false, 4 },
    [TX_FLOAT8_E8M0] = { "float8_e8m0", 1, false, false, 8 },
    [TX_FLOAT6_E2M3] = { "float6_e2m3", 1, false, false, 6 },
    [TX_FLOAT6_E3M2] = { "float6_e3m2", 1, false, false, 6 },
    [TX_UINT2] = { "uint2", 1, false, false, 2 },
    [TX_INT2] = { "int2", 1, false, false, 2 },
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

bool tx_dtype_is_narrow(tx_dtype type)
{
    return info(type)->narrow_bits != 0;
}

unsigned tx_dtype_bits(tx_dtype type)
{
    return tx_dtype_is_narrow(type) ? info(type)->narrow_bits : 8U * info(type)->size;
}

tx_dtype tx_dtype_computed(tx_dtype type)
{
    if (tx_dtype_is_narrow(type))
        return TX_UINT8;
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
