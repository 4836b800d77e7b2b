/* Reads a TensorProto, whose elements are raw bytes, typed fields or a part of another file. */
#include "base/dtype.h"
#include "onnx/read/loader.h"

#include <inttypes.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Weights are used in place, which needs a little-endian host"
#endif

enum {
    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, LOCATION_EXTERNAL = 1, TYPE_STRING = 8 };

typedef struct {
    tx_bytes message, name, raw;
    tx_bytes location, offset, length; /* of external data, as text */
    bool has_raw, is_external;
    int64_t type_number;
    uint64_t rank;
    tx_shape shape;
    size_t size;        /* in bytes, as the file holds it */
    size_t memory_size; /* with a byte at least for each element */
} tensor_header;

static void read_external_entry(tx_wire *wire, tx_bytes entry, tensor_header *header)
{
    tx_bytes key = { 0 }, value = { 0 };
    for (tx_field field; tx_wire_next(wire, &entry, &field);) {
        if (field.number == ENTRY_KEY)
            key = tx_wire_bytes(wire, &field);
        else if (field.number == ENTRY_VALUE)
            value = tx_wire_bytes(wire, &field);
    }
    if (tx_same_bytes(key, tx_bytes_of("location")))
        header->location = value;
    else if (tx_same_bytes(key, tx_bytes_of("offset")))
        header->offset = value;
    else if (tx_same_bytes(key, tx_bytes_of("length")))
        header->length = value;
}

static tensor_header read_header(tx_wire *wire, tx_bytes message)
{
    tensor_header header = { .message = message };
    for (tx_field field; tx_wire_next(wire, &message, &field);) {
        switch (field.number) {
        case TENSOR_DIMS:
            for (uint64_t dim; tx_wire_next_number(wire, &field, TX_WIRE_VARINT, &dim); header.rank++)
                if (header.rank < TX_MAX_RANK)
                    header.shape.dims[header.shape.rank++] = (int64_t)dim;
            break;
        case TENSOR_TYPE:
            header.type_number = tx_wire_int(wire, &field);
            break;
        case TENSOR_NAME:
            header.name = tx_wire_bytes(wire, &field);
            break;
        case TENSOR_RAW:
            header.raw = tx_wire_bytes(wire, &field);
            header.has_raw = true;
            break;
        case TENSOR_EXTERNAL:
            read_external_entry(wire, tx_wire_bytes(wire, &field), &header);
            break;
        case TENSOR_LOCATION:
            header.is_external = tx_wire_int(wire, &field) == LOCATION_EXTERNAL;
            break;
        default:
            break;
        }
    }
    header.shape.type = tx_onnx_dtype(header.type_number);
    return header;
}

/* The width of an element if several share a byte, else 0. Typed fields give a 6-bit element a number of its
 * own. */
static size_t packed_bits(const tensor_header *header)
{
    size_t bits = tx_dtype_bits(header->shape.type);
    return bits < 8 && (bits != 6 || header->has_raw || header->is_external) ? bits : 0;
}

static size_t packed_size(size_t count, size_t bits)
{
    return count / 8 * bits + (count % 8 * bits + 7) / 8;
}

static tx_status measure(tensor_header *header, tx_error *err)
{
    if (header->type_number <= 0)
        return tx_fail(err, TX_MALFORMED, "it has no element type");
    if (header->type_number == TYPE_STRING)
        return tx_fail(err, TX_UNSUPPORTED, "strings are not supported");
    if (header->shape.type == TX_UNDEFINED)
        return tx_fail(err, TX_UNSUPPORTED, "element type %" PRId64 " is not supported", header->type_number);
    if (header->rank > TX_MAX_RANK)
        return tx_fail(err, TX_UNSUPPORTED, "rank %" PRIu64 " is over the limit of %d", header->rank,
                       TX_MAX_RANK);
    if (tx_shape_bytes(&header->shape, &header->memory_size, err) != TX_OK)
        return TX_MALFORMED;
    size_t bits = packed_bits(header), count = header->memory_size;
    header->size = bits ? packed_size(count, bits) : count;
    return TX_OK;
}

/* ---- Elements inside the message ---- */

