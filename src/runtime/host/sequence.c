/* Sequences and optionals: lists on the host of tensors on the device. */
#include "base/dtype.h"
#include "base/integer.h"
#include "ir/expr/scalar.h"
#include "runtime/host/host.h"

#include <inttypes.h>

/* ---- Names ---- */

tx_cell *tx_cell_of(tx_cells *cells, const tx_cell_names *names, size_t index)
{
    uint32_t cell = index < names->count ? names->at[index].cell : TX_NO_CELL;
    return cell == TX_NO_CELL ? NULL : &cells->at[cell];
}

tx_status tx_datum_of(tx_cells *cells, const tx_cell_names *names, size_t index, tx_datum_kind kind,
                      tx_datum **out, tx_error *err)
{
    *out = tx_cell_of(cells, names, index)->datum;
    if ((*out)->kind == kind)
        return TX_OK;
    return tx_fail(err, TX_MALFORMED, "'%s' must be a %s", names->at[index].name,
                   kind == TX_DATUM_TENSOR ? "tensor" : "sequence");
}

static size_t element_count(const tx_datum *tensor)
{
    return tensor->bytes / tx_dtype_size(tensor->shape.type);
}

static tx_status read_integers(tx_cells *cells, const tx_cell_names *names, size_t index, tx_datum **out,
                               tx_error *err)
{
    TX_TRY(tx_datum_of(cells, names, index, TX_DATUM_TENSOR, out, err));
    if (tx_dtype_is_float((*out)->shape.type))
        return tx_fail(err, TX_MALFORMED, "'%s' must not be a float", names->at[index].name);
    return tx_datum_to_host(cells, *out, err);
}

static int64_t integer_at(const tx_datum *tensor, size_t position)
{
    return tx_scalar_read(tensor->shape.type, tensor->host, (int64_t)position).i;
}

tx_status tx_integer_among(tx_cells *cells, const tx_cell_names *names, size_t index, int64_t position,
                           int64_t count, int64_t *out, tx_error *err)
{
    if (!tx_cell_of(cells, names, index))
        return TX_OK;
    tx_datum *tensor;
    TX_TRY(read_integers(cells, names, index, &tensor, err));
    if (element_count(tensor) != (size_t)count)
        return count == 1 ? tx_fail(err, TX_MALFORMED, "'%s' must have one element", names->at[index].name)
                          : tx_fail(err, TX_MALFORMED, "'%s' must have %" PRId64 " elements",
                                    names->at[index].name, count);
    *out = integer_at(tensor, (size_t)position);
    return TX_OK;
}

tx_status tx_integer_of(tx_cells *cells, const tx_cell_names *names, size_t index, int64_t *out,
                        tx_error *err)
{
    return tx_integer_among(cells, names, index, 0, 1, out, err);
}

/* ---- Cutting and joining ---- */

tx_status tx_host_axis(int64_t axis, uint32_t rank, uint32_t *out, tx_error *err)
{
    if (axis < -(int64_t)rank || axis >= rank)
        return tx_fail(err, TX_MALFORMED, "axis %" PRId64 " is out of range for rank %" PRIu32, axis, rank);
    *out = (uint32_t)(axis < 0 ? axis + rank : axis);
    return TX_OK;
}

static tx_status copy_part(tx_cells *cells, tx_datum *whole, tx_datum *piece, tx_part part, bool into_whole,
                           tx_error *err)
{
    if (piece->bytes == 0)
        return TX_OK;
    if (whole->memory.width || piece->memory.width)
        return tx_fail(err, TX_UNSUPPORTED,
                       "a tensor that is bound as an image cannot be cut or joined on the host");
    TX_TRY(tx_datum_to_device(cells, into_whole ? piece : whole, err));
    if (whole->pieces.count || piece->pieces.count)
        return tx_fail(err, TX_NO_MEMORY,
                       "a tensor beyond one allocation cannot be cut or joined on the host");
    size_t rows = 1;
    for (uint32_t axis = 0; axis < part.axis; axis++)
        rows *= (size_t)whole->shape.dims[axis];
    size_t size = piece->bytes / rows;
    tx_cl_rows within = { &whole->memory,
                          tx_datum_offset(whole) + size / (size_t)part.length * (size_t)part.start,
                          whole->bytes / rows };
    tx_cl_rows alone = { &piece->memory, tx_datum_offset(piece), size };
    return tx_cl_copy_rows(cells->heaps->queue, into_whole ? within : alone, into_whole ? alone : within,
                           size, rows, err);
}

