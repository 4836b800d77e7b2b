/* Slots, and the life and whereabouts of their data. */
#include "runtime/slots.h"

#include "base/clock.h"
#include "base/dtype.h"
#include "ir/expr/scalar.h"
#include "runtime/feedback.h"

#include <stdlib.h>

/* An input this small is kept on the host too, in case a plan asks for its elements. */
enum { MIRRORED_BYTES = 256 };

tx_status tx_slots_create(tx_slots *slots, tx_heaps *heaps, size_t definitions, size_t outputs, tx_error *err)
{
    *slots = (tx_slots){ .heaps = heaps,
                         .first_output = definitions,
                         .at = calloc(definitions + outputs + 1, sizeof *slots->at) };
    return slots->at ? TX_OK : tx_fail_memory(err);
}

static void release_later_pieces(const tx_slots *slots, tx_datum *datum, size_t kept)
{
    while (datum->later_pieces.count > kept)
        tx_cl_memory_release(slots->heaps->queue->context,
                             &datum->later_pieces.at[--datum->later_pieces.count]);
}

void tx_slots_destroy(tx_slots *slots)
{
    for (tx_datum *datum = slots->made; datum; datum = datum->next_made) {
        if (!datum->base)
            tx_cl_memory_release(slots->heaps->queue->context, &datum->memory);
        release_later_pieces(slots, datum, 0);
        free(datum->host);
    }
    tx_arena_release(&slots->arena);
    free(slots->at);
}

uint64_t tx_slots_bytes(const tx_slots *slots)
{
    uint64_t bytes = 0;
    for (const tx_datum *datum = slots->made; datum; datum = datum->next_made) {
        bytes += datum->base ? 0 : datum->memory.bytes;
        for (size_t i = 0; i < datum->later_pieces.count; i++)
            bytes += datum->later_pieces.at[i].bytes;
    }
    return bytes;
}

/* ---- Data ---- */

static void let_go(tx_datum *datum)
{
    if (!datum || !datum->home || --datum->references > 0)
        return;
    while (datum->items.count)
        let_go(datum->items.at[--datum->items.count]);
    if (datum->base)
        datum->memory = (tx_cl_memory){ 0 };
    let_go(datum->base);
    datum->base = NULL;
    datum->next_spare = datum->home->spares;
    datum->home->spares = datum;
}

static tx_status make_room_on_host(tx_datum *tensor, tx_error *err)
{
    if (tensor->host && tensor->host_capacity >= tensor->bytes)
        return TX_OK;
    free(tensor->host);
    tensor->host_capacity = tensor->bytes;
    tensor->host = malloc(tensor->bytes + 1);
    return tensor->host ? TX_OK : tx_fail_memory(err);
}

/* The bytes of a tensor that one buffer holds. A whole tensor is one stretch. */
typedef struct {
    const tx_cl_memory *memory;
    size_t start, bytes;
} stretch;

static uint32_t count_stretches(const tx_datum *tensor)
{
    return tensor->pieces.count ? tensor->pieces.count : 1;
}

static stretch stretch_of(const tx_datum *tensor, uint32_t number)
{
    size_t start = number * (size_t)tensor->pieces.bytes;
    return (stretch){ number ? &tensor->later_pieces.at[number - 1] : &tensor->memory, start,
                      number + 1 < tensor->pieces.count ? (size_t)tensor->pieces.bytes
                                                        : tensor->bytes - start };
}

static tx_status make_room_on_device(tx_slots *slots, tx_datum *tensor, tx_error *err)
{
    tensor->pieces = tx_pieces_of(&tensor->shape, slots->heaps->max_alloc_bytes);
    release_later_pieces(slots, tensor, count_stretches(tensor) - 1);
    TX_TRY(tx_heaps_grow(slots->heaps, &tensor->memory, stretch_of(tensor, 0).bytes, err));
    for (uint32_t i = 1; i < tensor->pieces.count; i++) {
        const tx_cl_memory none = { 0 };
        if (tensor->later_pieces.count < i && !TX_APPEND(&slots->arena, &tensor->later_pieces, none))
            return tx_fail_memory(err);
        TX_TRY(
            tx_heaps_grow(slots->heaps, &tensor->later_pieces.at[i - 1], stretch_of(tensor, i).bytes, err));
    }
    return TX_OK;
}

static tx_status write_stretches(tx_slots *slots, const tx_datum *tensor, const void *data, tx_error *err)
{
    for (uint32_t i = 0; i < count_stretches(tensor) && tensor->bytes; i++) {
        stretch s = stretch_of(tensor, i);
        TX_TRY(tx_cl_write(slots->heaps->queue, s.memory, 0, (const uint8_t *)data + s.start, s.bytes, err));
    }
    return TX_OK;
}

