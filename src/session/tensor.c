/* Tensors that stay on the device, in the library's memory or the caller's. */
#include "base/integer.h"
#include "module/module.h"
#include "opencl/loader.h"
#include "session/device.h"
#include "texelrt_opencl.h"

#include <inttypes.h>
#include <stdlib.h>

/* Fills in all but the memory. */
static tx_status start_tensor(tx_device *device, const tx_shape *shape, tx_tensor **out, tx_tensor *tensor,
                              tx_error *err)
{
    if (out)
        *out = NULL;
    if (!device || !shape || !out)
        return tx_fail(err, TX_MISUSE, "the tensor's device, its shape or `out` is NULL");
    *tensor = (tx_tensor){ .device = device,
                           .shape = *shape,
                           .form = { shape->type, shape->type, shape->rank, tx_layout_plain() } };
    return tx_shape_bytes(shape, &tensor->bytes, err);
}

/* Hands the tensor over if `status` is TX_OK, and else releases its memory. */
static tx_status finish_tensor(tx_tensor *tensor, tx_status status, tx_tensor **out, tx_error *err)
{
    *out = status == TX_OK ? malloc(sizeof *tensor) : NULL;
    if (*out) {
        **out = *tensor;
        return TX_OK;
    }
    tx_cl_memory_release(&tensor->device->context, &tensor->memory);
    return status == TX_OK ? tx_fail_memory(err) : status;
}

tx_status tx_tensor_create(tx_device *device, const tx_shape *shape, tx_tensor **out, tx_error *err)
{
    tx_tensor tensor;
    TX_TRY(start_tensor(device, shape, out, &tensor, err));
    tx_status status =
        tx_cl_buffer_create(&device->context, tx_padded_bytes(tensor.bytes), &tensor.memory, err);
    return finish_tensor(&tensor, status, out, err);
}

static tx_status place_in_buffer(tx_tensor *tensor, size_t offset, tx_error *err)
{
    uint64_t size = tensor->memory.bytes, start = offset + tensor->memory.host_offset;
    if (start % tx_dtype_size(tensor->shape.type) != 0)
        return tx_fail(err, TX_MISUSE, "the offset %zu%s is not a multiple of the size of a %s", offset,
                       tensor->memory.host_offset ? " plus the host pointer" : "",
                       tx_dtype_name(tensor->shape.type));
    if (offset > size || tensor->bytes > size - offset)
        return tx_fail(err, TX_MISUSE, "%zu bytes at offset %zu do not fit a buffer of %" PRIu64,
                       tensor->bytes, offset, size);
    tensor->offset = offset;
    tensor->form.layout.is_unaligned =
        start % TX_VECTOR_BYTES != 0 ||
        (uint64_t)tx_round_up((int64_t)tensor->bytes, TX_VECTOR_BYTES) > size - offset;
    return TX_OK;
}

tx_status tx_tensor_wrap_buffer(tx_device *device, const tx_shape *shape, cl_mem buffer, size_t offset,
                                tx_tensor **out, tx_error *err)
{
    tx_tensor tensor;
    TX_TRY(start_tensor(device, shape, out, &tensor, err));
    TX_TRY(tx_cl_memory_wrap(&device->context, buffer, false, &tensor.memory, err));
    return finish_tensor(&tensor, place_in_buffer(&tensor, offset, err), out, err);
}

tx_status tx_tensor_view(const tx_tensor *whole, const tx_shape *shape, size_t offset, tx_tensor **out,
                         tx_error *err)
{
    tx_tensor tensor;
    TX_TRY(start_tensor(whole ? whole->device : NULL, shape, out, &tensor, err));
    if (offset > whole->bytes || tensor.bytes > whole->bytes - offset)
        return tx_fail(err, TX_MISUSE, "%zu bytes at offset %zu do not fit a tensor of %zu", tensor.bytes,
                       offset, whole->bytes);
    TX_TRY(tx_cl_check_process("view the tensor", err));
    TX_TRY(tx_cl_memory_wrap(&whole->device->context, whole->memory.handle, false, &tensor.memory, err));
    return finish_tensor(&tensor, place_in_buffer(&tensor, (size_t)whole->offset + offset, err), out, err);
}

/* ---- Images ---- */

static tx_status find_layout(const tx_shape *shape, tx_image_layout kind, tx_layout *out, tx_error *err)
{
    static const struct {
        uint8_t rank, order[4], packed_axis, split;
    } layouts[] = {
        [TX_IMAGE_BY_CHANNEL] = { 4, { 0, 2, 1, 3 }, 1, 2 },
        [TX_IMAGE_BY_HEIGHT] = { 4, { 0, 2, 1, 3 }, 2, 2 },
        [TX_IMAGE_BY_WIDTH] = { 4, { 0, 2, 1, 3 }, 3, 2 },
        [TX_IMAGE_FILTER] = { 4, { 0, 2, 3, 1 }, 0, 3 },
        [TX_IMAGE_DEPTHWISE_FILTER] = { 4, { 0, 1, 2, 3 }, 0, 1 },
        [TX_IMAGE_WINOGRAD_FILTER] = { 3, { 0, 1, 2 }, 2, 2 },
        [TX_IMAGE_MATRIX_BY_HEIGHT] = { 2, { 0, 1 }, 0, 1 },
        [TX_IMAGE_MATRIX_BY_WIDTH] = { 2, { 0, 1 }, 1, 1 },
        [TX_IMAGE_VECTOR] = { 1, { 0 }, 0, 0 },
    };
    if ((unsigned)kind >= TX_COUNT(layouts))
        return tx_fail(err, TX_MISUSE, "image layout %d is unknown", (int)kind);
    if (shape->rank != layouts[kind].rank)
        return tx_fail(err, TX_MISUSE, "image layout %d is for tensors of rank %d, not %" PRIu32, (int)kind,
                       layouts[kind].rank, shape->rank);
    if (shape->type != TX_FLOAT32 && shape->type != TX_FLOAT16)
        return tx_fail(err, TX_MISUSE, "an image holds float32 or float16, not %s",
                       tx_dtype_name(shape->type));
    *out = (tx_layout){ .packed_axis = layouts[kind].packed_axis,
                        .lanes = TX_TEXEL_LANES,
                        .is_image = true,
                        .split = layouts[kind].split };
    for (uint32_t place = 0; place < shape->rank; place++)
        out->order[place] = layouts[kind].order[place];
    return TX_OK;
}