static tx_field typed_field(tx_dtype type)
{
    switch (type) {
    case TX_FLOAT32:
        return (tx_field){ .number = TENSOR_FLOATS, .type = TX_WIRE_FIXED32 };
    case TX_FLOAT64:
        return (tx_field){ .number = TENSOR_DOUBLES, .type = TX_WIRE_FIXED64 };
    case TX_INT64:
        return (tx_field){ .number = TENSOR_INT64S, .type = TX_WIRE_VARINT };
    case TX_UINT32:
    case TX_UINT64:
        return (tx_field){ .number = TENSOR_UINT64S, .type = TX_WIRE_VARINT };
    default:
        return (tx_field){ .number = TENSOR_INT32S, .type = TX_WIRE_VARINT };
    }
}

/* Returns how many bytes the typed fields hold, and writes them to `out` unless that is NULL. */
static uint64_t decode_typed(tx_wire *wire, const tensor_header *header, uint8_t *out)
{
    tx_field wanted = typed_field(header->shape.type);
    tx_bytes message = header->message;
    size_t element = tx_dtype_size(header->shape.type);
    uint64_t size = 0, number;
    for (tx_field field; tx_wire_next(wire, &message, &field);) {
        while (field.number == wanted.number && tx_wire_next_number(wire, &field, wanted.type, &number)) {
            if (header->shape.type == TX_BOOL)
                number = number != 0;
            if (out && size < header->size)
                memcpy(out + size, &number, element);
            size += element;
        }
    }
    return size;
}

static void check_inline_size(tx_wire *wire, const tensor_header *header)
{
    uint64_t size = header->has_raw ? header->raw.left : decode_typed(wire, header, NULL);
    if (size != header->size)
        tx_wire_fail(wire, TX_MALFORMED, "it holds %" PRIu64 " bytes, but its shape needs %zu", size,
                     header->size);
}

/* Packs 6-bit elements, in place. */
static void pack_sixes(uint8_t *data, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t byte = i - (i + 3) / 4, shift = i * 6 % 8;
        unsigned pair = (data[i] & 63U) << shift | (data[byte] & ((1U << shift) - 1));
        data[byte] = (uint8_t)pair;
        if (shift > 2)
            data[byte + 1] = (uint8_t)(pair >> 8);
    }
}

static void inline_data(tx_onnx_loader *loader, const tensor_header *header, tx_onnx_tensor *tensor)
{
    tx_file *file = &loader->model->file;
    check_inline_size(&loader->wire, header);
    if (loader->wire.status != TX_OK)
        return;
    if (header->has_raw && file->contents) {
        loader->wire.status = tx_onnx_place_tensor(loader, tensor, file,
                                                   (uint64_t)(header->raw.at - file->contents), header->size);
    } else if (header->has_raw) {
        tensor->data = header->raw.at;
    } else {
        uint8_t *data = TX_NEW(&loader->model->arena, uint8_t, header->size);
        if (data)
            decode_typed(&loader->wire, header, data);
        if (data && tx_dtype_bits(header->shape.type) == 6)
            pack_sixes(data, header->size);
        tensor->data = data;
    }
}

/* Gives each packed element a byte, in place. */
static void spread_bits(uint8_t *data, size_t count, size_t bits)
{
    for (size_t i = count; i-- > 0;) {
        size_t byte = i / 8 * bits + i % 8 * bits / 8, shift = i % 8 * bits % 8;
        unsigned pair = data[byte] | (shift + bits > 8 ? (unsigned)data[byte + 1] << 8 : 0);
        data[i] = (uint8_t)(pair >> shift & ((1U << bits) - 1));
    }
}

/* ---- External data ---- */

/* Leaves `number` alone if the text is empty. */
static bool parse_decimal(tx_bytes text, uint64_t *number)
{
    if (text.left)
        *number = 0;
    for (size_t i = 0; i < text.left; i++) {
        unsigned digit = (unsigned)text.at[i] - '0';
        if (digit > 9 || *number > (UINT64_MAX - digit) / 10)
            return false;
        *number = *number * 10 + digit;
    }
    return true;
}

static tx_status external_data(tx_onnx_loader *loader, const tensor_header *header, tx_onnx_tensor *tensor)
{
    tx_error *err = loader->wire.err;
    const char *location = tx_onnx_copy_name(loader, header->location);
    if (!tx_onnx_loader_ok(loader))
        return loader->wire.status;
    uint64_t offset = 0, length = header->size;
    if (!parse_decimal(header->offset, &offset) || !parse_decimal(header->length, &length))
        return tx_fail(err, TX_MALFORMED, "the offset and length of external data must be whole numbers");
    if (length != header->size && length != 0) /* some writers put 0 for "not given" */
        return tx_fail(err, TX_MALFORMED, "its external data has length %" PRIu64 ", but its shape needs %zu",
                       length, header->size);
    tx_file *file;
    TX_TRY(tx_onnx_open_data_file(loader, location, &file));
    if (offset > file->size || header->size > file->size - offset)
        return tx_fail(err, TX_MALFORMED,
                       "external data '%s' is too short: it has %" PRIu64
                       " bytes, but %zu are needed at offset %" PRIu64,
                       location, file->size, header->size, offset);
    return tx_onnx_place_tensor(loader, tensor, file, offset, header->size);
}