static tx_status read_stretches(tx_slots *slots, const tx_datum *tensor, void *data, tx_error *err)
{
    for (uint32_t i = 0; i < count_stretches(tensor) && tensor->bytes; i++) {
        stretch s = stretch_of(tensor, i);
        TX_TRY(tx_cl_read(slots->heaps->queue, s.memory, tx_datum_offset(tensor), (uint8_t *)data + s.start,
                          s.bytes, err));
    }
    return TX_OK;
}

/* A caller's buffer can pass a profile's limit. Its pieces then lie in it, one after another. */
tx_status tx_datum_place(const tx_slots *slots, const tx_datum *tensor, const tx_value *value, tx_place *out,
                         tx_error *err)
{
    if (tensor->pieces.count && !value->piece)
        return tx_fail(err, TX_NO_MEMORY,
                       "tensor '%s': %zu bytes are more than the device can allocate at once", value->name,
                       tensor->bytes);
    uint32_t number = value->piece ? value->piece - 1 : 0;
    uint64_t start = number ? number * tx_pieces_of(&tensor->shape, slots->heaps->max_alloc_bytes).bytes : 0;
    *out = tensor->pieces.count ? (tx_place){ *stretch_of(tensor, number).memory, 0 }
                                : (tx_place){ tensor->memory, tx_datum_offset(tensor) + start };
    return TX_OK;
}

tx_status tx_datum_to_device(tx_slots *slots, tx_datum *tensor, tx_error *err)
{
    if (tensor->is_on_device)
        return TX_OK;
    TX_TRY(make_room_on_device(slots, tensor, err));
    TX_TRY(write_stretches(slots, tensor, tensor->host, err));
    tensor->is_on_device = true;
    return TX_OK;
}

tx_status tx_datum_read(tx_slots *slots, const tx_datum *tensor, void *data, tx_error *err)
{
    if (tensor->grows)
        return tx_datum_read_grown(slots, tensor, data, err);
    if (!tensor->memory.width)
        return read_stretches(slots, tensor, data, err);
    TX_TRY(tx_cl_finish(slots->heaps->queue, err));
    return tx_tensor_read(tensor->lent, data, tensor->bytes, err);
}

tx_status tx_datum_to_host(tx_slots *slots, tx_datum *tensor, tx_error *err)
{
    if (tensor->is_on_host)
        return TX_OK;
    double start = tx_seconds();
    TX_TRY(make_room_on_host(tensor, err));
    TX_TRY(tx_datum_read(slots, tensor, tensor->host, err));
    tensor->is_on_host = true;
    slots->reads++;
    slots->read_seconds += tx_seconds() - start;
    return TX_OK;
}

tx_status tx_datum_append(tx_slots *slots, tx_datum *sequence, tx_datum *item, tx_error *err)
{
    if (item->kind != TX_DATUM_TENSOR)
        return tx_fail(err, TX_MALFORMED, "a sequence can hold only tensors");
    if (!TX_APPEND(&slots->arena, &sequence->items, item))
        return tx_fail_memory(err);
    item->references++;
    return TX_OK;
}

/* ---- Filling a slot ---- */

void tx_slot_share(tx_slot *slot, tx_datum *datum)
{
    if (datum)
        datum->references++;
    let_go(slot->datum);
    slot->datum = datum;
}

tx_status tx_slot_start(tx_slots *slots, tx_slot *slot, tx_datum_kind kind, tx_error *err)
{
    tx_slot_share(slot, NULL);
    tx_datum *datum = slot->spares;
    if (datum) {
        slot->spares = datum->next_spare;
    } else {
        datum = TX_NEW(&slots->arena, tx_datum, 1);
        if (!datum)
            return tx_fail_memory(err);
        *datum = (tx_datum){ .home = slot, .next_made = slots->made };
        slots->made = datum;
    }
    datum->kind = kind;
    datum->shape = (tx_shape){ 0 };
    datum->pieces = (tx_pieces){ 0 };
    datum->is_on_device = datum->is_on_host = datum->is_sizes = datum->grows = false;
    tx_slot_share(slot, datum);
    return TX_OK;
}

static tx_status reserve(tx_slots *slots, tx_slot *slot, const tx_shape *shape, bool on_device, bool on_host,
                         tx_error *err)
{
    const tx_shape wanted = *shape; /* it may lie in the datum that is let go */
    TX_TRY(tx_slot_start(slots, slot, TX_DATUM_TENSOR, err));
    tx_datum *tensor = slot->datum;
    tensor->shape = wanted;
    tensor->is_on_device = on_device;
    tensor->is_on_host = on_host;
    tx_status status = tx_shape_bytes(&wanted, &tensor->bytes, err);
    if (status == TX_OK && on_device)
        status = make_room_on_device(slots, tensor, err);
    if (status == TX_OK && on_host)
        status = make_room_on_host(tensor, err);
    if (status != TX_OK)
        tx_slot_share(slot, NULL);
    return status;
}

