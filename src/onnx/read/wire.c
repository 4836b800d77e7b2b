/* A bounded reader of the protocol buffer encoding. */
#include "onnx/read/wire.h"

#include <inttypes.h>

static bool take_varint(tx_bytes *from, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < from->left && i < 10; i++) {
        *number |= (uint64_t)(from->at[i] & 0x7fU) << 7 * i;
        tx_bytes taken;
        if (from->at[i] < 0x80)
            return tx_bytes_take(from, i + 1, &taken);
    }
    return false;
}

static bool take_number(tx_bytes *from, tx_wire_type type, uint64_t *number)
{
    if (type == TX_WIRE_VARINT)
        return take_varint(from, number);
    tx_bytes taken;
    if (!tx_bytes_take(from, type == TX_WIRE_FIXED32 ? 4 : 8, &taken))
        return false;
    *number = 0;
    for (size_t i = 0; i < taken.left; i++)
        *number |= (uint64_t)taken.at[i] << 8 * i;
    return true;
}

static bool take_field(tx_bytes *message, tx_field *field)
{
    uint64_t tag, number;
    if (!take_varint(message, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    *field = (tx_field){ (uint32_t)(tag >> 3), (tx_wire_type)(tag & 7), *message };
    switch (field->type) {
    case TX_WIRE_BYTES:
        return take_varint(message, &number) && tx_bytes_take(message, number, &field->bytes);
    case TX_WIRE_VARINT:
    case TX_WIRE_FIXED32:
    case TX_WIRE_FIXED64:
        if (!take_number(message, field->type, &number))
            return false;
        field->bytes.left -= message->left;
        return true;
    default:
        return false;
    }
}

bool tx_wire_next(tx_wire *wire, tx_bytes *message, tx_field *field)
{
    if (wire->status != TX_OK || message->left == 0)
        return false;
    if (take_field(message, field))
        return true;
    tx_wire_fail(wire, TX_MALFORMED, "the data is truncated, damaged or not in ONNX format");
    return false;
}

static void fail_encoding(tx_wire *wire, const tx_field *field)
{
    tx_wire_fail(wire, TX_MALFORMED,
                 "the data is damaged or not in ONNX format (field %" PRIu32 " is misencoded)",
                 field->number);
}

bool tx_wire_next_number(tx_wire *wire, tx_field *field, tx_wire_type type, uint64_t *number)
{
    if (wire->status != TX_OK || field->bytes.left == 0)
        return false;
    if ((field->type == type || field->type == TX_WIRE_BYTES) && take_number(&field->bytes, type, number))
        return true;
    fail_encoding(wire, field);
    return false;
}

int64_t tx_wire_int(tx_wire *wire, const tx_field *field)
{
    tx_bytes encoding = field->bytes;
    uint64_t number;
    if (field->type == TX_WIRE_VARINT && take_varint(&encoding, &number))
        return (int64_t)number;
    fail_encoding(wire, field);
    return 0;
}

tx_bytes tx_wire_bytes(tx_wire *wire, const tx_field *field)
{
    if (field->type == TX_WIRE_BYTES)
        return field->bytes;
    fail_encoding(wire, field);
    return (tx_bytes){ 0 };
}