static tx_shape shape_of_part(const tx_shape *whole, tx_part part)
{
    tx_shape shape = { .type = whole->type };
    for (uint32_t axis = 0; axis < whole->rank; axis++)
        if (axis != part.axis || !part.is_single)
            shape.dims[shape.rank++] = axis == part.axis ? part.length : whole->dims[axis];
    return shape;
}

tx_status tx_host_cut(tx_cells *cells, tx_cell *to, tx_datum *whole, tx_part part, tx_error *err)
{
    tx_shape shape = shape_of_part(&whole->shape, part);
    TX_TRY(tx_cell_reserve(cells, to, &shape, err));
    return copy_part(cells, whole, to->datum, part, false, err);
}

tx_status tx_host_pad(tx_cells *cells, tx_cell *cell, tx_cell *home, int64_t length, tx_error *err)
{
    tx_shape shape = cell->datum->shape;
    const tx_part start = { .length = shape.dims[0] };
    shape.dims[0] = length;
    TX_TRY(tx_cell_reserve(cells, home, &shape, err));
    TX_TRY(copy_part(cells, home->datum, cell->datum, start, true, err));
    TX_TRY(tx_cl_fill(cells->heaps->queue, &home->datum->memory, cell->datum->bytes, 0,
                      home->datum->bytes - cell->datum->bytes, err));
    tx_cell_share(cell, home->datum);
    return TX_OK;
}

static tx_status joined_shape(const tx_datum *sequence, tx_part part, tx_shape *out, tx_error *err)
{
    const tx_shape *first = &sequence->items.at[0]->shape;
    *out = (tx_shape){ .type = first->type, .rank = first->rank + part.is_single };
    for (uint32_t axis = 0; axis < out->rank; axis++)
        out->dims[axis] = axis == part.axis ? 0 : first->dims[axis - (part.is_single && axis > part.axis)];
    for (size_t i = 0; i < sequence->items.count; i++) {
        const tx_shape *own = &sequence->items.at[i]->shape;
        part.length = part.is_single ? 1 : own->dims[part.axis];
        tx_shape expected = shape_of_part(out, part);
        if (!tx_same_shape(own, &expected) ||
            __builtin_add_overflow(out->dims[part.axis], part.length, &out->dims[part.axis]))
            return tx_fail(err, TX_MALFORMED,
                           "tensor %zu differs in type or shape from those that it is joined to", i);
    }
    return TX_OK;
}

tx_status tx_host_join(tx_cells *cells, tx_cell *to, const tx_datum *sequence, tx_scan_order order,
                       bool stacks, tx_error *err)
{
    size_t count = sequence->items.count;
    if (count == 0)
        return tx_fail(err, TX_MALFORMED, "the sequence is empty");
    uint32_t rank = sequence->items.at[0]->shape.rank + stacks;
    if (rank > TX_MAX_RANK)
        return tx_fail(err, TX_UNSUPPORTED, "rank %" PRIu32 " is over the limit of %d", rank, TX_MAX_RANK);
    tx_part part = { .is_single = stacks };
    tx_shape shape;
    TX_TRY(tx_host_axis(order.axis, rank, &part.axis, err));
    TX_TRY(joined_shape(sequence, part, &shape, err));
    TX_TRY(tx_cell_reserve(cells, to, &shape, err));
    for (size_t i = 0; i < count; i++, part.start += part.length) {
        tx_datum *piece = sequence->items.at[order.is_reversed ? count - 1 - i : i];
        part.length = stacks ? 1 : piece->shape.dims[part.axis];
        TX_TRY(copy_part(cells, to->datum, piece, part, true, err));
    }
    return TX_OK;
}

/* ---- The operators ---- */

/* Pieces are made in the sequence's own cell, so that they return there. */
static tx_status append_part(tx_cells *cells, tx_cell *to, tx_datum *whole, tx_part part, tx_error *err)
{
    tx_cell holder = { 0 };
    tx_cell_share(&holder, to->datum);
    tx_status status = tx_host_cut(cells, to, whole, part, err);
    if (status == TX_OK)
        status = tx_datum_append(cells, holder.datum, to->datum, err);
    tx_cell_share(to, holder.datum);
    tx_cell_share(&holder, NULL);
    return status;
}