tx_status tx_slot_reserve(tx_slots *slots, tx_slot *slot, const tx_shape *shape, tx_error *err)
{
    return reserve(slots, slot, shape, true, false, err);
}

tx_status tx_slot_reserve_host(tx_slots *slots, tx_slot *slot, const tx_shape *shape, tx_error *err)
{
    return reserve(slots, slot, shape, false, true, err);
}

tx_status tx_slot_write(tx_slots *slots, tx_slot *slot, const tx_shape *shape, const void *data,
                        tx_error *err)
{
    size_t bytes;
    TX_TRY(tx_shape_bytes(shape, &bytes, err));
    TX_TRY(reserve(slots, slot, shape, true, bytes <= MIRRORED_BYTES, err));
    if (slot->datum->is_on_host && bytes)
        memcpy(slot->datum->host, data, bytes);
    tx_status status = write_stretches(slots, slot->datum, data, err);
    if (status != TX_OK)
        tx_slot_share(slot, NULL);
    return status;
}

tx_status tx_slot_set_integer(tx_slots *slots, tx_slot *slot, tx_dtype type, int64_t value, tx_error *err)
{
    TX_TRY(tx_slot_reserve_host(slots, slot, &(tx_shape){ .type = type }, err));
    tx_scalar_write(type, slot->datum->host, 0, (tx_scalar){ .i = value });
    return TX_OK;
}

void tx_slot_lend(tx_slot *slot, tx_datum *loan, const tx_tensor *tensor)
{
    loan->lent = tensor;
    loan->shape = tensor->shape;
    loan->bytes = tensor->bytes;
    loan->memory = tensor->memory;
    loan->is_on_device = true;
    loan->is_on_host = false;
    tx_slot_share(slot, loan);
}

void tx_slot_clear(tx_slots *slots, tx_slot *slot)
{
    tx_slot_share(slot, NULL);
    tx_slot_trim(slots, slot);
}

void tx_slot_trim(tx_slots *slots, tx_slot *slot)
{
    for (tx_datum *spare = slot->spares; spare; spare = spare->next_spare) {
        tx_cl_memory_release(slots->heaps->queue->context, &spare->memory);
        release_later_pieces(slots, spare, 0);
    }
}

/* ---- As plans see them ---- */

static tx_outline outline(void *context, size_t number)
{
    tx_slots *slots = context;
    tx_slot *slot = &slots->at[number];
    const tx_shape *now = &slot->datum->shape;
    if (now->rank != slot->shape.rank)
        slot->varying_axes = 0;
    else
        for (uint32_t axis = 0; axis < now->rank; axis++)
            slot->varying_axes |= (uint8_t)((now->dims[axis] != slot->shape.dims[axis]) << axis);
    slot->shape = *now;
    slots->has_varied |= slot->varying_axes != 0;
    return (tx_outline){ *now, slot->varying_axes, slot->datum->is_sizes, slot->datum->grows };
}

static tx_status element(void *context, size_t number, int64_t position, tx_element *out, tx_error *err)
{
    tx_slots *slots = context;
    tx_slot *slot = &slots->at[number];
    tx_datum *tensor = slot->datum;
    if ((size_t)position >= tensor->bytes / tx_dtype_size(tensor->shape.type))
        return tx_fail(err, TX_MALFORMED, "it has too few elements");
    TX_TRY(tx_datum_to_host(slots, tensor, err));
    *out = (tx_element){ .value = tx_scalar_read(tensor->shape.type, tensor->host, position) };
    if (position >= TX_TRACKED_ELEMENTS)
        return TX_OK;
    uint16_t bit = (uint16_t)(1U << position);
    if (slot->seen_elements & bit && slot->elements[position] != out->value.i)
        slot->varying_elements |= bit;
    slot->seen_elements |= bit;
    slot->elements[position] = out->value.i;
    out->varies = slot->varying_elements & bit;
    slots->has_varied |= out->varies;
    return TX_OK;
}

static tx_form growing_form(const tx_datum *tensor)
{
    tx_form form = { tensor->shape.type, tensor->shape.type, tensor->shape.rank, tx_layout_plain() };
    for (uint32_t place = 0; place <= tensor->growing_axis; place++)
        form.layout.order[place] = (uint8_t)(place ? place - 1 : tensor->growing_axis);
    return form;
}

/* A plain tensor of the caller's counts as a form once tensors grow, because no output can grow in it. */
static tx_form form(void *context, size_t number)
{
    const tx_slots *slots = context;
    const tx_datum *datum = slots->at[number].datum;
    if (datum && datum->grows && number < slots->first_output)
        return growing_form(datum);
    const tx_form *own = datum && datum->lent ? &datum->lent->form : NULL;
    return own && (own->layout.is_image || own->layout.is_unaligned || slots->has_growth) ? *own
                                                                                          : (tx_form){ 0 };
}

tx_surroundings tx_slots_surroundings(tx_slots *slots)
{
    return (tx_surroundings){ outline, element, slots, form };
}