tx_status tx_image_size(const tx_shape *shape, tx_image_layout layout, size_t *width, size_t *height,
                        tx_error *err)
{
    if (!shape || !width || !height)
        return tx_fail(err, TX_MISUSE, "tx_image_size: the shape, `width` or `height` is NULL");
    size_t bytes;
    tx_layout found;
    TX_TRY(tx_shape_bytes(shape, &bytes, err));
    TX_TRY(find_layout(shape, layout, &found, err));
    tx_arena arena = { 0 };
    tx_pool *pool = tx_pool_create(&arena);
    tx_status status = pool ? TX_OK : tx_fail_memory(err);
    if (pool) {
        tx_dims dims = tx_shape_dims(pool, shape), size = tx_layout_size(pool, &found, &dims);
        *width = (size_t)tx_hint(pool, size.at[0]);
        *height = (size_t)tx_hint(pool, size.at[1]);
        status = tx_pool_status(pool, err);
    }
    tx_arena_release(&arena);
    return status;
}

static tx_status place_in_image(tx_tensor *tensor, tx_image_layout layout, tx_error *err)
{
    size_t width, height;
    TX_TRY(tx_image_size(&tensor->shape, layout, &width, &height, err));
    if (width > tensor->memory.width || height > tensor->memory.height)
        return tx_fail(err, TX_MISUSE,
                       "the tensor takes %zu x %zu texels, but the image has %" PRIu32 " x %" PRIu32, width,
                       height, tensor->memory.width, tensor->memory.height);
    tensor->form.stored = tensor->memory.type;
    return find_layout(&tensor->shape, layout, &tensor->form.layout, err);
}

tx_status tx_tensor_wrap_image(tx_device *device, const tx_shape *shape, cl_mem image, tx_image_layout layout,
                               tx_tensor **out, tx_error *err)
{
    tx_tensor tensor;
    TX_TRY(start_tensor(device, shape, out, &tensor, err));
    if (!device->target.images)
        return tx_fail(err, TX_UNSUPPORTED,
                       "the device, or the target that it was opened with, has no images");
    TX_TRY(tx_cl_memory_wrap(&device->context, image, true, &tensor.memory, err));
    return finish_tensor(&tensor, place_in_image(&tensor, layout, err), out, err);
}

/* ---- Using tensors ---- */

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
    return tx_cl_check_process("copy the tensor", err);
}

static tx_status write_image(tx_tensor *image, const void *data, size_t size, tx_error *err)
{
    tx_tensor *buffer;
    tx_event *done = NULL;
    TX_TRY(tx_tensor_create(image->device, &image->shape, &buffer, err));
    tx_status status = tx_tensor_write(buffer, data, size, err);
    if (status == TX_OK)
        status = tx_tensor_convert(buffer, image, 0, NULL, &done, err);
    if (status == TX_OK)
        status = tx_event_wait(done, NULL, err);
    tx_event_destroy(done);
    tx_tensor_destroy(buffer);
    return status;
}

tx_status tx_tensor_write(tx_tensor *tensor, const void *data, size_t size, tx_error *err)
{
    TX_TRY(check_copy(tensor, data, size, err));
    if (tensor->form.layout.is_image)
        return write_image(tensor, data, size, err);
    tx_device *device = tensor->device;
    tx_lock_take(&device->lock);
    tx_status status = tx_cl_write(&device->queue, &tensor->memory, tensor->offset, data, size, err);
    if (status == TX_OK)
        status = tx_cl_finish(&device->queue, err);
    tx_lock_give(&device->lock);
    return status;
}

static tx_status read_image(const tx_tensor *image, void *data, size_t size, tx_error *err)
{
    tx_tensor *buffer;
    TX_TRY(tx_tensor_create(image->device, &image->shape, &buffer, err));
    tx_status status = tx_tensor_convert(image, buffer, 0, NULL, NULL, err);
    if (status == TX_OK)
        status = tx_tensor_read(buffer, data, size, err);
    tx_tensor_destroy(buffer);
    return status;
}

tx_status tx_tensor_read(const tx_tensor *tensor, void *data, size_t size, tx_error *err)
{
    TX_TRY(check_copy(tensor, data, size, err));
    if (tensor->form.layout.is_image)
        return read_image(tensor, data, size, err);
    tx_device *device = tensor->device;
    tx_lock_take(&device->lock);
    tx_status status = tx_cl_read(&device->queue, &tensor->memory, tensor->offset, data, size, err);
    tx_lock_give(&device->lock);
    return status;
}

void tx_tensor_destroy(tx_tensor *tensor)
{
    if (tensor)
        tx_cl_memory_release(&tensor->device->context, &tensor->memory);
    free(tensor);
}