static tx_status split(tx_cells *cells, const tx_host_step *step, tx_cell *to, tx_error *err)
{
    const tx_cell_names *inputs = &step->inputs;
    tx_datum *whole, *lengths = NULL;
    tx_part part = { .is_single = step->has_own_axis };
    TX_TRY(tx_datum_of(cells, inputs, 0, TX_DATUM_TENSOR, &whole, err));
    TX_TRY(tx_host_axis(step->axis, whole->shape.rank, &part.axis, err));
    if (tx_cell_of(cells, inputs, 1))
        TX_TRY(read_integers(cells, inputs, 1, &lengths, err));
    bool is_listed = lengths && lengths->shape.rank > 0;
    int64_t extent = whole->shape.dims[part.axis], each = lengths && !is_listed ? integer_at(lengths, 0) : 1;
    TX_TRY(tx_cell_start(cells, to, TX_DATUM_SEQUENCE, err));
    bool fits = each > 0;
    for (size_t i = 0; fits && (is_listed ? i < element_count(lengths) : part.start < extent); i++) {
        part.length = is_listed ? integer_at(lengths, i) : tx_min(each, extent - part.start);
        fits = part.length >= 0 && part.length <= extent - part.start;
        if (fits) {
            TX_TRY(append_part(cells, to, whole, part, err));
            part.start += part.length;
        }
    }
    if (!fits || part.start != extent)
        return tx_fail(err, TX_MALFORMED, "the lengths do not make up an axis of size %" PRId64, extent);
    return TX_OK;
}

static tx_status construct(tx_cells *cells, const tx_cell_names *inputs, tx_cell *to, tx_error *err)
{
    TX_TRY(tx_cell_start(cells, to, TX_DATUM_SEQUENCE, err));
    for (size_t i = 0; i < inputs->count; i++)
        TX_TRY(tx_datum_append(cells, to->datum, tx_cell_of(cells, inputs, i)->datum, err));
    return TX_OK;
}

/* SequenceAt, SequenceInsert and SequenceErase. */
static tx_status edit(tx_cells *cells, const tx_host_step *step, const tx_datum *from, tx_cell *to,
                      tx_error *err)
{
    const tx_cell_names *inputs = &step->inputs;
    bool inserts = step->operation == TX_HOST_INSERT;
    int64_t count = (int64_t)from->items.count, places = count + inserts, position = places - 1;
    TX_TRY(tx_integer_of(cells, inputs, 1 + (size_t)inserts, &position, err));
    if (position < -count || position >= places)
        return tx_fail(err, TX_MALFORMED, "position %" PRId64 " is outside a sequence of %" PRId64, position,
                       count);
    position += position < 0 ? count : 0;
    if (step->operation == TX_HOST_AT) {
        tx_cell_share(to, from->items.at[position]);
        return TX_OK;
    }
    TX_TRY(tx_cell_start(cells, to, TX_DATUM_SEQUENCE, err));
    for (int64_t i = 0; i < places; i++) {
        if (i != position)
            TX_TRY(tx_datum_append(cells, to->datum, from->items.at[i - (inserts && i > position)], err));
        else if (inserts)
            TX_TRY(tx_datum_append(cells, to->datum, tx_cell_of(cells, inputs, 1)->datum, err));
    }
    return TX_OK;
}

static tx_status on_optional(tx_cells *cells, const tx_host_step *step, tx_cell *to, tx_error *err)
{
    const tx_cell *from = tx_cell_of(cells, &step->inputs, 0);
    bool is_there = from && from->datum->kind != TX_DATUM_NOTHING;
    if (step->operation == TX_HOST_HAS)
        return tx_cell_set_integer(cells, to, TX_BOOL, is_there, err);
    if (is_there) {
        tx_cell_share(to, from->datum);
        return TX_OK;
    }
    return step->operation == TX_HOST_GET ? tx_fail(err, TX_MALFORMED, "the optional is empty")
                                          : tx_cell_start(cells, to, TX_DATUM_NOTHING, err);
}

tx_status tx_host_sequence(tx_cells *cells, const tx_host_step *step, tx_error *err)
{
    tx_cell *to = tx_cell_of(cells, &step->outputs, 0);
    if (step->operation == TX_HOST_PASS || step->operation == TX_HOST_GET || step->operation == TX_HOST_HAS)
        return on_optional(cells, step, to, err);
    if (step->operation == TX_HOST_CONSTRUCT)
        return construct(cells, &step->inputs, to, err);
    if (step->operation == TX_HOST_SPLIT)
        return split(cells, step, to, err);
    tx_datum *from;
    TX_TRY(tx_datum_of(cells, &step->inputs, 0, TX_DATUM_SEQUENCE, &from, err));
    if (step->operation == TX_HOST_LENGTH)
        return tx_cell_set_integer(cells, to, TX_INT64, (int64_t)from->items.count, err);
    if (step->operation == TX_HOST_CONCAT)
        return tx_host_join(cells, to, from, (tx_scan_order){ step->axis, false }, step->has_own_axis, err);
    return edit(cells, step, from, to, err);
}
