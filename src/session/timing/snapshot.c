/* Copies of what a launch writes, and the distance between two of them. */
#include "session/timing/snapshot.h"

#include "base/dtype.h"
#include "base/integer.h"
#include "ir/expr/scalar.h"

#include <math.h>
#include <stdlib.h>

enum { SPOILT_BYTE = 0xff }; /* a NaN in every float type */

/* The bytes that a binding writes to a tensor; 0 if it writes none. */
static size_t written_bytes(const tx_executable *executable, tx_binding binding)
{
    const tx_buffer *buffer = &executable->module->buffers.at[binding.buffer];
    const tx_spot *spot = &executable->placement.spots[binding.buffer];
    if (!binding.is_written || buffer->shape.type == TX_UNDEFINED || spot->bytes == 0)
        return 0;
    return buffer->layout.is_image
               ? (size_t)spot->width * spot->height * 4 * tx_dtype_size(buffer->shape.type)
               : (size_t)spot->bytes;
}

typedef tx_status transfer_fn(tx_cl_queue *queue, const tx_place *place, const tx_spot *spot, uint8_t *data,
                              size_t bytes, tx_error *err);

static tx_status spoil(tx_cl_queue *queue, const tx_place *place, const tx_spot *spot, uint8_t *scratch,
                       size_t bytes, tx_error *err)
{
    if (!spot->width)
        return tx_cl_fill(queue, &place->memory, place->offset, SPOILT_BYTE, bytes, err);
    memset(scratch, SPOILT_BYTE, bytes);
    return tx_cl_write_image(queue, &place->memory, spot->width, spot->height, scratch, err);
}

static tx_status fetch(tx_cl_queue *queue, const tx_place *place, const tx_spot *spot, uint8_t *out,
                       size_t bytes, tx_error *err)
{
    if (spot->width)
        return tx_cl_read_image(queue, &place->memory, spot->width, spot->height, out, err);
    return tx_cl_read(queue, &place->memory, place->offset, out, bytes, err);
}

static tx_status for_each_written(tx_cl_queue *queue, const tx_executable *executable,
                                  const tx_launch *launch, transfer_fn *transfer, uint8_t *data,
                                  tx_error *err)
{
    for (uint32_t b = 0; b < launch->binding_count; b++) {
        uint32_t buffer = launch->bindings[b].buffer;
        size_t bytes = written_bytes(executable, launch->bindings[b]);
        if (bytes)
            TX_TRY(transfer(queue, &executable->places[buffer], &executable->placement.spots[buffer], data,
                            bytes, err));
        data += bytes;
    }
    return TX_OK;
}

tx_status tx_snapshot_take(tx_snapshot *snapshot, tx_cl_queue *queue, const tx_executable *executable,
                           size_t launch, const tx_step *step, tx_error *err)
{
    const tx_launch *planned = &executable->module->launches.at[launch];
    size_t size = 0;
    for (uint32_t b = 0; b < planned->binding_count; b++)
        size += written_bytes(executable, planned->bindings[b]);
    if (!snapshot->data || size > snapshot->size) {
        tx_snapshot_release(snapshot);
        snapshot->data = malloc(size + 1);
        if (!snapshot->data)
            return tx_fail_memory(err);
        snapshot->size = size;
    }
    TX_TRY(for_each_written(queue, executable, planned, spoil, snapshot->data, err));
    TX_TRY(tx_cl_launch(queue, &step->range, err));
    return for_each_written(queue, executable, planned, fetch, snapshot->data, err);
}

void tx_snapshot_release(tx_snapshot *snapshot)
{
    free(snapshot->data);
    *snapshot = (tx_snapshot){ 0 };
}

/* Where the padding lanes lie. Buffers and images alike hold their elements in the layout's order. */
typedef struct {
    size_t lanes, last_lanes; /* in a block of the packed axis, and in its last block */
    size_t blocks, stride;    /* of the packed axis; the stride counts blocks of lanes */
    size_t elements;          /* with the padding */
} packing;

static packing packing_of(const tx_buffer *buffer, const int64_t *sizes)
{
    const tx_layout *layout = &buffer->layout;
    packing p = { .lanes = layout->lanes,
                  .last_lanes = layout->lanes,
                  .blocks = 1,
                  .stride = 1,
                  .elements = layout->lanes };
    for (uint32_t i = 0; i < buffer->shape.rank; i++) {
        size_t extent = (size_t)tx_size_of(buffer->shape.dims[layout->order[i]], sizes);
        if (p.lanes > 1 && layout->order[i] == layout->packed_axis) {
            p.last_lanes = (extent + p.lanes - 1) % p.lanes + 1;
            p.blocks = extent = (extent + p.lanes - 1) / p.lanes;
            p.stride = 1;
        } else {
            p.stride *= extent;
        }
        p.elements *= extent;
    }
    return p;
}

static bool is_padding(const packing *p, size_t position)
{
    return p->last_lanes < p->lanes && position % p->lanes >= p->last_lanes &&
           position / p->lanes / p->stride % p->blocks == p->blocks - 1;
}

