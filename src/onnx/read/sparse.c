/* Reads a SparseTensorProto into a dense tensor. */
#include "base/dtype.h"
#include "onnx/read/loader.h"

#include <string.h>

enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

/* For all that the model holds by then: a few bytes can describe any number of zeros. */
enum { MOST_MIB = 1024 };

/* Where a value goes, or -1. The indices are either positions or rows of coordinates. */
static int64_t position_of(const tx_onnx_tensor *indices, size_t number, const tx_shape *shape, size_t count)
{
    bool is_flat = indices->shape.rank == 1;
    size_t width = is_flat ? 1 : shape->rank;
    int64_t position = 0;
    for (size_t axis = 0; axis < width; axis++) {
        int64_t index, extent = is_flat ? (int64_t)count : shape->dims[axis];
        memcpy(&index, (const uint8_t *)indices->data + (number * width + axis) * sizeof index, sizeof index);
        if (index < 0 || index >= extent)
            return -1;
        position = position * extent + index;
    }
    return position;
}

/* Reads a tensor that was left in its file. */
static tx_status fetch(tx_arena *arena, tx_onnx_tensor *tensor, tx_error *err)
{
    size_t bytes;
    if (!tensor || tensor->data)
        return TX_OK;
    TX_TRY(tx_shape_bytes(&tensor->shape, &bytes, err));
    uint8_t *data = TX_NEW(arena, uint8_t, bytes);
    TX_TRY(data ? tx_onnx_read_tensor(tensor, data, err) : tx_fail_memory(err));
    tensor->data = data;
    return TX_OK;
}

static tx_status spread(tx_arena *arena, tx_onnx_tensor *tensor, tx_onnx_tensor *indices,
                        const tx_shape *shape, tx_error *err)
{
    size_t bytes, element = tx_dtype_size(shape->type), limit = (size_t)MOST_MIB << 20;
    if (tx_shape_bytes(shape, &bytes, err) != TX_OK)
        return TX_MALFORMED;
    if (tx_dtype_bits(shape->type) < 8 || bytes > limit || arena->total > limit - bytes) {
        tensor->unsupported = "sparse tensors must have whole bytes as elements, and at most 1 GiB in all";
        return TX_OK;
    }
    int64_t count = tensor->shape.dims[0];
    const tx_shape *listed = indices ? &indices->shape : &(tx_shape){ TX_INT64, 1, { 0 } };
    if (tensor->shape.rank != 1 || (indices && indices->unsupported) || listed->type != TX_INT64 ||
        listed->dims[0] != count ||
        (listed->rank != 1 && (listed->rank != 2 || listed->dims[1] != shape->rank)))
        return tx_fail(err, TX_MALFORMED, "it must have a list of values, and int64 indices for each");
    TX_TRY(fetch(arena, tensor, err));
    TX_TRY(fetch(arena, indices, err));
    uint8_t *dense = TX_NEW(arena, uint8_t, bytes + 1);
    if (!dense)
        return tx_fail_memory(err);
    for (size_t i = 0; indices && i < (size_t)count; i++) {
        int64_t position = bytes ? position_of(indices, i, shape, bytes / element) : -1;
        if (position < 0)
            return tx_fail(err, TX_MALFORMED, "index %zu is out of range", i);
        memcpy(dense + (size_t)position * element, (const uint8_t *)tensor->data + i * element, element);
    }
    tensor->shape = *shape;
    tensor->data = dense;
    tensor->place = (tx_file_place){ 0 };
    return TX_OK;
}

tx_onnx_tensor *tx_onnx_parse_sparse(tx_onnx_loader *loader, tx_bytes message)
{
    tx_wire *wire = &loader->wire;
    tx_onnx_tensor *tensor = NULL, *indices = NULL;
    tx_shape shape = { 0 };
    size_t rank = 0;
    for (tx_field field; tx_wire_next(wire, &message, &field);) {
        if (field.number == SPARSE_VALUES)
            tensor = tx_onnx_parse_tensor(loader, tx_wire_bytes(wire, &field));
        else if (field.number == SPARSE_INDICES)
            indices = tx_onnx_parse_tensor(loader, tx_wire_bytes(wire, &field));
        for (uint64_t dim;
             field.number == SPARSE_DIMS && tx_wire_next_number(wire, &field, TX_WIRE_VARINT, &dim); rank++)
            if (rank < TX_MAX_RANK)
                shape.dims[shape.rank++] = (int64_t)dim;
    }
    if (!tensor)
        tx_wire_fail(wire, TX_MALFORMED, "a sparse tensor has no values");
    if (!tensor || !tx_onnx_loader_ok(loader))
        return NULL;
    if (rank > TX_MAX_RANK)
        tensor->unsupported = "its rank is over the limit";
    shape.type = tensor->shape.type;
    if (!tensor->unsupported)
        wire->status = spread(&loader->model->arena, tensor, indices, &shape, wire->err);
    if (wire->status == TX_OK)
        return tensor;
    tx_error_prefix(wire->err, "sparse tensor '%s'", tensor->name);
    return NULL;
}
