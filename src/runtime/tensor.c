/* Tensors that stay on the device. */
#include "plan/memory.h"
#include "runtime/device.h"

#include <stdlib.h>

tx_status tx_tensor_create(tx_device *device, const tx_shape *shape, tx_tensor **out, tx_error *err)
{
    if (out)
        *out = NULL;
    if (!device || !shape || !out)
        return tx_fail(err, TX_MISUSE, "tx_tensor_create: the device, the shape or `out` is NULL");
    size_t bytes;
    TX_TRY(tx_shape_bytes(shape, &bytes, err));
    tx_tensor *tensor = malloc(sizeof *tensor);
    if (!tensor)
        return tx_fail_memory(err);
    *tensor = (tx_tensor){ .device = device, .shape = *shape, .bytes = bytes };
    tx_status status = tx_cl_buffer_create(&device->context, tx_padded_bytes(bytes), &tensor->memory, err);
    if (status == TX_OK)
        *out = tensor;
    else
        tx_tensor_destroy(tensor);
    return status;
}

const tx_shape *tx_tensor_shape(const tx_tensor *tensor)
{
    return tensor ? &tensor->shape : NULL;
}

static tx_status check_copy(const tx_tensor *tensor, const void *data, size_t size, tx_error *err)
{
    if (!tensor || (!data && size))
        return tx_fail(err, TX_MISUSE, "the tensor or the data to copy is NULL");
    if (size != tensor->bytes)
        return tx_fail(err, TX_MISUSE, "the tensor has %zu bytes, not %zu", tensor->bytes, size);
    return TX_OK;
}

tx_status tx_tensor_write(tx_tensor *tensor, const void *data, size_t size, tx_error *err)
{
    TX_TRY(check_copy(tensor, data, size, err));
    tx_device *device = tensor->device;
    pthread_mutex_lock(&device->lock);
    tx_status status = tx_cl_write(&device->queue, &tensor->memory, 0, data, size, err);
    if (status == TX_OK)
        status = tx_cl_finish(&device->queue, err);
    pthread_mutex_unlock(&device->lock);
    return status;
}

tx_status tx_tensor_read(const tx_tensor *tensor, void *data, size_t size, tx_error *err)
{
    TX_TRY(check_copy(tensor, data, size, err));
    tx_device *device = tensor->device;
    pthread_mutex_lock(&device->lock);
    tx_status status = tx_cl_read(&device->queue, &tensor->memory, 0, data, size, err);
    pthread_mutex_unlock(&device->lock);
    return status;
}

void tx_tensor_destroy(tx_tensor *tensor)
{
    if (tensor)
        tx_cl_memory_release(&tensor->device->context, &tensor->memory);
    free(tensor);
}