static double float_at(const uint8_t *at, tx_dtype type)
{
    uint16_t narrow;
    float single;
    double wide;
    switch (type) {
    case TX_FLOAT32:
        memcpy(&single, at, sizeof single);
        return single;
    case TX_FLOAT64:
        memcpy(&wide, at, sizeof wide);
        return wide;
    default:
        memcpy(&narrow, at, sizeof narrow);
        return type == TX_FLOAT16 ? tx_half_to_float(narrow) : tx_bfloat_to_float(narrow);
    }
}

typedef struct {
    double difference, norm; /* sums of squares */
} distance;

static void add_pair(distance *d, double got, double want)
{
    if (isfinite(got) && isfinite(want)) {
        d->difference += (got - want) * (got - want);
        d->norm += want * want;
    } else if (got != want && !(isnan(got) && isnan(want))) {
        d->difference = INFINITY;
    }
}

static double relative(distance d)
{
    return d.difference == 0 ? 0 : d.norm == 0 ? INFINITY : sqrt(d.difference / d.norm);
}

static double tensor_error(const uint8_t *got, const uint8_t *want, const tx_buffer *buffer,
                           const int64_t *sizes)
{
    packing p = packing_of(buffer, sizes);
    size_t size = tx_dtype_size(buffer->shape.type);
    if (memcmp(got, want, p.elements * size) == 0)
        return 0;
    bool is_float = tx_dtype_is_float(buffer->shape.type);
    distance d = { 0 };
    for (size_t i = 0; i < p.elements; i++, got += size, want += size) {
        if (is_padding(&p, i))
            continue;
        if (!is_float) {
            if (memcmp(got, want, size) != 0)
                return INFINITY;
            continue;
        }
        add_pair(&d, float_at(got, buffer->shape.type), float_at(want, buffer->shape.type));
    }
    return relative(d);
}

double tx_snapshot_error(const tx_snapshot *got, const tx_snapshot *want, const tx_executable *executable,
                         size_t launch)
{
    const tx_launch *planned = &executable->module->launches.at[launch];
    double worst = 0;
    size_t offset = 0;
    for (uint32_t b = 0; b < planned->binding_count; b++) {
        size_t bytes = written_bytes(executable, planned->bindings[b]);
        const tx_buffer *buffer = &executable->module->buffers.at[planned->bindings[b].buffer];
        if (bytes)
            worst =
                fmax(worst, tensor_error(got->data + offset, want->data + offset, buffer, executable->sizes));
        offset += bytes;
    }
    return worst;
}

double tx_snapshot_tolerance(tx_precision precision)
{
    return precision == TX_PRECISION_F16 ? 5e-3 : 1e-4;
}

/* Where the element at a row-major position is stored. */
static int64_t stored_position(const tx_layout *layout, const int64_t *dims, uint32_t rank, int64_t position)
{
    int64_t index[TX_MAX_AXES] = { 0 }, block = 0;
    for (uint32_t axis = rank; axis-- > 0; position /= dims[axis])
        index[axis] = position % dims[axis];
    for (uint32_t place = 0; place < rank; place++) {
        uint32_t axis = layout->order[place];
        int64_t lanes = axis == layout->packed_axis ? layout->lanes : 1;
        block = block * tx_ceil_div(dims[axis], lanes) + index[axis] / lanes;
    }
    return block * layout->lanes + index[layout->packed_axis] % layout->lanes;
}

static bool append_elements(tx_elements *out, const uint8_t *data, const tx_buffer *buffer,
                            const int64_t *sizes)
{
    int64_t dims[TX_MAX_AXES], count = 1;
    for (uint32_t axis = 0; axis < buffer->shape.rank; axis++)
        count *= dims[axis] = tx_size_of(buffer->shape.dims[axis], sizes);
    float *longer = realloc(out->at, (out->count + (size_t)count + 1) * sizeof *longer);
    if (!longer)
        return false;
    out->at = longer;
    for (int64_t i = 0; i < count; i++) {
        tx_scalar element = tx_scalar_read(buffer->shape.type, data,
                                           stored_position(&buffer->layout, dims, buffer->shape.rank, i));
        longer[out->count++] = tx_dtype_is_float(buffer->shape.type) ? (float)element.f : (float)element.i;
    }
    return true;
}

tx_status tx_snapshot_elements(const tx_snapshot *snapshot, const tx_executable *executable, size_t launch,
                               uint32_t tensors, tx_elements *out, tx_error *err)
{
    const tx_launch *planned = &executable->module->launches.at[launch];
    const uint8_t *data = snapshot->data;
    out->count = 0;
    uint32_t left = 0;
    for (uint32_t b = 0; b < planned->binding_count; b++)
        left += written_bytes(executable, planned->bindings[b]) > 0;
    for (uint32_t b = 0; b < planned->binding_count; b++) {
        size_t bytes = written_bytes(executable, planned->bindings[b]);
        const tx_buffer *buffer = &executable->module->buffers.at[planned->bindings[b].buffer];
        if (bytes && left-- <= tensors && !append_elements(out, data, buffer, executable->sizes))
            return tx_fail_memory(err);
        data += bytes;
    }
    return TX_OK;
}

double tx_elements_error(const tx_elements *got, const tx_elements *want)
{
    if (got->count != want->count)
        return INFINITY;
    distance d = { 0 };
    for (size_t i = 0; i < got->count; i++)
        add_pair(&d, got->at[i], want->at[i]);
    return relative(d);
}