/* ---- Entry points ---- */

tx_onnx_tensor *tx_onnx_parse_tensor(tx_onnx_loader *loader, tx_bytes message)
{
    tx_wire *wire = &loader->wire;
    tensor_header header = read_header(wire, message);
    const char *name = tx_onnx_copy_name(loader, header.name);
    tx_onnx_tensor *tensor = TX_NEW(&loader->model->arena, tx_onnx_tensor, 1);
    if (!tx_onnx_loader_ok(loader) || !tensor)
        return NULL;
    *tensor = (tx_onnx_tensor){ .name = name, .shape = header.shape };

    tx_error reason;
    tx_status status = measure(&header, &reason);
    if (status == TX_UNSUPPORTED)
        tensor->unsupported = tx_arena_format(&loader->model->arena, "%s", reason.text);
    else if (status != TX_OK)
        tx_wire_fail(wire, status, "%s", reason.text);
    else if (header.is_external)
        wire->status = external_data(loader, &header, tensor);
    else
        inline_data(loader, &header, tensor);

    if (tx_onnx_loader_ok(loader))
        return tensor;
    tx_error_prefix(wire->err, "tensor '%s'", name);
    return NULL;
}

tx_status tx_onnx_read_tensor(const tx_onnx_tensor *tensor, void *out, tx_error *err)
{
    size_t size, bits = tx_dtype_bits(tensor->shape.type);
    TX_TRY(tx_shape_bytes(&tensor->shape, &size, err));
    size_t stored = bits < 8 ? packed_size(size, bits) : size;
    if (!tensor->data)
        TX_TRY(tx_file_read(tensor->place.file, tensor->place.offset, stored, out, err));
    else if (stored)
        memcpy(out, tensor->data, stored);
    if (bits < 8)
        spread_bits(out, size, bits);
    return TX_OK;
}

/* Tied weights in external data, and the constants of a function that is called twice, share their bytes. */
tx_onnx_tensor *tx_onnx_number_tensor(tx_onnx_loader *loader, tx_onnx_tensor *tensor)
{
    if (!tensor)
        return NULL;
    const tx_bytes address = tensor->place.file
                                 ? (tx_bytes){ (const uint8_t *)&tensor->place, sizeof tensor->place }
                                 : (tx_bytes){ (const uint8_t *)&tensor->data, sizeof tensor->data };
    const tx_onnx_tensor *first = tx_names_find(&loader->tensors, address);
    tensor->id = first ? first->id : loader->tensor_count;
    loader->tensor_count++;
    tx_names_add(&loader->model->arena, &loader->tensors, address, tensor);
    return tensor;
}

tx_status tx_decode_tensor_proto(const void *bytes, size_t size, tx_shape *shape, void *data,
                                 size_t data_size, tx_error *err)
{
    if (!bytes || !shape)
        return tx_fail(err, TX_MISUSE, "tx_decode_tensor_proto: an argument is NULL");
    tx_wire wire = { .err = err };
    tensor_header header = read_header(&wire, (tx_bytes){ bytes, size });
    if (wire.status == TX_OK)
        wire.status = measure(&header, err);
    if (header.is_external)
        tx_wire_fail(&wire, TX_UNSUPPORTED, "its data is in another file");
    check_inline_size(&wire, &header);
    if (wire.status != TX_OK)
        return tx_fail_within(err, wire.status, "ONNX tensor");
    *shape = header.shape;
    if (!data)
        return TX_OK;
    if (data_size != header.memory_size)
        return tx_fail(err, TX_MISUSE, "the tensor has %zu bytes, but the buffer has %zu", header.memory_size,
                       data_size);
    if (header.has_raw)
        memcpy(data, header.raw.at, header.size);
    else
        decode_typed(&wire, &header, data);
    if (packed_bits(&header))
        spread_bits(data, data_size, packed_bits(&header));
    return TX_OK;
}
